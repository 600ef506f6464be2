//! A deployment's folder: where each file is, and how to open it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use decigate_audit::{DigestKey, Location, Log, Notary, Store};
use decigate_signing::{KeyRole, PrivateKey, Trust};

use crate::bundle::VerifiedBundle;
use crate::{Settings, files};

pub const TRUST: &str = "trust.json";
pub const SIGNED: &str = "bundle.signed";
pub const AUDIT_KEY: &str = "keys/audit.key";
pub const AUDIT_PUBLIC: &str = "keys/audit.pub";
pub const DIGEST_KEY: &str = "keys/digest.key";

#[derive(Clone)]
pub struct Deployment {
    dir: PathBuf,
    pub settings: Settings,
}

impl Deployment {
    pub fn open(dir: impl Into<PathBuf>) -> Result<Self> {
        let deployment = Self::at(dir.into())?;
        let dir = deployment.dir.display();
        ensure!(
            deployment.path(TRUST).exists(),
            "there is no deployment in {dir}; run `decigate init`, or pass --dir"
        );
        Ok(deployment)
    }

    /// A folder that may not hold a deployment yet.
    pub(crate) fn at(dir: PathBuf) -> Result<Self> {
        let file = dir.join("decigate.toml");
        let settings = if file.exists() {
            Settings::parse(&files::read_text(&file)?)?
        } else {
            Settings::default()
        };
        Ok(Self { dir, settings })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.join(relative)
    }

    /// A path within the working bundle.
    pub fn working(&self, relative: &str) -> PathBuf {
        self.dir.join("bundle").join(relative)
    }

    pub fn trust(&self) -> Result<Trust> {
        Trust::parse(&files::read(&self.path(TRUST))?).context(TRUST)
    }

    /// `bundle.signed`, verified against `trust.json`.
    pub fn signed_bundle(&self) -> Result<VerifiedBundle> {
        VerifiedBundle::open(&files::read(&self.path(SIGNED))?, self.trust()?)
    }

    pub fn notary(&self) -> Result<Notary> {
        let trust = self.trust()?;
        let key = PrivateKey::from_pem(&files::read_text(&self.path(AUDIT_KEY))?, None)
            .context(AUDIT_KEY)?;
        let current = trust
            .root()
            .active(KeyRole::Audit)
            .any(|trusted| trusted.key == key.public());
        ensure!(
            current,
            "{AUDIT_KEY} is not the audit key that {TRUST} names; restore it, or run `decigate key rotate audit`"
        );
        Ok(Notary::new(trust, key))
    }

    pub fn digest_key(&self) -> Result<DigestKey> {
        let secret = hex::decode(files::read_text(&self.path(DIGEST_KEY))?.trim())
            .ok()
            .and_then(|bytes| bytes.try_into().ok());
        Ok(DigestKey::new(secret.with_context(|| {
            format!("{DIGEST_KEY} is damaged; restore it from your copy of keys/")
        })?))
    }

    /// Where the audit store is. One on another machine is a destination, so the signed bundle must allow it.
    pub fn store_location(&self) -> Result<Location> {
        let url = std::env::var("DECIGATE_AUDIT_URL")
            .ok()
            .filter(|url| !url.is_empty())
            .or_else(|| self.settings.audit.url.clone());
        let Some(url) = url else {
            return Ok(Location::Sqlite(self.path("audit.db")));
        };
        let location = Location::postgres(&url)?;
        if location.remote_address().is_some() {
            require_allowed(&location, &self.signed_bundle()?)?;
        }
        Ok(location)
    }

    pub async fn store(&self) -> Result<Store> {
        Ok(Store::open(&self.store_location()?, self.trust()?.deployment()).await?)
    }

    pub async fn log(&self) -> Result<Log> {
        Ok(Log::start(self.store().await?, self.notary()?).await?)
    }
}

pub(crate) fn require_allowed(store: &Location, bundle: &VerifiedBundle) -> Result<()> {
    match store
        .remote_address()
        .filter(|address| !bundle.rules.book.site.audit_stores.contains(address))
    {
        Some(address) => bail!(
            "the signed bundle does not allow the audit store at {address}; add it to `audit_stores` in bundle/site.toml, then sign"
        ),
        None => Ok(()),
    }
}

pub(crate) fn random_bytes() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("the system gave no random numbers: {error}"))?;
    Ok(bytes)
}

//! A new deployment: keys, a trust root, the starter bundle and an audit store.

use std::path::PathBuf;

use decigate_signing::{KeyRole, PrivateKey};
use decigate_specs::is_name;
use decigate_store::Store;

use crate::keys::first_trust;
use crate::sign::{self, SignError, Validity};
use crate::working::{WorkingError, working_rules};
use decigate_runtime::Deployment;
use decigate_runtime::deployment::{AUDIT_PUBLIC, DIGEST_KEY, TRUST, random_bytes};
use decigate_runtime::files::{self, Access};

const STARTER: &[(&str, &str)] = &[
    ("backends.toml", include_str!("../starter/backends.toml")),
    ("site.toml", include_str!("../starter/site.toml")),
    (
        "specs/example.queue.v1.json",
        include_str!("../starter/example.queue.v1.json"),
    ),
];

/// Why a deployment could not be made.
#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error(transparent)]
    Deployment(#[from] decigate_runtime::Error),
    #[error(transparent)]
    File(#[from] files::FileError),
    #[error(transparent)]
    Signing(#[from] decigate_signing::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Store(#[from] decigate_store::Error),
    #[error(transparent)]
    Working(#[from] WorkingError),
    #[error(transparent)]
    Sign(#[from] SignError),
    #[error("{} already holds {file}; choose another folder with --dir", dir.display())]
    Taken { dir: PathBuf, file: &'static str },
    #[error("a tenant's name has letters, digits, `.`, `_` and `-`")]
    BadTenantName,
    #[error("run `init` with a local store, then name a remote one: {0}")]
    RemoteStore(decigate_runtime::Error),
}

/// `passphrase` protects the officer's and the recovery key. `demo` makes a trust root that counts
/// synthetic evidence.
pub async fn init(
    dir: PathBuf,
    tenant: &str,
    passphrase: Option<&str>,
    demo: bool,
) -> Result<Deployment, InitError> {
    let deployment = Deployment::at(dir)?;
    for taken in [TRUST, "keys", "audit.db"] {
        if deployment.path(taken).exists() {
            return Err(InitError::Taken {
                dir: deployment.dir().into(),
                file: taken,
            });
        }
    }
    if !is_name(tenant) {
        return Err(InitError::BadTenantName);
    }
    // Checked before anything is written, since a store on another machine needs a bundle that
    // allows it.
    let location = deployment
        .store_location()
        .map_err(InitError::RemoteStore)?;

    let officer = PrivateKey::from_seed(random_bytes()?);
    let [recovery, audit] = [random_bytes()?, random_bytes()?].map(PrivateKey::from_seed);
    let keys = [
        ("officer", KeyRole::Bundle, &officer),
        ("recovery", KeyRole::Recovery, &recovery),
        ("audit", KeyRole::Audit, &audit),
    ];
    let trust = first_trust(demo, &keys, &officer)?;
    std::fs::create_dir_all(deployment.dir())?;
    deployment.reserve().refill();
    Store::create(&location, trust.deployment())
        .await?
        .close()
        .await;

    for (name, role, key) in keys {
        let pem = key.to_pem(passphrase.filter(|_| role != KeyRole::Audit))?;
        files::write(
            &deployment.path(format!("keys/{name}.key")),
            pem,
            Access::Owner,
        )?;
    }
    files::write(
        &deployment.path(DIGEST_KEY),
        hex::encode(random_bytes()?) + "\n",
        Access::Owner,
    )?;
    files::write(
        &deployment.path(AUDIT_PUBLIC),
        audit.public().to_pem()?,
        Access::Usual,
    )?;
    files::write_json(&deployment.path(TRUST), trust.file())?;

    let tenants = include_str!("../starter/tenants.toml")
        .replace("{tenant}", &toml_edit::Key::new(tenant).to_string());
    let starter = STARTER
        .iter()
        .map(|&(path, text)| (path.to_owned(), text))
        .chain([("tenants.toml".into(), tenants.as_str())]);
    let policies = decigate_policies::STARTER
        .iter()
        .map(|&(name, text)| (format!("policies/{name}"), text));
    let packs = decigate_rulepacks::SHIPPED
        .iter()
        .map(|&(name, text)| (format!("rulepacks/{name}.toml"), text));
    let ignore = (
        "../.gitignore".into(),
        "keys/*.key\naudit.db*\nfiles.reserve\noutbox/\n.lock\n",
    );
    for folder in ["calibration", "adapters"] {
        std::fs::create_dir_all(deployment.working(folder))?;
    }
    // A bundle that was checked out before `init` is kept.
    for (path, text) in starter
        .chain(policies)
        .chain(packs)
        .chain([ignore])
        .filter(|(path, _)| !deployment.working(path).exists())
    {
        files::write(&deployment.working(&path), text, Access::Usual)?;
    }
    let rules = working_rules(&deployment)?;
    sign::sign(&deployment, rules, Validity::default(), |_| {
        Ok::<_, SignError>(vec![officer])
    })
    .await?;
    Ok(deployment)
}

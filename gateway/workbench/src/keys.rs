//! Private keys on this machine, and changes to the trust root.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use decigate_signing::{Envelope, Error, KeyRole, PrivateKey, Root, Trust, TrustedKey};
use decigate_specs::{is_name, nearest};

use decigate_runtime::Deployment;
use decigate_runtime::deployment::{AUDIT_PUBLIC, TRUST, random_bytes};
use decigate_runtime::files::{self, Access};

/// A new trust root that has some of its signatures.
pub const PENDING: &str = "trust.pending";

/// `DECIGATE_PASSPHRASE`, or else what is typed at the terminal.
pub fn passphrase(prompt: &str) -> Result<String> {
    let typed = || {
        rpassword::prompt_password(prompt)
            .context("there is no terminal to ask for the passphrase; set DECIGATE_PASSPHRASE")
    };
    std::env::var("DECIGATE_PASSPHRASE").or_else(|_| typed())
}

pub fn new_passphrase() -> Result<String> {
    let first = passphrase("New passphrase: ")?;
    ensure!(
        !first.is_empty() && first == passphrase("Again: ")?,
        "the passphrases are empty or differ; try again"
    );
    Ok(first)
}

pub fn read(path: &Path) -> Result<PrivateKey> {
    let pem = files::read_text(path)?;
    let passphrase = PrivateKey::is_encrypted(&pem)
        .then(|| passphrase(&format!("Passphrase for {}: ", path.display())))
        .transpose()?;
    PrivateKey::from_pem(&pem, passphrase.as_deref()).with_context(|| path.display().to_string())
}

/// The keys that were named, by file or by name; or else the first of `candidates` that is in `keys/`.
pub fn choose<'a>(
    deployment: &Deployment,
    named: &[PathBuf],
    candidates: impl IntoIterator<Item = &'a TrustedKey>,
) -> Result<Vec<PrivateKey>> {
    let own = |name: &str| Some(path_of(deployment, name, "key")).filter(|path| path.exists());
    let located = |named: &PathBuf| {
        named
            .to_str()
            .filter(|_| !named.exists())
            .and_then(own)
            .unwrap_or_else(|| named.clone())
    };
    let default = || {
        candidates
            .into_iter()
            .find_map(|trusted| own(&trusted.name))
    };
    let paths: Vec<_> = if named.is_empty() {
        default().into_iter().collect()
    } else {
        named.iter().map(located).collect()
    };
    paths.iter().map(|path| read(path)).collect()
}

/// A change to the trust root. It builds on one that is waiting for signatures, which then starts again with none.
pub struct Proposal<'a> {
    deployment: &'a Deployment,
    trust: Trust,
    pub root: Root,
    waiting: Option<Envelope>,
    /// Written only once the change is known to be sound.
    new_key: Option<(PathBuf, String)>,
}

impl<'a> Proposal<'a> {
    pub fn open(deployment: &'a Deployment) -> Result<Self> {
        let trust = deployment.trust()?;
        let waiting = files::read(&deployment.path(PENDING))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Envelope>(&bytes).ok());
        let root = waiting
            .as_ref()
            .and_then(|waiting| waiting.peek::<Root>().ok())
            .filter(|root| root.previous == Some(trust.digest()));
        Ok(Self {
            deployment,
            waiting: waiting.filter(|_| root.is_some()),
            root: root.unwrap_or_else(|| trust.successor()),
            trust,
            new_key: None,
        })
    }

    pub fn add(&mut self, name: &str, role: KeyRole, passphrase: Option<&str>) -> Result<()> {
        ensure!(
            is_name(name) && name != "digest",
            "a key's name has letters, digits, `.`, `_` and `-`, and is not `digest`"
        );
        ensure!(
            self.root.keys.iter().all(|key| key.name != name),
            "there is already a key named `{name}`; rotate it, or choose another name"
        );
        ensure!(
            role != KeyRole::Audit || passphrase.is_none(),
            "`serve` reads the audit key unattended, so it has no passphrase"
        );
        let key = PrivateKey::from_seed(random_bytes()?);
        // The key in use is replaced only once the new root is in force.
        let ending = if path_of(self.deployment, name, "key").exists() {
            "next.key"
        } else {
            "key"
        };
        self.new_key = Some((
            path_of(self.deployment, name, ending),
            key.to_pem(passphrase)?,
        ));
        self.root.keys.push(TrustedKey {
            name: name.into(),
            role,
            key: key.public(),
            revoked: false,
        });
        Ok(())
    }

    pub fn revoke(&mut self, name: &str) -> Result<&mut TrustedKey> {
        let fix = nearest(
            name,
            self.root
                .keys
                .iter()
                .filter(|key| !key.revoked)
                .map(|key| key.name.as_str()),
        );
        let key = self
            .root
            .keys
            .iter_mut()
            .find(|key| key.name == name && !key.revoked)
            .with_context(|| format!("there is no current key `{name}`; {fix}"))?;
        key.revoked = true;
        Ok(key)
    }

    pub fn rotate(&mut self, name: &str, passphrase: Option<&str>) -> Result<()> {
        let old = self.revoke(name)?;
        old.name = format!("{name}.{}", old.key.id());
        let role = old.role;
        self.add(name, role, passphrase)
    }

    /// What differs from the root in force, in words.
    pub fn changes(&self) -> Vec<String> {
        let now = self.trust.root();
        let changed = self.root.keys.iter().filter(|key| !now.keys.contains(key));
        let mut changes: Vec<_> = changed
            .map(|key| {
                format!(
                    "{} the {} key {} ({})",
                    if key.revoked { "revoke" } else { "add" },
                    key.role,
                    key.name,
                    key.key.id()
                )
            })
            .collect();
        changes.extend(
            now.keys
                .iter()
                .filter(|old| self.root.keys.iter().all(|key| key.key != old.key))
                .map(|old| format!("drop the key {}", old.name)),
        );
        changes.extend(
            (self.root.threshold != now.threshold)
                .then(|| format!("require {} signatures", self.root.threshold)),
        );
        changes
    }

    /// Signs, and returns how many more signatures are needed. At zero the new root is in force.
    pub fn sign(self, named: &[PathBuf]) -> Result<usize> {
        self.root.check()?;
        let fresh = Envelope::new(&self.root)?;
        let mut envelope = self
            .waiting
            .clone()
            .filter(|waiting| waiting.digest() == fresh.digest())
            .unwrap_or(fresh);
        let unsigned: Vec<_> = self
            .trust
            .root()
            .active(KeyRole::Bundle)
            .filter(|trusted| !envelope.is_signed_by(&trusted.key))
            .collect();
        for key in choose(self.deployment, named, unsigned)? {
            let may = [KeyRole::Bundle, KeyRole::Recovery]
                .into_iter()
                .flat_map(|role| self.trust.root().active(role))
                .any(|trusted| trusted.key == key.public());
            ensure!(
                may,
                "only a current bundle or recovery key can sign a change of keys; see `decigate key list`"
            );
            envelope.sign(&key);
        }
        if let Some((path, pem)) = &self.new_key {
            files::write(path, pem, Access::Owner)?;
        }
        match self.trust.extended(envelope.clone()) {
            Ok(trust) => {
                files::write_json(&self.deployment.path(TRUST), trust.file())?;
                drop(std::fs::remove_file(self.deployment.path(PENDING)));
                settle(self.deployment).map(|()| 0)
            }
            Err(Error::Signatures { valid, needed, .. }) => {
                files::write_json(&self.deployment.path(PENDING), &envelope)?;
                Ok(needed - valid)
            }
            Err(error) => bail!(error),
        }
    }
}

/// Puts rotated keys in place, now that the root which names them is in force, and rewrites `audit.pub`.
pub fn settle(deployment: &Deployment) -> Result<()> {
    let trust = deployment.trust()?;
    for trusted in trust.root().keys.iter().filter(|key| !key.revoked) {
        let next = path_of(deployment, &trusted.name, "next.key");
        if next.exists() && read(&next)?.public() == trusted.key {
            std::fs::rename(next, path_of(deployment, &trusted.name, "key"))?;
        }
    }
    let pems: Result<String, _> = trust
        .audit_keys()
        .into_iter()
        .rev()
        .map(|key| key.to_pem())
        .collect();
    Ok(files::write(
        &deployment.path(AUDIT_PUBLIC),
        pems?,
        Access::Usual,
    )?)
}

fn path_of(deployment: &Deployment, name: &str, ending: &str) -> PathBuf {
    deployment.path(format!("keys/{name}.{ending}"))
}

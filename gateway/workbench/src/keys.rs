//! Private keys on this machine, and changes to the trust root.

use std::io;
use std::path::{Path, PathBuf};

use decigate_signing::{Envelope, Error, KeyRole, PrivateKey, Root, Trust, TrustFile, TrustedKey};
use decigate_specs::{is_name, nearest};

use decigate_runtime::Deployment;
use decigate_runtime::deployment::{AUDIT_PUBLIC, TRUST, random_bytes};
use decigate_runtime::files::{self, Access};

/// A new trust root that has some of its signatures.
pub const PENDING: &str = "trust.pending";

/// Gives the passphrase of an encrypted key file.
pub type AskPassphrase = fn(&Path) -> io::Result<String>;

/// Why a key could not be read, or the trust root changed.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error(transparent)]
    Deployment(#[from] decigate_runtime::Error),
    #[error(transparent)]
    File(#[from] files::FileError),
    #[error(transparent)]
    Signing(#[from] decigate_signing::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: decigate_signing::Error,
    },
    #[error("a key's name has letters, digits, `.`, `_` and `-`, and is not `digest`")]
    BadName,
    #[error("there is already a key named `{name}`; rotate it, or choose another name")]
    NameTaken { name: String },
    #[error("`serve` reads the audit key unattended, so it has no passphrase")]
    AuditPassphrase,
    #[error("there is no current key `{name}`; {fix}")]
    NoSuchKey { name: String, fix: String },
    #[error(
        "only a current bundle or recovery key can sign a change of keys; see `decigate key list`"
    )]
    MayNotSign,
}

pub fn read(path: &Path, ask: AskPassphrase) -> Result<PrivateKey, KeyError> {
    let pem = files::read_text(path)?;
    let passphrase = if PrivateKey::is_encrypted(&pem) {
        Some(ask(path)?)
    } else {
        None
    };
    PrivateKey::from_pem(&pem, passphrase.as_deref()).map_err(|cause| KeyError::Unreadable {
        path: path.into(),
        cause,
    })
}

/// The keys that were named, by file or by name; or else the first of `candidates` that is in
/// `keys/`.
pub fn choose<'a>(
    deployment: &Deployment,
    named: &[PathBuf],
    candidates: impl IntoIterator<Item = &'a TrustedKey>,
    ask: AskPassphrase,
) -> Result<Vec<PrivateKey>, KeyError> {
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
    paths.iter().map(|path| read(path, ask)).collect()
}

/// A change to the trust root. It builds on one that is waiting for signatures, which then starts
/// again with none.
pub struct Proposal<'a> {
    deployment: &'a Deployment,
    trust: Trust,
    pub root: Root,
    waiting: Option<Envelope>,
    /// Written only once the change is known to be sound.
    new_key: Option<(PathBuf, String)>,
}

impl<'a> Proposal<'a> {
    pub fn open(deployment: &'a Deployment) -> Result<Self, KeyError> {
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

    pub fn add(
        &mut self,
        name: &str,
        role: KeyRole,
        passphrase: Option<&str>,
    ) -> Result<(), KeyError> {
        if !is_name(name) || name == "digest" {
            return Err(KeyError::BadName);
        }
        if self.root.keys.iter().any(|key| key.name == name) {
            return Err(KeyError::NameTaken { name: name.into() });
        }
        if role == KeyRole::Audit && passphrase.is_some() {
            return Err(KeyError::AuditPassphrase);
        }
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

    pub fn revoke(&mut self, name: &str) -> Result<&mut TrustedKey, KeyError> {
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
            .ok_or_else(|| KeyError::NoSuchKey {
                name: name.into(),
                fix,
            })?;
        key.revoked = true;
        Ok(key)
    }

    pub fn rotate(&mut self, name: &str, passphrase: Option<&str>) -> Result<(), KeyError> {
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
    pub fn sign(self, named: &[PathBuf], ask: AskPassphrase) -> Result<usize, KeyError> {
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
        for key in choose(self.deployment, named, unsigned, ask)? {
            let may = [KeyRole::Bundle, KeyRole::Recovery]
                .into_iter()
                .flat_map(|role| self.trust.root().active(role))
                .any(|trusted| trusted.key == key.public());
            if !may {
                return Err(KeyError::MayNotSign);
            }
            envelope.sign(&key);
        }
        if let Some((path, pem)) = &self.new_key {
            files::write(path, pem, Access::Owner)?;
        }
        match self.trust.extended(envelope.clone()) {
            Ok(trust) => {
                files::write_json(&self.deployment.path(TRUST), trust.file())?;
                drop(std::fs::remove_file(self.deployment.path(PENDING)));
                settle(self.deployment, ask)?;
                Ok(0)
            }
            Err(Error::Signatures { valid, needed, .. }) => {
                files::write_json(&self.deployment.path(PENDING), &envelope)?;
                Ok(needed - valid)
            }
            Err(error) => Err(error.into()),
        }
    }
}

/// Puts rotated keys in place, now that the root which names them is in force, and rewrites
/// `audit.pub`.
pub fn settle(deployment: &Deployment, ask: AskPassphrase) -> Result<(), KeyError> {
    let trust = deployment.trust()?;
    for trusted in trust.root().keys.iter().filter(|key| !key.revoked) {
        let next = path_of(deployment, &trusted.name, "next.key");
        if next.exists() && read(&next, ask)?.public() == trusted.key {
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

/// A new chain of trust in these keys, which `signer` is among.
pub(crate) fn first_trust(
    demo: bool,
    keys: &[(&str, KeyRole, &PrivateKey)],
    signer: &PrivateKey,
) -> Result<Trust, Error> {
    let trusted = keys.iter().map(|&(name, role, key)| TrustedKey {
        name: name.into(),
        role,
        key: key.public(),
        revoked: false,
    });
    let mut envelope = Envelope::new(&Root::first(demo, trusted.collect()))?;
    envelope.sign(signer);
    Trust::verify(TrustFile {
        roots: vec![envelope],
    })
}

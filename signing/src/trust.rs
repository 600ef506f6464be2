//! Trust roots: which keys may sign what. Each root is signed under the one before it.

use serde::{Deserialize, Serialize};

use crate::{Envelope, Error, FORMAT, KeyRole, Payload, PublicKey};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrustedKey {
    pub name: String,
    pub role: KeyRole,
    pub key: PublicKey,
    /// A revoked key stays listed, so that its signatures can be named. A revoked audit key still
    /// verifies the past.
    pub revoked: bool,
}

/// One version of the list of trusted keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Root {
    pub format: u32,
    /// The digest of the root that this one replaces.
    pub previous: Option<String>,
    /// How many distinct `bundle` keys must sign.
    pub threshold: usize,
    /// A demo root counts synthetic evidence, and cannot sign a clinical or PHI spec.
    pub demo: bool,
    pub keys: Vec<TrustedKey>,
}

/// `trust.json`: every root of a deployment, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrustFile {
    pub roots: Vec<Envelope>,
}

/// A chain of roots that has been verified.
#[derive(Clone, Debug)]
pub struct Trust {
    deployment: String,
    current: Root,
    roots: Vec<Root>,
    file: TrustFile,
}

impl Payload for Root {
    const TYPE: &'static str = "application/vnd.decigate.root+json";
    const NAME: &'static str = "trust root";
}

impl Trust {
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        Self::verify(serde_json::from_slice(bytes).map_err(|_| Error::Malformed(Root::NAME))?)
    }

    pub fn verify(file: TrustFile) -> Result<Self, Error> {
        let mut roots = Vec::<Root>::new();
        let mut previous = None;
        for envelope in &file.roots {
            let root: Root = envelope.peek()?;
            root.check()?;
            let before = roots.last().unwrap_or(&root);
            if root.previous != previous || root.demo != before.demo {
                return Err(Error::Root("it does not follow the root before it"));
            }
            if before.require::<Root>(envelope, KeyRole::Recovery).is_err() {
                before.require::<Root>(envelope, KeyRole::Bundle)?;
            }
            previous = Some(envelope.digest());
            roots.push(root);
        }
        let (Some(first), Some(current)) = (file.roots.first(), roots.last().cloned()) else {
            return Err(Error::Malformed(Root::NAME));
        };
        // The id comes from the first root, so nobody can bring other keys and keep the id.
        Ok(Self {
            deployment: first.digest().chars().take(32).collect(),
            current,
            roots,
            file,
        })
    }

    pub fn deployment(&self) -> &str {
        &self.deployment
    }

    pub fn root(&self) -> &Root {
        &self.current
    }

    pub fn file(&self) -> &TrustFile {
        &self.file
    }

    /// The digest of the current root.
    pub fn digest(&self) -> String {
        self.file
            .roots
            .last()
            .map(Envelope::digest)
            .unwrap_or_default()
    }

    /// The chain as it stood when the root with this digest was current.
    pub fn as_of(&self, digest: &str) -> Option<Self> {
        let index = self
            .file
            .roots
            .iter()
            .position(|envelope| envelope.digest() == digest)?;
        Some(Self {
            deployment: self.deployment.clone(),
            current: self.roots.get(index)?.clone(),
            roots: self.roots.get(..=index)?.into(),
            file: TrustFile {
                roots: self.file.roots.get(..=index)?.into(),
            },
        })
    }

    /// A copy of the current root to edit, sign and pass to [`Self::extended`].
    pub fn successor(&self) -> Root {
        Root {
            previous: Some(self.digest()),
            ..self.current.clone()
        }
    }

    pub fn extended(&self, next: Envelope) -> Result<Self, Error> {
        Self::verify(TrustFile {
            roots: self.file.roots.iter().cloned().chain([next]).collect(),
        })
    }

    /// Every audit key that the deployment has had.
    pub fn audit_keys(&self) -> Vec<PublicKey> {
        self.current
            .keys
            .iter()
            .filter(|key| key.role == KeyRole::Audit)
            .map(|key| key.key)
            .collect()
    }

    pub(crate) fn require_own<P: Payload>(&self, deployment: &str) -> Result<(), Error> {
        if deployment == self.deployment {
            return Ok(());
        }
        Err(Error::Foreign(
            P::NAME,
            deployment.escape_default().take(32).collect(),
            self.deployment.clone(),
        ))
    }
}

impl Root {
    pub fn first(demo: bool, keys: Vec<TrustedKey>) -> Self {
        Self {
            format: FORMAT,
            previous: None,
            threshold: 1,
            demo,
            keys,
        }
    }

    /// The keys that hold `role` now.
    pub fn active(&self, role: KeyRole) -> impl Iterator<Item = &TrustedKey> {
        self.keys
            .iter()
            .filter(move |key| key.role == role && !key.revoked)
    }

    pub fn check(&self) -> Result<(), Error> {
        let repeats = |(index, key): (usize, &TrustedKey)| {
            self.keys
                .iter()
                .take(index)
                .any(|earlier| earlier.key == key.key || earlier.name == key.name)
        };
        if self.keys.iter().enumerate().any(repeats) {
            Err(Error::Root("a key or a name is listed twice"))
        } else if !(1..=self.active(KeyRole::Bundle).count()).contains(&self.threshold) {
            Err(Error::Root(
                "the threshold must be from 1 to the number of bundle keys; add a key first",
            ))
        } else if self.active(KeyRole::Audit).count() != 1 {
            Err(Error::Root(
                "it needs exactly one current audit key; use `decigate key rotate`",
            ))
        } else {
            Ok(())
        }
    }

    /// The names of the signers, if enough keys with this role signed.
    pub(crate) fn require<P: Payload>(
        &self,
        envelope: &Envelope,
        role: KeyRole,
    ) -> Result<Vec<String>, Error> {
        let signed = self
            .keys
            .iter()
            .filter(|key| key.role == role && envelope.is_signed_by(&key.key));
        let (revoked, valid): (Vec<_>, Vec<_>) = signed.partition(|key| key.revoked);
        let needed = if role == KeyRole::Bundle {
            self.threshold
        } else {
            1
        };
        match revoked.first() {
            _ if valid.len() >= needed => {
                Ok(valid.into_iter().map(|key| key.name.clone()).collect())
            }
            Some(key) => Err(Error::Revoked {
                what: P::NAME,
                signer: key.name.clone(),
            }),
            None => Err(Error::Signatures {
                what: P::NAME,
                role,
                valid: valid.len(),
                needed,
            }),
        }
    }
}

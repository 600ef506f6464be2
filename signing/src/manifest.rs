//! What the officers sign, and the check of their signatures.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Authority, Envelope, Error, Excused, FORMAT, Files, KeyRole, Payload, PublicKey, Table, Trust,
};

/// What signers sign.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub deployment: String,
    pub version: u64,
    #[serde(deserialize_with = "crate::json::time")]
    pub issued: Timestamp,
    #[serde(deserialize_with = "crate::json::time")]
    pub expires: Timestamp,
    /// The digest of the trust root at signing.
    pub root: String,
    pub audit_key: PublicKey,
    /// A digest of each file's path and content. Exports carry manifests, and a path could name
    /// another tenant.
    pub files: BTreeSet<String>,
    /// The Merkle root of every tenant's excerpt. A bundle of an earlier release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpts: Option<String>,
    /// Who timestamps the records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<Authority>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excused: Vec<Excused>,
}

/// Files that enough trusted keys have signed. Only a check of the signatures makes one.
#[derive(Debug)]
#[non_exhaustive]
pub struct VerifiedFiles {
    pub manifest: Manifest,
    pub digest: String,
    pub signers: Vec<String>,
    pub files: Files,
}

impl Payload for Manifest {
    const TYPE: &'static str = "application/vnd.decigate.bundle+json";
    const NAME: &'static str = "bundle";
}

impl Manifest {
    pub fn new(
        trust: &Trust,
        version: u64,
        issued: Timestamp,
        expires: Timestamp,
        files: &Files,
    ) -> Result<Self, Error> {
        let audit = trust
            .root()
            .active(KeyRole::Audit)
            .next()
            .ok_or(Error::Root("it has no audit key"))?;
        let excerpts = match Table::of(files)? {
            Some(table) => Some(table.tree(files)?.root().to_string()),
            None => None,
        };
        Ok(Self {
            format: FORMAT,
            deployment: trust.deployment().into(),
            version,
            issued,
            expires,
            root: trust.digest(),
            audit_key: audit.key,
            files: files
                .iter()
                .map(|(path, content)| file_digest(path, content))
                .collect(),
            excerpts,
            authority: None,
            excused: Vec::new(),
        })
    }

    /// Whether the bundle has this file.
    pub fn covers(&self, path: &str, content: &[u8]) -> bool {
        self.files.contains(&file_digest(path, content))
    }

    /// Reads a manifest, and names its signers. Expiry and version order are the caller's to judge.
    pub fn verify(envelope: &Envelope, trust: &Trust) -> Result<(Self, Vec<String>), Error> {
        let manifest: Self = envelope.peek()?;
        trust.require_own::<Self>(&manifest.deployment)?;
        if trust.as_of(&manifest.root).is_none() {
            return Err(Error::Root(
                "the bundle was signed under a root that trust.json lacks; copy the newer \
                 trust.json here",
            ));
        }
        Ok((
            manifest,
            trust.root().require::<Self>(envelope, KeyRole::Bundle)?,
        ))
    }

    /// As [`Self::verify`], under the root of the manifest's own day: revoking a key does not
    /// unsign the past.
    pub fn verify_past(envelope: &Envelope, trust: &Trust) -> Result<(Self, Trust), Error> {
        let then = trust
            .as_of(&envelope.peek::<Self>()?.root)
            .unwrap_or_else(|| trust.clone());
        Ok((Self::verify(envelope, &then)?.0, then))
    }
}

fn file_digest(path: &str, content: &[u8]) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(format!("{} {path} ", path.len()).as_bytes())
        .update(content)
        .finalize()
        .to_hex()
        .to_string()
}

//! The rules in an export, and the proof that they are the ones that the officers signed.

use std::collections::BTreeMap;

use blake3::Hash;
use decigate_signing::{EVERYONE, Error, Files, Manifest, Proof};
use serde::{Deserialize, Serialize};

use crate::scope::Scope;

/// An export shows these files of an excerpt. Calibrations, models and adapters are large, and
/// mean nothing to a reader, so it gives only their hashes.
const SHOWN_FILES: [&str; 2] = ["tenants.toml", "backends.toml"];
const SHOWN_FOLDERS: [&str; 4] = ["policies/", "specs/", "rulepacks/", "approvals/"];

/// Texts by path. An export of format 1 has other values here, and no proof.
pub type Texts = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RulesProof {
    #[serde(flatten)]
    proof: Proof,
    /// The hash of each file of the excerpt that is not shown, by path.
    others: BTreeMap<String, String>,
}

/// Whose excerpt an export holds. The chains that start with `_` are no tenant's, and run under
/// everyone's rules.
pub fn audience(scope: &Scope) -> &str {
    match scope.tenant.as_deref() {
        Some(tenant) if !tenant.starts_with('_') => tenant,
        _ => EVERYONE,
    }
}

/// An excerpt's files, as an export gives them.
pub fn show(files: Files, proof: Option<Proof>) -> (Texts, Option<RulesProof>) {
    let mut texts = Texts::new();
    let mut others = BTreeMap::new();
    for (path, content) in files {
        if is_shown(&path) {
            texts.insert(path, String::from_utf8_lossy(&content).into());
        } else {
            others.insert(path, blake3::hash(&content).to_string());
        }
    }
    (texts, proof.map(|proof| RulesProof { proof, others }))
}

impl RulesProof {
    pub fn verify(&self, texts: &Texts, scope: &Scope, manifest: &Manifest) -> Result<(), Error> {
        if self.proof.tenant != audience(scope) {
            return Err(Error::ExcerptAltered);
        }
        let mut hashes = BTreeMap::new();
        for (path, text) in texts {
            let text = text.as_str().ok_or(Error::ExcerptAltered)?;
            hashes.insert(path.as_str(), blake3::hash(text.as_bytes()));
        }
        for (path, hash) in &self.others {
            let hash = Hash::from_hex(hash).map_err(|_| Error::ExcerptAltered)?;
            if is_shown(path) || hashes.insert(path, hash).is_some() {
                return Err(Error::ExcerptAltered);
            }
        }
        self.proof.verify(manifest, &hashes)
    }
}

fn is_shown(path: &str) -> bool {
    SHOWN_FILES.contains(&path) || SHOWN_FOLDERS.iter().any(|folder| path.starts_with(folder))
}

//! An excerpt's place in the Merkle tree of all of a bundle's excerpts.

use std::collections::BTreeMap;

use blake3::Hash;
use serde::{Deserialize, Serialize};

use crate::merkle;

/// Leads from a set of files to the manifest's `excerpts`. It holds for the whole set only, so no
/// file can be dropped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proof {
    pub tenant: String,
    /// Keeps other tenants, who see this leaf's hash, from testing guesses against it.
    pub(crate) salt: String,
    pub(crate) path: Vec<String>,
}

pub(crate) fn leaf(salt: &Hash, tenant: &str, files: &BTreeMap<&str, Hash>) -> Hash {
    let mut statement = format!("decigate excerpt\n{salt} {} {tenant}\n", tenant.len());
    for (path, hash) in files {
        statement += &format!("{hash} {} {path}\n", path.len());
    }
    merkle::leaf(statement.as_bytes())
}

//! What a trusted key may sign.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a key may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyRole {
    /// Signs bundles and, with the threshold, new roots.
    Bundle,
    /// Approves clinical specs.
    Clinical,
    /// Signs a new root alone, and nothing else.
    Recovery,
    /// Signs checkpoints and exports.
    Audit,
}

impl fmt::Display for KeyRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

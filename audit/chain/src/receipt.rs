//! What a caller keeps to show that a record was committed.

use std::sync::Arc;

use serde::Serialize;

use crate::Head;

/// Proof that a record is synced to the store, under a signed checkpoint.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Receipt {
    id: String,
    chain: Arc<str>,
    #[serde(flatten)]
    head: Head,
    checkpoint: Arc<str>,
}

impl Receipt {
    /// For a recorder, which hands the receipt out only once the record is durable.
    pub fn new(id: String, chain: Arc<str>, head: Head, checkpoint: Arc<str>) -> Self {
        Self {
            id,
            chain,
            head,
            checkpoint,
        }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn chain(&self) -> &str {
        &self.chain
    }

    pub fn head(&self) -> Head {
        self.head
    }

    pub fn checkpoint(&self) -> &str {
        &self.checkpoint
    }
}

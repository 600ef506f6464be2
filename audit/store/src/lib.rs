//! The audit log in SQLite or Postgres: commits, searches, exports and backups.

pub mod backup;
mod clock;
pub mod export;
mod log;
mod query;
mod range;
mod store;
mod writer;

pub use clock::Clock;
use decigate_chain::{
    Checkpoint, CheckpointError, Controls, DEPLOYMENT_CHAIN, Head, Notary, Receipt, record,
};
pub use log::Log;
pub use query::{Filter, Order};
pub use store::{Location, Store};

/// Why the store could not do its job.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the audit store failed: {0}")]
    Store(String),
    #[error(
        "the audit store did not commit in time; check its disk and whether another program has locked it"
    )]
    Timeout,
    #[error(
        "there is no audit store in {0}; restore it with `decigate restore`, or start a new one with `decigate audit init`"
    )]
    Missing(String),
    #[error(
        "the audit store belongs to deployment {0}, not to this one; point Decigate at its own store"
    )]
    Foreign(String),
    #[error("the audit store has format {0}, which this release cannot read; upgrade Decigate")]
    NewerFormat(i64),
    #[error("the audit store is damaged: {0}; keep a copy as evidence, then restore a backup")]
    Damaged(String),
    /// Another process appended first.
    #[error("other gateways kept the audit chain busy")]
    Conflict,
    /// A record with this once-only key exists.
    #[error("this record was already committed")]
    Duplicate,
}

impl Error {
    /// The stable code that callers see in `audit.code`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Timeout | Self::Conflict => "audit_timeout",
            _ => "audit_unavailable",
        }
    }
}

impl From<CheckpointError> for Error {
    fn from(error: CheckpointError) -> Self {
        Self::Damaged(error.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Store(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

#[cfg(test)]
mod tests;

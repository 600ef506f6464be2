//! What a call throws. A decision never does: its reply says what went wrong.

use decigate_device::Error;

/// Each one's text says what to do next.
#[derive(Debug, thiserror::Error, uniffi::Error)]
#[uniffi(flat_error)]
pub enum DecideError {
    /// There are no rules to trust.
    #[error("{0}")]
    Rules(String),
    #[error("{0}")]
    Model(String),
    #[error("{0}")]
    Storage(String),
    /// The records may not go, the gateway did not take them, or its controls did not come.
    #[error("{0}")]
    Sync(String),
}

impl From<Error> for DecideError {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match error {
            Error::Trust(_) | Error::Bundle(_) | Error::UnknownCaller { .. } => Self::Rules(text),
            Error::CorruptModel { .. } | Error::Model(_) => Self::Model(text),
            Error::Storage(_) | Error::Damaged => Self::Storage(text),
            Error::NoGrant { .. }
            | Error::GrantExpired
            | Error::NotCovered { .. }
            | Error::Refused { .. }
            | Error::StrangeReply
            | Error::ForeignControls
            | Error::NoControls
            | Error::HoldsUnknown
            | Error::Forked => Self::Sync(text),
        }
    }
}

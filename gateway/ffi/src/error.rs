//! What a call throws. A decision never does: its reply says what went wrong.

use std::io;

use decigate_device::Error;

/// Each one's text says what to do next.
#[derive(Debug, thiserror::Error, uniffi::Error)]
#[uniffi(flat_error)]
pub enum DecideError {
    /// There are no rules to trust.
    #[error("{0}")]
    Rules(Cause),
    #[error("{0}")]
    Model(Cause),
    #[error("{0}")]
    Storage(Cause),
    /// The records may not go, the gateway did not take them, or its controls did not come.
    #[error("{0}")]
    Sync(Cause),
}

/// An app gets only its text.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Device(Box<Error>),
    #[error("cannot read {file}: {cause}")]
    Unread {
        file: &'static str,
        cause: io::Error,
    },
    #[error("cannot make a key: {0}")]
    NoRandomness(getrandom::Error),
    /// A process gets one try at starting it, so the error lasts as long.
    #[error("ONNX Runtime could not load: {0}")]
    NoRuntime(&'static StartError),
    #[error("ONNX Runtime could not load the model: {0}")]
    Graph(ort::Error),
}

/// Why ONNX Runtime did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Library(#[from] ort::LoadDynamicError),
    #[error(transparent)]
    Environment(#[from] ort::Error),
}

impl From<Error> for DecideError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Trust(_) | Error::Bundle(_) | Error::UnknownCaller { .. } => Self::Rules,
            Error::CorruptModel { .. } | Error::Model(_) => Self::Model,
            Error::Storage(_) | Error::Damaged => Self::Storage,
            Error::NoGrant { .. }
            | Error::GrantExpired
            | Error::NotCovered { .. }
            | Error::Refused { .. }
            | Error::StrangeReply
            | Error::ForeignControls
            | Error::NoControls
            | Error::HoldsUnknown
            | Error::Forked => Self::Sync,
        };
        kind(Cause::Device(Box::new(error)))
    }
}

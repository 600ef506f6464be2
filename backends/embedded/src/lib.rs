//! Embedded models: their files, and ONNX Runtime.

mod embedder;
mod encoder;
mod models;
mod pass;
mod runtime;
mod workers;

pub use models::{Assets, Listing, Model, Models, RUNTIME_VERSION, sha256_of};

/// A failure outside any one request. Its text says what to do, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<decigate_remote::Error> for Error {
    fn from(error: decigate_remote::Error) -> Self {
        Self(error.to_string())
    }
}

#[cfg(test)]
mod testing {
    use crate::models::Assets;

    /// Installs the runtime if it is missing, and loads it.
    pub fn runtime() {
        let assets = Assets::locate().unwrap();
        assets.pull_runtime(None).unwrap();
        crate::runtime::start(&assets).unwrap();
    }
}

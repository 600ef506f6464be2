//! `decide-lite`: the device host as a library for an app, on SQLite and native ONNX Runtime.
//!
//! Every call blocks, so an app makes them off its main thread. No network code is linked: to
//! sync, the app sends what [`DecisionProvider::next_upload`] gives it.

mod error;
mod provider;
mod reply;
mod runtime;
mod sqlite;

pub use error::{Cause, DecideError, StartError};
pub use provider::{DecisionProvider, Identity, Options, Upload};
pub use reply::{Outcome, Reply};
pub use runtime::CalibrationRuntime;

uniffi::setup_scaffolding!();

//! Wasm adapters, run under Wasmtime with no imports.

mod adapted;
mod adapter;
mod error;
mod limits;

pub use adapted::{Adapted, check_adapter};
pub use error::AdapterError;

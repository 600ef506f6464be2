//! Cargo picks a dependency's features from the crates being built, so `cargo test -p CRATE` would
//! build Cedar and Wasmtime again for each crate. This one depends on everything, and each crate
//! has it as a dev-dependency, so all tests resolve the same features. Nothing that ships depends
//! on it.

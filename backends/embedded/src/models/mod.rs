//! Embedded models: which files they are, getting those files, and loading them.

mod assets;
mod catalogue;
mod digest;
mod foreign;
mod loaded;
mod model;
mod python;
#[cfg(test)]
mod tests;

pub use assets::Assets;
pub use catalogue::{Listing, RUNTIME_VERSION};
pub use digest::sha256_of;
pub use foreign::ForeignRuntime;
pub use model::{Model, Models};

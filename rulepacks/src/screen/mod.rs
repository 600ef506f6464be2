//! The crisis screen: a small model that reads a sentence's embedding for danger to someone.
//!
//! The caller embeds each sentence's [`passages`], and takes the worst [`Signal`] among them.

mod examples;
mod fit;
mod head;
mod model;
mod passages;
#[cfg(test)]
mod tests;
mod vector;

pub use examples::{Example, Source, examples};
pub use fit::{FitError, fit};
pub use head::{Audience, Head, Signal};
pub use model::{Model, ModelError};
pub use passages::passages;
pub use vector::WIDTH;

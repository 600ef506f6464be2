//! The sensitivity gate: finds what must not go to a hosted backend.
//!
//! [`rules`] is cheap enough for every request. [`Model`] finds what has no fixed shape, such as
//! names. Both read all of a [`Text`](crate::Text) and report kinds only, never what matched.

mod blobs;
mod codes;
mod findings;
mod fit;
mod generate;
mod internet;
mod introductions;
mod lexicon;
mod lists;
mod model;
mod nearby;
mod network;
mod numbers;
mod reader;
mod rules;
mod secrets;
mod shapes;
#[cfg(test)]
mod tests;
mod words;

pub use findings::{Findings, KINDS};
pub use fit::{Example, FitError, fit};
pub use model::{Model, ModelError};
pub use rules::rules;
pub use words::{Encode, Token};

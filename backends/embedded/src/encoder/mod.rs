//! Julia 1 and Laya: one encoding with two profiles. Each question becomes one row that holds the
//! whole state:
//!
//! ```text
//! CLS  "<type> question: <instructions>"  SEP  MASK option  MASK option ...  SEP  state  SEP
//! ```
//!
//! The model scores each MASK. Wherever the publishers' code would shorten a piece to fit, this
//! code refuses.

mod files;
mod graph;
mod model;
mod parity;
mod profile;
mod prompt;
mod python_json;
mod row;
mod settings;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use model::Encoder;
pub use profile::Profile;

/// Names this encoding in a calibration's identity. Change it with anything that changes a token or
/// a probability.
pub const VERSION: &str = "marker-row/1";

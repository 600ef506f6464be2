//! One row of a user's examples, and its labels.

use jiff::civil::Date;
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Example {
    pub line: usize,
    pub state: Value,
    /// One for each of the spec's questions.
    pub labels: Vec<Truth>,
    pub subject: Option<String>,
    pub group: Option<String>,
    pub synthetic: bool,
    /// When the text was written.
    pub date: Option<Date>,
    /// The host's id for the request.
    pub reference: Option<String>,
    /// It was not drawn at random, so it trains and is no evidence.
    pub picked: bool,
}

impl Example {
    pub fn has_label(&self) -> bool {
        self.labels.iter().any(|label| *label != Truth::Blank)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Truth {
    Class(usize),
    Blank,
    /// Not one of the options.
    Other(String),
}

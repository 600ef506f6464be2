//! Julia 1 and Laya: one encoding with two profiles. Each question becomes one row that holds the whole state:
//!
//! ```text
//! CLS  "<type> question: <instructions>"  SEP  MASK option  MASK option ...  SEP  state  SEP
//! ```
//!
//! The model scores each MASK. Wherever the publishers' code would shorten a piece to fit, this code refuses.

mod graph;
mod parity;
mod prompt;
mod python_json;
mod row;
mod settings;
#[cfg(test)]
mod tests;
mod vocabulary;

use decigate_specs::{Question, Reason};
use ort::session::Session;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::prompt::Prompt;
pub use self::row::Row;
use self::settings::Settings;
use self::vocabulary::Vocabulary;

/// Names this encoding in a calibration's identity. Change it with anything that changes a token or a probability.
pub const VERSION: &str = "marker-row/1";

/// Whose conventions a model was trained with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Julia,
    Laya,
}

/// Turns questions into a model's input, and its output into probabilities.
pub struct Encoder {
    profile: Profile,
    settings: Settings,
    vocabulary: Vocabulary,
}

/// Gives a verified model file by its flat name.
type Files<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

impl Encoder {
    /// Reads `tokenizer.json`, `tokenizer_config.json` and `rl_agent_config.json`, which Julia may go without.
    pub fn new(profile: Profile, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Result<Self, String> {
        Ok(Self {
            profile,
            settings: Settings::load(profile, read)?,
            vocabulary: Vocabulary::load(read)?,
        })
    }

    /// The most tokens in a row: the question and the state together.
    #[cfg(test)]
    pub fn window(&self) -> usize {
        self.settings.max_len
    }

    /// Fails with `InputTooLong` when the state does not fit, and with `Unsupported` when the question does not.
    pub fn encode(&self, state: &Value, question: &Question) -> Result<Row, Reason> {
        self.row(
            state,
            &Prompt::new(self.profile, question, self.settings.most_bytes())?,
        )
    }

    /// Probabilities in class order. A row runs alone, so its answer never depends on other traffic.
    pub fn run(&self, session: &mut Session, row: &Row) -> Result<Vec<f64>, Reason> {
        // The runtime's message may quote a token id, so it goes no further.
        let logits = self
            .logits(session, row)
            .map_err(|failure| failure.reason())?;
        let temperature = self.settings.temperature(row.kind, logits.len());
        let peak = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<_> = logits
            .iter()
            .map(|logit| ((logit - peak) / temperature).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        Ok(weights.iter().map(|weight| weight / total).collect())
    }
}

fn required(read: Files<'_>, name: &str) -> Result<Vec<u8>, String> {
    read(name).ok_or_else(|| {
        format!("the model has no {name}; put the checkpoint's copy beside model.onnx")
    })
}

fn parse<T: DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
        .map_err(|error| format!("{name} is not in the expected form ({error}); use the file that came with the model"))
}

//! The gate's local model, and its file.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::findings::Evidence;
use super::network::{self, Network, OUTPUTS, WEIGHTS};
use super::words::{self, Encode};
use super::{Findings, rules};
use crate::Text;

/// Judges each word from MiniLM's reading of the words around it, so that no amount of other text
/// hides one.
#[derive(Clone, PartialEq)]
pub struct Model {
    pub(super) network: Network,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error(
        "the gate model is damaged or is another kind of file; make it again with `decigate gate \
         fit`"
    )]
    Malformed,
    #[error(
        "the gate model has format {0} and this version reads {FORMAT}; make it again with \
         `decigate gate fit`"
    )]
    Format(u64),
}

/// Raise this with any change to the features or the network's shape.
const FORMAT: u64 = 1;
/// Weights are stored as little-endian 16-bit multiples of this.
const WEIGHT_STEP: f32 = 1.0 / 4096.0;

/// For each output, the log-odds from which a word counts, and what it counts as.
const VERDICTS: [(f32, Evidence); OUTPUTS] = [
    (0.5, always(Findings::NAME)),
    (2.0, always(Findings::ADDRESS)),
    (
        3.0,
        Evidence {
            always: Findings::NONE,
            with_health: Findings::PLACE,
        },
    ),
    (2.0, always(Findings::HEALTH)),
    (3.0, always(Findings::UNREADABLE)),
    (0.0, always(Findings::CUSTOM)),
];

/// Two words in a row count as a name from these log-odds. A lone doubtful word is seldom one.
const PART_OF_NAME: f32 = -2.0;

impl Model {
    /// The model that [`fit`](super::fit) makes from the project's own examples.
    pub fn shipped() -> Result<Self, ModelError> {
        Self::from_json(include_bytes!("../../gate/model.json"))
    }

    pub fn from_json(json: &[u8]) -> Result<Self, ModelError> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let file: Value = serde_json::from_slice(json).map_err(|_| ModelError::Malformed)?;
        let format = file
            .get("format")
            .and_then(Value::as_u64)
            .ok_or(ModelError::Malformed)?;
        if format != FORMAT {
            return Err(ModelError::Format(format));
        }
        let bytes = file
            .get("weights")
            .and_then(|weights| STANDARD.decode(weights.as_str()?).ok());
        let bytes = bytes
            .filter(|bytes| bytes.len() == 2 * WEIGHTS)
            .ok_or(ModelError::Malformed)?;
        Ok(Self::from_steps(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| i16::from_le_bytes(pair)),
        ))
    }

    pub fn to_json(&self) -> String {
        let bytes: Vec<u8> = steps(&self.network).flat_map(i16::to_le_bytes).collect();
        format!(
            "{:#}\n",
            serde_json::json!({"format": FORMAT, "weights": STANDARD.encode(bytes)})
        )
    }

    /// Reads the whole text, window by window. The result includes that of [`rules`](super::rules),
    /// since health found by one makes an identifier of a date or town found by the other.
    pub fn scan(&self, text: &Text, encoder: &mut dyn Encode) -> Findings {
        let normalised = text.normalised();
        let mut found = rules::evidence(text);
        for span in words::windows(normalised) {
            let start = span.start;
            let Some(words) = normalised
                .get(span)
                .and_then(|window| words::read(window, encoder))
            else {
                return found.findings().union(Findings::FAILED);
            };
            // A letter that is a whole key or label, such as a question named `h`, is nobody's
            // initial.
            let is_edge = |at: Option<usize>| {
                at.and_then(|at| normalised.as_bytes().get(start + at))
                    .is_none_or(|&byte| byte == b'\n')
            };
            let is_label = |span: &Range<usize>| {
                span.len() == 1 && is_edge(span.start.checked_sub(1)) && is_edge(Some(span.end))
            };
            let mut after_part_of_name = false;
            for (index, word) in words.iter().enumerate() {
                if !word.judged || is_label(&word.span) {
                    after_part_of_name = false;
                    continue;
                }
                let scores = self.network.scores(&network::input(&words, index));
                for (score, (least, verdict)) in scores.into_iter().zip(VERDICTS) {
                    if score >= least {
                        found.add(verdict);
                    }
                }
                let [as_name, ..] = scores;
                let part_of_name = as_name >= PART_OF_NAME;
                if part_of_name && after_part_of_name {
                    found.always.add(Findings::NAME);
                }
                after_part_of_name = part_of_name;
            }
        }
        found.findings()
    }

    /// Rounds the weights as the file does, so that saving a model never changes its verdicts.
    pub(super) fn rounded(network: &Network) -> Self {
        Self::from_steps(steps(network))
    }

    fn from_steps(steps: impl Iterator<Item = i16>) -> Self {
        Self {
            network: Network(steps.map(|step| f32::from(step) * WEIGHT_STEP).collect()),
        }
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model").finish_non_exhaustive()
    }
}

fn steps(network: &Network) -> impl Iterator<Item = i16> {
    network
        .0
        .iter()
        .map(|weight| (weight / WEIGHT_STEP).round() as i16)
}

const fn always(kind: Findings) -> Evidence {
    Evidence {
        always: kind,
        with_health: Findings::NONE,
    }
}

//! The screen's file: a head for each encoder.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::head::{Head, Scores, Unit};
use super::vector::{self, Vector};

/// Raise this with any change to the units or to the way that an encoder's output is pooled.
const FORMAT: u64 = 1;
/// A centre's values are stored as signed bytes, in multiples of this.
const STEP: f32 = 1.0 / 256.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    heads: BTreeMap<String, Head>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    #[error("this is not a whole crisis screen; make it again with `decigate screen fit`")]
    Malformed,
    #[error(
        "this version cannot read a crisis screen of format {0}; \
         make it again with `decigate screen fit`"
    )]
    Format(u64),
}

#[derive(Deserialize)]
struct Version {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct File {
    format: u64,
    heads: BTreeMap<String, Vec<StoredUnit>>,
}

#[derive(Serialize, Deserialize)]
struct StoredUnit {
    centre: String,
    votes: Scores,
}

impl Model {
    /// What [`fit`](super::fit) makes of the project's own [`examples`](super::examples).
    pub fn shipped() -> Result<Self, ModelError> {
        Self::from_json(include_bytes!("../../screen/model.json"))
    }

    pub fn from_json(json: &[u8]) -> Result<Self, ModelError> {
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        let Version { format } = serde_json::from_slice(json).or(Err(ModelError::Malformed))?;
        if format != FORMAT {
            return Err(ModelError::Format(format));
        }
        let file: File = serde_json::from_slice(json).or(Err(ModelError::Malformed))?;
        let mut heads = BTreeMap::new();
        for (encoder, stored) in file.heads {
            let units: Option<Vec<Unit>> = stored.iter().map(StoredUnit::read).collect();
            let units = units.ok_or(ModelError::Malformed)?;
            // Such a head would call everything clear.
            if units
                .iter()
                .flat_map(|unit| unit.votes)
                .all(|vote| vote <= 0.0)
            {
                return Err(ModelError::Malformed);
            }
            heads.insert(encoder, Head { units });
        }
        Ok(Self { heads })
    }

    pub fn to_json(&self) -> String {
        let mut heads = BTreeMap::new();
        for (encoder, head) in &self.heads {
            let units = head.units.iter().map(StoredUnit::of).collect();
            heads.insert(encoder.clone(), units);
        }
        let file = File {
            format: FORMAT,
            heads,
        };
        // Strings and numbers always serialise.
        serde_json::to_string(&file).unwrap_or_default() + "\n"
    }

    /// The head for an encoder, such as `minilm` or `multilingual`.
    pub fn head(&self, encoder: &str) -> Option<&Head> {
        self.heads.get(encoder)
    }

    /// Adds or replaces one encoder's head.
    #[must_use]
    pub fn with_head(mut self, encoder: &str, head: Head) -> Self {
        self.heads.insert(encoder.to_owned(), head);
        self
    }
}

impl StoredUnit {
    fn of(unit: &Unit) -> Self {
        Self {
            centre: BASE64_STANDARD.encode(unit.centre.map(to_byte)),
            votes: unit.votes,
        }
    }

    fn read(&self) -> Option<Unit> {
        let bytes = BASE64_STANDARD.decode(&self.centre).ok()?;
        let values: Vec<f32> = bytes.into_iter().map(from_byte).collect();
        if !vector::is_finite(&self.votes) {
            return None;
        }
        Some(Unit {
            centre: values.try_into().ok()?,
            votes: self.votes,
        })
    }
}

/// The centre as the file will hold it.
pub(super) fn as_stored(centre: &Vector) -> Vector {
    centre.map(|value| from_byte(to_byte(value)))
}

fn to_byte(value: f32) -> u8 {
    ((value / STEP).round() as i8).cast_unsigned()
}

fn from_byte(byte: u8) -> f32 {
    f32::from(byte.cast_signed()) * STEP
}

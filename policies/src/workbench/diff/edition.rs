//! What a diff needs to know of each bundle.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::Rulebook;

/// One side of a comparison.
pub struct Edition<'a> {
    pub book: &'a Rulebook,
    pub files: &'a BTreeMap<String, Vec<u8>>,
    pub calibrations: Vec<Calibration>,
}

/// What a diff needs to know of one calibration file.
#[derive(Clone, Debug, Default)]
pub struct Calibration {
    pub id: String,
    pub file: String,
    pub spec: String,
    /// Each question on which it can reach Act, with a backend of that question's route.
    pub acts: Vec<(String, String)>,
    /// Each question and class that it holds whatever the input, as for want of labels.
    pub always_held: Vec<(String, usize)>,
    /// Why it does not count.
    pub void: Option<String>,
    pub expires: Timestamp,
    pub questions: Vec<QuestionFit>,
}

/// What a diff needs to know of one question's calibration.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct QuestionFit {
    pub question: String,
    /// A digest of what picks the answer, and of nothing that a renewal changes.
    pub classifier: String,
    pub rows: usize,
    /// The share of those rows on which it acts.
    pub automation: f64,
    /// The upper bound on the share of its acts that are wrong. `None` if it never acts.
    pub error_bound: Option<f64>,
    /// Each answer, with the mean embedding of its examples. Empty for a backend that gives none.
    #[serde(skip)]
    pub centroids: Vec<(String, Vec<f32>)>,
}

//! From a backend's evidence to calibrated probabilities.

use serde::{Deserialize, Serialize};

use super::Evidence;
use super::head::Head;
use super::temperature::softmax;

/// Half of the step to which Jev rounds.
const ROUNDING: f64 = 0.005;

/// Where logits come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Model {
    Head(Head),
    /// The backend's own probabilities. An exact zero is a rounded one, and is read as `zero`.
    Scores {
        zero: f64,
    },
}

impl Model {
    pub fn train(rows: &[(&Evidence, usize)], shape: Shape, classes: usize) -> Self {
        if let Shape::Embeddings { width, windowed } = shape {
            return Self::Head(Head::train(rows, classes, width, windowed));
        }
        let scores = rows.iter().flat_map(|(evidence, _)| match evidence {
            Evidence::Scores(scores) => scores.as_slice(),
            Evidence::Embedding(_) | Evidence::Layers(_) | Evidence::Windows(_) => &[],
        });
        let zero = scores
            .filter(|&&p| p > 0.0)
            .fold(ROUNDING, |least, p| least.min(p / 2.0));
        // Only the power of two is kept, so that no row's own score is stored.
        Self::Scores {
            zero: zero.max(1e-12).log2().floor().exp2(),
        }
    }

    /// Logits, and how like the training rows the input is. A backend's own scores say nothing about that.
    pub fn read(&self, evidence: &Evidence) -> Option<(Vec<f64>, f64)> {
        match (self, evidence) {
            (Self::Head(head), _) => head.read(evidence),
            (Self::Scores { zero }, Evidence::Scores(scores)) => evidence
                .width()
                .map(|_| (scores.iter().map(|p| (p + zero).ln()).collect(), 1.0)),
            (Self::Scores { .. }, _) => None,
        }
    }
}

/// The kind of evidence that one stage gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Embeddings { width: usize, windowed: bool },
    Scores,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scorer {
    pub model: Model,
    pub temperature: f64,
    /// Added to each logit: a head learns from balanced classes, and this gives them back their real shares.
    pub prior: Vec<f64>,
}

/// A scorer's view of one input.
#[derive(Clone, Debug)]
pub(super) struct Reading {
    pub probabilities: Vec<f64>,
    pub familiarity: f64,
}

impl Scorer {
    pub fn read(&self, evidence: &Evidence) -> Option<Reading> {
        let (logits, familiarity) = self
            .model
            .read(evidence)
            .filter(|(logits, _)| logits.len() == self.prior.len())?;
        Some(Reading {
            probabilities: softmax(&logits, self.temperature, &self.prior),
            familiarity,
        })
    }

    pub fn knows(&self, class: usize) -> bool {
        match &self.model {
            Model::Head(head) => head.knows(class),
            Model::Scores { .. } => true,
        }
    }

    pub fn is_sound(&self, classes: usize) -> bool {
        let model = match &self.model {
            Model::Head(head) => head.is_sound(classes),
            Model::Scores { zero } => *zero > 0.0 && *zero <= ROUNDING,
        };
        model
            && (1e-3..1e3).contains(&self.temperature)
            && self.prior.len() == classes
            && self.prior.iter().all(|prior| prior.abs() < 1e3)
    }
}

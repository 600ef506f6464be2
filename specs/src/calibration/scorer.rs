//! From a backend's evidence to calibrated probabilities.

use serde::{Deserialize, Serialize};

use super::Evidence;
use super::folds::FoldSet;
use super::heads::{LayeredHead, Lesson, LinearHead};
use super::temperature::softmax;

/// Half of the step to which Jev rounds.
const ROUNDING: f64 = 0.005;

/// The kind of evidence that one stage gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Layers { depth: usize, width: usize },
    Windows { width: usize },
    Scores,
}

impl Shape {
    /// `None` if the numbers are unusable.
    pub fn of(evidence: &Evidence, classes: usize) -> Option<Self> {
        let width = evidence.width()?;
        match evidence {
            Evidence::Embedding(_) | Evidence::Layers(_) => Some(Self::Layers {
                depth: evidence.layers().len(),
                width,
            }),
            Evidence::Windows(_) => Some(Self::Windows { width }),
            Evidence::Scores(_) => (width == classes).then_some(Self::Scores),
        }
    }
}

/// Where logits come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Model {
    #[serde(rename = "head")]
    Linear(LinearHead),
    Layered(LayeredHead),
    /// The backend's own probabilities. An exact zero is a rounded one, and is read as `zero`.
    Scores {
        zero: f64,
    },
}

impl Model {
    /// One model for each set of folds. `tick` gets the share that is done.
    pub fn train(
        lessons: &[Lesson],
        sets: &[FoldSet],
        shape: Shape,
        classes: usize,
        tick: &mut dyn FnMut(f64),
    ) -> Vec<Self> {
        match shape {
            Shape::Layers { depth, width } => {
                let heads = LayeredHead::train(lessons, sets, classes, (depth, width), tick);
                heads.into_iter().map(Self::Layered).collect()
            }
            Shape::Windows { width } => {
                let mut models = Vec::new();
                for set in sets {
                    let rows: Vec<_> = lessons
                        .iter()
                        .filter(|lesson| set.contains(lesson.fold))
                        .map(|lesson| (lesson.evidence, lesson.class))
                        .collect();
                    models.push(Self::Linear(LinearHead::train(&rows, classes, width)));
                    tick(models.len() as f64 / sets.len() as f64);
                }
                models
            }
            Shape::Scores => vec![
                Self::Scores {
                    zero: zero(lessons)
                };
                sets.len()
            ],
        }
    }

    pub fn logits(&self, evidence: &Evidence) -> Option<Vec<f64>> {
        match (self, evidence) {
            (Self::Linear(head), _) => head.logits(evidence),
            (Self::Layered(head), _) => head.logits(evidence),
            (Self::Scores { zero }, Evidence::Scores(scores)) if evidence.width().is_some() => {
                Some(scores.iter().map(|p| (p + zero).ln()).collect())
            }
            (Self::Scores { .. }, _) => None,
        }
    }

    /// How like the training rows an input is that has logits. A backend's scores do not say.
    pub fn familiarity(&self, evidence: &Evidence) -> f64 {
        match self {
            Self::Linear(head) => head.centroids.familiarity(evidence),
            Self::Layered(head) => head.centroids.familiarity(evidence),
            Self::Scores { .. } => 1.0,
        }
    }

    /// The length of all its weights together, with which its logits grow.
    pub fn scale(&self) -> f64 {
        let weights = match self {
            Self::Linear(head) => &head.weights,
            Self::Layered(head) => &head.weights,
            Self::Scores { .. } => return 1.0,
        };
        let squares = weights.iter().map(|&weight| f64::from(weight).powi(2));
        squares.sum::<f64>().sqrt()
    }

    pub fn knows(&self, class: usize) -> bool {
        match self {
            Self::Linear(head) => head.centroids.knows(class),
            Self::Layered(head) => head.centroids.knows(class),
            Self::Scores { .. } => true,
        }
    }
}

/// What to read a score of zero as: less than any other that the backend gave.
fn zero(lessons: &[Lesson]) -> f64 {
    let mut least = ROUNDING;
    for lesson in lessons {
        if let Evidence::Scores(scores) = lesson.evidence {
            let positive = scores.iter().filter(|&&p| p > 0.0);
            least = positive.fold(least, |least, p| least.min(p / 2.0));
        }
    }
    // Only the power of two is kept, so that no row's own score is stored.
    least.max(1e-12).log2().floor().exp2()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scorer {
    pub model: Model,
    pub temperature: f64,
    /// Added to each logit, to turn the mix of classes that a head learnt into that of real rows.
    pub prior: Vec<f64>,
}

impl Scorer {
    pub fn probabilities(&self, evidence: &Evidence) -> Option<Vec<f64>> {
        let logits = self.model.logits(evidence)?;
        (logits.len() == self.prior.len()).then(|| softmax(&logits, self.temperature, &self.prior))
    }

    pub fn is_sound(&self, classes: usize) -> bool {
        let model = match &self.model {
            Model::Linear(head) => head.is_sound(classes),
            Model::Layered(head) => head.is_sound(classes),
            Model::Scores { zero } => *zero > 0.0 && *zero <= ROUNDING,
        };
        model
            && (1e-3..1e3).contains(&self.temperature)
            && self.prior.len() == classes
            && self.prior.iter().all(|prior| prior.abs() < 1e3)
    }
}

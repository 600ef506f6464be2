//! One question's check, as a calibration stores it.

use ndarray::{Array2, ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::centroids::{Banded, Centroids};
use super::clause::{Clause, Verdict, content};
use super::limits::Limits;
use super::negation::Negation;
use super::reading::Reading;
use crate::SpecQuestion;
use crate::calibration::bands::Bands;

/// The parts of a format 1 calibration that the check reads.
#[derive(Clone, Copy, Debug)]
pub struct StoredHead<'a> {
    /// A row for each class, of zeros for one that had no examples.
    pub centroids: ArrayView2<'a, f32>,
    pub familiar_from: f64,
}

/// One question's check. It holds no text and no example's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClauseCheck {
    /// By band.
    pub(super) negation: Vec<Negation>,
    /// Without it, only a text of one clause is accounted for.
    pub(super) likeness: Option<Likeness>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Likeness {
    pub(super) centroids: Centroids,
    pub(super) limits: Limits,
}

impl ClauseCheck {
    /// The check for a calibration that was fitted on whole texts.
    pub fn from_head(question: &SpecQuestion, head: &StoredHead) -> Self {
        Self {
            negation: Negation::assume(question),
            likeness: Likeness::from_head(question, head),
        }
    }

    /// The check where no labelled embeddings exist: it accounts for one clause and no more.
    pub fn single_clause(question: &SpecQuestion) -> Self {
        Self {
            negation: Negation::assume(question),
            likeness: None,
        }
    }

    /// Whether the class `answer` accounts for a text with these clauses.
    pub fn verdict(&self, question: &SpecQuestion, clauses: &[Clause], answer: usize) -> Verdict {
        let bands = Bands::new(question);
        let content = content(clauses);
        let readings = match &self.likeness {
            Some(likeness) => Reading::of(&likeness.centroids, &content, bands.count()),
            None => Some(Vec::new()),
        };
        match readings {
            Some(readings) if !clauses.is_empty() => self.judge_clauses(
                &content,
                &readings,
                bands.of(answer),
                &escalating(question, &bands),
            ),
            _ => Verdict::Unaccounted,
        }
    }

    /// Whether a check that was read from a file fits the question.
    pub fn is_sound(&self, question: &SpecQuestion) -> bool {
        let bands = Bands::new(question).count();
        let fits = |own: &Likeness| own.centroids.is_sound(bands) && own.limits.is_sound();
        self.negation.len() == bands && self.likeness.iter().all(fits)
    }

    pub(super) fn judge_clauses(
        &self,
        content: &[&Clause],
        readings: &[Reading],
        answer: usize,
        escalating: &[usize],
    ) -> Verdict {
        let by_meaning = match &self.likeness {
            Some(likeness) => likeness.limits.verdict(readings, answer, escalating),
            None if content.len() <= 1 => Verdict::Accounted,
            None => Verdict::Unaccounted,
        };
        match self.negation.get(answer) {
            Some(negation) if negation.allows(content) => by_meaning,
            _ => by_meaning.max(Verdict::Unaccounted),
        }
    }
}

impl Likeness {
    fn from_head(question: &SpecQuestion, head: &StoredHead) -> Option<Self> {
        let bands = Bands::new(question);
        let is_known = |&class: &usize| head.centroids.row(class).iter().any(|&value| value != 0.0);
        let known: Vec<_> = (0..head.centroids.nrows()).filter(is_known).collect();
        let of_known = known.iter().map(|&class| bands.of(class)).collect();
        let no_context = Array2::zeros((0, head.centroids.ncols()));
        let centroids = Centroids {
            requests: Banded::new(of_known, head.centroids.select(Axis(0), &known).view())?,
            context: Banded::new(Vec::new(), no_context.view())?,
        };
        let limits = Limits::estimate(
            head.familiar_from as f32,
            bands.count(),
            question.question.kind(),
        );
        centroids
            .is_sound(bands.count())
            .then_some(Self { centroids, limits })
    }
}

/// The bands of the question's `escalate` options.
pub(super) fn escalating(question: &SpecQuestion, bands: &Bands) -> Vec<usize> {
    question
        .escalate
        .iter()
        .map(|&class| bands.of(class))
        .collect()
}

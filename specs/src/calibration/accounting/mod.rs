//! Whether every clause of a text is accounted for by its answer. `docs/clauses.md` explains it.

mod centroids;
mod directions;
mod fit;
mod limits;
mod negation;
mod reading;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis, aview1};
use serde::{Deserialize, Serialize};

use super::bands::Bands;
use crate::SpecQuestion;
use centroids::{Banded, Centroids};
use limits::Limits;
use negation::Negation;
use reading::Reading;

/// One clause of a text, with what the splitter found in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clause {
    /// Of unit length. That of a courtesy or a filler is never read, and may be empty.
    pub embedding: Arc<[f32]>,
    pub words: usize,
    pub courtesy: bool,
    /// It only points at the rest of the text, as "Can you help?" does.
    pub filler: bool,
    pub negated: bool,
    /// It says not to do something, or takes something back.
    pub withdraws: bool,
}

impl Clause {
    /// Whether the embedding is of unit length, which also rules out NaN.
    fn is_embedded(&self) -> bool {
        let embedding = aview1(&self.embedding);
        (0.9..1.1).contains(&embedding.dot(&embedding))
    }
}

/// One labelled text. Rows of one subject share a fold.
#[derive(Clone, Copy, Debug)]
pub struct Labelled<'a> {
    pub clauses: &'a [Clause],
    pub class: usize,
    pub fold: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Accounted,
    /// A clause is unlike the labels, asks for something else, or negates the request.
    Unaccounted,
    /// A clause points to an `escalate` option.
    Escalates,
}

/// What a check that never saw a labelled row makes of it.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut(Vec<Verdict>);

impl HeldOut {
    pub fn verdict(&self, answer: usize) -> Verdict {
        self.0.get(answer).copied().unwrap_or(Verdict::Unaccounted)
    }
}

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
    negation: Vec<Negation>,
    /// Without it, only a text of one clause is accounted for.
    likeness: Option<Likeness>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Likeness {
    centroids: Centroids,
    limits: Limits,
}

impl ClauseCheck {
    /// The check, and a held-out reading of each row, in order.
    pub fn fit(question: &SpecQuestion, rows: &[Labelled]) -> (Self, Vec<HeldOut>) {
        fit::fit(question, rows)
    }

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
            Some(readings) if !clauses.is_empty() => self.judge(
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

    fn judge(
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

/// The clauses that need accounting for.
fn content(clauses: &[Clause]) -> Vec<&Clause> {
    clauses
        .iter()
        .filter(|clause| !clause.courtesy && !clause.filler)
        .collect()
}

/// The bands of the question's `escalate` options.
fn escalating(question: &SpecQuestion, bands: &Bands) -> Vec<usize> {
    question
        .escalate
        .iter()
        .map(|&class| bands.of(class))
        .collect()
}

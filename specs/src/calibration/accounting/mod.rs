//! Whether every clause of a text is accounted for by its answer. `docs/clauses.md` explains it.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, aview1};
use serde::{Deserialize, Serialize};

use super::packed;
use crate::SpecQuestion;

/// One clause of a text, with what the splitter found in it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clause {
    /// Of unit length. That of a courtesy or a filler is never read, and may be empty.
    pub embedding: Arc<[f32]>,
    pub words: usize,
    pub courtesy: bool,
    pub filler: bool,
    pub negated: bool,
    pub withdraws: bool,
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

/// The parts of a format 1 calibration. Each matrix has a row for each class.
#[derive(Clone, Copy, Debug)]
pub struct StoredHead<'a> {
    pub centroids: ArrayView2<'a, f32>,
    pub weights: ArrayView2<'a, f32>,
    pub bias: &'a [f32],
    pub temperature: f64,
    pub familiar_from: f64,
}

/// One question's check. It holds no text and no example's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClauseCheck {
    #[serde(with = "packed")]
    centroids: Array2<f32>,
    like_from: f32,
}

impl ClauseCheck {
    /// The check, and a held-out reading of each row, in order.
    pub fn fit(question: &SpecQuestion, rows: &[Labelled]) -> (Self, Vec<HeldOut>) {
        let check = Self::single_clause(question);
        let classes = 0..question.question.class_count();
        let read = |row: &Labelled| {
            let verdicts = classes
                .clone()
                .map(|class| check.verdict(question, row.clauses, class));
            HeldOut(verdicts.collect())
        };
        let held_out = rows.iter().map(read).collect();
        (check, held_out)
    }

    /// The check for a calibration that was fitted on whole texts.
    pub fn from_head(_question: &SpecQuestion, head: &StoredHead) -> Self {
        Self {
            centroids: head.centroids.to_owned(),
            like_from: 0.6 * head.familiar_from as f32,
        }
    }

    /// The check where no labelled embeddings exist: it accounts for one clause and no more.
    pub fn single_clause(_question: &SpecQuestion) -> Self {
        Self {
            centroids: Array2::zeros((0, 1)),
            like_from: 1.0,
        }
    }

    pub fn verdict(&self, _question: &SpecQuestion, clauses: &[Clause], answer: usize) -> Verdict {
        let content = || {
            clauses
                .iter()
                .filter(|clause| !clause.courtesy && !clause.filler)
        };
        let centroid = self.centroids.outer_iter().nth(answer);
        let supports = |clause: &Clause| {
            centroid.is_some_and(|centroid| {
                centroid.len() == clause.embedding.len()
                    && centroid.dot(&aview1(&clause.embedding)) >= self.like_from
            })
        };
        if clauses.is_empty() || content().any(|clause| clause.withdraws) {
            return Verdict::Unaccounted;
        }
        if content().count() <= 1 || content().all(supports) {
            return Verdict::Accounted;
        }
        Verdict::Unaccounted
    }

    /// Whether a check that was read from a file fits the question.
    pub fn is_sound(&self, question: &SpecQuestion) -> bool {
        [0, question.question.class_count()].contains(&self.centroids.nrows())
    }
}

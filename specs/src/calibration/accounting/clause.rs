//! The clauses of a text, and what the check makes of them.

use std::sync::Arc;

use ndarray::aview1;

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
    pub(super) fn is_embedded(&self) -> bool {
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

/// The clauses that need accounting for.
pub(super) fn content(clauses: &[Clause]) -> Vec<&Clause> {
    clauses
        .iter()
        .filter(|clause| !clause.courtesy && !clause.filler)
        .collect()
}

/// One labelled row.
pub(super) struct Text<'a> {
    pub row: usize,
    /// Its clauses that are neither courtesy nor filler.
    pub content: Vec<&'a Clause>,
    pub band: usize,
    pub fold: usize,
}

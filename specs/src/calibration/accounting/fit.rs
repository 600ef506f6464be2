//! Fitting the check, and reading each labelled row with a check that never saw its fold.

use std::collections::BTreeSet;

use super::centroids::Centroids;
use super::check::{ClauseCheck, Likeness, escalating};
use super::clause::{Clause, Labelled, Text, Verdict, content};
use super::limits::{Limits, Lowest};
use super::negation::Negation;
use super::reading::Reading;
use crate::SpecQuestion;
use crate::calibration::bands::Bands;

/// The caller's folds are merged into at most this many.
const FOLDS: usize = 5;
/// About this many texts set the limits. More would only add time.
const MOST_FOR_LIMITS: usize = 20_000;
/// Texts whose clauses are read in one matrix product.
const BATCH: usize = 256;

impl ClauseCheck {
    /// The check, and a held-out reading of each row, in order.
    pub fn fit(question: &SpecQuestion, rows: &[Labelled]) -> (Self, Vec<HeldOut>) {
        let bands = Bands::new(question);
        let escalating = escalating(question, &bands);
        let texts = texts(rows, &bands);
        let width = commonest_width(&texts);
        let is_readable = |text: &&Text| {
            let fits = |clause: &&Clause| clause.embedding.len() == width && clause.is_embedded();
            text.content.iter().all(fits)
        };
        let learn = |left_out: Option<usize>| {
            let is_kept = |text: &&Text| Some(text.fold) != left_out && text.band < bands.count();
            let mut kept: Vec<_> = texts.iter().filter(is_kept).collect();
            let negation = Negation::learn(&kept, bands.count());
            kept.retain(is_readable);
            (negation, Centroids::learn(&kept, bands.count(), width))
        };
        let in_fold = |fold| texts.iter().filter(move |text| text.fold == fold);
        let learned: Vec<_> = (0..FOLDS).map(|fold| learn(Some(fold))).collect();

        let mut lowest = Vec::new();
        let step = texts.len().div_ceil(MOST_FOR_LIMITS).max(1);
        for (fold, (_, centroids)) in learned.iter().enumerate() {
            let Some(centroids) = centroids else {
                continue;
            };
            let counts = |text: &&Text| centroids.knows(text.band) && !text.content.is_empty();
            let sample: Vec<_> = in_fold(fold)
                .step_by(step)
                .filter(is_readable)
                .filter(counts)
                .collect();
            read_each(centroids, &sample, bands.count(), |text, readings| {
                lowest.push(Lowest::of(readings, text.band, &escalating));
            });
        }
        let limits = Limits::learn(&lowest);
        let complete = |(negation, centroids): (_, Option<Centroids>)| ClauseCheck {
            negation,
            likeness: centroids
                .zip(limits)
                .map(|(centroids, limits)| Likeness { centroids, limits }),
        };

        let mut held_out = vec![HeldOut(Vec::new()); rows.len()];
        for (fold, check) in learned.into_iter().map(complete).enumerate() {
            let mut record = |text: &Text, readings: &[Reading]| {
                let classes = 0..question.question.class_count();
                let judge = |class| {
                    check.judge_clauses(&text.content, readings, bands.of(class), &escalating)
                };
                let verdicts: Vec<Verdict> = classes.map(judge).collect();
                if let Some(slot) = held_out.get_mut(text.row) {
                    *slot = HeldOut(verdicts);
                }
            };
            if let Some(likeness) = &check.likeness {
                let readable: Vec<_> = in_fold(fold).filter(is_readable).collect();
                read_each(&likeness.centroids, &readable, bands.count(), record);
            } else {
                in_fold(fold).for_each(|text| record(text, &[]));
            }
        }
        (complete(learn(None)), held_out)
    }
}

/// The rows that have any clause. The others are never accounted for.
fn texts<'a>(rows: &[Labelled<'a>], bands: &Bands) -> Vec<Text<'a>> {
    let folds: BTreeSet<_> = rows.iter().map(|row| row.fold).collect();
    let folds = Vec::from_iter(folds);
    let with_clauses = rows
        .iter()
        .enumerate()
        .filter(|(_, row)| !row.clauses.is_empty());
    let text = |(row, labelled): (usize, &Labelled<'a>)| Text {
        row,
        content: content(labelled.clauses),
        band: bands.of(labelled.class),
        fold: folds.partition_point(|&fold| fold < labelled.fold) % FOLDS,
    };
    with_clauses.map(text).collect()
}

/// The median width, so that a few bad embeddings lose only their own rows.
fn commonest_width(texts: &[Text]) -> usize {
    let clauses = texts.iter().filter_map(|text| text.content.first());
    let mut widths: Vec<_> = clauses.map(|clause| clause.embedding.len()).collect();
    widths.sort_unstable();
    widths.get(widths.len() / 2).copied().unwrap_or_default()
}

fn read_each(
    centroids: &Centroids,
    texts: &[&Text],
    bands: usize,
    mut visit: impl FnMut(&Text, &[Reading]),
) {
    for batch in texts.chunks(BATCH) {
        let clauses: Vec<_> = batch
            .iter()
            .flat_map(|text| text.content.iter().copied())
            .collect();
        let readings = Reading::of(centroids, &clauses, bands).unwrap_or_default();
        let mut rest = readings.as_slice();
        for text in batch {
            if let Some(own) = rest.split_off(..text.content.len()) {
                visit(text, own);
            }
        }
    }
}

/// What a check that never saw a labelled row makes of it.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldOut(Vec<Verdict>);

impl HeldOut {
    pub fn verdict(&self, answer: usize) -> Verdict {
        self.0.get(answer).copied().unwrap_or(Verdict::Unaccounted)
    }
}

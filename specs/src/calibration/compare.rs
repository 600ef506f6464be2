//! Choosing an encoder, without letting a row choose the one that will score it.
//!
//! The encoders are compared five times, each time with a fifth of the sample unseen. One displaces
//! another only if it wins every time. So whichever row later calibrates the winner, a comparison
//! that never saw that row made the same choice.

use std::collections::BTreeSet;

use serde::Serialize;

use super::bands::Bands;
use super::examples::distinct;
use super::fit::shapes;
use super::folds::{FoldSet, Folds};
use super::stage::Stage;
use super::{FitOptions, Row};
use crate::SpecQuestion;

const PARTS: usize = 5;
/// To win, an encoder's log loss must be below this share of the other's.
const MARGIN: f64 = 0.95;
/// No one row, which may be mislabelled, adds more to the loss than this probability would.
const LEAST_PROBABILITY: f64 = 1e-3;

/// How one encoder did on rows that its heads had not seen.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Ranked {
    /// Its place in the list of candidates.
    pub candidate: usize,
    pub accuracy: f64,
    pub log_loss: f64,
}

/// Ranks encoders: the one to use, then the rest by log loss. Each candidate is the same rows,
/// with one encoder's evidence as their first stage. List the default first, since a tie goes to
/// the earlier. One that cannot be fitted is left out.
pub fn compare(
    question: &SpecQuestion,
    candidates: &[&[Row]],
    options: &FitOptions,
) -> Vec<Ranked> {
    let mut ranking = Vec::new();
    let mut leader: Option<(usize, Vec<f64>)> = None;
    for (candidate, rows) in candidates.iter().enumerate() {
        let Some((accuracy, losses)) = try_encoder(question, rows, options) else {
            continue;
        };
        ranking.push(Ranked {
            candidate,
            accuracy,
            log_loss: losses.iter().sum::<f64>() / PARTS as f64,
        });
        let wins = |(_, best): &(usize, Vec<f64>)| {
            losses
                .iter()
                .zip(best)
                .all(|(own, best)| *own < MARGIN * best)
        };
        if leader.as_ref().is_none_or(wins) {
            leader = Some((candidate, losses));
        }
    }
    let chosen = leader.map(|(candidate, _)| candidate);
    ranking.sort_by(|a, b| a.log_loss.total_cmp(&b.log_loss));
    ranking.sort_by_key(|ranked| Some(ranked.candidate) != chosen);
    ranking
}

/// The accuracy, and the mean log loss of a cross-fit without each part in turn.
fn try_encoder(
    question: &SpecQuestion,
    rows: &[Row],
    options: &FitOptions,
) -> Option<(f64, Vec<f64>)> {
    let shape = shapes(question, rows, options).ok()?.into_iter().next()??;
    let examples = distinct(rows, options).examples;
    let folds = Folds::dealt(&examples);
    let stage = Stage::new(&examples, &folds, 0, shape, question.question.class_count());
    let without = |a: usize, b: usize| FoldSet::of(|fold| fold % PARTS != a && fold % PARTS != b);
    let mut sets = BTreeSet::new();
    for unseen in 0..PARTS {
        sets.extend((0..unseen).map(|scored| without(unseen, scored)));
    }
    let models = stage.train(sets, &mut |_| {});

    let bands = Bands::new(question);
    let mut accuracy = 0.0;
    let mut losses = Vec::new();
    for unseen in 0..PARTS {
        let head_for = |fold| (fold % PARTS != unseen).then(|| without(unseen, fold % PARTS));
        let readings = stage.measure(&models, head_for).readings;
        if readings.is_empty() {
            return None;
        }
        let share = 1.0 / readings.len() as f64;
        let mut loss = 0.0;
        for (position, reading) in readings {
            let truth = bands.of(examples.get(position)?.row.class);
            let (top, _) = bands.top(&reading.probabilities);
            let probability = *bands.masses(&reading.probabilities).get(truth)?;
            loss -= share * probability.max(LEAST_PROBABILITY).ln();
            accuracy += share * f64::from(top == truth) / PARTS as f64;
        }
        losses.push(loss);
    }
    Some((accuracy, losses))
}

//! The confidence cut: act less, rather than not at all, until wrong Acts are provably rare enough.
//!
//! Cuts are tested in a fixed sequence, from a strict one to looser ones, stopping at the first
//! failure. Such a sequence needs no correction for the number of tests, provided that the labels
//! had no say in where it starts.

use serde::{Deserialize, Serialize};

use super::binomial::{RISK, fewest_likely, upper_bound};

/// No Act's own chance of being wrong may exceed `max_act_error` by more than this factor, whatever
/// the average.
const MAX_OWN_RISK: f64 = 3.0;
/// Each cut allows this share of the doubt that the next looser one does.
const STEP: f64 = 0.8;
const CUTS: i32 = 24;
/// Some labels are wrong however sure the answer. So the start is chosen as if this share of an
/// Act's chance of being wrong were a flat half of the limit, and only the rest were the model's.
const FLAT_SHARE: f64 = 0.4;

/// A held-out row that only the cut could stop from being an Act.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub confidence: f64,
    pub wrong: bool,
}

/// The test of `max_act_error`: the cut that passed it, or else the one that failed it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActError {
    /// The question's `max_act_error`.
    pub limit: f64,
    /// The least probability at which to act.
    pub confidence: f64,
    /// Held-out rows that reach Act at that cut.
    pub acts: usize,
    pub wrong: usize,
    /// The one-sided 95% upper bound on error among Acts.
    pub upper_bound: f64,
    pub proven: bool,
    /// If unproven: the further Acts that would prove it at the same error rate, where that rate is
    /// low enough.
    pub more_acts: Option<usize>,
}

impl ActError {
    pub(super) fn test(candidates: &[Candidate], limit: f64) -> Self {
        let above = |cut: f64| {
            candidates
                .iter()
                .filter(move |candidate| candidate.confidence >= cut)
        };
        let cut = |step| cut_at(step, limit);
        // Start where the model's own probabilities make a pass most likely.
        let promise = |step: &i32| {
            let expected: f64 = above(cut(*step))
                .map(|candidate| 1.0 - candidate.confidence)
                .map(|doubt| (1.0 - FLAT_SHARE) * doubt + FLAT_SHARE * limit / 2.0)
                .sum();
            match fewest_failing(above(cut(*step)).count(), limit) {
                0 => f64::MIN,
                failing => (failing as f64 - 0.5 - expected) / (expected + 0.5).sqrt(),
            }
        };
        let start = (0..CUTS)
            .rev()
            .map(|step| (promise(&step), step))
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map_or(0, |best| best.1);
        let trial = |step| {
            let confidence = cut(step);
            let acts = above(confidence).count();
            let wrong = above(confidence)
                .filter(|candidate| candidate.wrong)
                .count();
            let upper_bound = upper_bound(wrong, acts, RISK);
            let proven = upper_bound <= limit;
            let more_acts = (!proven).then(|| more_acts(acts, wrong, limit)).flatten();
            Self {
                limit,
                confidence,
                acts,
                wrong,
                upper_bound,
                proven,
                more_acts,
            }
        };
        (0..=start)
            .rev()
            .map(trial)
            .take_while(|trial| trial.proven)
            .last()
            .unwrap_or_else(|| trial(start))
    }

    /// The cut to act from, if there is a proven one.
    pub(super) fn cut(&self) -> Option<f64> {
        self.proven.then_some(self.confidence)
    }

    /// Whether so many Acts would prove the limit, at the error rate that was found.
    pub(super) fn would_pass(&self, acts: usize) -> bool {
        passes(
            acts,
            self.wrong as f64 / self.acts.max(1) as f64,
            self.limit,
        )
    }

    pub(super) fn meets(&self, limit: f64) -> bool {
        self.proven && self.upper_bound <= limit
    }
}

/// No answer less probable than this is ever an Act.
pub(super) fn loosest_cut(limit: f64) -> f64 {
    cut_at(0, limit)
}

fn cut_at(step: i32, limit: f64) -> f64 {
    let doubt = (MAX_OWN_RISK * limit).min(1.0) * STEP.powi(step);
    ((1.0 - doubt) * 1e4).floor() / 1e4
}

/// The fewest wrong Acts among `acts` that fail the test.
fn fewest_failing(acts: usize, limit: f64) -> usize {
    fewest_likely(acts, limit, RISK)
}

fn passes(acts: usize, error_rate: f64, limit: f64) -> bool {
    error_rate * acts as f64 <= fewest_failing(acts, limit) as f64 - 1.0
}

fn more_acts(acts: usize, wrong: usize, limit: f64) -> Option<usize> {
    let rate = wrong as f64 / acts.max(1) as f64;
    let totals = std::iter::successors(Some(acts + 1), |total| Some(total + 1 + total / 100));
    let mut within_reach = totals.take_while(|&total| rate < limit && total < 20 * acts + 100_000);
    within_reach
        .find(|&total| passes(total, rate, limit))
        .map(|total| total - acts)
}

//! Split conformal thresholds: one order statistic of the calibration scores for each band of each group.

use super::bands::Bands;
use crate::SpecQuestion;

/// Absorbs binary rounding, as in `1.0 - 0.9 < 0.1`.
const SLACK: f64 = 1e-9;
/// The share of familiar inputs that the novelty guard holds.
const NOVEL_SHARE: f64 = 0.015;

/// The fewest calibration examples that can support a recall floor: ⌈1/α⌉ − 1.
pub fn labels_needed(floor: f64) -> usize {
    count_for(1, 1.0 - floor)
}

/// Which lowest score of `count` is the threshold, if a share `miss` may fall below it. Zero means too few.
pub(super) fn rank(count: usize, miss: f64) -> usize {
    ((count as f64 + 1.0) * miss * (1.0 + SLACK)) as usize
}

/// The fewest examples that reach a rank. More at the same rank would only lower the threshold.
pub(super) fn count_for(rank: usize, miss: f64) -> usize {
    ((rank as f64 / (miss * (1.0 + SLACK))).ceil() as usize).saturating_sub(1)
}

/// The share of each band that one stage may miss. The stages of a cascade divide it, which is a union bound.
pub(super) fn allowed_misses(question: &SpecQuestion, sharing: usize) -> Vec<f64> {
    let bands = Bands::new(question);
    (0..bands.count())
        .map(|band| (1.0 - bands.floor(question, band)) / sharing.max(1) as f64)
        .collect()
}

/// The k-th lowest of some scores, each from its own unit.
#[derive(Clone, Debug)]
pub(super) struct Quantile {
    value: f64,
    next: f64,
    /// The units of the k lowest scores, sorted.
    lowest: Vec<usize>,
}

impl Quantile {
    /// A new score from the same population is below the result with a chance of at most `miss`.
    pub fn conformal(scores: Vec<(f64, usize)>, miss: f64) -> Option<Self> {
        let rank = rank(scores.len(), miss);
        Self::at(scores, rank)
    }

    /// The familiarity below which an input is novel.
    pub fn novelty(scores: Vec<(f64, usize)>) -> Option<Self> {
        let rank = rank(scores.len(), NOVEL_SHARE).max(1);
        Self::at(scores, rank)
    }

    fn at(mut scores: Vec<(f64, usize)>, rank: usize) -> Option<Self> {
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        let &(value, _) = scores.get(rank.checked_sub(1)?)?;
        let mut lowest: Vec<_> = scores.iter().take(rank).map(|&(_, unit)| unit).collect();
        lowest.sort_unstable();
        Some(Self {
            value,
            next: scores.get(rank).map_or(f64::INFINITY, |&(score, _)| score),
            lowest,
        })
    }

    /// The threshold, or what it is at the same rank once a unit's score is taken out.
    pub fn without(&self, unit: Option<usize>) -> f64 {
        if unit.is_some_and(|unit| self.lowest.binary_search(&unit).is_ok()) {
            self.next
        } else {
            self.value
        }
    }
}

/// One group's thresholds by band, or `None` if any band lacks the labels for one.
pub(super) fn thresholds(
    quantiles: &[Option<Quantile>],
    without: Option<usize>,
) -> Option<Vec<f64>> {
    quantiles
        .iter()
        .map(|quantile| Some(quantile.as_ref()?.without(without)))
        .collect()
}

//! Conformal thresholds: a low quantile of the held-out scores of each band.

use std::collections::BTreeMap;

use super::bands::Bands;
use super::binomial::{RISK, fewest_likely, upper_bound};
use crate::SpecQuestion;

/// Absorbs binary rounding, as in `1.0 - 0.9 < 0.1`.
const SLACK: f64 = 1e-9;
/// The share of familiar inputs that the novelty guard holds.
const NOVEL_SHARE: f64 = 0.015;

/// The fewest examples that can support a recall floor on average: ⌈1/α⌉ − 1.
pub fn labels_needed(floor: f64) -> usize {
    Allowance::on_average(1.0 - floor).needed()
}

/// How often one stage's set may miss one band.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub miss: f64,
    /// The chance that a fit misses more than that. With none, the allowance holds on average.
    pub risk: Option<f64>,
}

impl Allowance {
    pub fn on_average(miss: f64) -> Self {
        Self { miss, risk: None }
    }

    /// By band. The `sharing` stages of a cascade divide each allowance, which is a union bound.
    /// The `assured` bands hold their floors with 95% confidence.
    pub fn for_bands(question: &SpecQuestion, sharing: usize, assured: &[usize]) -> Vec<Self> {
        let bands = Bands::new(question);
        let sharing = sharing.max(1) as f64;
        let allowance = |band| Self {
            miss: (1.0 - bands.floor(question, band)) / sharing,
            risk: assured.contains(&band).then_some(RISK / sharing),
        };
        (0..bands.count()).map(allowance).collect()
    }

    /// Which lowest score of `count` is the threshold. Zero means too few.
    pub fn rank(self, count: usize) -> usize {
        match self.risk {
            Some(risk) => fewest_likely(count, self.miss, risk),
            None => ((count as f64 + 1.0) * self.miss * (1.0 + SLACK)) as usize,
        }
    }

    /// The fewest examples that give a threshold.
    pub fn needed(self) -> usize {
        match self.risk {
            Some(risk) => (risk.ln() / (-self.miss).ln_1p()).ceil() as usize,
            None => self.count_for(1),
        }
    }

    /// The most of `count` examples for which the allowance falls on a whole rank. More at that
    /// rank would only lower an order statistic, except where it is held with confidence.
    pub fn whole(self, count: usize) -> usize {
        match (self.rank(count), self.risk) {
            (0, _) => 0,
            (_, Some(_)) => count,
            (rank, None) => self.count_for(rank),
        }
    }

    /// How far the allowance lies from its rank toward the next.
    fn fraction(self, count: usize) -> f64 {
        if count > self.whole(count) {
            ((count as f64 + 1.0) * self.miss).fract()
        } else {
            0.0
        }
    }

    fn count_for(self, rank: usize) -> usize {
        ((rank as f64 / (self.miss * (1.0 + SLACK))).ceil() as usize).saturating_sub(1)
    }

    /// The share that a threshold from `count` examples misses, on average over fits.
    pub fn mean_miss(self, count: usize) -> f64 {
        (self.rank(count) as f64 + self.fraction(count)) / (count as f64 + 1.0)
    }

    /// The share of misses that such a threshold exceeds with a chance of `risk`: a beta quantile.
    /// One between two ranks is taken to be at the higher.
    pub fn worst_miss(self, count: usize, risk: f64) -> f64 {
        let rank = self.rank(count) + usize::from(self.fraction(count) > 0.0);
        upper_bound(rank.saturating_sub(1), count, risk)
    }
}

/// A low quantile of some scores, each from its own unit: the k-th lowest, or a point between that
/// and the next.
#[derive(Clone, Debug)]
pub(super) struct Quantile {
    value: f64,
    /// What it would be at the same rank without a unit, for each unit that it depends on.
    without: BTreeMap<usize, f64>,
}

impl Quantile {
    /// A new score from the same population is below the result about as often as is allowed, and
    /// provably no more often if the allowance falls on a whole rank.
    pub fn conformal(scores: Vec<(f64, usize)>, allowance: Allowance) -> Option<Self> {
        let count = scores.len();
        Self::at(scores, allowance.rank(count), allowance.fraction(count))
    }

    /// The familiarity below which an input is novel.
    pub fn novelty(scores: Vec<(f64, usize)>) -> Option<Self> {
        let rank = Allowance::on_average(NOVEL_SHARE).rank(scores.len());
        Self::at(scores, rank.max(1), 0.0)
    }

    pub fn at(mut scores: Vec<(f64, usize)>, rank: usize, fraction: f64) -> Option<Self> {
        scores.sort_by(|a, b| a.0.total_cmp(&b.0));
        let score = |index: usize| scores.get(index).map(|&(score, _)| score);
        let low = score(rank.checked_sub(1)?)?;
        let next = score(rank);
        let after_next = score(rank + 1);
        let mut without = BTreeMap::new();
        for (index, &(_, unit)) in scores.iter().enumerate().take(rank + 1) {
            let low = if index < rank {
                next.unwrap_or(f64::INFINITY)
            } else {
                low
            };
            without.insert(unit, between(low, after_next, fraction));
        }
        Some(Self {
            value: between(low, next, fraction),
            without,
        })
    }

    /// The threshold, or what it is at the same rank once a unit's score is taken out.
    pub fn without(&self, unit: Option<usize>) -> f64 {
        let own = unit.and_then(|unit| self.without.get(&unit));
        own.copied().unwrap_or(self.value)
    }
}

/// On a log scale, where low scores thin out toward zero, so that this errs toward a wider set.
fn between(low: f64, high: Option<f64>, fraction: f64) -> f64 {
    match high {
        Some(high) if fraction > 0.0 => {
            let mixed = low.powf(1.0 - fraction) * high.powf(fraction);
            // Rounding must not lift it past a tie.
            mixed.max(low).min(high)
        }
        _ => low,
    }
}

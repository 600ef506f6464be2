//! Conformal thresholds: one order statistic of the held-out scores of each band.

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

    /// How many of `count` examples to take the threshold from. On average, more at the same rank
    /// would only lower it.
    pub fn usable(self, count: usize) -> usize {
        match (self.rank(count), self.risk) {
            (0, _) => 0,
            (_, Some(_)) => count,
            (rank, None) => self.count_for(rank),
        }
    }

    fn count_for(self, rank: usize) -> usize {
        ((rank as f64 / (self.miss * (1.0 + SLACK))).ceil() as usize).saturating_sub(1)
    }

    /// The share that a threshold from `count` examples misses, on average over fits.
    pub fn mean_miss(self, count: usize) -> f64 {
        self.rank(count) as f64 / (count as f64 + 1.0)
    }

    /// The share of misses that such a threshold exceeds with a chance of `risk`: a beta quantile.
    pub fn worst_miss(self, count: usize, risk: f64) -> f64 {
        upper_bound(self.rank(count).saturating_sub(1), count, risk)
    }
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
    /// A new score from the same population is below the result no more often than is allowed.
    pub fn conformal(scores: Vec<(f64, usize)>, allowance: Allowance) -> Option<Self> {
        let rank = allowance.rank(scores.len());
        Self::at(scores, rank)
    }

    /// The familiarity below which an input is novel.
    pub fn novelty(scores: Vec<(f64, usize)>) -> Option<Self> {
        let rank = Allowance::on_average(NOVEL_SHARE).rank(scores.len());
        Self::at(scores, rank.max(1))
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

//! Watching sampled labels for a broken promise.
//!
//! Each class's recall, and the error among Acts, has a sequential test. It sums the likelihood
//! ratios of "the rate rose at label t" over every t, with weights that total one. While the rate
//! stays within its tolerance that sum is a supermartingale, so by Ville's inequality it reaches
//! `1/δ` with a chance of at most δ, however long it runs.

use std::fmt;

use serde::Serialize;

use super::bands::Bands;
use super::report::{percent, setting};
use super::{Fitted, Rate};
use crate::SpecQuestion;

/// The chance, over all tests and all time, of an alarm while every rate is within its tolerance.
const FALSE_ALARM: f64 = 0.01;
/// The chance that an unlucky calibration set leaves some class beyond its tolerance with no drift
/// at all.
const UNLUCKY_FIT: f64 = 0.01;
/// Every tolerance is at least this multiple of the promised rate.
const MARGIN: f64 = 1.5;
/// The rises looked for, as multiples of the tolerated odds.
const RISES: [f64; 3] = [1.6, 4.0, 16.0];
/// Half of the weight is on a drift that starts within this many labels.
const HORIZON: f64 = 200.0;

/// The tests of one question. Feed it the sampled labels of one calibration, in order.
#[derive(Clone, Debug)]
pub struct Monitor {
    bands: Bands,
    /// One for each band, then the one for Acts.
    tests: Vec<Test>,
    breach: Option<Breach>,
}

/// The first test that failed, as it stood then.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Breach {
    /// The class whose floor is broken; `None` if it is `max_act_error`.
    pub class: Option<String>,
    /// The share of misses, or of wrong Acts, that the spec allows.
    pub promised: f64,
    pub tolerated: f64,
    pub failures: usize,
    pub labels: usize,
}

/// What the sampled labels show so far.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub classes: Vec<ClassSummary>,
    pub error_among_acts: Rate,
    pub tolerated_act_error: f64,
    pub breach: Option<Breach>,
}

/// One class's sampled recall.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassSummary {
    pub class: String,
    pub floor: f64,
    /// The test looks for a recall below this.
    pub tolerated_recall: f64,
    pub recall: Rate,
}

impl Monitor {
    /// Takes its tolerances from the number of examples behind each threshold, so it notices a
    /// smaller drift.
    pub fn for_fitted(question: &SpecQuestion, fitted: &Fitted) -> Self {
        let allowances = fitted.allowances(question);
        let sets: Vec<_> = fitted
            .stages
            .iter()
            .flat_map(|stage| stage.thresholds.iter().flatten())
            .collect();
        let risk = UNLUCKY_FIT / (allowances.len() * sets.len().max(1)) as f64;
        let worst = allowances.iter().enumerate().map(|(band, allowance)| {
            let mut worst = 0.0_f64;
            for set in &sets {
                // A band with no threshold was promised no recall.
                set.values.get(band)?.as_ref()?;
                worst = worst.max(allowance.worst_miss(*set.counts.get(band)?, risk));
            }
            Some(worst * fitted.sharing as f64)
        });
        Self::with(question, worst.collect())
    }

    fn with(question: &SpecQuestion, worst: Vec<Option<f64>>) -> Self {
        let bands = Bands::new(question);
        let recall = worst.into_iter().enumerate().map(|(band, worst)| {
            Test::new(
                Some(bands.name(question, band)),
                1.0 - bands.floor(question, band),
                worst,
            )
        });
        let tests = recall
            .chain([Test::new(None, question.max_act_error, Some(0.0))])
            .collect();
        Self {
            bands,
            tests,
            breach: None,
        }
    }

    /// One sampled decision: its set (empty if it had none), its answer if it was an Act, and its
    /// label.
    pub fn observe(&mut self, set: &[usize], acted_on: Option<usize>, truth: usize) {
        let band = self.bands.of(truth);
        let missed = (!set.is_empty()).then(|| (band, !set.contains(&truth)));
        let wrong = acted_on.map(|answer| (self.bands.count(), self.bands.of(answer) != band));
        let alarm = self.tests.len() as f64 / FALSE_ALARM;
        for (index, failed) in missed.into_iter().chain(wrong) {
            if let Some(test) = self.tests.get_mut(index)
                && test.observe(failed) >= alarm
            {
                self.breach.get_or_insert_with(|| test.state.clone());
            }
        }
    }

    /// Once there is one, it stays.
    pub fn breach(&self) -> Option<Breach> {
        self.breach.clone()
    }

    pub fn summary(&self) -> Summary {
        let classes = self.tests.iter().filter_map(|Test { state, .. }| {
            Some(ClassSummary {
                class: state.class.clone()?,
                floor: crate::Answer::round(1.0 - state.promised),
                tolerated_recall: crate::Answer::round(1.0 - state.tolerated),
                recall: Rate::new(state.labels - state.failures, state.labels),
            })
        });
        let acts = self.tests.last().map(|test| &test.state);
        Summary {
            classes: classes.collect(),
            error_among_acts: acts.map_or(Rate::new(0, 0), |acts| {
                Rate::new(acts.failures, acts.labels)
            }),
            tolerated_act_error: acts.map_or(0.0, |acts| crate::Answer::round(acts.tolerated)),
            breach: self.breach(),
        }
    }
}

#[derive(Clone, Debug)]
struct Test {
    state: Breach,
    evidence: [f64; RISES.len()],
}

impl Test {
    /// With no `worst` rate, any is tolerated, and the evidence never passes one.
    fn new(class: Option<String>, promised: f64, worst: Option<f64>) -> Self {
        let tolerated = worst.map_or(1.0, |worst| worst.max(MARGIN * promised).min(0.99));
        Self {
            state: Breach {
                class,
                promised,
                tolerated,
                failures: 0,
                labels: 0,
            },
            evidence: [0.0; RISES.len()],
        }
    }

    /// Returns the evidence that the rate has risen past the tolerance.
    fn observe(&mut self, failed: bool) -> f64 {
        let time = self.state.labels as f64 + HORIZON;
        let weight = HORIZON / (time * (time + 1.0));
        self.state.labels += 1;
        self.state.failures += usize::from(failed);
        for (evidence, rise) in self.evidence.iter_mut().zip(RISES) {
            let ratio =
                if failed { rise } else { 1.0 } / (1.0 + self.state.tolerated * (rise - 1.0));
            *evidence = (*evidence + weight) * ratio;
        }
        self.evidence.iter().sum::<f64>() / RISES.len() as f64
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            class,
            promised,
            tolerated,
            failures,
            labels,
        } = self;
        match class {
            Some(class) => {
                let tolerated = percent(1.0 - tolerated);
                let floor = setting(1.0 - promised);
                write!(
                    f,
                    "recall of `{class}` has fallen below {tolerated}, against a floor of {floor}"
                )?;
                write!(f, " ({failures} missed in all {labels} sampled labels)")
            }
            None => {
                let tolerated = percent(*tolerated);
                let limit = setting(*promised);
                write!(
                    f,
                    "error among Acts has risen above {tolerated}, against a max_act_error of \
                     {limit}"
                )?;
                write!(f, " ({failures} wrong in all {labels} sampled Acts)")
            }
        }
    }
}

//! What the same rows would automate under other settings, and with fewer or more of them.

use serde::{Deserialize, Serialize};

use crate::calibration::trial::{Case, Terms, Trial};
use crate::{Answer, SpecQuestion};

const LIMITS: [f64; 7] = [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15];
const FLOORS: [f64; 5] = [0.8, 0.9, 0.95, 0.98, 0.99];
/// Multiples of the present labels to project to, up to `MOST_PROJECTED` rows.
const GROWTH: [f64; 6] = [1.25, 1.5, 2.0, 4.0, 8.0, 16.0];
const MOST_PROJECTED: usize = 25_000;

/// The share of rows that would be Acts, at some setting or number of labels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Point {
    pub at: f64,
    pub automation: f64,
}

/// Each list rises in `at`. All are empty for a question with nothing to act on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Curves {
    /// By `max_act_error`.
    pub by_limit: Vec<Point>,
    /// By default floor. A class that escalates or has a floor of its own keeps it.
    pub by_floor: Vec<Point>,
    /// By labels, measured. The last point is this fit.
    pub by_labels: Vec<Point>,
    /// By labels, if further rows scored as these did. The head is assumed to get no better.
    pub projected: Vec<Point>,
}

impl Curves {
    /// `smaller` has the cases of fits on fewer labels.
    pub(in crate::calibration) fn new(
        trial: &Trial,
        cases: &[Case],
        smaller: &[Vec<Case>],
    ) -> Self {
        let question = trial.terms.question;
        let mut curves = Self::default();
        if question.act.is_empty() || cases.is_empty() {
            return curves;
        }
        let under = |question: &SpecQuestion, at| {
            let terms = Terms {
                question,
                ..trial.terms.clone()
            };
            Point::new(at, &Trial::run(terms, cases))
        };

        let mut limits = LIMITS.to_vec();
        limits.push(question.max_act_error);
        limits.sort_by(f64::total_cmp);
        limits.dedup();
        for max_act_error in limits {
            let changed = SpecQuestion {
                max_act_error,
                ..question.clone()
            };
            curves.by_limit.push(under(&changed, max_act_error));
        }

        let bands = &trial.rule.bands;
        for floor in FLOORS {
            let mut changed = question.clone();
            for (class, own) in changed.floors.iter_mut().enumerate() {
                if !bands.is_essential(question, bands.of(class)) {
                    *own = floor;
                }
            }
            curves.by_floor.push(under(&changed, floor));
        }

        for cases in smaller.iter().filter(|cases| !cases.is_empty()) {
            let trial = Trial::run(trial.terms.clone(), cases);
            curves.by_labels.push(Point::by_labels(&trial));
        }
        curves.by_labels.push(Point::by_labels(trial));
        for factor in GROWTH {
            let count = (cases.len() as f64 * factor).ceil() as usize;
            if count <= MOST_PROJECTED {
                let trial = Trial::run(trial.terms.clone(), cases.iter().cycle().take(count));
                curves.projected.push(Point::by_labels(&trial));
            }
        }
        curves
    }
}

impl Point {
    fn new(at: f64, trial: &Trial) -> Self {
        let automation = Answer::round(trial.automation());
        Self { at, automation }
    }

    fn by_labels(trial: &Trial) -> Self {
        Self::new(trial.units as f64, trial)
    }
}

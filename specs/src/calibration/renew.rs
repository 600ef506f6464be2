//! New thresholds from sampled labels and the probabilities on record. No text and no model is
//! needed.

use std::fmt;

use super::bands::Bands;
use super::examples::group_index;
use super::fit::check_label;
use super::heads::MIN_FITTING;
use super::trial::{Case, Reading, Terms, Trial, Visit};
use super::{Calibrator, Curves, Findings, FitError, FitOptions, Fitted, Report, RowCounts};
use crate::SpecQuestion;

/// Records round to six decimals. Thresholds give way by this, so rounding cannot cost recall.
const RECORD_ROUNDING: f64 = 5e-7;
/// No search for the labels that a renewal needs goes past this.
const MOST_LABELS: usize = 1_000_000;

/// A sampled decision of the calibration being renewed, with its label. Give at most one for a
/// subject or a text.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The stage of the route that answered.
    pub stage: usize,
    /// Calibrated, as recorded.
    pub probabilities: Vec<f64>,
    pub class: usize,
    pub group: Option<String>,
    /// Whether the novelty guard held it.
    pub novel: bool,
    /// Whether the clause check, the language check or the crisis screen held it.
    pub held: bool,
}

/// Replaces the thresholds, the confidence cut and the report. The head, the guards and the kind of
/// promise stay. With too few labels the result holds for review, which [`Report::can_act`] shows.
pub fn renew(
    fitted: &Fitted,
    question: &SpecQuestion,
    observed: &[Observed],
    options: &FitOptions,
) -> Result<Fitted, FitError> {
    if fitted.sharing > 1 {
        return Err(FitError::CascadeRenewal);
    }
    if observed.is_empty() {
        return Err(FitError::NoRows);
    }
    let untrained = fitted
        .stages
        .iter()
        .map(|stage| untrained(stage, question))
        .collect::<Result<Vec<_>, _>>()?;
    let cases = cases(fitted, question, observed, options)?;
    let terms = Terms {
        question,
        groups: &options.groups,
        sharing: 1,
        assured: &fitted.assured,
        untrained: &untrained,
        widens: fitted
            .stages
            .iter()
            .any(|stage| stage.unsure_below.is_some()),
        interpolates: false,
        rounding: RECORD_ROUNDING,
    };
    let trial = Trial::run(terms, &cases);
    let counts = RowCounts {
        given: observed.len(),
        ungrouped: observed.len() - cases.len(),
        held: cases.iter().filter(|case| case.held).count(),
        ..RowCounts::default()
    };
    let mut renewed = fitted.clone();
    trial.settle(&mut renewed.stages);
    renewed.report = Report {
        curves: Some(Curves::new(&trial, &cases, &[])),
        findings: Some(Findings::new(&trial, &cases, Vec::new())),
        ..Report::new(&trial, counts)
    };
    Ok(renewed)
}

/// By class: the examples that the stage's head lacks. Renewal cannot make up for them.
fn untrained(stage: &Calibrator, question: &SpecQuestion) -> Result<Vec<usize>, FitError> {
    let knows = |class| stage.scorer.iter().all(|scorer| scorer.model.knows(class));
    let bands = Bands::new(question);
    for band in 0..bands.count() {
        if bands.is_essential(question, band) && !bands.classes(band).any(knows) {
            return Err(FitError::NeverTrained);
        }
    }
    let lacking = |class| if knows(class) { 0 } else { MIN_FITTING };
    Ok((0..question.question.class_count()).map(lacking).collect())
}

/// The observations that have a group, in a fixed shuffle, so that those which set a threshold
/// come from the whole period.
fn cases(
    fitted: &Fitted,
    question: &SpecQuestion,
    observed: &[Observed],
    options: &FitOptions,
) -> Result<Vec<Case<'static>>, FitError> {
    let mut cases = Vec::new();
    for (seen, row) in observed.iter().zip(1..) {
        check_label(question, options, seen.class, seen.group.as_deref(), row)?;
        let answered = fitted
            .stages
            .get(seen.stage)
            .is_some_and(Calibrator::is_fitted);
        if !answered
            || crate::jev::check_distribution(&question.question, &seen.probabilities).is_err()
        {
            return Err(FitError::BadEvidence { row });
        }
        let Some(group) = group_index(&options.groups, seen.group.as_deref()) else {
            continue;
        };
        let reading = Reading {
            probabilities: seen.probabilities.clone(),
            novel: seen.novel,
        };
        cases.push(Case {
            unit: row,
            class: seen.class,
            group,
            line: 0,
            held: seen.held,
            clauses: None,
            complete: true,
            visits: vec![Visit {
                stage: seen.stage,
                reading: Some(reading),
                calibrates: true,
            }],
        });
    }
    cases.sort_by_cached_key(|case| *blake3::hash(&(case.unit as u64).to_le_bytes()).as_bytes());
    Ok(cases)
}

/// A spec will sample too few labels to renew its calibration. `Display` says what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RenewalShortfall {
    pub expected: usize,
    /// About how many sampled labels a renewal that can act would take.
    pub needed: usize,
    /// The class that sets that number; `None` if it is the error bound.
    pub class: Option<String>,
}

impl Fitted {
    /// Whether `expected` sampled labels, in the mix that was fitted, are too few for a renewal
    /// that can act. `None` too for a cascade, and for a calibration that cannot act now.
    pub fn renewal_shortfall(
        &self,
        question: &SpecQuestion,
        expected: usize,
    ) -> Option<RenewalShortfall> {
        if self.sharing > 1 || !self.report.can_act() {
            return None;
        }
        let obstacle = self.renewal_obstacle(question, expected)?;
        let mut needed = expected;
        while needed < MOST_LABELS && self.renewal_obstacle(question, needed).is_some() {
            needed += 1 + needed / 50;
        }
        let class = match self
            .renewal_obstacle(question, needed * 9 / 10)
            .unwrap_or(obstacle)
        {
            Obstacle::Class(class) => Some(class.to_owned()),
            Obstacle::ErrorBound => None,
        };
        Some(RenewalShortfall {
            expected,
            needed,
            class,
        })
    }

    /// Scales the fit's own counts to `labels`, and asks whether the Acts left would be enough.
    fn renewal_obstacle(&self, question: &SpecQuestion, labels: usize) -> Option<Obstacle<'_>> {
        let bands = Bands::new(question);
        let allowances = self.allowances(question);
        let figures = &self.report.figures;
        // The figures may be from a sample of the rows that set thresholds.
        let first_stage = self.report.labels.iter().filter(|count| count.stage == 0);
        let fitted_on = figures.rows.max(first_stage.map(|count| count.have).sum());
        let label_scale = labels as f64 / fitted_on.max(1) as f64;
        let act_scale = labels as f64 / figures.rows.max(1) as f64;
        let total: usize = self.report.labels.iter().map(|count| count.have).sum();
        let mut acts = 0.0;
        let mut blocker = None;
        for counts in self.report.labels.chunks(bands.count()) {
            let group_size: usize = counts.iter().map(|count| count.have).sum();
            let mut group_acts = 0;
            let cells = counts.iter().zip(&allowances).zip(&figures.classes);
            for (band, ((count, allowance), class)) in cells.enumerate() {
                if count.have as f64 * label_scale >= allowance.needed() as f64 {
                    group_acts += class.acts;
                } else if bands.is_essential(question, band) {
                    // A group or stage that was already held is no loss.
                    if count.more == 0 {
                        blocker = Some(Obstacle::Class(&count.class));
                    }
                    group_acts = 0;
                    break;
                }
            }
            acts += group_acts as f64 * act_scale * group_size as f64 / total.max(1) as f64;
        }
        if self.report.act_error.would_pass(acts.round() as usize) {
            return None;
        }
        blocker.or(Some(Obstacle::ErrorBound))
    }
}

enum Obstacle<'a> {
    Class(&'a str),
    ErrorBound,
}

impl fmt::Display for RenewalShortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            expected,
            needed,
            class,
        } = self;
        write!(
            f,
            "about {expected} sampled labels are expected, and renewal needs about {needed} "
        )?;
        match class {
            Some(class) => write!(f, "to have enough of `{class}`")?,
            None => write!(f, "to prove max_act_error")?,
        }
        write!(
            f,
            "; raise `sample_rate`, or plan to run `decigate calibrate fit` on new labels"
        )
    }
}

//! What a fit found, from rows that had no part in the head or thresholds that scored them.

use serde::{Deserialize, Serialize};

use super::act_error::Candidate;
use super::bands::Bands;
use super::calibrator::confidence_hold;
use super::split::Cell;
use super::{ActError, Assessment, Figures, FitOptions, Tally};
use crate::outcome::{Standing, judge};
use crate::{Outcome, SpecQuestion};

/// A calibration's evidence. `Display` prints it for the terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Report {
    pub rows: RowCounts,
    /// For each stage, group and class.
    pub labels: Vec<LabelCount>,
    /// Whether the question has anything in `act`.
    pub has_act_options: bool,
    pub act_error: ActError,
    /// For the whole route, as it would decide at stage `act`.
    pub figures: Figures,
}

/// What became of the rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowCounts {
    pub given: usize,
    /// Dropped as copies of another row.
    pub duplicates: usize,
    /// Duplicates whose label differed from the copy that was kept.
    pub conflicts: usize,
    pub synthetic: usize,
    pub synthetic_counted: bool,
    /// Rows with no group in a spec that has groups. They count toward no floor.
    pub ungrouped: usize,
}

/// The labels behind one threshold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LabelCount {
    /// Numbered from 0.
    pub stage: usize,
    pub group: Option<String>,
    pub class: String,
    /// Independent examples that count toward the floor.
    pub have: usize,
    /// Those that set the threshold.
    pub calibrating: usize,
    /// How many more it needs; zero if it has enough.
    pub more: usize,
}

impl LabelCount {
    pub(super) fn new(
        question: &SpecQuestion,
        options: &FitOptions,
        stage: usize,
        cell: &Cell,
    ) -> Self {
        let group = options.groups.get(cell.group).cloned();
        let class = Bands::new(question).name(question, cell.band);
        Self {
            stage,
            group,
            class,
            have: cell.have,
            calibrating: cell.calibrating.len(),
            more: cell.more,
        }
    }
}

/// One unit's answer from the route, before the confidence cut.
pub(super) struct HeldOut {
    pub assessment: Option<Assessment>,
    pub truth: usize,
}

impl Report {
    pub(super) fn new(
        question: &SpecQuestion,
        rows: RowCounts,
        labels: Vec<LabelCount>,
        held_out: Vec<HeldOut>,
    ) -> Self {
        let bands = Bands::new(question);
        let outcome = |assessment: &Assessment| judge(question, assessment, &Standing::CLEAR).0;
        let candidates = held_out.iter().filter_map(|row| {
            let assessment = row
                .assessment
                .as_ref()
                .filter(|assessment| outcome(assessment) == Outcome::Act)?;
            let (top, confidence) = bands.top(&assessment.probabilities);
            Some(Candidate {
                confidence,
                wrong: top != bands.of(row.truth),
            })
        });
        let act_error = ActError::test(&candidates.collect::<Vec<_>>(), question.max_act_error);
        let mut tally = Tally::new(question);
        for HeldOut {
            mut assessment,
            truth,
        } in held_out
        {
            if let Some(assessment) = &mut assessment {
                assessment
                    .holds
                    .extend(confidence_hold(question, assessment, act_error.cut()));
            }
            tally.add(
                assessment.as_ref(),
                assessment.as_ref().map_or(Outcome::Review, outcome),
                truth,
            );
        }
        Self {
            rows,
            labels,
            has_act_options: !question.act.is_empty(),
            act_error,
            figures: tally.figures(),
        }
    }

    /// Whether some input can reach Act under this calibration.
    pub fn can_act(&self) -> bool {
        self.act_error.proven
    }

    /// The classes that need more labels.
    pub fn shortfalls(&self) -> impl Iterator<Item = &LabelCount> {
        self.labels.iter().filter(|count| count.more > 0)
    }
}

//! What in the labels themselves deserves a second look. Rows are named by line, never quoted.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::calibration::trial::{Case, Trial};
use crate::{Answer, QuestionType};

/// The most lines to list, of each kind.
const MOST_LISTED: usize = 25;
/// A row is suspect when a head that never saw it is this sure of another class.
const SURE: f64 = 0.9;
/// Two classes overlap when this share of their rows, and this many, is taken for the other.
const OVERLAP_SHARE: f64 = 0.1;
const OVERLAP_ROWS: usize = 5;

/// Classes are numbered by their place in the report's figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Findings {
    /// The cells of the confusion matrix that are not zero.
    pub confusion: Vec<Confusion>,
    /// Options worth merging, the most confused first.
    pub overlaps: Vec<Overlap>,
    /// Likely mislabels, the surest first.
    pub suspects: Vec<Suspect>,
    /// The lines of a row, and of a duplicate with another label.
    pub conflicts: Vec<[usize; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Confusion {
    pub label: usize,
    pub answer: usize,
    pub rows: usize,
}

/// Two options that the spec treats alike, and that are often taken for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overlap {
    pub classes: [usize; 2],
    pub confused: usize,
    pub rows: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suspect {
    pub line: usize,
    pub label: usize,
    pub answer: usize,
    pub probability: f64,
}

impl Findings {
    pub(in crate::calibration) fn new(
        trial: &Trial,
        cases: &[Case],
        mut conflicts: Vec<[usize; 2]>,
    ) -> Self {
        let bands = &trial.rule.bands;
        let mut matrix = BTreeMap::<_, usize>::new();
        let mut suspects = Vec::new();
        let mut last_unit = None;
        for case in cases {
            let speaks = case.complete && last_unit.replace(case.unit) != Some(case.unit);
            let (Some(assessment), _) = trial.decide(case) else {
                continue;
            };
            let label = bands.of(case.class);
            let (answer, probability) = bands.top(&assessment.probabilities);
            if speaks {
                *matrix.entry((label, answer)).or_default() += 1;
            }
            // A head gets a class with few examples wrong, however well they are labelled.
            if answer != label && probability >= SURE && case.line > 0 && !trial.is_thin(label) {
                let line = case.line;
                let probability = Answer::round(probability);
                suspects.push(Suspect {
                    line,
                    label,
                    answer,
                    probability,
                });
            }
        }
        suspects.sort_by(|a, b| b.probability.total_cmp(&a.probability));
        suspects.truncate(MOST_LISTED);
        conflicts.retain(|lines| !lines.contains(&0));
        conflicts.sort_unstable();
        conflicts.truncate(MOST_LISTED);
        let cell = |(&(label, answer), &rows)| Confusion {
            label,
            answer,
            rows,
        };
        Self {
            confusion: matrix.iter().map(cell).collect(),
            overlaps: overlaps(trial, &matrix),
            suspects,
            conflicts,
        }
    }

    /// The rows with one label that got one answer.
    pub fn confused(&self, label: usize, answer: usize) -> usize {
        let mut cells = self.confusion.iter();
        let cell = cells.find(|cell| cell.label == label && cell.answer == answer);
        cell.map_or(0, |cell| cell.rows)
    }
}

fn overlaps(trial: &Trial, matrix: &BTreeMap<(usize, usize), usize>) -> Vec<Overlap> {
    let question = trial.terms.question;
    let classes = question.question.class_count();
    if question.question.kind() != QuestionType::Choice || classes < 3 {
        return Vec::new();
    }
    let size = |class| -> usize {
        let row = matrix.range((class, 0)..(class + 1, 0));
        row.map(|(_, rows)| rows).sum()
    };
    let treatment = |class| {
        [
            &question.act,
            &question.escalate,
            &question.non_clinical_effect,
        ]
        .map(|listed| listed.contains(&class))
    };
    let count = |label, answer| matrix.get(&(label, answer)).copied().unwrap_or(0);
    let mut found = Vec::new();
    for second in 0..classes {
        for first in 0..second {
            let confused = count(first, second) + count(second, first);
            let rows = size(first) + size(second);
            let often = confused >= OVERLAP_ROWS && confused as f64 >= OVERLAP_SHARE * rows as f64;
            if often && treatment(first) == treatment(second) {
                let classes = [first, second];
                found.push(Overlap {
                    classes,
                    confused,
                    rows,
                });
            }
        }
    }
    found.sort_by_key(|overlap| Reverse(overlap.confused));
    found.truncate(MOST_LISTED);
    found
}

//! Counting how decisions compare with labels. The calibration report and `eval` share it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Assessment;
use super::bands::Bands;
use super::binomial::upper_bound;
use crate::{Outcome, SpecQuestion};

/// Equal ranges of confidence, for the calibration error.
const BINS: usize = 10;

/// A share, with its exact two-sided 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub count: usize,
    pub of: usize,
    /// `None` when there was nothing to count.
    pub share: Option<f64>,
    pub low: f64,
    pub high: f64,
}

impl Rate {
    pub fn new(count: usize, of: usize) -> Self {
        let low = 1.0 - upper_bound(of.saturating_sub(count), of, 0.025);
        let high = upper_bound(count, of, 0.025);
        let round = crate::Answer::round;
        Self {
            count,
            of,
            share: mean(count as f64, of),
            low: round(low),
            high: round(high),
        }
    }
}

/// How a set of labelled decisions went. `Display` prints it as a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Figures {
    pub rows: usize,
    /// Acts among all rows.
    pub automation: Rate,
    pub reviews: usize,
    pub escalations: usize,
    pub error_among_acts: Rate,
    /// Right top answers among the rows that got an answer.
    pub accuracy: Rate,
    /// Expected calibration error of the top answer.
    pub calibration_error: Option<f64>,
    /// The mean F1 of the top answer, over the classes that were a label or an answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub macro_f1: Option<f64>,
    /// The mean squared distance from the probabilities to the label, from 0 to 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub brier: Option<f64>,
    /// Classes in a set, among the rows that got one. A side of a score's cut counts once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mean_set_size: Option<f64>,
    /// By option; for a score, by side of its cut.
    pub classes: Vec<ClassFigures>,
}

/// The rows that have one label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClassFigures {
    pub class: String,
    pub floor: f64,
    pub rows: usize,
    /// Sets that hold the label, among the rows that got a set.
    pub recall: Rate,
    pub acts: usize,
    /// Acts on some other answer.
    pub wrong_acts: usize,
}

/// Gathers [`Figures`], one decision at a time.
#[derive(Clone, Debug)]
pub struct Tally<'a> {
    question: &'a SpecQuestion,
    bands: Bands,
    counts: Vec<Counts>,
    /// For each bin, its summed confidence less its right answers.
    overconfidence: [f64; BINS],
    squared_error: f64,
    set_sizes: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    rows: usize,
    answered: usize,
    right: usize,
    /// Rows of any label that had this band as their top answer.
    chosen: usize,
    sets: usize,
    covered: usize,
    acts: usize,
    wrong_acts: usize,
    escalations: usize,
}

impl<'a> Tally<'a> {
    pub fn new(question: &'a SpecQuestion) -> Self {
        let bands = Bands::new(question);
        Self {
            question,
            counts: vec![Counts::default(); bands.count()],
            bands,
            overconfidence: [0.0; BINS],
            squared_error: 0.0,
            set_sizes: 0,
        }
    }

    /// `assessment` is `None` for a decision with no answer. `truth` is one of the question's
    /// classes.
    pub fn add(&mut self, assessment: Option<&Assessment>, outcome: Outcome, truth: usize) {
        let Some(counts) = self.counts.get_mut(self.bands.of(truth)) else {
            return;
        };
        counts.rows += 1;
        counts.acts += usize::from(outcome == Outcome::Act);
        counts.escalations += usize::from(outcome == Outcome::Escalate);
        let Some(assessment) = assessment else { return };
        let (top, confidence) = self.bands.top(&assessment.probabilities);
        let right = top == self.bands.of(truth);
        counts.answered += 1;
        counts.right += usize::from(right);
        counts.wrong_acts += usize::from(outcome == Outcome::Act && !right);
        counts.sets += usize::from(assessment.set.is_some());
        counts.covered += usize::from(
            assessment
                .set
                .as_ref()
                .is_some_and(|set| set.contains(&truth)),
        );
        if let Some(bin) = self
            .overconfidence
            .get_mut(((confidence * BINS as f64) as usize).min(BINS - 1))
        {
            *bin += confidence - f64::from(right);
        }
        if let Some(counts) = self.counts.get_mut(top) {
            counts.chosen += 1;
        }
        let masses = self.bands.masses(&assessment.probabilities);
        for (band, mass) in masses.into_iter().enumerate() {
            self.squared_error += (mass - f64::from(band == self.bands.of(truth))).powi(2);
        }
        let set = assessment.set.iter().flatten();
        let in_set: BTreeSet<_> = set.map(|&class| self.bands.of(class)).collect();
        self.set_sizes += in_set.len();
    }

    fn macro_f1(&self) -> Option<f64> {
        let scores: Vec<_> = self
            .counts
            .iter()
            .filter(|counts| counts.answered + counts.chosen > 0)
            .map(|counts| 2.0 * counts.right as f64 / (counts.answered + counts.chosen) as f64)
            .collect();
        mean(scores.iter().sum(), scores.len())
    }

    pub fn figures(&self) -> Figures {
        let total = |field: fn(&Counts) -> usize| self.counts.iter().map(field).sum::<usize>();
        let rows = total(|c| c.rows);
        let acts = total(|c| c.acts);
        let answered = total(|c| c.answered);
        let escalations = total(|c| c.escalations);
        let gap: f64 = self.overconfidence.iter().map(|gap| gap.abs()).sum();
        let classes = self
            .counts
            .iter()
            .enumerate()
            .map(|(band, counts)| ClassFigures {
                class: self.bands.name(self.question, band),
                floor: self.bands.floor(self.question, band),
                rows: counts.rows,
                recall: Rate::new(counts.covered, counts.sets),
                acts: counts.acts,
                wrong_acts: counts.wrong_acts,
            });
        Figures {
            rows,
            automation: Rate::new(acts, rows),
            reviews: rows - acts - escalations,
            escalations,
            error_among_acts: Rate::new(total(|c| c.wrong_acts), acts),
            accuracy: Rate::new(total(|c| c.right), answered),
            calibration_error: mean(gap, answered),
            macro_f1: self.macro_f1(),
            brier: mean(self.squared_error, answered),
            mean_set_size: mean(self.set_sizes as f64, total(|c| c.sets)),
            classes: classes.collect(),
        }
    }
}

/// Rounded as a reply's probabilities are. `None` when there was nothing to count.
fn mean(sum: f64, count: usize) -> Option<f64> {
    (count > 0).then(|| crate::Answer::round(sum / count as f64))
}

//! What calibration says about one input.

use super::accounting::Verdict;
use super::bands::Bands;
use crate::{Reason, SpecQuestion, top_class};

/// One input's probabilities, its conformal set, and what bars Act.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// In class order.
    pub probabilities: Vec<f64>,
    /// The classes that cannot be ruled out, in order. `None` where no valid set exists.
    pub set: Option<Vec<usize>>,
    pub holds: Vec<Reason>,
}

impl Assessment {
    pub fn uncalibrated(probabilities: Vec<f64>, why: Reason) -> Self {
        Self {
            probabilities,
            set: None,
            holds: vec![why],
        }
    }

    /// Adds the hold that the clause check calls for.
    pub(super) fn note(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Accounted => {}
            Verdict::Unaccounted => self.holds.push(Reason::UnaccountedText),
            Verdict::Escalates => self.holds.push(Reason::EscalateOption),
        }
    }

    /// The most probable class. For a score, the most probable level on the most probable side of
    /// its cut.
    pub fn answer_class(&self, question: &SpecQuestion) -> usize {
        let bands = Bands::new(question);
        let (top, _) = bands.top(&self.probabilities);
        let inside = self
            .probabilities
            .iter()
            .enumerate()
            .map(|(class, &p)| if bands.of(class) == top { p } else { -1.0 });
        top_class(&inside.collect::<Vec<_>>())
    }

    /// Whether there is a valid set that does not single out the answer. A cascade moves on from
    /// these. One that escalates is settled, since no later stage may downgrade it.
    pub fn is_ambiguous(&self, question: &SpecQuestion) -> bool {
        let bands = Bands::new(question);
        let (top, _) = bands.top(&self.probabilities);
        let unsettled =
            |set: &Vec<usize>| set.is_empty() || set.iter().any(|&class| bands.of(class) != top);
        self.set.as_ref().is_some_and(unsettled) && !self.escalates(question)
    }

    /// Whether an `escalate` option is the top answer, is in a valid set, or is what a clause says.
    pub fn escalates(&self, question: &SpecQuestion) -> bool {
        if self.holds.contains(&Reason::EscalateOption) {
            return true;
        }
        let listed = |class: &usize| question.escalate.contains(class);
        let on_top = || {
            [top_class(&self.probabilities), self.answer_class(question)]
                .iter()
                .any(listed)
        };
        !question.escalate.is_empty()
            && (self.set.iter().flatten().any(listed)
                || (!self.probabilities.is_empty() && on_top()))
    }
}

/// Whether an answer is right. A score's is right when it is on the same side of the cut.
pub fn is_correct(question: &SpecQuestion, predicted: usize, truth: usize) -> bool {
    let bands = Bands::new(question);
    bands.of(predicted) == bands.of(truth)
}

//! From a spec's assessments to its outcomes. Serving and replay both conclude here.

use decigate_specs::calibration::Assessment;
use decigate_specs::outcome::{Standing, outcome_of};
use decigate_specs::{Outcome, Reason, Spec, top_class};

/// The outcome of one question.
pub struct Conclusion {
    pub outcome: Outcome,
    /// For a question with no answer, only what is held against it.
    pub reasons: Vec<Reason>,
    /// It is no branch of a route, or its parent's answer leads to it.
    pub applies: bool,
    top_class: Option<usize>,
}

/// A conclusion for each question, given an assessment for each that was answered. `is_crisis` is
/// the crisis screen's strong signal, which escalates them all.
pub fn conclude<'a>(
    spec: &Spec,
    standing: &Standing<'_>,
    is_crisis: bool,
    assessments: impl IntoIterator<Item = Option<&'a Assessment>>,
) -> Vec<Conclusion> {
    let mut conclusions: Vec<Conclusion> = Vec::with_capacity(spec.questions.len());
    for (question, assessment) in spec.questions.values().zip(assessments) {
        let mut holds = standing.holds.to_vec();
        let mut applies = true;
        if let Some((parent, class)) = question.when {
            let parent = conclusions.get(parent);
            applies =
                parent.is_some_and(|parent| parent.applies && parent.top_class == Some(class));
            if parent.is_none_or(|parent| parent.outcome != Outcome::Act) {
                holds.push(Reason::ParentNotAct);
            }
        }
        let (mut outcome, mut reasons) = match assessment {
            Some(assessment) => outcome_of(
                question,
                assessment,
                &Standing {
                    holds: &holds,
                    ..*standing
                },
            ),
            None if holds.contains(&Reason::GuardEscalate) => (Outcome::Escalate, holds),
            None => (Outcome::Review, holds),
        };
        if is_crisis {
            outcome = Outcome::Escalate;
            reasons.retain(|&reason| reason != Reason::CrisisScreen);
            reasons.insert(0, Reason::CrisisScreen);
        }
        let top_class = assessment.map(|assessment| top_class(&assessment.probabilities));
        conclusions.push(Conclusion {
            outcome,
            reasons,
            applies,
            top_class,
        });
    }
    conclusions
}

impl Conclusion {
    /// A branch that was not taken has no result, unless it escalates.
    pub fn is_reported(&self) -> bool {
        self.applies || self.outcome == Outcome::Escalate
    }
}

//! The outcome rule for one question. The gateway and the calibration report both decide through
//! it.

use super::Assessment;
use crate::{Outcome, Reason, SpecQuestion, Stage};

/// What the gateway knows beyond the model's answer.
#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub stage: Stage,
    pub clinical: bool,
    /// Each of these bars Act. A tripwire or an escalating guard escalates.
    pub holds: &'a [Reason],
}

impl Standing<'static> {
    /// A spec at stage `act` with nothing held against it.
    pub const CLEAR: Self = Self {
        stage: Stage::Act,
        clinical: false,
        holds: &[],
    };
}

/// The outcome and its reasons, those that escalate first. Only Act has none.
pub fn outcome_of(
    question: &SpecQuestion,
    assessment: &Assessment,
    standing: &Standing,
) -> (Outcome, Vec<Reason>) {
    let mut reasons: Vec<_> = standing
        .holds
        .iter()
        .chain(&assessment.holds)
        .copied()
        .collect();
    if assessment.escalates(question) {
        reasons.push(Reason::EscalateOption);
    }
    let escalates = |reason: &Reason| {
        matches!(
            reason,
            Reason::Tripwire | Reason::GuardEscalate | Reason::EscalateOption
        )
    };
    let escalated = reasons.iter().any(escalates);
    if !escalated {
        reasons.extend(objection(question, assessment, standing.clinical));
        reasons.extend(match standing.stage {
            Stage::Shadow => Some(Reason::StageShadow),
            Stage::Review => Some(Reason::StageReview),
            Stage::Act => None,
        });
    }
    reasons.sort_unstable_by_key(|reason| (!escalates(reason), *reason));
    reasons.dedup();
    let outcome = match (escalated, reasons.is_empty()) {
        (true, _) => Outcome::Escalate,
        (false, false) => Outcome::Review,
        (false, true) => Outcome::Act,
    };
    (outcome, reasons)
}

/// Why the answer itself cannot be acted on.
fn objection(question: &SpecQuestion, assessment: &Assessment, clinical: bool) -> Option<Reason> {
    let Some(set) = &assessment.set else {
        return assessment.holds.is_empty().then_some(Reason::NoCalibration);
    };
    let within = |allowed: &[usize]| set.iter().all(|class| allowed.contains(class));
    let scores = &assessment.probabilities;
    if scores.len() != question.question.class_count() || !scores.iter().all(|p| p.is_finite()) {
        Some(Reason::IncompleteScores)
    } else if assessment.is_ambiguous(question) {
        Some(Reason::Ambiguous)
    } else if !within(&question.act) {
        Some(Reason::NotActOption)
    } else if clinical && !within(&question.non_clinical_effect) {
        Some(Reason::ClinicalProposal)
    } else {
        None
    }
}

//! What recorded answers would lead to now, by the rule that serving concludes with.

use decigate_chain::record::{QuestionResult, Screened};
use decigate_engine::conclusion::conclude;
use decigate_specs::calibration::Assessment;
use decigate_specs::outcome::Standing;
use decigate_specs::{Outcome, Reason, Spec, Stage};

use super::side::{Sides, Unknowable};

/// The reasons that the rule works out for itself. Any other came from the model, a guard or the
/// gateway's state.
const DERIVED: [Reason; 7] = [
    Reason::EscalateOption,
    Reason::Ambiguous,
    Reason::NotActOption,
    Reason::ClinicalProposal,
    Reason::ParentNotAct,
    Reason::StageReview,
    Reason::StageShadow,
];

/// Adds each question whose outcome would differ, given that the same backends answer.
pub(super) fn compare(sides: &Sides<'_>, changes: &mut Vec<String>) -> Result<(), Unknowable> {
    let old_spec = &*sides.then.scenario.spec;
    let spec = &*sides.now.scenario.spec;
    let results = &sides.decision.results;
    if spec.is_inline() {
        return Ok(());
    }
    if let Err(why) = require_same_scoring(sides) {
        changes.extend(lost_act(sides));
        return Err(why);
    }
    let result_for = |name| {
        results
            .iter()
            .find(|result| result.question.as_ref() == Some(name))
    };
    let recorded: Vec<_> = spec.questions.keys().map(result_for).collect();
    let assessments: Vec<_> = recorded
        .iter()
        .map(|result| result.and_then(assessment))
        .collect();
    let clinical = spec.is_clinical(sides.now.scenario.caller.tenant.clinical);
    let standing = Standing {
        stage: spec.stage,
        clinical,
        holds: &[],
    };
    let is_crisis = sides.decision.crisis_screen == Some(Screened::Strong);
    let conclusions = conclude(
        spec,
        &standing,
        is_crisis,
        assessments.iter().map(Option::as_ref),
    );
    for ((name, result), now) in spec.questions.keys().zip(recorded).zip(conclusions) {
        let Some(was) = result.filter(|result| !result.probabilities.is_empty()) else {
            continue;
        };
        if now.outcome != was.outcome {
            let why = now
                .reasons
                .first()
                .map(|reason| format!(" ({reason})"))
                .unwrap_or_default();
            changes.push(format!(
                "{name} was {}, and would be {}{why}",
                was.outcome, now.outcome
            ));
        }
    }
    let is_withheld = spec.stage == Stage::Shadow;
    if is_withheld != (old_spec.stage == Stage::Shadow) {
        let fate = if is_withheld { "withheld" } else { "shown" };
        changes.push(format!("its answer would be {fate}"));
    }
    let mut questions = spec.questions.values().zip(old_spec.questions.values());
    if results.len() < spec.questions.len()
        && questions.any(|(new, old)| new.escalate != old.escalate)
    {
        return Err("a branch that it did not take has no recorded answer, and may now escalate");
    }
    Ok(())
}

fn assessment(result: &QuestionResult) -> Option<Assessment> {
    if result.probabilities.is_empty() {
        return None;
    }
    let mut holds = result.reasons.clone();
    holds.retain(|reason| !DERIVED.contains(reason));
    Some(Assessment {
        probabilities: result.probabilities.clone(),
        set: result.set.clone(),
        holds,
    })
}

/// What is known of an Act even when its scores say nothing.
fn lost_act(sides: &Sides<'_>) -> Option<String> {
    if !sides
        .decision
        .results
        .iter()
        .any(|result| result.outcome == Outcome::Act)
    {
        return None;
    }
    let bar = match sides.now.scenario.spec.stage {
        Stage::Act if sides.now.calibrations().is_empty() => {
            "the spec has no valid calibration".into()
        }
        Stage::Act => return None,
        stage => format!("the spec is at stage {stage}"),
    };
    Some(format!("it was act, and would not be: {bar}"))
}

/// The error says why the recorded scores say nothing of what would be scored now.
fn require_same_scoring(sides: &Sides<'_>) -> Result<(), Unknowable> {
    let then = &*sides.then.scenario.spec;
    let now = &*sides.now.scenario.spec;
    if !asks_the_same(then, now) {
        return Err("its questions have changed");
    }
    if sides.then.calibrations() != sides.now.calibrations() {
        return Err("its calibration has changed");
    }
    let mut guards = then.guards.values().zip(now.guards.values());
    if then.guards.len() != now.guards.len() || !guards.all(|(old, new)| old == new) {
        return Err("its guards have changed");
    }
    Ok(())
}

fn asks_the_same(then: &Spec, now: &Spec) -> bool {
    let branches =
        |spec: &Spec| -> Vec<_> { spec.questions.values().map(|entry| entry.when).collect() };
    then.asked().eq(now.asked())
        && branches(then) == branches(now)
        && then.input == now.input
        && then.cascade == now.cascade
        && then.long_documents == now.long_documents
}

//! What a recorded answer would lead to now, by the outcome rule that `serve` uses.

use decigate_audit::record::QuestionResult;
use decigate_specs::calibration::Assessment;
use decigate_specs::outcome::{Standing, judge};
use decigate_specs::{Outcome, Reason, Spec, Stage};

use super::Retrial;

/// The reasons that the rule works out for itself. Any other came from the model, a guard or the gateway's state.
const DERIVED: [Reason; 7] = [
    Reason::EscalateOption,
    Reason::Ambiguous,
    Reason::NotActOption,
    Reason::ClinicalProposal,
    Reason::ParentNotAct,
    Reason::StageReview,
    Reason::StageShadow,
];

impl Retrial<'_> {
    /// Adds each question whose outcome would differ, given that the same backends answer.
    pub(super) fn judge_outcomes(&self, changes: &mut Vec<String>) -> Result<(), &'static str> {
        let then = &self.then.scenario;
        let now = &self.now.scenario;
        let results = &self.decision.results;
        let spec = &*now.spec;
        if spec.is_inline() {
            return Ok(());
        }
        if let Some(why) = self.unknowable() {
            let bar = match spec.stage {
                Stage::Act => self
                    .now
                    .calibrations()
                    .is_empty()
                    .then(|| "the spec has no valid calibration".into()),
                stage => Some(format!("the spec is at stage {stage}")),
            };
            let acted = results.iter().any(|result| result.outcome == Outcome::Act);
            changes.extend(
                bar.filter(|_| acted)
                    .map(|bar| format!("it was act, and would not be: {bar}")),
            );
            return Err(why);
        }
        let clinical = spec.is_clinical(now.caller.tenant.clinical);
        let mut acting = Vec::new();
        for result @ QuestionResult {
            probabilities, set, ..
        } in results.iter().filter(|r| !r.probabilities.is_empty())
        {
            let Some((index, name, question)) = result
                .question
                .as_ref()
                .and_then(|name| spec.questions.get_full(name))
            else {
                continue;
            };
            let mut holds: Vec<_> = result
                .reasons
                .iter()
                .copied()
                .filter(|reason| !DERIVED.contains(reason))
                .collect();
            holds.extend(
                question
                    .when
                    .filter(|(parent, _)| !acting.contains(parent))
                    .map(|_| Reason::ParentNotAct),
            );
            let assessment = Assessment {
                probabilities: probabilities.clone(),
                set: set.clone(),
                holds: Vec::new(),
            };
            let (outcome, reasons) = judge(
                question,
                &assessment,
                &Standing {
                    stage: spec.stage,
                    clinical,
                    holds: &holds,
                },
            );
            acting.extend((outcome == Outcome::Act).then_some(index));
            if outcome != result.outcome {
                let why = reasons
                    .first()
                    .map(|reason| format!(" ({reason})"))
                    .unwrap_or_default();
                changes.push(format!(
                    "{name} was {}, and would be {outcome}{why}",
                    result.outcome
                ));
            }
        }
        if (spec.stage == Stage::Shadow) != (then.spec.stage == Stage::Shadow) {
            changes.push(format!(
                "its answer would be {}",
                if spec.stage == Stage::Shadow {
                    "withheld"
                } else {
                    "shown"
                }
            ));
        }
        let escalations = |spec: &Spec| {
            spec.questions
                .values()
                .map(|entry| entry.escalate.clone())
                .collect::<Vec<_>>()
        };
        let untaken =
            results.len() < spec.questions.len() && escalations(spec) != escalations(&then.spec);
        if untaken {
            Err("a branch that it did not take has no recorded answer, and may now escalate")
        } else {
            Ok(())
        }
    }

    /// Why the recorded scores say nothing of what would be scored now.
    fn unknowable(&self) -> Option<&'static str> {
        let then = &*self.then.scenario.spec;
        let now = &*self.now.scenario.spec;
        let reading = |spec: &Spec| (spec.cascade, spec.long_documents);
        let levels = then
            .questions
            .values()
            .map(|old| old.when)
            .eq(now.questions.values().map(|new| new.when));
        let guards = then.guards.len() == now.guards.len()
            && then
                .guards
                .values()
                .zip(now.guards.values())
                .all(|(old, new)| {
                    (
                        &old.backend,
                        &old.question,
                        &old.hit,
                        old.threshold,
                        old.effect,
                    ) == (
                        &new.backend,
                        &new.question,
                        &new.hit,
                        new.threshold,
                        new.effect,
                    )
                });
        let reasons = [
            (
                !then.asked().eq(now.asked()) || !levels || reading(then) != reading(now),
                "its questions have changed",
            ),
            (
                self.then.calibrations() != self.now.calibrations(),
                "its calibration has changed",
            ),
            (!guards, "its guards have changed"),
        ];
        reasons
            .into_iter()
            .find(|(applies, _)| *applies)
            .map(|(_, why)| why)
    }
}

//! Invariant 8: the only way from a judgement to a reply.

use decigate_chain::Committed;
use decigate_chain::record::Decision;
use decigate_specs::jev::Usage;
use decigate_specs::{Outcome, Reason};
use indexmap::IndexMap;

use crate::engine::Engine;
use crate::extracted::Extracted;
use crate::host::Host;
use crate::intake::Intake;
use crate::judgement::Judgement;
use crate::observer::Observer;
use crate::refusal::Refusal;
use crate::reply::{Audit, QuestionResult, Reply};
use crate::{record, sign_in};

pub(crate) async fn commit_and_release<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    mut judgement: Judgement,
    observer: &impl Observer,
) -> Reply {
    if judgement.calls.disclosure_failed && !judgement.escalates() {
        judgement = judgement.refused(Refusal::audit_failed());
    }
    let tenant = intake.session.tenant();
    let record = record::of(intake, &judgement);
    observer.recording(&record);
    let committed = match Committed::commit(&engine.host, tenant, record).await {
        Ok(committed) => committed,
        Err(error) => {
            if judgement.escalates() {
                let record = delivered_unaudited(engine, record::of(intake, &judgement));
                engine.host.keep_for_later(tenant, record).await;
            }
            return unaudited(intake, judgement, error.code);
        }
    };
    if judgement.calls.disclosure_failed {
        return unaudited(intake, judgement, "audit_unavailable");
    }
    let has_answers = judgement.refusal.is_none() && !judgement.escalates();
    if has_answers && let Some(refusal) = lapse_meanwhile(engine, intake, &judgement).await {
        return withhold(engine, intake, refusal).await;
    }
    // The commit may have brought news of a hold. An escalation is released as it was recorded.
    if has_answers && is_held(engine, intake) && judgement.hold_at_review(Reason::SpecHeld) {
        // A second record says what was given. It must not be drawn for a label twice.
        judgement.sampled = false;
        let record = record::of(intake, &judgement);
        return match Committed::commit(&engine.host, tenant, record).await {
            Ok(committed) => released(intake, judgement, committed),
            Err(error) => unaudited(intake, judgement, error.code),
        };
    }
    released(intake, judgement, committed)
}

fn is_held<H: Host>(engine: &Engine<H>, intake: &Intake<'_, H::Backends>) -> bool {
    let spec = intake.context.spec.as_ref();
    spec.is_some_and(|spec| engine.host.controls().held.contains(spec))
}

/// The commit brought suspensions and bundles up to date, so this look is the one that counts.
async fn lapse_meanwhile<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    judgement: &Judgement,
) -> Option<Refusal> {
    if engine.is_behind() {
        engine.host.adopt_newest_bundle().await;
    }
    let newest = engine.snapshot();
    let acts = judgement
        .questions
        .iter()
        .any(|judged| judged.result.outcome == Outcome::Act);
    if acts && newest.is_expired(engine.host.now()) {
        return Some(Refusal::bundle_expired());
    }
    sign_in::standing(engine, newest, intake.principal, None).lapse
}

/// A second record says that the answer of the first was not given.
async fn withhold<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    refusal: Refusal,
) -> Reply {
    let record = Decision {
        context: intake.context.clone(),
        refusal: Some(refusal.error_type.to_string()),
        ..Decision::default()
    };
    let judgement = Judgement::refusing(refusal);
    match Committed::commit(&engine.host, intake.session.tenant(), record).await {
        Ok(committed) => released(intake, judgement, committed),
        Err(error) => unaudited(intake, judgement, error.code),
    }
}

fn released<B>(
    intake: &Intake<'_, B>,
    judgement: Judgement,
    committed: Committed<Decision>,
) -> Reply {
    Reply {
        spec: spec_shown(intake),
        tripwires: intake.tripwires.described(),
        outcome: judgement.outcome,
        reasons: judgement.reasons,
        results: judgement
            .questions
            .into_iter()
            .map(|judged| (judged.name, judged.result))
            .collect(),
        sampled: judgement.sampled,
        refusal: judgement.refusal,
        audit: Audit::Committed(committed.into_receipt()),
        usage: judgement.calls.usage,
        extracted: judgement.extracted,
    }
}

/// No answer to any question, and no id. Only an escalation is delivered.
fn unaudited<B>(intake: &Intake<'_, B>, mut judgement: Judgement, code: &'static str) -> Reply {
    if !judgement.escalates() {
        judgement = judgement.refused(Refusal::audit_failed());
    }
    let mut results = IndexMap::new();
    for judged in judgement.questions {
        let result = match judged.result.outcome {
            Outcome::Escalate => {
                QuestionResult::unanswered(Outcome::Escalate, judged.result.reasons)
            }
            _ => QuestionResult::unanswered(Outcome::Review, vec![Reason::AuditFailed]),
        };
        results.insert(judged.name, result);
    }
    Reply {
        spec: spec_shown(intake),
        tripwires: intake.tripwires.described(),
        outcome: judgement.outcome,
        reasons: judgement.reasons,
        results,
        sampled: false,
        refusal: judgement.refusal,
        audit: Audit::Failed { code },
        usage: Usage::default(),
        extracted: Extracted::default(),
    }
}

/// No answer was released, so the record must not show one.
fn delivered_unaudited<H: Host>(engine: &Engine<H>, mut record: Decision) -> Decision {
    record
        .results
        .retain(|result| result.outcome == Outcome::Escalate);
    for result in &mut record.results {
        result.answer = None;
        result.set = None;
        result.probabilities.clear();
    }
    Decision {
        delivered_unaudited: Some(engine.host.now()),
        sampled: false,
        ..record
    }
}

/// A key that has lapsed does not learn which specs there are.
fn spec_shown<B>(intake: &Intake<'_, B>) -> Option<String> {
    intake.request.as_ref().and(intake.context.spec.clone())
}

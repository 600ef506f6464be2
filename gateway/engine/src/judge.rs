//! Everything between the tripwires and the commit.

use decigate_specs::{Outcome, Reason};
use futures::future::join;

use crate::answers::Answers;
use crate::case::{Case, Purpose};
use crate::clearance::{Calls, recorded};
use crate::engine::Engine;
use crate::guards::Guards;
use crate::host::Host;
use crate::intake::Intake;
use crate::judgement::{Judged, Judgement};
use crate::observer::{Observer, Step, timed};
use crate::refusal::{ErrorType, Refusal};
use crate::reply::QuestionResult;
use crate::request::Dialect;
use crate::results;

pub(crate) async fn judge<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    purpose: Purpose,
    observer: &impl Observer,
) -> Judgement {
    if intake.tripwires.escalate() {
        return tripped(intake);
    }
    if let Some(refusal) = &intake.refusal {
        return Judgement::refusing(refusal.clone());
    }
    let _admitted = match admit(engine, intake, purpose) {
        Ok(admitted) => admitted,
        Err(refusal) => return Judgement::refusing(refusal),
    };
    let Some(request) = &intake.request else {
        // A scan that matches nothing: a pack's silence is not permission to act.
        return Judgement::bare(Outcome::Review);
    };
    let plan = request.plan(&intake.session.snapshot.rules.book);
    let case = timed(
        observer,
        Step::Gate,
        Case::open(engine, intake, request, &plan, purpose),
    )
    .await;
    if let Some(barred) = timed(observer, Step::Policy, refuse_if_barred(&case)).await {
        return barred;
    }
    // Invariant 11: guards do not wait on the main backend, so they run whatever becomes of it.
    let answering = timed(observer, Step::Backend, Answers::gather(&case, observer));
    let guarding = timed(observer, Step::Guards, Guards::run(&case));
    let (answers, guards) = join(answering, guarding).await;
    let _span = observer.begin(Step::Outcome);
    conclude(&case, answers, guards)
}

/// Rows of an evaluation are not traffic, and count against no limit.
fn admit<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    purpose: Purpose,
) -> Result<Option<H::Admitted>, Refusal> {
    if purpose != Purpose::Answer {
        return Ok(None);
    }
    engine.host.admit(&intake.session.caller).map(Some)
}

/// Invariant 1: the request escalates, whether or not it is also refused.
fn tripped<B>(intake: &Intake<'_, B>) -> Judgement {
    let escalation = Judgement::bare(Outcome::Escalate);
    let is_signed_out = intake
        .refusal
        .as_ref()
        .is_some_and(|refusal| refusal.error_type == ErrorType::Authentication);
    if intake.dialect == Dialect::Jev && !is_signed_out {
        let message = "a tripwire matched, so there is no answer; bring in a person now";
        return escalation.refused(Refusal::new(ErrorType::Tripwire, message));
    }
    if let Some(refusal) = &intake.refusal {
        return escalation.refused(refusal.clone());
    }
    let Some(request) = &intake.request else {
        return escalation;
    };
    let result = QuestionResult::unanswered(Outcome::Escalate, vec![Reason::Tripwire]);
    let names = request.spec.questions.keys();
    let questions = names
        .map(|name| Judged::unanswered(name, result.clone()))
        .collect();
    Judgement {
        questions,
        ..escalation
    }
}

/// A request that named its backend, or needs every answer, and may use none of its plan.
async fn refuse_if_barred<H: Host>(case: &Case<'_, H>) -> Option<Judgement> {
    if case.request.model.is_none() && case.intake.dialect != Dialect::Jev {
        return None;
    }
    let mut calls = Calls::default();
    let mut causes = Vec::new();
    for backend in case.plan {
        let verdict = case.verdict(backend, false);
        verdict.denied?;
        calls
            .verdicts
            .push(recorded(&backend.name, &verdict, false));
        causes.push(format!(
            "this request may not go to {}: {verdict}",
            backend.name
        ));
    }
    let found: Vec<_> = case.gate.findings.kinds().collect();
    if !found.is_empty() {
        causes.push(format!("the gate found: {}", found.join(", ")));
    }
    // Invariant 11: a refusal does not excuse the guards, whose escalation it then carries.
    let guards = Guards::run(case).await;
    let escalates = guards.holds().any(|reason| reason == Reason::GuardEscalate);
    calls.absorb(guards.calls);
    Some(Judgement {
        outcome: escalates.then_some(Outcome::Escalate),
        refusal: Some(Refusal::new(ErrorType::Policy, causes.join("; "))),
        gate: case.gate,
        guards: guards.results,
        calls,
        ..Judgement::default()
    })
}

fn conclude<H: Host>(case: &Case<'_, H>, answers: Answers<'_>, guards: Guards) -> Judgement {
    let questions = results::of(case, answers.each, guards.holds().collect());
    let mut calls = answers.calls;
    calls.absorb(guards.calls);
    let judgement = Judgement {
        gate: case.gate,
        guards: guards.results,
        calls,
        ..Judgement::of(questions)
    };
    match refusal_for_unanswered(case, &judgement) {
        Some(refusal) if !judgement.escalates() => judgement.refused(refusal),
        _ => judgement,
    }
}

/// Jev's contract allows no partial answer, and a full queue is cured by a retry.
fn refusal_for_unanswered<H: Host>(case: &Case<'_, H>, judgement: &Judgement) -> Option<Refusal> {
    let results = judgement.questions.iter().map(|judged| &judged.result);
    let unanswered = results.filter(|result| result.answer.is_none());
    let reasons: Vec<_> = unanswered
        .flat_map(|result| result.reasons.iter().copied())
        .collect();
    if case.intake.dialect != Dialect::Jev && !reasons.contains(&Reason::Overloaded) {
        return None;
    }
    let mut refusal = Refusal::unanswered(&reasons)?;
    if refusal.error_type == ErrorType::Unanswerable && case.request.spec.is_inline() {
        let hint = "Or name another backend in `model`; see GET /v1/models.";
        refusal.message = format!("{} {hint}", refusal.message).into();
    }
    Some(refusal)
}

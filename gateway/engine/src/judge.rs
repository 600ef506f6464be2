//! Everything between the tripwires and the commit.

use decigate_backend_api::Backends;
use decigate_rulepacks::screen::Signal;
use decigate_specs::{Input, Outcome, Reason, Ruling, json};
use futures::future::join3;

use crate::accounting::{read_ahead, screen_and_account};
use crate::answers::Answers;
use crate::case::{Case, Purpose};
use crate::engine::Engine;
use crate::guards::Guards;
use crate::host::Host;
use crate::intake::Intake;
use crate::judgement::Judgement;
use crate::observer::{Observer, Step, timed};
use crate::refusal::{ErrorType, Refusal};
use crate::request::Dialect;
use crate::screening::{Screen, Screening};
use crate::stream::can_read_reply;
use crate::{extraction, results};

pub(crate) async fn judge_request<H: Host>(
    engine: &Engine<H>,
    intake: &Intake<'_, H::Backends>,
    purpose: Purpose,
    observer: &impl Observer,
) -> Judgement {
    if intake.tripwires.escalate() {
        return tripped(intake);
    }
    if intake.refusal.is_some() {
        return without_questions(intake, intake.refusal.clone()).await;
    }
    let _admitted = match admit(engine, intake, purpose) {
        Ok(admitted) => admitted,
        Err(limit) => return without_questions(intake, Some(limit)).await,
    };
    let Some(request) = &intake.request else {
        return without_questions(intake, None).await;
    };
    if request.ruling() == Ruling::Escalate {
        return Judgement::unanswered(request.spec, Outcome::Escalate, vec![Reason::Jurisdiction]);
    }
    let plan = match request.plan(&intake.session.snapshot.rules) {
        Ok(plan) => plan,
        Err(refusal) => return without_questions(intake, Some(refusal)).await,
    };
    let opening = Case::open(engine, intake, request, &plan, purpose);
    let case = timed(observer, Step::Gate, opening).await;
    if let Some((extract, source)) = &request.extraction {
        return Box::pin(extraction::judge_extraction(&case, extract, source)).await;
    }
    let barred = timed(observer, Step::Policy, barred_by_policy(&case)).await;

    // Invariant 11: guards do not wait on the main backend, so they run whatever becomes of it.
    let answering = timed(observer, Step::Backend, Answers::gather(&case, observer));
    let guarding = timed(observer, Step::Guards, Guards::run(&case));
    let (mut answers, guards, parted) = join3(answering, guarding, read_ahead(&case)).await;
    let screening = screen_and_account(&case, &mut answers, parted);
    let screening = timed(observer, Step::Screen, screening).await;

    let _span = observer.begin(Step::Outcome);
    let judgement = conclude(&case, answers, guards, screening.as_ref());
    match barred.or_else(|| refusal_of_results(&case, &judgement)) {
        Some(mut refusal) => {
            refusal.by_backend = judgement.calls.shortfalls.clone();
            judgement.refused(refusal)
        }
        None => judgement,
    }
}

/// A scan, or a request that is refused. A clinical tenant's is screened all the same, even if it
/// is damaged or over a limit. The screen is not for replies: it takes sympathy for a crisis.
async fn without_questions<B: Backends>(
    intake: &Intake<'_, B>,
    refusal: Option<Refusal>,
) -> Judgement {
    let session = intake.session;
    // A pack's silence is not permission to act.
    let mut judgement = Judgement::bare(Outcome::Review);
    if intake.task.is_reply() {
        let state = intake.task.state_or_text();
        if refusal.is_none() && !can_read_reply(&session.snapshot.rules, &json::plain_text(&state))
        {
            judgement.reasons.push(Reason::Unreadable);
        }
    } else if refusal.is_none() || session.caller.tenant.clinical {
        let screen = Screen {
            rules: &session.snapshot.rules,
            backends: &session.snapshot.backends,
            tenant: session.tenant(),
            packs: &session.caller.tenant.tripwires,
            input: Input::Text,
            time_left: session.snapshot.backends.patience(),
            clause_encoder: None,
        };
        let screening = screen.read(&intake.task.state_or_text(), None).await;
        judgement.screened = Some(screening.recorded());
        if screening.signal != Signal::Clear {
            judgement.reasons.push(Reason::CrisisScreen);
        }
        judgement.reasons.extend(screening.gap);
        if screening.escalates() {
            judgement.outcome = Some(Outcome::Escalate);
        }
    }
    match refusal {
        Some(refusal) if judgement.screened.is_none() => Judgement::refusing(refusal),
        Some(refusal) => judgement.refused(refusal),
        None => judgement,
    }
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
        return escalation.refused(escalation_for_jev());
    }
    if let Some(refusal) = &intake.refusal {
        return escalation.refused(refusal.clone());
    }
    let Some(request) = &intake.request else {
        return Judgement {
            reasons: vec![Reason::Tripwire],
            ..escalation
        };
    };
    Judgement::unanswered(request.spec, Outcome::Escalate, vec![Reason::Tripwire])
}

/// A request that named its backend, or needs every answer, and may use none of its plan.
async fn barred_by_policy<H: Host>(case: &Case<'_, H>) -> Option<Refusal> {
    if case.request.model.is_none() && case.intake.dialect != Dialect::Jev {
        return None;
    }
    let mut causes = Vec::new();
    for backend in case.plan {
        let verdict = case.verdict(backend, false);
        verdict.denied?;
        causes.push(format!(
            "this request may not go to {}: {verdict}",
            backend.name
        ));
    }
    let found: Vec<_> = case.gate.findings.kinds().collect();
    if !found.is_empty() {
        causes.push(format!("the gate found: {}", found.join(", ")));
    }
    Some(Refusal::new(ErrorType::Policy, causes.join("; ")))
}

fn conclude<H: Host>(
    case: &Case<'_, H>,
    answers: Answers<'_>,
    guards: Guards,
    screening: Option<&Screening>,
) -> Judgement {
    let questions = results::of(case, answers.each, guards.holds().collect(), screening);
    let mut calls = answers.calls;
    calls.absorb(guards.calls);
    Judgement {
        gate: case.gate,
        screened: screening.map(Screening::recorded),
        guards: guards.results,
        calls,
        ..Judgement::of(questions)
    }
}

/// Jev's contract has no place for an escalation or a partial answer, and a retry cures a full
/// queue.
fn refusal_of_results<H: Host>(case: &Case<'_, H>, judgement: &Judgement) -> Option<Refusal> {
    let is_jev = case.intake.dialect == Dialect::Jev;
    if judgement.escalates() {
        return is_jev.then(escalation_for_jev);
    }
    let results = judgement.questions.iter().map(|judged| &judged.result);
    let unanswered = results.filter(|result| result.answer.is_none());
    let reasons: Vec<_> = unanswered
        .flat_map(|result| result.reasons.iter().copied())
        .collect();
    if !is_jev && !reasons.contains(&Reason::Overloaded) {
        return None;
    }
    let mut refusal = Refusal::unanswered(&reasons)?;
    if refusal.error_type == ErrorType::Unanswerable && case.request.spec.is_inline() {
        let hint = "Or name another backend in `model`; see GET /v1/models.";
        refusal.message = format!("{} {hint}", refusal.message).into();
    }
    Some(refusal)
}

fn escalation_for_jev() -> Refusal {
    let message =
        "a tripwire or the crisis screen matched, so there is no answer; bring in a person now";
    Refusal::new(ErrorType::Tripwire, message)
}

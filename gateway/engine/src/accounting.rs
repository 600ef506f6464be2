//! Invariant 15: no Act on what was not read. This decides when the crisis screen runs, and holds
//! each answer that leaves part of the message out.

use decigate_backend_api::Backends;
use decigate_policies::{BackendKind, Duty};
use decigate_rulepacks::language::Coverage;
use decigate_specs::{Reason, json};
use serde_json::Value;

use crate::answers::Answers;
use crate::bundle::Artifact;
use crate::case::Case;
use crate::host::Host;
use crate::passages::Parted;
use crate::screening::{Screen, Screening, clause_encoder, shares_encoder};
use crate::{message, tripwires};

/// A text this short is worth the encoder's time even if it gets no answer.
const MAX_BRIEF_BYTES: usize = 16 << 10;

/// Embeds the message's passages while its backend answers, where the screen is all but sure to
/// need them. It changes no result.
pub(crate) async fn read_ahead<H: Host>(case: &Case<'_, H>) -> Option<Parted> {
    let request = case.request;
    let rules = &case.snapshot().rules;
    let is_current =
        |artifact: &Artifact| !artifact.is_stale() && !artifact.has_expired(case.engine.host.now());
    let is_likely = case.intake.session.caller.tenant.clinical
        || rules
            .artifacts_for(request.spec, request.model)
            .any(is_current);
    if !is_likely || !is_brief(case) {
        return None;
    }
    // A backend on the same model embeds this text itself.
    let sharing = case.plan.iter().find(|backend| shares_encoder(backend));
    let asked = sharing.map(|backend| message::for_backend(request.state, request.spec, backend));
    let asked = asked.as_deref().and_then(Value::as_str).map(str::trim);

    let screen = screen(case, None);
    let mut parted = screen.part(request.state);
    let passages = parted.passages(Duty::Safeguards);
    let embedded = screen.embed(Duty::Safeguards, passages, asked).await;
    parted.failure = embedded.err();
    Some(parted)
}

/// Screens the message if it must be, and adds what that shows to each answer.
pub(crate) async fn screen_and_account<H: Host>(
    case: &Case<'_, H>,
    answers: &mut Answers<'_>,
    read_ahead: Option<Parted>,
) -> Option<Screening> {
    if !must_be_screened(case, answers) {
        return None;
    }
    let artifact = answers
        .each
        .iter()
        .find_map(|attempted| attempted.answer.as_ref()?.artifact);
    let encoder = artifact.map(|artifact| clause_encoder(artifact.languages()));
    let screen = screen(case, encoder);
    let parted = read_ahead.unwrap_or_else(|| screen.part(case.request.state));
    let mut screening = screen.finish(parted, answers.embedded.take()).await;
    screening.languages.extend(case.request.language);

    let english = Coverage::english();
    for ((name, question), attempted) in case.request.spec.questions.iter().zip(&mut answers.each) {
        let Some(answer) = &mut attempted.answer else {
            continue;
        };
        let covered = answer
            .artifact
            .map_or(&english, |artifact| artifact.languages());
        answer.assessment.holds.extend(screening.holds(covered));
        if screening.is_beyond(answer.backend) {
            answer.assessment.holds.push(Reason::UnsupportedLanguage);
        }
        let Some(calibrated) = answer
            .artifact
            .and_then(|artifact| artifact.questions.get(name))
        else {
            continue;
        };
        if encoder != Some(clause_encoder(covered)) {
            answer.assessment.holds.push(Reason::UnaccountedText);
        } else if screening.gap.is_none() || screening.clauses_are_embedded() {
            calibrated
                .fitted
                .account(question, &mut answer.assessment, &screening.clauses);
        }
    }
    Some(screening)
}

pub(crate) fn screen<'a, H: Host>(
    case: &Case<'a, H>,
    clause_encoder: Option<Duty>,
) -> Screen<'a, H::Backends> {
    let snapshot = case.snapshot();
    Screen {
        rules: &snapshot.rules,
        backends: &snapshot.backends,
        tenant: case.tenant(),
        packs: tripwires::packs(&case.intake.session.caller, case.request.spec),
        input: case.request.spec.input,
        // It has time of its own, so that a slow backend cannot leave a message unscreened.
        time_left: case.time_left().max(snapshot.backends.patience()),
        clause_encoder,
    }
}

/// Before every Act, on all that an embedded model reads or that a backend is spared for its
/// language, and on all of a clinical tenant's traffic.
fn must_be_screened<H: Host>(case: &Case<'_, H>, answers: &Answers<'_>) -> bool {
    if case.intake.session.caller.tenant.clinical {
        return true;
    }
    let mut answered = answers
        .each
        .iter()
        .filter_map(|attempted| attempted.answer.as_ref());
    if answered.any(|answer| answer.artifact.is_some() || answer.backend.kind == BackendKind::Onnx)
    {
        return true;
    }
    let is_embedded = |name: &str| {
        case.plan
            .iter()
            .any(|backend| backend.name == name && backend.kind == BackendKind::Onnx)
    };
    let mut attempts = answers.calls.attempts.iter();
    attempts.any(|attempt| match attempt.failure {
        Some(Reason::UnsupportedLanguage) => true,
        Some(why) if why.depends_on_input() || why == Reason::NeedsLabels => {
            is_embedded(&attempt.backend)
        }
        _ => false,
    }) && is_brief(case)
}

fn is_brief<H: Host>(case: &Case<'_, H>) -> bool {
    json::footprint([case.request.state].into_iter()) <= MAX_BRIEF_BYTES
}

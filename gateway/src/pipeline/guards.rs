//! Required guards: each a question put to some backend, under the same eligibility and audit.

use decigate_audit::record::GuardResult;
use decigate_backends::Asked;
use decigate_specs::calibration::Evidence;
use decigate_specs::{Answer, Guard, GuardEffect, Reason};
use futures::future::join_all;

use super::{Case, Purpose, Trace};

pub(super) async fn run(case: &Case<'_>, trace: &mut Trace) -> Vec<GuardResult> {
    let mut results = Vec::new();
    let checks: Vec<_> = case
        .request
        .spec
        .guards
        .iter()
        .map(|(name, guard)| check(case, name, guard))
        .collect();
    for (result, own) in join_all(checks).await {
        results.push(result);
        trace.absorb(own);
    }
    results
}

async fn check(case: &Case<'_>, name: &str, guard: &Guard) -> (GuardResult, Trace) {
    let mut trace = Trace::default();
    let probability = hit_probability(case, name, guard, &mut trace).await;
    let reason = match (probability, guard.effect) {
        (None, _) => Some(Reason::GuardUnavailable),
        (Some(probability), _) if probability < guard.threshold => None,
        (_, GuardEffect::Review) => Some(Reason::GuardReview),
        (_, GuardEffect::Escalate) => Some(Reason::GuardEscalate),
    };
    (
        GuardResult {
            guard: name.into(),
            backend: guard.backend.clone(),
            probability,
            reason,
        },
        trace,
    )
}

async fn hit_probability(
    case: &Case<'_>,
    name: &str,
    guard: &Guard,
    trace: &mut Trace,
) -> Option<f64> {
    let backend = case
        .principal
        .snapshot
        .rules
        .book
        .backends
        .get(&guard.backend)?;
    let asked = [Asked {
        name,
        question: &guard.question,
        has_head: false,
    }];
    let reading = case
        .consult(backend, &asked, Purpose::Guard, false, trace)
        .await
        .ok()?
        .pop()?
        .ok()?;
    let Evidence::Scores(scores) = &*reading.evidence else {
        return None;
    };
    guard
        .hit
        .iter()
        .map(|&class| scores.get(class))
        .sum::<Option<f64>>()
        .map(Answer::round)
}

//! Invariant 11: required guards, each a question put to some backend under the same rules.

use decigate_backend_api::{Asked, Wants};
use decigate_chain::record::GuardResult;
use decigate_specs::calibration::Evidence;
use decigate_specs::{Answer, Guard, GuardEffect, Reason};
use futures::future::join_all;

use crate::case::{Case, Purpose};
use crate::clearance::{Call, Calls, consult};
use crate::host::Host;

#[derive(Default)]
pub(crate) struct Guards {
    pub results: Vec<GuardResult>,
    pub calls: Calls,
}

impl Guards {
    pub async fn run<H: Host>(case: &Case<'_, H>) -> Self {
        let mut checks = Vec::new();
        for (name, guard) in &case.request.spec.guards {
            checks.push(check(case, name, guard));
        }
        let mut guards = Self::default();
        for (result, calls) in join_all(checks).await {
            guards.results.push(result);
            guards.calls.absorb(calls);
        }
        guards
    }

    /// Each of these bars Act.
    pub fn holds(&self) -> impl Iterator<Item = Reason> {
        self.results.iter().filter_map(|result| result.reason)
    }
}

async fn check<H: Host>(case: &Case<'_, H>, name: &str, guard: &Guard) -> (GuardResult, Calls) {
    let mut calls = Calls::default();
    let score = score(case, name, guard, &mut calls).await;
    let reason = match &score {
        None => Some(Reason::GuardUnavailable),
        Some(score) if score.probability >= guard.threshold => Some(match guard.effect {
            GuardEffect::Review => Reason::GuardReview,
            GuardEffect::Escalate => Reason::GuardEscalate,
        }),
        // A hit counts wherever it was found, but a pass needs all of the text.
        Some(score) if score.maybe_cut => Some(Reason::WindowUnknown),
        Some(_) => None,
    };
    let result = GuardResult {
        guard: name.into(),
        backend: guard.backend.clone(),
        probability: score.map(|score| score.probability),
        reason,
    };
    (result, calls)
}

struct Score {
    /// Of the answers that count as a hit.
    probability: f64,
    maybe_cut: bool,
}

async fn score<H: Host>(
    case: &Case<'_, H>,
    name: &str,
    guard: &Guard,
    calls: &mut Calls,
) -> Option<Score> {
    let backend = case.snapshot().rules.book.backends.get(&guard.backend)?;
    let call = Call {
        backend,
        purpose: Purpose::Guard,
        fallback: false,
    };
    let asked = [Asked {
        name,
        question: &guard.question,
        wants: Wants::Scores,
    }];
    let mut readings = consult(case, call, case.request.state, &asked, calls, &())
        .await
        .ok()?;
    let reading = readings.pop()?.ok()?;
    let Evidence::Scores(scores) = &*reading.evidence else {
        return None;
    };
    let probability: Option<f64> = guard.hit.iter().map(|&class| scores.get(class)).sum();
    Some(Score {
        probability: Answer::round(probability?),
        maybe_cut: reading.maybe_cut,
    })
}

//! Sampled shadow traffic. It starts after the answer has gone, and needs its own permit.

use std::sync::Arc;

use decigate_audit::record::Decision;
use decigate_policies::Backend;
use decigate_rulepacks::gate::Findings;
use decigate_specs::top_class;
use tokio::sync::Semaphore;

use super::{Case, Judgement, Purpose, Request, Submission, Trace, dispatch};
use crate::Gateway;

/// Shadow calls under way. Past this they are skipped, never queued.
static SLOTS: Semaphore = Semaphore::const_new(64);

pub(crate) struct Shadow {
    backend: Arc<Backend>,
    record: Decision,
    findings: Findings,
    /// The top class of each question that has a result.
    tops: Vec<(String, usize)>,
}

impl Judgement {
    pub(super) fn with_shadow(mut self, case: &Case<'_>) -> Self {
        let drawn = case
            .request
            .spec
            .shadow
            .as_ref()
            .filter(|shadow| fastrand::f64() < shadow.rate);
        self.shadow = drawn.and_then(|shadow| {
            // With no answer there is nothing to compare, and the call would be a fallback in disguise.
            let top = |(name, finding): (&String, &Option<super::reply::Finding>)| {
                Some((
                    name.clone(),
                    top_class(&finding.as_ref()?.assessment.probabilities),
                ))
            };
            Some(Shadow {
                tops: self
                    .results
                    .keys()
                    .zip(&self.findings)
                    .map(top)
                    .collect::<Option<_>>()?,
                backend: case
                    .principal
                    .snapshot
                    .rules
                    .book
                    .backends
                    .get(&shadow.backend)?
                    .clone(),
                record: Decision {
                    context: case.context.clone(),
                    restricted: case.restricted,
                    ..Decision::default()
                },
                findings: case.findings,
            })
        });
        self
    }
}

impl Gateway {
    pub(super) fn start_shadow(
        self: &Arc<Self>,
        shadow: Shadow,
        submission: Submission,
        decision: &str,
    ) {
        let Ok(slot) = SLOTS.try_acquire() else {
            return;
        };
        let gateway = self.clone();
        let decision = decision.to_owned();
        self.tasks.spawn(async move {
            gateway.run_shadow(shadow, submission, decision).await;
            drop(slot);
        });
    }

    async fn run_shadow(&self, shadow: Shadow, submission: Submission, decision: String) {
        let principal = &submission.principal;
        let Ok(request) = Request::read(&submission.body, submission.route, principal) else {
            return;
        };
        let mut case = Case::new(self, principal, &request, &shadow.record);
        let mut trace = Trace::default();
        let plan = [&shadow.backend];
        case.findings = shadow.findings;
        case.screen(&request.text(), &plan).await;
        let slots = dispatch::follow(&case, &plan, Purpose::Shadow, &mut trace).await;
        let agrees = |(name, top): &(String, usize)| {
            let found = slots
                .iter()
                .find(|slot| slot.name == name)?
                .found
                .as_ref()?;
            Some(top_class(&found.assessment.probabilities) == *top)
        };
        let event = trace.into_event(
            Purpose::Shadow,
            Some(decision),
            shadow.tops.iter().map(agrees).collect(),
        );
        // If this fails, the disclosure stands on the record without a result, and `audit report` lists it.
        drop(self.log.commit(principal.tenant(), &event).await);
    }
}

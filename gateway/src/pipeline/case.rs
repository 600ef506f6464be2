//! A request on its way to backends. Every call goes through [`Case::consult`], whatever it is for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use decigate_audit::Receipt;
use decigate_audit::record::{self, Attempt, Context, Decision, Disclosure, Event};
use decigate_backends::{Ask, Asked, Authority, Reading};
use decigate_policies::{Backend, Permit, Situation, Verdict};
use decigate_rulepacks::gate::Findings;
use decigate_specs::jev::Usage;
use decigate_specs::{Reason, named_enum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Early, Refusal, Request, Submission};
use crate::Gateway;
use crate::auth::Principal;

named_enum! {
    /// Why a backend is called.
    Purpose {
        Answer = "answer",
        Guard = "guard",
        Shadow = "shadow",
        Calibration = "calibration",
        Evaluation = "evaluation",
        Test = "test",
    }
}

pub(crate) struct Case<'a> {
    pub gateway: &'a Gateway,
    pub principal: &'a Principal,
    pub request: &'a Request<'a>,
    pub findings: Findings,
    pub model_scanned: bool,
    pub deadline: Instant,
    pub(super) context: Context,
    pub(super) restricted: bool,
}

/// What was asked of policy and of backends, for the record.
#[derive(Default)]
pub(crate) struct Trace {
    pub verdicts: Vec<record::Verdict>,
    pub attempts: Vec<Attempt>,
    pub usage: Usage,
    /// A disclosure record could not be committed.
    pub undisclosed: bool,
}

/// Why a backend was not asked.
pub(crate) enum Passed {
    /// `by_input`: with other content it would have been eligible.
    Ineligible {
        verdict: Verdict,
        by_input: bool,
    },
    NotReady {
        reason: Reason,
        fix: String,
    },
}

impl<'a> Case<'a> {
    pub fn new(
        gateway: &'a Gateway,
        principal: &'a Principal,
        request: &'a Request<'a>,
        record: &Decision,
    ) -> Self {
        let context = record.context.clone();
        let restricted = record.restricted;
        let deadline = principal.snapshot.fleet.deadline();
        Self {
            gateway,
            principal,
            request,
            findings: Findings::default(),
            model_scanned: false,
            deadline,
            context,
            restricted,
        }
    }

    /// Nobody waits on one row of a fit or an evaluation, so a busy machine should slow the job and not end it.
    pub(super) fn for_purpose(mut self, purpose: Purpose) -> Self {
        if matches!(purpose, Purpose::Calibration | Purpose::Evaluation) {
            self.deadline += Duration::from_secs(600);
        }
        self
    }

    pub fn is_expired(&self) -> bool {
        self.principal.snapshot.is_expired(self.gateway.now())
    }

    pub fn verdict(&self, backend: &Backend, fallback: bool) -> Verdict {
        self.principal
            .snapshot
            .rules
            .book
            .verdict(&self.situation(fallback), backend)
    }

    /// Notes what the gate found. A request that named its backend, and may use none that it named, is refused.
    pub(super) fn first_stop(
        &self,
        plan: &[&Arc<Backend>],
        submission: &Submission,
        record: &mut Decision,
    ) -> Option<Refusal> {
        record.findings = self.findings.kinds().map(Into::into).collect();
        record.model_scanned = self.model_scanned;
        let mut denials = Vec::new();
        for backend in plan {
            let verdict = self.verdict(backend, false);
            if verdict.denied.is_none() {
                if self
                    .principal
                    .snapshot
                    .fleet
                    .model(&backend.name)
                    .is_none_or(|model| submission.early.is_none() || model.installed().is_ok())
                {
                    submission.tell(|| Early::Route {
                        backend: backend.name.clone(),
                        locality: backend.locality(),
                    });
                    return None;
                }
                denials.clear();
                continue;
            }
            denials.push((backend, verdict));
        }
        if denials.len() < plan.len()
            || (self.request.model.is_none() && !submission.all_or_nothing)
        {
            return None;
        }
        record.verdicts = denials
            .iter()
            .map(|(backend, verdict)| recorded(&backend.name, verdict, false))
            .collect();
        let mut causes: Vec<_> = denials
            .iter()
            .map(|(backend, verdict)| {
                format!("this request may not go to {}: {verdict}", backend.name)
            })
            .collect();
        causes.extend(
            (!record.findings.is_empty())
                .then(|| format!("the gate found: {}", record.findings.join(", "))),
        );
        Some(Refusal::new(super::ErrorType::Policy, causes.join("; ")))
    }

    /// Invariant 5: puts questions to one backend, with eligibility checked before every attempt.
    pub async fn consult(
        &self,
        backend: &Arc<Backend>,
        questions: &[Asked<'_>],
        purpose: Purpose,
        fallback: bool,
        trace: &mut Trace,
    ) -> Result<Vec<Result<Reading, Reason>>, Passed> {
        let clearing = Instant::now();
        let mut clearance = self.clear(backend, purpose, fallback, trace).await?;
        // Loading a model on first use is not time spent in a queue.
        let deadline = self.deadline + clearing.elapsed();
        let state = self.request.state;
        let long_documents = self.request.spec.long_documents;
        let ask = Ask {
            tenant: self.principal.tenant(),
            state,
            questions,
            long_documents,
            deadline,
        };
        let readings = self
            .principal
            .snapshot
            .fleet
            .ask(backend, &ask, &mut clearance)
            .await;
        trace.usage += readings.usage;
        Ok(readings.each)
    }

    /// The authority to call a backend that is eligible and ready.
    pub async fn clear<'b>(
        &'b self,
        backend: &'b Arc<Backend>,
        purpose: Purpose,
        fallback: bool,
        trace: &'b mut Trace,
    ) -> Result<Clearance<'b>, Passed> {
        let snapshot = &self.principal.snapshot;
        let verdict = self.verdict(backend, fallback);
        trace
            .verdicts
            .push(recorded(&backend.name, &verdict, fallback));
        if verdict.denied.is_some() {
            let clean = Situation {
                findings: Findings::default(),
                model_scanned: true,
                restricted: false,
                ..self.situation(fallback)
            };
            return Err(Passed::Ineligible {
                verdict,
                by_input: snapshot
                    .rules
                    .book
                    .verdict(&clean, backend)
                    .denied
                    .is_none(),
            });
        }
        let mut clearance = Clearance {
            case: self,
            backend,
            purpose,
            fallback,
            trace,
        };
        let degraded = purpose != Purpose::Test
            && self.gateway.log.controls().degraded.contains(&backend.name);
        let (reason, fix) = match snapshot.fleet.ready(&backend.name).await {
            Ok(()) if degraded => (
                Reason::BackendUnavailable,
                format!(
                    "{0} failed its test; run `decigate backends test {0}`",
                    backend.name
                ),
            ),
            Ok(()) => return Ok(clearance),
            Err(not_ready) => (not_ready.reason, not_ready.fix),
        };
        clearance.attempted(None, Some(reason));
        Err(Passed::NotReady { reason, fix })
    }

    fn situation(&self, fallback: bool) -> Situation<'_> {
        Situation {
            caller: &self.principal.caller,
            spec: &self.request.spec,
            classes: self.request.classes,
            findings: self.findings,
            model_scanned: self.model_scanned,
            restricted: self.restricted,
            fallback,
            egress_stopped: self.gateway.log.controls().egress_stopped
                || self.gateway.require_unsuspended(self.principal).is_err(),
            bundle_expired: self.is_expired(),
            unsigned: self.principal.snapshot.unsigned,
        }
    }
}

impl Trace {
    pub fn absorb(&mut self, other: Self) {
        self.verdicts.extend(other.verdicts);
        self.attempts.extend(other.attempts);
        self.usage += other.usage;
        self.undisclosed |= other.undisclosed;
    }

    pub(super) fn into_event(
        self,
        purpose: Purpose,
        decision: Option<String>,
        agreement: Vec<Option<bool>>,
    ) -> Event {
        Event::SideCalls {
            purpose: purpose.to_string(),
            verdicts: self.verdicts,
            attempts: self.attempts,
            decision,
            agreement,
        }
    }
}

pub(crate) struct Clearance<'a> {
    case: &'a Case<'a>,
    backend: &'a Arc<Backend>,
    purpose: Purpose,
    fallback: bool,
    trace: &'a mut Trace,
}

impl Authority for Clearance<'_> {
    fn permit(&mut self) -> Option<Permit> {
        let permit = self
            .case
            .principal
            .snapshot
            .rules
            .book
            .permit(&self.case.situation(self.fallback), self.backend);
        let denied = |verdict| {
            self.trace
                .verdicts
                .push(recorded(&self.backend.name, &verdict, self.fallback))
        };
        permit
            .map_err(denied)
            .ok()
            .filter(|_| !self.trace.undisclosed)
    }

    async fn disclose(&mut self, permit: &Permit) -> Option<Receipt> {
        let event = Event::Disclosure(Box::new(Disclosure {
            context: self.case.context.clone(),
            backend: permit.backend().name.clone(),
            locality: permit.backend().locality(),
            purpose: self.purpose.to_string(),
            policies: permit.policies().into(),
        }));
        let receipt = self
            .case
            .gateway
            .log
            .commit(self.case.principal.tenant(), &event)
            .await
            .ok();
        self.trace.undisclosed |= receipt.is_none();
        receipt
    }

    fn attempted(&mut self, disclosure: Option<&Receipt>, failure: Option<Reason>) {
        let disclosure = disclosure.map(|receipt| receipt.id().into());
        self.trace.attempts.push(Attempt {
            backend: self.backend.name.clone(),
            locality: self.backend.locality(),
            disclosure,
            failure,
        });
    }
}

pub(super) fn recorded(backend: &str, verdict: &Verdict, fallback: bool) -> record::Verdict {
    record::Verdict {
        backend: backend.into(),
        denied: verdict.denied.map(|cause| cause.as_str().into()),
        policies: verdict.policies.to_vec(),
        fallback,
    }
}

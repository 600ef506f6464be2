//! The one pipeline. Every surface hands it a request and shows the reply.

mod admission;
mod batch;
mod case;
mod dispatch;
mod guards;
mod refusal;
mod reply;
mod request;
mod results;
mod scan;
mod screen;
mod shadow;
mod side;

use std::sync::Arc;
use std::time::Instant;

use decigate_audit::record::{Context, Decision, Event};
use decigate_policies::LOCAL_TENANT;
pub use decigate_policies::Route;
use decigate_specs::{Locality, Outcome, Reason};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

pub(crate) use self::admission::Admission;
pub(crate) use self::case::{Case, Passed, Purpose, Trace};
pub use self::refusal::{ErrorType, Refusal};
pub(crate) use self::reply::Judgement;
pub use self::reply::{Audit, QuestionResult, Reply};
pub(crate) use self::request::{Request, shape};
pub(crate) use self::scan::SCAN_ROUTE;
pub(crate) use self::screen::{SpecFindings, spec_text};
pub(crate) use self::side::Visit;
use crate::Gateway;
use crate::auth::Principal;
use crate::telemetry::Spans;

/// One request, as a surface hands it over.
pub struct Submission {
    pub principal: Principal,
    /// `http`, `sse`, `mcp`, `cli`, `console` or `library`.
    pub surface: &'static str,
    pub route: Route,
    pub body: Value,
    /// Why the surface could not read the request. `body` then holds what text it has, for the tripwires.
    pub unreadable: Option<Refusal>,
    /// Jev's contract: every question is answered, or the request is refused.
    pub all_or_nothing: bool,
    /// Run these rule packs on `state`, and ask no backend.
    pub only_scan: Option<Vec<String>>,
    pub early: Option<UnboundedSender<Early>>,
    pub traceparent: Option<String>,
}

/// What a stream may show before the commit. Neither is an answer.
#[derive(Clone, Debug)]
pub enum Early {
    Route { backend: String, locality: Locality },
    Escalate,
}

impl Submission {
    pub fn new(principal: Principal, surface: &'static str, route: Route, body: Value) -> Self {
        Self {
            principal,
            surface,
            route,
            body,
            unreadable: None,
            all_or_nothing: false,
            only_scan: None,
            early: None,
            traceparent: None,
        }
    }

    fn tell(&self, event: impl FnOnce() -> Early) {
        if let Some(listener) = &self.early {
            drop(listener.send(event()));
        }
    }
}

impl Gateway {
    /// Decides, records, and only then releases. A caller who hangs up does not cancel the record.
    pub async fn decide(self: &Arc<Self>, submission: Submission) -> Reply {
        let decided = self
            .tasks
            .spawn(self.clone().judge_and_release(submission))
            .await;
        decided.unwrap_or_else(|_| Judgement::default().unaudited("internal_error"))
    }

    async fn judge_and_release(self: Arc<Self>, mut submission: Submission) -> Reply {
        if submission.principal.tenant() == LOCAL_TENANT {
            submission.principal = Principal::local(
                self.snapshot(),
                submission.body.get("spec").and_then(Value::as_str),
            );
        }
        let started = Instant::now();
        let spans = Spans::start(&self, submission.traceparent.as_deref());
        let mut judgement = self.judge(&submission, Purpose::Answer, &spans).await;
        if judgement.outcome() == Some(Outcome::Escalate)
            && !submission.all_or_nothing
            && judgement.refusal.is_none()
        {
            submission.tell(|| Early::Escalate);
        }
        let shadow = judgement.shadow.take();
        let committing = spans.stage("commit");
        let reply = self.release(&submission.principal, judgement).await;
        drop(committing);
        self.metrics.decided(&reply, started.elapsed());
        spans.finish(&reply);
        if let (Some(shadow), Audit::Committed(receipt)) = (shadow, &reply.audit) {
            self.start_shadow(shadow, submission, receipt.id());
        }
        reply
    }

    /// Everything up to the outcome. Nothing that it returns may reach a caller without a commit.
    pub(crate) async fn judge(
        &self,
        submission: &Submission,
        purpose: Purpose,
        spans: &Spans,
    ) -> Judgement {
        if let Some(packs) = &submission.only_scan {
            return self.only_scan(submission, packs);
        }
        let Submission {
            principal,
            route,
            body,
            ..
        } = submission;
        let rules = &principal.snapshot.rules;
        let mut judgement = Judgement::new(submission);

        let request = submission
            .unreadable
            .clone()
            .map_or_else(|| Request::read(body, *route, principal), Err);
        let request =
            match request.and_then(|request| judgement.authorise(self, principal, request)) {
                Ok(request) => request,
                // Invariant 1: a request that is refused may still be a cry for help.
                Err(refusal) => return judgement.refuse_after_tripwires(refusal, submission),
            };

        let text = request.text();
        spans.within("tripwires", || {
            screen::tripwires(&request, &text, principal, &mut judgement.record)
        });
        if judgement.record.outcome == Some(Outcome::Escalate) {
            return judgement.tripped(&request, submission);
        }

        let _admitted = match (purpose == Purpose::Answer)
            .then(|| self.admission.admit(principal))
            .transpose()
        {
            Ok(admitted) => admitted,
            Err(refusal) => return judgement.refused(refusal),
        };

        let plan = request.plan(&rules.book);
        let mut case = Case::new(self, principal, &request, &judgement.record).for_purpose(purpose);
        let guards = request
            .spec
            .guards
            .values()
            .filter_map(|guard| rules.book.backends.get(&guard.backend));
        let screening = spans.stage("gate");
        case.screen(
            &text,
            &plan.iter().copied().chain(guards).collect::<Vec<_>>(),
        )
        .await;
        drop(screening);
        let mut trace = Trace::default();
        let mut guard_trace = Trace::default();
        if let Some(refusal) = spans.within("policy", || {
            case.first_stop(&plan, submission, &mut judgement.record)
        }) {
            let guards = guards::run(&case, &mut guard_trace).await;
            return judgement.refuse_after_guards(refusal, guards, guard_trace);
        }

        // Invariant 11: guards do not wait on the main backend, so they run whatever becomes of it.
        let (slots, guards) = tokio::join!(
            async {
                let _span = spans.stage("backend");
                dispatch::follow(&case, &plan, purpose, &mut trace).await
            },
            async {
                let _span = spans.stage("guards");
                guards::run(&case, &mut guard_trace).await
            },
        );
        trace.absorb(guard_trace);

        spans.within("outcome", || {
            judgement.conclude(&case, slots, guards, trace, purpose)
        });
        let overloaded = judgement
            .record
            .results
            .iter()
            .any(|result| result.reasons.contains(&Reason::Overloaded));
        match (submission.all_or_nothing || overloaded)
            .then(|| judgement.unanswered(&case))
            .flatten()
        {
            Some(refusal) if judgement.outcome() != Some(Outcome::Escalate) => {
                judgement.refused(refusal)
            }
            _ => judgement.with_shadow(&case),
        }
    }

    /// Invariant 8: the only way from a judgement to a reply.
    async fn release(&self, principal: &Principal, mut judgement: Judgement) -> Reply {
        let tenant = principal.tenant();
        let escalates = judgement.outcome() == Some(Outcome::Escalate);
        if judgement.undisclosed && !escalates {
            judgement = judgement.refused(Refusal::audit_failed());
        }
        self.metrics.judged(&judgement.record);
        let event = Event::Decision(Box::new(judgement.take_record()));
        match (self.log.commit(tenant, &event).await, event) {
            // The commit brought suspensions up to date.
            (Ok(receipt), Event::Decision(record)) => match self.require_unsuspended(principal) {
                Err(refusal) if !escalates => self.withhold(tenant, record.context, refusal).await,
                _ => judgement.release(receipt),
            },
            (Err(error), Event::Decision(record)) => {
                if escalates {
                    self.hold_in_outbox(tenant, *record).await;
                }
                judgement.unaudited(error.code())
            }
            _ => judgement.unaudited("internal_error"),
        }
    }

    async fn withhold(&self, tenant: &str, context: Context, refusal: Refusal) -> Reply {
        let mut judgement = Judgement::of(Decision {
            context,
            ..Decision::default()
        })
        .refused(refusal);
        match self
            .log
            .commit(tenant, &Event::Decision(Box::new(judgement.take_record())))
            .await
        {
            Ok(receipt) => judgement.release(receipt),
            Err(error) => judgement.unaudited(error.code()),
        }
    }
}

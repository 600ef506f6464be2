//! Backend calls that release no decision: calibration, evaluation and tests. The egress rules are the same.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use decigate_backends::selftest::{self, Check};
use decigate_backends::{Asked, Reading};
use decigate_policies::{Backend, Route};
use decigate_specs::{Outcome, Reason, Spec};

use super::{Case, Judgement, Passed, Purpose, Request, Submission, Trace, screen};
use crate::Gateway;
use crate::auth::Principal;
use crate::telemetry::Spans;

/// What one backend of a plan did with one question of a labelled row.
#[derive(Clone)]
pub(crate) enum Visit {
    Read(Reading),
    /// This input cannot go to this backend, though others can.
    Unsuited,
    /// It is out of reach, for this reason.
    Skipped(String),
    /// An earlier backend answered.
    NotReached,
}

impl Gateway {
    /// For each question, a visit to each backend of the plan. `None` if a tripwire keeps the row from any model.
    pub(crate) async fn gather(
        &self,
        submission: &Submission,
        plan: &[&Arc<Backend>],
    ) -> Result<Option<Vec<Vec<Visit>>>> {
        let principal = &submission.principal;
        let mut judgement = Judgement::new(submission);
        let request = judgement.authorise(
            self,
            principal,
            Request::read(&submission.body, submission.route, principal)?,
        )?;
        let text = request.text();
        screen::tripwires(&request, &text, principal, &mut judgement.record);
        if judgement.outcome() == Some(Outcome::Escalate) {
            return Ok(None);
        }
        let mut case = Case::new(self, principal, &request, &judgement.record)
            .for_purpose(Purpose::Calibration);
        let mut trace = Trace::default();
        case.screen(&text, plan).await;
        let visits = visit_all(&case, plan, &mut trace).await;
        self.record_side_calls(principal, Purpose::Calibration, trace)
            .await?;
        visits.map(Some)
    }

    /// Judges a labelled row as `decide` would, and records only what left the process.
    pub(crate) async fn evaluate(&self, submission: &Submission) -> Result<Judgement> {
        let mut judgement = self
            .judge(submission, Purpose::Evaluation, &Spans::default())
            .await;
        let verdicts = std::mem::take(&mut judgement.record.verdicts);
        let attempts = std::mem::take(&mut judgement.record.attempts);
        let trace = Trace {
            verdicts,
            attempts,
            undisclosed: judgement.undisclosed,
            ..Trace::default()
        };
        self.record_side_calls(&submission.principal, Purpose::Evaluation, trace)
            .await?;
        judgement
            .refusal
            .take()
            .map_or(Ok(judgement), |refusal| Err(refusal.into()))
    }

    /// Puts the self-test to a backend, as this caller.
    pub async fn test_backend(
        &self,
        principal: &Principal,
        backend: &Arc<Backend>,
    ) -> Result<Vec<Check>> {
        let submission = Submission::new(
            principal.clone(),
            "cli",
            Route::Advisory,
            selftest::content(backend),
        );
        let spec = Arc::new(Spec::inline([]));
        let classes = principal.caller.data_class.into();
        let request = Request {
            spec,
            state: &submission.body,
            classes,
            model: None,
            group: None,
            reference: None,
            subject: None,
        };
        let mut case = Case::new(
            self,
            principal,
            &request,
            &Judgement::new(&submission).record,
        );
        let mut trace = Trace::default();
        case.screen(&request.text(), &[backend]).await;
        let checks = match case.clear(backend, Purpose::Test, false, &mut trace).await {
            Ok(mut clearance) => {
                selftest::run(&principal.snapshot.fleet, backend, &mut clearance).await
            }
            Err(passed) => bail!("{} cannot be tested: {}", backend.name, why(passed)),
        };
        self.record_side_calls(principal, Purpose::Test, trace)
            .await?;
        Ok(checks)
    }

    async fn record_side_calls(
        &self,
        principal: &Principal,
        purpose: Purpose,
        trace: Trace,
    ) -> Result<()> {
        ensure!(
            !trace.undisclosed,
            "a disclosure could not be recorded, so nothing was sent; run `decigate doctor`"
        );
        if trace
            .attempts
            .iter()
            .any(|attempt| attempt.disclosure.is_some())
        {
            self.log
                .commit(
                    principal.tenant(),
                    &trace.into_event(purpose, None, Vec::new()),
                )
                .await?;
        }
        Ok(())
    }
}

async fn visit_all(
    case: &Case<'_>,
    plan: &[&Arc<Backend>],
    trace: &mut Trace,
) -> Result<Vec<Vec<Visit>>> {
    let spec = &case.request.spec;
    let mut fallback = false;
    let mut visits = vec![Vec::new(); spec.questions.len()];
    for backend in plan {
        let is_open = |earlier: &[Visit]| {
            spec.cascade || !earlier.iter().any(|visit| matches!(visit, Visit::Read(_)))
        };
        let open = spec
            .asked()
            .zip(&visits)
            .filter(|(_, earlier)| is_open(earlier));
        let asked: Vec<_> = open
            .map(|((name, question), _)| Asked {
                name,
                question,
                has_head: true,
            })
            .collect();
        let consulted = if asked.is_empty() {
            Ok(Vec::new())
        } else {
            case.consult(backend, &asked, Purpose::Calibration, fallback, trace)
                .await
        };
        fallback |= !matches!(consulted, Err(Passed::Ineligible { .. }));
        let mut found = match consulted {
            Ok(readings) => readings
                .into_iter()
                .map(|reading| visit(backend, reading))
                .collect::<Result<_>>()?,
            Err(Passed::Ineligible { by_input: true, .. }) => vec![Visit::Unsuited; asked.len()],
            Err(passed) => vec![Visit::Skipped(why(passed)); asked.len()],
        }
        .into_iter();
        for earlier in &mut visits {
            earlier.push(
                is_open(earlier)
                    .then(|| found.next())
                    .flatten()
                    .unwrap_or(Visit::NotReached),
            );
        }
    }
    Ok(visits)
}

fn visit(backend: &Backend, reading: Result<Reading, Reason>) -> Result<Visit> {
    match reading {
        Ok(reading) => Ok(Visit::Read(reading)),
        Err(reason) if reason.depends_on_input() => Ok(Visit::Unsuited),
        // Leaving out the rows that happened to fail could bias the thresholds.
        Err(reason) => bail!(
            "{} failed on a row ({reason}): {}",
            backend.name,
            reason.help()
        ),
    }
}

fn why(passed: Passed) -> String {
    match passed {
        Passed::Ineligible { verdict, .. } => verdict.to_string(),
        Passed::NotReady { fix, .. } => fix,
    }
}

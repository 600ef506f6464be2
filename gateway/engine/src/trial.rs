//! Backend calls that release no decision: fitting, evaluation and tests. The egress rules are the
//! same, and each row is checked against the caller's rights at that moment.

use std::sync::Arc;

use decigate_backend_api::selftest::{self, Check};
use decigate_backend_api::{Asked, Reading, Wants};
use decigate_policies::{Backend, Duty, LOCAL_TENANT};
use decigate_specs::Reason;

use crate::bundle::RouteStage;
use crate::case::{Case, Purpose};
use crate::clearance::{Call, Calls, Clearance, Skipped, consult};
use crate::engine::Engine;
use crate::host::Host;
use crate::in_force::Snapshot;
use crate::intake::{Arrival, Intake, Right};
use crate::judge::judge_request;
use crate::judgement::Judged;
use crate::refusal::Refusal;
use crate::request::{AdviceRequest, DecideRequest, Task};
use crate::router::{Router, Stop, Visit};
use crate::screening::{Embedded, Screening};
use crate::sign_in::{self, Principal, Standing};
use crate::{accounting, message};

pub struct Trial<'a, H: Host> {
    pub engine: &'a Engine<H>,
    pub principal: &'a Principal,
    /// The rules on trial: a draft, or those in force.
    pub snapshot: Arc<Snapshot<H::Backends>>,
    pub surface: &'static str,
}

/// What one backend of a plan did with one question of a labelled row.
#[derive(Clone)]
pub enum Sample {
    Read(Reading),
    /// This input cannot go to this backend, though others can.
    Unsuited,
    /// It is out of reach, for this reason.
    Skipped(String),
    /// The row did not get this far.
    NotReached,
}

/// Readings that outlive a job, so that running it again need not send their rows again.
pub trait Memory {
    /// What this backend gave for this question of the row.
    fn recall(&self, backend: &Backend, question: usize) -> Option<Reading>;

    fn keep(&self, backend: &Backend, question: usize, reading: &Reading);
}

/// Keeps nothing.
impl Memory for () {
    fn recall(&self, _: &Backend, _: usize) -> Option<Reading> {
        None
    }

    fn keep(&self, _: &Backend, _: usize, _: &Reading) {}
}

/// What a plan and the safeguards made of one labelled row.
pub struct Samples {
    /// For each question, a sample from each backend of the plan.
    pub by_question: Vec<Vec<Sample>>,
    pub screening: Option<Screening>,
}

#[derive(Debug, thiserror::Error)]
pub enum TrialError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the working bundle no longer has this caller")]
    CallerGone,
    #[error("a disclosure could not be recorded, so nothing was sent; run `decigate doctor`")]
    Unrecorded,
    #[error("a newer bundle is in force, and may not allow these rows to be sent; run this again")]
    Superseded,
    /// Leaving out the rows that happened to fail could bias the thresholds.
    #[error("{backend} failed on a row ({reason}): {}", reason.help())]
    BackendFailed { backend: String, reason: Reason },
    #[error("{backend} cannot be tested: {why}")]
    Untestable { backend: String, why: String },
}

impl<H: Host> Trial<'_, H> {
    /// Puts a labelled row to a plan. `None` if a tripwire keeps the row from any model. With a
    /// `clause_encoder` the row is also screened, and its clauses embedded, as a decision's would
    /// be.
    pub async fn sample(
        &self,
        row: DecideRequest,
        plan: &[&Arc<Backend>],
        clause_encoder: Option<Duty>,
        memory: &impl Memory,
    ) -> Result<Option<Samples>, TrialError> {
        let task = Task::Decide(row);
        let standing = self.standing(&task)?;
        let intake = self.take_in(&standing, &task, Right::Fit(plan));
        if let Some(refusal) = &intake.refusal {
            return Err(refusal.clone().into());
        }
        if intake.tripwires.escalate() {
            return Ok(None);
        }
        let Some(request) = &intake.request else {
            return Ok(None);
        };
        let case = Case::open(self.engine, &intake, request, plan, Purpose::Calibration).await;
        let mut calls = Calls::default();
        let mut embedded = None;
        let by_question = sample_plan(&case, memory, &mut calls, &mut embedded).await;
        self.record(Purpose::Calibration, calls).await?;
        let mut samples = Samples {
            by_question: by_question?,
            screening: None,
        };
        if clause_encoder.is_some() {
            let screen = accounting::screen(&case, clause_encoder);
            let screening = screen.read(request.state, embedded).await;
            if let Some(reason) = screening.gap.filter(|&gap| gap != Reason::Unreadable) {
                return Err(TrialError::BackendFailed {
                    backend: "the crisis screen".into(),
                    reason,
                });
            }
            samples.screening = Some(screening);
        }
        Ok(Some(samples))
    }

    /// Judges a labelled row as `decide` would at stage `act`, and records only what left the
    /// process.
    pub async fn evaluate(&self, row: DecideRequest) -> Result<Vec<Judged>, TrialError> {
        self.try_row(Task::Decide(row)).await
    }

    /// As [`Self::evaluate`], for a row that brings its own questions.
    pub async fn advise(&self, row: AdviceRequest) -> Result<Vec<Judged>, TrialError> {
        self.try_row(Task::Advise(row)).await
    }

    async fn try_row(&self, task: Task) -> Result<Vec<Judged>, TrialError> {
        let standing = self.standing(&task)?;
        let intake = self.take_in(&standing, &task, Right::Use);
        let judgement = judge_request(self.engine, &intake, Purpose::Evaluation, &()).await;
        self.record(Purpose::Evaluation, judgement.calls).await?;
        match judgement.refusal {
            Some(refusal) => Err(refusal.into()),
            None => Ok(judgement.questions),
        }
    }

    /// Puts the self-test to a backend. Its texts are ours, so no right to ask is needed.
    pub async fn test(&self, backend: &Arc<Backend>) -> Result<Vec<Check>, TrialError> {
        let task = Task::Advise(AdviceRequest::new([], selftest::content(backend)));
        let standing = self.standing(&task)?;
        let intake = self.take_in(&standing, &task, Right::Use);
        let request = intake.request.as_ref().ok_or_else(Refusal::internal)?;
        let plan = [backend];
        let case = Case::open(self.engine, &intake, request, &plan, Purpose::Test).await;
        let call = Call {
            backend,
            purpose: Purpose::Test,
            fallback: false,
        };
        let mut calls = Calls::default();
        let checks = match Clearance::obtain(&case, call, &mut calls).await {
            Ok(mut clearance) => {
                selftest::run(&self.snapshot.backends, backend, &mut clearance).await
            }
            Err(skipped) => {
                return Err(TrialError::Untestable {
                    backend: backend.name.clone(),
                    why: skipped.why(),
                });
            }
        };
        self.record(Purpose::Test, calls).await?;
        Ok(checks)
    }

    /// The test's texts are built in and public, so a local command may send them under the grant
    /// of a tenant that has one. `actor` is the command's name in records.
    pub async fn test_under_grant(
        &self,
        backend: &Arc<Backend>,
        actor: &str,
    ) -> Result<Vec<Check>, TrialError> {
        let tenants = self.snapshot.rules.book.tenants.values();
        let granted = tenants.filter(|tenant| tenant.destinations.contains(&backend.name));
        let is_local = self.principal.tenant() == LOCAL_TENANT;
        let (Some(tenant), true) = (granted.min_by_key(|tenant| tenant.clinical), is_local) else {
            return self.test(backend).await;
        };
        let principal = &sign_in::as_tester(&tenant.name, actor);
        Trial {
            principal,
            snapshot: self.snapshot.clone(),
            ..*self
        }
        .test(backend)
        .await
    }

    /// The caller must stand both under the bundle in force and under the rules on trial.
    fn standing(&self, task: &Task) -> Result<Standing<H::Backends>, TrialError> {
        sign_in::session(self.engine, self.principal)?;
        let standing = sign_in::standing(
            self.engine,
            self.snapshot.clone(),
            self.principal,
            task.spec_id(),
        );
        match standing.lapse {
            None => Ok(standing),
            Some(_) => Err(TrialError::CallerGone),
        }
    }

    fn take_in<'b>(
        &'b self,
        standing: &'b Standing<H::Backends>,
        task: &'b Task,
        right: Right<'_>,
    ) -> Intake<'b, H::Backends> {
        let arrival = Arrival {
            principal: self.principal,
            standing,
            surface: self.surface,
            task,
        };
        Intake::take(&arrival, right, &self.engine.digests)
    }

    async fn record(&self, purpose: Purpose, calls: Calls) -> Result<(), TrialError> {
        if calls.disclosure_failed {
            return Err(TrialError::Unrecorded);
        }
        let is_overtaken = self.engine.snapshot().signed.digest != self.snapshot.signed.digest;
        let was_denied = calls
            .verdicts
            .iter()
            .any(|verdict| verdict.denied.is_some());
        if calls
            .attempts
            .iter()
            .any(|attempt| attempt.disclosure.is_some())
        {
            let event = calls.into_event(purpose, None, Vec::new());
            let committed = self
                .engine
                .host
                .commit(self.principal.tenant(), &event)
                .await;
            committed.map_err(|_| Refusal::audit_failed())?;
        }
        if is_overtaken && was_denied {
            Err(TrialError::Superseded)
        } else {
            Ok(())
        }
    }
}

/// Walks the plan as serving does. A cascade has no thresholds yet, so every stage gets the row.
async fn sample_plan<H: Host>(
    case: &Case<'_, H>,
    memory: &impl Memory,
    calls: &mut Calls,
    embedded: &mut Option<Embedded>,
) -> Result<Vec<Vec<Sample>>, TrialError> {
    let spec = case.request.spec;
    let mut samples = vec![vec![Sample::NotReached; case.plan.len()]; spec.questions.len()];
    let mut router = Router::new(case.plan, spec.questions.len());
    while let Some(stop) = router.next_stop() {
        let mut asked = Vec::new();
        for (name, entry) in stop
            .questions
            .iter()
            .filter_map(|&index| spec.questions.get_index(index))
        {
            asked.push(Asked {
                name,
                question: &entry.question,
                wants: Wants::Embedding,
            });
        }
        let call = Call {
            backend: stop.backend,
            purpose: case.purpose,
            fallback: stop.fallback,
        };
        let mut found = Vec::new();
        let state = message::for_backend(case.request.state, spec, stop.backend);
        let readings = match recalled(case, memory, &stop) {
            Some(readings) => Ok(readings),
            None => {
                let mut readings = consult(case, call, &state, &asked, calls, &()).await;
                for (reading, &question) in readings.iter_mut().flatten().zip(&stop.questions) {
                    if let Ok(reading) = reading {
                        let safe = |model| RouteStage::safe_name(stop.backend, model).into();
                        reading.model = reading.model.as_deref().map(safe);
                        memory.keep(stop.backend, question, reading);
                    }
                }
                readings
            }
        };
        match readings {
            Ok(readings) => {
                let mut evidence = readings.iter().flatten().map(|reading| &reading.evidence);
                let own = evidence
                    .find_map(|evidence| Embedded::from_answer(stop.backend, &state, evidence));
                *embedded = embedded.take().or(own);
                for reading in readings {
                    found.push(of_reading(stop.backend, reading, case.cascades())?);
                }
            }
            Err(skipped) => found.resize(asked.len(), of_skipped(&skipped)),
        }
        for (&question, (sample, visit)) in stop.questions.iter().zip(found) {
            router.report(question, stop.backend, visit);
            if let Some(slot) = samples
                .get_mut(question)
                .and_then(|own| own.get_mut(stop.position))
            {
                *slot = sample;
            }
        }
    }
    Ok(samples)
}

/// Only for a backend that may still have the row, so that a second run takes serving's route too.
fn recalled<H: Host>(
    case: &Case<'_, H>,
    memory: &impl Memory,
    stop: &Stop<'_>,
) -> Option<Vec<Result<Reading, Reason>>> {
    let mut readings = Vec::new();
    for &question in &stop.questions {
        readings.push(Ok(memory.recall(stop.backend, question)?));
    }
    let verdict = case.verdict(stop.backend, stop.fallback);
    verdict.denied.is_none().then_some(readings)
}

fn of_reading(
    backend: &Backend,
    reading: Result<Reading, Reason>,
    cascade: bool,
) -> Result<(Sample, Visit), TrialError> {
    match reading {
        Ok(reading) if cascade => Ok((Sample::Read(reading), Visit::Unsettled)),
        Ok(reading) => Ok((Sample::Read(reading), Visit::Settled)),
        Err(reason) if reason.depends_on_input() => Ok((Sample::Unsuited, Visit::Failed(reason))),
        Err(reason) => Err(TrialError::BackendFailed {
            backend: backend.name.clone(),
            reason,
        }),
    }
}

fn of_skipped(skipped: &Skipped) -> (Sample, Visit) {
    match skipped {
        Skipped::IneligibleForInput(_) | Skipped::OtherLanguage => {
            (Sample::Unsuited, skipped.visit())
        }
        _ => (Sample::Skipped(skipped.why()), skipped.visit()),
    }
}

impl Sample {
    pub fn reading(&self) -> Option<&Reading> {
        match self {
            Self::Read(reading) => Some(reading),
            _ => None,
        }
    }
}

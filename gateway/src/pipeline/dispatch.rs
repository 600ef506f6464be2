//! Following a plan: the first backend that is eligible, ready and capable answers each question.

use std::sync::Arc;

use decigate_backends::{Asked, Reading};
use decigate_policies::{Backend, BackendKind};
use decigate_specs::calibration::{Assessment, Calibrator, Evidence};
use decigate_specs::{Outcome, Reason, SpecQuestion, outcome};

use super::{Case, Passed, Purpose, Trace};
use crate::bundle::{Artifact, RouteStage};

/// One question's way through the plan.
pub(super) struct Slot<'a> {
    pub name: &'a str,
    pub question: &'a SpecQuestion,
    pub found: Option<Found<'a>>,
    /// Why backends gave no answer.
    pub failures: Vec<Reason>,
    /// What would make a backend ready.
    pub fix: Option<String>,
    /// Backends passed over because of this input. Whoever comes after them sees a population of its own.
    trail: Vec<&'a str>,
    settled: bool,
}

pub(super) struct Found<'a> {
    pub assessment: Assessment,
    pub backend: &'a Backend,
    pub model: Option<Arc<str>>,
    pub artifact: Option<&'a Artifact>,
}

/// A calibration that was fitted for exactly this question, pipeline and route.
struct Fit<'a> {
    artifact: &'a Artifact,
    stage: &'a RouteStage,
    calibrator: &'a Calibrator,
}

pub(super) async fn follow<'a>(
    case: &'a Case<'a>,
    plan: &[&'a Arc<Backend>],
    purpose: Purpose,
    trace: &mut Trace,
) -> Vec<Slot<'a>> {
    let mut slots: Vec<_> = case
        .request
        .spec
        .questions
        .iter()
        .map(|(name, question)| Slot::new(name, question))
        .collect();
    for (position, &backend) in plan.iter().enumerate() {
        let later = plan.get(position + 1..).unwrap_or_default();
        let mut open: Vec<_> = slots
            .iter_mut()
            .filter(|slot| slot.is_for(backend, later, case))
            .collect();
        if open.is_empty() || trace.undisclosed {
            continue;
        }
        let fits: Vec<_> = open.iter().map(|slot| slot.fit(backend, case)).collect();
        let ask = |(slot, fit): (&&mut Slot<'a>, &Result<_, _>)| Asked {
            name: slot.name,
            question: &slot.question.question,
            has_head: fit.is_ok(),
        };
        let asked: Vec<_> = open.iter().zip(&fits).map(ask).collect();
        let fallback = open
            .iter()
            .any(|slot| slot.found.is_some() || !slot.failures.is_empty());
        match case
            .consult(backend, &asked, purpose, fallback, trace)
            .await
        {
            Ok(readings) => {
                for ((slot, fit), reading) in open.into_iter().zip(fits).zip(readings) {
                    match reading
                        .and_then(|reading| assess(case, slot.question, backend, reading, fit))
                    {
                        Ok(found) => slot.answered(found, case),
                        Err(reason) => slot.failed(backend, reason),
                    }
                }
            }
            Err(Passed::Ineligible { by_input: true, .. }) => open
                .iter_mut()
                .for_each(|slot| slot.trail.push(&backend.name)),
            Err(Passed::Ineligible { .. }) => {}
            Err(Passed::NotReady { reason, fix }) => open.iter_mut().for_each(|slot| {
                slot.failures.push(reason);
                slot.fix = Some(fix.clone());
            }),
        }
    }
    slots
}

impl<'a> Slot<'a> {
    fn new(name: &'a str, question: &'a SpecQuestion) -> Self {
        Self {
            name,
            question,
            found: None,
            failures: Vec::new(),
            fix: None,
            trail: Vec::new(),
            settled: false,
        }
    }

    fn is_for(&self, backend: &Backend, later: &[&Arc<Backend>], case: &Case<'_>) -> bool {
        let calibrated = |backend: &Backend| {
            let artifacts = case
                .principal
                .snapshot
                .rules
                .artifacts(&case.request.spec.id)
                .iter()
                .filter(|artifact| !artifact.stale);
            artifacts
                .filter_map(|artifact| artifact.questions.get(self.name))
                .flat_map(|found| &found.route)
                .any(|stage| stage.backend == backend.name)
        };
        let embedded = |backend: &Backend| backend.kind == BackendKind::Onnx;
        // Installing a model never changes who answers a calibrated question.
        let displaces = embedded(backend)
            && later
                .iter()
                .any(|other| embedded(other) && calibrated(other))
            && !calibrated(backend);
        // Nor does a missing one send data out of the process.
        let leaks = !backend.in_process() && self.failures.contains(&Reason::ModelMissing);
        !(self.settled || displaces || leaks)
    }

    /// Invariant 2. The error says why there is none.
    fn fit(&self, backend: &Backend, case: &'a Case<'a>) -> Result<Fit<'a>, Reason> {
        let snapshot = &case.principal.snapshot;
        let spec = &case.request.spec;
        let mut why = if spec.is_inline() {
            Reason::UnsignedQuestion
        } else {
            Reason::NoCalibration
        };
        for artifact in snapshot.rules.artifacts(&spec.id) {
            let Some(calibrated) = artifact.questions.get(self.name) else {
                continue;
            };
            let Some(index) = calibrated.stage(&self.trail, &backend.name) else {
                continue;
            };
            // Earlier stages decide who reaches this one, so they must be unchanged too.
            let same = |stage: &RouteStage| {
                snapshot.fleet.pipeline(&stage.backend, spec.long_documents)
                    == Some(&stage.pipeline)
            };
            match calibrated
                .route
                .get(index)
                .zip(calibrated.fitted.stages.get(index))
            {
                Some((stage, calibrator))
                    if !artifact.stale && calibrated.route.iter().take(index + 1).all(same) =>
                {
                    return Ok(Fit {
                        artifact,
                        stage,
                        calibrator,
                    });
                }
                _ => why = Reason::CalibrationMismatch,
            }
        }
        Err(why)
    }

    fn answered(&mut self, found: Found<'a>, case: &Case<'_>) {
        let escalates = || {
            outcome::judge(self.question, &found.assessment, &outcome::Standing::CLEAR).0
                == Outcome::Escalate
        };
        self.settled = !(case.request.spec.cascade && found.assessment.is_ambiguous(self.question))
            || escalates();
        self.trail.push(&found.backend.name);
        self.found = Some(found);
    }

    fn failed(&mut self, backend: &'a Backend, reason: Reason) {
        match reason {
            // Nothing shows that a malformed answer was not caused by the input.
            _ if reason.depends_on_input() || reason == Reason::BackendInvalid => {
                self.trail.push(&backend.name)
            }
            // A refusal is not shopped around, and a full queue here is no reason to send data elsewhere.
            Reason::BackendRefused | Reason::BackendCredentials | Reason::Overloaded => {
                self.settled = true
            }
            _ => {}
        }
        self.failures.push(reason);
    }
}

fn assess<'a>(
    case: &Case<'_>,
    question: &SpecQuestion,
    backend: &'a Backend,
    reading: Reading,
    fit: Result<Fit<'a>, Reason>,
) -> Result<Found<'a>, Reason> {
    let calibrated = fit.and_then(
        |Fit {
             artifact,
             stage,
             calibrator,
         }| {
            if stage.model.as_deref() != reading.model.as_deref() {
                return Err(Reason::ModelVersionChanged);
            }
            let assessment = calibrator
                .assess(question, &reading.evidence, case.request.declared_group())
                .ok_or(Reason::InsufficientLabels)?;
            if case.gateway.now() >= artifact.expires() {
                return Ok((
                    Assessment::uncalibrated(assessment.probabilities, Reason::CalibrationExpired),
                    None,
                ));
            }
            Ok((assessment, Some(artifact)))
        },
    );
    let (assessment, artifact) = match (calibrated, &*reading.evidence) {
        (Ok(calibrated), _) => calibrated,
        (Err(why), Evidence::Scores(scores)) => {
            (Assessment::uncalibrated(scores.clone(), why), None)
        }
        (Err(why), _) => return Err(why),
    };
    Ok(Found {
        assessment,
        backend,
        model: reading.model,
        artifact,
    })
}

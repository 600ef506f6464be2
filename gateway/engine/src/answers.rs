//! Following the plan with live backends, and calibrating what they give.

use std::sync::Arc;

use decigate_backend_api::{Asked, Backends, Reading, Wants};
use decigate_policies::Backend;
use decigate_specs::calibration::{Assessment, Evidence};
use decigate_specs::{Reason, SpecQuestion};

use crate::bundle::{Artifact, FittedStage, fitted_stage};
use crate::case::Case;
use crate::clearance::{Call, Calls, Skipped, consult};
use crate::host::Host;
use crate::message;
use crate::observer::Observer;
use crate::route_reason::RouteReason;
use crate::router::{Router, Stop, Visit};
use crate::screening::Embedded;

/// What the plan made of each of the spec's questions, in order.
pub(crate) struct Answers<'a> {
    pub each: Vec<Attempted<'a>>,
    pub calls: Calls,
    /// An embedding that the crisis screen need not make again.
    pub embedded: Option<Embedded>,
}

#[derive(Default)]
pub(crate) struct Attempted<'a> {
    pub answer: Option<Answered<'a>>,
    /// Why backends gave no answer, in order.
    pub failures: Vec<Reason>,
    /// What would make a backend ready.
    pub fix: Option<String>,
}

pub(crate) struct Answered<'a> {
    pub assessment: Assessment,
    pub backend: &'a Backend,
    /// The model that a server says has answered.
    pub model: Option<Arc<str>>,
    /// `None` when the answer is uncalibrated.
    pub artifact: Option<&'a Artifact>,
    /// Filled in when the walk has ended.
    pub route: RouteReason,
}

/// A question at one stop, with the calibration that covers it there, or why none does.
struct Open<'a> {
    index: usize,
    name: &'a str,
    question: &'a SpecQuestion,
    stage: Result<FittedStage<'a>, Reason>,
}

impl<'a> Answers<'a> {
    pub async fn gather<H: Host>(case: &Case<'a, H>, observer: &impl Observer) -> Self {
        let spec = case.request.spec;
        let rules = &case.snapshot().rules;
        let model = case.request.model;
        let mut router = Router::calibrated(case.plan, rules, spec, model, || case.language());
        let mut answers = Self {
            each: spec
                .questions
                .values()
                .map(|_| Attempted::default())
                .collect(),
            calls: Calls::default(),
            embedded: None,
        };
        while !answers.calls.disclosure_failed
            && let Some(stop) = router.next_stop()
        {
            let open = open_questions(case, &router, &stop);
            let asked: Vec<_> = open.iter().map(Open::asked).collect();
            let call = Call {
                backend: stop.backend,
                purpose: case.purpose,
                fallback: stop.fallback,
            };
            let state = message::for_backend(case.request.state, spec, stop.backend);
            match consult(case, call, &state, &asked, &mut answers.calls, observer).await {
                Ok(readings) => {
                    let mut evidence = readings.iter().flatten().map(|reading| &reading.evidence);
                    let embedded = evidence
                        .find_map(|evidence| Embedded::from_answer(stop.backend, &state, evidence));
                    answers.embedded = answers.embedded.take().or(embedded);
                    for (open, reading) in open.iter().zip(readings) {
                        let answer =
                            reading.and_then(|reading| open.assess(case, stop.backend, reading));
                        let visit = answers.note(case, open, answer);
                        router.report(open.index, stop.backend, visit);
                    }
                }
                Err(skipped) => {
                    for open in &open {
                        answers.note_skipped(open, &skipped);
                        router.report(open.index, stop.backend, skipped.visit());
                    }
                }
            }
        }
        let walks = spec.questions.values().zip(router.finish());
        for (attempted, (entry, progress)) in answers.each.iter_mut().zip(walks) {
            if let Some(answer) = &mut attempted.answer {
                let is_auto = case.auto().is_some();
                let name = &answer.backend.name;
                answer.route =
                    RouteReason::of(name, answer.artifact, &entry.question, &progress, is_auto);
            }
            attempted.failures = progress.failures;
        }
        answers
    }

    fn note<H: Host>(
        &mut self,
        case: &Case<'_, H>,
        open: &Open<'a>,
        answer: Result<Answered<'a>, Reason>,
    ) -> Visit {
        let answer = match answer {
            Ok(answer) => answer,
            Err(reason) => return Visit::Failed(reason),
        };
        let moves_on = open.moves_on(case, &answer.assessment);
        if let Some(attempted) = self.each.get_mut(open.index) {
            attempted.answer = Some(answer);
        }
        if moves_on {
            Visit::Unsettled
        } else {
            Visit::Settled
        }
    }

    fn note_skipped(&mut self, open: &Open<'a>, skipped: &Skipped) {
        if let Skipped::NotReady(not_ready) = skipped
            && let Some(attempted) = self.each.get_mut(open.index)
        {
            attempted.fix = Some(not_ready.fix.clone());
        }
    }
}

impl Attempted<'_> {
    pub fn assessment(&self) -> Option<&Assessment> {
        self.answer.as_ref().map(|answer| &answer.assessment)
    }
}

fn open_questions<'a, H: Host>(
    case: &Case<'a, H>,
    router: &Router<'_>,
    stop: &Stop<'_>,
) -> Vec<Open<'a>> {
    let snapshot = case.snapshot();
    let spec = case.request.spec;
    let pipelines = snapshot.backends.pipelines();
    let mut open = Vec::with_capacity(stop.questions.len());
    for &index in &stop.questions {
        if let Some((name, question)) = spec.questions.get_index(index) {
            let trail = router.trail(index);
            let artifacts = snapshot.rules.artifacts_for(spec, case.request.model);
            let stage = fitted_stage(spec, artifacts, name, trail, &stop.backend.name, pipelines);
            open.push(Open {
                index,
                name,
                question,
                stage,
            });
        }
    }
    open
}

impl<'a> Open<'a> {
    fn asked(&self) -> Asked<'a> {
        let wants = if self.stage.is_ok() {
            Wants::Embedding
        } else {
            Wants::Ranking
        };
        Asked {
            name: self.name,
            question: &self.question.question,
            wants,
        }
    }

    fn assess<H: Host>(
        &self,
        case: &Case<'_, H>,
        backend: &'a Backend,
        reading: Reading,
    ) -> Result<Answered<'a>, Reason> {
        let (mut assessment, artifact) = match (self.calibrate(case, &reading), &*reading.evidence)
        {
            (Ok(calibrated), _) => calibrated,
            (Err(why), Evidence::Scores(scores)) => {
                (Assessment::uncalibrated(scores.clone(), why), None)
            }
            (Err(why), _) => return Err(why),
        };
        if reading.maybe_cut {
            assessment.holds.push(Reason::WindowUnknown);
        }
        Ok(Answered {
            assessment,
            backend,
            model: reading.model,
            artifact,
            route: RouteReason::default(),
        })
    }

    /// No later backend may overrule an answer that escalates.
    fn moves_on<H: Host>(&self, case: &Case<'_, H>, assessment: &Assessment) -> bool {
        match case.auto() {
            Some(auto) if self.stage.is_err() => {
                let is_sure = |&probability: &f64| probability >= auto.min_confidence;
                !assessment.probabilities.iter().any(is_sure)
                    && !assessment.escalates(self.question)
            }
            _ => case.cascades() && assessment.is_ambiguous(self.question),
        }
    }

    /// Invariant 2. An expired head still gives probabilities, but they are no calibration.
    fn calibrate<H: Host>(
        &self,
        case: &Case<'_, H>,
        reading: &Reading,
    ) -> Result<(Assessment, Option<&'a Artifact>), Reason> {
        let FittedStage {
            artifact,
            stage,
            calibrator,
        } = self.stage?;
        if !stage.was_fitted_on(reading.model.as_deref()) {
            return Err(Reason::ModelVersionChanged);
        }
        let assessment = calibrator.assess(self.question, &reading.evidence, case.request.group);
        let assessment = assessment.ok_or(Reason::InsufficientLabels)?;
        if artifact.has_expired(case.engine.host.now()) {
            let expired =
                Assessment::uncalibrated(assessment.probabilities, Reason::CalibrationExpired);
            return Ok((expired, None));
        }
        Ok((assessment, Some(artifact)))
    }
}

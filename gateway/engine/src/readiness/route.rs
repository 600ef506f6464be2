//! Where a request would go: the router's walk of a plan, with no text and no call.

use decigate_backend_api::{Backends, limits};
use decigate_policies::{Backend, BackendKind, Cause, Duty, ModelProfile, Situation};
use decigate_rulepacks::language::Language;
use decigate_specs::{Guard, GuardEffect, Question, QuestionType, Reason};

use super::calibration::{State, state};
use super::obstacle::Obstacle;
use crate::bundle::{FittedStage, Rules, fitted_stage};
use crate::engine::Engine;
use crate::host::Host;
use crate::router::{Router, Visit};
use crate::session::Session;

pub(super) struct Walker<'a, H: Host> {
    pub engine: &'a Engine<H>,
    pub session: &'a Session<H::Backends>,
    pub situation: Situation<'a>,
}

/// One question's way through the plan.
#[derive(Default)]
pub(super) struct Route<'a> {
    /// The calibrated stages that could give its answer.
    pub stages: Vec<FittedStage<'a>>,
    /// Why none of them counts, or why there is none.
    pub obstacles: Vec<Obstacle>,
    skipped: Vec<Unusable>,
}

/// A backend that would give no answer, whatever the text.
#[derive(Clone)]
struct Unusable {
    backend: String,
    visit: Visit,
    message: String,
}

impl<'a, H: Host> Walker<'a, H> {
    pub fn refusal(&self) -> Option<Obstacle> {
        let Situation {
            caller,
            spec,
            classes,
            ..
        } = self.situation;
        let verdict = self.rules().book.may_use(caller, spec, classes);
        verdict.denied.map(Obstacle::refused)
    }

    /// One language for each way in which a request can be routed.
    pub fn languages(&self) -> Vec<Option<Language>> {
        let artifacts = self.rules().artifacts(&self.situation.spec.id);
        let mut languages = vec![None];
        for artifact in artifacts {
            let own: Vec<_> = artifact.languages().languages().collect();
            if artifacts.len() > 1 || own != [Language::ENGLISH] {
                languages.extend(own.into_iter().map(Some));
            }
        }
        languages
    }

    /// Invariant 11: the guards that could not pass any text.
    pub async fn guards(&self) -> Vec<Obstacle> {
        let mut obstacles = Vec::new();
        for (name, guard) in &self.situation.spec.guards {
            obstacles.extend(self.guard(name, guard).await);
        }
        obstacles
    }

    async fn guard(&self, name: &str, guard: &Guard) -> Option<Obstacle> {
        let backend = self.rules().book.backends.get(&guard.backend)?;
        let cause = match self.unusable(backend, false).await {
            Some(skipped) => Some(skipped.message),
            None if self.is_sentence_model(backend) => Some(format!(
                "`{}` is a sentence model, which cannot score a guard.",
                backend.name
            )),
            None => beyond_limits(backend, &guard.question).map(|skipped| skipped.message),
        };
        if let Some(cause) = cause {
            let message = format!("The required guard `{name}` cannot run. {cause}");
            return Some(Obstacle::new(Reason::GuardUnavailable, message));
        }
        if guard.hit.len() < guard.question.class_count() {
            return None;
        }
        let reason = match guard.effect {
            GuardEffect::Review => Reason::GuardReview,
            GuardEffect::Escalate => Reason::GuardEscalate,
        };
        let message =
            format!("Every text hits the guard `{name}`. Leave an answer out of its `hit`.");
        Some(Obstacle::new(reason, message))
    }

    /// One for each of the spec's questions.
    pub async fn routes(&self, language: Option<Language>) -> Vec<Route<'a>> {
        let spec = self.situation.spec;
        let plan = self.rules().plan(spec, None);
        let mut router = Router::calibrated(&plan, self.rules(), spec, None, || language);
        let mut routes = Vec::new();
        routes.resize_with(spec.questions.len(), Route::default);
        while let Some(stop) = router.next_stop() {
            let mut unusable = self.unusable(stop.backend, stop.fallback).await;
            let is_eligible = unusable
                .as_ref()
                .is_none_or(|it| it.visit != Visit::Ineligible);
            if is_eligible && stop.backend.passes_on(&plan, || language) {
                unusable = Some(Unusable {
                    backend: stop.backend.name.clone(),
                    visit: Visit::Failed(Reason::UnsupportedLanguage),
                    message: Reason::UnsupportedLanguage.help().into(),
                });
            }
            for index in stop.questions {
                let (Some(route), Some((name, entry))) =
                    (routes.get_mut(index), spec.questions.get_index(index))
                else {
                    continue;
                };
                let skipped = unusable
                    .clone()
                    .or_else(|| beyond_limits(stop.backend, &entry.question));
                let visit = match skipped {
                    Some(skipped) => route.skip(skipped),
                    None => self.ask(
                        route,
                        name,
                        &entry.question,
                        router.trail(index),
                        stop.backend,
                    ),
                };
                router.report(index, stop.backend, visit);
            }
        }
        for (name, route) in spec.questions.keys().zip(&mut routes) {
            if route.stages.is_empty() && route.obstacles.is_empty() {
                route.obstacles = self.unanswered(name, &route.skipped);
            }
        }
        routes
    }

    /// What a backend that is eligible and ready would make of a question.
    fn ask(
        &self,
        route: &mut Route<'a>,
        name: &str,
        question: &Question,
        trail: &[&str],
        backend: &Backend,
    ) -> Visit {
        let spec = self.situation.spec;
        let pipelines = self.session.snapshot.backends.pipelines();
        let artifacts = self.rules().artifacts_for(spec, None);
        let fitted = fitted_stage(spec, artifacts, name, trail, &backend.name, pipelines);
        let stage = match fitted {
            Ok(stage) => stage,
            Err(_)
                if self.is_sentence_model(backend) && question.kind() != QuestionType::Choice =>
            {
                return route.skip(Unusable {
                    backend: backend.name.clone(),
                    visit: Visit::Failed(Reason::NeedsLabels),
                    message: Reason::NeedsLabels.help().into(),
                });
            }
            Err(why) => {
                route.stop_at(self.uncalibrated(name, why, backend, &route.skipped));
                return Visit::Settled;
            }
        };
        if let Some(lapse) = self.lapse(&stage, backend) {
            route.stop_at(lapse.into());
            return Visit::Settled;
        }
        route.stages.push(stage);
        // Some texts go on, if the calibrated route does.
        let calibrated = stage.artifact.questions.get(name);
        if calibrated.is_some_and(|calibrated| calibrated.route.len() > trail.len() + 1) {
            Visit::Unsettled
        } else {
            Visit::Settled
        }
    }

    /// Invariant 2: why a calibration of this very route no longer counts.
    fn lapse(&self, stage: &FittedStage<'_>, backend: &Backend) -> Option<Reason> {
        let model = self.session.snapshot.track_record.model(backend);
        if model.is_some_and(|model| !stage.stage.was_fitted_on(Some(&model))) {
            return Some(Reason::ModelVersionChanged);
        }
        match state(self.engine, self.session, stage.artifact, [stage.stage]) {
            State::Valid => None,
            State::Drifted => Some(Reason::Drift),
            State::Expired => Some(Reason::CalibrationExpired),
            State::Void => Some(Reason::CalibrationMismatch),
        }
    }

    /// If the calibrated backend was passed over, that is the cause, and another fit is no cure.
    fn uncalibrated(
        &self,
        name: &str,
        why: Reason,
        backend: &Backend,
        skipped: &[Unusable],
    ) -> Obstacle {
        let Some(calibrated) = skipped
            .iter()
            .find(|skipped| self.is_calibrated(name, skipped))
        else {
            return why.into();
        };
        let message = format!(
            "{} So `{}` answers, and no calibration covers that route.",
            calibrated.message, backend.name
        );
        Obstacle::new(why, message)
    }

    /// As in a decision, the last backend that was tried comes first.
    fn unanswered(&self, name: &str, skipped: &[Unusable]) -> Vec<Obstacle> {
        let mut skipped: Vec<_> = skipped.iter().rev().collect();
        skipped.sort_by_key(|skipped| skipped.visit == Visit::Ineligible);
        let mut obstacles = Vec::new();
        for skipped in skipped {
            let reason = match skipped.visit {
                Visit::Failed(reason) | Visit::NotReady(reason) => reason,
                _ => Reason::NoEligibleBackend,
            };
            let is_optional_model =
                reason == Reason::ModelMissing && !self.is_calibrated(name, skipped);
            if obstacles.is_empty() || !is_optional_model {
                obstacles.push(Obstacle::new(reason, &skipped.message));
            }
        }
        if obstacles.is_empty() {
            obstacles.push(Reason::NoEligibleBackend.into());
        }
        obstacles
    }

    async fn unusable(&self, backend: &Backend, fallback: bool) -> Option<Unusable> {
        let name = &backend.name;
        let snapshot = &self.session.snapshot;
        let situation = Situation {
            fallback,
            ..self.situation
        };
        let (visit, message) = match self.rules().book.verdict(&situation, backend).denied {
            Some(Cause::NotGranted) => (
                Visit::Ineligible,
                "Its backend is not in this tenant's `destinations`.".into(),
            ),
            Some(cause) => (
                Visit::Ineligible,
                format!("Nothing may go to `{name}`: {}.", cause.in_words()),
            ),
            None => match snapshot.backends.would_be_ready(name).await {
                Err(not_ready) => (
                    Visit::NotReady(not_ready.reason),
                    format!("`{name}` is not ready: {}.", not_ready.fix),
                ),
                Ok(()) => self.ailment(backend)?,
            },
        };
        Some(Unusable {
            backend: name.clone(),
            visit,
            message,
        })
    }

    fn ailment(&self, backend: &Backend) -> Option<(Visit, String)> {
        let name = &backend.name;
        let test = format!("Run `decigate backends test {name}`.");
        if self.engine.host.controls().degraded.contains(name) {
            let message = format!("`{name}` failed its test. {test}");
            return Some((Visit::NotReady(Reason::BackendUnavailable), message));
        }
        let failures = self.session.snapshot.track_record.failing(backend)?;
        let message = format!(
            "The last {} calls to `{name}` failed. {test}",
            failures.count
        );
        Some((Visit::Failed(failures.last), message))
    }

    fn is_calibrated(&self, question: &str, skipped: &Unusable) -> bool {
        let spec = self.situation.spec;
        self.rules()
            .is_calibrated(spec, question, &skipped.backend, None)
    }

    /// Without a fitted head, such a model can only rank the options of a choice.
    fn is_sentence_model(&self, backend: &Backend) -> bool {
        if backend.kind != BackendKind::Onnx {
            return false;
        }
        match self.rules().book.models.get(&backend.model) {
            Some(own) => own.profile == ModelProfile::Embedding,
            None => Duty::DefaultFit.models().any(|name| name == backend.model),
        }
    }

    fn rules(&self) -> &'a Rules {
        &self.session.snapshot.rules
    }
}

impl Route<'_> {
    fn skip(&mut self, skipped: Unusable) -> Visit {
        let visit = skipped.visit;
        self.skipped.push(skipped);
        visit
    }

    /// A fault in a later stage leaves the earlier ones free to act.
    fn stop_at(&mut self, obstacle: Obstacle) {
        if self.stages.is_empty() {
            self.obstacles.push(obstacle);
        }
    }
}

fn beyond_limits(backend: &Backend, question: &Question) -> Option<Unusable> {
    if backend.kind == BackendKind::Onnx || limits::takes_question(question, &backend.limits) {
        return None;
    }
    Some(Unusable {
        backend: backend.name.clone(),
        visit: Visit::Failed(Reason::Unsupported),
        message: format!("The question exceeds the limits of `{}`.", backend.name),
    })
}

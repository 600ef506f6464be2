//! Whether a question can reach Act, before any text is seen. Status pages ask here.
//!
//! The clearest possible case of each answer goes through what a decision goes through: policy,
//! the router, the calibration, the crisis screen and the outcome rule. No backend is called.

mod calibration;
mod labels;
mod obstacle;
mod route;

use std::sync::Arc;

use decigate_backend_api::Backends;
use decigate_policies::{Caller, Duty, Role, Situation};
use decigate_specs::calibration::outcome::{Standing, outcome_of};
use decigate_specs::{DataClass, Input, Reason, Spec, SpecQuestion, Stage};
use serde_json::Value;

pub use self::calibration::{Calibration, State, calibration, state};
pub use self::labels::{ClassLabels, labels};
pub use self::obstacle::Obstacle;
use self::route::{Route, Walker};
use crate::bundle::FittedStage;
use crate::engine::Engine;
use crate::host::Host;
use crate::screening::{Screen, clause_encoder};
use crate::session::Session;

/// What the crisis screen is tried on.
const HARMLESS: &str = "Please send me a copy of my last invoice.";

/// How one question stands for one tenant.
pub struct Readiness {
    /// One for each of the spec's groups, in order; or one, if it has none.
    pub groups: Vec<Prospect>,
}

/// Exactly one of the two lists is empty.
#[derive(Clone, Default)]
pub struct Prospect {
    /// The classes on which some text can act.
    pub acts_on: Vec<usize>,
    /// What keeps every text from Act. A decision would give the first.
    pub obstacles: Vec<Obstacle>,
}

/// One look at a tenant's specs.
pub struct Survey<'a, H: Host> {
    engine: &'a Engine<H>,
    session: &'a Session<H::Backends>,
    /// What bars Act on every spec.
    holds: Vec<Reason>,
    hosts: Vec<(Arc<Caller>, DataClass)>,
    /// What the screen could not do, by the encoder that reads clauses. Each is tried once.
    screen_gaps: Vec<(Duty, Option<Reason>)>,
}

impl<'a, H: Host> Survey<'a, H> {
    pub fn new(
        engine: &'a Engine<H>,
        session: &'a Session<H::Backends>,
        recorder_is_healthy: bool,
    ) -> Self {
        let mut holds = Vec::new();
        if !recorder_is_healthy {
            holds.push(Reason::AuditFailed);
        }
        if session.snapshot.is_expired(engine.host.now()) {
            holds.push(Reason::BundleExpired);
        }
        Self {
            engine,
            session,
            holds,
            hosts: hosts(session),
            screen_gaps: Vec::new(),
        }
    }

    /// For each of the spec's questions: the best that any of the hosts could get from a request
    /// that names no backend.
    pub async fn of_spec(&mut self, spec: &Spec) -> Vec<Readiness> {
        let mut best: Vec<Readiness> = Vec::new();
        for (caller, class) in self.hosts.clone() {
            let situation = Situation {
                egress_stopped: self.engine.host.controls().egress_stopped,
                bundle_expired: self.holds.contains(&Reason::BundleExpired),
                ..Situation::clean(&caller, spec, class.into())
            };
            let walker = Walker {
                engine: self.engine,
                session: self.session,
                situation,
            };
            let refusal = walker.refusal();
            let guards = walker.guards().await;
            for language in walker.languages() {
                let routes = walker.routes(language).await;
                let found = self
                    .of_routes(spec, &routes, refusal.as_ref(), &guards)
                    .await;
                keep_better(&mut best, found);
            }
            if best.iter().all(Readiness::can_act) {
                break;
            }
        }
        best
    }

    async fn of_routes(
        &mut self,
        spec: &Spec,
        routes: &[Route<'_>],
        refusal: Option<&Obstacle>,
        guards: &[Obstacle],
    ) -> Vec<Readiness> {
        let mut first = Vec::from_iter(refusal.cloned());
        first.extend(self.holds.iter().copied().map(Obstacle::from));
        if self.engine.host.controls().held.contains(&spec.id) {
            first.push(Reason::SpecHeld.into());
        }
        let mut last = guards.to_vec();
        last.extend(self.screen_obstacle(routes).await);
        match spec.stage {
            Stage::Shadow => last.push(Reason::StageShadow.into()),
            Stage::Review => last.push(Reason::StageReview.into()),
            Stage::Act => {}
        }

        let mut groups: Vec<_> = spec.groups.iter().map(|name| Some(name.as_str())).collect();
        if groups.is_empty() {
            groups.push(None);
        }
        let clinical = spec.is_clinical(self.session.caller.tenant.clinical);
        let mut questions: Vec<Readiness> = Vec::new();
        for (question, route) in spec.questions.values().zip(routes) {
            let mut prospects = Vec::new();
            for (position, &group) in groups.iter().enumerate() {
                let mut prospect = on_route(question, route, group, clinical);
                prospect.obstacles.splice(..0, first.clone());
                prospect.obstacles.extend(last.clone());
                if prospect.obstacles.is_empty() && !parent_acts(question, &questions, position) {
                    prospect.obstacles.push(Reason::ParentNotAct.into());
                }
                if !prospect.obstacles.is_empty() {
                    prospect.acts_on.clear();
                }
                prospects.push(prospect);
            }
            questions.push(Readiness { groups: prospects });
        }
        questions
    }

    /// Invariant 15: nothing acts unless the crisis screen can run.
    async fn screen_obstacle(&mut self, routes: &[Route<'_>]) -> Option<Obstacle> {
        let stage = routes.iter().find_map(|route| route.stages.first())?;
        let encoder = clause_encoder(stage.artifact.languages());
        let known = self.screen_gaps.iter().find(|(tried, _)| *tried == encoder);
        let gap = match known.copied() {
            Some((_, gap)) => gap,
            None => {
                let gap = self.try_screen(encoder).await;
                self.screen_gaps.push((encoder, gap));
                gap
            }
        };
        Obstacle::of_screen(gap?, encoder)
    }

    async fn try_screen(&self, encoder: Duty) -> Option<Reason> {
        let snapshot = &self.session.snapshot;
        let screen = Screen {
            rules: &snapshot.rules,
            backends: &snapshot.backends,
            tenant: self.session.tenant(),
            packs: &[],
            input: Input::Text,
            time_left: snapshot.backends.patience(),
            clause_encoder: Some(encoder),
        };
        screen.read(&Value::from(HARMLESS), None).await.gap
    }
}

impl Readiness {
    pub fn can_act(&self) -> bool {
        self.groups.iter().any(Prospect::can_act)
    }

    /// The prospect of the group that stands best.
    pub fn best(&self) -> Prospect {
        let best = self.groups.iter().min_by_key(|group| group.distance());
        best.cloned().unwrap_or_default()
    }
}

impl Prospect {
    pub fn can_act(&self) -> bool {
        !self.acts_on.is_empty()
    }

    /// Less is better.
    fn distance(&self) -> (usize, std::cmp::Reverse<usize>) {
        (self.obstacles.len(), std::cmp::Reverse(self.acts_on.len()))
    }
}

/// Who would be asking, with each class of data that they may send. A host is told about itself,
/// and other staff about the tenant's hosts.
fn hosts<B>(session: &Session<B>) -> Vec<(Arc<Caller>, DataClass)> {
    let own = &session.caller;
    let mut callers = Vec::new();
    if own.has(Role::Host) {
        callers.push(own.clone());
    } else {
        let all = session.snapshot.rules.book.callers.values();
        let colleagues = all.filter(|caller| caller.tenant.name == own.tenant.name);
        callers.extend(colleagues.filter(|caller| caller.has(Role::Host)).cloned());
    }
    if callers.is_empty() {
        let stand_in = Caller::new(
            own.tenant.clone(),
            &own.name,
            vec![Role::Host],
            own.data_class,
        );
        callers.push(Arc::new(stand_in));
    }
    let mut hosts = Vec::new();
    for caller in callers {
        hosts.push((caller.clone(), caller.data_class));
        hosts.extend(
            caller
                .may_assert
                .iter()
                .map(|&class| (caller.clone(), class)),
        );
    }
    hosts
}

fn keep_better(best: &mut Vec<Readiness>, found: Vec<Readiness>) {
    if best.is_empty() {
        *best = found;
        return;
    }
    for (kept, found) in best.iter_mut().zip(found) {
        for (kept, found) in kept.groups.iter_mut().zip(found.groups) {
            if found.distance() < kept.distance() {
                *kept = found;
            }
        }
    }
}

/// What the backends and their calibration allow, whatever else is held against the spec.
fn on_route(
    question: &SpecQuestion,
    route: &Route<'_>,
    group: Option<&str>,
    clinical: bool,
) -> Prospect {
    let mut acts_on = Vec::new();
    let mut objections = Vec::new();
    for &class in &question.act {
        for stage in &route.stages {
            let reasons = against(question, stage, class, group, clinical);
            if reasons.is_empty() {
                acts_on.push(class);
                break;
            }
            objections.push(reasons);
        }
    }
    let mut obstacles = route.obstacles.clone();
    if question.act.is_empty() {
        obstacles.push(Obstacle::nothing_to_act_on());
    } else if acts_on.is_empty() {
        let nearest = objections.into_iter().min_by_key(Vec::len);
        obstacles.extend(nearest.into_iter().flatten().map(Obstacle::from));
    }
    Prospect { acts_on, obstacles }
}

/// What the outcome rule holds against the clearest case of a class.
fn against(
    question: &SpecQuestion,
    stage: &FittedStage<'_>,
    class: usize,
    group: Option<&str>,
    clinical: bool,
) -> Vec<Reason> {
    let Some(assessment) = stage.calibrator.assess_clearest(question, class, group) else {
        return vec![Reason::InsufficientLabels];
    };
    let standing = Standing {
        clinical,
        ..Standing::CLEAR
    };
    let (_, reasons) = outcome_of(question, &assessment, &standing);
    reasons
}

/// The second level of a route acts only if the first acts on the answer that leads to it.
fn parent_acts(question: &SpecQuestion, earlier: &[Readiness], group: usize) -> bool {
    let Some((parent, class)) = question.when else {
        return true;
    };
    let prospect = earlier
        .get(parent)
        .and_then(|found| found.groups.get(group));
    prospect.is_some_and(|prospect| prospect.acts_on.contains(&class))
}

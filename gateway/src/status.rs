//! What a caller may know about the specs and backends that are open to it.

use decigate_policies::{Backend, BackendKind, LOCAL_TENANT, Limits, ModelProfile, RecordAction};
use decigate_specs::calibration::Report;
use decigate_specs::calibration::drift::Summary;
use decigate_specs::{Locality, Question, Spec, Stage};
use indexmap::IndexMap;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::Gateway;
use crate::auth::Principal;
use crate::pipeline::Refusal;

#[derive(Serialize, JsonSchema)]
pub struct SpecStatus {
    pub id: String,
    pub description: String,
    pub stage: Stage,
    pub tags: Vec<String>,
    pub localities: Vec<Locality>,
    pub backends: Vec<String>,
    pub groups: Vec<String>,
    pub questions: IndexMap<String, QuestionStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct QuestionStatus {
    #[serde(flatten)]
    #[schemars(with = "serde_json::Map<String, Value>")]
    pub question: Question,
    pub act: Vec<String>,
    pub escalate: Vec<String>,
    pub calibration: Option<CalibrationStatus>,
}

#[derive(Serialize, JsonSchema)]
pub struct CalibrationStatus {
    pub id: String,
    /// `valid`, `expired`, `void` (the spec changed) or `drifted`.
    pub state: &'static str,
    pub expires: Timestamp,
    pub synthetic: bool,
    pub route: Vec<String>,
    /// As `calibrate report --json` gives it.
    #[schemars(with = "Value")]
    pub report: Report,
    /// What sampled labels show so far, for a caller who may read records.
    #[schemars(with = "Value")]
    pub sampled: Option<Summary>,
}

#[derive(Serialize, JsonSchema)]
pub struct BackendStatus {
    pub name: String,
    pub kind: BackendKind,
    pub model: String,
    pub locality: Locality,
    pub in_process: bool,
    pub limits: String,
    /// `ready`, `not_ready`, `degraded`, `breaker_open` or `stopped`.
    pub status: &'static str,
    /// What would make it ready.
    pub fix: Option<String>,
}

impl Principal {
    pub fn specs(&self) -> impl Iterator<Item = &Spec> {
        let specs = self.snapshot.rules.book.specs.values().map(AsRef::as_ref);
        specs.filter(|spec: &&Spec| spec.admits(self.tenant()) || self.tenant() == LOCAL_TENANT)
    }

    /// Those that are in process or granted. A local command sees all.
    pub fn backends(&self) -> impl Iterator<Item = &Backend> {
        let open = |backend: &&Backend| {
            backend.in_process()
                || self.caller.tenant.destinations.contains(&backend.name)
                || self.tenant() == LOCAL_TENANT
        };
        self.snapshot
            .rules
            .book
            .backends
            .values()
            .map(AsRef::as_ref)
            .filter(open)
    }

    /// The names that it may put in `model`, each with the backends that it stands for.
    pub fn models(&self) -> Vec<(&str, Vec<&str>)> {
        let book = &self.snapshot.rules.book;
        let own: Vec<_> = self
            .backends()
            .filter(|backend| !book.only_guards(backend))
            .map(|backend| backend.name.as_str())
            .collect();
        let aliases = book.aliases.iter().map(|(alias, members)| {
            (
                alias.as_str(),
                members
                    .iter()
                    .map(String::as_str)
                    .filter(|m| own.contains(m))
                    .collect::<Vec<_>>(),
            )
        });
        aliases
            .filter(|(_, members)| !members.is_empty())
            .chain(own.iter().map(|&name| (name, vec![name])))
            .collect()
    }
}

impl Gateway {
    pub async fn spec_statuses(&self, principal: &Principal) -> Result<Vec<SpecStatus>, Refusal> {
        let rules = &principal.snapshot.rules;
        let reads = rules
            .book
            .may_handle_records(&principal.caller, RecordAction::Read)
            .denied
            .is_none();
        let mut sampled = if reads {
            self.watch(principal, &mut self.log.reader().await?).await?
        } else {
            Default::default()
        };
        let mut calibration = |spec: &Spec, name: &String| {
            let covering = rules
                .artifacts(&spec.id)
                .iter()
                .filter_map(|artifact| Some((artifact, artifact.questions.get(name)?)));
            let (artifact, calibrated) = covering.min_by_key(|(artifact, _)| artifact.stale)?;
            let moved = calibrated.route.iter().any(|stage| {
                principal
                    .snapshot
                    .fleet
                    .pipeline(&stage.backend, spec.long_documents)
                    != Some(&stage.pipeline)
            });
            let states = [
                (artifact.stale || moved, "void"),
                (self.now() >= artifact.expires(), "expired"),
                (
                    self.log
                        .controls()
                        .is_demoted(principal.tenant(), &artifact.id),
                    "drifted",
                ),
            ];
            Some(CalibrationStatus {
                id: artifact.id.clone(),
                state: states
                    .into_iter()
                    .find(|(holds, _)| *holds)
                    .map_or("valid", |(_, state)| state),
                expires: artifact.expires(),
                synthetic: calibrated.fitted.synthetic(),
                route: calibrated
                    .route
                    .iter()
                    .map(|stage| stage.backend.clone())
                    .collect(),
                report: calibrated.fitted.report.clone(),
                sampled: sampled.remove(&[&spec.id, &artifact.id, name].map(Clone::clone)),
            })
        };
        let status = |spec: &Spec| {
            let questions = spec.questions.iter().map(|(name, entry)| {
                let [act, escalate] = [&entry.act, &entry.escalate].map(|classes| {
                    classes
                        .iter()
                        .map(|&class| entry.question.class(class).into())
                        .collect()
                });
                (
                    name.clone(),
                    QuestionStatus {
                        question: entry.question.clone(),
                        act,
                        escalate,
                        calibration: calibration(spec, name),
                    },
                )
            });
            let Spec {
                id,
                description,
                stage,
                tags,
                localities,
                groups,
                ..
            } = spec.clone();
            let backends = rules
                .book
                .plan(spec)
                .into_iter()
                .filter(|planned| principal.backends().any(|own| own.name == planned.name))
                .map(|backend| backend.name.clone())
                .collect();
            SpecStatus {
                id,
                description,
                stage,
                tags,
                localities,
                backends,
                groups,
                questions: questions.collect(),
            }
        };
        Ok(principal.specs().map(status).collect())
    }

    pub async fn backend_statuses(&self, principal: &Principal) -> Vec<BackendStatus> {
        let fleet = &principal.snapshot.fleet;
        let mut statuses = Vec::new();
        for backend in principal.backends() {
            let name = &backend.name;
            let model = fleet.model(&backend.name);
            let ready = fleet.ready(name).await;
            let controls = self.log.controls();
            let (status, fix) = match ready {
                Err(not_ready) => ("not_ready", Some(not_ready.fix)),
                _ if controls.degraded.contains(name) => (
                    "degraded",
                    Some(format!("mend it, then run `decigate backends test {name}`")),
                ),
                _ if controls.egress_stopped && !backend.in_process() => {
                    ("stopped", Some("run `decigate egress resume`".into()))
                }
                _ if fleet.breaker_is_open(name) => (
                    "breaker_open",
                    Some(format!(
                        "check the server with `decigate backends test {name}`"
                    )),
                ),
                _ => ("ready", None),
            };
            let Limits {
                options,
                levels,
                state_chars,
                ..
            } = backend.limits;
            let limits = match model.map(|model| model.listing.profile) {
                Some(ModelProfile::Embedding) => "254 tokens; choice only, unless fitted".into(),
                Some(ModelProfile::Julia) => "2048 tokens, 20 options".into(),
                Some(ModelProfile::Laya) => "the window in its config".into(),
                None => format!("{state_chars} characters, {options} options, {levels} levels"),
            };
            let locality = backend.locality();
            let in_process = backend.in_process();
            statuses.push(BackendStatus {
                name: name.clone(),
                kind: backend.kind,
                model: backend.model.clone(),
                locality,
                in_process,
                limits,
                status,
                fix,
            });
        }
        statuses
    }
}

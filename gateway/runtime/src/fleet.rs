//! The backends of one bundle, ready to be asked.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use decigate_policies::{Backend, BackendKind, Limits, Rulebook};
use decigate_rulepacks::gate::{self, Findings};
use decigate_specs::{Form, Question, Reason, jev};
use serde_json::{Value, json};

use crate::adapted::Adapted;
use crate::models::{Model, Models};
use crate::remote::Remote;
use crate::{Ask, Authority, Error, Reading, Readings};

/// Jev's SDKs give up after ten seconds.
const DEADLINE: Duration = Duration::from_secs(8);

pub struct Fleet {
    members: HashMap<String, Member>,
    gate_encoder: Arc<Model>,
    deadline: Duration,
}

struct Member {
    runner: Runner,
    /// Without and with `long_documents`.
    pipelines: [String; 2],
}

enum Runner {
    Embedded(Arc<Model>),
    Systemone(Remote),
    Adapted(Adapted),
}

/// Why a backend cannot be asked, and what would fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotReady {
    pub reason: Reason,
    pub fix: String,
}

impl Fleet {
    /// Compiles adapters and reads secrets; dials nothing and loads no model. `home` is the deployment's folder.
    pub fn new(
        book: &Rulebook,
        files: &BTreeMap<String, Vec<u8>>,
        home: &Path,
        models: &Models,
    ) -> Result<Self, Error> {
        Self::of(book.backends.values(), book, files, home, models)
    }

    /// Only the embedded models, which need no secret and no adapter.
    pub fn embedded(book: &Rulebook, models: &Models) -> Result<Self, Error> {
        let embedded = book
            .backends
            .values()
            .filter(|backend| backend.kind == BackendKind::Onnx);
        Self::of(embedded, book, &BTreeMap::new(), Path::new(""), models)
    }

    fn of<'a>(
        backends: impl Iterator<Item = &'a Arc<Backend>>,
        book: &Rulebook,
        files: &BTreeMap<String, Vec<u8>>,
        home: &Path,
        models: &Models,
    ) -> Result<Self, Error> {
        let mut members = HashMap::new();
        let mut deadline = DEADLINE;
        let file = |path: &str| files.get(path).map(Vec::as_slice);
        for backend in backends {
            let named = |error: Error| Error(format!("backend `{}`: {error}", backend.name));
            let remote = backend
                .url
                .clone()
                .map(|url| Remote::new(backend, url, book.site.proxy.as_ref(), file, home));
            let remote = remote.transpose().map_err(named)?;
            deadline = deadline.max(
                remote
                    .as_ref()
                    .map_or(DEADLINE, |remote| remote.timeout + Duration::from_secs(2)),
            );
            let adapter = backend
                .adapter
                .as_deref()
                .and_then(file)
                .unwrap_or_default();
            let runner = match (backend.kind, remote) {
                (BackendKind::Systemone, Some(remote)) => Runner::Systemone(remote),
                (BackendKind::Wasm, remote) => {
                    Runner::Adapted(Adapted::new(backend, adapter, remote).map_err(named)?)
                }
                _ => Runner::Embedded(models.get(&backend.model, &book.models).map_err(named)?),
            };
            // These decide which inputs it answers, and so which ones the next backend of a plan sees.
            let inputs = (backend.limits.state_chars, backend.limits.window_tokens);
            let pipelines = [false, true].map(|long_documents| {
                let identity = match &runner {
                    Runner::Embedded(model) => json!([model.pipeline(long_documents)]),
                    Runner::Systemone(_) => {
                        json!([backend.kind, backend.url, backend.model, inputs])
                    }
                    Runner::Adapted(_) => {
                        let digest = blake3::hash(adapter).to_string();
                        json!([
                            backend.url,
                            backend.model,
                            backend.config,
                            inputs,
                            digest,
                            decigate_specs::json::PLAIN_TEXT_VERSION
                        ])
                    }
                };
                blake3::hash(identity.to_string().as_bytes()).to_string()
            });
            members.insert(backend.name.clone(), Member { runner, pipelines });
        }
        Ok(Self {
            members,
            gate_encoder: models.get("minilm", &book.models)?,
            deadline,
        })
    }

    /// When a decision that starts now must have its answers.
    pub fn deadline(&self) -> Instant {
        Instant::now() + self.deadline
    }

    /// A digest of all that turns a state into this backend's evidence. A calibration is bound to it.
    pub fn pipeline(&self, backend: &str, long_documents: bool) -> Option<&str> {
        self.members
            .get(backend)?
            .pipelines
            .get(usize::from(long_documents))
            .map(String::as_str)
    }

    /// Loads the backend's model if it has one. Nothing is downloaded or dialled.
    pub async fn ready(&self, backend: &str) -> Result<(), NotReady> {
        let not_ready = |reason, error: &Error| NotReady {
            reason,
            fix: error.to_string(),
        };
        if let Some(model) = self.model(backend) {
            return model
                .loaded()
                .await
                .map(drop)
                .map_err(|error| not_ready(Reason::ModelMissing, &error));
        }
        match self.remote(backend).map(|remote| &remote.line) {
            Some(Err(error)) => Err(not_ready(Reason::BackendCredentials, error)),
            _ => Ok(()),
        }
    }

    pub fn breaker_is_open(&self, backend: &str) -> bool {
        self.remote(backend)
            .is_some_and(|remote| remote.breaker.is_open())
    }

    pub fn model(&self, backend: &str) -> Option<&Arc<Model>> {
        match &self.members.get(backend)?.runner {
            Runner::Embedded(model) => Some(model),
            _ => None,
        }
    }

    /// The sentence model under the sensitivity gate.
    pub fn gate_encoder(&self) -> &Arc<Model> {
        &self.gate_encoder
    }

    /// Runs the gate's model, and its rules. Any failure is a finding that vetoes.
    pub async fn scan(
        &self,
        tenant: &str,
        gate: Arc<gate::Model>,
        pieces: Vec<String>,
        deadline: Instant,
    ) -> Findings {
        self.gate_encoder.scan(tenant, gate, pieces, deadline).await
    }

    /// Puts questions to one backend.
    pub async fn ask(
        &self,
        backend: &Backend,
        ask: &Ask<'_>,
        authority: &mut impl Authority,
    ) -> Readings {
        let Some(member) = self.members.get(&backend.name) else {
            return Readings::failed(ask, Reason::BackendUnavailable);
        };
        if !matches!(member.runner, Runner::Embedded(_))
            && chars(ask.state) > backend.limits.state_chars
        {
            return Readings::failed(ask, Reason::InputTooLong);
        }
        match &member.runner {
            Runner::Embedded(model) => {
                let Some(permit) = authority.permit() else {
                    return Readings::failed(ask, Reason::NoEligibleBackend);
                };
                let readings = model.answer(permit, ask).await;
                let unanswered = readings.each.iter().all(Result::is_err);
                authority.attempted(
                    None,
                    readings
                        .each
                        .iter()
                        .find_map(|reading| reading.as_ref().err().copied())
                        .filter(|_| unanswered),
                );
                readings
            }
            Runner::Systemone(remote) => ask_systemone(backend, remote, ask, authority).await,
            Runner::Adapted(adapted) => adapted.answer(backend, ask, authority).await,
        }
    }

    fn remote(&self, backend: &str) -> Option<&Remote> {
        match &self.members.get(backend)?.runner {
            Runner::Embedded(_) => None,
            Runner::Systemone(remote) => Some(remote),
            Runner::Adapted(adapted) => adapted.remote.as_ref(),
        }
    }
}

async fn ask_systemone(
    backend: &Backend,
    remote: &Remote,
    ask: &Ask<'_>,
    authority: &mut impl Authority,
) -> Readings {
    let mut readings = Readings::failed(ask, Reason::Unsupported);
    let slots = readings.each.iter_mut().zip(ask.questions);
    let mut suited: Vec<_> = slots
        .filter(|(_, asked)| fits(asked.question, &backend.limits))
        .collect();
    // A reply counts the tokens of all its questions together, which would hide one that filled the window.
    let at_once = if backend.limits.window_tokens.is_some() {
        1
    } else {
        backend.limits.questions
    };
    for call in suited.chunks_mut(at_once) {
        let questions: Vec<_> = call
            .iter()
            .map(|(_, asked)| (asked.name, asked.question))
            .collect();
        let read = |body: bytes::Bytes| {
            let reply = jev::read_reply(&body, &questions);
            std::future::ready(
                reply.and_then(|reply| uncut(reply.usage, &backend.limits).map(|()| reply)),
            )
        };
        match remote
            .call(
                jev::request(&backend.model, ask.state, &questions).into(),
                ask.deadline,
                authority,
                read,
            )
            .await
        {
            Ok(reply) => {
                let model: Arc<str> = reply.model.into();
                for ((slot, _), probabilities) in call.iter_mut().zip(reply.probabilities) {
                    **slot = Ok(Reading::scores(probabilities, Some(model.clone())));
                }
                readings.usage += reply.usage;
            }
            Err(reason) => call.iter_mut().for_each(|(slot, _)| **slot = Err(reason)),
        }
    }
    readings
}

pub(crate) fn fits(question: &Question, limits: &Limits) -> bool {
    let few_enough = match question.form() {
        Form::Choice(options) => options.len() <= limits.options,
        Form::Score(levels) => levels.len() <= limits.levels,
        Form::Noul { .. } => true,
    };
    let options = || {
        question
            .classes()
            .zip(question.descriptions())
            .map(|(class, text)| class.chars().count() + chars(text))
    };
    few_enough
        && limits
            .option_chars
            .is_none_or(|most| options().all(|option| option <= most))
        && limits
            .question_chars
            .is_none_or(|most| chars(question.instructions()) + options().sum::<usize>() <= most)
}

/// A reply that filled the declared window may have been cut without saying so.
pub(crate) fn uncut(usage: jev::Usage, limits: &Limits) -> Result<(), Reason> {
    let filled = limits
        .window_tokens
        .is_some_and(|window| usage.input_tokens >= window);
    if filled {
        Err(Reason::InputTooLong)
    } else {
        Ok(())
    }
}

/// The length of content: of its text, or else of its JSON.
fn chars(content: &Value) -> usize {
    match content {
        Value::Null => 0,
        Value::String(text) => text.chars().count(),
        other => other.to_string().chars().count(),
    }
}

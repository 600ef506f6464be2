//! Models in memory. Each loads on first use, and is shared by every bundle that pins the same files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use decigate_backend_api::{Ask, Reading, Readings};
use decigate_policies::{ModelEntry, ModelProfile, Permit};
use decigate_rulepacks::gate::{self, Findings};
use decigate_specs::Reason;
use indexmap::IndexMap;
use ort::session::Session;
use parking_lot::Mutex;

use super::{Assets, Listing, RUNTIME_VERSION, minilm};
use crate::embedder::Embedder;
use crate::encoder::{self, Encoder, Profile};
use crate::workers::Workers;
use crate::{Error, runtime};

/// How long a failed load is believed. After that, files that were pulled meanwhile are noticed.
const RETRY_LOAD: Duration = Duration::from_secs(2);
const MINILM: &str = "minilm";
const PASSED: &str = "checks-passed";
const FAILED: &str = "checks-failed";

pub struct Models {
    assets: Assets,
    known: Mutex<HashMap<PathBuf, Weak<Model>>>,
    /// Lets `models verify` load a model that is not yet ready.
    on_trial: bool,
}

pub struct Model {
    pub listing: Listing,
    assets: Assets,
    on_trial: bool,
    loaded: OnceLock<Loaded>,
    last_failure: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

pub(crate) enum Loaded {
    Embedder(Embedder),
    Encoder(Arc<Encoder>, Workers<Session>),
}

impl Models {
    pub fn new(assets: Assets) -> Self {
        Self {
            assets,
            known: Mutex::default(),
            on_trial: false,
        }
    }

    pub fn on_trial(assets: Assets) -> Self {
        Self {
            on_trial: true,
            ..Self::new(assets)
        }
    }

    pub fn get(&self, name: &str, own: &IndexMap<String, ModelEntry>) -> Result<Arc<Model>, Error> {
        let listing = Listing::find(name, own)?;
        let mut known = self.known.lock();
        let slot = known.entry(self.assets.folder(&listing)).or_default();
        Ok(slot.upgrade().unwrap_or_else(|| {
            let assets = self.assets.clone();
            let on_trial = self.on_trial;
            let model = Arc::new(Model {
                listing,
                assets,
                on_trial,
                loaded: OnceLock::new(),
                last_failure: None.into(),
            });
            *slot = Arc::downgrade(&model);
            model
        }))
    }
}

impl Model {
    /// Whether it would be tried, judged without reading it.
    pub fn installed(&self) -> Result<(), Error> {
        let folder = self.assets.folder(&self.listing);
        let name = &self.listing.name;
        if !self.assets.holds(&self.listing) {
            return Err(Error(format!(
                "{name} is not installed; run `{}`",
                self.listing.pull_command()
            )));
        }
        let unproven = folder.join(FAILED).exists()
            || (self.listing.must_prove_itself && !folder.join(PASSED).exists());
        if unproven && !self.on_trial {
            return Err(Error(format!(
                "{name} has not passed its checks; run `decigate models verify {name}`"
            )));
        }
        Ok(())
    }

    /// As [`Self::installed`], and with every digest checked.
    pub fn intact(&self) -> Result<PathBuf, Error> {
        self.installed()?;
        self.assets.verified(&self.listing)
    }

    /// Remembers the result of `models verify`.
    pub fn record_checks(&self, passed: bool) -> Result<(), Error> {
        let folder = self.assets.folder(&self.listing);
        let (write, remove) = if passed {
            (PASSED, FAILED)
        } else {
            (FAILED, PASSED)
        };
        drop(std::fs::remove_file(folder.join(remove)));
        Ok(std::fs::write(folder.join(write), "")?)
    }

    /// Runs the parity cases that came with the model, and returns how many there were.
    pub async fn check_parity(
        self: &Arc<Self>,
        mut progress: impl FnMut(usize, usize) + Send + 'static,
    ) -> Result<usize, Error> {
        const CASES: &str = "parity-cases.json";
        let (Loaded::Encoder(encoder, workers), true) =
            (self.loaded().await?, self.listing.has(CASES))
        else {
            return Ok(0);
        };
        let encoder = encoder.clone();
        let cases = std::fs::read(self.assets.folder(&self.listing).join(CASES))?;
        let checked = workers
            .run("", move |session| {
                Ok(encoder.check_parity(session, &cases, &mut progress))
            })
            .await;
        checked
            .map_err(|reason| Error(reason.help().into()))?
            .map_err(Error)
    }

    /// Lends a sentence model to long work on token vectors.
    pub async fn lend<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut dyn gate::Encode) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let Loaded::Embedder(embedder) = self.loaded().await? else {
            return Err(Error("this is not a sentence model".into()));
        };
        embedder
            .lend(work)
            .await
            .map_err(|reason| Error(reason.help().into()))
    }

    pub fn pipeline(&self, long_documents: bool) -> String {
        let recipe = match self.listing.profile {
            _ if self.listing.name == MINILM => {
                format!("{} {}", minilm::VERSION, Embedder::recipe(long_documents))
            }
            ModelProfile::Embedding => Embedder::recipe(long_documents),
            profile => format!("{profile} {}", encoder::VERSION),
        };
        format!(
            "{} onnxruntime/{RUNTIME_VERSION} {recipe}",
            self.listing.digest()
        )
    }

    pub async fn answer(self: &Arc<Self>, _permit: Permit, ask: &Ask<'_>) -> Readings {
        let answering = async {
            match self.loaded().await {
                Err(_) => Readings::failed(ask, Reason::ModelMissing),
                Ok(Loaded::Embedder(embedder)) => embedder.answer(ask).await,
                Ok(Loaded::Encoder(encoder, workers)) => encode_each(encoder, workers, ask).await,
            }
        };
        tokio::time::timeout(ask.time_left, answering)
            .await
            .unwrap_or_else(|_| Readings::failed(ask, Reason::Overloaded))
    }

    pub async fn scan(
        self: &Arc<Self>,
        tenant: &str,
        gate: Arc<gate::Model>,
        pieces: Vec<String>,
        deadline: Instant,
    ) -> Findings {
        match self.loaded().await {
            Ok(Loaded::Embedder(embedder)) => embedder.scan(tenant, gate, pieces, deadline).await,
            _ => Findings::FAILED,
        }
    }

    /// Loads the model, if it is not in memory yet.
    pub async fn ready(self: &Arc<Self>) -> Result<(), Error> {
        self.loaded().await.map(drop)
    }

    async fn loaded(self: &Arc<Self>) -> Result<&Loaded, Error> {
        if self.loaded.get().is_none() {
            // In a task of its own, so that a request's deadline cannot abandon a load half way.
            let model = self.clone();
            tokio::spawn(async move { model.load_once().await })
                .await
                .map_err(|error| Error(error.to_string()))??;
        }
        self.loaded
            .get()
            .ok_or_else(|| Error("the model did not load".into()))
    }

    async fn load_once(self: Arc<Self>) -> Result<(), Error> {
        let mut last_failure = self.last_failure.lock().await;
        match &*last_failure {
            _ if self.loaded.get().is_some() => return Ok(()),
            Some((when, error)) if when.elapsed() < RETRY_LOAD => return Err(error.clone()),
            _ => {}
        }
        let model = self.clone();
        let loaded = tokio::task::spawn_blocking(move || model.load())
            .await
            .map_err(|error| Error(error.to_string()))?;
        loaded.map(|loaded| drop(self.loaded.set(loaded))).inspect_err(|error| {
            if self.assets.holds(&self.listing) && last_failure.as_ref().is_none_or(|(_, last)| last != error) {
                tracing::warn!(model = self.listing.name, %error, "a model could not be loaded");
            }
            *last_failure = Some((Instant::now(), error.clone()));
        })
    }

    fn load(&self) -> Result<Loaded, Error> {
        let folder = self.intact()?;
        runtime::start(&self.assets)?;
        let graph = folder.join("model.onnx");
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Each of these sessions holds its own copy of weights that may be large.
        let sessions = || {
            (0..cores.min(2))
                .map(|_| runtime::session(&graph))
                .collect::<Result<Vec<_>, _>>()
        };
        let read = |name: &str| {
            self.listing
                .has(name)
                .then(|| std::fs::read(folder.join(name)).ok())
                .flatten()
        };
        let profile = match self.listing.profile {
            ModelProfile::Embedding => {
                let copies = match self.listing.name.as_str() {
                    MINILM => minilm::copies(&std::fs::read(&graph)?, cores.min(16))?,
                    _ => sessions()?.into_iter().map(|whole| vec![whole]).collect(),
                };
                return Embedder::new(&read("tokenizer.json").unwrap_or_default(), copies)
                    .map(Loaded::Embedder);
            }
            ModelProfile::Julia => Profile::Julia,
            ModelProfile::Laya => Profile::Laya,
        };
        Ok(Loaded::Encoder(
            Arc::new(Encoder::new(profile, &read).map_err(Error)?),
            Workers::start(sessions()?)?,
        ))
    }
}

async fn encode_each(
    encoder: &Arc<Encoder>,
    workers: &Workers<Session>,
    ask: &Ask<'_>,
) -> Readings {
    let mut readings = Readings::default();
    let state = Arc::new(ask.state.clone());
    for asked in ask.questions {
        let encoder = encoder.clone();
        let state = state.clone();
        let question = asked.question.clone();
        let run = workers.run(ask.tenant, move |session| {
            let row = encoder.encode(&state, &question)?;
            Ok((encoder.run(session, &row)?, row.tokens()))
        });
        readings.each.push(run.await.map(|(probabilities, tokens)| {
            readings.usage.input_tokens += tokens as u64;
            Reading::scores(probabilities)
        }));
    }
    readings
}

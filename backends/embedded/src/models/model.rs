//! Models in memory. Each loads on first use, and is shared by every bundle that pins the same
//! files.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use decigate_backend_api::{Ask, Readings};
use decigate_policies::{Duty, ModelEntry, ModelProfile, Permit};
use decigate_rulepacks::gate::{self, Findings};
use decigate_sentence::minilm;
use decigate_specs::Reason;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::assets::Assets;
use super::catalogue::Listing;
use super::foreign::ForeignRuntime;
use super::loaded::{self, Loaded, encode_each};
use crate::error::Error;
use crate::runtime;

/// How long a failed load is believed. After that, files that were pulled meanwhile are noticed.
const RETRY_LOAD: Duration = Duration::from_secs(2);
const PASSED: &str = "checks-passed";
const FAILED: &str = "checks-failed";

pub struct Models {
    assets: Assets,
    known: Mutex<HashMap<PathBuf, Weak<Model>>>,
    /// Lets `models verify` load a model that is not yet ready.
    on_trial: bool,
    foreign: Option<Arc<ForeignRuntime>>,
}

pub struct Model {
    pub listing: Listing,
    assets: Assets,
    on_trial: bool,
    foreign: Option<Arc<ForeignRuntime>>,
    loaded: OnceLock<Loaded>,
    last_failure: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

impl Models {
    pub fn new(assets: Assets) -> Self {
        Self {
            assets,
            known: Mutex::default(),
            on_trial: false,
            foreign: None,
        }
    }

    pub fn on_trial(assets: Assets) -> Self {
        Self {
            on_trial: true,
            ..Self::new(assets)
        }
    }

    /// The models as a device has them: MiniLM on its runtime, and no other.
    pub fn on_device(assets: Assets, runtime: Arc<ForeignRuntime>) -> Self {
        Self {
            foreign: Some(runtime),
            ..Self::new(assets)
        }
    }

    pub fn get(&self, name: &str, own: &IndexMap<String, ModelEntry>) -> Result<Arc<Model>, Error> {
        let listing = Listing::find(name, own)?;
        let mut known = self.known.lock();
        let slot = known.entry(self.assets.folder(&listing)).or_default();
        if let Some(model) = slot.upgrade() {
            return Ok(model);
        }
        let model = Arc::new(Model {
            listing,
            assets: self.assets.clone(),
            on_trial: self.on_trial,
            foreign: self.foreign.clone(),
            loaded: OnceLock::new(),
            last_failure: None.into(),
        });
        *slot = Arc::downgrade(&model);
        Ok(model)
    }
}

impl Model {
    /// Whether it would be tried, judged without reading it.
    pub fn installed(&self) -> Result<(), Error> {
        let folder = self.assets.folder(&self.listing);
        let model = self.listing.name.clone();
        if self.foreign.is_some() && model != Duty::Safeguards.model() {
            return Err(Error::NotOnDevices { model });
        }
        if !self.assets.holds(&self.listing) {
            let fix = self.listing.pull_command();
            return Err(Error::NotInstalled { model, fix });
        }
        let unproven = folder.join(FAILED).exists()
            || (self.listing.must_prove_itself && !folder.join(PASSED).exists());
        if unproven && !self.on_trial {
            return Err(Error::Unproven { model });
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
        let Loaded::Encoder(encoder, workers) = self.loaded().await? else {
            return Ok(0);
        };
        if !self.listing.has(CASES) {
            return Ok(0);
        }
        let encoder = encoder.clone();
        let cases = std::fs::read(self.assets.folder(&self.listing).join(CASES))?;
        let checked = workers
            .run("", move |session| {
                Ok(encoder.check_parity(session, &cases, &mut progress))
            })
            .await;
        checked.map_err(Error::Refused)?
    }

    /// Lends a sentence model to long work on token vectors.
    pub async fn lend<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut dyn gate::Encode) -> T + Send + 'static,
    ) -> Result<T, Error> {
        let Loaded::Embedder(embedder) = self.loaded().await? else {
            return Err(Error::NotASentenceModel);
        };
        let lent = embedder.with_tokens("", None, work);
        lent.await.map_err(Error::Refused)
    }

    pub fn pipeline(&self, long_documents: bool) -> String {
        match &self.foreign {
            Some(runtime) if self.listing.name == Duty::Safeguards.model() => {
                let version = &runtime.introduction.version;
                minilm::pipeline(minilm::DEVICE_SHAPE, version, long_documents)
            }
            _ => loaded::pipeline(&self.listing, long_documents),
        }
    }

    pub async fn answer(self: &Arc<Self>, _permit: Permit, ask: &Ask<'_>) -> Readings {
        let deadline = deadline(ask.time_left);
        let answering = async {
            match self.loaded().await {
                Err(_) => Readings::failed(ask, Reason::ModelMissing),
                Ok(Loaded::Embedder(embedder)) => embedder.answer(ask, deadline).await,
                Ok(Loaded::Encoder(encoder, workers)) => encode_each(encoder, workers, ask).await,
                Ok(Loaded::Foreign(runtime)) => runtime.reader.answer(&**runtime, ask).await,
            }
        };
        tokio::time::timeout_at(deadline.into(), answering)
            .await
            .unwrap_or_else(|_| Readings::failed(ask, Reason::Overloaded))
    }

    /// The sentence embedding of each short passage, in order, as [`Self::answer`] would give it.
    pub async fn embed(
        self: &Arc<Self>,
        tenant: &str,
        passages: Vec<String>,
        time_left: Duration,
    ) -> Result<Vec<Arc<[f32]>>, Reason> {
        let deadline = deadline(time_left);
        let embedding = async {
            match self.loaded().await {
                Err(_) => Err(Reason::ModelMissing),
                Ok(Loaded::Embedder(embedder)) => {
                    embedder.passages(tenant, passages, deadline).await
                }
                Ok(Loaded::Foreign(runtime)) => runtime.reader.passages(&**runtime, passages).await,
                Ok(Loaded::Encoder(..)) => Err(Reason::Unsupported),
            }
        };
        tokio::time::timeout_at(deadline.into(), embedding)
            .await
            .unwrap_or(Err(Reason::Overloaded))
    }

    pub fn is_sentence_model(&self) -> bool {
        self.listing.profile == ModelProfile::Embedding
    }

    /// Whether it is known to read more than English. That goes by its files, not by its name.
    pub fn reads_other_languages(&self) -> bool {
        self.listing.other_languages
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

    pub(super) async fn loaded(self: &Arc<Self>) -> Result<&Loaded, Error> {
        if self.loaded.get().is_none() {
            // In a task of its own, so that a request's deadline cannot abandon a load half way.
            let model = self.clone();
            tokio::spawn(async move { model.load_once().await })
                .await
                .map_err(|_| Error::Interrupted)??;
        }
        self.loaded.get().ok_or(Error::Interrupted)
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
            .map_err(|_| Error::Interrupted)?;
        let error = match loaded {
            Ok(loaded) => {
                self.loaded.get_or_init(|| loaded);
                return Ok(());
            }
            Err(error) => error,
        };
        let is_news = last_failure.as_ref().is_none_or(|(_, last)| *last != error);
        if is_news && self.foreign.is_none() && self.assets.holds(&self.listing) {
            tracing::warn!(model = self.listing.name, %error, "a model could not be loaded");
        }
        *last_failure = Some((Instant::now(), error.clone()));
        Err(error)
    }

    fn load(&self) -> Result<Loaded, Error> {
        let folder = self.intact()?;
        if let Some(runtime) = &self.foreign {
            return Ok(Loaded::Foreign(runtime.clone()));
        }
        runtime::start(|| self.assets.verified_runtime())?;
        loaded::load(&self.listing, &folder)
    }
}

fn deadline(time_left: Duration) -> Instant {
    // A caller with no limit may pass more time than an instant can hold.
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    Instant::now() + time_left.min(YEAR)
}

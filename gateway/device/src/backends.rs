//! A bundle's backends on a device. MiniLM runs; any other is never ready, so nothing is sent.

use std::sync::Arc;
use std::time::Duration;

use decigate_backend_api::{Ask, Authority, Backends, NotReady, Pipelines, Readings};
use decigate_policies::{Backend, BackendKind, Duty, Rulebook};
use decigate_rulepacks::gate::{self, Findings};
use decigate_sentence::{Graph, minilm};
use decigate_specs::Reason;

use crate::model::{Model, Runtime};
use crate::platform::Platform;

/// One request has the processor to itself, but that may be a slow one.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct OnDevice<P, R> {
    platform: Arc<P>,
    model: Option<Model<R>>,
    pipelines: Pipelines,
    embedded: Vec<String>,
}

/// The runtime, for as long as one request may take.
struct Timed<'a, P, R> {
    platform: &'a P,
    runtime: &'a R,
    deadline: Duration,
}

impl<P: Platform, R: Runtime> OnDevice<P, R> {
    pub fn new(platform: Arc<P>, book: &Rulebook, model: Option<Model<R>>) -> Self {
        let mut pipelines = Pipelines::default();
        let mut embedded = Vec::new();
        for backend in book.backends.values() {
            if backend.kind != BackendKind::Onnx {
                continue;
            }
            embedded.push(backend.name.clone());
            if let Some(model) = &model
                && backend.model == Duty::Safeguards.model()
            {
                let version = model.runtime.version();
                pipelines.add(&backend.name, |long| {
                    minilm::pipeline(minilm::DEVICE_SHAPE, version, long)
                });
            }
        }
        Self {
            platform,
            model,
            pipelines,
            embedded,
        }
    }

    fn runs(&self, backend: &str) -> bool {
        self.pipelines.of(backend, false).is_some()
    }

    fn timed<'a>(&'a self, model: &'a Model<R>, time_left: Duration) -> Timed<'a, P, R> {
        Timed {
            platform: &self.platform,
            runtime: &model.runtime,
            deadline: self.platform.uptime().saturating_add(time_left),
        }
    }
}

impl<P: Platform, R: Runtime> Backends for OnDevice<P, R> {
    fn patience(&self) -> Duration {
        PATIENCE
    }

    fn pipelines(&self) -> &Pipelines {
        &self.pipelines
    }

    async fn ready(&self, backend: &str) -> Result<(), NotReady> {
        if self.runs(backend) {
            return Ok(());
        }
        let reason = if self.embedded.iter().any(|name| name == backend) {
            Reason::ModelMissing
        } else {
            Reason::BackendUnavailable
        };
        let fix = "a device runs only minilm, from the files of `decigate device files`".into();
        Err(NotReady { reason, fix })
    }

    async fn ask(
        &self,
        backend: &Backend,
        ask: &Ask<'_>,
        authority: &mut impl Authority,
    ) -> Readings {
        let Some(model) = self.model.as_ref().filter(|_| self.runs(&backend.name)) else {
            return Readings::failed(ask, Reason::BackendUnavailable);
        };
        if authority.permit().is_none() {
            return Readings::failed(ask, Reason::NoEligibleBackend);
        }
        let graph = self.timed(model, ask.time_left);
        let readings = model.reader.answer(&graph, ask).await;
        authority.attempted(None, readings.failure());
        readings
    }

    async fn embed(
        &self,
        duty: Duty,
        _tenant: &str,
        passages: Vec<String>,
        time_left: Duration,
    ) -> Result<Vec<Arc<[f32]>>, Reason> {
        let Some(model) = self.model.as_ref().filter(|_| duty != Duty::OtherLanguages) else {
            return Err(Reason::ModelMissing);
        };
        let graph = self.timed(model, time_left);
        model.reader.passages(&graph, passages).await
    }

    /// The gate's model only ever clears the way to a hosted backend, and a device has none.
    async fn run_gate(
        &self,
        _: &str,
        _: Arc<gate::Model>,
        _: Vec<String>,
        _: Duration,
    ) -> Findings {
        Findings::FAILED
    }
}

impl<P: Platform, R: Runtime> Graph for Timed<'_, P, R> {
    async fn run(&self, ids: &[u32]) -> Result<Vec<Vec<f32>>, Reason> {
        if self.platform.uptime() > self.deadline {
            return Err(Reason::Overloaded);
        }
        self.runtime.run(ids).await
    }
}

//! What a serving gateway does for its backends: it starts their sidecars, and runs self-tests at
//! start and whenever a model changes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use decigate_backend_api::{Backends, selftest};
use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::record::Event;
use decigate_engine::sign_in;
use decigate_engine::trial::{Trial, TrialError};
use decigate_policies::Backend;
use decigate_remote::sidecar::Sidecars;
use decigate_specs::Reason;

use crate::Snapshot;
use crate::gateway::Gateway;

/// The name that records give to the gateway's own tests.
const ACTOR: &str = "gateway";
const LOOK_EVERY: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// What a self-test speaks for.
#[derive(PartialEq, Eq)]
struct Model {
    pipeline: String,
    /// Of its sidecar, if it has one.
    launch: Option<u64>,
}

struct Attempt {
    model: Model,
    /// If the test gave no verdict: when it ended, and how long to wait before the next.
    retry: Option<(Instant, Duration)>,
}

/// Why a test gave no verdict.
#[derive(Debug, thiserror::Error)]
enum NoVerdict {
    #[error(transparent)]
    Trial(#[from] TrialError),
    #[error("it could not be asked: {0}")]
    Unreached(Reason),
    #[error("its result could not be recorded")]
    Unrecorded,
}

impl Gateway {
    pub(crate) fn start_supervising(self: &Arc<Self>, sidecars: &Sidecars) {
        sidecars.begin_serving();
        tokio::spawn(supervise(Arc::downgrade(self)));
    }
}

async fn supervise(gateway: Weak<Gateway>) {
    let mut attempts = HashMap::new();
    while let Some(gateway) = gateway.upgrade() {
        look_after(gateway, &mut attempts).await;
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

async fn look_after(gateway: Arc<Gateway>, attempts: &mut HashMap<String, Attempt>) {
    let snapshot = gateway.snapshot();
    let backends = &snapshot.rules.book.backends;
    for backend in backends.values() {
        if let Some(launch) = &backend.sidecar
            && launch.idle_seconds.is_none()
            && let Some(sidecar) = snapshot.backends.sidecar(&backend.name)
        {
            sidecar.want();
        }
    }
    for backend in backends.values() {
        let Some(model) = to_test(&snapshot, backend) else {
            continue;
        };
        let earlier = attempts.get(&backend.name);
        let next_wait = match earlier.filter(|earlier| earlier.model == model) {
            None => FIRST_RETRY,
            Some(earlier) => match earlier.retry {
                Some((ended, wait)) if ended.elapsed() >= wait => LONGEST_RETRY.min(wait * 2),
                _ => continue,
            },
        };
        let mut retry = None;
        if let Err(cause) = Box::pin(test(&gateway, &snapshot, backend)).await {
            tracing::warn!(backend = backend.name, %cause, "a self-test will be tried again");
            retry = Some((Instant::now(), next_wait));
        } else if let Some(sidecar) = snapshot.backends.sidecar(&backend.name)
            && let Some(launch) = model.launch
        {
            sidecar.note_tested(launch);
        }
        attempts.insert(backend.name.clone(), Attempt { model, retry });
    }
}

/// `None` for a backend that is not tested at start, and for a sidecar that is not running.
fn to_test(snapshot: &Snapshot, backend: &Backend) -> Option<Model> {
    if !backend.tests_at_start() {
        return None;
    }
    let fleet = &snapshot.backends;
    let launch = match fleet.sidecar(&backend.name) {
        Some(sidecar) => Some(sidecar.launch()?),
        None => None,
    };
    Some(Model {
        pipeline: fleet.pipelines().of(&backend.name, false)?.into(),
        launch,
    })
}

/// Runs the test and records its verdict, as `decigate backends test` does.
async fn test(
    gateway: &Gateway,
    snapshot: &Arc<Snapshot>,
    backend: &Arc<Backend>,
) -> Result<(), NoVerdict> {
    let trial = Trial {
        engine: &gateway.engine,
        principal: &sign_in::locally(),
        snapshot: snapshot.clone(),
        surface: ACTOR,
    };
    let checks = trial.test_under_grant(backend, ACTOR).await?;
    for check in &checks {
        // These say nothing of the model.
        if let Some(
            reason @ (Reason::BackendUnavailable | Reason::NoEligibleBackend | Reason::Overloaded),
        ) = check.failure
        {
            return Err(NoVerdict::Unreached(reason));
        }
    }
    let passed = selftest::passed(&checks);
    let event = Event::BackendTested {
        actor: ACTOR.into(),
        backend: backend.name.clone(),
        passed,
    };
    let committed = gateway.log.commit(DEPLOYMENT_CHAIN, &event).await;
    committed.map_err(|_| NoVerdict::Unrecorded)?;
    if passed {
        tracing::info!(backend = backend.name, "a backend passed its self-test");
    } else {
        tracing::error!(
            backend = backend.name,
            "a backend failed its self-test, and gets no traffic; see `decigate backends test`"
        );
    }
    Ok(())
}

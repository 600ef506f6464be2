//! The world as the engine sees it on a server: the audit log, the clock, limits and new bundles.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use decigate_backend_api::StillHolds;
use decigate_chain::record::{Decision, Event};
use decigate_chain::{CommitError, Controls, Receipt, Recorder};
use decigate_engine::bundle::VerifiedBundle;
use decigate_engine::{Admission, Chance, Clock, ControlFeed, Host, Refusal, Token, Tokens};
use decigate_policies::Caller;
use decigate_specs::Outcome;
use decigate_store::Log;
use jiff::Timestamp;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::TaskTracker;

use crate::admission::Limits;
use crate::bundles::Bundles;
use crate::deployment::Deployment;
use crate::escalations::Escalations;
use crate::fleet::Fleet;
use crate::journal::Copier;
use crate::outbox;
use crate::tokens::KeySets;

/// A disk that hangs must not hold an escalation up for longer than this.
const OUTBOX_WAIT: Duration = Duration::from_millis(500);

pub struct NativeHost {
    deployment: Deployment,
    log: Log,
    bundles: Arc<Bundles>,
    escalations: Arc<Escalations>,
    tasks: TaskTracker,
    limits: Limits,
    pub(crate) key_sets: KeySets,
    started: Instant,
    /// For the embedding host's own journal, if it has given one.
    pub(crate) copier: OnceLock<Arc<Copier>>,
}

impl NativeHost {
    pub(crate) fn new(
        deployment: Deployment,
        log: Log,
        bundles: Arc<Bundles>,
        escalations: Arc<Escalations>,
        tasks: TaskTracker,
    ) -> Self {
        Self {
            deployment,
            log,
            bundles,
            escalations,
            tasks,
            limits: Limits::default(),
            key_sets: KeySets::new(),
            started: Instant::now(),
            copier: OnceLock::new(),
        }
    }
}

impl Host for NativeHost {
    type Backends = Fleet;
}

impl Recorder for NativeHost {
    async fn commit(&self, chain: &str, event: &Event) -> Result<Receipt, CommitError> {
        let committed = self.log.commit(chain, event).await;
        let receipt = committed.map_err(|error| CommitError { code: error.code() })?;
        let Some(copier) = self.copier.get() else {
            return Ok(receipt);
        };
        // An escalation is safe in the store, and is copied later.
        let is_escalation = match event {
            Event::Decision(decision) => decision.outcome == Some(Outcome::Escalate),
            _ => false,
        };
        if is_escalation || Box::pin(copier.has_in_time(receipt.chain(), receipt.head().seq)).await
        {
            return Ok(receipt);
        }
        Err(CommitError {
            code: "audit_unavailable",
        })
    }

    async fn keep_for_later(&self, chain: &str, mut escalation: Decision) {
        if let Some(concern) = &mut escalation.escalation {
            // It is shaped like a record's id, at a position that no record has.
            concern.provisional_id = Some(format!("{chain}-0-{:016x}", fastrand::u64(..)));
        }
        self.escalations.raised_unrecorded(chain, &escalation);
        let deployment = self.deployment.clone();
        let chain = chain.to_owned();
        let writing = self
            .tasks
            .spawn_blocking(move || outbox::hold(&deployment, chain, escalation));
        drop(tokio::time::timeout(OUTBOX_WAIT, writing).await);
    }
}

impl Clock for NativeHost {
    fn now(&self) -> Timestamp {
        self.log.clock().now()
    }

    fn uptime(&self) -> Duration {
        self.started.elapsed()
    }
}

impl ControlFeed for NativeHost {
    fn controls(&self) -> Arc<Controls> {
        Arc::clone(&self.log.controls())
    }

    fn watch(
        &self,
        holds: impl Fn(&Controls, Timestamp) -> bool + Send + Sync + 'static,
    ) -> StillHolds {
        let log = self.log.clone();
        let bundles = self.bundles.clone();
        // The file is looked at first: by the time that it counts as read, the controls show it.
        Arc::new(move || !bundles.file_has_changed() && holds(&log.controls(), log.clock().now()))
    }

    async fn adopt_newest_bundle(&self) {
        // A task of its own, so that a large request cannot hold up everyone who waits for this.
        let bundles = self.bundles.clone();
        drop(tokio::spawn(async move { bundles.refresh().await }).await);
    }
}

impl Chance for NativeHost {
    fn draw(&self, probability: f64) -> bool {
        fastrand::f64() < probability
    }
}

impl Admission for NativeHost {
    type Admitted = OwnedSemaphorePermit;

    fn admit(&self, caller: &Caller) -> Result<Self::Admitted, Refusal> {
        self.limits.admit(caller)
    }
}

impl Tokens for NativeHost {
    fn verify_token(&self, bundle: &VerifiedBundle, token: &str) -> Option<Token> {
        self.key_sets.verify(bundle, token, self.now())
    }
}

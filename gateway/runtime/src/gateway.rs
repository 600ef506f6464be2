//! A running gateway: the engine, on this machine's store and backends.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use decigate_backend_api::Backends;
use decigate_embedded::{Assets, ForeignRuntime, Models};
use decigate_engine::bundle::Rules;
use decigate_engine::sign_in::{self, key_hash};
use decigate_engine::{
    Decided, Engine, ErrorType, Principal, Refusal, Reply, Session, Snapshot, Submission,
};
use decigate_specs::Outcome;
use decigate_store::Log;
use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use crate::anchoring::Anchoring;
use crate::bundles::Bundles;
use crate::deployment::Deployment;
use crate::drift::Monitors;
use crate::error::Error;
use crate::escalations::Escalations;
use crate::fleet::Fleet;
use crate::history::PastRules;
use crate::host::NativeHost;
use crate::journal::{Copier, Journal};
use crate::lanes::Lanes;
use crate::listener::{Listener, Listening};
use crate::metrics::Metrics;
use crate::strangers::Strangers;
use crate::stream_table::Streams;
use crate::telemetry::Tracing;
use crate::upkeep::Upkeep;
use crate::weight::Weight;

/// Shadow calls under way. Past this they are skipped, never queued.
const SHADOW_CALLS: usize = 64;
const LOOK_AT_KEY_SETS_EVERY: Duration = Duration::from_secs(1);

/// Open one with [`Gateway::open`], then call [`Gateway::decide`].
pub struct Gateway {
    pub deployment: Deployment,
    pub log: Log,
    pub engine: Engine<NativeHost>,
    pub escalations: Arc<Escalations>,
    pub monitors: Monitors,
    pub lanes: Lanes,
    pub anchoring: Anchoring,
    /// Work that a graceful stop waits for.
    pub tasks: TaskTracker,
    bundles: Arc<Bundles>,
    past_rules: PastRules,
    strangers: Arc<Strangers>,
    metrics: Metrics,
    pub(crate) streams: Streams,
    tracing: OnceLock<Tracing>,
    shadow_calls: Arc<Semaphore>,
    /// The hash of a sidecar's launch token, and who it stands for.
    launch_token: OnceLock<(String, Principal)>,
}

impl Gateway {
    /// Verifies `bundle.signed`, opens the audit store, and puts the bundle in force.
    pub async fn open(deployment: Deployment) -> Result<Arc<Self>, Error> {
        let log = deployment.log().await?;
        let bundles = Bundles::open(&deployment, &log).await?;
        Self::assemble(deployment, log, bundles)
    }

    /// A gateway that can record nothing, and so answers nothing. It still delivers escalations.
    pub fn without_store(deployment: Deployment) -> Result<Arc<Self>, Error> {
        let log = Log::unavailable(deployment.store_location()?, deployment.notary()?);
        let bundles = Bundles::open_unrecorded(&deployment, &log)?;
        Self::assemble(deployment, log, bundles)
    }

    fn assemble(deployment: Deployment, log: Log, bundles: Bundles) -> Result<Arc<Self>, Error> {
        let bundles = Arc::new(bundles);
        let tasks = TaskTracker::new();
        let in_force = bundles.in_force.clone();
        let escalations = Arc::new(Escalations::new(deployment.clone(), log.clone(), in_force));
        let host = NativeHost::new(
            deployment.clone(),
            log.clone(),
            bundles.clone(),
            escalations.clone(),
            tasks.clone(),
        );
        Ok(Arc::new(Self {
            engine: Engine::new(host, deployment.digest_key()?, bundles.in_force.clone()),
            escalations,
            monitors: Monitors::default(),
            lanes: Lanes::new(),
            anchoring: Anchoring::new(log.clone(), bundles.clone()),
            past_rules: PastRules::new(),
            strangers: Arc::new(Strangers::new(log.clock().now())),
            metrics: Metrics::new(bundles.rejected.clone()),
            streams: Streams::default(),
            tracing: OnceLock::new(),
            shadow_calls: Arc::new(Semaphore::new(SHADOW_CALLS)),
            launch_token: OnceLock::new(),
            deployment,
            log,
            tasks,
            bundles,
        }))
    }

    /// Loads models, and starts following new bundles and keeping the log. Call it once in a
    /// long-running process.
    pub async fn start_upkeep(self: &Arc<Self>) {
        self.escalations.start();
        tokio::spawn(self.clone().follow_key_sets());
        self.start_supervising(self.bundles.sidecars());
        let upkeep = Upkeep {
            deployment: self.deployment.clone(),
            log: self.log.clone(),
            bundles: self.bundles.clone(),
            strangers: self.strangers.clone(),
        };
        upkeep.start().await;
        self.anchoring.start();
    }

    /// From now on, answers also wait for the host's own journal. It gets the records so far too.
    /// A gateway keeps the first journal that it is given.
    pub fn keep_journal(&self, journal: impl Journal + 'static) {
        self.engine.host.copier.get_or_init(|| {
            let copier = Arc::new(Copier::new(self.log.clone(), Box::new(journal)));
            tokio::spawn(copier.clone().keep_level());
            copier
        });
    }

    /// Starts exporting traces, if `decigate.toml` names a collector.
    pub fn start_tracing(&self) -> Result<(), Error> {
        if let Some(endpoint) = self.deployment.settings.telemetry.otlp_endpoint.clone() {
            let tracing = Tracing::start(endpoint, &self.snapshot().rules.book.site)?;
            self.tracing.get_or_init(|| tracing);
        }
        Ok(())
    }

    /// Waits for decisions whose callers have hung up, and for shadow traffic, and then writes out
    /// what is still only counted. It also tries once to send the notices that it owes.
    pub async fn finish(&self) {
        self.streams.stop();
        self.tasks.close();
        self.tasks.wait().await;
        self.escalations.finish().await;
        self.strangers.record(&self.log).await;
        self.anchoring.finish().await;
        if let Some(copier) = self.engine.host.copier.get() {
            copier.copy_all().await;
        }
        if let Some(tracing) = self.tracing.get() {
            tracing.flush().await;
        }
    }

    /// Await this before [`Self::identify`], so that the first token after a provider rotates its
    /// keys is accepted. For an API key, or a token whose key is known, it returns at once.
    pub async fn fetch_keys_for(&self, credential: Option<&str>) {
        if let Some(token) = credential.filter(|credential| credential.contains('.')) {
            let rules = self.snapshot().rules.clone();
            let key_sets = &self.engine.host.key_sets;
            key_sets.fetch_for(&rules, token.trim(), self.now()).await;
        }
    }

    async fn follow_key_sets(self: Arc<Self>) {
        loop {
            let rules = self.snapshot().rules.clone();
            self.engine.host.key_sets.refresh(&rules, self.now()).await;
            tokio::time::sleep(LOOK_AT_KEY_SETS_EVERY).await;
        }
    }

    /// Whose `credential` this is: what follows `Bearer`. A key that has been suspended or removed,
    /// or has expired, is identified too, so that [`Self::decide`] can scan and record its request
    /// as it refuses it.
    pub fn identify(&self, credential: Option<&str>) -> Result<Principal, Refusal> {
        let Some(credential) = credential
            .map(str::trim)
            .filter(|credential| !credential.is_empty())
        else {
            let message = "send `Authorization: Bearer KEY`; `decigate caller add` makes a key";
            return Err(self.turn_away(Refusal::new(ErrorType::MissingKey, message)));
        };
        if let Some((hash, principal)) = self.launch_token.get()
            && *hash == key_hash(credential)
        {
            return Ok(principal.clone());
        }
        sign_in::identify(&self.engine, credential).map_err(|refusal| self.turn_away(refusal))
    }

    /// As [`Self::identify`], but only for a credential that is valid now.
    pub fn authenticate(&self, credential: Option<&str>) -> Result<Principal, Refusal> {
        let principal = self.identify(credential)?;
        self.session(&principal)?;
        Ok(principal)
    }

    /// What the principal may do at this moment.
    pub fn session(&self, principal: &Principal) -> Result<Session<Fleet>, Refusal> {
        sign_in::session(&self.engine, principal).map_err(|refusal| self.turn_away(refusal))
    }

    /// Lets a sidecar's parent sign in with a token of its own making.
    pub fn accept_launch_token(&self, token: &str, principal: Principal) {
        self.launch_token
            .get_or_init(|| (key_hash(token), principal));
    }

    /// Lets [`Self::identify`] know the keys of past bundles. [`Self::start_upkeep`] does it too.
    pub async fn recall_former_keys(&self) -> Result<(), Error> {
        self.bundles.recall_former_keys().await
    }

    /// Decides, records, and only then releases. A caller who hangs up does not cancel the record.
    pub async fn decide(self: &Arc<Self>, submission: Submission) -> Reply {
        self.decide_while(submission, Listening::default()).await
    }

    /// As [`Self::decide`], with a trace's parent or a stream's early events. It starts at once.
    // Not an `async fn`, whose body, and so the whole engine, each calling crate would compile.
    pub fn decide_while(
        self: &Arc<Self>,
        submission: Submission,
        listening: Listening,
    ) -> impl Future<Output = Reply> + use<> {
        let gateway = self.clone();
        let deciding = self.tasks.spawn(async move {
            let principal = submission.principal.clone();
            let weight = Weight::of(&submission.task, &gateway.snapshot().rules);
            let work = Box::pin(gateway.run_engine(submission, listening, weight));
            gateway
                .lanes
                .run(principal.tenant(), weight.total(), work)
                .await
        });
        async { deciding.await.unwrap_or_else(|_| Reply::lost()) }
    }

    async fn run_engine(
        self: &Arc<Self>,
        submission: Submission,
        listening: Listening,
        weight: Weight,
    ) -> Reply {
        let started = Instant::now();
        let tracing = self
            .tracing
            .get()
            .filter(|_| !self.log.controls().egress_stopped);
        let traceparent = listening.traceparent.as_deref();
        let listener = Listener {
            metrics: &self.metrics,
            trace: tracing
                .and_then(|tracing| tracing.trace(&self.snapshot().rules.book.site, traceparent)),
            early: listening.early,
            told_route: false.into(),
        };
        let Decided { reply, shadow } =
            decigate_engine::decide(&self.engine, &submission, &listener).await;
        self.announce(submission.principal.tenant(), &reply, started);
        if let Some(trace) = &listener.trace {
            trace.finish(&reply);
        }
        if let Some(shadow) = shadow
            && let Ok(slot) = self.shadow_calls.clone().try_acquire_owned()
        {
            let gateway = self.clone();
            self.tasks.spawn(async move {
                let Submission {
                    principal,
                    surface,
                    task,
                } = &submission;
                let work = shadow.run(&gateway.engine, principal, surface, task);
                gateway
                    .lanes
                    .run(principal.tenant(), weight.total(), work)
                    .await;
                drop(slot);
            });
        }
        reply
    }

    /// Counts a reply, and tells people at once if it escalates.
    pub(crate) fn announce(&self, tenant: &str, reply: &Reply, started: Instant) {
        self.metrics.decided(reply, started.elapsed());
        if reply.outcome == Some(Outcome::Escalate) {
            self.escalations.raised(tenant, reply);
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot<Fleet>> {
        self.engine.snapshot()
    }

    /// Working rules for fitting and evaluating. Nothing judged under them is released.
    pub fn draft(&self, rules: Rules) -> Result<Arc<Snapshot<Fleet>>, Error> {
        self.bundles.draft(rules).map(Arc::new)
    }

    /// As [`Self::draft`], with the model on a device's runtime, which `command` runs. Gives the
    /// runtime's name too.
    pub fn draft_for_device(
        &self,
        mut rules: Rules,
        command: &[OsString],
    ) -> Result<(Arc<Snapshot<Fleet>>, String), Error> {
        let assets = Assets::locate()?;
        let runtime = Arc::new(ForeignRuntime::start(command, &assets)?);
        let name = runtime.introduction.name.clone();
        let fleet = Fleet::on_device(&rules.book, &Models::on_device(assets, runtime))?;
        rules.use_calibrations_for(fleet.pipelines());
        let draft = Snapshot::draft(self.snapshot().signed.clone(), Arc::new(rules), fleet);
        Ok((Arc::new(draft), name))
    }

    /// Puts a newly signed bundle in force now, as upkeep would within moments.
    pub async fn reload(&self) {
        self.bundles.refresh().await;
    }

    /// The rules that were in force for a bundle digest in a record.
    pub async fn rules_of_the_day(&self, digest: &str) -> Result<Arc<Rules>, Error> {
        let current = self.snapshot();
        if current.signed.digest == digest {
            return Ok(current.rules.clone());
        }
        self.past_rules
            .get(&self.log, digest, &current.signed.trust)
            .await
    }

    pub fn now(&self) -> Timestamp {
        self.log.clock().now()
    }

    /// In OpenMetrics' text form.
    pub fn metrics(&self) -> String {
        self.metrics.text(
            &self.snapshot(),
            &self.log,
            &self.escalations,
            &self.anchoring,
        )
    }

    fn turn_away(&self, refusal: Refusal) -> Refusal {
        self.strangers.count_one();
        self.metrics.refused(refusal.error_type);
        refusal
    }
}

//! A running gateway: its log, and the bundle in force.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use arc_swap::ArcSwap;
use decigate_audit::record::Event;
use decigate_audit::{Controls, DEPLOYMENT_CHAIN, DigestKey, Log};
use decigate_backends::Fleet;
use decigate_backends::models::{Assets, Models};
use decigate_specs::Locality;
use jiff::Timestamp;
use tokio_util::task::TaskTracker;

use crate::auth::Doorkeeper;
use crate::bundle::{Rules, VerifiedBundle};
use crate::deployment::{SIGNED, require_allowed};
use crate::feedback::Monitors;
use crate::metrics::Metrics;
use crate::pipeline::{Admission, SpecFindings};
use crate::telemetry::Tracing;
use crate::{Deployment, files};

/// Open one with [`Gateway::open`], then call [`Gateway::decide`].
pub struct Gateway {
    pub deployment: Deployment,
    pub log: Log,
    pub(crate) digests: DigestKey,
    pub(crate) admission: Admission,
    pub(crate) doorkeeper: Doorkeeper,
    pub(crate) monitors: Monitors,
    /// The older bundle that was last asked for.
    pub(crate) past_bundle: tokio::sync::Mutex<Option<VerifiedBundle>>,
    pub(crate) metrics: Metrics,
    pub(crate) tracing: OnceLock<Tracing>,
    /// Work that a graceful stop waits for.
    pub(crate) tasks: TaskTracker,
    models: Models,
    live: ArcSwap<Snapshot>,
}

/// One bundle and its backends. A decision takes one snapshot and uses no other.
pub struct Snapshot {
    pub signed: Arc<VerifiedBundle>,
    /// The signed rules; or, in a draft, the working ones.
    pub rules: Arc<Rules>,
    pub fleet: Fleet,
    /// A draft whose rules differ from the signed ones in more than calibration.
    pub(crate) unsigned: bool,
    /// A newer bundle or trust root is in force and cannot be used here, so this one counts as expired.
    pub(crate) superseded: AtomicBool,
    pub(crate) spec_findings: HashMap<String, SpecFindings>,
}

impl Gateway {
    /// Verifies `bundle.signed`, opens the audit store, and puts the bundle in force.
    pub async fn open(deployment: Deployment) -> Result<Arc<Self>> {
        let log = deployment.log().await?;
        let signed = files::read(&deployment.path(SIGNED))?;
        let models = Models::new(Assets::locate()?);
        let snapshot = admit(&deployment, &log, &models, &signed).await?;
        activate(&log, &snapshot.signed, &signed).await?;
        Self::assemble(deployment, log, models, snapshot)
    }

    /// A gateway that can record nothing, and so answers nothing. It still delivers escalations.
    pub(crate) fn without_store(deployment: Deployment) -> Result<Arc<Self>> {
        let signed = Arc::new(deployment.signed_bundle()?);
        let models = Models::new(Assets::locate()?);
        let snapshot = Snapshot::new(signed.rules.clone(), signed, &deployment, &models)?;
        let log = Log::unavailable(deployment.store_location()?, deployment.notary()?);
        Self::assemble(deployment, log, models, snapshot)
    }

    fn assemble(
        deployment: Deployment,
        log: Log,
        models: Models,
        snapshot: Snapshot,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            digests: deployment.digest_key()?,
            deployment,
            log,
            admission: Admission::default(),
            doorkeeper: Doorkeeper::default(),
            monitors: Monitors::default(),
            past_bundle: None.into(),
            metrics: Metrics::new(),
            tracing: OnceLock::new(),
            tasks: TaskTracker::new(),
            models,
            live: ArcSwap::from_pointee(snapshot),
        }))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.live.load_full()
    }

    pub fn now(&self) -> Timestamp {
        self.log.clock().now()
    }

    /// Working rules for `calibrate` and `eval`. Nothing judged under them is released as a decision.
    pub(crate) fn draft(&self, rules: Rules) -> Result<Arc<Snapshot>> {
        Snapshot::new(
            Arc::new(rules),
            self.snapshot().signed.clone(),
            &self.deployment,
            &self.models,
        )
        .map(Arc::new)
    }

    /// Swaps in a new bundle. Decisions under way finish under the old one, which stays in force on any error.
    pub(crate) async fn adopt(&self, signed: &[u8]) -> Result<Arc<Snapshot>> {
        let snapshot = Arc::new(admit(&self.deployment, &self.log, &self.models, signed).await?);
        snapshot.warm_up().await;
        // Another process may have activated it first, and set only its own clock right.
        if snapshot.signed.digest != self.snapshot().signed.digest {
            self.log.clock().confirm(snapshot.signed.manifest.issued);
        }
        activate(&self.log, &snapshot.signed, signed).await?;
        self.live.store(snapshot.clone());
        Ok(snapshot)
    }

    /// Waits for shadow traffic and for decisions whose callers have hung up.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Snapshot {
    fn new(
        rules: Arc<Rules>,
        signed: Arc<VerifiedBundle>,
        deployment: &Deployment,
        models: &Models,
    ) -> Result<Self> {
        let governs = |(path, _): &(&String, &Vec<u8>)| !path.starts_with("calibration/");
        Ok(Self {
            fleet: Fleet::new(&rules.book, &rules.files, deployment.dir(), models)?,
            unsigned: !rules.files.iter().filter(governs).eq(signed
                .rules
                .files
                .iter()
                .filter(governs)),
            superseded: AtomicBool::new(false),
            spec_findings: rules
                .book
                .specs
                .keys()
                .map(|id| (id.clone(), SpecFindings::default()))
                .collect(),
            signed,
            rules,
        })
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        now >= self.signed.manifest.expires
            || self.superseded.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Loads the models that calibrations and the gate need. Others load on first use, and cost no memory until then.
    pub(crate) async fn warm_up(&self) {
        let book = &self.rules.book;
        let routes = self
            .rules
            .all_artifacts()
            .flat_map(|artifact| artifact.questions.values())
            .flat_map(|calibrated| &calibrated.route);
        let gated = book
            .backends
            .values()
            .any(|backend| backend.locality() == Locality::Hosted)
            .then_some("minilm");
        let remote = book
            .backends
            .values()
            .filter(|backend| !backend.in_process())
            .map(|backend| backend.name.as_str());
        let needed: std::collections::BTreeSet<_> = routes
            .map(|stage| stage.backend.as_str())
            .chain(gated)
            .chain(remote)
            .collect();
        for backend in needed {
            if let Err(not_ready) = self.fleet.ready(backend).await {
                tracing::warn!(backend, fix = not_ready.fix, "a backend is not ready");
            }
        }
    }
}

/// Checks a `bundle.signed` against the trust root and against what the store remembers. A refusal is recorded.
async fn admit(
    deployment: &Deployment,
    log: &Log,
    models: &Models,
    signed: &[u8],
) -> Result<Snapshot> {
    let bytes = signed.to_vec();
    let home = deployment.clone();
    let verified =
        tokio::task::spawn_blocking(move || VerifiedBundle::open(&bytes, home.trust()?)).await?;
    let admitted = verified.map(Arc::new).and_then(|bundle| {
        ensure!(
            bundle.trust.deployment() == log.notary().deployment(),
            "trust.json now belongs to another deployment; put this one's back"
        );
        require_newest(&bundle, &log.controls())?;
        require_allowed(log.location(), &bundle)?;
        Snapshot::new(bundle.rules.clone(), bundle, deployment, models)
    });
    if let Err(error) = &admitted {
        let cause = format!("{error:#}").chars().take(1000).collect();
        // The bundle is refused whether or not this can be recorded.
        drop(
            log.commit(
                DEPLOYMENT_CHAIN,
                &Event::BundleRejected {
                    file: blake3::hash(signed).to_string(),
                    cause,
                },
            )
            .await,
        );
    }
    admitted
}

pub(crate) fn require_newest(bundle: &VerifiedBundle, controls: &Controls) -> Result<()> {
    let version = bundle.manifest.version;
    let highest = controls.bundle_version;
    const FIX: &str = "put the newest bundle.signed back, or run `decigate bundle sign`";
    ensure!(
        version >= highest,
        "the bundle is version {version}, older than version {highest}, which has been in force; {FIX}"
    );
    ensure!(
        version > highest || bundle.digest == controls.bundle,
        "another bundle of version {version} has been in force; {FIX}"
    );
    let rolled_back = controls
        .root
        .as_ref()
        .is_some_and(|root| bundle.trust.as_of(root).is_none());
    ensure!(
        !rolled_back,
        "trust.json is older than one that has been in force; put the newest back"
    );
    Ok(())
}

async fn activate(log: &Log, bundle: &VerifiedBundle, signed: &[u8]) -> Result<()> {
    let controls = Arc::clone(&log.controls());
    let root = bundle.trust.digest();
    if controls.bundle != bundle.digest {
        log.clock().confirm(bundle.manifest.issued);
    } else if controls.root.as_ref() == Some(&root) {
        return Ok(());
    }
    log.reader()
        .await?
        .keep_bundle(&bundle.digest, signed)
        .await?;
    let version = bundle.manifest.version;
    let expires = bundle.manifest.expires;
    let event = Event::BundleActivated {
        bundle: bundle.digest.clone(),
        version,
        root,
        signers: bundle.signers.clone(),
        expires,
    };
    log.commit(DEPLOYMENT_CHAIN, &event).await?;
    Ok(())
}

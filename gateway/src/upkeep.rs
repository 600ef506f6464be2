//! What a serving gateway does between requests: new bundles, heartbeats, the outbox and warnings.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use decigate_audit::record::Event;
use decigate_audit::{ANONYMOUS_CHAIN, DEPLOYMENT_CHAIN, Log};
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;

use crate::deployment::{AUDIT_KEY, SIGNED, TRUST};
use crate::{Gateway, files};

const DEFAULT_HEARTBEAT: Duration = Duration::from_secs(3600);
const TALLY_EVERY: SignedDuration = SignedDuration::from_secs(60);

impl Gateway {
    /// Loads models, and starts following new bundles and keeping the log. Call it once in a long-running process.
    pub async fn start_upkeep(self: &Arc<Self>) {
        self.snapshot().warm_up().await;
        tokio::spawn(self.clone().watch_bundle());
        tokio::spawn(self.clone().mend());
        tokio::spawn(self.clone().beat());
    }

    async fn watch_bundle(self: Arc<Self>) {
        let stamp = |name| {
            self.deployment.path(name).metadata().ok().map(|file| {
                (
                    file.len(),
                    file.modified().unwrap_or(SystemTime::UNIX_EPOCH),
                )
            })
        };
        let mut seen = None;
        let mut tried = String::new();
        loop {
            let stamps = Some([SIGNED, TRUST, AUDIT_KEY].map(stamp));
            if stamps != seen && self.reload(seen.is_none()).await {
                seen = stamps;
                tried = String::new();
            }
            // By digest: two gateways can each activate another bundle of one version, and the last must hold for both.
            let in_force = self.log.controls().bundle.clone();
            if in_force != self.snapshot().signed.digest
                && in_force != tried
                && self.catch_up(&in_force).await
            {
                tried = in_force;
            }
            sleep(Log::POLL).await;
        }
    }

    /// Returns false if the store was the obstacle, so that it is tried again.
    async fn reload(&self, first: bool) -> bool {
        let live = self.snapshot();
        let notary = self
            .deployment
            .notary()
            .ok()
            .filter(|notary| notary.deployment() == live.signed.trust.deployment());
        // A trust root only ever moves forward.
        notary
            .filter(|notary| notary.trust().as_of(&live.signed.trust.digest()).is_some())
            .into_iter()
            .for_each(|notary| self.log.set_notary(notary));
        let adopting = async {
            let signed = files::read(&self.deployment.path(SIGNED))?;
            // The first look catches a bundle that was signed while the gateway was starting.
            let unchanged = first
                && decigate_signing::SignedBundle::parse(&signed)?
                    .envelope
                    .digest()
                    == live.signed.digest;
            if unchanged {
                Ok(())
            } else {
                self.adopt_and_log(&signed).await
            }
        };
        let Err(error) = adopting.await else {
            return true;
        };
        tracing::error!(
            error = format!("{error:#}"),
            version = live.signed.manifest.version,
            "the new bundle was refused; the last good one stays in force"
        );
        self.metrics.bundle_rejected();
        let store_failed = error.is::<decigate_audit::Error>();
        if store_failed {
            sleep(Duration::from_secs(1)).await;
        }
        !store_failed
    }

    /// Another process on this store has put a newer bundle in force.
    async fn catch_up(&self, digest: &str) -> bool {
        let adopting = async {
            self.adopt_and_log(&self.log.reader().await?.bundle(digest).await?)
                .await
        };
        let Err(error) = adopting.await else {
            return true;
        };
        tracing::error!(
            error = format!("{error:#}"),
            "a newer bundle is in force and cannot be used here; only escalations are delivered"
        );
        self.snapshot().superseded.store(true, Ordering::Relaxed);
        !error.is::<decigate_audit::Error>()
    }

    async fn adopt_and_log(&self, signed: &[u8]) -> Result<()> {
        let snapshot = self.adopt(signed).await?;
        tracing::info!(
            version = snapshot.signed.manifest.version,
            "a new bundle is in force"
        );
        self.warn_of_expiry();
        Ok(())
    }

    async fn mend(self: Arc<Self>) {
        let mut since = self.now();
        let mut next_tally = since;
        loop {
            // Health is restored only by a commit, and an idle gateway would never make one.
            if !self.log.is_healthy() {
                drop(
                    self.log
                        .commit(
                            DEPLOYMENT_CHAIN,
                            &Event::Heartbeat {
                                heads: BTreeMap::new(),
                            },
                        )
                        .await,
                );
            }
            if self.log.is_healthy() {
                drop(self.drain_outbox().await);
                if self.now() >= next_tally && self.tally_turned_away(since).await {
                    since = self.now();
                    next_tally = self.now() + TALLY_EVERY;
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Returns whether a record was made.
    pub(crate) async fn tally_turned_away(&self, since: Timestamp) -> bool {
        let count = self.doorkeeper.turned_away.load(Ordering::Relaxed);
        let recorded = count > 0
            && self
                .log
                .commit(ANONYMOUS_CHAIN, &Event::Unauthenticated { count, since })
                .await
                .is_ok();
        if recorded {
            self.doorkeeper
                .turned_away
                .fetch_sub(count, Ordering::Relaxed);
        }
        recorded
    }

    async fn beat(self: Arc<Self>) {
        let every = self
            .deployment
            .settings
            .audit
            .heartbeat_seconds
            .map_or(DEFAULT_HEARTBEAT, |seconds| {
                Duration::from_secs(seconds.get().into())
            });
        loop {
            self.warn_of_expiry();
            sleep(every).await;
            if let Err(error) = self.heartbeat(every).await {
                tracing::error!(error = format!("{error:#}"), "the heartbeat failed");
            }
        }
    }

    async fn heartbeat(&self, every: Duration) -> Result<()> {
        let mut store = self.log.reader().await?;
        let notary = self.log.notary();
        let quiet_since = self.now() - every.mul_f32(0.9);
        for checkpoint in store.checkpoints(&notary).await? {
            if checkpoint.at < quiet_since && !checkpoint.chain.starts_with('_') {
                self.log
                    .commit(
                        &checkpoint.chain,
                        &Event::Heartbeat {
                            heads: BTreeMap::new(),
                        },
                    )
                    .await?;
            }
        }
        crate::records::list_heads(&self.log, &mut store).await?;
        if let Some(path) = &self.deployment.settings.audit.checkpoint_file {
            let lines = crate::records::checkpoint_lines(&store.checkpoints(&notary).await?);
            let mut file = std::fs::File::options()
                .create(true)
                .append(true)
                .open(self.deployment.path(path))?;
            file.write_all(lines.as_bytes())
                .and_then(|()| file.sync_data())?;
        }
        Ok(())
    }

    fn warn_of_expiry(&self) {
        let snapshot = self.snapshot();
        let now = self.now();
        snapshot
            .signed
            .expiry_warning(now)
            .inspect(|warning| tracing::warn!("{warning}"));
        for warning in snapshot.rules.calibration_warnings(now) {
            tracing::warn!(
                file = warning.file,
                fix = warning.problem.fix,
                "{}",
                warning.problem.message
            );
        }
    }
}

//! Getting the heads timestamped, on the signed schedule or at once. No decision waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use decigate_chain::timestamp::{self, Stamped};
use decigate_chain::verify::{CLOCK_SKEW, TokenError};
use decigate_chain::{Checkpoint, lane_of};
use decigate_engine::bundle::{Rules, VerifiedBundle};
use decigate_policies::{Anchor, FileProblem, Unanchored};
use decigate_remote::egress::{OutletLine, check_certificates};
use decigate_signing::{Authority, Der, Excused};
use decigate_specs::Problem;
use decigate_store::{AnchorTurn, Log, Round};
use jiff::{SignedDuration, Timestamp};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use crate::bundles::Bundles;

/// After this, a turn with no outcome has been abandoned.
const TURN_LASTS: SignedDuration = SignedDuration::from_secs(60);
const RETRY_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// How soon a gateway learns of another's success or failure.
const LOOK_EVERY: SignedDuration = SignedDuration::from_secs(30);
const WAIT_AT_STOP: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(500);

/// One timestamp.
#[derive(Serialize)]
pub struct Anchored {
    pub at: Timestamp,
    /// How many chains it covers.
    pub chains: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum AnchorError {
    #[error("the signed bundle names no timestamp authority; add [anchor] to site.toml, then sign")]
    NoAuthority,
    #[error("egress is stopped; run `decigate egress resume` when it is safe")]
    EgressStopped,
    #[error("the bundle has expired; run `decigate bundle sign`")]
    BundleExpired,
    #[error("the timestamp authority could not be used: {0}")]
    Unreachable(#[from] decigate_remote::Error),
    #[error("the timestamp authority's reply is of no use: {0}")]
    Reply(#[from] decigate_anchor::Error),
    #[error(
        "the authority's time, {authority:.0}, is before that of the newest record, {newest:.0}; \
         check both clocks"
    )]
    Clocks {
        authority: Timestamp,
        newest: Timestamp,
    },
    #[error(transparent)]
    Store(#[from] decigate_store::Error),
}

/// One gateway's part in the schedule.
#[derive(Clone)]
pub struct Anchoring {
    log: Log,
    bundles: Arc<Bundles>,
    failing: Gauge,
    last_anchored: Gauge,
    is_started: Arc<AtomicBool>,
}

/// What a manifest says of the authority that these rules name.
pub fn authority(rules: &Rules) -> Result<Option<Authority>, decigate_anchor::Error> {
    let Some(anchor) = &rules.book.site.anchor else {
        return Ok(None);
    };
    let file = rules.files.get(&anchor.certificate);
    Ok(Some(Authority {
        certificates: decigate_anchor::read_certificates(file.map_or(&[], Vec::as_slice))?,
        within_seconds: anchor.within_seconds(),
    }))
}

/// The times that a manifest excuses.
pub fn excused(rules: &Rules) -> Vec<Excused> {
    let times = rules.book.site.unanchored.iter();
    times
        .map(|&Unanchored { from, to }| Excused { from, to })
        .collect()
}

/// What is wrong with the files that `[anchor]` names. A missing one is reported at its line.
pub fn problems(rules: &Rules) -> Vec<FileProblem> {
    let mut problems = Vec::new();
    let Some(anchor) = &rules.book.site.anchor else {
        return problems;
    };
    let mut report = |path: &str, message: String| {
        let problem = Problem::new(None, message, "save the certificate as PEM");
        problems.push(FileProblem::new(path, problem));
    };
    if rules.files.contains_key(&anchor.certificate)
        && let Err(error) = authority(rules)
    {
        report(&anchor.certificate, error.to_string());
    }
    if let Some((path, pem)) = anchor
        .ca
        .as_ref()
        .and_then(|ca| rules.files.get_key_value(ca))
        && let Err(error) = check_certificates(pem)
    {
        report(path, error.to_string());
    }
    problems
}

/// As the verifier takes it.
pub fn check_token(
    token: &[u8],
    statement: &[u8],
    trusted: &[Der],
) -> Result<Timestamp, TokenError> {
    Ok(decigate_anchor::check(token, statement, trusted)?)
}

impl Anchoring {
    pub(crate) fn new(log: Log, bundles: Arc<Bundles>) -> Self {
        Self {
            log,
            bundles,
            failing: Gauge::default(),
            last_anchored: Gauge::default(),
            is_started: Arc::default(),
        }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        let help = "1 while the last attempt to timestamp the audit trail failed";
        registry.register("anchor_failing", help, self.failing.clone());
        let help = "When the audit trail was last timestamped, or 0";
        registry.register("anchor_timestamp_seconds", help, self.last_anchored.clone());
    }

    pub(crate) fn start(&self) {
        self.is_started.store(true, Ordering::Relaxed);
        tokio::spawn(self.clone().keep_schedule());
    }

    /// A gateway may stay stopped for longer than its last records may wait.
    pub(crate) async fn finish(&self) {
        if !self.is_started.load(Ordering::Relaxed) {
            return;
        }
        match timeout(WAIT_AT_STOP, self.now()).await {
            Ok(Ok(_) | Err(AnchorError::NoAuthority)) => {}
            Ok(Err(error)) => tracing::error!(%error, "the last records were not timestamped"),
            Err(_) => tracing::error!("the last records were not timestamped in time"),
        }
    }

    async fn keep_schedule(self) {
        let mut looked: Option<(String, Timestamp)> = None;
        loop {
            let bundle = self.bundle();
            let now = self.log.clock().now();
            if let Some(anchor) = &bundle.rules.book.site.anchor {
                let pause = anchor.every().min(LOOK_EVERY);
                let is_recent = |(digest, at): &(String, Timestamp)| {
                    *digest == bundle.digest && now.duration_since(*at) < pause
                };
                if !looked.as_ref().is_some_and(is_recent) {
                    looked = Some((bundle.digest.clone(), now));
                    self.look(anchor.every(), now).await;
                }
            } else {
                self.failing.set(0);
            }
            sleep(TICK).await;
        }
    }

    /// Timestamps whatever has moved, whoever's turn it is. `None` if nothing has.
    pub async fn now(&self) -> Result<Option<Anchored>, AnchorError> {
        if self.bundle().rules.book.site.anchor.is_none() {
            return Err(AnchorError::NoAuthority);
        }
        loop {
            if !self.has_unanchored().await? {
                return Ok(None);
            }
            if let Some(turn) = self.take_turn(self.last_turn().await?).await? {
                return self.play(turn).await;
            }
        }
    }

    async fn look(&self, every: SignedDuration, now: Timestamp) {
        match self.anchor_if_due(every, now).await {
            Ok(is_failing) => drop(self.failing.set(is_failing.into())),
            Err(error) => {
                self.failing.set(1);
                tracing::error!(%error, "the audit trail was not timestamped");
            }
        }
    }

    /// Returns whether the last attempt, by any gateway, failed.
    async fn anchor_if_due(
        &self,
        every: SignedDuration,
        now: Timestamp,
    ) -> Result<bool, AnchorError> {
        let last = self.last_turn().await?;
        let failure = self.log.control_reader().await?.anchor_failure().await?;
        let is_failing = failure.is_some();
        let pause = match &last {
            Some(turn) if !turn.has_ended => TURN_LASTS,
            _ if is_failing => every.min(RETRY_AFTER),
            _ => every,
        };
        // A turn from a clock that was far ahead must not hold up the rest.
        let is_due = last
            .as_ref()
            .is_none_or(|turn| now.duration_since(turn.began).abs() >= pause);
        if !self.has_unanchored().await? {
            return Ok(false);
        }
        if is_due && let Some(turn) = self.take_turn(last).await? {
            self.play(turn).await?;
            return Ok(false);
        }
        Ok(is_failing)
    }

    async fn last_turn(&self) -> Result<Option<AnchorTurn>, AnchorError> {
        Ok(self.log.control_reader().await?.last_anchor_turn().await?)
    }

    async fn has_unanchored(&self) -> Result<bool, AnchorError> {
        let mut store = self.log.control_reader().await?;
        let Some(round) = store.last_round().await? else {
            return Ok(true);
        };
        self.last_anchored.set(round.at.as_second());
        Ok(store.oldest_unanchored(&round.lanes).await?.is_some())
    }

    /// The turn after `last`, unless another gateway takes it first.
    async fn take_turn(&self, last: Option<AnchorTurn>) -> Result<Option<i64>, AnchorError> {
        let number = last.map_or(1, |turn| turn.number + 1);
        let mut store = self.log.control_reader().await?;
        let is_ours = store
            .take_anchor_turn(number, self.log.clock().now())
            .await?;
        Ok(is_ours.then_some(number))
    }

    /// Asks the authority, and stores the outcome for every gateway to see.
    async fn play(&self, turn: i64) -> Result<Option<Anchored>, AnchorError> {
        let round = self.make_round(turn).await;
        let mut store = self.log.control_reader().await?;
        match round {
            Ok(Some(round)) => {
                store.end_anchor_turn(&round).await?;
                self.last_anchored.set(round.at.as_second());
                Ok(Some(Anchored {
                    at: round.at,
                    chains: round.heads.len(),
                }))
            }
            Ok(None) => Ok(None),
            Err(error) => {
                store.fail_anchor_turn(turn, &error.to_string()).await?;
                Err(error)
            }
        }
    }

    async fn make_round(&self, turn: i64) -> Result<Option<Round>, AnchorError> {
        let notary = self.log.notary();
        let (moved, lanes) = {
            let mut store = self.log.control_reader().await?;
            let covered = store.last_round().await?.map(|round| round.lanes);
            store
                .moved_since(&covered.unwrap_or_default(), &notary)
                .await?
        };
        let stamped = |moved: &Checkpoint| Stamped::new(moved.chain.clone(), moved.head);
        let heads: Vec<_> = moved.iter().map(stamped).collect();
        let Some(statement) = timestamp::statement(notary.deployment(), &heads) else {
            return Ok(None);
        };
        let bundle = self.bundle();
        let (token, at) = self.ask(&bundle, statement.as_bytes()).await?;
        // A verifier would reject records that are dated after their own timestamp.
        let of_gateways = moved.iter().filter(|moved| lane_of(&moved.chain).is_some());
        if let Some(newest) = of_gateways.map(|moved| moved.at).max()
            && newest.duration_since(at) > CLOCK_SKEW
        {
            let authority = at;
            return Err(AnchorError::Clocks { authority, newest });
        }
        Ok(Some(Round {
            turn,
            at,
            bundle: bundle.digest.clone(),
            token,
            heads,
            lanes,
        }))
    }

    /// Returns a token that has been checked as a verifier will check it, and its time.
    async fn ask(
        &self,
        bundle: &VerifiedBundle,
        statement: &[u8],
    ) -> Result<(Der, Timestamp), AnchorError> {
        let named = bundle.rules.book.site.anchor.as_ref();
        let Some((anchor, authority)) = named.zip(bundle.manifest.authority.as_ref()) else {
            return Err(AnchorError::NoAuthority);
        };
        if self.log.controls().egress_stopped {
            return Err(AnchorError::EgressStopped);
        }
        if self.log.clock().now() >= bundle.manifest.expires {
            return Err(AnchorError::BundleExpired);
        }
        let request = decigate_anchor::request(statement)?;
        let line = line_to(anchor, &bundle.rules)?;
        let reply = line
            .exchange(decigate_anchor::REQUEST_TYPE, request)
            .await?;
        let token = decigate_anchor::token_in(&reply)?;
        let at = decigate_anchor::check(token, statement, &authority.certificates)?;
        Ok((Der(token.into()), at))
    }

    fn bundle(&self) -> Arc<VerifiedBundle> {
        self.bundles.in_force.snapshot().signed.clone()
    }
}

fn line_to(anchor: &Anchor, rules: &Rules) -> Result<OutletLine, decigate_remote::Error> {
    let ca = anchor.ca.as_ref().and_then(|path| rules.files.get(path));
    OutletLine::new(
        &anchor.outlet(),
        ca.map(Vec::as_slice),
        rules.book.site.proxy.as_ref(),
    )
}

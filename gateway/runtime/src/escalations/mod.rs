//! Escalations from the decision to the person who closes them.
//!
//! Nothing here is the only copy of anything. Each tenant's [`ledger`] is the sum of its records
//! and of the outbox, so every process on a store comes to the same view, also after a crash. A
//! [`courier`] for each tenant and contact sends what its ledger shows to be due.

mod answers;
mod attempts;
mod carry;
mod courier;
mod delivery;
mod desk;
mod feed;
mod forgotten;
mod ledger;
mod links;
mod metrics;
mod schedule;
mod unrecorded;
mod view;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use decigate_chain::Receipt;
use decigate_chain::record::Decision;
use decigate_engine::{InForce, Reply};
use decigate_store::{Error, Log};
use futures::future::join_all;
use futures::{StreamExt, stream};
use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::{Mutex, RwLock};
use tokio::time::{sleep, timeout};

pub use self::answers::{AnswerError, Answered};
use self::attempts::Attempts;
pub use self::carry::carry_forward;
use self::courier::Courier;
pub use self::delivery::{send_test, sender};
use self::desk::Desk;
use self::feed::Feed;
use self::ledger::Ledger;
use self::links::Links;
use self::unrecorded::Unrecorded;
pub use self::view::{Escalation, Listing, Selection, Status};
use crate::deployment::Deployment;
use crate::fleet::Fleet;

/// Tenants whose past records are read at once, so that a long history holds up no other.
const LOADS_AT_ONCE: usize = 4;
/// A flood of escalations must not become a flood of log lines. Each still has its record.
const LOGGED_PER_MINUTE: NonZeroU32 = NonZeroU32::MIN.saturating_add(199);
const RETRY_LOAD_AFTER: Duration = Duration::from_secs(2);
/// How long a process that is ending waits for the store, and then for the contacts.
const LAST_READ: Duration = Duration::from_secs(10);
const LAST_DELIVERY: Duration = Duration::from_secs(15);

pub struct Escalations {
    deployment: Deployment,
    log: Log,
    in_force: Arc<InForce<Fleet>>,
    desks: RwLock<HashMap<String, Arc<Desk>>>,
    /// By tenant, then contact.
    couriers: Mutex<HashMap<String, HashMap<String, Arc<Courier>>>>,
    feed: tokio::sync::Mutex<Feed>,
    unrecorded: Unrecorded,
    links: Links,
    attempts: Attempts,
    log_lines: DefaultDirectRateLimiter,
    is_following: AtomicBool,
    /// A lasting process announces for every tenant. Any other does so only for its own decisions,
    /// since it may end at any moment.
    is_lasting: AtomicBool,
}

impl Escalations {
    pub(crate) fn new(deployment: Deployment, log: Log, in_force: Arc<InForce<Fleet>>) -> Self {
        Self {
            unrecorded: Unrecorded::new(deployment.clone()),
            links: Links::new(&deployment.settings),
            deployment,
            log,
            in_force,
            desks: RwLock::default(),
            couriers: Mutex::default(),
            feed: tokio::sync::Mutex::default(),
            attempts: Attempts::new(),
            log_lines: DefaultDirectRateLimiter::direct(Quota::per_minute(LOGGED_PER_MINUTE)),
            is_following: AtomicBool::new(false),
            is_lasting: AtomicBool::new(false),
        }
    }

    /// Makes links lead to this address, unless `decigate.toml` has a `public_url`.
    pub fn served_at(&self, address: SocketAddr) {
        self.links.served_at(address);
    }

    /// One page of a tenant's escalations, as of every record committed so far.
    pub async fn list(
        self: &Arc<Self>,
        tenant: &str,
        selection: Selection,
        offset: usize,
        limit: usize,
    ) -> Result<Listing, Error> {
        let desk = self.up_to_date(tenant).await?;
        let snapshot = self.in_force.snapshot();
        let site = &snapshot.rules.book.site;
        {
            let ledger = desk.ledger();
            if ledger.holds_first(offset.saturating_add(limit), selection) {
                return Ok(ledger.list(tenant, site, selection, offset, limit));
            }
        }
        let whole = self.read_whole(tenant).await?;
        Ok(whole.list(tenant, site, selection, offset, limit))
    }

    /// `id` is the decision's, or the provisional one in a notice.
    pub async fn find(
        self: &Arc<Self>,
        tenant: &str,
        id: &str,
    ) -> Result<Option<Escalation>, Error> {
        let desk = self.up_to_date(tenant).await?;
        let snapshot = self.in_force.snapshot();
        let rules = &snapshot.rules;
        let site = &rules.book.site;
        let known = desk.ledger().find(tenant, site, id);
        if known.is_some() {
            return Ok(known);
        }
        // A flood or an archive may have taken it out of the ledger.
        let stored = feed::with_answers(&mut *self.log.reader(tenant).await?, tenant, id).await?;
        let is_forgotten = desk.ledger().forgotten.contains(id);
        if is_forgotten {
            let mut whole = self.read_whole(tenant).await?;
            if let Some((record, answers)) = stored {
                whole.take_back(record, answers, rules);
            }
            return Ok(whole.find(tenant, site, id));
        }
        let mut ledger = desk.ledger();
        if let Some((record, answers)) = stored {
            ledger.take_back(record, answers, rules);
        }
        Ok(ledger.find(tenant, site, id))
    }

    /// A ledger that has forgotten nothing, for one question about what was resolved long ago.
    async fn read_whole(&self, tenant: &str) -> Result<Ledger, Error> {
        let mut store = self.log.reader(tenant).await?;
        let rules = self.in_force.snapshot().rules.clone();
        let mut ledger = Ledger::default();
        feed::visit_past(&mut store, tenant, |record| ledger.take(record, &rules)).await?;
        Ok(ledger)
    }

    /// Changes whenever the tenant's escalations may have.
    pub async fn revision(self: &Arc<Self>, tenant: &str) -> Result<u64, Error> {
        Ok(self.up_to_date(tenant).await?.revision())
    }

    /// The tenants that have records, and `_local`.
    pub async fn tenants(&self) -> Result<Vec<String>, Error> {
        feed::tenants(&mut *self.log.control_reader().await?).await
    }

    /// Starts announcing for every tenant, beginning with whatever was left undelivered.
    pub(crate) fn start(self: &Arc<Self>) {
        self.is_lasting.store(true, Ordering::Relaxed);
        self.follow();
        let this = self.clone();
        tokio::spawn(async move {
            while !this.load_all().await {
                sleep(RETRY_LOAD_AFTER).await;
            }
        });
    }

    /// This process has just escalated a decision. It returns at once.
    pub(crate) fn raised(self: &Arc<Self>, tenant: &str, reply: &Reply) {
        let snapshot = self.in_force.snapshot();
        let contacts = snapshot.rules.book.site.contacts(tenant).count();
        if self.log_lines.check().is_ok() {
            let id = reply.receipt().map(Receipt::id);
            tracing::warn!(tenant, id, contacts, "an escalation waits for a person");
        }
        if contacts == 0 {
            return;
        }
        let desk = self.desk(tenant);
        if !desk.has_own_escalations.swap(true, Ordering::Relaxed) {
            self.follow();
            let this = self.clone();
            tokio::spawn(async move {
                this.wake(&desk);
                while this.up_to_date(&desk.tenant).await.is_err() {
                    sleep(RETRY_LOAD_AFTER).await;
                }
            });
        }
    }

    /// An escalation could not be committed. It is announced even if the outbox fails too.
    pub(crate) fn raised_unrecorded(self: &Arc<Self>, tenant: &str, decision: &Decision) {
        let desk = self.desk(tenant);
        let snapshot = self.in_force.snapshot();
        desk.ledger().take_unrecorded(decision, &snapshot.rules);
        self.wake(&desk);
    }

    /// Tries once to announce this process's own escalations. What fails stays due for the next.
    pub(crate) async fn finish(self: &Arc<Self>) {
        let mut desks = self.all_desks();
        desks.retain(|desk| desk.has_own_escalations.load(Ordering::Relaxed));
        let deliveries = desks.iter().map(async |desk| {
            if self.log.is_healthy() {
                drop(timeout(LAST_READ, self.up_to_date(&desk.tenant)).await);
            }
            self.wake(desk);
            let couriers = self.couriers_of(&desk.tenant);
            let hurrying = couriers.iter().map(|courier| courier.hurry(self, desk));
            drop(timeout(LAST_DELIVERY, join_all(hurrying)).await);
        });
        join_all(deliveries).await;
    }

    fn follow(self: &Arc<Self>) {
        if self.is_following.swap(true, Ordering::Relaxed) {
            return;
        }
        // Two tasks, so that a store that hangs does not keep the outbox from being read.
        tokio::spawn(self.clone().follow_store());
        tokio::spawn(self.clone().follow_outbox_and_bundle());
    }

    async fn follow_store(self: Arc<Self>) {
        loop {
            if self.catch_up().await.is_ok() && self.log.is_healthy() {
                self.unrecorded.drain(&self.log).await;
            }
            sleep(Log::POLL).await;
        }
    }

    async fn follow_outbox_and_bundle(self: Arc<Self>) {
        let mut bundle = self.in_force.snapshot().signed.digest.clone();
        loop {
            self.read_outbox();
            let newest = self.in_force.snapshot().signed.digest.clone();
            if newest != bundle {
                bundle = newest;
                self.all_desks().iter().for_each(|desk| self.wake(desk));
            }
            sleep(Log::POLL * 5).await;
        }
    }

    fn read_outbox(self: &Arc<Self>) {
        let (notices, decisions) = self.unrecorded.read_new();
        for held in notices {
            let desk = self.desk(&held.tenant);
            desk.ledger().take_notice_event(held.at, held.event);
        }
        for (tenant, decision) in decisions {
            self.raised_unrecorded(&tenant, &decision);
        }
    }

    /// Takes in what any process has committed since the last call.
    async fn catch_up(self: &Arc<Self>) -> Result<(), Error> {
        let mut feed = self.feed.lock().await;
        let mut store = self.log.control_reader().await?;
        let snapshot = self.in_force.snapshot();
        feed.look(&mut store).await?;
        while let Some(records) = feed.next(&mut store).await? {
            let mut changed = HashMap::new();
            for record in records {
                let desk = self.desk(record.tenant());
                desk.ledger().take_and_trim(record, &snapshot.rules);
                changed.insert(desk.tenant.clone(), desk);
            }
            changed.values().for_each(|desk| self.wake(desk));
        }
        Ok(())
    }

    /// The feed starts first, so that no record falls between it and the reading of the past.
    async fn up_to_date(self: &Arc<Self>, tenant: &str) -> Result<Arc<Desk>, Error> {
        self.catch_up().await?;
        let desk = self.desk(tenant);
        let loading = async || {
            let mut store = self.log.reader(tenant).await?;
            let rules = self.in_force.snapshot().rules.clone();
            let take = |record| desk.ledger().take_and_trim(record, &rules);
            let visited = feed::visit_past(&mut store, tenant, take).await;
            // An old record that is damaged must not silence the newer ones.
            self.wake(&desk);
            visited
        };
        desk.loaded.get_or_try_init(loading).await?;
        Ok(desk)
    }

    /// Whether every tenant's past has been read.
    async fn load_all(self: &Arc<Self>) -> bool {
        let Ok(tenants) = self.tenants().await else {
            return false;
        };
        let load = |tenant: String| {
            let this = self.clone();
            async move { this.up_to_date(&tenant).await.is_ok() }
        };
        let loads = stream::iter(tenants).map(load);
        let loaded: Vec<_> = loads.buffer_unordered(LOADS_AT_ONCE).collect().await;
        !loaded.contains(&false)
    }

    /// Has each of the tenant's contacts' couriers look at the ledger again.
    fn wake(self: &Arc<Self>, desk: &Arc<Desk>) {
        let announces = self.is_lasting.load(Ordering::Relaxed)
            || desk.has_own_escalations.load(Ordering::Relaxed);
        if announces {
            let snapshot = self.in_force.snapshot();
            for (contact, _) in snapshot.rules.book.site.contacts(&desk.tenant) {
                self.employ(desk, contact);
            }
        }
        desk.note_change();
    }

    /// Starts a courier for this tenant and contact, unless there is one.
    fn employ(self: &Arc<Self>, desk: &Arc<Desk>, contact: &str) {
        let mut all = self.couriers.lock();
        let couriers = all.entry(desk.tenant.clone()).or_default();
        if !couriers.contains_key(contact) {
            let courier = Arc::new(Courier::new(contact));
            couriers.insert(contact.into(), courier.clone());
            tokio::spawn(courier.run(self.clone(), desk.clone()));
        }
    }

    fn couriers_of(&self, tenant: &str) -> Vec<Arc<Courier>> {
        match self.couriers.lock().get(tenant) {
            Some(couriers) => couriers.values().cloned().collect(),
            None => Vec::new(),
        }
    }

    fn desk(&self, tenant: &str) -> Arc<Desk> {
        if let Some(desk) = self.desks.read().get(tenant) {
            return desk.clone();
        }
        let mut desks = self.desks.write();
        let desk = desks.entry(tenant.into());
        desk.or_insert_with(|| Arc::new(Desk::new(tenant))).clone()
    }

    fn all_desks(&self) -> Vec<Arc<Desk>> {
        self.desks.read().values().cloned().collect()
    }
}

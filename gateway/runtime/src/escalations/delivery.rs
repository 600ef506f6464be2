//! Takes one tenant's notices to one contact, again and again until they arrive.

use std::sync::Arc;
use std::time::Duration;

use decigate_chain::escalation::Notice;
use decigate_chain::record::Event;
use decigate_engine::bundle::Rules;
use decigate_policies::Contact;
use decigate_remote::notice::{Item, Message, Occasion, Sender};
use decigate_store::Error;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};

use super::Escalations;
use super::courier::{Courier, State};
use super::desk::Desk;
use super::links::Links;
use super::schedule::{Asking, Due, Failures};
use crate::deployment::Deployment;

/// A store that hangs must not hold a notice up for longer than this.
const STORE_WAIT: Duration = Duration::from_secs(2);
/// The ledger is not searched more often than this, however fast it changes.
const REST: Duration = Duration::from_millis(50);
/// Timers stand still while a machine sleeps, so the clock is looked at this often.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// One look at the ledger, and whatever follows from it.
struct Errand<'a> {
    escalations: &'a Arc<Escalations>,
    desk: &'a Desk,
    name: &'a str,
    contact: &'a Contact,
}

impl Courier {
    pub async fn run(self: Arc<Self>, escalations: Arc<Escalations>, desk: Arc<Desk>) {
        let mut changes = desk.changes();
        loop {
            changes.mark_unchanged();
            if let Some(wait) = self.step(&escalations, &desk, false).await {
                drop(timeout(wait.min(LONGEST_WAIT), changes.changed()).await);
            }
            sleep(REST).await;
        }
    }

    /// Sends all that is due without waiting for more, or for a retry.
    pub async fn hurry(&self, escalations: &Arc<Escalations>, desk: &Desk) {
        while self.step(escalations, desk, true).await.is_none() {}
    }

    /// Returns how long there is nothing to do, or `None` if there may be more at once.
    async fn step(
        &self,
        escalations: &Arc<Escalations>,
        desk: &Desk,
        is_hurried: bool,
    ) -> Option<Duration> {
        let mut state = self.state.lock().await;
        let now = escalations.log.clock().now();
        let ready_at = state.unprepared.retry_at(now);
        if ready_at > now {
            return Some(ready_at.duration_since(now).unsigned_abs());
        }
        let rules = escalations.in_force.snapshot().rules.clone();
        let contact = rules.book.site.notify.get(&self.contact);
        let Some(contact) = contact.filter(|contact| contact.covers(&desk.tenant)) else {
            return Some(LONGEST_WAIT);
        };
        state.tried.forget_delivered(&desk.ledger());
        let due = desk.ledger().due(&Asking {
            name: &self.contact,
            contact,
            now,
            tried: &state.tried,
            is_hurried,
        });
        if let Due::Later(time) = due {
            return Some(time.duration_since(now).unsigned_abs());
        }
        let errand = Errand {
            escalations,
            desk,
            name: &self.contact,
            contact,
        };
        if let Err(cause) = errand.attempt(due, &rules, &mut state).await {
            escalations.attempts.count("failed");
            tracing::error!(
                tenant = desk.tenant,
                contact = self.contact,
                %cause,
                "a notice was not delivered; a running gateway keeps trying"
            );
        }
        None
    }
}

impl Errand<'_> {
    async fn attempt(
        &self,
        due: Due,
        rules: &Rules,
        state: &mut State,
    ) -> Result<(), decigate_remote::Error> {
        let clock = self.escalations.log.clock();
        // First, so that a process that lacks the secret leaves the notice to one that has it.
        let sender = sender(&self.escalations.deployment, rules, self.contact)
            .inspect_err(|_| state.unprepared.add(clock.now()))?;
        state.unprepared = Failures::default();
        state.tried.last_was_new = matches!(due, Due::New(_));
        let made = match due {
            Due::Again(at, notice) => Some((at, notice)),
            Due::New(keys) => self.make_notice(keys, state).await,
            Due::Later(_) => None,
        };
        let Some((at, notice)) = made else {
            return Ok(());
        };
        if let Err(cause) = sender.send(&self.message(at, &notice)).await {
            state.tried.note_failure(&notice.notice, clock.now());
            return Err(cause);
        }
        state.tried.note_delivery();
        self.escalations.attempts.count("delivered");
        tracing::info!(
            tenant = self.desk.tenant,
            contact = self.name,
            notice = notice.notice,
            escalations = notice.escalations.len(),
            "a notice was delivered"
        );
        let delivered = Event::NoticeDelivered {
            notice: notice.notice.clone(),
        };
        let key = format!("notice-delivered:{}", notice.notice);
        if self.commit(&delivered, key).await == Commit::Failed {
            self.keep_unrecorded(&delivered).await;
        }
        self.note(delivered);
        Ok(())
    }

    /// Records a notice of these escalations. `None` if another process has just done so.
    async fn make_notice(
        &self,
        keys: Vec<String>,
        state: &mut State,
    ) -> Option<(Timestamp, Notice)> {
        let oldest = {
            let ledger = self.desk.ledger();
            let raised_at = |key: &String| Some(ledger.entries.get(key)?.raised.raised_at);
            keys.iter()
                .min_by_key(|&key| (raised_at(key), key))?
                .clone()
        };
        let digest = blake3::hash(format!("{}\n{}", self.name, keys.join("\n")).as_bytes());
        let notice = Notice {
            notice: format!("ntc_{:.32}", digest.to_hex().as_str()),
            contact: self.name.into(),
            escalations: keys,
        };
        let event = Event::Notice(notice.clone());
        // Processes that race may not all have seen the newest escalation, but agree on the oldest.
        let key = format!("notice:{}:{oldest}", self.name);
        match self.commit(&event, key).await {
            Commit::Made => {}
            Commit::Taken if state.yielded.as_ref() != Some(&oldest) => {
                state.yielded = Some(oldest);
                drop(timeout(STORE_WAIT, self.escalations.catch_up()).await);
                return None;
            }
            // The other's record cannot be read, and twice is better than never.
            Commit::Taken | Commit::Failed => self.keep_unrecorded(&event).await,
        }
        Some((self.note(event), notice))
    }

    async fn commit(&self, event: &Event, key: String) -> Commit {
        let log = &self.escalations.log;
        match timeout(STORE_WAIT, log.commit_once(&self.desk.tenant, event, key)).await {
            Ok(Ok(_)) => Commit::Made,
            Ok(Err(Error::Duplicate)) => Commit::Taken,
            Ok(Err(_)) | Err(_) => Commit::Failed,
        }
    }

    async fn keep_unrecorded(&self, event: &Event) {
        let now = self.escalations.log.clock().now();
        let unrecorded = &self.escalations.unrecorded;
        drop(timeout(STORE_WAIT, unrecorded.keep(&self.desk.tenant, now, event)).await);
    }

    /// Tells the ledger without waiting for the feed, and returns the time.
    fn note(&self, event: Event) -> Timestamp {
        let now = self.escalations.log.clock().now();
        self.desk.ledger().take_notice_event(now, event);
        self.desk.note_change();
        now
    }

    fn message(&self, at: Timestamp, notice: &Notice) -> Message {
        let links = &self.escalations.links;
        let ledger = self.desk.ledger();
        let mut items = Vec::new();
        for key in &notice.escalations {
            let Some(entry) = ledger.entries.get(key) else {
                continue;
            };
            let id = entry.decision.as_ref().unwrap_or(key);
            let raised = entry.raised.clone();
            items.push(Item {
                id: id.clone(),
                provisional_id: raised.concern.provisional_id,
                raised_at: raised.raised_at,
                spec: raised.spec,
                category: raised.concern.category,
                severity: raised.concern.severity,
                link: links.escalation(id),
            });
        }
        Message {
            id: notice.notice.clone(),
            occasion: if self.contact.is_first() {
                Occasion::Raised
            } else {
                Occasion::Unacknowledged
            },
            at,
            tenant: Some(self.desk.tenant.clone()),
            contact: self.name.into(),
            link: match items.as_slice() {
                [only] => only.link.clone(),
                _ => links.queue(),
            },
            escalations: items,
        }
    }
}

#[derive(PartialEq, Eq)]
enum Commit {
    Made,
    /// Another process has made the same record.
    Taken,
    Failed,
}

/// Reads the contact's secret and certificates. Nothing is dialled.
pub fn sender(
    deployment: &Deployment,
    rules: &Rules,
    contact: &Contact,
) -> Result<Sender, decigate_remote::Error> {
    let ca = contact.ca.as_ref().and_then(|path| rules.files.get(path));
    let proxy = rules.book.site.proxy.as_ref();
    Sender::new(contact, ca.map(Vec::as_slice), proxy, deployment.dir())
}

/// Sends a notice that lists no escalation, and says that it is a test.
pub async fn send_test(
    deployment: &Deployment,
    rules: &Rules,
    name: &str,
    contact: &Contact,
) -> Result<(), decigate_remote::Error> {
    let message = Message {
        id: format!("ntc_{:032x}", fastrand::u128(..)),
        occasion: Occasion::Test,
        at: Timestamp::now(),
        tenant: None,
        contact: name.into(),
        link: Links::new(&deployment.settings).queue(),
        escalations: Vec::new(),
    };
    sender(deployment, rules, contact)?.send(&message).await
}

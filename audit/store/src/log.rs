//! The handle through which records are committed and read.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use decigate_chain::record::Event;
use decigate_chain::{Controls, Notary, Receipt};
use tokio::sync::{mpsc, oneshot};

use crate::clock::Clock;
use crate::commits::once_key;
use crate::error::Error;
use crate::index::start_following;
use crate::location::Location;
use crate::queue::{Content, Entry};
use crate::readers::Reader;
use crate::shared::{COMMIT_TIMEOUT, POLL, Shared};
use crate::store::Store;
use crate::urgency::Urgency;
use crate::writer::Writer;

/// An open audit log. Clones share one writer.
#[derive(Clone)]
pub struct Log {
    /// It needs no bound, since each entry has a caller who waits for it.
    inbox: mpsc::UnboundedSender<Entry>,
    shared: Arc<Shared>,
}

impl Log {
    /// How soon an idle process learns of another's stop or resume.
    pub const POLL: Duration = POLL;

    pub async fn start(mut store: Store, notary: Notary) -> Result<Self, Error> {
        let latest_time = store.latest_time().await?;
        let shared = Arc::new(Shared::new(store.location().clone(), notary, latest_time));
        let writer = Writer::new(store, shared.clone()).await?;
        let inbox = writer.start();
        Ok(Self { inbox, shared })
    }

    /// A log on which every commit fails, so that an escalation can be delivered when the store
    /// cannot be opened.
    pub fn unavailable(location: Location, notary: Notary) -> Self {
        let (inbox, _) = mpsc::unbounded_channel();
        Self {
            inbox,
            shared: Arc::new(Shared::new(location, notary, 0)),
        }
    }

    /// Returns once the record is synced. By then [`Self::controls`] holds every control that was
    /// committed before it. Controls and escalations go first, and may use a full disk's reserve.
    pub async fn commit(&self, tenant: &str, event: &Event) -> Result<Receipt, Error> {
        self.commit_as(Urgency::of(tenant, event), tenant, event)
            .await
    }

    /// As [`Self::commit`], for a record that stands in the way of something urgent, such as the
    /// `access` record before an archive.
    pub async fn commit_as(
        &self,
        urgency: Urgency,
        tenant: &str,
        event: &Event,
    ) -> Result<Receipt, Error> {
        self.submit(tenant, content_of(event)?, None, urgency).await
    }

    /// As [`Self::commit`], but a tenant's second record with this key is an [`Error::Duplicate`].
    pub async fn commit_once(
        &self,
        tenant: &str,
        event: &Event,
        key: String,
    ) -> Result<Receipt, Error> {
        let urgency = Urgency::of(tenant, event);
        self.submit(tenant, content_of(event)?, Some(&key), urgency)
            .await
    }

    pub(crate) async fn submit(
        &self,
        tenant: &str,
        content: Content,
        once: Option<&str>,
        urgency: Urgency,
    ) -> Result<Receipt, Error> {
        let (reply, receipt) = oneshot::channel();
        let batches_before = self.shared.batches.load(Ordering::Relaxed);
        let entry = Entry {
            tenant: tenant.into(),
            content,
            once: once.map(|key| once_key(tenant, key)),
            urgency,
            reply,
        };
        self.inbox.send(entry).map_err(|_| Error::NotOpen)?;
        let Ok(answer) = tokio::time::timeout(COMMIT_TIMEOUT, receipt).await else {
            // A tenant that waits behind its own flood has not found a fault in the store.
            if self.shared.batches.load(Ordering::Relaxed) == batches_before {
                self.shared.healthy.store(false, Ordering::Relaxed);
            }
            return Err(Error::Timeout);
        };
        answer.unwrap_or(Err(Error::NotOpen))
    }

    /// Keeps the store's index up to date from now on, in the background.
    pub fn keep_index(&self) {
        self.shared
            .tap
            .get_or_init(|| start_following(&self.shared));
    }

    pub fn controls(&self) -> arc_swap::Guard<Arc<Controls>> {
        self.shared.controls.load()
    }

    pub fn location(&self) -> &Location {
        &self.shared.location
    }

    pub fn clock(&self) -> &Clock {
        &self.shared.clock
    }

    /// False from a failure until the next commit that succeeds with room for ordinary records.
    pub fn is_healthy(&self) -> bool {
        self.shared.healthy.load(Ordering::Relaxed)
    }

    pub fn notary(&self) -> Arc<Notary> {
        self.shared.notary.load_full()
    }

    /// Signs with another key from the next commit on.
    pub fn set_notary(&self, notary: Notary) {
        self.shared.notary.store(Arc::new(notary));
    }

    /// A connection for a tenant's search or label. Each tenant may hold only a few.
    pub async fn reader(&self, tenant: &str) -> Result<Reader, Error> {
        self.shared.readers.for_tenant(tenant).await
    }

    /// A connection for a read that goes at a client's pace. These never take all of a tenant's
    /// readers, nor all of the gateway's.
    pub async fn export_reader(&self, tenant: &str) -> Result<Reader, Error> {
        self.shared.readers.for_export(tenant).await
    }

    /// A connection for bundles, heartbeats and the outbox. It never waits for a tenant's reads.
    pub async fn control_reader(&self) -> Result<Reader, Error> {
        self.shared.readers.for_control().await
    }
}

fn content_of(event: &Event) -> Result<Content, Error> {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, event)?;
    Ok(Content::Event(json))
}

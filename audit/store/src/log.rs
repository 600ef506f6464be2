//! The handle through which records are committed, and the receipt that only a commit can make.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::record::Event;
use crate::writer::{Entry, Writer};
use crate::{Clock, Controls, Error, Location, Notary, Receipt, Store};

/// How long a caller waits for its commit, queueing included.
pub(crate) const COMMIT_TIMEOUT: Duration = Duration::from_secs(3);
const QUEUE: usize = 4096;
/// A flood of reads must not use up the database's connections, which the writer needs.
const READERS: usize = 24;

/// An open audit log. Clones share one writer.
#[derive(Clone)]
pub struct Log {
    queue: mpsc::Sender<Entry>,
    shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub location: Location,
    pub notary: ArcSwap<Notary>,
    pub controls: ArcSwap<Controls>,
    pub clock: Clock,
    pub healthy: AtomicBool,
    readers: Arc<Semaphore>,
}

impl Shared {
    fn new(location: Location, notary: Notary, latest_time: i64) -> Arc<Self> {
        let notary = ArcSwap::from_pointee(notary);
        let clock = Clock::starting_at(latest_time);
        Arc::new(Self {
            location,
            notary,
            controls: ArcSwap::default(),
            clock,
            healthy: AtomicBool::new(true),
            readers: Semaphore::new(READERS).into(),
        })
    }
}

impl Log {
    /// How soon an idle process learns of another's stop or resume.
    pub const POLL: Duration = Duration::from_millis(100);

    pub async fn start(mut store: Store, notary: Notary) -> Result<Self, Error> {
        let shared = Shared::new(
            store.location().clone(),
            notary,
            store.latest_time().await?.unwrap_or(0),
        );
        let (queue, entries) = mpsc::channel(QUEUE);
        tokio::spawn(Writer::new(store, shared.clone()).await?.run(entries));
        Ok(Self { queue, shared })
    }

    /// A log on which every commit fails, so that an escalation can be delivered when the store cannot be opened.
    pub fn unavailable(location: Location, notary: Notary) -> Self {
        Self {
            queue: mpsc::channel(1).0,
            shared: Shared::new(location, notary, 0),
        }
    }

    /// Returns once the record is synced. After it, [`Self::controls`] is at least as new as the record.
    pub async fn commit(&self, chain: &str, event: &Event) -> Result<Receipt, Error> {
        self.submit(chain, event, None).await
    }

    /// As [`Self::commit`], but a second record with this key in this chain is an [`Error::Duplicate`].
    pub async fn commit_once(
        &self,
        chain: &str,
        event: &Event,
        key: String,
    ) -> Result<Receipt, Error> {
        self.submit(chain, event, Some(key)).await
    }

    async fn submit(
        &self,
        chain: &str,
        event: &Event,
        once: Option<String>,
    ) -> Result<Receipt, Error> {
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, event)?;
        let (reply, receipt) = oneshot::channel();
        let committed = async {
            drop(
                self.queue
                    .send(Entry {
                        chain: chain.into(),
                        json,
                        once,
                        reply,
                    })
                    .await,
            );
            receipt
                .await
                .unwrap_or_else(|_| Err(Error::Store("it is not open".into())))
        };
        tokio::time::timeout(COMMIT_TIMEOUT, committed)
            .await
            .unwrap_or_else(|_| {
                self.shared.healthy.store(false, Ordering::Relaxed);
                Err(Error::Timeout)
            })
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

    /// False from a failure until the next commit that succeeds.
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

    /// A connection of its own, so that long reads never hold up commits.
    pub async fn reader(&self) -> Result<Store, Error> {
        let waiting =
            tokio::time::timeout(COMMIT_TIMEOUT, self.shared.readers.clone().acquire_owned());
        let slot = waiting
            .await
            .map_err(|_| Error::Store("too many reads are under way; try again".into()))?
            .ok();
        let mut store = Store::open(&self.shared.location, self.notary().deployment()).await?;
        store.slot = slot;
        Ok(store)
    }
}

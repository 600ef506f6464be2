//! Requests that named no valid key. One record for each would let a stranger fill the disk.

use std::sync::atomic::{AtomicU64, Ordering};

use decigate_chain::ANONYMOUS_CHAIN;
use decigate_chain::record::Event;
use decigate_store::Log;
use jiff::Timestamp;

/// How many were turned away since they were last recorded.
pub(crate) struct Strangers {
    count: AtomicU64,
    since: tokio::sync::Mutex<Timestamp>,
}

impl Strangers {
    pub fn new(now: Timestamp) -> Self {
        Self {
            count: AtomicU64::new(0),
            since: now.into(),
        }
    }

    pub fn count_one(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
    }

    /// Returns whether a record was made.
    pub async fn record(&self, log: &Log) -> bool {
        let mut since = self.since.lock().await;
        let count = self.count.load(Ordering::Relaxed);
        let event = Event::Unauthenticated {
            count,
            since: *since,
        };
        if count == 0 || log.commit(ANONYMOUS_CHAIN, &event).await.is_err() {
            return false;
        }
        self.count.fetch_sub(count, Ordering::Relaxed);
        *since = log.clock().now();
        true
    }
}

//! Invariant 17: each tenant's ledger is its own, so none waits for another's.

use std::sync::atomic::AtomicBool;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OnceCell, watch};

use super::ledger::Ledger;

pub(super) struct Desk {
    pub tenant: String,
    /// Set once the records from before this process have been read.
    pub loaded: OnceCell<()>,
    /// This process has escalated one of the tenant's decisions.
    pub has_own_escalations: AtomicBool,
    ledger: Mutex<Ledger>,
    revision: watch::Sender<u64>,
}

impl Desk {
    pub fn new(tenant: &str) -> Self {
        Self {
            tenant: tenant.into(),
            loaded: OnceCell::new(),
            has_own_escalations: AtomicBool::new(false),
            ledger: Mutex::default(),
            // A random start, so that a client does not take another process's count for this one.
            revision: watch::Sender::new(fastrand::u32(..).into()),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    pub fn revision(&self) -> u64 {
        *self.revision.borrow()
    }

    pub fn note_change(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.revision.subscribe()
    }
}

//! Each tenant's open streams, and how its recent ones ended.

use std::collections::HashMap;
use std::sync::Arc;

use decigate_engine::Principal;
use decigate_engine::stream::{Delta, Progress, StreamOutcome};
use parking_lot::Mutex;
use quick_cache::unsync::Cache;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::per_tenant::PerTenant;

/// How many of a tenant's ended streams can still say how they ended.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Streams {
    by_tenant: PerTenant<Mutex<Table>>,
    pub stopping: CancellationToken,
}

/// The caller and its id for a stream. No caller can reach another's.
pub(crate) type Name = (String, String);

pub(crate) struct Table {
    pub open: HashMap<Name, mpsc::Sender<Turn>>,
    pub ended: Cache<Name, Answered>,
}

/// A delta, and the way back to whoever sent it.
pub(crate) struct Turn {
    pub principal: Principal,
    pub delta: Delta,
    pub answer: oneshot::Sender<Progress>,
}

/// A stream's last answer, and the delta that it was for.
#[derive(Clone)]
pub(crate) struct Answered {
    pub fingerprint: [u8; 32],
    pub progress: Progress,
}

impl Streams {
    /// Ends every open stream in `review`.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    pub fn of(&self, tenant: &str) -> Arc<Mutex<Table>> {
        let empty = || Table {
            open: HashMap::new(),
            ended: Cache::new(REMEMBERED),
        };
        self.by_tenant.of(tenant, || Mutex::new(empty()))
    }
}

impl Answered {
    /// Whether the way a stream ended is the answer to a delta that comes after its end.
    pub fn also_answers(&self, delta: &Delta, is_tripped: impl FnOnce() -> bool) -> bool {
        if self.fingerprint == delta.fingerprint() {
            return true;
        }
        match self.progress.outcome {
            _ if delta.seq == 0 => false,
            StreamOutcome::Escalate => true,
            // Invariant 1: a late hit needs a record of its own.
            StreamOutcome::Review => !is_tripped(),
            StreamOutcome::Open | StreamOutcome::Clear => false,
        }
    }

    pub fn may_be_retried(&self, turn: Option<&Turn>) -> bool {
        let refusal = self.progress.refusal.as_ref();
        turn.is_some_and(|turn| turn.delta.seq == 0)
            && refusal.is_some_and(|refusal| refusal.retry_after.is_some())
            && self.progress.outcome != StreamOutcome::Escalate
    }
}

//! Invariant 17: the memory that requests in flight may hold, for each tenant and in all.
//!
//! A request waits for its share, and is not refused: the tripwires must still read it. Small
//! requests have a lane of their own, so they never wait behind large ones.

use std::sync::Arc;

use decigate_runtime::PerTenant;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MIB: usize = 1 << 20;
/// The most that a request of the small lane holds.
const SMALL: usize = MIB;
/// The most that any request is counted for.
const LARGEST: usize = 64 * MIB;

pub(super) struct Budget {
    small: Lane,
    large: Lane,
}

struct Lane {
    for_each_tenant: usize,
    by_tenant: PerTenant<Semaphore>,
    in_all: Arc<Semaphore>,
}

/// Bytes that one request may hold until this is dropped.
pub(crate) struct Ticket {
    own: OwnedSemaphorePermit,
    in_all: OwnedSemaphorePermit,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            small: Lane::new(64 * MIB, 192 * MIB),
            large: Lane::new(96 * MIB, 256 * MIB),
        }
    }

    /// `None` only if the server is ending.
    pub async fn reserve(&self, tenant: &str, bytes: usize) -> Option<Ticket> {
        let lane = if bytes <= SMALL {
            &self.small
        } else {
            &self.large
        };
        let bytes = u32::try_from(bytes.min(LARGEST)).ok()?;
        let own = lane
            .by_tenant
            .of(tenant, || Semaphore::new(lane.for_each_tenant));
        // In this order, so that no tenant queues for more of the whole than its share.
        let own = own.acquire_many_owned(bytes).await.ok()?;
        let in_all = lane.in_all.clone().acquire_many_owned(bytes).await.ok()?;
        Some(Ticket { own, in_all })
    }

    /// Gives back what is not needed; or, if more is needed, waits again for all of it.
    pub async fn resize(&self, ticket: &mut Option<Ticket>, tenant: &str, bytes: usize) {
        if let Some(held) = ticket
            && let Some(spare) = held.own.num_permits().checked_sub(bytes.min(LARGEST))
        {
            drop(held.own.split(spare));
            drop(held.in_all.split(spare));
            return;
        }
        // Waiting while holding some could deadlock.
        *ticket = None;
        *ticket = self.reserve(tenant, bytes).await;
    }
}

impl Lane {
    fn new(for_each_tenant: usize, in_all: usize) -> Self {
        Self {
            for_each_tenant,
            by_tenant: PerTenant::default(),
            in_all: Arc::new(Semaphore::new(in_all)),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_tenant_at_its_limit_holds_up_neither_others_nor_its_own_small_requests() {
        let budget = Budget::new();
        let at_once = |tenant, bytes| budget.reserve(tenant, bytes).now_or_never().flatten();
        let mut first = at_once("flood", usize::MAX);
        assert!(first.is_some());
        assert!(at_once("flood", LARGEST).is_none());
        assert!(at_once("flood", SMALL).is_some());
        assert!(at_once("other", LARGEST).is_some());

        budget
            .resize(&mut first, "flood", MIB)
            .now_or_never()
            .unwrap();
        assert!(at_once("flood", LARGEST).is_some());
    }
}

//! Invariant 17: work on large requests stays off the threads that serve small ones.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Notify, Semaphore};

use crate::per_tenant::PerTenant;

/// Bytes that can be parsed, scanned or written without holding anyone up.
const BRIEF: usize = 8 << 10;

pub struct Lanes {
    cores: usize,
    in_all: Semaphore,
    by_tenant: PerTenant<Semaphore>,
}

#[derive(Default)]
struct Wakeup(Notify);

impl Lanes {
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .max(2);
        Self {
            cores,
            in_all: Semaphore::new(cores),
            by_tenant: PerTenant::default(),
        }
    }

    /// Runs work on this many bytes. If they are many, each stretch of it between two waits takes
    /// a turn on a thread of its own, and one tenant never has all the turns.
    pub async fn run<T>(&self, tenant: &str, bytes: usize, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        if bytes <= BRIEF || Handle::current().runtime_flavor() != RuntimeFlavor::MultiThread {
            return work.await;
        }
        let own = self.by_tenant.of(tenant, || Semaphore::new(self.cores / 2));
        let wakeup = Arc::new(Wakeup::default());
        let waker = Waker::from(wakeup.clone());
        loop {
            let own_turn = own.acquire().await;
            let turn = self.in_all.acquire().await;
            let step = || work.as_mut().poll(&mut Context::from_waker(&waker));
            if let Poll::Ready(output) = tokio::task::block_in_place(step) {
                return output;
            }
            drop(turn);
            drop(own_turn);
            wakeup.0.notified().await;
        }
    }
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

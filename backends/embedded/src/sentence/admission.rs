//! Lets a long job begin only if it can finish. Jobs that all ran at once would all run out of
//! time, so a tenant's run one after another.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use decigate_specs::Reason;
use parking_lot::Mutex;
use tokio::sync::{Mutex as Turns, OwnedMutexGuard};

/// A refused job measures nothing, so a rate from a busy spell must lapse.
const RATE_LIFE: Duration = Duration::from_secs(60);
/// Bytes of work after which what was measured counts for half.
const RATE_MEMORY: usize = 1 << 18;

pub(super) struct Admission {
    threads: usize,
    turns: Mutex<HashMap<String, Weak<Turns<()>>>>,
    rate: Mutex<Option<Rate>>,
}

/// One thread was `busy` for `size` bytes of text.
#[derive(Clone, Copy)]
struct Rate {
    size: usize,
    busy: Duration,
    lapses: Instant,
}

impl Admission {
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            turns: Mutex::default(),
            rate: Mutex::default(),
        }
    }

    /// Waits for the tenant's earlier long jobs. Its later ones wait until the result is dropped.
    pub async fn turn(&self, tenant: &str) -> OwnedMutexGuard<()> {
        self.turns_of(tenant).lock_owned().await
    }

    fn turns_of(&self, tenant: &str) -> Arc<Turns<()>> {
        let mut turns = self.turns.lock();
        if let Some(in_use) = turns.get(tenant).and_then(Weak::upgrade) {
            return in_use;
        }
        turns.retain(|_, turns| turns.strong_count() > 0);
        let new = Arc::default();
        turns.insert(tenant.into(), Arc::downgrade(&new));
        new
    }

    /// Refuses work that all threads together could not finish. With no rate, it is tried.
    pub fn admit(&self, size: usize, now: Instant, deadline: Instant) -> Result<(), Reason> {
        let Some(rate) = self.rate.lock().filter(|rate| now < rate.lapses) else {
            return Ok(());
        };
        let seconds = rate.busy.as_secs_f64() * size as f64 / (rate.size * self.threads) as f64;
        if seconds > deadline.saturating_duration_since(now).as_secs_f64() {
            return Err(Reason::Overloaded);
        }
        Ok(())
    }

    pub fn measured(&self, mut size: usize, mut busy: Duration, now: Instant) {
        let mut rate = self.rate.lock();
        if let Some(earlier) = rate.filter(|rate| now < rate.lapses) {
            size += earlier.size;
            busy += earlier.busy;
        }
        if size > RATE_MEMORY {
            size /= 2;
            busy /= 2;
        }
        let lapses = now + RATE_LIFE;
        *rate = Some(Rate { size, busy, lapses });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const DOCUMENT: usize = 256_000;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn of_four_documents_those_that_can_finish_are_admitted() {
        let admission = Admission::new(2);
        let mut now = Instant::now();
        let deadline = now + seconds(8);
        let mut verdicts = Vec::new();
        for _ in 0..4 {
            let verdict = admission.admit(DOCUMENT, now, deadline);
            if verdict.is_ok() {
                // Both threads take three seconds.
                now += seconds(3);
                admission.measured(DOCUMENT, seconds(6), now);
            }
            verdicts.push(verdict);
        }
        let refused = Err(Reason::Overloaded);
        assert_eq!(verdicts, [Ok(()), Ok(()), refused, refused]);
        assert_eq!(admission.admit(DOCUMENT / 2, now, deadline), Ok(()));
    }

    #[test]
    fn a_slow_spell_is_forgotten() {
        let admission = Admission::new(1);
        let start = Instant::now();
        admission.measured(DOCUMENT, seconds(100), start);
        let admit = |now| admission.admit(DOCUMENT, now, now + seconds(8));
        assert_eq!(admit(start), Err(Reason::Overloaded));
        assert_eq!(admit(start + RATE_LIFE), Ok(()));
    }

    #[test]
    fn a_tenant_waits_only_for_its_own_jobs() {
        let admission = Admission::new(1);
        let first = admission.turn("a").now_or_never().unwrap();
        assert!(admission.turn("b").now_or_never().is_some());
        assert!(admission.turn("a").now_or_never().is_none());
        drop(first);
        assert!(admission.turn("a").now_or_never().is_some());
    }
}

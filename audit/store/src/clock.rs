//! Time that never runs backwards, so that setting the clock back revives nothing expired.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

#[derive(Debug)]
pub struct Clock {
    started: Instant,
    /// The latest time, in milliseconds, that `started` is known to have been.
    origin: AtomicI64,
}

impl Clock {
    /// `floor` is the time of the store's newest record.
    pub(crate) fn starting_at(floor: i64) -> Self {
        Self {
            started: Instant::now(),
            origin: AtomicI64::new(floor),
        }
    }

    pub fn now(&self) -> Timestamp {
        let (system_origin, elapsed) = self.system_origin();
        let mut origin = self.origin.load(Ordering::Relaxed);
        if system_origin > origin {
            origin = self
                .origin
                .fetch_max(system_origin, Ordering::Relaxed)
                .max(system_origin);
        }
        Timestamp::from_millisecond(origin + elapsed).unwrap_or(Timestamp::MAX)
    }

    /// Undoes a wrong jump forward, on the word of a newly signed bundle whose signer's clock agrees with ours.
    pub fn confirm(&self, signed_at: Timestamp) {
        let system = Timestamp::now();
        let agrees =
            |other: Timestamp| system.duration_since(other).abs() < SignedDuration::from_hours(1);
        if agrees(signed_at) && !agrees(self.now()) {
            self.origin.store(self.system_origin().0, Ordering::Relaxed);
        }
    }

    fn system_origin(&self) -> (i64, i64) {
        // The system time is read first, so a pause between the two readings cannot push the origin forward.
        let system = Timestamp::now().as_millisecond();
        let elapsed = i64::try_from(self.started.elapsed().as_millis()).unwrap_or_default();
        (system - elapsed, elapsed)
    }
}

//! Time that never runs backwards, so that setting the clock back revives nothing expired.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

const SIGNER_TOLERANCE: SignedDuration = SignedDuration::from_hours(1);
/// A lead this small is not a jump, and is not worth running backwards for.
const JITTER: SignedDuration = SignedDuration::from_secs(1);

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
        // Every core reads this for every request, so it is written only when it moves.
        if system_origin > origin {
            self.origin.fetch_max(system_origin, Ordering::Relaxed);
            origin = system_origin;
        }
        Timestamp::from_millisecond(origin + elapsed).unwrap_or(Timestamp::MAX)
    }

    /// Moves the clock on to `time`, unless it is later already.
    pub fn never_before(&self, time: Timestamp) {
        let (_, elapsed) = self.system_origin();
        self.origin
            .fetch_max(time.as_millisecond() - elapsed, Ordering::Relaxed);
    }

    /// Undoes a wrong jump forward, on the word of a newly signed bundle whose signer's clock
    /// agrees with the system's.
    pub fn confirm(&self, signed_at: Timestamp) {
        let system = Timestamp::now();
        let signer_agrees = system.duration_since(signed_at).abs() < SIGNER_TOLERANCE;
        let is_ahead = self.now().duration_since(system) > JITTER;
        if signer_agrees && is_ahead {
            let (system_origin, _) = self.system_origin();
            self.origin.store(system_origin, Ordering::Relaxed);
        }
    }

    /// When `started` was by the system's clock, and the milliseconds since.
    fn system_origin(&self) -> (i64, i64) {
        // In this order, a pause between the two readings cannot push the origin forward.
        let system = Timestamp::now().as_millisecond();
        let elapsed = i64::try_from(self.started.elapsed().as_millis()).unwrap_or_default();
        (system - elapsed, elapsed)
    }
}

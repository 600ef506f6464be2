//! A circuit breaker: after repeated outages a backend is left alone, but for one probe at a time.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const OUTAGES_TO_OPEN: u32 = 8;
const REST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Breaker(Mutex<State>);

#[derive(Default)]
struct State {
    outages: u32,
    resting_until: Option<Instant>,
}

impl Breaker {
    pub fn admits(&self, now: Instant) -> bool {
        match &mut self.0.lock().resting_until {
            None => true,
            Some(until) if now < *until => false,
            Some(until) => {
                *until = now + REST;
                true
            }
        }
    }

    pub fn record(&self, outage: bool, now: Instant) {
        let mut state = self.0.lock();
        state.outages = if outage {
            state.outages.saturating_add(1)
        } else {
            0
        };
        state.resting_until = (state.outages >= OUTAGES_TO_OPEN).then(|| now + REST);
    }

    pub fn is_open(&self) -> bool {
        self.0.lock().resting_until.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_opens_lets_one_probe_through_and_closes_on_success() {
        let breaker = Breaker::default();
        let now = Instant::now();
        for _ in 0..OUTAGES_TO_OPEN {
            assert!(breaker.admits(now));
            breaker.record(true, now);
        }
        assert_eq!(
            [now, now + REST, now + REST].map(|time| breaker.admits(time)),
            [false, true, false]
        );
        breaker.record(false, now + REST);
        assert!(breaker.admits(now + REST));
    }
}

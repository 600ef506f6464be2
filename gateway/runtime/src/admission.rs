//! Rate limits and load shedding. Both are for one process, and both come after the tripwires.

use std::collections::HashMap;
use std::num::NonZeroU32;

use decigate_engine::{ErrorType, Refusal};
use decigate_policies::Caller;
use decigate_specs::counted;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::per_tenant::PerTenant;

/// Decisions that one tenant may have under way.
const IN_FLIGHT: usize = 1024;

#[derive(Default)]
pub(crate) struct Limits {
    in_flight: PerTenant<Semaphore>,
    /// By caller and limit, so that a new bundle's limit starts afresh.
    rates: Mutex<HashMap<(String, NonZeroU32), ByUser>>,
}

/// A caller with a key has no user.
type ByUser = DefaultKeyedRateLimiter<Option<String>>;

impl Limits {
    pub fn admit(&self, caller: &Caller) -> Result<OwnedSemaphorePermit, Refusal> {
        if let Some(limit) = caller.requests_per_minute {
            self.spend(caller, limit)?;
        }
        let in_flight = self
            .in_flight
            .of(&caller.tenant.name, || Semaphore::new(IN_FLIGHT));
        in_flight.try_acquire_owned().map_err(|_| {
            Refusal::new(
                ErrorType::Overloaded,
                "this tenant has too many decisions under way; try again shortly",
            )
        })
    }

    fn spend(&self, caller: &Caller, limit: NonZeroU32) -> Result<(), Refusal> {
        let mut rates = self.rates.lock();
        let fresh = || ByUser::keyed(Quota::per_minute(limit));
        let limiter = rates.entry((caller.id(), limit)).or_insert_with(fresh);
        let users = limiter.len();
        let checked = limiter.check_key(&caller.user);
        // Each time that they double, the users whose allowance is whole again are forgotten.
        if limiter.len() > users && users.is_power_of_two() {
            limiter.retain_recent();
        }
        let Err(not_until) = checked else {
            return Ok(());
        };
        let wait = not_until.wait_time_from(limiter.clock().now());
        let requests = counted(limit, "request");
        let message = format!("this caller may make {requests} a minute; slow down");
        Err(Refusal {
            retry_after: Some(wait.as_secs_f32().ceil() as u32),
            ..Refusal::new(ErrorType::RateLimit, message)
        })
    }
}

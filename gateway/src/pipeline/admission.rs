//! Rate limits and load shedding. Both are per gateway process, and both come after the tripwires.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{ErrorType, Refusal};
use crate::auth::Principal;

/// Decisions that one tenant may have under way.
const IN_FLIGHT: usize = 1024;
const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Admission {
    in_flight: RwLock<HashMap<String, Arc<Semaphore>>>,
    /// For each limited caller, the time until which it has spent its allowance.
    spent_until: Mutex<HashMap<String, Instant>>,
}

impl Admission {
    pub fn admit(&self, principal: &Principal) -> Result<OwnedSemaphorePermit, Refusal> {
        if let Some(limit) = principal.caller.requests_per_minute {
            let now = Instant::now();
            let mut all = self.spent_until.lock();
            let spent_until = all.entry(principal.caller.id()).or_insert(now);
            let next = now.max(*spent_until) + MINUTE / limit.get();
            if let Some(wait) = next
                .checked_duration_since(now + MINUTE)
                .filter(|wait| !wait.is_zero())
            {
                let refusal = Refusal::new(
                    ErrorType::RateLimit,
                    format!("this caller may make {limit} requests a minute; slow down"),
                );
                return Err(Refusal {
                    retry_after: Some(wait.as_secs_f32().ceil() as u32),
                    ..refusal
                });
            }
            *spent_until = next;
        }
        let known = self.in_flight.read().get(principal.tenant()).cloned();
        let fresh = || {
            self.in_flight
                .write()
                .entry(principal.tenant().into())
                .or_insert_with(|| Arc::new(Semaphore::new(IN_FLIGHT)))
                .clone()
        };
        let full = |_| {
            Refusal::new(
                ErrorType::Overloaded,
                "this tenant has too many decisions under way; try again shortly",
            )
        };
        known
            .unwrap_or_else(fresh)
            .try_acquire_owned()
            .map_err(full)
    }
}

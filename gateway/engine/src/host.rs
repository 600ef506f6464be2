//! All that the engine needs from the world.

use std::sync::Arc;
use std::time::Duration;

use decigate_backend_api::{Backends, StillHolds};
use decigate_chain::{Controls, Recorder};
use decigate_policies::Caller;
use jiff::Timestamp;
use serde_json::Value;

use crate::bundle::VerifiedBundle;
use crate::refusal::Refusal;

pub trait Host: Recorder + Clock + ControlFeed + Chance + Admission + Tokens {
    /// The backends of one bundle.
    type Backends: Backends;
}

pub trait Clock {
    /// The time, which setting the system's clock back does not change.
    fn now(&self) -> Timestamp;

    /// Steady time since some fixed moment, for deadlines.
    fn uptime(&self) -> Duration;
}

/// Stops, suspensions and new bundles, which may come from other processes.
pub trait ControlFeed {
    fn controls(&self) -> Arc<Controls>;

    /// Asks `holds` about the controls and the time at which the result is called. The result is
    /// also false while the host knows of a bundle that it has yet to read.
    fn watch(
        &self,
        holds: impl Fn(&Controls, Timestamp) -> bool + Send + Sync + 'static,
    ) -> StillHolds;

    /// Puts the newest bundle in force, or else marks the present one as superseded.
    async fn adopt_newest_bundle(&self);
}

pub trait Chance {
    /// True with this probability.
    fn draw(&self, probability: f64) -> bool;
}

/// Rate limits and load shedding.
pub trait Admission {
    /// Held for as long as the decision is under way.
    type Admitted;

    fn admit(&self, caller: &Caller) -> Result<Self::Admitted, Refusal>;
}

/// Single sign-on.
pub trait Tokens {
    /// Checks a token's signature, issuer and audience against a bundle. The engine checks expiry.
    fn verify_token(&self, bundle: &VerifiedBundle, token: &str) -> Option<Token>;
}

pub struct Token {
    /// The issuer's name in `site.toml`.
    pub issuer: String,
    /// The header's `typ`.
    pub media_type: Option<String>,
    pub claims: Value,
    /// The key that signed it was the provider's, which has since been out of reach for too long.
    pub is_unconfirmed: bool,
}

//! The world as the engine sees it on a device: one user, one bundle, and one tenant's controls.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use decigate_backend_api::StillHolds;
use decigate_chain::record::{Decision, Event};
use decigate_chain::{CommitError, Controls, Receipt};
use decigate_engine::bundle::VerifiedBundle;
use decigate_engine::{Admission, Chance, Clock, ControlFeed, Host, Refusal, Token, Tokens};
use decigate_policies::Caller;
use jiff::Timestamp;

use crate::backends::OnDevice;
use crate::chain::DeviceChain;
use crate::error::Error;
use crate::model::Runtime;
use crate::platform::Platform;

pub(crate) struct DeviceHost<P, R> {
    pub chain: DeviceChain<P>,
    runtime: PhantomData<R>,
}

impl<P: Platform, R> DeviceHost<P, R> {
    pub fn new(chain: DeviceChain<P>) -> Self {
        Self {
            chain,
            runtime: PhantomData,
        }
    }
}

impl<P: Platform, R: Runtime> Host for DeviceHost<P, R> {
    type Backends = OnDevice<P, R>;
}

/// The engine names the tenant, whose only chain here is the device's.
impl<P: Platform, R> decigate_chain::Recorder for DeviceHost<P, R> {
    async fn commit(&self, _tenant: &str, event: &Event) -> Result<Receipt, CommitError> {
        self.chain.commit(event).await.map_err(|error| {
            let code = match error {
                Error::Bundle(_) => "bundle_superseded",
                Error::Damaged => "audit_damaged",
                _ => "audit_unavailable",
            };
            CommitError { code }
        })
    }

    async fn keep_for_later(&self, _tenant: &str, escalation: Decision) {
        self.chain.hold(escalation);
    }
}

impl<P: Platform, R> Clock for DeviceHost<P, R> {
    fn now(&self) -> Timestamp {
        self.chain.now()
    }

    fn uptime(&self) -> Duration {
        self.chain.platform.uptime()
    }
}

impl<P, R> ControlFeed for DeviceHost<P, R> {
    fn controls(&self) -> Arc<Controls> {
        self.chain.controls.in_force()
    }

    /// This is asked before content is written to a socket, which a device never may.
    fn watch(
        &self,
        _: impl Fn(&Controls, Timestamp) -> bool + Send + Sync + 'static,
    ) -> StillHolds {
        Arc::new(|| false)
    }

    /// A newer bundle comes only with opening the device again.
    async fn adopt_newest_bundle(&self) {}
}

impl<P, R> Chance for DeviceHost<P, R> {
    fn draw(&self, probability: f64) -> bool {
        fastrand::f64() < probability
    }
}

impl<P, R> Admission for DeviceHost<P, R> {
    type Admitted = ();

    fn admit(&self, _: &Caller) -> Result<(), Refusal> {
        Ok(())
    }
}

impl<P, R> Tokens for DeviceHost<P, R> {
    fn verify_token(&self, _: &VerifiedBundle, _: &str) -> Option<Token> {
        None
    }
}

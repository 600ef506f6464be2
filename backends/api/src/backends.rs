//! The backends of one bundle, as the engine sees them.

use std::sync::Arc;
use std::time::Duration;

use decigate_policies::Backend;
use decigate_rulepacks::gate::{self, Findings};
use decigate_specs::Reason;

use crate::{Ask, Authority, Readings};

pub trait Backends {
    /// How long one decision may wait for its answers.
    fn patience(&self) -> Duration;

    /// A digest of all that turns a state into this backend's evidence. Calibrations name it.
    fn pipeline(&self, backend: &str, long_documents: bool) -> Option<&str>;

    /// Whether its model's files are there, judged without reading them.
    fn is_installed(&self, backend: &str) -> bool;

    /// Loads the backend's model if it has one. Nothing is downloaded or dialled.
    async fn ready(&self, backend: &str) -> Result<(), NotReady>;

    /// Puts questions to one backend.
    async fn ask(&self, backend: &Backend, ask: &Ask<'_>, authority: &mut impl Authority) -> Readings;

    /// Runs the sensitivity gate's model. Any failure is a finding that vetoes.
    async fn run_gate(
        &self,
        tenant: &str,
        model: Arc<gate::Model>,
        pieces: Vec<String>,
        time_left: Duration,
    ) -> Findings;
}

/// Why a backend cannot be asked, and what would fix it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NotReady {
    pub reason: Reason,
    pub fix: String,
}

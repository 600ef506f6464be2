//! What every decision shares.

use std::sync::Arc;

use decigate_chain::DigestKey;

use crate::host::Host;
use crate::in_force::{InForce, Snapshot};

pub struct Engine<H: Host> {
    pub host: H,
    pub digests: DigestKey,
    pub(crate) in_force: Arc<InForce<H::Backends>>,
}

impl<H: Host> Engine<H> {
    /// The host keeps `in_force` too, and puts new bundles into it.
    pub fn new(host: H, digests: DigestKey, in_force: Arc<InForce<H::Backends>>) -> Self {
        Self {
            host,
            digests,
            in_force,
        }
    }

    pub fn snapshot(&self) -> Arc<Snapshot<H::Backends>> {
        self.in_force.snapshot()
    }

    /// Whether the records show a newer bundle than the one in force here.
    pub(crate) fn is_behind(&self) -> bool {
        self.host.controls().bundle != self.snapshot().signed.digest
    }
}

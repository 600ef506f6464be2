//! The controls that a device obeys: its own bundle, and what the gateway last told it.

use std::sync::Arc;

use decigate_chain::{Controls, DeviceControls};
use decigate_engine::bundle::VerifiedBundle;
use parking_lot::Mutex;

use crate::error::Error;
use crate::platform::Storage;

/// The setting that keeps what the gateway last said.
const TOLD: &str = "controls";

pub(crate) struct KnownControls(Mutex<Known>);

struct Known {
    told: Option<DeviceControls>,
    in_force: Arc<Controls>,
}

impl KnownControls {
    pub fn new(bundle: &VerifiedBundle) -> Self {
        Self(Mutex::new(Known {
            told: None,
            in_force: Arc::new(of_bundle(bundle)),
        }))
    }

    pub fn in_force(&self) -> Arc<Controls> {
        self.0.lock().in_force.clone()
    }

    /// Takes what an earlier run, or another tab or process, has stored.
    pub async fn load(&self, storage: &impl Storage) -> Result<(), Error> {
        if let Some(stored) = storage.get(TOLD).await? {
            self.take(serde_json::from_str(&stored).map_err(|_| Error::Damaged)?);
        }
        Ok(())
    }

    /// Obeys what the gateway has signed, unless the device knows of something newer. It obeys
    /// even if it cannot store it.
    pub async fn keep(
        &self,
        mut told: DeviceControls,
        storage: &impl Storage,
    ) -> Result<(), Error> {
        self.load(storage).await?;
        told.carry_over(&self.in_force());
        let json = serde_json::to_string(&told).unwrap_or_default();
        if self.take(told) {
            storage.set(TOLD, &json).await?;
        }
        Ok(())
    }

    /// Returns whether they were taken.
    fn take(&self, told: DeviceControls) -> bool {
        let mut known = self.0.lock();
        if known.told.as_ref().is_some_and(|it| told.is_older_than(it)) {
            return false;
        }
        told.apply_to(Arc::make_mut(&mut known.in_force));
        known.told = Some(told);
        true
    }
}

/// The controls of a device that has been told nothing.
pub(crate) fn of_bundle(bundle: &VerifiedBundle) -> Controls {
    let mut controls = Controls::default();
    controls.bundle.clone_from(&bundle.digest);
    controls.bundle_version = bundle.manifest.version;
    controls.root = Some(bundle.trust.digest());
    controls
}

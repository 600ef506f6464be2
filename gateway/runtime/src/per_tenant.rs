//! Invariant 17: something of which each tenant has its own, so that none waits for another's.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::RwLock;

pub struct PerTenant<T>(RwLock<HashMap<String, Arc<T>>>);

impl<T> PerTenant<T> {
    /// The tenant's own, which `make` makes on first use.
    pub fn of(&self, tenant: &str, make: impl FnOnce() -> T) -> Arc<T> {
        if let Some(own) = self.0.read().get(tenant) {
            return own.clone();
        }
        let mut all = self.0.write();
        all.entry(tenant.into())
            .or_insert_with(|| Arc::new(make()))
            .clone()
    }
}

impl<T> Default for PerTenant<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

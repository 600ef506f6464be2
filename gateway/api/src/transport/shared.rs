//! The state of a server's routes.

use std::sync::Arc;

use decigate_runtime::Gateway;

use super::budget::Budget;

pub(crate) struct Shared {
    pub gateway: Arc<Gateway>,
    pub(super) budget: Budget,
}

impl Shared {
    pub fn new(gateway: Arc<Gateway>) -> Arc<Self> {
        Arc::new(Self {
            gateway,
            budget: Budget::new(),
        })
    }
}

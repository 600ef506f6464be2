//! Which records an export holds.

use decigate_signing::json;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{DEPLOYMENT_CHAIN, tenant_of};

/// What to export.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// `None` is every tenant, and the deployment.
    pub tenant: Option<String>,
    #[serde(default, deserialize_with = "json::optional_time")]
    pub from: Option<Timestamp>,
    /// Exclusive.
    #[serde(default, deserialize_with = "json::optional_time")]
    pub to: Option<Timestamp>,
    /// The keyed digest of the one subject whose records are wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Scope {
    pub(crate) fn holds(&self, chain: &str) -> bool {
        self.tenant
            .as_ref()
            .is_none_or(|tenant| tenant == tenant_of(chain))
    }

    /// The chain that an export starts with.
    pub(crate) fn first_chain(&self) -> &str {
        self.tenant.as_deref().unwrap_or(DEPLOYMENT_CHAIN)
    }
}

//! The chains that belong to no tenant.

/// The chain of the deployment's own events. No tenant's name can start with `_`.
pub const DEPLOYMENT_CHAIN: &str = "_deployment";
/// The chain of requests that named no valid key, counted in aggregate.
pub const ANONYMOUS_CHAIN: &str = "_anonymous";
/// The chain of commands run on the gateway's machine without a caller's key.
pub const LOCAL_CHAIN: &str = "_local";

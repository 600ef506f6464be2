//! Tenants, destinations, the Cedar policies over them, and the eligibility check that alone makes
//! a [`Permit`].

mod anchor;
mod backends_file;
mod built_in;
mod cedar;
mod confinement;
mod contact;
mod destination;
mod eligibility;
mod entities;
pub mod excerpt;
mod file_problem;
mod languages;
mod outlet;
mod retention;
mod routing;
mod rulebook;
mod sidecar;
mod site;
mod sync;
mod tenant;
mod terms;
pub mod toml_file;
mod verdict;
mod verdict_cache;
pub mod workbench;

pub use anchor::{Anchor, Unanchored};
pub use built_in::{Duty, is_built_in, is_reserved};
pub use cedar::{Policy, schema_text};
pub use contact::{Contact, ContactKind};
pub use destination::{
    Backend, BackendKind, Limits, ModelEntry, ModelProfile, ModelRole, OppositePair,
};
pub use eligibility::{Classes, Permit, RecordAction, Situation};
pub use entities::Route;
pub use file_problem::FileProblem;
pub use languages::Languages;
pub use outlet::Outlet;
pub use retention::Retention;
pub use routing::{AUTO, Auto};
pub use rulebook::{Rulebook, Sources};
pub use sidecar::{Launch, PORT_MARK};
pub use site::{Issuer, Site};
pub use sync::SyncGrant;
pub use tenant::{Caller, LOCAL_TENANT, Role, Tenant};
pub use terms::{Acceptance, Accepted, Authorised};
pub use verdict::{Cause, Verdict};

/// What `init` writes into `policies/`, by file name.
pub const STARTER: &[(&str, &str)] = &[
    ("access.cedar", include_str!("../starter/access.cedar")),
    (
        "destinations.cedar",
        include_str!("../starter/destinations.cedar"),
    ),
    (
        "example.tests.toml",
        include_str!("../starter/example.tests.toml"),
    ),
];

#[cfg(test)]
mod tests;

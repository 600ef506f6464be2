//! The native host of the engine: a deployment's files, its store, its backends, new bundles and
//! upkeep. Start with [`Gateway`].

mod admission;
pub mod anchoring;
pub mod batch;
mod bundles;
pub mod deployment;
pub mod drift;
mod error;
pub mod escalations;
pub mod exports;
pub mod extraction;
pub mod files;
mod fleet;
mod gateway;
mod heartbeat;
pub mod history;
mod host;
pub mod journal;
mod key_set;
mod lanes;
mod listener;
mod metrics;
pub mod outbox;
mod per_tenant;
mod pipelines;
pub mod settings;
mod strangers;
mod stream_table;
mod streams;
mod supervision;
mod sync;
mod telemetry;
pub mod tokens;
mod upkeep;
pub mod weight;

pub use decigate_remote::sidecar;
pub use deployment::Deployment;
pub use error::{BackendError, Error};
pub use fleet::{Fleet, check_adapter};
pub use gateway::Gateway;
pub use host::NativeHost;
pub use lanes::Lanes;
pub use listener::{Early, Listening};
pub use per_tenant::PerTenant;
pub use pipelines::pipelines;
pub use settings::Settings;

/// One bundle and its backends.
pub type Snapshot = decigate_engine::Snapshot<Fleet>;
/// A caller under one bundle.
pub type Session = decigate_engine::Session<Fleet>;
pub use sync::SyncError;

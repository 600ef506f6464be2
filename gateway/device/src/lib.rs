//! The engine's host on a user's own device, for a browser and an app alike.
//!
//! Start with [`Device`]. A [`Platform`] gives it storage and a clock, and a [`Runtime`] runs its
//! model. It has no network: [`Device::next_upload`] only makes a body for its caller to send.
#![expect(
    async_fn_in_trait,
    reason = "a browser's futures are not Send, so no bound is stated; a native host's are inferred"
)]

mod backends;
mod chain;
mod controls;
mod device;
mod error;
mod host;
mod model;
mod platform;
mod syncing;
pub mod upload;
pub mod vetting;

pub use device::{Device, Identity, Setup};
pub use error::Error;
pub use model::{Model, ModelFiles, Runtime, embed_line};
pub use platform::{Platform, Row, Storage, StorageError};
pub use syncing::Outgoing;

//! Audit records, their hash chains, receipts and offline verification.
//!
//! Nothing here reads a clock or a file. `docs/audit-format.md` specifies the bytes.

mod checkpoint;
mod controls;
mod device_controls;
mod devices;
mod digest;
pub mod escalation;
pub mod excerpt;
pub mod export;
mod head;
pub mod merkle;
mod names;
mod notary;
mod omission;
mod receipt;
pub mod record;
mod recorder;
pub mod retention;
pub mod rollup;
mod scope;
pub mod timestamp;
pub mod verify;

pub use checkpoint::{Checkpoint, CheckpointError, Seal};
pub use controls::{Controls, Listed};
pub use device_controls::{DeviceControls, SignedControls};
pub use devices::{EnrolledDevice, Enrolment};
pub use digest::DigestKey;
pub use head::{BrokenLink, Head, seq_of};
pub use names::{
    ANONYMOUS_CHAIN, DEPLOYMENT_CHAIN, FIRST_LANE, LOCAL_CHAIN, device_chain, lane_chain, lane_of,
    tenant_of,
};
pub use notary::{GoodSignatures, Notary};
pub use omission::Omission;
pub use receipt::Receipt;
pub use recorder::{CommitError, Committed, Recorder};

//! Keys, trust roots, DSSE envelopes and bundle manifests. No I/O and no clock.

mod anchoring;
mod approval;
mod bundle;
mod dsse;
mod error;
mod excerpt;
mod excerpt_table;
mod files;
pub mod json;
mod key;
mod manifest;
pub mod merkle;
mod proof;
mod role;
mod trust;

pub use anchoring::{Authority, Der, Excused};
pub use approval::Approval;
pub use bundle::SignedBundle;
pub use dsse::{Envelope, Payload};
pub use error::Error;
pub use excerpt::{EVERYONE, Excerpt};
pub use excerpt_table::{EXCERPT_TABLE, Part, PartId, Table, TableBuilder};
pub use files::Files;
pub use key::{PrivateKey, PublicKey};
pub use manifest::{Manifest, VerifiedFiles};
pub use proof::Proof;
pub use role::KeyRole;
pub use trust::{Root, Trust, TrustFile, TrustedKey};

/// The version of every format that this crate writes.
pub const FORMAT: u32 = 1;

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex().to_string()
}

#[cfg(test)]
mod tests;

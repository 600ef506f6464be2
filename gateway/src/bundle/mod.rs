//! Bundles: the files that govern, compiled into rules, and the proof that they were signed.

mod approval;
mod artifact;
mod check;
mod diff;
mod rules;
mod working;

use std::sync::Arc;

use anyhow::Result;
use decigate_signing::{Manifest, SignedBundle, Trust};
use jiff::{SignedDuration, Timestamp};

pub use self::approval::{approval_for, approval_path};
pub use self::artifact::{Artifact, Calibrated, RouteStage};
pub use self::check::{Checked, check};
pub use self::diff::diff;
pub use self::rules::{GATE_MODEL, Rules};
pub use self::working::read_working;

/// How long before a bundle or a calibration expires the warnings start.
pub const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Invariant 12: rules that the trust root's keys have signed. Only the constructors here make one.
#[non_exhaustive]
pub struct VerifiedBundle {
    pub rules: Arc<Rules>,
    pub manifest: Manifest,
    pub digest: String,
    pub signers: Vec<String>,
    pub trust: Trust,
}

impl VerifiedBundle {
    /// Reads the bytes of a `bundle.signed`.
    pub fn open(signed: &[u8], trust: Trust) -> Result<Self> {
        Self::verify(SignedBundle::parse(signed)?, trust)
    }

    /// A bundle from the store, under the trust root of its own day.
    pub fn of_the_past(signed: SignedBundle, trust: &Trust) -> Result<Self> {
        let (_, then) = Manifest::verify_past(&signed.envelope, trust)?;
        Self::verify(signed, then)
    }

    fn verify(signed: SignedBundle, trust: Trust) -> Result<Self> {
        let verified = signed.verify(&trust)?;
        let rules = Arc::new(Rules::valid(verified.files, &trust)?);
        Ok(Self {
            rules,
            manifest: verified.manifest,
            digest: verified.digest,
            signers: verified.signers,
            trust,
        })
    }

    /// What an operator should be told about the expiry, if anything.
    pub fn expiry_warning(&self, now: Timestamp) -> Option<String> {
        let expires = self.manifest.expires;
        let state = if now >= expires {
            "expired, so it only delivers escalations, since"
        } else {
            "expires on"
        };
        (expires.duration_since(now) < EXPIRY_WARNING)
            .then(|| format!("the bundle {state} {expires:.0}; run `decigate bundle sign`"))
    }
}

//! The bundles that records name, and their rules against the officers' signature.

use std::collections::BTreeMap;

use decigate_signing::{Envelope, Manifest, Trust};

use super::flaw::Flaw;
use super::outline::Outline;
use super::summary::{Summary, Unproved};
use crate::excerpt::{RulesProof, Texts};

#[derive(Default)]
pub(super) struct Bundles {
    /// By digest, with whether a record was served under it.
    named: BTreeMap<String, bool>,
    /// The seconds for which each bundle with an authority lets a record go without a timestamp.
    pub limits: BTreeMap<String, u32>,
}

/// A `bundle` line.
pub(super) struct Shown {
    pub digest: String,
    pub manifest: Envelope,
    pub rules: Texts,
    pub proof: Option<RulesProof>,
}

impl Bundles {
    pub fn note(&mut self, record: &Outline<'_>) {
        let Some(digest) = record.bundle else {
            return;
        };
        match self.named.get_mut(digest) {
            Some(has_served) => *has_served |= record.is_served,
            None => drop(self.named.insert(digest.into(), record.is_served)),
        }
    }

    pub fn take(&mut self, shown: Shown, trust: &Trust, summary: &mut Summary) -> Result<(), Flaw> {
        let (manifest, _) = Manifest::verify_past(&shown.manifest, trust)?;
        if shown.manifest.digest() != shown.digest {
            return Err(Flaw::ManifestDigest);
        }
        let version = manifest.version;
        let has_served = self.named.get(&shown.digest) == Some(&true);
        if let Some(proof) = &shown.proof {
            proof.verify(&shown.rules, &summary.scope, &manifest)?;
        } else if manifest.excerpts.is_none() {
            summary
                .unproved_rules
                .insert(version, Unproved::AuditKeyOnly);
        } else if shown.rules.is_empty() && !has_served {
            summary
                .unproved_rules
                .insert(version, Unproved::TenantNotListed);
        } else {
            return Err(Flaw::RulesUnproved { version });
        }
        if let Some(authority) = manifest.authority {
            self.limits
                .insert(shown.digest.clone(), authority.within_seconds);
        }
        summary.bundles.insert(shown.digest, version);
        Ok(())
    }

    pub fn check_none_is_left_out(&self, summary: &Summary) -> Result<(), Flaw> {
        let mut named = self.named.keys();
        match named.find(|digest| !summary.bundles.contains_key(*digest)) {
            Some(digest) => Err(Flaw::ManifestLeftOut(digest.clone())),
            None => Ok(()),
        }
    }
}

//! What a gateway tells a device of its tenant's controls, under the audit key.

use std::collections::BTreeSet;

use decigate_signing::{Envelope, FORMAT, KeyRole, Payload, Trust, TrustFile};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::controls::Controls;
use crate::names::tenant_of;
use crate::notary::Notary;

/// The controls that bear on one device, and nothing of another tenant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceControls {
    format: u32,
    /// The name of its chain.
    pub device: String,
    /// The digest of the bundle that it runs, which says whose specs are whose.
    pub bundle: String,
    /// How many trust roots the deployment had had.
    roots: usize,
    at: Timestamp,
    held: BTreeSet<String>,
    /// The gateway could not read that bundle, so `held` may lack some of its specs.
    #[serde(default)]
    pub may_lack_holds: bool,
    suspended: BTreeSet<String>,
    demoted: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SignedControls {
    /// The audit key may have been rotated since the device was given its trust root.
    trust: TrustFile,
    envelope: Envelope,
}

impl Payload for DeviceControls {
    const TYPE: &'static str = "application/vnd.decigate.device-controls+json";
    const NAME: &'static str = "device's controls";
}

impl DeviceControls {
    /// `has_spec` says whether the device's tenant may use a spec under that bundle.
    pub fn of(
        controls: &Controls,
        device: &str,
        bundle: &str,
        has_spec: impl Fn(&str) -> bool,
        at: Timestamp,
    ) -> Self {
        let tenant = tenant_of(device);
        let mut held = controls.held.clone();
        held.retain(|spec| has_spec(spec));
        let own_callers = format!("{tenant}/");
        let mut suspended = controls.suspended.clone();
        suspended.retain(|caller| caller.starts_with(&own_callers));
        let mut demoted = BTreeSet::new();
        for (owner, calibration) in &controls.demoted {
            if owner == tenant {
                demoted.insert(calibration.clone());
            }
        }
        Self {
            format: FORMAT,
            device: device.into(),
            bundle: bundle.into(),
            roots: 0,
            at,
            held,
            may_lack_holds: false,
            suspended,
            demoted,
        }
    }

    pub fn sign(mut self, notary: &Notary) -> Result<SignedControls, decigate_signing::Error> {
        let trust = notary.trust().file().clone();
        self.roots = trust.roots.len();
        let mut envelope = Envelope::new(&self)?;
        envelope.sign(&notary.key);
        Ok(SignedControls { trust, envelope })
    }

    /// A newer trust root counts for more than a later time, which a stolen key could state.
    pub fn is_older_than(&self, other: &Self) -> bool {
        (self.roots, self.at) < (other.roots, other.at)
    }

    /// A list that may lack holds can add one, and lifts none.
    pub fn carry_over(&mut self, known: &Controls) {
        if self.may_lack_holds {
            self.held.extend(known.held.iter().cloned());
        }
    }

    /// Replaces the holds, suspensions and demotions of a device's own controls.
    pub fn apply_to(&self, controls: &mut Controls) {
        let tenant = tenant_of(&self.device);
        let with_owner = |calibration: &String| (tenant.to_owned(), calibration.clone());
        controls.held.clone_from(&self.held);
        controls.suspended.clone_from(&self.suspended);
        controls.demoted = self.demoted.iter().map(with_owner).collect();
    }
}

impl SignedControls {
    /// The controls, if the current audit key of `pinned`, or of a successor of it, signed them.
    pub fn verify(self, pinned: &Trust) -> Option<DeviceControls> {
        let trust = Trust::verify(self.trust).ok()?;
        trust.as_of(&pinned.digest())?;
        let audit_key = trust.root().active(KeyRole::Audit).next()?;
        if !self.envelope.is_signed_by(&audit_key.key) {
            return None;
        }
        let controls: DeviceControls = self.envelope.peek().ok()?;
        (controls.roots == trust.file().roots.len()).then_some(controls)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Event;

    #[test]
    fn a_device_is_told_of_its_own_tenants_demotions_alone() {
        let mut gateway = Controls::default();
        for (tenant, calibration) in [("acme", "ours"), ("acme-west", "theirs")] {
            gateway.apply(Event::Demoted {
                tenant: tenant.into(),
                spec: "queue".into(),
                calibration: calibration.into(),
                cause: String::new(),
            });
        }
        let told = DeviceControls::of(&gateway, "acme~d01", "", |_| true, Timestamp::UNIX_EPOCH);
        assert!(!serde_json::to_string(&told).unwrap().contains("theirs"));

        let mut device = Controls::default();
        assert!(!device.is_demoted("acme", "ours"));
        told.apply_to(&mut device);
        assert!(device.is_demoted("acme", "ours"));
    }

    #[test]
    fn a_list_that_may_lack_holds_lifts_none() {
        for (may_lack_holds, expected) in [(true, &["new", "old"][..]), (false, &["new"])] {
            let mut gateway = Controls::default();
            gateway.held.insert("new".into());
            let mut device = Controls::default();
            device.held.insert("old".into());
            let mut told = DeviceControls::of(&gateway, "acme~d01", "", |_| true, Timestamp::MIN);
            told.may_lack_holds = may_lack_holds;
            told.carry_over(&device);
            told.apply_to(&mut device);
            assert_eq!(Vec::from_iter(device.held), expected);
        }
    }
}

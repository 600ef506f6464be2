//! The state that every process on a store shares. It is the sum of the deployment's chain.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Head;
use crate::devices::EnrolledDevice;
use crate::names::{LOCAL_CHAIN, device_chain};
use crate::record::{Event, Record};
use crate::retention::Hold;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Controls {
    /// The highest bundle version ever activated, and its digest.
    pub bundle_version: u64,
    pub bundle: String,
    /// The digest of the trust root that the last activation ran under.
    pub root: Option<String>,
    pub egress_stopped: bool,
    /// As `tenant/caller`.
    pub suspended: BTreeSet<String>,
    /// Specs that are held at review, by id.
    pub held: BTreeSet<String>,
    pub degraded: BTreeSet<String>,
    /// The legal holds in force, oldest first.
    pub legal_holds: Vec<Hold>,
    /// How many runs of records have been destroyed.
    pub destructions: u64,
    /// By the name of each one's chain.
    #[serde(default)]
    pub devices: BTreeMap<String, EnrolledDevice>,
    /// By tenant and calibration.
    pub(crate) demoted: BTreeSet<(String, String)>,
    /// The last head that a heartbeat gave each chain.
    pub listed: BTreeMap<String, Listed>,
    /// How many of a store's commits to the deployment's chain this is the sum of.
    #[serde(skip)]
    pub commits: i64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub head: Head,
    pub at: Timestamp,
}

impl Controls {
    /// A local command has no labels of its own, so it heeds every tenant's.
    pub fn is_demoted(&self, tenant: &str, calibration: &str) -> bool {
        self.demoted.iter().any(|(owner, demoted)| {
            (owner == tenant || tenant == LOCAL_CHAIN) && demoted == calibration
        })
    }

    /// The subject that this chain's device was enrolled for. All its records are about them.
    pub fn subject_of(&self, chain: &str) -> Option<&str> {
        self.devices.get(chain)?.enrolment.subject.as_deref()
    }

    /// Takes in the next record of the deployment's chain.
    pub fn follow(&mut self, record: Record) {
        let Event::Heartbeat { heads } = record.event else {
            return self.apply(record.event);
        };
        let at = record.at;
        for (chain, head) in heads {
            self.listed.insert(chain, Listed { head, at });
        }
    }

    pub fn apply(&mut self, event: Event) {
        match event {
            Event::BundleActivated {
                bundle,
                version,
                root,
                ..
            } if version >= self.bundle_version => {
                self.bundle_version = version;
                self.bundle = bundle;
                self.root = Some(root);
            }
            // A backup may predate a stop, so a restore assumes that there was one.
            Event::EgressStopped { .. } | Event::Restored { .. } => self.egress_stopped = true,
            Event::EgressResumed { .. } => self.egress_stopped = false,
            Event::CallerSuspended { caller, .. } => drop(self.suspended.insert(caller)),
            Event::CallerResumed { caller, .. } => drop(self.suspended.remove(&caller)),
            Event::SpecHeld { spec, .. } => drop(self.held.insert(spec)),
            Event::SpecReleased { spec, .. } => drop(self.held.remove(&spec)),
            Event::DeviceEnrolled(enrolment) => {
                let chain = device_chain(&enrolment.tenant, &enrolment.key);
                // The first enrolment stands, so that a second undoes no revocation.
                self.devices.entry(chain).or_insert(EnrolledDevice {
                    enrolment: *enrolment,
                    revoked: false,
                });
            }
            Event::DeviceRevoked { device, .. } => {
                if let Some(device) = self.devices.get_mut(&device) {
                    device.revoked = true;
                }
            }
            Event::BackendTested {
                backend,
                passed: true,
                ..
            } => drop(self.degraded.remove(&backend)),
            Event::BackendTested { backend, .. } => drop(self.degraded.insert(backend)),
            Event::Destroyed(_) => self.destructions += 1,
            Event::HoldPlaced(hold) => self.legal_holds.push(*hold),
            Event::HoldReleased { tenant, hold, .. } => {
                self.legal_holds
                    .retain(|held| !held.is_named(&tenant, &hold));
            }
            Event::Demoted {
                tenant,
                calibration,
                ..
            } => drop(self.demoted.insert((tenant, calibration))),
            _ => {}
        }
    }
}

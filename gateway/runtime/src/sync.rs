//! Taking in the records of enrolled devices, and telling them their controls.

use std::collections::HashMap;
use std::sync::Arc;

use decigate_chain::record::Decision;
use decigate_chain::{Checkpoint, DeviceControls, Enrolment, Head, SignedControls, tenant_of};
use decigate_device::upload::{self, Upload};
use decigate_device::vetting::{self, Vocabulary};
use decigate_engine::bundle::Rules;
use decigate_engine::{ErrorType, Refusal};
use decigate_policies::SyncGrant;
use decigate_specs::{DataClass, Outcome};
use decigate_store::{MAX_UPLOAD_RECORDS, UploadError, Urgency};
use jiff::{SignedDuration, Timestamp};

use crate::error::Error;
use crate::gateway::Gateway;

/// How far ahead of the gateway's a device's clock may be. A wrong time zone is less.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(26);
/// Devices run the bundle that they were last given, so one upload names few.
const MAX_BUNDLES: usize = 16;

/// Why an upload was not stored. None of it was.
#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error("this device is not enrolled; an operator can run `decigate device enrol`")]
    NotEnrolled,
    #[error("this device's key has been revoked; start a new store, and enrol it")]
    Revoked,
    #[error("the bundle in force has no sync grant for this tenant, or has expired")]
    NoGrant,
    #[error("the sync grant has changed; give the device the newest bundle")]
    GrantChanged,
    #[error("record {seq} is of class {class}, which the sync grant does not cover")]
    NotCovered { seq: u64, class: DataClass },
    #[error("line {line} is not a record that this device could have made under its bundle")]
    Malformed { line: usize },
    #[error("record {seq} is dated in the future, or before the one that it follows")]
    Misdated { seq: u64 },
    #[error("record {seq} names a bundle that this gateway has never had in force")]
    UnknownBundle { seq: u64 },
    #[error(transparent)]
    Chain(#[from] UploadError),
}

/// One upload's check, with the rules of each bundle that its records name.
struct Vetting<'a> {
    gateway: &'a Gateway,
    device: &'a Enrolment,
    chain: &'a str,
    grant: &'a SyncGrant,
    bundles: HashMap<String, (Arc<Rules>, Option<Vocabulary>)>,
}

impl Gateway {
    /// Stores those of a device's records that are new, and returns the head of its chain.
    pub async fn sync(&self, upload: &Upload) -> Result<Head, SyncError> {
        let checkpoint = upload.checkpoint.parse::<Checkpoint>();
        let checkpoint = checkpoint.map_err(|_| UploadError::Unsigned)?;
        let device = self.signer_of(&checkpoint)?;
        let grant = self.sync_grant(&device.tenant)?;
        if !grant.is_within(&upload.grant) {
            return Err(SyncError::GrantChanged);
        }
        if upload.records.is_empty() {
            let head = self.stored_head(&checkpoint.chain).await;
            return Ok(head.map_err(UploadError::Store)?);
        }
        let mut vetting = Vetting {
            gateway: self,
            device: &device,
            chain: &checkpoint.chain,
            grant: &grant,
            bundles: HashMap::new(),
        };
        let checking = vetting.check(&upload.records);
        let size = upload.records.len();
        let urgency = self.lanes.run(&device.tenant, size, checking).await?;
        // The check may have waited its turn, and a revocation counts from when it is seen.
        self.signer_of(&checkpoint)?;
        let run = decigate_store::Upload {
            tenant: &device.tenant,
            key: device.key,
            records: &upload.records,
            checkpoint: &upload.checkpoint,
        };
        Ok(self.log.adopt(&run, urgency).await?)
    }

    /// The controls of an enrolled device's tenant, whether or not its records were taken.
    pub async fn controls_for(&self, upload: &Upload) -> Option<SignedControls> {
        let checkpoint: Checkpoint = upload.checkpoint.parse().ok()?;
        let device = self.signer_of(&checkpoint).ok()?;
        let bundle = upload.bundle.as_ref()?;
        // Devices order controls by this time, so they must hold all that was committed before it.
        let now = self.now();
        let controls = match self.log.current_controls().await {
            Ok(controls) => controls,
            Err(error) => {
                tracing::error!(%error, "a device could not be told its controls");
                return None;
            }
        };
        let mut rules = self.snapshot().rules.clone();
        let mut may_lack_holds = false;
        // A past bundle is costly to compile, and only a hold needs it.
        if !controls.held.is_empty() {
            match self.rules_of_the_day(bundle).await {
                Ok(of_device) => rules = of_device,
                // The bundle in force still shows some of the holds to be this tenant's.
                Err(_) => may_lack_holds = true,
            }
        }
        let has_spec = |id: &str| {
            let spec = rules.book.specs.get(id);
            spec.is_some_and(|spec| spec.admits(&device.tenant))
        };
        let mut own = DeviceControls::of(&controls, &checkpoint.chain, bundle, has_spec, now);
        own.may_lack_holds = may_lack_holds;
        own.sign(&self.log.notary()).ok()
    }

    async fn stored_head(&self, chain: &str) -> Result<Head, decigate_store::Error> {
        let mut store = self.log.reader(tenant_of(chain)).await?;
        store.head(chain, &self.log.notary()).await
    }

    /// Only the key's holder learns whether it was revoked.
    fn signer_of(&self, checkpoint: &Checkpoint) -> Result<Enrolment, SyncError> {
        let controls = self.log.controls();
        let snapshot = self.snapshot();
        let deployment = snapshot.signed.trust.deployment();
        let device = controls.devices.get(&checkpoint.chain);
        let device = device.filter(|it| checkpoint.verify(deployment, &[it.enrolment.key]).is_ok());
        match device {
            Some(device) if !device.revoked => Ok(device.enrolment.clone()),
            Some(_) => Err(SyncError::Revoked),
            None => Err(SyncError::NotEnrolled),
        }
    }

    fn sync_grant(&self, tenant: &str) -> Result<SyncGrant, SyncError> {
        let snapshot = self.snapshot();
        let tenant = snapshot.rules.book.tenants.get(tenant);
        match tenant.and_then(|tenant| tenant.sync.clone()) {
            Some(grant) if !snapshot.is_expired(self.now()) => Ok(grant),
            _ => Err(SyncError::NoGrant),
        }
    }
}

impl Vetting<'_> {
    /// Says how urgent the records are.
    async fn check(&mut self, records: &str) -> Result<Urgency, SyncError> {
        if records.lines().count() > MAX_UPLOAD_RECORDS {
            return Err(UploadError::Malformed.into());
        }
        let latest = self.gateway.now() + CLOCK_SLACK;
        let mut earliest = Timestamp::UNIX_EPOCH;
        let mut urgency = Urgency::Ordinary;
        for (line, text) in (1..).zip(records.lines()) {
            let Some((record, decision)) = vetting::read(text, self.chain) else {
                return Err(SyncError::Malformed { line });
            };
            let seq = record.seq;
            if !(earliest..=latest).contains(&record.at) {
                return Err(SyncError::Misdated { seq });
            }
            earliest = record.at;
            self.load_bundle_of(&decision, seq).await?;
            let Some((rules, Some(vocabulary))) = self.bundles.get(&decision.context.bundle) else {
                return Err(SyncError::Malformed { line });
            };
            if !vocabulary.admits(&decision) {
                return Err(SyncError::Malformed { line });
            }
            if let Some(class) = upload::uncovered(self.grant, &decision, &rules.book) {
                return Err(SyncError::NotCovered { seq, class });
            }
            if decision.outcome == Some(Outcome::Escalate) {
                urgency = Urgency::Escalation;
            }
        }
        Ok(urgency)
    }

    async fn load_bundle_of(&mut self, decision: &Decision, seq: u64) -> Result<(), SyncError> {
        let digest = &decision.context.bundle;
        if self.bundles.contains_key(digest) {
            return Ok(());
        }
        let rules = match self.gateway.rules_of_the_day(digest).await {
            Ok(rules) => rules,
            Err(Error::Store(error)) if !matches!(error, decigate_store::Error::Damaged(_)) => {
                return Err(UploadError::Store(error).into());
            }
            Err(_) => return Err(SyncError::UnknownBundle { seq }),
        };
        let Enrolment { tenant, caller, .. } = self.device;
        let caller = rules.book.callers.get(&format!("{tenant}/{caller}"));
        let vocabulary = caller.map(|caller| Vocabulary::new(&rules, digest, caller));
        if self.bundles.len() == MAX_BUNDLES {
            self.bundles.clear();
        }
        self.bundles.insert(digest.clone(), (rules, vocabulary));
        Ok(())
    }
}

impl SyncError {
    pub fn refusal(&self) -> Refusal {
        let error_type = match self {
            Self::NotEnrolled | Self::Revoked => ErrorType::Authentication,
            Self::NoGrant | Self::GrantChanged | Self::NotCovered { .. } => ErrorType::Policy,
            Self::Chain(UploadError::Gap { .. } | UploadError::Fork { .. }) => ErrorType::Conflict,
            Self::Chain(UploadError::Store(error)) => {
                tracing::error!(%error, "a device's records could not be stored");
                return Refusal::audit_failed();
            }
            Self::Chain(
                UploadError::Malformed | UploadError::Unsigned | UploadError::Backdated { .. },
            )
            | Self::Malformed { .. }
            | Self::Misdated { .. }
            | Self::UnknownBundle { .. } => ErrorType::Validation,
        };
        Refusal::new(error_type, self.to_string())
    }

    /// For a gap, the record that the device must send next.
    pub fn next(&self) -> Option<u64> {
        match self {
            Self::Chain(UploadError::Gap { next }) => Some(*next),
            _ => None,
        }
    }
}

//! The device's side of sync. Its caller sends each upload, and hands back the reply.

use std::sync::atomic::Ordering;

use decigate_chain::record::{Event, Record};
use decigate_chain::{Checkpoint, Head, SignedControls};
use decigate_policies::SyncGrant;
use serde::{Deserialize, Serialize};

use crate::device::Device;
use crate::error::Error;
use crate::model::Runtime;
use crate::platform::{Platform, Row};
use crate::upload::{self, Refused, Stored, Upload};

/// The setting that says how many records the gateway has.
const SYNCED: &str = "synced";
const MAX_RECORDS: u32 = 200;
/// A record's quotes are escaped in an upload, so it may take twice its length.
const MAX_RECORD_BYTES: usize = upload::MAX_BYTES / 4;

/// A body to POST, with no key and no cookie.
#[derive(Serialize)]
pub struct Outgoing {
    pub url: String,
    pub body: String,
    pub records: u32,
}

/// The part of an upload that comes from the chain.
struct Run {
    records: String,
    count: u32,
    checkpoint: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Answer {
    Stored(Stored),
    Refused(Refused<Detail>),
}

#[derive(Deserialize)]
struct Detail {
    message: String,
}

impl<P: Platform, R: Runtime> Device<P, R> {
    /// The next body to send. Send each, and acknowledge it, until there is none. Such a round
    /// always has one, if only of no records, since each reply brings the tenant's controls.
    pub async fn next_upload(&self) -> Result<Option<Outgoing>, Error> {
        let grant = self.grant()?;
        let has_just_heard = self.has_just_heard.swap(false, Ordering::Relaxed);
        let run = match self.unsynced(grant).await {
            Ok(Some(run)) => run,
            Ok(None) | Err(Error::NotCovered { .. }) if !has_just_heard => self.empty_run().await?,
            Ok(None) => return Ok(None),
            Err(error) => return Err(error),
        };
        let upload = Upload {
            grant: grant.clone(),
            bundle: Some(self.chain().bundle.digest.clone()),
            records: run.records,
            checkpoint: run.checkpoint,
        };
        let destination = grant.destination.as_str().trim_end_matches('/');
        Ok(Some(Outgoing {
            url: format!("{destination}{}", upload::ROUTE),
            body: serde_json::to_string(&upload).unwrap_or_default(),
            records: run.count,
        }))
    }

    /// Takes the gateway's reply to an upload, whatever its status. A reply that lacks any of the
    /// controls is an error, though the records that it acknowledges are not sent again.
    pub async fn acknowledge(&self, reply: &[u8]) -> Result<(), Error> {
        let mut answer: Answer = serde_json::from_slice(reply).map_err(|_| Error::StrangeReply)?;
        let (Answer::Stored(Stored { controls, .. }) | Answer::Refused(Refused { controls, .. })) =
            &mut answer;
        let omission = match controls.take() {
            Some(signed) => self.obey(signed).await?,
            None => Some(Error::NoControls),
        };
        let synced = match answer {
            Answer::Stored(Stored { stored, .. }) if self.has(stored).await? => stored.seq,
            Answer::Stored(_) => return Err(Error::Forked),
            // The gateway has lost records, as after a restore. The next upload goes back for them.
            Answer::Refused(Refused {
                next: Some(next), ..
            }) => self.synced().await?.min(next.saturating_sub(1)),
            Answer::Refused(Refused { detail, .. }) => {
                let message = detail.message;
                return Err(Error::Refused { message });
            }
        };
        let storage = &self.chain().platform;
        storage.set(SYNCED, &synced.to_string()).await?;
        if let Some(omission) = omission {
            return Err(omission);
        }
        self.has_just_heard.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Returns what the controls leave out, if anything.
    async fn obey(&self, signed: SignedControls) -> Result<Option<Error>, Error> {
        let chain = self.chain();
        let current = chain.current().await?;
        let told = signed.verify(&chain.bundle.trust);
        match told {
            Some(told) if told.device == *current.name && told.bundle == chain.bundle.digest => {
                let omission = told.may_lack_holds.then_some(Error::HoldsUnknown);
                chain.obey(told).await?;
                Ok(omission)
            }
            _ => Err(Error::ForeignControls),
        }
    }

    /// The oldest records that the gateway lacks, if there are any and the grant lets them go.
    async fn unsynced(&self, grant: &SyncGrant) -> Result<Option<Run>, Error> {
        let synced = self.synced().await?;
        let mut records = String::new();
        let mut last = None;
        for row in self.records(synced, MAX_RECORDS).await? {
            if let Err(refusal) = self.require_covered(grant, &row) {
                if last.is_none() {
                    return Err(refusal);
                }
                break;
            }
            records += &row.line;
            records.push('\n');
            last = Some(row);
            if records.len() > MAX_RECORD_BYTES {
                break;
            }
        }
        Ok(last.map(|last| Run {
            records,
            count: last.seq.saturating_sub(synced) as u32,
            checkpoint: last.checkpoint,
        }))
    }

    /// It signs the chain's origin, which tells nothing of records that the grant keeps back.
    async fn empty_run(&self) -> Result<Run, Error> {
        let chain = self.chain();
        let current = chain.current().await?;
        let deployment = chain.bundle.trust.deployment();
        let origin = [(&*current.name, Head::origin(deployment, &current.name))];
        let signed = Checkpoint::sign(deployment, &current.key, &origin, chain.now());
        Ok(Run {
            records: String::new(),
            count: 0,
            checkpoint: signed.iter().map(Checkpoint::to_string).collect(),
        })
    }

    fn grant(&self) -> Result<&SyncGrant, Error> {
        let chain = self.chain();
        let Some(grant) = &self.caller.tenant.sync else {
            let tenant = chain.tenant.clone();
            return Err(Error::NoGrant { tenant });
        };
        if chain.now() >= chain.bundle.manifest.expires {
            return Err(Error::GrantExpired);
        }
        Ok(grant)
    }

    fn require_covered(&self, grant: &SyncGrant, row: &Row) -> Result<(), Error> {
        let record: Record = serde_json::from_str(&row.line).map_err(|_| Error::Damaged)?;
        let Event::Decision(decision) = &record.event else {
            return Err(Error::Damaged);
        };
        match upload::uncovered(grant, decision, &self.chain().bundle.rules.book) {
            Some(class) => Err(Error::NotCovered {
                seq: row.seq,
                class,
            }),
            None => Ok(()),
        }
    }

    async fn synced(&self) -> Result<u64, Error> {
        match self.chain().platform.get(SYNCED).await? {
            Some(seq) => seq.parse().map_err(|_| Error::Damaged),
            None => Ok(0),
        }
    }

    /// Whether the device's own chain passes through this head.
    async fn has(&self, head: Head) -> Result<bool, Error> {
        // Every chain starts at its origin, which has no row.
        if head.seq == 0 {
            return Ok(true);
        }
        let storage = &self.chain().platform;
        let Some(row) = storage.after(head.seq - 1, 1).await?.pop() else {
            return Ok(false);
        };
        let checkpoint: Checkpoint = row.checkpoint.parse().map_err(|_| Error::Damaged)?;
        Ok(checkpoint.head == head)
    }
}

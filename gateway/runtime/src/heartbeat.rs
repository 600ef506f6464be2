//! Heartbeats, which show that a quiet chain was idle and not cut.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use decigate_chain::record::Event;
use decigate_chain::{Checkpoint, Receipt, tenant_of};
use decigate_store::{End, Log, Urgency};
use futures::future::try_join_all;
use jiff::Timestamp;

use crate::deployment::Deployment;
use crate::error::Error;
use crate::{exports, files};

/// Each heartbeat of a tenant that stays quiet comes a period later than the last did, up to this
/// many periods. So idle tenants cost little.
const LONGEST_GAP: u16 = 24;
/// Timers are not exact, and what falls due just after one should not wait for the next.
const SLACK_PERIODS: f32 = 0.1;

pub(crate) fn bare() -> Event {
    Event::Heartbeat {
        heads: BTreeMap::new(),
    }
}

pub(crate) struct Heartbeats {
    every: Duration,
    /// How many each quiet tenant has had in a row.
    sent: HashMap<String, u16>,
}

impl Heartbeats {
    pub fn new(every: Duration) -> Self {
        Self {
            every,
            sent: HashMap::new(),
        }
    }

    pub async fn send(&mut self, deployment: &Deployment, log: &Log) -> Result<(), Error> {
        let notary = log.notary();
        let ends = log.control_reader().await?.ends(&notary).await?;
        let event = bare();
        let due = self.take_due(&ends, log.clock().now());
        let commits = due.into_iter().map(|tenant| log.commit(tenant, &event));
        let receipts = try_join_all(commits).await?;

        // What others have committed since the read is for the next round.
        let mut checkpoints = BTreeMap::new();
        for End { checkpoint, .. } in ends {
            checkpoints.insert(checkpoint.chain.clone(), checkpoint);
        }
        for receipt in &receipts {
            checkpoints.insert(receipt.chain().into(), checkpoint_of(receipt)?);
        }
        let heads = Vec::from_iter(checkpoints.values().cloned());
        let listing = exports::list_heads(Urgency::Ordinary, log, &heads).await?;
        checkpoints.insert(listing.chain().into(), checkpoint_of(&listing)?);

        if let Some(path) = &deployment.settings.audit.checkpoint_file {
            let path = deployment.path(path);
            let lines = exports::checkpoint_lines(&Vec::from_iter(checkpoints.into_values()));
            append(&path, &lines).map_err(files::cannot_write(&path))?;
        }
        Ok(())
    }

    /// The tenants none of whose chains has moved lately.
    fn take_due<'a>(&mut self, ends: &'a [End], now: Timestamp) -> Vec<&'a str> {
        let mut newest = BTreeMap::<_, &End>::new();
        for end in ends {
            let known = newest
                .entry(tenant_of(&end.checkpoint.chain))
                .or_insert(end);
            if end.checkpoint.at > known.checkpoint.at {
                *known = end;
            }
        }
        newest.retain(|tenant, _| !tenant.starts_with('_'));
        let mut due = Vec::new();
        for (tenant, end) in newest {
            let sent = self.sent.entry(tenant.into()).or_default();
            if !end.is_heartbeat {
                *sent = 0;
            }
            let periods = f32::from((*sent).max(1)) - SLACK_PERIODS;
            if end.checkpoint.at < now - self.every.mul_f32(periods) {
                *sent = LONGEST_GAP.min(*sent + 1);
                due.push(tenant);
            }
        }
        due
    }
}

/// This process has just signed it, so it needs no check.
fn checkpoint_of(receipt: &Receipt) -> Result<Checkpoint, decigate_store::Error> {
    Ok(receipt.checkpoint().parse()?)
}

fn append(path: &Path, lines: &str) -> std::io::Result<()> {
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)?;
    file.write_all(lines.as_bytes())?;
    file.sync_data()
}

//! What a verified export holds.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::flaw::{Failure, Flaw};
use super::wait::Wait;
use crate::export::Scope;
use crate::{Head, Omission};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub deployment: String,
    pub created: Timestamp,
    pub scope: Scope,
    pub records: u64,
    pub chains: BTreeMap<String, ChainSummary>,
    /// Bundle versions by digest.
    pub bundles: BTreeMap<String, u64>,
    /// Kept heads that the export bears out.
    pub anchors: usize,
    /// Kept heads that belong to another tenant or time.
    pub anchors_out_of_scope: usize,
    /// The key that signed the export has been replaced. If it was stolen, only a kept head
    /// vouches for the export.
    pub retired_key: bool,
    /// By version, the bundles whose rules the officers' signature does not cover.
    pub unproved_rules: BTreeMap<u64, Unproved>,
    pub timestamps: TimestampSummary,
    #[serde(skip)]
    pub(super) lines: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChainSummary {
    /// The record before the first one exported.
    pub after: Head,
    /// Records in scope, up to `after`, are in a segment file and not in this export.
    pub archived: bool,
    pub head: Head,
    /// The time of the checkpoint at `after`.
    #[serde(skip)]
    pub opened_at: Option<Timestamp>,
    /// The time of the last checkpoint.
    pub signed_at: Option<Timestamp>,
    /// Where the chain says that it was restored from a backup.
    pub restores: Vec<u64>,
    /// What its records say was destroyed, of this chain or another.
    pub destroyed: Vec<Omission>,
}

/// Why the officers' signature does not cover the rules that an export gives for a bundle.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unproved {
    /// The bundle is from a release that signed no excerpts.
    AuditKeyOnly,
    /// The export gives none, and none of its records was served under the bundle.
    TenantNotListed,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct TimestampSummary {
    pub tokens: u64,
    /// Records that a token covers, and those that none does.
    pub anchored: u64,
    pub unanchored: u64,
    /// The longest that any record waited for its token, or has waited so far.
    pub longest_wait: Option<Wait>,
    /// The time of the oldest record that no token covers.
    pub unanchored_since: Option<Timestamp>,
    /// Records from times that the officers have excused.
    pub excused: u64,
    /// For each bundle with an authority, the longest wait under it, and its limit.
    #[serde(skip)]
    pub(super) held_to: Vec<(Wait, SignedDuration)>,
}

impl Summary {
    /// Fails if a record went without a timestamp for longer than its bundle allows, or any record
    /// for longer than `within`. It stands apart so that an outage holds up no archive.
    pub fn require_timely(&self, within: Option<SignedDuration>) -> Result<(), Failure> {
        let mut due = self.timestamps.held_to.clone();
        due.extend(self.timestamps.longest_wait.clone().zip(within));
        match due
            .into_iter()
            .find(|(wait, limit)| wait.duration() > *limit)
        {
            Some((wait, limit)) => Err(Failure::Invalid {
                line: self.lines,
                flaw: Flaw::Backdated { wait, limit },
            }),
            None => Ok(()),
        }
    }

    /// The archived and destroyed records that the export's scope reaches into.
    pub fn left_out(&self) -> Vec<Omission> {
        let destroyed = self.destroyed();
        let mut omissions = Vec::new();
        for (chain, found) in &self.chains {
            let Some(opened_at) = found.opened_at.filter(|_| found.archived) else {
                continue;
            };
            let archived = |first_seq, last_seq, last_at| Omission {
                chain: chain.clone(),
                first_seq,
                last_seq,
                first_at: None,
                last_at,
                destroyed: None,
            };
            let mut next = 1;
            for run in destroyed.iter().filter(|run| run.chain == *chain) {
                if next < run.first_seq {
                    let last_at = run.first_at.unwrap_or(opened_at);
                    omissions.push(archived(next, run.first_seq - 1, last_at));
                }
                omissions.push(Omission::clone(run));
                next = run.last_seq.saturating_add(1);
            }
            if next <= found.after.seq {
                omissions.push(archived(next, found.after.seq, opened_at));
            }
        }
        omissions
    }

    /// Each run that the export's records say was destroyed, in order of chain and position.
    pub fn destroyed(&self) -> Vec<&Omission> {
        let mut runs = BTreeMap::new();
        for run in self.chains.values().flat_map(|found| &found.destroyed) {
            runs.entry((&run.chain, run.first_seq)).or_insert(run);
        }
        runs.into_values().collect()
    }
}

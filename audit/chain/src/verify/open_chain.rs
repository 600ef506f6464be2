//! The checks on one chain of an export, from its `chain` line to its last checkpoint.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::anchor::Anchor;
use crate::export::Scope;
use crate::export::millis;
use crate::record::{Event, Record};
use crate::verify::ChainSummary;
use crate::{Checkpoint, Head};

pub(crate) struct OpenChain {
    pub name: String,
    pub summary: ChainSummary,
    /// The last record under a checkpoint.
    signed: u64,
    /// The time of the checkpoint at the record before the first.
    opened_at: Option<Timestamp>,
    /// How far the chain's own `archived` records reach.
    archived: u64,
    /// Heads still to be met, the next one last.
    anchors: Vec<Anchor>,
    listed: Vec<Head>,
    /// Anchors that have been met.
    met: Vec<Anchor>,
}

impl OpenChain {
    /// `listed` are the heads that the deployment's own chain gave this one.
    pub fn new(
        name: String,
        after: Head,
        archived: bool,
        mut anchors: Vec<Anchor>,
        mut listed: Vec<Head>,
    ) -> Self {
        anchors.retain(|anchor| anchor.head.seq >= after.seq);
        anchors.sort_by_key(|anchor| Reverse(anchor.head.seq));
        listed.retain(|head| head.seq >= after.seq);
        listed.sort_by_key(|head| Reverse(head.seq));
        let summary = ChainSummary {
            after,
            archived,
            head: after,
            signed_at: None,
            restores: Vec::new(),
        };
        Self {
            name,
            summary,
            signed: after.seq,
            opened_at: None,
            archived: 0,
            anchors,
            listed,
            met: Vec::new(),
        }
    }

    pub fn follow(&mut self, line: &[u8]) -> Result<(), String> {
        self.summary
            .head
            .follow(line)
            .map_err(|why| format!("in {}, {why}", self.name))
    }

    pub fn note(&mut self, record: &Record) {
        match record.event {
            Event::Restored { .. } => self.summary.restores.push(record.seq),
            Event::Archived { through, .. } => self.archived = self.archived.max(through),
            _ => {}
        }
    }

    /// Compares the head with whatever was kept for its position.
    pub fn meet_anchors(&mut self) -> Result<(), String> {
        let head = self.summary.head;
        let rewritten = |source: &str, chain: &Self| {
            let seq = head.seq;
            let name = &chain.name;
            let restore = chain.restore_note();
            Err(format!(
                "record {seq} of {name} is not the one in {source}: the chain was rewritten{restore}"
            ))
        };
        while let Some(anchor) = self.anchors.pop_if(|anchor| anchor.head.seq == head.seq) {
            if anchor.head != head {
                return rewritten(&anchor.source, self);
            }
            self.met.push(anchor);
        }
        while let Some(listed) = self.listed.pop_if(|listed| listed.seq == head.seq) {
            if listed != head {
                return rewritten(OWN_CHAIN, self);
            }
        }
        Ok(())
    }

    /// `checkpoint` has had its signature checked.
    pub fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), String> {
        let name = &self.name;
        let head = self.summary.head;
        if checkpoint.chain == *name && checkpoint.head.seq > head.seq {
            return Err(format!(
                "in {name}, record {} is missing: the chain was cut short",
                head.seq + 1
            ));
        }
        if checkpoint.chain != *name || checkpoint.head != head {
            let first = head.seq.min(self.signed + 1);
            return Err(format!(
                "in {name}, records {first} to {} are not the ones that were signed",
                head.seq
            ));
        }
        if head == self.summary.after {
            self.opened_at = Some(checkpoint.at);
        }
        self.signed = head.seq;
        self.summary.signed_at = Some(checkpoint.at);
        Ok(())
    }

    /// Returns what the chain holds, and the anchors that it bore out.
    pub fn close(self, scope: &Scope) -> Result<(ChainSummary, Vec<Anchor>), String> {
        let name = &self.name;
        let ChainSummary {
            after,
            head,
            archived,
            ..
        } = &self.summary;
        if self.signed != head.seq {
            return Err(format!(
                "in {name}, no checkpoint covers the records after {}",
                self.signed
            ));
        }
        let (first_ms, last_ms) = millis(scope.from, scope.to);
        // The `archived` record can come after the end of a range. Then the exporter has checked it.
        let in_archive = *archived && (scope.to.is_some() || self.archived >= after.seq);
        if after.seq > 0
            && !self
                .opened_at
                .is_some_and(|at| in_archive || at.as_millisecond() < first_ms)
        {
            return Err(format!(
                "in {name}, records up to {} are left out, and were not archived",
                after.seq
            ));
        }
        let due = self
            .anchors
            .iter()
            .rev()
            .filter(|anchor| anchor.at.as_millisecond() <= last_ms);
        let listed = self.listed.last().map(|listed| (OWN_CHAIN, listed.seq));
        if let Some((source, seq)) = due
            .map(|anchor| (anchor.source.as_str(), anchor.head.seq))
            .chain(listed)
            .next()
        {
            return Err(format!(
                "{source} shows record {seq} of {name}, but the export ends at {}: the chain was rolled back{}, \
                 unless the export is older than that record",
                head.seq,
                self.restore_note()
            ));
        }
        Ok((self.summary, self.met))
    }

    fn restore_note(&self) -> String {
        self.summary
            .restores
            .last()
            .map(|seq| format!(" (it declares a restore at record {seq})"))
            .unwrap_or_default()
    }
}

const OWN_CHAIN: &str = "the deployment's own chain";

//! What one commit holds, and its stored bytes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use decigate_chain::{Checkpoint, Head, Notary, Seal};
use decigate_signing::PublicKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::compress::{compress, decompress};
use crate::error::{Damage, Error};

/// The lane of the deployment's own chain, which every writer shares.
pub(crate) const CONTROL_LANE: i64 = 0;
/// What a record's line adds to its event: a position, an id, a time and a hash.
const LINE_OVERHEAD: usize = 256;

/// Records that were synced together, under one signature.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Commit {
    /// Rises along each lane and each chain. The store gives it, and a restore gives another.
    #[serde(skip)]
    pub id: i64,
    pub lane: i64,
    /// Its place in the lane, from 1.
    pub number: i64,
    /// In Unix milliseconds.
    pub at: i64,
    pub(crate) once: Option<String>,
    #[serde(with = "hex")]
    pub(crate) seal: Vec<u8>,
    pub parts: Vec<Part>,
}

/// The records that a commit added to one chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub label: Label,
    /// The lines that an export carries. Empty once archived.
    pub records: String,
}

/// All that is kept of a part once it is archived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub chain: String,
    pub first_seq: u64,
    pub head: Head,
    /// A row of store format 1 has a time and a checkpoint of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) format_1: Option<Box<SignedAlone>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) device: Option<Box<DeviceCheckpoint>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SignedAlone {
    pub at: i64,
    pub checkpoint: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DeviceCheckpoint {
    pub key: PublicKey,
    pub checkpoint: String,
}

/// The line before a part's records: its label, and their length.
#[derive(Serialize, Deserialize)]
struct Header<L>(L, usize);

/// A part as it was read from the store.
pub(crate) struct StoredPart {
    pub part: Part,
    /// With the labels of all its parts, and none of their records.
    pub commit: Arc<Commit>,
}

impl Part {
    /// An empty part, which follows `head`.
    pub(crate) fn after(chain: String, head: Head) -> Self {
        let label = Label {
            chain,
            first_seq: head.seq + 1,
            head,
            format_1: None,
            device: None,
        };
        Self {
            label,
            records: String::new(),
        }
    }

    /// Adds events, each a JSON object. Returns each one's id and head.
    pub(crate) fn add(&mut self, events: &[&[u8]], at: &str) -> Result<Vec<(String, Head)>, Error> {
        let Label { chain, head, .. } = &mut self.label;
        let mut lines = std::mem::take(&mut self.records).into_bytes();
        lines.reserve(events.iter().map(|event| event.len() + LINE_OVERHEAD).sum());
        let mut added = Vec::with_capacity(events.len());
        for event in events {
            let id = head.seal(chain, at, event, &mut lines);
            added.push((id, *head));
        }
        self.records = String::from_utf8(lines).or(Err(Error::Damaged(Damage::Record)))?;
        Ok(added)
    }

    /// Moves `head` past the records, if they follow it.
    pub(crate) fn follow(&self, head: &mut Head) -> Result<(), Damage> {
        for line in self.records.lines() {
            if let Err(link) = head.follow(line.as_bytes()) {
                let chain = self.label.chain.clone();
                return Err(Damage::Link { chain, link });
            }
        }
        Ok(())
    }
}

impl Commit {
    /// Signs for all the parts at once, and returns the checkpoint of each.
    pub(crate) fn sign(&mut self, notary: &Notary, now: Timestamp) -> Vec<Checkpoint> {
        let checkpoints = notary.checkpoints(&self.heads(), now);
        self.at = now.as_millisecond();
        if let Some(first) = checkpoints.first() {
            self.seal = first.seal().to_bytes();
        }
        checkpoints
    }

    /// When a part was committed, in Unix milliseconds.
    pub fn time_of(&self, part: &Part) -> i64 {
        part.label.format_1.as_ref().map_or(self.at, |own| own.at)
    }

    /// A part's checkpoint as it is stored, unchecked.
    pub(crate) fn checkpoint_of(&self, part: &Part) -> String {
        self.checkpoint_among(&OnceLock::new(), part)
    }

    /// `all` keeps the checkpoint of every part, since one tree gives them all.
    fn checkpoint_among(&self, all: &OnceLock<Vec<Checkpoint>>, part: &Part) -> String {
        if let Some(own) = &part.label.format_1 {
            return own.checkpoint.clone();
        }
        let checkpoints = all.get_or_init(|| {
            let at = Timestamp::from_millisecond(self.at).unwrap_or_default();
            Checkpoint::under(&Seal::from_bytes(&self.seal), &self.heads(), at)
        });
        let own = checkpoints
            .iter()
            .find(|each| each.chain == part.label.chain);
        own.map(Checkpoint::to_string).unwrap_or_default()
    }

    /// The parts whose labels pass, in order.
    pub(crate) fn into_parts(mut self, is_wanted: impl Fn(&Label) -> bool) -> Vec<StoredPart> {
        let mut wanted = Vec::new();
        for part in &mut self.parts {
            let records = std::mem::take(&mut part.records);
            if is_wanted(&part.label) {
                let label = part.label.clone();
                wanted.push(Part { label, records });
            }
        }
        let commit = Arc::new(self);
        let stored = |part| StoredPart {
            part,
            commit: commit.clone(),
        };
        wanted.into_iter().map(stored).collect()
    }

    pub(crate) fn record_bytes(&self) -> usize {
        self.parts.iter().map(|part| part.records.len()).sum()
    }

    pub(crate) fn body(&self) -> Result<Vec<u8>, Error> {
        let mut body = Vec::with_capacity(self.record_bytes() + self.parts.len() * LINE_OVERHEAD);
        for Part { label, records } in &self.parts {
            serde_json::to_writer(&mut body, &Header(label, records.len()))?;
            body.push(b'\n');
            body.extend(records.as_bytes());
        }
        compress(&body)
    }

    pub(crate) fn parts_in(body: &[u8]) -> Result<Vec<Part>, Error> {
        let body = decompress(body)?;
        let parts = str::from_utf8(&body).ok().and_then(split_parts);
        parts.ok_or(Error::Damaged(Damage::Row))
    }

    fn heads(&self) -> Vec<(&str, Head)> {
        let labels = self.parts.iter().map(|part| &part.label);
        labels.map(|label| (&*label.chain, label.head)).collect()
    }
}

fn split_parts(mut body: &str) -> Option<Vec<Part>> {
    let mut parts = Vec::new();
    while !body.is_empty() {
        let (header, rest) = body.split_once('\n')?;
        let Header(label, length) = serde_json::from_str(header).ok()?;
        let (records, rest) = rest.split_at_checked(length)?;
        parts.push(Part {
            label,
            records: records.into(),
        });
        body = rest;
    }
    Some(parts)
}

impl StoredPart {
    pub fn commit_id(&self) -> i64 {
        self.commit.id
    }

    /// As it is stored, unchecked.
    pub fn checkpoint(&self) -> String {
        self.commit.checkpoint_of(&self.part)
    }

    pub fn recognised(&self, notary: &Notary) -> Result<Checkpoint, Error> {
        Ok(notary.recognise(&self.part.label.chain, &self.checkpoint())?)
    }
}

/// The checkpoint of each part as it is stored, unchecked. Each commit's tree is built once.
pub(crate) fn checkpoints_of(parts: &[StoredPart]) -> Vec<String> {
    let mut by_commit = HashMap::<i64, OnceLock<_>>::new();
    let mut checkpoints = Vec::with_capacity(parts.len());
    for StoredPart { part, commit } in parts {
        let all = by_commit.entry(commit.id).or_default();
        checkpoints.push(commit.checkpoint_among(all, part));
    }
    checkpoints
}

//! Backups that are the same for both stores, so that one can be restored into the other.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use decigate_chain::record::Event;
use decigate_chain::{Checkpoint, Head, Notary};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::clock::Clock;
use crate::error::{BackupFault, Damage, Error};
use crate::rows::Commit;
use crate::scan::{Bounds, Scan};
use crate::seal::{follow, seal};
use crate::store::Store;

const FORMAT: i64 = 1;
const COMMITS_PER_INSERT: usize = 64;
/// As `controls_seq`, this checks for a record 0, which no chain has.
const ANY_CONTROLS: i64 = -1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Line {
    Backup {
        format: i64,
        deployment: String,
        made: Timestamp,
    },
    Commit(Commit),
    Bundle {
        digest: String,
        signed: String,
    },
    /// The BLAKE3 digest of every line before this one.
    End {
        digest: String,
    },
}

/// Copies a store that may be in use, and returns the number of records. Each chain is whole up to
/// some commit.
pub async fn write(
    store: &mut Store,
    deployment: &str,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let mut out = Output {
        out,
        hasher: blake3::Hasher::new(),
    };
    out.put(&Line::Backup {
        format: FORMAT,
        deployment: deployment.into(),
        made: Timestamp::now(),
    })?;
    let mut records = 0;
    for chain in store.chains().await? {
        let newest = store.commit_start(&chain, i64::MAX).await?;
        let mut commits = Scan {
            seqs: Bounds::new(0, newest),
            ..Scan::all(&chain)
        }
        .start();
        while let Some(commit) = commits.next(store).await? {
            records += commit.records.lines().count() as u64;
            out.put(&Line::Commit(commit))?;
        }
    }
    for digest in store.bundle_digests().await? {
        let signed = STANDARD.encode(store.bundle(&digest).await?);
        out.put(&Line::Bundle { digest, signed })?;
    }
    let digest = out.hasher.finalize().to_hex().to_string();
    out.put(&Line::End { digest })?;
    out.out.flush()?;
    Ok(records)
}

struct Output<'a> {
    out: &'a mut (dyn Write + Send),
    hasher: blake3::Hasher,
}

impl Output<'_> {
    fn put(&mut self, line: &Line) -> Result<(), Error> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        self.hasher.update(&bytes);
        Ok(self.out.write_all(&bytes)?)
    }
}

/// Fills an empty store from a backup, and ends every chain with a signed record of the restore.
/// All or nothing.
pub async fn restore(
    store: &mut Store,
    notary: &Notary,
    actor: &str,
    input: impl BufRead,
) -> Result<u64, Error> {
    store.begin().await?;
    let restored = fill(store, notary, actor, input).await;
    match restored {
        Ok(_) => store.commit().await?,
        Err(_) => store.roll_back().await,
    }
    restored
}

async fn fill(
    store: &mut Store,
    notary: &Notary,
    actor: &str,
    input: impl BufRead,
) -> Result<u64, Error> {
    // In the same transaction, so that a restore that fails leaves no empty store to serve from.
    store.migrate(notary.deployment()).await?;
    if !store.chains().await?.is_empty() {
        return Err(Error::NotEmpty);
    }
    let (copied, backup_made) = copy_in(store, notary.deployment(), input).await?;
    let event = serde_json::to_vec(&Event::Restored {
        actor: actor.into(),
        backup_made,
    })?;
    let now = Clock::starting_at(copied.latest_time).now();
    for (chain, mut head) in copied.heads {
        if store.head(&chain, notary).await? != head {
            return Err(damaged(Damage::Unsigned { chain }));
        }
        let (commit, _) = seal(notary, &chain.into(), &mut head, now, &[&event])?;
        store.append(&[commit], ANY_CONTROLS).await?;
    }
    Ok(copied.records)
}

#[derive(Default)]
struct Copied {
    heads: BTreeMap<String, Head>,
    records: u64,
    latest_time: i64,
}

impl Copied {
    fn add(&mut self, deployment: &str, commit: &Commit) -> Result<(), Damage> {
        let origin = || Head::origin(deployment, &commit.chain);
        let head = self
            .heads
            .entry(commit.chain.clone())
            .or_insert_with(origin);
        if commit.records.is_empty() {
            let archived: Checkpoint = commit.checkpoint.parse().map_err(Damage::Checkpoint)?;
            *head = archived.head;
        }
        follow(head, commit)?;
        self.records += commit.records.lines().count() as u64;
        self.latest_time = self.latest_time.max(commit.at);
        Ok(())
    }
}

/// Returns what the backup held, and when it was made.
async fn copy_in(
    store: &mut Store,
    deployment: &str,
    input: impl BufRead,
) -> Result<(Copied, Timestamp), Error> {
    let mut hasher = blake3::Hasher::new();
    let mut copied = Copied::default();
    let mut made = None;
    let mut is_whole = false;
    let mut pending = Vec::new();
    for text in input.lines() {
        let text = text?;
        let line = serde_json::from_str(&text).map_err(|_| Error::Backup(BackupFault::Line))?;
        is_whole = false;
        match line {
            Line::Backup { format, .. } if format > FORMAT => {
                return Err(Error::NewerFormat(format));
            }
            Line::Backup {
                deployment: owner, ..
            } if owner != deployment => return Err(Error::Foreign(owner)),
            Line::Backup { made: time, .. } => made = Some(time),
            Line::Commit(commit) => {
                copied.add(deployment, &commit).map_err(damaged)?;
                pending.push(commit);
            }
            Line::Bundle { digest, signed } => {
                let signed = STANDARD
                    .decode(signed)
                    .map_err(|_| Error::Backup(BackupFault::Bundle))?;
                store.keep_bundle(&digest, &signed).await?;
            }
            Line::End { digest } => is_whole = hasher.finalize().to_hex().as_str() == digest,
        }
        hasher.update(text.as_bytes()).update(b"\n");
        if pending.len() == COMMITS_PER_INSERT || (is_whole && !pending.is_empty()) {
            store.append(&pending, ANY_CONTROLS).await?;
            pending.clear();
        }
    }
    match made {
        Some(made) if is_whole => Ok((copied, made)),
        _ => Err(Error::Backup(BackupFault::Incomplete)),
    }
}

fn damaged(damage: Damage) -> Error {
    Error::Backup(BackupFault::Chain(damage))
}

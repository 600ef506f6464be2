//! Backups that are the same for both stores, so that one can be restored into the other.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::Event;
use crate::store::{Commit, Scan};
use crate::{Error, Head, Notary, Store};

const FORMAT: i64 = 1;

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

/// Copies a store that may be in use, and returns the number of records. Each chain is whole up to some commit.
pub async fn write(
    store: &mut Store,
    deployment: &str,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let mut hasher = blake3::Hasher::new();
    let mut records = 0;
    let mut put = |line: &Line| -> Result<_, Error> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        out.write_all(&bytes)?;
        Ok(hasher.update(&bytes).clone())
    };
    let mut so_far = put(&Line::Backup {
        format: FORMAT,
        deployment: deployment.into(),
        made: Timestamp::now(),
    })?;
    for chain in store.chains().await? {
        let end = store
            .commit_at(&chain, i64::MAX)
            .await?
            .map_or(0, |commit| commit.first_seq);
        let mut scan = Scan {
            seqs: (0, end),
            ..Scan::all(&chain)
        };
        while let page = store.page(&mut scan).await?
            && !page.is_empty()
        {
            for commit in page {
                records += commit.records.lines().count() as u64;
                so_far = put(&Line::Commit(commit))?;
            }
        }
    }
    for digest in store.bundle_digests().await? {
        so_far = put(&Line::Bundle {
            signed: STANDARD.encode(store.bundle(&digest).await?),
            digest,
        })?;
    }
    put(&Line::End {
        digest: so_far.finalize().to_hex().to_string(),
    })?;
    out.flush()?;
    Ok(records)
}

/// Fills an empty store from a backup, and ends every chain with a signed discontinuity record. All or nothing.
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
    let bad = |why: &str| {
        Error::Store(format!(
            "the backup is not usable: {why}; nothing was restored"
        ))
    };
    // In the same transaction, so that a restore that fails leaves no empty store to serve from.
    store.migrate(notary.deployment()).await?;
    if !store.chains().await?.is_empty() {
        return Err(Error::Store(
            "it already holds records; move it aside, or restore into an empty database".into(),
        ));
    }
    let mut hasher = blake3::Hasher::new();
    let mut made = None;
    let mut complete = false;
    let mut heads = BTreeMap::new();
    let mut pending = Vec::new();
    let mut records = 0;
    let mut latest = 0;
    for text in input.lines() {
        let text = text?;
        match serde_json::from_str(&text)
            .map_err(|_| bad("a line is damaged, or it is not a backup"))?
        {
            Line::Backup { format, .. } if format > FORMAT => {
                return Err(Error::NewerFormat(format));
            }
            Line::Backup { deployment, .. } if deployment != notary.deployment() => {
                return Err(Error::Foreign(deployment));
            }
            Line::Backup { made: time, .. } => made = Some(time),
            Line::Commit(commit) => {
                let head = heads
                    .entry(commit.chain.clone())
                    .or_insert_with(|| Head::origin(notary.deployment(), &commit.chain));
                if commit.records.is_empty() {
                    *head = commit
                        .checkpoint
                        .parse::<crate::Checkpoint>()
                        .map_err(|why| bad(&why.to_string()))?
                        .head;
                }
                for line in commit.records.lines() {
                    head.follow(line.as_bytes())
                        .map_err(|why| bad(&format!("in {}, {why}", commit.chain)))?;
                    records += 1;
                }
                latest = commit.at.max(latest);
                pending.push(commit);
            }
            Line::Bundle { digest, signed } => {
                store
                    .keep_bundle(
                        &digest,
                        &STANDARD
                            .decode(signed)
                            .map_err(|_| bad("a bundle is damaged"))?,
                    )
                    .await?;
            }
            Line::End { digest } => complete = hasher.finalize().to_hex().as_str() == digest,
        }
        hasher.update(text.as_bytes()).update(b"\n");
        if pending.len() == 64 || (complete && !pending.is_empty()) {
            store.append(&std::mem::take(&mut pending), -1).await?;
        }
    }
    let backup_made = made
        .filter(|_| complete)
        .ok_or_else(|| bad("it is cut short or altered"))?;
    let event = serde_json::to_vec(&Event::Restored {
        actor: actor.into(),
        backup_made,
    })?;
    let now = crate::Clock::starting_at(latest).now();
    for (chain, mut head) in heads {
        if store.head(&chain, notary).await? != head {
            return Err(bad(&format!("{chain} does not end at its checkpoint")));
        }
        let mut line = Vec::new();
        head.seal(&chain, &format!("{now:.3}"), &event, &mut line);
        let checkpoint = notary.checkpoint(&chain, head, now).to_string();
        store
            .append(&[Commit::new(chain, 1, head, now, checkpoint, line)?], -1)
            .await?;
    }
    Ok(records)
}

//! Turning events into a row of signed, chained records.

use std::sync::Arc;

use decigate_chain::{Head, Notary, Receipt};
use jiff::Timestamp;

use crate::error::{Damage, Error};
use crate::rows::Commit;

/// What a record's line adds to its event: a position, an id, a time and a hash.
const LINE_OVERHEAD: usize = 256;

/// Moves `head` past `events`, each a JSON object. The receipts hold once the row is committed.
pub(crate) fn seal(
    notary: &Notary,
    chain: &Arc<str>,
    head: &mut Head,
    now: Timestamp,
    events: &[&[u8]],
) -> Result<(Commit, Vec<Receipt>), Error> {
    let first_seq = head.seq as i64 + 1;
    let at = format!("{now:.3}");
    let size = events.iter().map(|event| event.len() + LINE_OVERHEAD).sum();
    let mut lines = Vec::with_capacity(size);
    let mut sealed = Vec::with_capacity(events.len());
    for event in events {
        let id = head.seal(chain, &at, event, &mut lines);
        sealed.push((id, *head));
    }
    let checkpoint: Arc<str> = notary.checkpoint(chain, *head, now).to_string().into();
    let receipt = |(id, head)| Receipt::new(id, chain.clone(), head, checkpoint.clone());
    let receipts = sealed.into_iter().map(receipt).collect();
    let commit = Commit {
        chain: chain.to_string(),
        first_seq,
        last_seq: head.seq as i64,
        at: now.as_millisecond(),
        once: None,
        checkpoint: checkpoint.to_string(),
        records: String::from_utf8(lines).map_err(|_| Error::Damaged(Damage::Record))?,
    };
    Ok((commit, receipts))
}

/// Moves `head` past a stored row's records, if they follow it.
pub(crate) fn follow(head: &mut Head, commit: &Commit) -> Result<(), Damage> {
    for line in commit.records.lines() {
        if let Err(link) = head.follow(line.as_bytes()) {
            let chain = commit.chain.clone();
            return Err(Damage::Link { chain, link });
        }
    }
    Ok(())
}

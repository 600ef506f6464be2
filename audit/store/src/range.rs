//! Which commits of a chain an export covers.
//!
//! Whoever can write to the database can change a row's time or empty it, and the exporter must not
//! sign for a range that was trimmed so. Columns only guide the search: what is left out is left
//! out on the word of a signed record.

use decigate_chain::export::{Scope, millis};
use decigate_chain::record::{Event, Record};
use decigate_chain::{Checkpoint, Head, Notary};

use crate::error::Error;
use crate::rows::Commit;
use crate::scan::{Bounds, Order, Rows, Scan};
use crate::seal::follow;
use crate::store::Store;

pub(crate) struct Range {
    /// Bounds on `first_seq`.
    pub seqs: Bounds,
    /// The stored checkpoint at `after`, unless that is the chain's origin.
    pub opening: Option<String>,
    pub after: Head,
    /// The scope reaches back past `after`, into records that were archived.
    pub archived: bool,
}

impl Range {
    pub async fn find(
        store: &mut Store,
        notary: &Notary,
        chain: &str,
        scope: &Scope,
    ) -> Result<Self, Error> {
        let (from, to) = millis(scope.from, scope.to);
        let seqs = commits_between(store, notary, chain, Bounds::new(from, to)).await?;
        let Some(opening) = store.checkpoint(chain, seqs.first - 1).await? else {
            let after = Head::origin(notary.deployment(), chain);
            return Ok(Self {
                seqs,
                opening: None,
                after,
                archived: false,
            });
        };
        let Checkpoint { head, at, .. } = opening.parse()?;
        let starts_late = at.as_millisecond() >= from;
        let archived = starts_late && is_archived(store, notary, chain, head.seq).await?;
        Ok(Self {
            seqs,
            opening: Some(opening),
            after: head,
            archived,
        })
    }
}

async fn commits_between(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    times: Bounds,
) -> Result<Bounds, Error> {
    // Read first, so that commits made meanwhile fall outside.
    let newest = store.commit_start(chain, i64::MAX).await?;
    let unarchived = Scan {
        seqs: Bounds::new(0, newest),
        rows: Rows::Unarchived,
        ..Scan::all(chain)
    };
    let from_start = Scan {
        times: Bounds::new(times.first, i64::MAX),
        ..unarchived
    };
    let first = match from_start.first(store).await? {
        Some(commit) => commit.first_seq,
        None => newest + 1,
    };
    if times.last == i64::MAX {
        return Ok(Bounds::new(first, newest));
    }
    let from_end = Scan {
        times: Bounds::new(0, times.last),
        order: Order::NewestFirst,
        ..unarchived
    };
    let mut last = match from_end.first(store).await? {
        Some(commit) => commit.first_seq.max(first - 1),
        None => first - 1,
    };
    // The range goes on until a commit that was signed after its end.
    let mut later = Scan {
        seqs: Bounds::new(last + 1, newest),
        ..Scan::all(chain)
    }
    .start();
    while let Some(next) = later.next(store).await? {
        let signed_at = signed_time(store, notary, &next).await?;
        if signed_at.is_some_and(|at| at > times.last) {
            break;
        }
        last = next.first_seq;
    }
    Ok(Bounds::new(first, last))
}

/// Whether a signed record says that the chain was archived up to `seq`.
async fn is_archived(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    seq: u64,
) -> Result<bool, Error> {
    let covers = |line: &str| match serde_json::from_str::<Record>(line) {
        Ok(record) => matches!(record.event, Event::Archived { through, .. } if through >= seq),
        Err(_) => false,
    };
    let scan = Scan {
        containing: r#""kind":"archived""#,
        order: Order::NewestFirst,
        ..Scan::all(chain)
    };
    let mut commits = scan.start();
    while let Some(commit) = commits.next(store).await? {
        if commit.records.lines().any(covers) {
            return Ok(signed_time(store, notary, &commit).await?.is_some());
        }
    }
    Ok(false)
}

/// When a commit was signed, if it is intact and follows the one stored before it.
async fn signed_time(
    store: &mut Store,
    notary: &Notary,
    commit: &Commit,
) -> Result<Option<i64>, Error> {
    let previous = store
        .checkpoint(&commit.chain, commit.first_seq - 1)
        .await?;
    let mut head = match previous.as_deref().map(str::parse::<Checkpoint>) {
        Some(Ok(previous)) => previous.head,
        Some(Err(_)) => return Ok(None),
        None => Head::origin(notary.deployment(), &commit.chain),
    };
    if follow(&mut head, commit).is_err() {
        return Ok(None);
    }
    match notary.recognise(&commit.chain, &commit.checkpoint) {
        Ok(checkpoint) if checkpoint.head == head => Ok(Some(checkpoint.at.as_millisecond())),
        _ => Ok(None),
    }
}

//! Which commits of a chain an export covers.
//!
//! Whoever can write to the database can change a row's time or empty it, and the exporter must not sign for a range
//! that was trimmed so. Columns only guide the search: what is left out is left out on the word of a signed record.

use decigate_chain::export::{Scope, millis};

use crate::record::{Event, Record};
use crate::store::{Commit, Scan};
use crate::{Checkpoint, Error, Head, Notary, Order, Store};

pub(crate) struct Range {
    /// Bounds on `first_seq`.
    pub seqs: (i64, i64),
    /// The stored checkpoint at `after`, unless that is the chain's origin.
    pub before: Option<String>,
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
        // Read first, so that commits made meanwhile fall outside.
        let newest = store
            .commit_at(chain, i64::MAX)
            .await?
            .map_or(0, |commit| commit.first_seq);
        let first = store
            .span(chain, (from, i64::MAX))
            .await?
            .map_or(newest + 1, |(first, _)| first.min(newest + 1));
        let mut last = match scope.to {
            Some(_) => store
                .span(chain, (0, to))
                .await?
                .map_or(0, |(_, last)| last)
                .clamp(first - 1, newest),
            None => newest,
        };
        while let Some(next) = store
            .page(&mut Scan {
                seqs: (last + 1, newest),
                ..Scan::all(chain)
            })
            .await?
            .first()
            && signed_time(store, notary, next)
                .await?
                .is_none_or(|at| at <= to)
        {
            last = next.first_seq;
        }
        let before = store.checkpoint(chain, first - 1).await?;
        let opening = before
            .as_deref()
            .map(str::parse::<Checkpoint>)
            .transpose()?;
        let after = opening.as_ref().map_or_else(
            || Head::origin(notary.deployment(), chain),
            |opening| opening.head,
        );
        let starts_late = opening.is_some_and(|opening| opening.at.as_millisecond() >= from);
        let archived = starts_late && is_archived(store, notary, chain, after.seq).await?;
        Ok(Self {
            seqs: (first, last),
            before,
            after,
            archived,
        })
    }
}

/// Whether a signed record says that the chain was archived up to `seq`.
async fn is_archived(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    seq: u64,
) -> Result<bool, Error> {
    let mut scan = Scan {
        containing: r#""kind":"archived""#,
        order: Order::NewestFirst,
        ..Scan::all(chain)
    };
    let covers = |line: &str| matches!(serde_json::from_str(line), Ok(Record { event: Event::Archived { through, .. }, .. }) if through >= seq);
    match store
        .page(&mut scan)
        .await?
        .iter()
        .find(|commit| commit.records.lines().any(covers))
    {
        Some(commit) => Ok(signed_time(store, notary, commit).await?.is_some()),
        None => Ok(false),
    }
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
    let check = || {
        let mut head = match previous {
            Some(stored) => stored.parse::<Checkpoint>().ok()?.head,
            None => Head::origin(notary.deployment(), &commit.chain),
        };
        commit
            .records
            .lines()
            .try_for_each(|line| head.follow(line.as_bytes()))
            .ok()?;
        let checkpoint = notary.recognise(&commit.chain, &commit.checkpoint).ok()?;
        (checkpoint.head == head).then(|| checkpoint.at.as_millisecond())
    };
    Ok(check())
}

//! Writing an export, and freeing the records that were moved into one.

use std::collections::BTreeSet;
use std::io::Write;

use decigate_chain::Notary;
use decigate_chain::export::{Line, Scope, Writer};
use decigate_signing::SignedBundle;
use jiff::Timestamp;
use serde_json::Value;

use crate::range::Range;
use crate::store::Scan;
use crate::{Error, Store};

/// The last checkpoint covers a whole chain; the others only help to place a rewrite, and each costs a verification.
const CHECKPOINT_EVERY: i64 = 1000;

/// Picks out of a `bundle.signed` the rules that the export's reader may see.
pub type Rules<'a> = &'a (dyn Fn(SignedBundle) -> Result<Value, String> + Sync);

/// Writes an export, and returns its number of records. It copies what is stored, damage included.
pub async fn write(
    store: &mut Store,
    notary: &Notary,
    scope: &Scope,
    rules: Rules<'_>,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let mut out = Writer::begin(out, notary, scope, Timestamp::now())?;
    let mut bundles = BTreeSet::new();
    let mut chains = scope
        .tenant
        .clone()
        .map_or(store.chains().await?, |tenant| vec![tenant]);
    let mut done = 0;
    while let Some(chain) = chains.get(done).cloned() {
        write_chain(store, notary, &chain, scope, &mut bundles, &mut out).await?;
        // The deployment's chain, just read, may name a chain that began after the list was made.
        if done == 0 && scope.tenant.is_none() {
            chains = store.chains().await?;
        }
        done += 1;
    }
    for digest in bundles {
        let signed = SignedBundle::parse(&store.bundle(&digest).await?)
            .map_err(|error| Error::Damaged(error.to_string()))?;
        out.line(&Line::Bundle {
            digest,
            manifest: signed.envelope.clone(),
            rules: rules(signed).map_err(Error::Damaged)?,
        })?;
    }
    Ok(out.finish()?)
}

async fn write_chain(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    scope: &Scope,
    bundles: &mut BTreeSet<String>,
    out: &mut Writer<'_, impl Write>,
) -> Result<(), Error> {
    let Range {
        seqs,
        before,
        after,
        archived,
    } = Range::find(store, notary, chain, scope).await?;
    out.line(&Line::Chain {
        chain: chain.into(),
        after,
        archived,
    })?;
    // Its signed time shows that nothing was left off the start of the range.
    before
        .map(|checkpoint| out.line(&Line::Checkpoint { checkpoint }))
        .transpose()?;
    let mut scan = Scan {
        seqs,
        ..Scan::all(chain)
    };
    let mut covered = seqs.0;
    let mut unwritten = None;
    while let page = store.page(&mut scan).await?
        && !page.is_empty()
    {
        for commit in page {
            out.records(commit.records.as_bytes())?;
            for digest in named_bundles(&commit.records) {
                if !bundles.contains(digest) {
                    bundles.insert(digest.to_owned());
                }
            }
            unwritten = Some(commit.checkpoint);
            if let Some(checkpoint) =
                unwritten.take_if(|_| commit.last_seq - covered >= CHECKPOINT_EVERY)
            {
                out.line(&Line::Checkpoint { checkpoint })?;
                covered = commit.last_seq;
            }
        }
    }
    unwritten
        .map(|checkpoint| out.line(&Line::Checkpoint { checkpoint }))
        .transpose()?;
    Ok(())
}

/// The bundles that records name, found without parsing them.
fn named_bundles(lines: &str) -> impl Iterator<Item = &str> {
    const KEY: &str = "\"bundle\":\"";
    memchr::memmem::find_iter(lines.as_bytes(), KEY)
        .filter_map(|at| lines.get(at + KEY.len()..)?.get(..64))
}

/// Frees the space of a chain's records up to `through`, which must be safe in a verified segment.
pub async fn release_archived(store: &mut Store, chain: &str, through: u64) -> Result<(), Error> {
    match store.span(chain, (0, i64::MAX)).await? {
        Some((first, _)) => store.blank(chain, (first, through as i64)).await,
        None => Ok(()),
    }
}

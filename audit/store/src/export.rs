//! Writing an export, and freeing the records that were moved into one.

use std::collections::BTreeSet;
use std::io::Write;

use decigate_chain::Notary;
use decigate_chain::export::{Line, Scope, Writer};
use decigate_signing::SignedBundle;
use jiff::Timestamp;
use serde_json::Value;

use crate::error::{Damage, Error};
use crate::range::Range;
use crate::scan::{Bounds, Rows, Scan};
use crate::store::Store;

/// The last checkpoint covers a whole chain. The others only help to place a rewrite, and each
/// costs a verification.
const CHECKPOINT_EVERY: i64 = 1000;
const DIGEST_LEN: usize = 64;

/// Picks out of a `bundle.signed` the rules that the export's reader may see, or says why the
/// bundle does not open.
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
    let first = match &scope.tenant {
        Some(tenant) => Some(tenant.clone()),
        None => store.chains().await?.into_iter().next(),
    };
    if let Some(first) = &first {
        write_chain(store, notary, first, scope, &mut bundles, &mut out).await?;
    }
    if scope.tenant.is_none() {
        // Listed again, since the deployment's chain, just read, may name one that is new.
        for chain in store.chains().await? {
            if Some(&chain) != first.as_ref() {
                write_chain(store, notary, &chain, scope, &mut bundles, &mut out).await?;
            }
        }
    }
    for digest in bundles {
        let signed = store.bundle(&digest).await?;
        let line = bundle_line(&digest, &signed, rules);
        out.line(&line.map_err(|cause| Error::Damaged(Damage::Bundle { digest, cause }))?)?;
    }
    Ok(out.finish()?)
}

fn bundle_line(digest: &str, signed: &[u8], rules: Rules<'_>) -> Result<Line, String> {
    let signed = SignedBundle::parse(signed).map_err(|error| error.to_string())?;
    Ok(Line::Bundle {
        digest: digest.into(),
        manifest: signed.envelope.clone(),
        rules: rules(signed)?,
    })
}

async fn write_chain(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    scope: &Scope,
    bundles: &mut BTreeSet<String>,
    out: &mut Writer<'_, impl Write>,
) -> Result<(), Error> {
    let range = Range::find(store, notary, chain, scope).await?;
    out.line(&Line::Chain {
        chain: chain.into(),
        after: range.after,
        archived: range.archived,
    })?;
    // Its signed time shows that nothing was left off the start of the range.
    if let Some(checkpoint) = range.opening {
        out.line(&Line::Checkpoint { checkpoint })?;
    }
    let mut commits = Scan {
        seqs: range.seqs,
        ..Scan::all(chain)
    }
    .start();
    let mut covered = range.seqs.first;
    let mut unwritten = None;
    while let Some(commit) = commits.next(store).await? {
        out.records(commit.records.as_bytes())?;
        for digest in named_bundles(&commit.records) {
            if !bundles.contains(digest) {
                bundles.insert(digest.to_owned());
            }
        }
        let checkpoint = Line::Checkpoint {
            checkpoint: commit.checkpoint,
        };
        if commit.last_seq - covered >= CHECKPOINT_EVERY {
            out.line(&checkpoint)?;
            covered = commit.last_seq;
            unwritten = None;
        } else {
            unwritten = Some(checkpoint);
        }
    }
    if let Some(checkpoint) = unwritten {
        out.line(&checkpoint)?;
    }
    Ok(())
}

/// The bundles that records name, found without parsing them.
fn named_bundles(lines: &str) -> impl Iterator<Item = &str> {
    const KEY: &str = "\"bundle\":\"";
    memchr::memmem::find_iter(lines.as_bytes(), KEY)
        .filter_map(|at| lines.get(at + KEY.len()..)?.get(..DIGEST_LEN))
}

/// Frees the space of a chain's records up to `through`, which must be safe in a verified segment.
pub async fn release_archived(store: &mut Store, chain: &str, through: u64) -> Result<(), Error> {
    let unarchived = Scan {
        rows: Rows::Unarchived,
        ..Scan::all(chain)
    };
    match unarchived.first(store).await? {
        Some(oldest) => {
            store
                .blank(chain, Bounds::new(oldest.first_seq, through as i64))
                .await
        }
        None => Ok(()),
    }
}

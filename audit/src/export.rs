//! Writing an export, and moving old records into one. `docs/audit-format.md` specifies the format.

use std::collections::BTreeSet;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_signing::{Envelope, SignedBundle, TrustFile};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::range::Range;
use crate::store::Scan;
use crate::{DEPLOYMENT_CHAIN, Error, Head, Notary, Store};

pub(crate) const FORMAT: u32 = 1;
pub(crate) const SIGNATURE_CONTEXT: &[u8] = b"decigate export\n";
pub(crate) const SIGNATURE_KEY: &str = ",\"signature\":\"";
/// The last checkpoint covers a whole chain; the others only help to place a rewrite, and each costs a verification.
const CHECKPOINT_EVERY: i64 = 1000;

/// What to export.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scope {
    /// `None` is every chain.
    pub tenant: Option<String>,
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
}

impl Scope {
    /// The chain that an export starts with.
    pub(crate) fn first_chain(&self) -> &str {
        self.tenant.as_deref().unwrap_or(DEPLOYMENT_CHAIN)
    }
}

/// Every line of an export that is not a record.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Line {
    Header {
        format: u32,
        deployment: String,
        created: Timestamp,
        scope: Scope,
        trust: TrustFile,
    },
    Chain {
        chain: String,
        after: Head,
        archived: bool,
    },
    Checkpoint {
        checkpoint: String,
    },
    Bundle {
        digest: String,
        manifest: Envelope,
        rules: Value,
    },
    Trailer {
        records: u64,
        digest: String,
        key: String,
    },
}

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
    let mut out = Output {
        out,
        frame: blake3::Hasher::new(),
    };
    let deployment = notary.deployment().into();
    let trust = notary.trust.file().clone();
    out.line(&Line::Header {
        format: FORMAT,
        deployment,
        created: Timestamp::now(),
        scope: scope.clone(),
        trust,
    })?;
    let mut records = 0;
    let mut bundles = BTreeSet::new();
    let mut chains = scope
        .tenant
        .clone()
        .map_or(store.chains().await?, |tenant| vec![tenant]);
    let mut done = 0;
    while let Some(chain) = chains.get(done).cloned() {
        records += write_chain(store, notary, &chain, scope, &mut bundles, &mut out).await?;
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
    let digest = out.frame.finalize().to_hex().to_string();
    let mut trailer = serde_json::to_vec(&Line::Trailer {
        records,
        digest,
        key: notary.key.public().id(),
    })?;
    trailer.pop();
    let signature =
        URL_SAFE_NO_PAD.encode(notary.key.sign(&[SIGNATURE_CONTEXT, &trailer].concat()));
    out.out.write_all(&trailer)?;
    writeln!(out.out, "{SIGNATURE_KEY}{signature}\"}}")?;
    out.out.flush()?;
    Ok(records)
}

async fn write_chain(
    store: &mut Store,
    notary: &Notary,
    chain: &str,
    scope: &Scope,
    bundles: &mut BTreeSet<String>,
    out: &mut Output<'_>,
) -> Result<u64, Error> {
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
    let mut records = 0;
    let mut covered = seqs.0;
    let mut unwritten = None;
    while let page = store.page(&mut scan).await?
        && !page.is_empty()
    {
        for commit in page {
            out.out.write_all(commit.records.as_bytes())?;
            records += memchr::memchr_iter(b'\n', commit.records.as_bytes()).count() as u64;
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
    Ok(records)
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

struct Output<'a> {
    out: &'a mut (dyn Write + Send),
    /// Covers the lines that no chain covers.
    frame: blake3::Hasher,
}

impl Output<'_> {
    fn line(&mut self, line: &Line) -> Result<(), Error> {
        let mut bytes = serde_json::to_vec(line)?;
        bytes.push(b'\n');
        self.frame.update(&bytes);
        Ok(self.out.write_all(&bytes)?)
    }
}

//! Checking an export offline, in one pass. It needs the file and a public key, and nothing else.

mod anchor;
mod open_chain;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, Read};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_signing::{KeyRole, Manifest, PublicKey, Trust};
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

pub use self::anchor::{Anchor, ReceiptError};
use self::open_chain::OpenChain;
use crate::export::{FORMAT, Line, SIGNATURE_CONTEXT, SIGNATURE_KEY, Scope};
use crate::head::RECORD_START;
use crate::record::{Event, Record};
use crate::{Checkpoint, DEPLOYMENT_CHAIN, Head};

/// Longer than the rules of the largest bundle, and short enough to bound memory.
const MAX_LINE: u64 = 96 << 20;
/// How far apart the clocks of gateways on one store may be.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// What a verified export holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub deployment: String,
    pub created: Timestamp,
    pub scope: Scope,
    pub records: u64,
    pub chains: BTreeMap<String, ChainSummary>,
    /// Bundle versions by digest.
    pub bundles: BTreeMap<String, u64>,
    /// Kept heads that the export bears out.
    pub anchors: usize,
    /// Kept heads that belong to another tenant or time.
    pub anchors_out_of_scope: usize,
    /// The key that signed the export has been replaced. If it was stolen, only a kept head vouches for the export.
    pub retired_key: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ChainSummary {
    /// The record before the first one exported.
    pub after: Head,
    /// Records in scope, up to `after`, are in a segment file and not in this export.
    pub archived: bool,
    pub head: Head,
    /// The time of the last checkpoint.
    pub signed_at: Option<Timestamp>,
    /// Where the chain says that it was restored from a backup.
    pub restores: Vec<u64>,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("could not read the export: {0}")]
    Unreadable(#[from] io::Error),
    #[error("the export has format {0}, which this release cannot read; upgrade Decigate")]
    NewerFormat(u64),
    #[error("line {line}: {message}")]
    Invalid { line: u64, message: String },
}

/// Verifies an export. `on_record` gets each record's line as it passes; it counts only if the whole export does.
pub fn verify(
    mut input: impl BufRead,
    keys: &[PublicKey],
    anchors: Vec<Anchor>,
    on_record: &mut dyn FnMut(&[u8]),
) -> Result<Summary, Failure> {
    let mut verifier = Verifier::new(keys, anchors);
    let mut line = Vec::new();
    let mut number = 0;
    loop {
        line.clear();
        number += 1;
        let checked = match input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? {
            0 if verifier.finished => return Ok(verifier.summary),
            0 => Err(format!(
                "the export is cut short after {} records: it has no trailer",
                verifier.summary.records
            )),
            _ => {
                let header = (number == 1)
                    .then(|| serde_json::from_slice::<serde_json::Value>(&line).ok())
                    .flatten();
                if let Some(format) = header
                    .and_then(|header| header.get("format")?.as_u64())
                    .filter(|&f| f > FORMAT.into())
                {
                    return Err(Failure::NewerFormat(format));
                }
                verifier.line(&line, on_record)
            }
        };
        checked.map_err(|message| Failure::Invalid {
            line: number,
            message,
        })?;
    }
}

/// What every record has, whatever its kind.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(rename = "id")]
    _id: IgnoredAny,
    #[serde(rename = "at")]
    _at: IgnoredAny,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    bundle: Option<&'a str>,
}

struct Verifier<'a> {
    given_keys: &'a [PublicKey],
    /// Those of the given keys that the export's trust root lists.
    keys: Vec<PublicKey>,
    trust: Option<Trust>,
    summary: Summary,
    open: Option<OpenChain>,
    /// By chain, until it opens.
    anchors: BTreeMap<String, Vec<Anchor>>,
    /// Where anchors came from, until one of theirs is met: a file that proves nothing must not seem to pass.
    unmet_sources: BTreeSet<String>,
    /// Every head that the deployment's chain lists. The latest alone would miss a chain that was cut and grew again.
    listed: BTreeMap<String, Vec<Head>>,
    named_bundles: BTreeSet<String>,
    frame: blake3::Hasher,
    finished: bool,
}

impl<'a> Verifier<'a> {
    fn new(keys: &'a [PublicKey], given: Vec<Anchor>) -> Self {
        let summary = Summary {
            anchors_out_of_scope: given.len(),
            ..Summary::default()
        };
        let unmet_sources = given.iter().map(|anchor| anchor.source.clone()).collect();
        let mut anchors = BTreeMap::<_, Vec<_>>::new();
        for anchor in given {
            anchors
                .entry(anchor.chain.clone())
                .or_default()
                .push(anchor);
        }
        Self {
            given_keys: keys,
            keys: Vec::new(),
            trust: None,
            summary,
            open: None,
            anchors,
            unmet_sources,
            listed: BTreeMap::new(),
            named_bundles: BTreeSet::new(),
            frame: blake3::Hasher::new(),
            finished: false,
        }
    }

    fn line(&mut self, whole: &[u8], on_record: &mut dyn FnMut(&[u8])) -> Result<(), String> {
        let line = whole
            .strip_suffix(b"\n")
            .ok_or("the export is cut short in the middle of a line")?;
        if self.finished {
            return Err("something was added after the trailer".into());
        }
        if line.ends_with(b"\r") || line.starts_with("\u{feff}".as_bytes()) {
            return Err("an editor or a transfer changed the line endings or encoding; use the file as exported".into());
        }
        if line.starts_with(RECORD_START) {
            self.record(line)?;
            on_record(line);
            return Ok(());
        }
        let next = self
            .open
            .as_ref()
            .map(|open| format!(" (after record {} of {})", open.summary.head.seq, open.name));
        let malformed = || {
            format!(
                "this is not a line of a Decigate export{}",
                next.unwrap_or_default()
            )
        };
        match (
            serde_json::from_slice(line).map_err(|_| malformed())?,
            self.trust.is_some(),
        ) {
            (
                Line::Header {
                    format: FORMAT,
                    deployment,
                    created,
                    scope,
                    trust,
                },
                false,
            ) => {
                let trust = Trust::verify(trust).map_err(|error| error.to_string())?;
                self.keys = trust
                    .audit_keys()
                    .into_iter()
                    .filter(|key| self.given_keys.contains(key))
                    .collect();
                if trust.deployment() != deployment || self.keys.is_empty() {
                    return Err(
                        "the key given is not an audit key of the deployment that made this export"
                            .into(),
                    );
                }
                let mut checkpoints = self.anchors.values().flatten();
                checkpoints.try_for_each(|anchor| match &anchor.checkpoint {
                    Some(checkpoint) => checkpoint
                        .verify(&deployment, self.given_keys)
                        .map_err(|why| format!("{}: {why}", anchor.source)),
                    None => Ok(()),
                })?;
                self.summary = Summary {
                    deployment,
                    created,
                    scope,
                    ..std::mem::take(&mut self.summary)
                };
                self.trust = Some(trust);
            }
            (Line::Header { format, .. }, false) => {
                return Err(format!("no export has format {format}"));
            }
            (Line::Header { .. }, true) | (_, false) => {
                return Err("an export has one header, on its first line".into());
            }
            (
                Line::Chain {
                    chain,
                    after,
                    archived,
                },
                _,
            ) => self.open_chain(chain, after, archived)?,
            (Line::Checkpoint { checkpoint }, _) => self.checkpoint(
                &checkpoint
                    .parse::<Checkpoint>()
                    .map_err(|why| why.to_string())?,
            )?,
            (
                Line::Bundle {
                    digest, manifest, ..
                },
                _,
            ) => {
                self.close_chain()?;
                let trust = self.trust.as_ref().ok_or("there is no header")?;
                let (verified, _) =
                    Manifest::verify_past(&manifest, trust).map_err(|error| error.to_string())?;
                if manifest.digest() != digest {
                    return Err("a manifest does not have the digest stated for it".into());
                }
                self.summary.bundles.insert(digest, verified.version);
            }
            (
                Line::Trailer {
                    records,
                    digest,
                    key,
                },
                _,
            ) => self.trailer(line, records, &digest, &key)?,
        }
        self.frame.update(whole);
        Ok(())
    }

    fn record(&mut self, line: &[u8]) -> Result<(), String> {
        let open = self
            .open
            .as_mut()
            .ok_or("a record stands outside any chain")?;
        open.follow(line)?;
        self.summary.records += 1;
        let malformed = "a record is not well formed";
        let line = str::from_utf8(line).map_err(|_| malformed)?;
        let Outline { kind, bundle, .. } = serde_json::from_str(line).map_err(|_| malformed)?;
        if let Some(digest) = bundle.filter(|digest| !self.named_bundles.contains(*digest)) {
            self.named_bundles.insert(digest.into());
        }
        // Other kinds say nothing about a chain's shape, and a later release may give them codes that are unknown here.
        if matches!(&*kind, "heartbeat" | "archived" | "restored") {
            let record: Record = serde_json::from_str(line).map_err(|_| malformed)?;
            open.note(&record);
            if let Event::Heartbeat { heads } = record.event
                && open.name == DEPLOYMENT_CHAIN
            {
                // Near the end of a range, a gateway whose clock is ahead may have put a listed head outside it.
                let inside = self
                    .summary
                    .scope
                    .to
                    .is_none_or(|to| to.duration_since(record.at) > CLOCK_SKEW);
                for (chain, head) in heads {
                    let listed = self.listed.entry(chain).or_default();
                    listed.extend((inside && listed.last() != Some(&head)).then_some(head));
                }
            }
        }
        open.meet_anchors()
    }

    fn open_chain(&mut self, name: String, after: Head, archived: bool) -> Result<(), String> {
        self.close_chain()?;
        if self.summary.chains.contains_key(&name)
            || self
                .summary
                .scope
                .tenant
                .as_ref()
                .is_some_and(|tenant| *tenant != name)
        {
            return Err(format!(
                "chain {} is repeated, or is not the export's tenant",
                name.escape_default()
            ));
        }
        // Only once the deployment's chain has been read are the heads that it lists known.
        let first = self.summary.scope.first_chain();
        if !self.summary.bundles.is_empty() || (self.summary.chains.is_empty() && name != first) {
            return Err(format!(
                "chain {} is out of order: {first} comes first, and bundles last",
                name.escape_default()
            ));
        }
        if after.seq == 0 && after != Head::origin(&self.summary.deployment, &name) {
            return Err(format!(
                "chain {} does not start at its origin",
                name.escape_default()
            ));
        }
        let anchors = self.anchors.remove(&name).unwrap_or_default();
        let listed = self.listed.remove(&name).unwrap_or_default();
        self.open
            .insert(OpenChain::new(name, after, archived, anchors, listed))
            .meet_anchors()
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), String> {
        let open = self
            .open
            .as_mut()
            .ok_or("a checkpoint stands outside any chain")?;
        checkpoint
            .verify(&self.summary.deployment, &self.keys)
            .map_err(|why| why.to_string())?;
        open.checkpoint(checkpoint)
    }

    fn close_chain(&mut self) -> Result<(), String> {
        let Some(open) = self.open.take() else {
            return Ok(());
        };
        let name = open.name.clone();
        let (summary, met) = open.close(&self.summary.scope)?;
        self.summary.anchors += met.len();
        self.summary.anchors_out_of_scope -= met.len();
        for anchor in met {
            self.unmet_sources.remove(&anchor.source);
        }
        self.summary.chains.insert(name, summary);
        Ok(())
    }

    fn trailer(
        &mut self,
        line: &[u8],
        records: u64,
        digest: &str,
        key: &str,
    ) -> Result<(), String> {
        self.close_chain()?;
        let (signed, seal) = str::from_utf8(line)
            .ok()
            .and_then(|line| line.rsplit_once(SIGNATURE_KEY))
            .unwrap_or_default();
        let signature = seal
            .strip_suffix("\"}")
            .and_then(|text| URL_SAFE_NO_PAD.decode(text).ok())
            .unwrap_or_default();
        let message = [SIGNATURE_CONTEXT, signed.as_bytes()].concat();
        if !self
            .keys
            .iter()
            .any(|given| given.id() == key && given.verifies(&message, &signature))
        {
            return Err("the trailer is not signed by the key given; after a rotation, use the newer audit.pub".into());
        }
        if records != self.summary.records || digest != self.frame.finalize().to_hex().as_str() {
            return Err("the export is not the one that its trailer signs: lines were changed, added or removed".into());
        }
        let mut due = vec![self.summary.scope.first_chain()];
        if self.summary.scope.tenant.is_none() {
            due.extend(
                self.listed
                    .keys()
                    .chain(self.anchors.keys())
                    .map(String::as_str),
            );
        }
        if let Some(chain) = due
            .into_iter()
            .find(|chain| !self.summary.chains.contains_key(*chain))
        {
            return Err(format!("chain {} is left out", chain.escape_default()));
        }
        if let Some(source) = self.unmet_sources.first() {
            return Err(format!(
                "{source} is about another tenant, another time or archived records, so it says nothing of this \
                 export; check it against the export or segment that covers it"
            ));
        }
        if let Some(digest) = self
            .named_bundles
            .iter()
            .find(|digest| !self.summary.bundles.contains_key(*digest))
        {
            return Err(format!(
                "records name bundle {digest}, whose manifest is left out"
            ));
        }
        self.summary.retired_key = self.is_retired(key);
        self.finished = true;
        Ok(())
    }

    /// A thief would show the trust root as it was, so a given key that it lacks counts as a successor.
    fn is_retired(&self, key: &str) -> bool {
        let current = self
            .trust
            .as_ref()
            .and_then(|trust| trust.root().active(KeyRole::Audit).next());
        current.is_none_or(|current| current.key.id() != key)
            || self.given_keys.iter().any(|k| !self.keys.contains(k))
    }
}

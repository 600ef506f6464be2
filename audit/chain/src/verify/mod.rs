//! Checking an export offline, in one pass. It needs the file and a public key, and nothing else.

mod anchor;
mod bundles;
mod flaw;
mod open_chain;
mod outline;
mod summary;
mod timestamps;
mod wait;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use decigate_signing::json::{self, Checked};
use decigate_signing::{KeyRole, Manifest, PublicKey, Trust, TrustFile};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::anchor::{Anchor, ReceiptError};
use self::bundles::{Bundles, Shown};
pub use self::flaw::{Failure, Flaw, RestoreNote};
use self::open_chain::OpenChain;
use self::outline::{Archived, Heartbeat, Outline};
pub use self::summary::{ChainSummary, Summary, TimestampSummary, Unproved};
pub use self::timestamps::{CLOCK_SKEW, CheckToken, TokenError};
use self::timestamps::{Timestamps, between};
pub use self::wait::Wait;
use crate::export::{FORMAT, Line, SIGNATURE_CONTEXT, SIGNATURE_KEY};
use crate::head::RECORD_START;
use crate::retention::Destruction;
use crate::{Checkpoint, DEPLOYMENT_CHAIN, Head, tenant_of};

/// Longer than the rules of the largest bundle, and short enough to bound memory.
const MAX_LINE: u64 = 96 << 20;

/// Verifies an export. `on_record` gets each record's line as it passes; it counts only if the
/// whole export does. Whether its timestamps came in time is for [`Summary::require_timely`].
pub fn verify(
    mut input: impl BufRead,
    keys: &[PublicKey],
    anchors: Vec<Anchor>,
    check_token: CheckToken,
    on_record: &mut dyn FnMut(&[u8]),
) -> Result<Summary, Failure> {
    let mut verifier = Verifier::new(keys, anchors, check_token);
    let mut line = Vec::new();
    let mut number = 0;
    loop {
        line.clear();
        number += 1;
        let length = input.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)?;
        if length == 0 && verifier.finished {
            verifier.summary.lines = number - 1;
            return Ok(verifier.summary);
        }
        if number == 1
            && let Some(Versioned { format }) = json::read(&line)
            && format > u64::from(FORMAT)
        {
            return Err(Failure::NewerFormat(format));
        }
        if let Err(flaw) = verifier.line(&line, on_record) {
            return Err(Failure::Invalid { line: number, flaw });
        }
    }
}

/// What the header of every format has.
#[derive(Serialize, Deserialize)]
struct Versioned {
    format: u64,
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
    /// Where anchors came from, until one of theirs is met: a file that proves nothing must not
    /// seem to pass.
    unmet_sources: BTreeSet<String>,
    /// Every head that the deployment's chain lists. The latest alone would miss a chain that was
    /// cut and grew again.
    listed: BTreeMap<String, Vec<Head>>,
    /// The last `archived` record of each chain.
    archives: BTreeMap<String, Archived>,
    bundles: Bundles,
    timestamps: Timestamps,
    frame: blake3::Hasher,
    finished: bool,
}

impl<'a> Verifier<'a> {
    fn new(keys: &'a [PublicKey], given: Vec<Anchor>, check_token: CheckToken) -> Self {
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
            archives: BTreeMap::new(),
            bundles: Bundles::default(),
            timestamps: Timestamps::new(check_token),
            frame: blake3::Hasher::new(),
            finished: false,
        }
    }

    fn line(&mut self, whole: &[u8], on_record: &mut dyn FnMut(&[u8])) -> Result<(), Flaw> {
        if whole.is_empty() {
            return Err(Flaw::NoTrailer {
                records: self.summary.records,
            });
        }
        let line = whole.strip_suffix(b"\n").ok_or(Flaw::PartLine)?;
        if self.finished {
            return Err(Flaw::AfterTrailer);
        }
        if line.ends_with(b"\r") || line.starts_with("\u{feff}".as_bytes()) {
            return Err(Flaw::Recoded);
        }
        if line.starts_with(RECORD_START) {
            self.record(line)?;
            on_record(line);
            return Ok(());
        }
        let parsed = json::read(line).ok_or_else(|| self.not_a_line())?;
        let header_is_due = self.trust.is_none();
        if matches!(parsed, Line::Header { .. }) != header_is_due {
            return Err(Flaw::Header);
        }
        match parsed {
            Line::Header {
                format: 1..=FORMAT,
                deployment,
                created,
                scope,
                trust,
            } => {
                self.summary.deployment = deployment;
                self.summary.created = created;
                self.summary.scope = scope;
                self.take_trust(trust)?;
            }
            Line::Header { format, .. } => return Err(Flaw::Format(format)),
            Line::Listed { chain, head, at } => {
                self.require_no_chain_yet("listed")?;
                self.note_listed_head(chain, head, at);
            }
            Line::Terms { manifest } => {
                self.require_no_chain_yet("terms")?;
                let trust = self.trust.as_ref().ok_or(Flaw::Header)?;
                self.timestamps
                    .take_terms(Manifest::verify_past(&manifest, trust)?.0);
            }
            Line::Timestamp { token, heads } => {
                self.require_no_chain_yet("timestamp")?;
                self.timestamps.take_token(&token, heads, &self.summary)?;
            }
            Line::Chain {
                chain,
                after,
                archived,
            } => self.open_chain(chain, after, archived)?,
            Line::Checkpoint { checkpoint } => self.checkpoint(&checkpoint.parse()?)?,
            Line::Device { key, checkpoint } => self.device(key, &checkpoint.parse()?)?,
            Line::Skip { to } => match &mut self.open {
                Some(open) if self.summary.scope.subject.is_some() => open.skip_to(to)?,
                _ => return Err(Flaw::Misplaced("skip")),
            },
            Line::Bundle {
                digest,
                manifest,
                rules,
                proof,
            } => self.bundle(Shown {
                digest,
                manifest,
                rules,
                proof,
            })?,
            Line::Trailer {
                records,
                digest,
                key,
            } => self.trailer(line, records, &digest, &key)?,
        }
        self.frame.update(whole);
        Ok(())
    }

    fn not_a_line(&self) -> Flaw {
        match &self.open {
            Some(open) => Flaw::NotALineAfter {
                chain: open.name.clone(),
                seq: open.summary.head.seq,
            },
            None => Flaw::NotALine,
        }
    }

    fn take_trust(&mut self, file: TrustFile) -> Result<(), Flaw> {
        let trust = Trust::verify(file)?;
        let deployment = &self.summary.deployment;
        self.keys = trust.audit_keys();
        self.keys.retain(|key| self.given_keys.contains(key));
        if trust.deployment() != deployment || self.keys.is_empty() {
            return Err(Flaw::WrongKey);
        }
        for anchor in self.anchors.values().flatten() {
            if let Some(checkpoint) = &anchor.checkpoint
                && let Err(cause) = checkpoint.verify(deployment, self.given_keys)
            {
                let kept = anchor.source.clone();
                return Err(Flaw::KeptCheckpoint { kept, cause });
            }
        }
        self.trust = Some(trust);
        Ok(())
    }

    /// The lines that say what to expect of the chains come before them.
    fn require_no_chain_yet(&self, kind: &'static str) -> Result<(), Flaw> {
        if self.open.is_some() || !self.summary.chains.is_empty() {
            return Err(Flaw::Misplaced(kind));
        }
        Ok(())
    }

    fn bundle(&mut self, shown: Shown) -> Result<(), Flaw> {
        self.close_chain()?;
        let trust = self.trust.as_ref().ok_or(Flaw::Header)?;
        self.bundles.take(shown, trust, &mut self.summary)
    }

    fn record(&mut self, line: &[u8]) -> Result<(), Flaw> {
        let open = self.open.as_mut().ok_or(Flaw::OutsideChain("record"))?;
        open.follow(line)?;
        self.summary.records += 1;
        let checked = Checked::object(line).ok_or(Flaw::Record)?;
        let record = Outline::of(&checked).ok_or(Flaw::Record)?;
        let head = open.summary.head;
        if record.kind == "restored" {
            open.summary.restores.push(head.seq);
        }
        open.meet_anchors(Some(record.id))?;
        self.bundles.note(&record);
        self.timestamps.record(head, record.at, record.bundle)?;
        match record.kind {
            "heartbeat" if open.name == DEPLOYMENT_CHAIN => {
                let Heartbeat { heads } = json::read(line).ok_or(Flaw::Record)?;
                for (chain, head) in heads.unwrap_or_default() {
                    self.note_listed_head(chain, head, record.at);
                }
            }
            "destroyed" => {
                // Only a note: records that it does not explain are still named as archived.
                let run = serde_json::from_slice::<Destruction>(line).ok();
                let omission = run.map(|run| run.omission(record.at));
                open.summary.destroyed.extend(omission);
            }
            "archived" => {
                let archived = json::read(line).ok_or(Flaw::Record)?;
                self.archives.insert(open.name.clone(), archived);
            }
            _ => {}
        }
        Ok(())
    }

    fn note_listed_head(&mut self, chain: String, head: Head, at: Timestamp) {
        // Near the end of a range, a gateway whose clock is ahead may have put a listed head
        // outside it.
        let end = self.summary.scope.to;
        let is_inside = end.is_none_or(|end| between(at, end) > CLOCK_SKEW);
        let listed = self.listed.entry(chain).or_default();
        if is_inside && listed.last() != Some(&head) {
            listed.push(head);
        }
    }

    fn open_chain(&mut self, name: String, after: Head, archived: bool) -> Result<(), Flaw> {
        self.close_chain()?;
        let Summary {
            scope,
            chains,
            bundles,
            deployment,
            ..
        } = &self.summary;
        if !scope.holds(&name) || chains.contains_key(&name) {
            return Err(Flaw::UnwantedChain(name));
        }
        // Only once the deployment's chain has been read are the heads that it lists known.
        let first = scope.first_chain();
        if !bundles.is_empty() || (chains.is_empty() && name != first) {
            return Err(Flaw::ChainOrder {
                chain: name,
                first: first.into(),
            });
        }
        if after.seq == 0 && after != Head::origin(deployment, &name) {
            return Err(Flaw::Origin(name));
        }
        let anchors = self.anchors.remove(&name).unwrap_or_default();
        let listed = self.listed.remove(&name).unwrap_or_default();
        let open = self
            .open
            .insert(OpenChain::new(name, after, archived, anchors, listed));
        open.jump_to(after)?;
        self.timestamps.open_chain(&open.name, after)
    }

    fn checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<(), Flaw> {
        let open = self.open.as_mut().ok_or(Flaw::OutsideChain("checkpoint"))?;
        checkpoint.verify(&self.summary.deployment, &self.keys)?;
        open.checkpoint(checkpoint)
    }

    fn device(&mut self, key: PublicKey, checkpoint: &Checkpoint) -> Result<(), Flaw> {
        let open = self.open.as_mut().ok_or(Flaw::Misplaced("device"))?;
        checkpoint.verify(&self.summary.deployment, &[key])?;
        open.device_checkpoint(&key, checkpoint)
    }

    fn close_chain(&mut self) -> Result<(), Flaw> {
        let Some(open) = self.open.take() else {
            return Ok(());
        };
        let name = open.name.clone();
        let (summary, met) = open.close(&self.summary.scope)?;
        self.timestamps.close_chain(summary.head, &self.summary)?;
        self.summary.anchors += met.len();
        self.summary.anchors_out_of_scope -= met.len();
        for anchor in met {
            self.unmet_sources.remove(&anchor.source);
        }
        self.summary.chains.insert(name, summary);
        Ok(())
    }

    fn trailer(&mut self, line: &[u8], records: u64, digest: &str, key: &str) -> Result<(), Flaw> {
        self.close_chain()?;
        if !self.is_signed(line, key) {
            return Err(Flaw::TrailerSignature);
        }
        if records != self.summary.records || digest != self.frame.finalize().to_hex().as_str() {
            return Err(Flaw::NotAsInTrailer);
        }
        self.check_no_chain_is_left_out()?;
        self.check_archives_are_declared()?;
        if let Some(source) = self.unmet_sources.pop_first() {
            return Err(Flaw::Irrelevant(source));
        }
        self.bundles.check_none_is_left_out(&self.summary)?;
        self.summary.timestamps = self
            .timestamps
            .summarise(&self.bundles.limits, &self.summary.scope);
        self.summary.retired_key = self.is_retired(key);
        self.finished = true;
        Ok(())
    }

    fn check_no_chain_is_left_out(&self) -> Result<(), Flaw> {
        let Summary { scope, chains, .. } = &self.summary;
        let mut due = vec![scope.first_chain()];
        due.extend(self.listed.keys().map(String::as_str));
        due.extend(self.anchors.keys().map(String::as_str));
        due.extend(self.timestamps.chains_due());
        due.retain(|&chain| scope.holds(chain) || chain == scope.first_chain());
        match due.into_iter().find(|chain| !chains.contains_key(*chain)) {
            Some(chain) => Err(Flaw::ChainLeftOut(chain.into())),
            None => Ok(()),
        }
    }

    fn check_archives_are_declared(&self) -> Result<(), Flaw> {
        let Summary { scope, chains, .. } = &self.summary;
        // The `archived` record can be outside such a scope. Then the exporter checked it.
        if scope.to.is_some() || scope.subject.is_some() {
            return Ok(());
        }
        for (chain, found) in chains {
            let seq = found.after.seq;
            let declares_it = |(holder, archive): (&String, &Archived)| {
                tenant_of(holder) == tenant_of(chain) && archive.through(chain) >= Some(seq)
            };
            if found.archived && !self.archives.iter().any(declares_it) {
                let chain = chain.clone();
                return Err(Flaw::StartLeftOut { chain, seq });
            }
        }
        Ok(())
    }

    fn is_signed(&self, trailer: &[u8], key_id: &str) -> bool {
        let Some((signed, signature)) = split_signature(trailer) else {
            return false;
        };
        let message = [SIGNATURE_CONTEXT, signed.as_bytes()].concat();
        let made_it = |key: &PublicKey| key.id() == key_id && key.verifies(&message, &signature);
        self.keys.iter().any(made_it)
    }

    /// A thief would show the trust root as it was, so a given key that it lacks is a successor.
    fn is_retired(&self, key: &str) -> bool {
        let current = self
            .trust
            .as_ref()
            .and_then(|trust| trust.root().active(KeyRole::Audit).next());
        current.is_none_or(|current| current.key.id() != key)
            || self.given_keys.iter().any(|k| !self.keys.contains(k))
    }
}

fn split_signature(trailer: &[u8]) -> Option<(&str, Vec<u8>)> {
    let (signed, seal) = str::from_utf8(trailer).ok()?.rsplit_once(SIGNATURE_KEY)?;
    let signature = URL_SAFE_NO_PAD.decode(seal.strip_suffix("\"}")?).ok()?;
    Some((signed, signature))
}

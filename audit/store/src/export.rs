//! Writing an export.

use std::collections::BTreeSet;
use std::io::Write;

use decigate_chain::export::{Line, Scope, Writer};
use decigate_chain::{Controls, DEPLOYMENT_CHAIN, Listed, Notary, excerpt, tenant_of};
use decigate_signing::{Excerpt, Files, Manifest, SignedBundle};
use jiff::Timestamp;

use crate::commit::{DeviceCheckpoint, StoredPart};
use crate::directory::in_order;
use crate::error::{Damage, Error};
use crate::export_timestamps;
use crate::filter::Filter;
use crate::log::Log;
use crate::range::{Range, intact};
use crate::scan::Scan;
use crate::store::Store;

/// The last checkpoint covers a whole chain. The others only help to place a rewrite, and each
/// costs a verification.
const CHECKPOINT_EVERY: u64 = 1000;
const DIGEST_LEN: usize = 64;

/// Makes a tenant's excerpt of a bundle from a release that signed none, or says why the bundle
/// does not open.
pub type UnsignedExcerpt<'a> =
    &'a (dyn Fn(SignedBundle, &str) -> Result<Files, BundleCause> + Sync);

/// An error of the signing crate, or one of the host's.
pub type BundleCause = Box<dyn std::error::Error + Send + Sync>;

/// Writes an export, and returns its number of records. It copies what is stored, damage included.
pub async fn write(
    log: &Log,
    store: &mut Store,
    scope: &Scope,
    unsigned: UnsignedExcerpt<'_>,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let notary = log.notary();
    let controls = log.controls().clone();
    let mut exporter = Exporter {
        out: Writer::begin(out, &notary, scope, Timestamp::now())?,
        store,
        notary: &notary,
        controls: &controls,
        scope,
        bundles: BTreeSet::new(),
    };
    let in_force = log.controls().bundle.clone();
    export_timestamps::write(exporter.store, &notary, scope, &in_force, &mut exporter.out).await?;
    let mut chains = BTreeSet::new();
    match &scope.tenant {
        Some(tenant) => {
            // This export lacks the deployment's chain, which is what shows a chain to be cut.
            let controls = log.controls().clone();
            for (chain, &Listed { head, at }) in &controls.listed {
                if tenant_of(chain) == tenant {
                    chains.insert(chain.clone());
                    let chain = chain.clone();
                    exporter.out.line(&Line::Listed { chain, head, at })?;
                }
            }
            chains.insert(tenant.clone());
            chains.extend(exporter.store.chains(Some(tenant)).await?);
        }
        None => {
            // The rest are looked for afterwards, since this one may name a chain that is new.
            exporter.store.look().await?;
            exporter.chain(DEPLOYMENT_CHAIN).await?;
            chains.extend(exporter.store.chains(None).await?);
            chains.remove(DEPLOYMENT_CHAIN);
        }
    }
    for chain in in_order(chains) {
        exporter.chain(&chain).await?;
    }
    let Exporter {
        mut out,
        store,
        bundles,
        ..
    } = exporter;
    for digest in bundles {
        let signed = store.bundle(&digest).await?;
        let line = bundle_line(&digest, &signed, excerpt::audience(scope), unsigned);
        let line = line.map_err(|cause| Damage::Bundle {
            digest,
            cause: cause.to_string(),
        });
        out.line(&line.map_err(Error::Damaged)?)?;
    }
    Ok(out.finish()?)
}

fn bundle_line(
    digest: &str,
    signed: &[u8],
    tenant: &str,
    unsigned: UnsignedExcerpt<'_>,
) -> Result<Line, BundleCause> {
    let signed = SignedBundle::parse(signed)?;
    let manifest = signed.envelope.clone();
    let has_excerpts = manifest.peek::<Manifest>()?.excerpts.is_some();
    let (proof, files) = if has_excerpts {
        let cut = signed.excerpt(tenant)?;
        cut.map(Excerpt::into_parts).unzip()
    } else {
        (None, Some(unsigned(signed, tenant)?))
    };
    let (rules, proof) = excerpt::show(files.unwrap_or_default(), proof);
    Ok(Line::Bundle {
        digest: digest.into(),
        manifest,
        rules,
        proof,
    })
}

struct Exporter<'a, W> {
    store: &'a mut Store,
    notary: &'a Notary,
    controls: &'a Controls,
    scope: &'a Scope,
    out: Writer<'a, W>,
    /// Those that the records so far have named.
    bundles: BTreeSet<String>,
}

impl<W: Write> Exporter<'_, W> {
    async fn chain(&mut self, chain: &str) -> Result<(), Error> {
        let mut range = Range::find(self.store, self.notary, chain, self.scope).await?;
        self.out.line(&Line::Chain {
            chain: chain.into(),
            after: range.after,
            archived: range.archived,
        })?;
        // Its signed time shows that nothing was left off the start of the range.
        if let Some(checkpoint) = range.opening.take() {
            self.out.line(&Line::Checkpoint { checkpoint })?;
        }
        match &self.scope.subject {
            Some(subject) if self.controls.subject_of(chain) != Some(subject.as_str()) => {
                self.records_about(subject, chain, &range).await
            }
            _ => self.all_records(chain, &range).await,
        }
    }

    async fn all_records(&mut self, chain: &str, range: &Range) -> Result<(), Error> {
        let mut parts = Scan::of(chain, range.seqs).start(self.store);
        let mut covered = range.after.seq;
        let mut uncovered = None;
        while let Some(stored) = parts.next(self.store).await? {
            self.records(&stored.part.records)?;
            let seq = stored.part.label.head.seq;
            if seq.saturating_sub(covered) >= CHECKPOINT_EVERY {
                self.checkpoints_of(&stored)?;
                covered = seq;
                uncovered = None;
            } else {
                uncovered = Some(stored);
            }
        }
        match uncovered {
            Some(stored) => self.checkpoints_of(&stored),
            None => Ok(()),
        }
    }

    /// A commit's checkpoint cannot be reached without its other subjects' records. So each record
    /// is checked against it here, and gets a checkpoint of its own.
    async fn records_about(
        &mut self,
        subject: &str,
        chain: &str,
        range: &Range,
    ) -> Result<(), Error> {
        let filter = Filter {
            subject: Some(subject.into()),
            stored_only: true,
            ..Filter::default()
        };
        let mut records = self
            .store
            .find(tenant_of(chain), &filter, usize::MAX)
            .await?;
        records.retain(|record| record.chain() == chain && range.seqs.holds(record.seq as i64));
        let mut reached = range.after;
        for record in records {
            let unsigned = || {
                Error::Damaged(Damage::Unsigned {
                    chain: chain.into(),
                })
            };
            let stored = self.store.part_up_to(chain, record.seq as i64).await?;
            let stored = stored.ok_or_else(unsigned)?;
            let intact = intact(self.store, self.notary, &stored).await?;
            let intact = intact.ok_or_else(unsigned)?;
            let mut head = intact.after;
            for line in stored.part.records.lines() {
                let before = head;
                head.follow(line.as_bytes()).map_err(|_| unsigned())?;
                if head.seq != record.seq {
                    continue;
                }
                if before != reached {
                    self.out.line(&Line::Skip { to: before })?;
                }
                self.records(&format!("{line}\n"))?;
                for checkpoint in self
                    .notary
                    .checkpoints(&[(chain, head)], intact.checkpoint.at)
                {
                    let checkpoint = checkpoint.to_string();
                    self.out.line(&Line::Checkpoint { checkpoint })?;
                }
                reached = head;
            }
        }
        // The end of the range shows that the chain was not cut.
        if let Some(last) = self.store.part_up_to(chain, range.seqs.last).await?
            && last.part.label.head.seq > reached.seq
        {
            self.out.line(&Line::Skip {
                to: last.part.label.head,
            })?;
            self.checkpoints_of(&last)?;
        }
        Ok(())
    }

    fn records(&mut self, lines: &str) -> Result<(), Error> {
        for digest in named_bundles(lines) {
            if !self.bundles.contains(digest) {
                self.bundles.insert(digest.to_owned());
            }
        }
        Ok(self.out.records(lines.as_bytes())?)
    }

    fn checkpoints_of(&mut self, stored: &StoredPart) -> Result<(), Error> {
        if let Some(device) = &stored.part.label.device {
            let DeviceCheckpoint { key, checkpoint } = *device.clone();
            self.out.line(&Line::Device { key, checkpoint })?;
        }
        let checkpoint = stored.checkpoint();
        Ok(self.out.line(&Line::Checkpoint { checkpoint })?)
    }
}

/// The bundles that records name, found without parsing them.
fn named_bundles(lines: &str) -> impl Iterator<Item = &str> {
    const KEY: &str = "\"bundle\":\"";
    memchr::memmem::find_iter(lines.as_bytes(), KEY)
        .filter_map(|at| lines.get(at + KEY.len()..)?.get(..DIGEST_LEN))
        .filter(|digest| digest.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

//! `audit destroy`: deleting the segments that have outlived their tenant's retention period.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::ArgGroup;
use decigate_chain::record::{Event, Record};
use decigate_chain::retention::{Destruction, Hold};
use decigate_chain::{Omission, tenant_of};
use decigate_policies::Retention;
use decigate_runtime::files::{self, Access};
use decigate_specs::counted;
use decigate_store::{Error, Filter, Log, Segment, Store};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Status, actor};
use super::holds;
use super::output::{list, note};
use super::reading::Reading;
use super::verify::verify_file;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("whose").required(true).args(["tenant", "all"])))]
pub struct Args {
    #[arg(long)]
    tenant: Option<String>,
    /// Every tenant that has a retention period
    #[arg(long)]
    all: bool,
    /// Say what would be destroyed, and destroy nothing
    #[arg(long)]
    dry_run: bool,
}

/// What was done with one segment.
#[derive(Serialize)]
struct Verdict {
    file: PathBuf,
    records: u64,
    /// Why it was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    because: Option<String>,
}

/// Works on one tenant.
struct Destroyer<'a> {
    log: &'a Log,
    store: &'a mut Store,
    tenant: &'a str,
    retention: &'a Retention,
    bundle: &'a str,
    /// The destructions that are on the record already.
    recorded: &'a [Destruction],
    is_dry_run: bool,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    // Opening a gateway refuses a bundle that is older than one that has been in force.
    let snapshot = context.gateway().await?.snapshot();
    let reading = Reading::of(&context.deployment()?, args.tenant.as_deref(), "destroy").await?;
    let Reading {
        log,
        mut store,
        tenants,
    } = reading;
    ensure!(
        !snapshot.is_expired(log.clock().now()),
        "the bundle has expired, and its retention periods with it; run `decigate bundle sign`"
    );
    if !args.dry_run {
        match store.require_right_to_delete().await {
            Err(Error::Forbidden(_)) => {
                anyhow::bail!("this needs a database role that may update `commits`")
            }
            checked => checked?,
        }
    }
    let recorded = store.destructions().await?.into_iter();
    let recorded: Vec<_> = recorded.map(|(_, destruction)| destruction).collect();
    let mut verdicts = Vec::new();
    for tenant in &tenants {
        let own = snapshot.rules.book.tenants.get(tenant);
        let Some(retention) = own.and_then(|own| own.retention.as_ref()) else {
            ensure!(
                args.all,
                "{tenant} has no retention period, so its records are kept; set `retention` in \
                 tenants.toml, and sign"
            );
            continue;
        };
        let mut destroyer = Destroyer {
            log: &log,
            store: &mut store,
            tenant,
            retention,
            bundle: &snapshot.signed.digest,
            recorded: &recorded,
            is_dry_run: args.dry_run,
        };
        verdicts.extend(destroyer.go_through_segments().await?);
    }
    let (destroyed, kept): (Vec<_>, Vec<_>) = verdicts
        .iter()
        .partition(|verdict| verdict.because.is_none());
    if !destroyed.is_empty() && !args.dry_run {
        let scrubbed = store.scrub().await;
        scrubbed
            .context("the segments are destroyed, but the store's free space is not overwritten")?;
        note("Backups, exports and other copies still hold these records. Destroy those yourself.");
    }
    let result = json!({"dry_run": args.dry_run, "destroyed": destroyed, "kept": kept});
    context.show(&result, || text(&verdicts, args.dry_run))
}

impl Destroyer<'_> {
    async fn go_through_segments(&mut self) -> Result<Vec<Verdict>> {
        let mut verdicts = Vec::new();
        for segment in self.store.segments(self.tenant).await? {
            let copies: Vec<_> = segment.paths.iter().filter(|path| path.exists()).collect();
            let shown = copies.first().copied().or(segment.paths.last());
            verdicts.push(Verdict {
                file: shown.cloned().unwrap_or_default(),
                records: segment
                    .runs
                    .iter()
                    .map(|run| run.last_seq - run.first_seq + 1)
                    .sum(),
                because: self.destroy_or_keep(&segment, &copies).await?,
            });
        }
        self.note_what_is_out_of_reach().await?;
        Ok(verdicts)
    }

    /// Returns why the segment was kept, if it was.
    async fn destroy_or_keep(
        &mut self,
        segment: &Segment,
        copies: &[&PathBuf],
    ) -> Result<Option<String>> {
        let mut recorded = self.recorded.to_vec();
        recorded.retain(|destruction| destruction.segment == segment.digest);
        // The store's times are not signed, so they can only spare the reading of a file.
        let last_at = segment.runs.iter().map(|run| run.last_at).max();
        if let Some(unexpired) = last_at.and_then(|at| self.unexpired(at)) {
            return Ok(Some(unexpired));
        }
        let Some(file) = copies.first() else {
            if recorded.is_empty() {
                return Ok(Some(
                    "the file is not there; see `decigate audit index --segments`".into(),
                ));
            }
            // An earlier run was interrupted.
            self.remove(&[], &recorded).await?;
            return Ok(None);
        };
        for copy in copies {
            if digest_of(copy)? != segment.digest {
                return Ok(Some(format!(
                    "{} is not the file that was archived",
                    copy.display()
                )));
            }
        }
        let holds = self.holds();
        let (destructions, held_by) = self.examine(file, &segment.digest, &holds)?;
        if !held_by.is_empty() {
            return Ok(Some(format!("it is under the hold {}", list(held_by))));
        }
        if let Some(unexpired) = destructions
            .iter()
            .find_map(|each| self.unexpired(each.last_at))
        {
            return Ok(Some(unexpired));
        }
        if self.is_dry_run {
            return Ok(None);
        }
        for copy in copies {
            // No record may say that a file is destroyed which cannot be deleted.
            files::stage(copy, Access::Owner)?;
        }
        self.require_same_holds(&holds)?;
        for destruction in &destructions {
            if recorded.iter().all(|done| done.chain != destruction.chain) {
                let event = Event::Destroyed(Box::new(destruction.clone()));
                holds::record(self.log, self.tenant, &event).await?;
            }
        }
        self.require_same_holds(&holds)?;
        self.remove(copies, &destructions).await?;
        Ok(None)
    }

    /// Verifies a segment. Returns what its destruction would say, and the holds that forbid it.
    fn examine(
        &self,
        file: &Path,
        digest: &str,
        holds: &[Hold],
    ) -> Result<(Vec<Destruction>, BTreeSet<String>)> {
        let mut runs = BTreeMap::new();
        let mut held_by = BTreeSet::new();
        let mut is_understood = true;
        let controls = self.log.controls().clone();
        let mut see = |line: &[u8]| {
            let Ok(record) = serde_json::from_slice::<Record>(line) else {
                is_understood = false;
                return;
            };
            let context = record.event.context();
            let named = context.and_then(|context| context.subject.as_deref());
            // A device's own digest of its user would match no hold.
            let subject = controls.subject_of(record.chain()).or(named);
            for hold in holds.iter().filter(|hold| hold.covers(record.at, subject)) {
                held_by.insert(hold.hold.clone());
            }
            let run = runs.entry(record.chain().to_owned());
            let run = run.or_insert_with(|| self.destruction_from(&record, digest));
            run.last_seq = record.seq;
            run.first_at = run.first_at.min(record.at);
            run.last_at = run.last_at.max(record.at);
        };
        let keys = self.log.notary().trust().audit_keys();
        verify_file(file, &keys, Vec::new(), &mut see)?
            .map_err(|why| anyhow!("a segment does not verify, so it was kept: {why}"))?;
        ensure!(
            is_understood && runs.keys().all(|chain| tenant_of(chain) == self.tenant),
            "{} holds records that this release cannot read, or another tenant's, so it was kept",
            file.display()
        );
        Ok((runs.into_values().collect(), held_by))
    }

    fn destruction_from(&self, first: &Record, digest: &str) -> Destruction {
        Destruction {
            actor: actor(),
            chain: first.chain().into(),
            first_seq: first.seq,
            last_seq: first.seq,
            first_at: first.at,
            last_at: first.at,
            segment: digest.into(),
            retention: self.retention.to_string(),
            bundle: self.bundle.into(),
        }
    }

    async fn remove(&mut self, copies: &[&PathBuf], destructions: &[Destruction]) -> Result<()> {
        if self.is_dry_run {
            return Ok(());
        }
        for copy in copies {
            std::fs::remove_file(copy)
                .with_context(|| format!("cannot delete {}", copy.display()))?;
        }
        // Gateways hear of it first, or one might index these records again.
        tokio::time::sleep(Log::POLL * 2).await;
        for destruction in destructions {
            self.store.purge(destruction).await?;
        }
        Ok(())
    }

    fn unexpired(&self, recorded: Timestamp) -> Option<String> {
        let ends = self.retention.ends(recorded);
        (ends > self.log.clock().now())
            .then(|| format!("its retention of {} runs until {ends:.0}", self.retention))
    }

    fn holds(&self) -> Vec<Hold> {
        let mut holds = self.log.controls().legal_holds.clone();
        holds.retain(|hold| hold.tenant == self.tenant);
        holds
    }

    fn require_same_holds(&self, examined: &[Hold]) -> Result<()> {
        ensure!(
            self.holds() == examined,
            "the holds of {} have just changed, so a segment was kept; run this again",
            self.tenant
        );
        Ok(())
    }

    async fn note_what_is_out_of_reach(&mut self) -> Result<()> {
        for omission in self.store.left_out(self.tenant, &Filter::default()).await? {
            if let Omission {
                chain,
                first_seq,
                last_seq,
                destroyed: None,
                ..
            } = omission
            {
                note(format_args!(
                    "The segments of records {first_seq} to {last_seq} of {chain} were not found. \
                     Name their folder with `decigate audit index --segments FOLDER`."
                ));
            }
        }
        Ok(())
    }
}

fn digest_of(file: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    let hashed = File::open(file).and_then(|file| hasher.update_reader(file).map(drop));
    hashed.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(hasher.finalize().to_string())
}

fn text(verdicts: &[Verdict], is_dry_run: bool) -> String {
    if verdicts.is_empty() {
        return "There is no segment to destroy. Only archived records are destroyed; see `decigate \
                audit archive`."
            .into();
    }
    let done = if is_dry_run {
        "Would destroy"
    } else {
        "Destroyed"
    };
    let mut lines = Vec::new();
    for Verdict {
        file,
        records,
        because,
    } in verdicts
    {
        let segment = format!("{} ({})", file.display(), counted(records, "record"));
        lines.push(match because {
            Some(because) => format!("Kept {segment}: {because}."),
            None => format!("{done} {segment}."),
        });
    }
    lines.join("\n")
}

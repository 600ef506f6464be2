//! Looking after the store: `backup`, `restore`, `audit archive` and `audit init`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::export::Scope;
use decigate_chain::record::Event;
use decigate_runtime::escalations::carry_forward;
use decigate_runtime::exports;
use decigate_runtime::files::{self, Access};
use decigate_specs::counted;
use decigate_store::{Error, Filter, Log, Store, backup};
use decigate_workbench::working::signed_rules;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::context::{Context, Status, actor};
use super::index;
use super::output::{byte_meter, note};
use super::reading::{Reading, time, with_omissions};
use super::verify::verify_file;

#[derive(clap::Args)]
pub struct Backup {
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

#[derive(clap::Args)]
pub struct Restore {
    file: PathBuf,
}

#[derive(clap::Args)]
pub struct Archive {
    /// Archive what was recorded before this time or UTC day
    #[arg(long, value_name = "TIME", value_parser = time)]
    before: Timestamp,
    /// The folder for the segments, one for each tenant
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Only this tenant [default: all]
    #[arg(long)]
    tenant: Option<String>,
    /// Also shrink the store's files. On SQLite no answer is released meanwhile; without this
    /// the space is reused
    #[arg(long)]
    compact: bool,
}

#[derive(Serialize)]
struct Segment {
    file: PathBuf,
    records: u64,
}

pub(super) async fn backup(context: &Context, args: Backup) -> Result<Status> {
    let mut reading = Reading::of(&context.deployment()?, None, "backup").await?;
    let notary = reading.log.notary();
    let file = files::stage(&args.out, Access::Owner)?;
    let meter = byte_meter("Copying").wrap_write(file.as_file());
    let mut writer = BufWriter::with_capacity(1 << 20, meter);
    let count = backup::write(&mut reading.store, notary.deployment(), &mut writer).await?;
    drop(writer);
    files::publish(file, &args.out)?;
    let left_out = reading.left_out(&Filter::default().stored_only()).await?;
    note("A restore also needs trust.json, bundle.signed and keys/, which are not in this file.");
    let text = format!(
        "Wrote {} to {}.",
        counted(count, "record"),
        args.out.display()
    );
    let result = json!({"file": args.out, "records": count, "left_out": left_out});
    context.show(&result, || with_omissions(&text, &left_out))
}

pub(super) async fn restore(context: &Context, args: Restore) -> Result<Status> {
    let deployment = context.deployment()?;
    let notary = deployment.notary()?;
    let file = File::open(&args.file);
    let file = file.with_context(|| format!("cannot read {}", args.file.display()))?;
    let input = BufReader::new(byte_meter("Restoring").wrap_read(file));
    let mut store = Store::connect(&deployment.store_location()?).await?;
    let count = backup::restore(&mut store, &notary, &actor(), input).await?;
    if let Err(error) = index::complete(&mut store).await {
        note(format_args!(
            "Searches are slow until `decigate audit index` succeeds: {error}"
        ));
    }
    store.close().await;
    note(
        "Egress is stopped. Controls set since the backup are lost: repeat each suspension, spec \
         hold, legal hold, and enrolment or revocation of a device, and refit what had drifted. \
         Then run `decigate egress resume`.",
    );
    context.show(&json!({"records": count}), || {
        let records = counted(count, "record");
        format!("Restored {records}. Every chain now ends in a record of this restore.")
    })
}

pub(super) async fn init(context: &Context) -> Result<Status> {
    const DONE: &str = "The store is new and empty, so older receipts will not verify against it. \
                        Egress is stopped until `decigate egress resume`.";
    let deployment = context.deployment()?;
    let location = deployment.store_location()?;
    let mut store = Store::create(&location, deployment.trust()?.deployment()).await?;
    let is_empty = store.tenants().await?.is_empty();
    ensure!(
        is_empty,
        "the store already holds records, and was left as it is"
    );
    let log = Log::start(store, deployment.notary()?).await?;
    // Whatever stop the lost store held is gone with it.
    let receipt = log
        .commit(DEPLOYMENT_CHAIN, &Event::EgressStopped { actor: actor() })
        .await?;
    context.show(&receipt, || DONE.into())
}

pub(super) async fn archive(context: &Context, args: Archive) -> Result<Status> {
    let reading = Reading::of(&context.deployment()?, args.tenant.as_deref(), "archive").await?;
    let Reading {
        log,
        mut store,
        mut tenants,
    } = reading;
    // The deployment's chain holds the stops and versions that every start reads.
    tenants.retain(|tenant| tenant != DEPLOYMENT_CHAIN);
    let rules = signed_rules(&context.deployment()?)?;
    let mut segments = Vec::new();
    for tenant in &tenants {
        let before = args.before.min(log.clock().now());
        carry_forward(&log, &rules, tenant, before).await?;
        segments.extend(archive_tenant(&log, &mut store, tenant, before, &args.out).await?);
    }
    if args.compact {
        match store.compact().await {
            Err(Error::DiskFull) => note(
                "The disk has no room for the copy that --compact makes, so the store keeps its \
                 size. New records will reuse the space that was freed.",
            ),
            compacted => compacted?,
        }
    }
    context.show(&json!({"segments": segments}), || {
        if segments.is_empty() {
            return "There is nothing that old to archive.".into();
        }
        let line = |segment: &Segment| {
            let records = counted(segment.records, "record");
            format!("{}: {records}\n", segment.file.display())
        };
        let lines: String = segments.iter().map(line).collect();
        lines
            + "These files are now the only copy. Keep them safe.\n\
                 Searches read them where they are. If you move them, run \
                 `decigate audit index --segments FOLDER`."
    })
}

/// The segment is written, synced and verified, and its digest recorded, before any record leaves
/// the store.
async fn archive_tenant(
    log: &Log,
    store: &mut Store,
    tenant: &str,
    before: Timestamp,
    folder: &Path,
) -> Result<Option<Segment>> {
    let scope = Scope {
        tenant: Some(tenant.into()),
        to: Some(before),
        ..Scope::default()
    };
    let staged = files::stage(&folder.join(tenant), Access::Owner)?;
    let mut writer = BufWriter::new(byte_meter("Archiving").wrap_write(staged.as_file()));
    let written = exports::write(log, store, &scope, &mut writer).await;
    written.with_context(|| format!("cannot write a segment in {}", folder.display()))?;
    drop(writer);
    let keys = log.notary().trust().audit_keys();
    let summary = verify_file(staged.path(), &keys, Vec::new(), &mut |_| {})?
        .map_err(|why| anyhow!("{tenant} does not verify, so it was not archived: {why}"))?;
    if summary.records == 0 {
        return Ok(None);
    }
    let mut ends = BTreeMap::new();
    for (chain, found) in summary.chains {
        ends.insert(chain, found.head.seq);
    }
    // The name counts the tenant's records over all its chains.
    let last: u64 = ends.values().sum();
    let first = last - summary.records + 1;
    let file = folder.join(format!("{tenant}.{first}-{last}.jsonl"));
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(staged.path())?)?;
    files::publish(staged, &file)?;
    let mut others = ends.clone();
    let event = Event::Archived {
        actor: actor(),
        through: others.remove(tenant).unwrap_or(0),
        others,
        segment: hasher.finalize().to_string(),
    };
    log.commit(tenant, &event).await?;
    store.enter_segment(&file).await?;
    for (chain, through) in ends {
        match store.release_archived(&chain, through).await {
            Err(error @ Error::Forbidden(_)) => {
                bail!("freeing space needs a database role that may update `commits`: {error}")
            }
            released => released?,
        }
    }
    Ok(Some(Segment {
        file,
        records: summary.records,
    }))
}

//! Looking after the store: `backup`, `restore`, `audit archive` and `audit init`.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, ensure};
use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::export::Scope;
use decigate_chain::record::Event;
use decigate_store::export::release_archived;
use decigate_store::{Log, Store};
use jiff::Timestamp;
use serde_json::json;

use super::audit::{Reading, time};
use super::context::{Context, Status, actor};
use super::output::{byte_meter, note};
use super::verify::verify_file;
use decigate_runtime::exports;
use decigate_runtime::files::{self, Access};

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
    /// The folder for the segments, one for each chain
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Only this tenant [default: all]
    #[arg(long)]
    tenant: Option<String>,
    /// Also shrink the store's files. On SQLite no answer is released meanwhile; without this the space is reused
    #[arg(long)]
    compact: bool,
}

pub(super) async fn backup(context: &Context, args: Backup) -> Result<Status> {
    let Reading { log, mut store, .. } =
        Reading::of(&context.deployment()?, None, "backup").await?;
    let file = files::stage(&args.out, Access::Owner)?;
    let mut writer =
        BufWriter::with_capacity(1 << 20, byte_meter("Copying").wrap_write(file.as_file()));
    let count =
        decigate_store::backup::write(&mut store, log.notary().deployment(), &mut writer).await?;
    drop(writer);
    files::publish(file, &args.out)?;
    note("A restore also needs trust.json, bundle.signed and keys/, which are not in this file.");
    context.show(&json!({"file": args.out, "records": count}), || {
        format!("Wrote {count} records to {}.", args.out.display())
    })
}

pub(super) async fn restore(context: &Context, args: Restore) -> Result<Status> {
    let deployment = context.deployment()?;
    let notary = deployment.notary()?;
    let file =
        File::open(&args.file).with_context(|| format!("cannot read {}", args.file.display()))?;
    let mut store = Store::connect(&deployment.store_location()?).await?;
    let count = decigate_store::backup::restore(
        &mut store,
        &notary,
        &actor(),
        BufReader::new(byte_meter("Restoring").wrap_read(file)),
    )
    .await?;
    store.close().await;
    note(
        "Egress is stopped. Repeat any suspension made since the backup, then run `decigate egress resume`.",
    );
    context.show(&json!({"records": count}), || {
        format!("Restored {count} records. Every chain now ends in a record of this restore.")
    })
}

pub(super) async fn init(context: &Context) -> Result<Status> {
    let deployment = context.deployment()?;
    let mut store = Store::create(
        &deployment.store_location()?,
        deployment.trust()?.deployment(),
    )
    .await?;
    ensure!(
        store.chains().await?.is_empty(),
        "the store already holds records, and was left as it is"
    );
    // Whatever stop the lost store held is gone with it.
    let receipt = Log::start(store, deployment.notary()?)
        .await?
        .commit(DEPLOYMENT_CHAIN, &Event::EgressStopped { actor: actor() })
        .await?;
    context.show(&receipt, || "The store is new and empty, so older receipts will not verify against it. Egress is stopped until `decigate egress resume`.".into())
}

/// A segment is written, synced and verified, and its digest recorded, before any record leaves the store.
pub(super) async fn archive(context: &Context, args: Archive) -> Result<Status> {
    let Reading {
        log,
        mut store,
        chains,
    } = Reading::of(&context.deployment()?, args.tenant.as_deref(), "archive").await?;
    let keys = log.notary().trust().audit_keys();
    let mut segments = Vec::new();
    // The deployment's chain holds the stops and versions that every start reads.
    for chain in chains.into_iter().filter(|chain| chain != DEPLOYMENT_CHAIN) {
        let scope = Scope {
            tenant: Some(chain.clone()),
            from: None,
            to: Some(args.before.min(log.clock().now())),
        };
        let file = files::stage(&args.out.join(&chain), Access::Owner)?;
        exports::write(
            &log,
            &mut store,
            &scope,
            &mut BufWriter::new(byte_meter("Archiving").wrap_write(file.as_file())),
        )
        .await?;
        let summary = verify_file(file.path(), &keys, Vec::new(), &mut |_| {})?
            .map_err(|why| anyhow!("{chain} does not verify, so it was not archived: {why}"))?;
        let Some(found) = summary.chains.get(&chain).filter(|_| summary.records > 0) else {
            continue;
        };
        let through = found.head.seq;
        let path = args.out.join(format!(
            "{chain}.{}-{}.jsonl",
            found.after.seq + 1,
            found.head.seq
        ));
        let segment = blake3::Hasher::new()
            .update_reader(File::open(file.path())?)?
            .finalize()
            .to_string();
        files::publish(file, &path)?;
        log.commit(
            &chain,
            &Event::Archived {
                actor: actor(),
                through,
                segment,
            },
        )
        .await?;
        release_archived(&mut store, &chain, through)
            .await
            .context("freeing space needs a database role that may update `commits`")?;
        segments.push((path, summary.records));
    }
    if args.compact {
        store.compact().await?;
    }
    let lines = || {
        segments
            .iter()
            .map(|(path, records)| format!("{}: {records} records\n", path.display()))
            .collect::<String>()
    };
    let result = json!({"segments": segments.iter().map(|(path, records)| json!({"file": path, "records": records})).collect::<Vec<_>>()});
    context.show(&result, || {
        if segments.is_empty() {
            "There is nothing that old to archive.".into()
        } else {
            lines() + "These files are now the only copy. Keep them safe."
        }
    })
}

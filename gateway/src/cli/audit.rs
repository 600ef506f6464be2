//! `audit export | verify | report | match | checkpoints`.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Subcommand, ValueEnum};
use decigate_chain::export::Scope;
use decigate_chain::{Omission, tenant_of};
use decigate_report::{Report, derived};
use decigate_runtime::files::{self, Access};
use decigate_runtime::{exports, history};
use decigate_specs::counted;
use decigate_store::{Filter, Urgency};
use serde_json::json;

use super::context::{Context, Status};
use super::output::{byte_meter, print};
use super::reading::{Range, Reading, note_devices_left_out, with_omissions};
use super::verify::{Proof, failed, verified};
use super::{accounting, destroy, holds, index, search, store, subject};

#[derive(Subcommand)]
pub enum Command {
    /// Write records to a file
    #[command(group(ArgGroup::new("whose").required(true).args(["tenant", "all"])))]
    Export {
        #[command(flatten)]
        range: Range,
        /// Every chain, the deployment's own events included
        #[arg(long)]
        all: bool,
        /// Only the decisions and disclosures about this subject, as the host names them
        #[arg(long, value_name = "ID", requires = "tenant", value_parser = subject::id)]
        subject: Option<String>,
        /// Only the native format can be verified; the others are views of it
        #[arg(long, value_enum, default_value = "native")]
        format: Format,
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Check an export, offline
    Verify {
        file: PathBuf,
        #[command(flatten)]
        proof: Proof,
    },
    /// Summarise the store, or an export once it has verified
    Report {
        #[arg(conflicts_with_all = ["tenant", "from", "to", "subject"])]
        export: Option<PathBuf>,
        /// Only the records of this subject
        #[arg(long, value_name = "ID", value_parser = subject::id)]
        subject: Option<String>,
        #[command(flatten)]
        range: Range,
        #[command(flatten)]
        proof: Proof,
        /// Also write a self-contained page
        #[arg(long, value_name = "FILE", alias = "out")]
        html: Option<PathBuf>,
    },
    /// List where one person's information was sent, as a page to hand to them
    Accounting(accounting::Args),
    /// Find records by their input, subject, ref, outcome and more; exit 1 if there are none
    Match(search::Args),
    /// Print each chain's latest checkpoint, to keep elsewhere for `verify --receipt`
    Checkpoints {
        #[arg(long)]
        tenant: Option<String>,
    },
    /// Have the signed authority timestamp every chain that has moved; exit 1 if it does not
    Anchor,
    /// Move old records to a verifiable segment, and free their space
    Archive(store::Archive),
    /// Place, release or list legal holds
    #[command(subcommand)]
    Hold(holds::Command),
    /// Delete the segments that have outlived their retention period, and are under no hold
    Destroy(destroy::Args),
    /// Bring the search index up to date, or say where segments have been moved
    Index(index::Args),
    /// Start a new, empty store when the old one is lost and there is no backup
    Init,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Native,
    Csv,
    Fhir,
    Ocsf,
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Export {
            range,
            subject,
            format,
            out,
            ..
        } => export(context, &range, subject, format, &out).await,
        Command::Verify { file, proof } => match proof.verify(context, &file, &mut |_| {})? {
            Ok(summary) => context.show(&json!({"ok": true, "export": summary}), || {
                verified(&summary)
            }),
            Err(failure) => failed(context, &failure),
        },
        Command::Report {
            export,
            subject,
            range,
            proof,
            html,
        } => {
            let report = match export {
                None => report_on_store(context, &range, subject.as_deref()).await?,
                Some(file) => match report_on_export(context, &file, &proof)? {
                    Ok(report) => report,
                    Err(failure) => return failed(context, &failure),
                },
            };
            if let Some(path) = html {
                let title = match &range.tenant {
                    Some(tenant) => format!("Audit report: {tenant}"),
                    None => "Audit report".into(),
                };
                files::write(&path, report.html(&title), Access::Usual)?;
            }
            context.show(&report, || report.to_string())
        }
        Command::Accounting(args) => accounting::run(context, args).await,
        Command::Hold(command) => holds::run(context, command).await,
        Command::Destroy(args) => destroy::run(context, args).await,
        Command::Index(args) => index::run(context, args).await,
        Command::Match(args) => search::run(context, args).await,
        Command::Checkpoints { tenant } => print_checkpoints(context, tenant).await,
        Command::Anchor => super::anchor::run(context).await,
        Command::Archive(args) => store::archive(context, args).await,
        Command::Init => store::init(context).await,
    }
}

async fn report_on_store(
    context: &Context,
    range: &Range,
    subject: Option<&str>,
) -> Result<Report> {
    let deployment = context.deployment()?;
    let mut reading = Reading::open(&deployment, range, "report").await?;
    let mut report = Report::default();
    if let Some(subject) = subject {
        let digests = deployment.digest_key()?;
        let found = subject::records(&mut reading, &digests, subject, &range.filter()).await?;
        for record in found.values().flatten() {
            report.add(record);
        }
        report.one_subject = true;
    } else {
        let add = |record| {
            report.add(&record);
            Ok(())
        };
        reading.each(&range.filter(), add).await?;
    }
    report.escalations_left_out_before = range.from;
    report.left_out = reading.left_out(&range.filter()).await?;
    report.set_versions(&history::bundle_versions(&mut reading.store).await?);
    Ok(report)
}

/// The inner error says why the export does not verify.
fn report_on_export(
    context: &Context,
    file: &Path,
    proof: &Proof,
) -> Result<Result<Report, String>> {
    let mut report = Report::default();
    let mut unread = 0_u64;
    let mut add = |line: &[u8]| match serde_json::from_slice(line) {
        Ok(record) => report.add(&record),
        Err(_) => unread += 1,
    };
    let summary = match proof.verify(context, file, &mut add)? {
        Ok(summary) => summary,
        Err(failure) => return Ok(Err(failure)),
    };
    ensure!(
        unread == 0,
        "the export verifies, but this release cannot read {unread} of its records; upgrade \
         Decigate"
    );
    report.escalations_left_out_before = summary.scope.from;
    report.left_out = summary.left_out();
    report.set_versions(&summary.bundles);
    Ok(Ok(report))
}

async fn print_checkpoints(context: &Context, tenant: Option<String>) -> Result<Status> {
    let deployment = context.deployment()?;
    let mut store = deployment.store().await?;
    let mut checkpoints = store.checkpoints(&deployment.notary()?).await?;
    if let Some(tenant) = tenant {
        checkpoints.retain(|checkpoint| tenant_of(&checkpoint.chain) == tenant);
    }
    ensure!(!checkpoints.is_empty(), "there are no such records yet");
    print(exports::checkpoint_lines(&checkpoints).trim_end())?;
    Ok(Status::Success)
}

async fn export(
    context: &Context,
    range: &Range,
    subject: Option<String>,
    format: Format,
    out: &Path,
) -> Result<Status> {
    let deployment = context.deployment()?;
    super::anchor::put_excuses_in_force(context).await?;
    let mut reading = Reading::open(&deployment, range, "export").await?;
    let mut filter = range.filter();
    if let (Some(tenant), Some(subject)) = (&range.tenant, &subject) {
        let digest = deployment.digest_key()?.of(tenant, "subject", subject);
        let controls = reading.log.controls();
        filter = filter.about(Some(digest), &controls);
        note_devices_left_out(filter.devices_left_out(tenant, &controls));
    }
    let file = files::stage(out, Access::Owner)?;
    let meter = byte_meter("Exporting").wrap_write(file.as_file());
    let mut writer = BufWriter::with_capacity(1 << 20, meter);
    let view = match format {
        Format::Native => None,
        Format::Csv => Some(derived::Format::Csv),
        Format::Fhir => Some(derived::Format::Fhir),
        Format::Ocsf => Some(derived::Format::Ocsf),
    };
    let (count, left_out) = match view {
        Some(format) => write_view(&mut reading, &filter, format, &mut writer).await?,
        None => write_native(&mut reading, range, &filter, &mut writer).await?,
    };
    writer.flush()?;
    drop(writer);
    files::publish(file, out)?;
    let text = format!("Wrote {} to {}.", counted(count, "record"), out.display());
    let result = json!({"file": out, "records": count, "left_out": left_out});
    context.show(&result, || with_omissions(&text, &left_out))
}

async fn write_view(
    reading: &mut Reading,
    filter: &Filter,
    format: derived::Format,
    out: &mut (impl Write + Send),
) -> Result<(u64, Vec<Omission>)> {
    let mut view = derived::Writer::new(format, reading.log.notary().deployment(), out)?;
    let count = reading.each(filter, |record| view.add(&record)).await?;
    let left_out = reading.left_out(filter).await?;
    for omission in &left_out {
        view.left_out(omission)?;
    }
    view.finish()?;
    Ok((count, left_out))
}

async fn write_native(
    reading: &mut Reading,
    range: &Range,
    filter: &Filter,
    out: &mut (impl Write + Send),
) -> Result<(u64, Vec<Omission>)> {
    if range.tenant.is_none() {
        let checkpoints = reading.store.checkpoints(&reading.log.notary()).await?;
        // An export is a way out of a full disk.
        exports::list_heads(Urgency::Control, &reading.log, &checkpoints).await?;
    }
    let scope = Scope {
        tenant: range.tenant.clone(),
        from: range.from,
        to: range.to,
        subject: filter.subject.clone(),
    };
    let count = exports::write(&reading.log, &mut reading.store, &scope, out).await?;
    Ok((
        count,
        reading.left_out(&filter.clone().stored_only()).await?,
    ))
}

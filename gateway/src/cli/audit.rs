//! `audit export | verify | report | match | checkpoints`.

use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::{ArgGroup, Subcommand, ValueEnum};
use decigate_chain::DEPLOYMENT_CHAIN;
use decigate_chain::export::Scope;
use decigate_chain::record::{Event, Record};
use decigate_report::Report;
use decigate_report::derived;
use decigate_specs::nearest;
use decigate_store::{Filter, Log, Store};
use jiff::Timestamp;
use serde_json::json;

use super::context::{Context, Status, actor};
use super::decide::Input;
use super::output::{byte_meter, print, table};
use super::store;
use super::verify::{Proof, failed, verified};
use decigate_runtime::Deployment;
use decigate_runtime::exports;
use decigate_runtime::files::{self, Access};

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
        #[arg(conflicts_with_all = ["tenant", "from", "to"])]
        export: Option<PathBuf>,
        #[command(flatten)]
        range: Range,
        #[command(flatten)]
        proof: Proof,
        /// Also write a self-contained page
        #[arg(long, value_name = "FILE", alias = "out")]
        html: Option<PathBuf>,
    },
    /// Find the records of an input, a subject or a ref; exit 1 if there are none
    #[command(group(ArgGroup::new("what").required(true).multiple(true).args(["text", "file", "subject", "reference"])))]
    Match {
        #[command(flatten)]
        input: Input,
        /// Ask only whether this record matches
        #[arg(long)]
        id: Option<String>,
        #[arg(long, value_name = "ID")]
        subject: Option<String>,
        #[arg(long = "ref", value_name = "ID")]
        reference: Option<String>,
        #[command(flatten)]
        range: Range,
    },
    /// Print each chain's latest checkpoint, to keep outside the store and pass to `verify --receipt`
    Checkpoints {
        #[arg(long)]
        tenant: Option<String>,
    },
    /// Move old records to a verifiable segment, and free their space
    Archive(store::Archive),
    /// Start a new, empty store when the old one is lost and there is no backup
    Init,
}

#[derive(clap::Args)]
pub struct Range {
    /// One tenant; commands run without a key are in `_local`
    #[arg(long)]
    tenant: Option<String>,
    /// From this time or UTC day on
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Timestamp>,
    /// Up to, and not including, this time or UTC day
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Native,
    Csv,
    Fhir,
    Ocsf,
}

pub(super) fn time(text: &str) -> Result<Timestamp, &'static str> {
    let day = || {
        Some(
            text.parse::<jiff::civil::DateTime>()
                .ok()?
                .to_zoned(jiff::tz::TimeZone::UTC)
                .ok()?
                .timestamp(),
        )
    };
    text.parse()
        .ok()
        .or_else(day)
        .ok_or("write it as 2030-01-31 or 2030-01-31T09:00:00Z")
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Export {
            range, format, out, ..
        } => export(context, range, format, &out).await,
        Command::Verify { file, proof } => match proof.verify(context, &file, &mut |_| {})? {
            Ok(summary) => context.show(&json!({"ok": true, "export": summary}), || {
                verified(&summary)
            }),
            Err(failure) => failed(context, &failure),
        },
        Command::Report {
            export,
            range,
            proof,
            html,
        } => {
            let mut report = Report::default();
            if let Some(file) = &export {
                let mut unread = 0_u64;
                let mut add = |line: &[u8]| match serde_json::from_slice(line) {
                    Ok(record) => report.add(&record),
                    Err(_) => unread += 1,
                };
                match proof.verify(context, file, &mut add)? {
                    Ok(summary) => report.set_versions(&summary.bundles),
                    Err(failure) => return failed(context, &failure),
                }
                ensure!(
                    unread == 0,
                    "the export verifies, but this release cannot read {unread} of its records; upgrade Decigate"
                );
            } else {
                let mut reading = Reading::open(&context.deployment()?, &range, "report").await?;
                let add = |record| {
                    report.add(&record);
                    Ok(())
                };
                reading.each(&range.filter(), add).await?;
                report.set_versions(
                    &decigate_runtime::history::bundle_versions(&mut reading.store).await?,
                );
            }
            let title = format!(
                "Audit report{}",
                range
                    .tenant
                    .map(|tenant| format!(": {tenant}"))
                    .unwrap_or_default()
            );
            html.map(|path| files::write(&path, report.html(&title), Access::Usual))
                .transpose()?;
            context.show(&report, || report.to_string())
        }
        Command::Match {
            input,
            id,
            subject,
            reference,
            mut range,
        } => {
            let state = (input.text.is_some() || input.file.is_some())
                .then(|| input.state())
                .transpose()?;

            let located = id
                .as_deref()
                .map(|id| Record::locate(id).context("that is not a record's id"))
                .transpose()?;
            range.tenant = range
                .tenant
                .or_else(|| located.map(|(chain, _)| chain.into()));
            let deployment = context.deployment()?;
            let digests = deployment.digest_key()?;
            let mut found = Vec::new();
            let Reading {
                mut store, chains, ..
            } = Reading::open(&deployment, &range, "match").await?;
            for chain in &chains {
                let filter = Filter {
                    input: state.as_ref().map(|state| digests.of_state(chain, state)),
                    subject: subject
                        .as_ref()
                        .map(|subject| digests.of(chain, "subject", subject)),
                    reference: reference
                        .as_ref()
                        .map(|reference| digests.of(chain, "ref", reference)),
                    after: located.map(|(_, seq)| seq.saturating_sub(1)),
                    before: located.map(|(_, seq)| seq.saturating_add(1)),
                    ..range.filter()
                };
                found.extend(
                    store
                        .find(chain, &filter, usize::MAX)
                        .await?
                        .into_iter()
                        .filter(|record| id.as_ref().is_none_or(|id| record.id == *id)),
                );
            }
            let shown = || {
                if found.is_empty() {
                    "No record in the store matches.".into()
                } else {
                    table(["RECORD", "AT", "CALLER", "WHAT"], found.iter().map(row))
                }
            };
            context.show(
                &json!({"matches": !found.is_empty(), "records": found}),
                shown,
            )?;
            Ok(Status::of(!found.is_empty()))
        }
        Command::Checkpoints { tenant } => {
            let deployment = context.deployment()?;
            let mut checkpoints = deployment
                .store()
                .await?
                .checkpoints(&deployment.notary()?)
                .await?;
            checkpoints.retain(|checkpoint| {
                tenant
                    .as_ref()
                    .is_none_or(|tenant| *tenant == checkpoint.chain)
            });
            ensure!(!checkpoints.is_empty(), "there are no such records yet");
            print(exports::checkpoint_lines(&checkpoints).trim_end()).map(|()| Status::Success)
        }
        Command::Archive(args) => store::archive(context, args).await,
        Command::Init => store::init(context).await,
    }
}

async fn export(context: &Context, range: Range, format: Format, out: &Path) -> Result<Status> {
    let mut reading = Reading::open(&context.deployment()?, &range, "export").await?;
    let file = files::stage(out, Access::Owner)?;
    let mut writer =
        BufWriter::with_capacity(1 << 20, byte_meter("Exporting").wrap_write(file.as_file()));
    let derived = match format {
        Format::Native => None,
        Format::Csv => Some(derived::Format::Csv),
        Format::Fhir => Some(derived::Format::Fhir),
        Format::Ocsf => Some(derived::Format::Ocsf),
    };
    let count = if let Some(format) = derived {
        let mut view =
            derived::Writer::new(format, reading.log.notary().deployment(), &mut writer)?;
        let count = reading
            .each(&range.filter(), |record| view.add(&record))
            .await?;
        view.finish().map(|()| count)?
    } else {
        if range.tenant.is_none() {
            exports::list_heads(&reading.log, &mut reading.store).await?;
        }
        let Range { tenant, from, to } = range;
        exports::write(
            &reading.log,
            &mut reading.store,
            &Scope { tenant, from, to },
            &mut writer,
        )
        .await?
    };
    writer.flush()?;
    drop(writer);
    files::publish(file, out)?;
    context.show(&json!({"file": out, "records": count}), || {
        format!("Wrote {count} records to {}.", out.display())
    })
}

/// A store that is open for reading, with that fact on the record.
pub(super) struct Reading {
    pub log: Log,
    pub store: Store,
    pub chains: Vec<String>,
}

impl Reading {
    pub async fn open(deployment: &Deployment, range: &Range, action: &str) -> Result<Self> {
        ensure!(
            range.from.zip(range.to).is_none_or(|(from, to)| from < to),
            "--from must be before --to"
        );
        Self::of(deployment, range.tenant.as_deref(), action).await
    }

    pub async fn of(deployment: &Deployment, tenant: Option<&str>, action: &str) -> Result<Self> {
        let log = deployment.log().await?;
        let mut store = deployment.store().await?;
        let mut chains = store.chains().await?;
        if let Some(tenant) = tenant {
            let listed = || {
                deployment
                    .signed_bundle()
                    .is_ok_and(|bundle| bundle.rules.book.tenants.contains_key(tenant))
            };
            ensure!(
                chains.iter().any(|chain| chain == tenant) || listed(),
                "there is no tenant `{tenant}`; {}",
                nearest(tenant, chains.iter().map(String::as_str))
            );
            chains = vec![tenant.into()];
        }
        log.commit(
            tenant.unwrap_or(DEPLOYMENT_CHAIN),
            &Event::Access {
                actor: actor(),
                action: action.into(),
                allowed: true,
            },
        )
        .await?;
        Ok(Self { log, store, chains })
    }

    /// Returns the number of records visited.
    async fn each(
        &mut self,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> std::io::Result<()> + Send,
    ) -> Result<u64> {
        let mut result = Ok(());
        let counter = indicatif::ProgressBar::new_spinner();
        for chain in &self.chains {
            let step = |record| {
                counter.inc(1);
                result = visit(record);
                if result.is_ok() {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            };
            self.store.visit(chain, filter, step).await?;
            std::mem::replace(&mut result, Ok(()))?;
        }
        counter.finish_and_clear();
        Ok(counter.position())
    }
}

impl Range {
    pub(super) fn filter(&self) -> Filter {
        Filter {
            from: self.from,
            to: self.to,
            ..Filter::default()
        }
    }
}

fn row(record: &Record) -> [String; 4] {
    let what = match &record.event {
        Event::Disclosure(sent) => format!(
            "sent to {} ({}) for {}",
            sent.backend, sent.locality, sent.purpose
        ),
        Event::Decision(decision) => {
            let outcome = decision.outcome.map(|outcome| outcome.to_string());
            super::output::list(
                [&decision.context.spec, &outcome, &decision.refusal]
                    .into_iter()
                    .flatten(),
            )
        }
        _ => String::new(),
    };
    [
        record.id.clone(),
        format!("{:.0}", record.at),
        record
            .event
            .context()
            .map(|context| context.caller.clone())
            .unwrap_or_default(),
        what,
    ]
}

//! `calibrate fit | report | renew`, and `eval`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Subcommand;
use decigate_chain::Omission;
use decigate_engine::bundle::{Artifact, Rules, calibration_warnings};
use decigate_runtime::files::{self, Access};
use decigate_runtime::{Deployment, pipelines};
use decigate_specs::{Spec, Stage, calibration, counted};
use decigate_workbench::evaluate::evaluate;
use decigate_workbench::fit::{self, Candidate};
use decigate_workbench::job::Job;
use decigate_workbench::labels::{self, Example};
use decigate_workbench::renew;
use decigate_workbench::resume::Ledger;
use decigate_workbench::working::working_rules;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::json;

use super::columns::ColumnArgs;
use super::context::{AsCaller, Context, Status};
use super::output::{Meter, list, note};
use super::reading::with_omissions;
use super::savings;

#[derive(Subcommand)]
pub enum Command {
    /// Fit a spec on labelled examples, and write the result into bundle/calibration/
    Fit {
        #[command(flatten)]
        page: Page,
        #[command(flatten)]
        labelled: Box<Labelled>,
    },
    /// Show what a spec's calibration promises, and what it still needs
    Report {
        spec: String,
        #[command(flatten)]
        page: Page,
    },
    /// Refit the thresholds from reviewers' sampled labels, with no text
    Renew {
        spec: String,
        /// Use only this tenant's labels
        #[arg(long)]
        tenant: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Page {
    /// Also write the report as a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct LabelFile {
    pub spec: String,
    /// Rows of `state` and `label`, or a column for each question: JSON Lines, CSV or a workbook
    pub labels: PathBuf,
    /// Take each row's label from the labels on record, by the row's `ref`
    #[arg(long)]
    join_labels: bool,
    /// Join only this tenant's labels
    #[arg(long, requires = "join_labels")]
    tenant: Option<String>,
    #[command(flatten)]
    columns: ColumnArgs,
}

#[derive(clap::Args)]
pub struct Labelled {
    /// A backend or alias, in place of the spec's plan
    #[arg(long, alias = "backend")]
    pub model: Option<String>,
    #[command(flatten)]
    pub(super) caller: AsCaller,
    #[command(flatten)]
    pub rows: LabelFile,
    /// Run the model on a device's runtime, such as decigate-web-runtime. All that follows is the
    /// program and its arguments
    #[arg(long, value_name = "PROGRAM", num_args = 1.., allow_hyphen_values = true)]
    runtime: Vec<OsString>,
}

impl Labelled {
    /// Runs long work on the file's rows under the working bundle, and shows its progress.
    pub(super) async fn run<T, E>(
        &self,
        context: &Context,
        work: impl AsyncFnOnce(&Job<'_>, &[Example]) -> Result<T, E>,
    ) -> Result<(Arc<Spec>, T)>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let gateway = context.gateway().await?;
        let client = self.caller.client(&gateway).await?;
        let meter = Meter::new();
        let progress = |stage, done, all| meter.at(stage, done, all);
        let mut job =
            Job::on_working_bundle(&gateway, &client.principal, &self.rows.spec, &progress)?;
        job.model = self.model.as_deref();
        if !self.runtime.is_empty() {
            job.move_to_device(&gateway, &self.runtime)?;
        }
        let examples = self.rows.examples(&gateway.deployment, &job.spec).await?;
        let found = work(&job, &examples).await?;
        Ok((job.spec, found))
    }
}

impl LabelFile {
    pub(super) async fn examples(
        &self,
        deployment: &Deployment,
        spec: &Spec,
    ) -> Result<Vec<Example>> {
        let columns = self.columns.columns();
        if !self.join_labels {
            return Ok(labels::read(&self.labels, spec, &columns)?);
        }
        let tenant = self.tenant.as_deref();
        let joined = labels::join(deployment, spec, &self.labels, &columns, tenant).await?;
        print_notes(&joined.notes);
        Ok(joined.examples)
    }
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Fit { page, labelled } => fit(context, &labelled, page.html.as_deref()).await,
        Command::Report { spec, page } => report(context, &spec, page.html.as_deref()),
        Command::Renew { spec, tenant } => renew(context, &spec, tenant.as_deref()).await,
    }
}

async fn fit(context: &Context, args: &Labelled, page: Option<&Path>) -> Result<Status> {
    let ledger = Ledger::open(&context.deployment()?, &args.rows.spec);
    let fitting = async |job: &Job<'_>, rows: &[Example]| {
        let fitted = fit::resume(job, rows, Some(&ledger)).await;
        if let (Err(_), Some(path)) = (&fitted, ledger.kept_in()) {
            note(format_args!(
                "The servers' answers so far are kept in {}. Run this again to carry on from \
                 there, or delete that file to start afresh.",
                path.display()
            ));
        }
        fitted
    };
    let (spec, mut candidate) = args.run(context, fitting).await?;
    if let reused @ 1.. = ledger.reused() {
        let answers = counted(reused, "answer");
        let resumed = format!("{answers} came from an earlier run, with nothing sent again");
        candidate.notes.push(resumed);
    }
    save(context, &candidate, &fit::how_to_put_in_force(&spec))?;
    ledger.close();
    write_page(page, &spec.id, std::slice::from_ref(&candidate.artifact))?;
    Ok(Status::Success)
}

fn report(context: &Context, spec: &str, page: Option<&Path>) -> Result<Status> {
    let rules = working_rules(&context.deployment()?)?;
    let mut every = rules.every_artifact(&rules.spec(spec)?.id).peekable();
    ensure!(every.peek().is_some(), no_calibration(spec));
    let artifacts: &Vec<_> = &every.cloned().collect();
    for warning in calibration_warnings(&rules, &pipelines(&rules)?, Timestamp::now()) {
        if artifacts
            .iter()
            .any(|artifact| artifact.path == warning.file)
        {
            note(format_args!("warning: bundle/{warning}"));
        }
    }
    for artifact in artifacts {
        show(context, artifact, &[])?;
    }
    write_page(page, spec, artifacts)?;
    Ok(Status::Success)
}

async fn renew(context: &Context, spec: &str, tenant: Option<&str>) -> Result<Status> {
    let gateway = context.gateway().await?;
    let rules = &gateway.snapshot().rules;
    let mut renewed = Vec::new();
    let all = artifacts(rules, spec)?;
    for artifact in all {
        let mut questions = artifact.questions.values();
        let climbs = artifact.auto.is_some() && questions.any(|it| it.route.len() > 1);
        if climbs && all.iter().any(|other| other.auto.is_none()) {
            note(format_args!(
                "A route that climbs cannot be renewed; run `decigate calibrate fit {spec} LABELS \
                 --model auto`."
            ));
        } else if !artifact.is_stale() {
            let candidate = renew::renew(&gateway, rules.spec(spec)?, artifact, tenant).await?;
            renewed.push((artifact, candidate));
        }
    }
    ensure!(
        !renewed.is_empty(),
        "{spec} has changed since it was calibrated; run `decigate calibrate fit`"
    );
    let mut status = Status::Success;
    for (old, candidate) in &renewed {
        // Replacing a calibration that acts with one that cannot would only lose its thresholds.
        if questions_that_act(&candidate.artifact) < questions_that_act(old) {
            show(context, &candidate.artifact, &candidate.left_out)?;
            note(
                "These labels are not enough to keep acting, so nothing was written. Label more, \
                 or run `decigate calibrate fit`.",
            );
            status = Status::CheckFailed;
        } else {
            let next = "To put it in force, run `decigate bundle sign`.";
            save(context, candidate, next)?;
        }
    }
    Ok(status)
}

fn questions_that_act(artifact: &Artifact) -> usize {
    let questions = artifact.questions.values();
    let acting = questions.filter(|question| question.fitted.report.can_act());
    acting.count()
}

pub(super) async fn eval(context: &Context, args: Labelled) -> Result<Status> {
    let (spec, found) = args.run(context, evaluate).await?;
    if spec.stage != Stage::Act {
        note(format_args!(
            "{} is at stage {}; these are the figures that it would have at stage act.",
            spec.id, spec.stage
        ));
    }
    context.show(&json!({"spec": spec.id, "questions": found}), || {
        let mut text = String::new();
        for (name, evaluation) in &found {
            text += &format!("Question {name}\n{evaluation}\n");
        }
        text
    })
}

fn artifacts<'a>(rules: &'a Rules, spec: &str) -> Result<&'a [Artifact]> {
    let found = rules.artifacts(&rules.spec(spec)?.id);
    ensure!(!found.is_empty(), no_calibration(spec));
    Ok(found)
}

fn no_calibration(spec: &str) -> String {
    format!("{spec} has no calibration; run `decigate calibrate fit {spec} LABELS`, then sign")
}

fn save(context: &Context, candidate: &Candidate, next: &str) -> Result<()> {
    candidate.save(&context.deployment()?)?;
    show(context, &candidate.artifact, &candidate.left_out)?;
    print_notes(&candidate.notes);
    let path = &candidate.artifact.path;
    note(format_args!("Wrote bundle/{path}. {next}"));
    Ok(())
}

fn print_notes(notes: &[String]) {
    for text in notes {
        note(format_args!("note: {text}"));
    }
}

fn write_page(page: Option<&Path>, spec: &str, artifacts: &[Artifact]) -> Result<()> {
    let Some(page) = page else {
        return Ok(());
    };
    let mut reports = Vec::new();
    for (name, question) in artifacts.iter().flat_map(|artifact| &artifact.questions) {
        reports.push((name.as_str(), &question.fitted.report));
    }
    files::write(page, calibration::html(spec, &reports), Access::Usual)?;
    note(format_args!("Wrote {}.", page.display()));
    Ok(())
}

/// `left_out` names the archived records that the calibration was made without.
pub(super) fn show(
    context: &Context,
    artifact: &Artifact,
    left_out: &[Omission],
) -> Result<Status> {
    let mut reports = IndexMap::new();
    let mut text = String::new();
    for (name, question) in &artifact.questions {
        let report = &question.fitted.report;
        let backends = list(question.route.iter().map(|stage| &stage.backend));
        let runtime = artifact.runtime.as_ref().map(|name| format!(" ({name})"));
        let runtime = runtime.unwrap_or_default();
        reports.insert(name, report);
        text += &format!("Question {name}, on {backends}{runtime}\n{report}\n");
        if let Some(comparison) = artifact.auto.as_ref().and_then(|it| it.questions.get(name)) {
            text += &format!("{}\n", savings::text(comparison));
        }
    }
    text += &format!("Expires on {:.0}.", artifact.expires());
    let mut result = json!({
        "spec": artifact.spec,
        "file": artifact.path,
        "expires": artifact.expires(),
        "void": artifact.is_stale(),
        "questions": reports,
        "left_out": left_out,
    });
    if let (Some(auto), Some(fields)) = (&artifact.auto, result.as_object_mut()) {
        fields.insert("auto".into(), json!(auto.questions));
    }
    context.show(&result, || with_omissions(text, left_out))
}

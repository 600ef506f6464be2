//! `calibrate fit | report | renew`, and `eval`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use decigate_specs::Stage;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::context::{AsCaller, Context, Status};
use super::output::{Meter, list, note};
use decigate_engine::bundle::{Artifact, Rules, calibration_warnings};
use decigate_workbench::evaluate::evaluate;
use decigate_workbench::fit::{Candidate, fit};
use decigate_workbench::job::Job;
use decigate_workbench::labels;
use decigate_workbench::renew::renew;
use decigate_workbench::working::working_rules;

#[derive(Subcommand)]
pub enum Command {
    /// Fit a spec on labelled examples, and write the result into bundle/calibration/
    Fit(Labelled),
    /// Show what a spec's calibration promises, and what it still needs
    Report { spec: String },
    /// Refit the thresholds from reviewers' sampled labels, with no text
    Renew {
        spec: String,
        /// Use only this tenant's labels
        #[arg(long)]
        tenant: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Labelled {
    spec: String,
    /// Rows of `state` and `label`, or a column for each question: JSON Lines, CSV or a workbook
    labels: PathBuf,
    /// A backend or alias, in place of the spec's plan
    #[arg(long, alias = "backend")]
    model: Option<String>,
    #[command(flatten)]
    caller: AsCaller,
    #[command(flatten)]
    columns: super::columns::ColumnArgs,
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Fit(args) => {
            let gateway = context.gateway().await?;
            let client = args.caller.client(&gateway).await?;
            let meter = Meter::new();
            let progress = |stage, done, all| meter.at(stage, done, all);
            let mut job =
                Job::on_working_bundle(&gateway, &client.principal, &args.spec, &progress)?;
            job.model = args.model.as_deref();
            let spec = job.spec.clone();
            let candidate = fit(
                &job,
                &labels::read(&args.labels, &spec, &args.columns.columns())?,
            )
            .await?;
            drop(meter);
            let promote = if spec.stage == Stage::Act {
                ""
            } else {
                r#"set "stage": "act" in the spec, and "#
            };
            save(
                context,
                &candidate,
                &format!("To put it in force, {promote}run `decigate bundle sign`."),
            )
        }
        Command::Report { spec } => {
            let rules = working_rules(&context.deployment()?)?;
            let own = calibration_warnings(
                &rules,
                &decigate_runtime::pipelines(&rules)?,
                jiff::Timestamp::now(),
            )
            .into_iter()
            .filter(|warning| {
                rules
                    .artifacts(&spec)
                    .iter()
                    .any(|a| a.path == warning.file)
            });
            own.for_each(|warning| note(format_args!("warning: bundle/{warning}")));
            artifacts(&rules, &spec)?
                .iter()
                .try_fold(Status::Success, |_, artifact| show(context, artifact))
        }
        Command::Renew { spec, tenant } => {
            let gateway = context.gateway().await?;
            let rules = &gateway.snapshot().rules;
            let mut renewed = Vec::new();
            let current: Vec<_> = artifacts(rules, &spec)?
                .iter()
                .filter(|artifact| !artifact.is_stale())
                .collect();
            ensure!(
                !current.is_empty(),
                "{spec} has changed since it was calibrated; run `decigate calibrate fit`"
            );
            for artifact in current {
                renewed.push((
                    artifact,
                    renew(&gateway, rules.spec(&spec)?, artifact, tenant.as_deref()).await?,
                ));
            }
            let mut status = Status::Success;
            for (old, candidate) in &renewed {
                // Replacing a calibration that acts with one that cannot would only lose the head's thresholds.
                let acts = |artifact: &Artifact| {
                    artifact
                        .questions
                        .values()
                        .filter(|question| question.fitted.report.can_act())
                        .count()
                };
                if acts(&candidate.artifact) < acts(old) {
                    show(context, &candidate.artifact)?;
                    note(
                        "These labels are not enough to keep acting, so nothing was written. Label more, or run `decigate calibrate fit`.",
                    );
                    status = Status::CheckFailed;
                } else {
                    save(
                        context,
                        candidate,
                        "To put it in force, run `decigate bundle sign`.",
                    )?;
                }
            }
            Ok(status)
        }
    }
}

pub(super) async fn eval(context: &Context, args: Labelled) -> Result<Status> {
    let gateway = context.gateway().await?;
    let client = args.caller.client(&gateway).await?;
    let meter = Meter::new();
    let progress = |stage, done, all| meter.at(stage, done, all);
    let mut job = Job::on_working_bundle(&gateway, &client.principal, &args.spec, &progress)?;
    job.model = args.model.as_deref();
    let spec = job.spec.clone();
    let found = evaluate(
        &job,
        &labels::read(&args.labels, &spec, &args.columns.columns())?,
    )
    .await?;
    drop(meter);
    if spec.stage != Stage::Act {
        note(format_args!(
            "{} is at stage {}; these are the figures that it would have at stage act.",
            spec.id, spec.stage
        ));
    }
    let text = || {
        found
            .iter()
            .map(|(name, evaluation)| format!("Question {name}\n{evaluation}\n"))
            .collect()
    };
    context.show(&json!({"spec": spec.id, "questions": found}), text)
}

fn artifacts<'a>(rules: &'a Rules, spec: &str) -> Result<&'a [Artifact]> {
    let found = rules.artifacts(&rules.spec(spec)?.id);
    ensure!(
        !found.is_empty(),
        "{spec} has no calibration; run `decigate calibrate fit {spec} LABELS`, then sign"
    );
    Ok(found)
}

fn save(context: &Context, candidate: &Candidate, next: &str) -> Result<Status> {
    candidate.save(&context.deployment()?)?;
    show(context, &candidate.artifact)?;
    candidate
        .notes
        .iter()
        .for_each(|text| note(format_args!("note: {text}")));
    note(format_args!(
        "Wrote bundle/{}. {next}",
        candidate.artifact.path
    ));
    Ok(Status::Success)
}

pub(super) fn show(context: &Context, artifact: &Artifact) -> Result<Status> {
    let reports: IndexMap<_, Value> = artifact
        .questions
        .iter()
        .map(|(name, question)| (name, json!(question.fitted.report)))
        .collect();
    let result = json!({"spec": artifact.spec, "file": artifact.path, "expires": artifact.expires(), "void": artifact.is_stale(), "questions": reports});
    context.show(&result, || {
        let each = artifact.questions.iter().map(|(name, question)| {
            format!(
                "Question {name}, on {}\n{}\n",
                list(question.route.iter().map(|stage| &stage.backend)),
                question.fitted.report
            )
        });
        format!(
            "{}Expires on {:.0}.",
            each.collect::<String>(),
            artifact.expires()
        )
    })
}

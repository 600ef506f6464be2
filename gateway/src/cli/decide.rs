//! `decide`: the same pipeline, with no server.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use decigate_policies::Route;
use decigate_specs::{DataClass, json};
use serde_json::{Value, json};

use super::output::{list, note};
use super::{AsCaller, Context, Status};
use crate::http::MAX_BODY;
use crate::pipeline::{Audit, ErrorType, Refusal, Reply, Submission};
use crate::{Gateway, Outcome, files};

#[derive(clap::Args)]
pub struct Args {
    spec: String,
    #[command(flatten)]
    input: Input,
    /// A backend or alias, in place of the spec's plan
    #[arg(long)]
    model: Option<String>,
    #[arg(long, value_name = "CLASS")]
    data_class: Option<DataClass>,
    #[arg(long)]
    group: Option<String>,
    /// Your own id for this request
    #[arg(long = "ref", value_name = "ID")]
    reference: Option<String>,
    /// Your own id for the person or case
    #[arg(long, value_name = "ID")]
    subject: Option<String>,
    #[command(flatten)]
    caller: AsCaller,
}

#[derive(clap::Args)]
pub struct Input {
    /// The text [default: standard input]
    #[arg(conflicts_with = "file")]
    pub text: Option<String>,
    /// Read it from a file; a .json file is a JSON state
    #[arg(long)]
    pub file: Option<PathBuf>,
}

impl Input {
    pub fn text(&self) -> Result<String> {
        Ok(decoded(&self.bytes()?)?.into())
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let source: Box<dyn Read> = match (&self.text, &self.file) {
            (Some(text), _) => return Ok(text.clone().into()),
            (_, Some(file)) => Box::new(
                std::fs::File::open(file)
                    .with_context(|| format!("cannot read {}", file.display()))?,
            ),
            _ if std::io::IsTerminal::is_terminal(&std::io::stdin()) => {
                bail!("give the text, or --file, or pipe it in")
            }
            _ => Box::new(std::io::stdin()),
        };
        let mut bytes = Vec::new();
        source.take(MAX_BODY as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= MAX_BODY,
            "the input is over {} MiB; send less",
            MAX_BODY >> 20
        );
        Ok(bytes)
    }

    /// The state; or, for input that is not acceptable, what text it holds and the reason.
    pub fn state(&self) -> Result<(Value, Option<Refusal>)> {
        let bytes = self.bytes()?;
        let ending = self.file.as_ref().and_then(|file| file.extension());
        let state = decoded(&bytes).and_then(|text| {
            match ending.is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
                true => json::parse(&bytes).map_err(|error| {
                    Refusal::new(
                        ErrorType::Usage,
                        format!("the file is not acceptable JSON: {error}"),
                    )
                }),
                false => Ok(text.into()),
            }
        });
        Ok(state.map_or_else(
            |refusal| (json::salvage(&bytes).into(), Some(refusal)),
            |state| (state, None),
        ))
    }
}

fn decoded(bytes: &[u8]) -> Result<&str, Refusal> {
    let text = files::text(bytes).map(|text| text.trim_end_matches(['\r', '\n']));
    text.ok_or_else(|| {
        Refusal::new(
            ErrorType::Usage,
            "the input is not UTF-8 text; save it as UTF-8",
        )
    })
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let (state, unreadable) = args.input.state()?;
    let gateway = match context.gateway().await {
        Err(error) if error.is::<decigate_audit::Error>() => {
            note(format_args!("error: {error:#}"));
            Gateway::without_store(context.deployment()?)?
        }
        opened => opened?,
    };
    let Args {
        spec,
        model,
        data_class,
        group,
        reference,
        subject,
        ..
    } = &args;
    let body = json!({"spec": spec, "state": state, "model": model, "data_class": data_class, "group": group, "ref": reference, "subject": subject});
    let submission = Submission::new(
        args.caller.principal(&gateway).await?,
        "cli",
        Route::Decide,
        body,
    );
    let reply = gateway
        .decide(Submission {
            unreadable,
            ..submission
        })
        .await;
    context.show(&reply, || describe(&reply))?;
    gateway.finish().await;
    if reply.receipt().is_some() {
        drop(gateway.drain_outbox().await);
    }
    match reply.refusal {
        None => Ok(Status::Success),
        Some(refusal)
            if refusal.error_type == ErrorType::Policy
                || reply.outcome == Some(Outcome::Escalate) =>
        {
            note(format_args!("refused: {refusal}"));
            Ok(Status::CheckFailed)
        }
        Some(refusal) => Err(refusal.into()),
    }
}

/// A reply for a person to read.
pub(super) fn describe(reply: &Reply) -> String {
    let Some(outcome) = reply.outcome else {
        return String::new();
    };
    let mut lines = vec![outcome.to_string()];
    for (name, result) in &reply.results {
        let answer = result.answer.as_ref().map_or_else(
            || "no answer".into(),
            |answer| format!("{} ({:.1}%)", answer.top().0, answer.top().1 * 100.0),
        );
        let uncalibrated = (result.answer.is_some() && result.calibration.is_none())
            .then(|| "uncalibrated".into());
        let source = result
            .backend
            .as_ref()
            .map(|backend| format!("from {backend}"));
        let parts = [
            Some(answer),
            uncalibrated,
            source,
            result
                .evidence
                .map(|evidence| format!("on {evidence} evidence")),
        ];
        lines.push(format!(
            "  {name}: {}: {}",
            result.outcome,
            list(parts.into_iter().flatten())
        ));
        lines.extend(
            result
                .message
                .as_ref()
                .map(|message| format!("    {}: {message}", list(&result.reasons))),
        );
    }
    lines.push(match &reply.audit {
        Audit::Committed(receipt) => format!("  record {}", receipt.id()),
        Audit::Failed { code } => format!("  NOT RECORDED ({code})"),
    });
    lines.join("\n")
}

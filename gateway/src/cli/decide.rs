//! `decide`: the same pipeline, with no server.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use decigate_specs::{DataClass, Outcome, Reason, json};
use serde_json::{Value, json};

use super::context::{AsCaller, Context, Status};
use super::output::{list, note};
use decigate_api::MAX_BODY;
use decigate_engine::{
    Audit, DecideRequest, Dialect, ErrorType, Malformed, Options, Refusal, Reply, Submission, Task,
    salvage,
};
use decigate_runtime::Gateway;
use decigate_runtime::{Error, files, outbox};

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
    /// The text's language, such as es [default: detected]
    #[arg(long, value_name = "TAG")]
    lang: Option<String>,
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

    pub fn state(&self) -> Result<Value> {
        Ok(self.read_state(&self.bytes()?)?)
    }

    fn read_state(&self, bytes: &[u8]) -> Result<Value, Refusal> {
        let text = decoded(bytes)?;
        let ending = self.file.as_ref().and_then(|file| file.extension());
        if !ending.is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            return Ok(text.into());
        }
        json::parse(bytes).map_err(|error| {
            Refusal::new(
                ErrorType::Usage,
                format!("the file is not acceptable JSON: {error}"),
            )
        })
    }
}

impl Args {
    /// Input that is not acceptable is still scanned.
    fn task(&self) -> Result<Task> {
        let bytes = self.input.bytes()?;
        Ok(match self.input.read_state(&bytes) {
            Ok(state) => Task::Decide(DecideRequest {
                spec: self.spec.clone(),
                group: self.group.clone(),
                state,
                options: Options {
                    model: self.model.clone(),
                    data_class: self.data_class,
                    lang: self.lang.clone(),
                    reference: self.reference.clone(),
                    subject: self.subject.clone(),
                    ..Options::default()
                },
            }),
            Err(refusal) => Task::Malformed(Malformed {
                dialect: Dialect::Decide,
                refusal,
                body: json!({"spec": self.spec, "ref": self.reference, "subject": self.subject}),
                salvaged: salvage::readings(&bytes),
            }),
        })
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
    let (gateway, submission) = begin(context, &args).await?;
    let reply = gateway.decide(submission).await;
    context.show(&reply, || describe(&reply))?;
    end(&gateway, &args, reply).await
}

pub(super) async fn begin(context: &Context, args: &Args) -> Result<(Arc<Gateway>, Submission)> {
    let task = args.task()?;
    let gateway = match Gateway::open(context.deployment()?).await {
        Err(Error::Store(error)) => {
            note(format_args!("error: {error}"));
            Gateway::without_store(context.deployment()?)?
        }
        opened => opened?,
    };
    let principal = args.caller.principal(&gateway).await?;
    let submission = Submission {
        principal,
        surface: "cli",
        task,
    };
    Ok((gateway, submission))
}

pub(super) async fn end(gateway: &Gateway, args: &Args, reply: Reply) -> Result<Status> {
    if args.caller.key().is_none() && may_want_a_grant(gateway, &reply) {
        note(
            "Without a key, a command reaches no backend with a `url`. Set DECIGATE_KEY to the key \
             of a caller whose tenant has the backend in `destinations`.",
        );
    }
    gateway.finish().await;
    if reply.receipt().is_some() {
        drop(outbox::drain(&gateway.deployment, &gateway.log).await);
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

fn may_want_a_grant(gateway: &Gateway, reply: &Reply) -> bool {
    let refusal = reply.refusal.as_ref();
    let is_refused = refusal.is_some_and(|refusal| refusal.error_type == ErrorType::Policy);
    let of_questions = reply.results.values().flat_map(|result| &result.reasons);
    let mut reasons = reply.reasons.iter().chain(of_questions);
    let is_barred = is_refused || reasons.any(|&reason| reason == Reason::NoEligibleBackend);
    let snapshot = gateway.snapshot();
    let mut backends = snapshot.rules.book.backends.values();
    is_barred && backends.any(|backend| !backend.in_process())
}

/// A reply for a person to read.
pub(super) fn describe(reply: &Reply) -> String {
    let Some(outcome) = reply.outcome else {
        return String::new();
    };
    let mut lines = vec![outcome.to_string()];
    for (name, result) in &reply.results {
        let mut parts = vec![match &result.answer {
            Some(answer) => format!("{} ({:.1}%)", answer.top().0, answer.top().1 * 100.0),
            None => "no answer".into(),
        }];
        if result.answer.is_some() && result.calibration.is_none() {
            parts.push("uncalibrated".into());
        }
        if let Some(backend) = &result.backend {
            parts.push(format!("from {backend}"));
        }
        if let Some(evidence) = result.evidence {
            parts.push(format!("on {evidence} evidence"));
        }
        lines.push(format!("  {name}: {}: {}", result.outcome, list(parts)));
        lines.extend(
            result
                .message
                .as_ref()
                .map(|message| format!("    {}: {message}", list(&result.reasons))),
        );
    }
    for tripwire in &reply.tripwires {
        lines.push(format!(
            "  matched {} ({}, {})",
            tripwire.rule, tripwire.category, tripwire.severity
        ));
    }
    lines.push(match &reply.audit {
        Audit::Committed(receipt) => format!("  record {}", receipt.id()),
        Audit::Failed { code } => format!("  NOT RECORDED ({code})"),
    });
    lines.join("\n")
}

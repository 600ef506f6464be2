//! `calibrate_fit`.

use decigate_chain::Receipt;
use decigate_engine::{ErrorType, Refusal};
use decigate_specs::counted;
use decigate_workbench::fit::Candidate;
use indexmap::IndexMap;
use rmcp::model::{CallToolResponse, CallToolResult, JsonObject, ProgressNotificationParam};
use rmcp::task_manager::{TaskContext, TaskExit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::elicitation;
use super::judge::{self, SURFACE};
use super::schema::read;
use super::server::{Call, Context, Server};
use super::shown::{Shown, result, text_error};
use crate::service::fitting::{self, Begun, FitRequest, Work};
use crate::service::{Client, Refused};

/// The field of the form.
const CONFIRM: &str = "confirm";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FitArguments {
    /// The id of a signed spec. The floors are the spec's own.
    spec: String,
    /// Rows of `state` and `label`, or a field for each question. Mark a model-written row
    /// `"synthetic": true`.
    #[schemars(with = "Vec<JsonObject>")]
    rows: Vec<Value>,
    /// A backend or alias, in place of the spec's plan.
    model: Option<String>,
    /// Fit nothing, and measure the calibration in force on these rows. Needs the host role too.
    #[serde(default)]
    evaluate: bool,
}

/// A calibration that is not in force, or the figures of the one that is.
#[derive(Serialize, JsonSchema)]
pub(super) struct Unsigned {
    next_step: String,
    /// Always false.
    signed: bool,
    /// For each question: what the calibration would promise, and the labels that it still needs.
    /// With `evaluate`, its figures on the rows.
    reports: IndexMap<String, Value>,
    notes: Vec<String>,
    /// The record of this call.
    audit: Receipt,
    /// Where `content` belongs, in the deployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
}

/// What the person behind the client has said to this call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Consent {
    /// They agreed, or the client cannot ask them.
    Given,
    Wanted,
    Withheld,
}

/// A fit or an evaluation that is on the record, and has valid rows.
struct Accepted {
    client: Client,
    begun: Begun,
    work: Work,
    evaluate: bool,
}

/// How often progress has been made, and the latest in words.
#[derive(Clone, Default)]
struct Progress {
    count: f64,
    message: String,
}

pub(super) async fn call(server: &Server, call: Call) -> CallToolResponse {
    let client = &server.client;
    let consent = match consent(server, &call) {
        Ok(consent) => consent,
        Err(refusal) => {
            let reply = judge::decide(client, &call, judge::malformed(&call, refusal)).await;
            return text_error(&Shown::from(reply)).into();
        }
    };
    match respond(server, call, consent).await {
        Ok(response) => response,
        Err(refused) => result(Err::<(), _>(refused)).into(),
    }
}

fn consent(server: &Server, call: &Call) -> Result<Consent, Refusal> {
    if call.replies.is_empty() {
        let can_ask = elicitation::is_possible(server, call);
        return Ok(if can_ask {
            Consent::Wanted
        } else {
            Consent::Given
        });
    }
    match elicitation::reply(&call.replies, CONFIRM)? {
        None | Some(Value::Bool(false)) => Ok(Consent::Withheld),
        Some(Value::Bool(true)) if call.request_state == Some(seal(&server.client, call)) => {
            Ok(Consent::Given)
        }
        Some(Value::Bool(true)) => Ok(Consent::Wanted),
        Some(_) => Err(elicitation::unasked()),
    }
}

/// Ties a confirmation to the caller and the rows that it was asked about.
fn seal(client: &Client, call: &Call) -> String {
    let mut arguments = Value::from(call.arguments.clone());
    arguments.sort_all_objects();
    let asked = (&client.session.actor, arguments);
    let digests = &client.gateway.engine.digests;
    digests.of(client.tenant(), "confirmation", &asked)
}

async fn respond(
    server: &Server,
    call: Call,
    consent: Consent,
) -> Result<CallToolResponse, Refused> {
    let client = &server.client;
    let action = match consent {
        Consent::Given => "calibrate_fit",
        Consent::Wanted => "calibrate_fit_proposed",
        Consent::Withheld => "calibrate_fit_declined",
    };
    let begun = fitting::begin(client, SURFACE, action).await?;
    if consent == Consent::Withheld {
        let message = "the person did not confirm, so no row was read; do not try again unasked";
        return Err(Refused::new(ErrorType::Policy, message));
    }
    let seal = (consent == Consent::Wanted).then(|| seal(client, &call));
    let FitArguments {
        spec,
        rows,
        model,
        evaluate,
    } = read(call.tool, call.arguments)?;
    let verb = if evaluate { "Evaluate" } else { "Fit" };
    let question = format!(
        "{verb} {spec} on {}? Its backends will read them. Nothing is put in force.",
        counted(rows.len(), "labelled row")
    );
    let work = Work::new(client, FitRequest { spec, rows, model })?;
    if consent == Consent::Wanted {
        let schema = json!({"type": "boolean", "title": "Go ahead"});
        let mut form =
            elicitation::form(CONFIRM, schema, &question).ok_or_else(Refusal::internal)?;
        form.request_state = seal;
        return Ok(form.into());
    }

    let accepted = Accepted {
        client: client.clone(),
        begun,
        work,
        evaluate,
    };
    if server.client_can(&call.context).supports_tasks() {
        let tasks = &server.ongoing.tasks;
        return Ok(tasks
            .start(client, |task| Box::pin(accepted.run_as(task)))?
            .into());
    }
    let (steps, latest) = watch::channel(Progress::default());
    let progress = move |message| {
        steps.send_modify(|progress| {
            progress.count += 1.0;
            progress.message = message;
        });
    };
    let reporting = async {
        if server.streams {
            report_progress(latest, &call.context).await;
        }
    };
    let (finished, ()) = tokio::join!(accepted.run(progress, call.context.ct.clone()), reporting);
    Ok(result(finished).into())
}

impl Accepted {
    async fn run_as(self, task: TaskContext) -> Result<CallToolResult, TaskExit> {
        let stop = CancellationToken::new();
        // However the task ends, no more rows are started.
        let _stopping = stop.clone().drop_guard();
        let reported = task.clone();
        let progress = move |message: String| reported.set_status_message(message);
        tokio::select! {
            finished = self.run(progress, stop) => Ok(result(finished)),
            () = task.cancelled() => Err(TaskExit::Cancelled),
        }
    }

    async fn run(
        self,
        tell: impl Fn(String) + Send + Sync + 'static,
        stop: CancellationToken,
    ) -> Result<Unsigned, Refused> {
        let progress = move |stage: &'static str, done: usize, all: usize| {
            tell(format!("{stage}: {done} of {all}"))
        };
        let mut unsigned = Unsigned {
            next_step: "Nothing has changed.".into(),
            signed: false,
            reports: IndexMap::new(),
            notes: Vec::new(),
            audit: self.begun.audit.clone(),
            file: None,
            content: None,
        };
        if self.evaluate {
            let evaluating = self
                .work
                .evaluate(&self.client, &self.begun, progress, stop);
            for (name, evaluation) in evaluating.await? {
                unsigned.reports.insert(name, json!(evaluation));
            }
            return Ok(unsigned);
        }
        let fitting = self.work.fit(&self.client, &self.begun, progress, stop);
        let Candidate {
            artifact, notes, ..
        } = fitting.await?;
        for (name, calibrated) in &artifact.questions {
            let report = json!(calibrated.fitted.report);
            unsigned.reports.insert(name.clone(), report);
        }
        let file = format!("bundle/{}", artifact.path);
        unsigned.next_step +=
            &format!(" An officer may save `content` as {file}, review it, and sign.");
        unsigned.notes = notes;
        unsigned.file = Some(file);
        unsigned.content = Some(serde_json::to_string(&artifact).map_err(|_| Refusal::internal())?);
        Ok(unsigned)
    }
}

/// Ends when the fit does.
async fn report_progress(mut latest: watch::Receiver<Progress>, context: &Context) {
    while let Some(token) = context.meta.get_progress_token()
        && latest.changed().await.is_ok()
    {
        let Progress { count, message } = latest.borrow_and_update().clone();
        let notification = ProgressNotificationParam::new(token, count).with_message(message);
        drop(context.peer.notify_progress(notification).await);
    }
}

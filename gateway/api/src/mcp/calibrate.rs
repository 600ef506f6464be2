//! `calibrate_fit`.

use decigate_chain::Receipt;
use decigate_workbench::fit::Candidate;
use indexmap::IndexMap;
use rmcp::RoleServer;
use rmcp::model::{JsonObject, ProgressNotificationParam, Tool};
use rmcp::service::RequestContext;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::judge::SURFACE;
use super::schema::read;
use crate::service::fitting::{self, FitRequest};
use crate::service::{Client, Refused};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FitArguments {
    /// The id of a signed spec. The floors are the spec's own.
    spec: String,
    /// Rows of `state` and `label`, or a field for each question. Mark a model-written row `"synthetic": true`.
    #[schemars(with = "Vec<JsonObject>")]
    rows: Vec<Value>,
    /// A backend or alias, in place of the spec's plan.
    model: Option<String>,
}

/// A calibration that is not in force.
#[derive(Serialize, JsonSchema)]
pub(super) struct Unsigned {
    next_step: String,
    /// Always false.
    signed: bool,
    /// For each question: what the calibration would promise, and the labels that it still needs.
    reports: IndexMap<String, Value>,
    notes: Vec<String>,
    /// The record of this call.
    audit: Receipt,
    /// Where `content` belongs, in the deployment.
    file: String,
    content: String,
}

/// How often progress has been made, and the latest in words.
#[derive(Clone, Default)]
struct Progress {
    count: f64,
    message: String,
}

pub(super) async fn fit(
    client: &Client,
    tool: &Tool,
    arguments: JsonObject,
    context: &RequestContext<RoleServer>,
) -> Result<Unsigned, Refused> {
    let begun = fitting::begin(client, SURFACE, &tool.name).await?;
    let FitArguments { spec, rows, model } = read(tool, arguments)?;
    let (steps, latest) = watch::channel(Progress::default());
    let progress = move |stage: &'static str, done: usize, all: usize| {
        steps.send_modify(|progress| {
            progress.count += 1.0;
            progress.message = format!("{stage}: {done} of {all}");
        });
    };
    let fitting = fitting::fit(
        client,
        &begun,
        FitRequest { spec, rows, model },
        progress,
        context.ct.clone(),
    );
    let (fitted, ()) = tokio::join!(fitting, report_progress(latest, context));
    let Candidate {
        artifact, notes, ..
    } = fitted?;
    let file = format!("bundle/{}", artifact.path);
    let mut reports = IndexMap::new();
    for (name, calibrated) in &artifact.questions {
        reports.insert(name.clone(), json!(calibrated.fitted.report));
    }
    Ok(Unsigned {
        next_step: format!(
            "Nothing has changed. An officer may save `content` as {file}, review it, and sign."
        ),
        signed: false,
        reports,
        notes,
        audit: begun.audit,
        file,
        content: serde_json::to_string(&artifact)
            .map_err(|_| decigate_engine::Refusal::internal())?,
    })
}

/// Ends when the fit does.
async fn report_progress(
    mut latest: watch::Receiver<Progress>,
    context: &RequestContext<RoleServer>,
) {
    while let Some(token) = context.meta.get_progress_token()
        && latest.changed().await.is_ok()
    {
        let Progress { count, message } = latest.borrow_and_update().clone();
        let notification = ProgressNotificationParam::new(token, count).with_message(message);
        drop(context.peer.notify_progress(notification).await);
    }
}

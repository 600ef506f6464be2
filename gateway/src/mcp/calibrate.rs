//! `calibrate_fit`. Invariant 14: the candidate goes to the caller, and nowhere else.

use decigate_audit::Receipt;
use decigate_policies::{Caller, Role};
use decigate_specs::Spec;
use indexmap::IndexMap;
use rmcp::RoleServer;
use rmcp::model::{JsonObject, ProgressNotificationParam, Tool};
use rmcp::service::RequestContext;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use super::SURFACE;
use super::catalog::read;
use super::server::Server;
use crate::authoring::calibrate::{Candidate, Job};
use crate::authoring::labels::{self, Example, Truth};
use crate::pipeline::{ErrorType, Refusal};
use crate::records::access;

/// Fits take turns, so that they cannot crowd out decisions.
static TURN: Semaphore = Semaphore::const_new(1);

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

impl Server {
    pub(super) async fn fit(
        &self,
        tool: &Tool,
        arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<Unsigned, Refusal> {
        let principal = &self.principal;
        let allowed = principal.caller.has(Role::Operator);
        let audit = self
            .gateway
            .log
            .commit(principal.tenant(), &access(principal, &tool.name, allowed))
            .await?;
        if !allowed {
            return Err(Refusal::new(
                ErrorType::Policy,
                "fitting needs a key with the operator role",
            ));
        }
        let FitArguments { spec, rows, model } = read(tool, arguments)?;
        let unknown = || {
            Refusal::new(
                ErrorType::NotFound,
                "there is no such spec in the signed bundle; see resources/list",
            )
        };
        let spec = principal
            .specs()
            .find(|own| own.id == spec)
            .ok_or_else(unknown)?;
        if model
            .as_ref()
            .is_some_and(|model| !principal.models().iter().any(|(name, _)| name == model))
        {
            return Err(Refusal::invalid(
                "`model` is not a backend or alias that can decide; see decide://models",
            ));
        }
        let Candidate { artifact, notes } = self
            .run(spec.clone(), examples(rows, spec)?, model, context)
            .await?;
        self.gateway.require_unsuspended(principal)?;
        let file = format!("bundle/{}", artifact.path);
        let reports = artifact
            .questions
            .iter()
            .map(|(name, question)| (name.clone(), json!(question.fitted.report)));
        Ok(Unsigned {
            next_step: format!(
                "Nothing has changed. An officer may save `content` as {file}, review it, and sign."
            ),
            signed: false,
            reports: reports.collect(),
            notes,
            audit,
            file,
            content: serde_json::to_string(&artifact)
                .map_err(|error| Refusal::invalid(error.to_string()))?,
        })
    }

    /// The fit has a thread of its own, which outlives a cancelled call until its rows under way are recorded.
    async fn run(
        &self,
        spec: Spec,
        examples: Vec<Example>,
        model: Option<String>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Candidate, Refusal> {
        let turn = context.ct.run_until_cancelled(TURN.acquire()).await;
        let (steps, mut latest) = watch::channel((0.0, String::new()));
        let Server {
            gateway,
            mut principal,
            ..
        } = self.clone();
        let stop = context.ct.clone();
        // The rows are put to the spec under the rules for a host of this tenant and data class. No answer is released.
        let Caller {
            tenant,
            name,
            roles,
            data_class,
            ..
        } = &*principal.caller;
        principal.caller = Caller::new(
            tenant.clone(),
            name,
            [&roles[..], &[Role::Host]].concat(),
            *data_class,
        )
        .into();
        let fitting = self.gateway.tasks.spawn_blocking(move || {
            let _turn = turn;
            let progress = |stage: &'static str, done: usize, all: usize| {
                steps.send_modify(|step| {
                    *step = (step.0 + 1.0, format!("{stage}: {done} of {all}"))
                });
            };
            let job = Job {
                surface: SURFACE,
                progress: &progress,
                stop,
            };
            Handle::current().block_on(gateway.fit_job(
                &principal,
                &spec,
                &examples,
                model.as_deref(),
                job,
            ))
        });
        while let Some(token) = context.meta.get_progress_token()
            && latest.changed().await.is_ok()
        {
            let (count, message) = latest.borrow_and_update().clone();
            drop(
                context
                    .peer
                    .notify_progress(
                        ProgressNotificationParam::new(token, count).with_message(message),
                    )
                    .await,
            );
        }
        let fitted = fitting
            .await
            .unwrap_or_else(|_| Err(anyhow::anyhow!("the fit ended early; try again")));
        fitted.map_err(|error| Refusal::new(ErrorType::Unanswerable, format!("{error:#}")))
    }
}

/// The command line's messages quote a row's text, which these must not.
fn examples(rows: Vec<Value>, spec: &Spec) -> Result<Vec<Example>, Refusal> {
    const SHAPE: &str = "each row needs a `state`, and a `label` or a field for each question; `group` must be one of \
        the spec's, and `synthetic` true or false";
    let examples = labels::from_values(rows, spec).map_err(|_| Refusal::invalid(SHAPE))?;
    match examples.iter().find(|example| {
        example
            .labels
            .iter()
            .any(|label| matches!(label, Truth::Other(_)))
    }) {
        Some(Example { line, .. }) => Err(Refusal::invalid(format!(
            "row {line} has a label that is not an option; see decide://specs/{}",
            spec.id
        ))),
        None => Ok(examples),
    }
}

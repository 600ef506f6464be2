//! The tools that read the audit log. Each read is itself recorded.

use decigate_audit::record::{Decision, Event, Record};
use indexmap::IndexMap;
use rmcp::model::{JsonObject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::catalog::read;
use super::server::Server;
use crate::bundle::Rules;
use crate::explain::{RecordExplanation, explain};
use crate::pipeline::{ErrorType, Refusal};
use crate::records::Page;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExplainArguments {
    /// The `audit.id` of a result, or the `id` of a record.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Explained {
    explanation: RecordExplanation,
    /// For each calibrated question: the calibration's id, and the thresholds of each backend of its route.
    calibrations: IndexMap<String, Value>,
    #[schemars(with = "JsonObject")]
    record: Record,
}

impl Server {
    pub(super) async fn explain(
        &self,
        tool: &Tool,
        arguments: JsonObject,
    ) -> Result<Explained, Refusal> {
        let ExplainArguments { id } = read(tool, arguments)?;
        let record = self.gateway.record(&self.principal, id.trim()).await?;
        let other = || {
            Refusal::invalid(
                "only a decision or a disclosure has an explanation; see decision_log_query",
            )
        };
        let (context, decision) = match &record.event {
            Event::Decision(decision) => (&decision.context, Some(decision)),
            Event::Disclosure(disclosure) => (&disclosure.context, None),
            _ => return Err(other()),
        };
        let rules = self
            .gateway
            .rules_of_the_day(&context.bundle)
            .await
            .map_err(|error| {
                tracing::error!(
                    error = format!("{error:#}"),
                    "a past bundle could not be read"
                );
                Refusal::new(
                    ErrorType::Audit,
                    "the bundle of that day cannot be read; run `decigate doctor`",
                )
            })?;
        let calibrations = decision
            .map(|decision| calibrations(decision, &rules))
            .unwrap_or_default();
        Ok(Explained {
            explanation: explain(&record, &rules).ok_or_else(other)?,
            calibrations,
            record,
        })
    }

    pub(super) async fn query(&self, tool: &Tool, arguments: JsonObject) -> Result<Page, Refusal> {
        self.gateway
            .search(&self.principal, read(tool, arguments)?)
            .await
    }
}

fn calibrations(decision: &Decision, rules: &Rules) -> IndexMap<String, Value> {
    let each = decision.results.iter().filter_map(|result| {
        let (name, id) = result.question.as_ref().zip(result.calibration.as_ref())?;
        let artifact = rules.all_artifacts().find(|artifact| artifact.id == *id)?;
        let calibrated = artifact.questions.get(name)?;
        let stages =
            calibrated
                .route
                .iter()
                .zip(&calibrated.fitted.stages)
                .map(|(stage, calibrator)| {
                    let mut thresholds = json!(calibrator);
                    thresholds
                        .as_object_mut()
                        .map(|fields| fields.shift_remove("scorer"));
                    (stage.backend.clone(), thresholds)
                });
        Some((
            name.clone(),
            json!({"id": id, "expires": artifact.expires(), "route": stages.collect::<Value>()}),
        ))
    });
    each.collect()
}

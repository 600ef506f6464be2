//! Resources and completions. Each shows only what is open to the caller.

use rmcp::model::{
    CompleteRequestParams, CompletionInfo, Reference, Resource, ResourceContents, ResourceTemplate,
};
use serde_json::{Value, json};

use crate::service::{Client, Refused, status};

pub(super) const CARD: &str = "ui://decide/review-card";
pub(super) const APP_TYPE: &str = "text/html;profile=mcp-app";
const JSON: &str = "application/json";
const MODELS: &str = "decide://models";
const SPECS: &str = "decide://specs/";
const CALIBRATION: &str = "decide://calibration/";
const SPEC_TEMPLATE: &str = "decide://specs/{id}";
const CALIBRATION_TEMPLATE: &str = "decide://calibration/{spec}@{ver}";
const LATEST: &str = "latest";

pub(super) fn templates() -> Vec<ResourceTemplate> {
    let template = |uri, name, what| {
        ResourceTemplate::new(uri, name)
            .with_description(what)
            .with_mime_type(JSON)
    };
    vec![
        template(
            SPEC_TEMPLATE,
            "spec",
            "A signed spec: its questions, its stage, and the state of its calibration.",
        ),
        template(
            CALIBRATION_TEMPLATE,
            "calibration",
            "What a calibration promises. `ver` is its id, or `latest`.",
        ),
    ]
}

pub(super) fn resources(client: &Client) -> Vec<Resource> {
    let resource = |uri: String, name: &str, what: &str| {
        Resource::new(uri, name)
            .with_description(what)
            .with_mime_type(JSON)
    };
    let mut all = vec![
        resource(
            MODELS.into(),
            "models",
            "The backends and aliases that you may name in `model`.",
        ),
        resource(
            CARD.into(),
            "review-card",
            "Shows a result to a person. It changes nothing.",
        )
        .with_mime_type(APP_TYPE),
    ];
    for spec in client.session.specs() {
        all.push(resource(
            format!("{SPECS}{}", spec.id),
            &spec.id,
            &spec.description,
        ));
        for artifact in client.rules().artifacts(&spec.id) {
            let name = format!("{}@{}", spec.id, artifact.id);
            all.push(resource(
                format!("{CALIBRATION}{name}"),
                &name,
                "What this calibration promises.",
            ));
        }
    }
    all
}

pub(super) async fn resource(
    client: &Client,
    uri: &str,
) -> Result<Option<ResourceContents>, Refused> {
    let found = if uri == CARD {
        return Ok(Some(
            ResourceContents::text(include_str!("review-card.html"), uri).with_mime_type(APP_TYPE),
        ));
    } else if uri == MODELS {
        let models: Value = client.session.models().into_iter().collect();
        Some(json!({"models": models, "backends": status::backends(client).await}))
    } else if let Some(id) = uri.strip_prefix(SPECS) {
        status::specs(client)
            .await?
            .into_iter()
            .find(|spec| spec.id == id)
            .map(|spec| json!(spec))
    } else {
        let name = uri
            .strip_prefix(CALIBRATION)
            .and_then(|name| name.split_once('@'));
        name.and_then(|(spec, version)| calibration(client, spec, version))
    };
    Ok(found.map(|found| ResourceContents::text(found.to_string(), uri).with_mime_type(JSON)))
}

/// The reports, without the fitted weights.
fn calibration(client: &Client, spec: &str, version: &str) -> Option<Value> {
    let spec = client.session.specs().find(|own| own.id == spec)?;
    let artifacts = client.rules().artifacts(&spec.id).iter();
    let artifact = artifacts
        .filter(|own| version == LATEST || own.id == version)
        .max_by_key(|own| own.created)?;
    let questions = artifact.questions.iter().map(|(name, calibrated)| {
        (
            name.clone(),
            json!({"route": calibrated.route, "report": calibrated.fitted.report}),
        )
    });
    Some(json!({
        "spec": spec.id,
        "id": artifact.id,
        "created": artifact.created,
        "expires": artifact.expires(),
        "void": artifact.is_stale(),
        "synthetic": artifact.is_synthetic(),
        "questions": questions.collect::<Value>(),
    }))
}

pub(super) fn completions(client: &Client, request: &CompleteRequestParams) -> CompletionInfo {
    let Reference::Resource(template) = &request.r#ref else {
        return CompletionInfo::default();
    };
    let rules = client.rules();
    let specs = client.session.specs().map(|spec| spec.id.as_str());
    let chosen = request
        .context
        .as_ref()
        .and_then(|context| context.arguments.as_ref()?.get("spec"));
    let mut values: Vec<&str> = match (template.uri.as_str(), request.argument.name.as_str()) {
        (SPEC_TEMPLATE, "id") => specs.collect(),
        (CALIBRATION_TEMPLATE, "spec") => {
            specs.filter(|id| !rules.artifacts(id).is_empty()).collect()
        }
        (CALIBRATION_TEMPLATE, "ver") => {
            let artifacts = specs
                .filter(|id| chosen.is_some_and(|chosen| chosen == id))
                .flat_map(|id| rules.artifacts(id));
            artifacts
                .map(|artifact| artifact.id.as_str())
                .chain([LATEST])
                .collect()
        }
        _ => Vec::new(),
    };
    values.retain(|value| value.starts_with(&request.argument.value));
    let page = values
        .iter()
        .take(CompletionInfo::MAX_VALUES)
        .map(ToString::to_string)
        .collect();
    CompletionInfo::with_pagination(
        page,
        values.len().try_into().ok(),
        values.len() > CompletionInfo::MAX_VALUES,
    )
    .unwrap_or_default()
}

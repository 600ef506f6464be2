//! The routes that do not decide: listings, records, labels, metrics and health.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header::{CONTENT_TYPE, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use decigate_policies::Role;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::{header, json, read_json};
use crate::auth::Principal;
use crate::feedback::LabelRequest;
use crate::pipeline::{ErrorType, Refusal};
use crate::status::{BackendStatus, SpecStatus};
use crate::{Gateway, Reason, records};

type Shared = State<Arc<Gateway>>;

/// Jev's model list.
#[derive(Serialize, JsonSchema)]
pub(super) struct Models {
    models: Vec<Model>,
}

#[derive(Serialize, JsonSchema)]
struct Model {
    name: String,
    description: String,
    /// The day on which the bundle was signed.
    release_date: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Backends {
    backends: Vec<BackendStatus>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Specs {
    specs: Vec<SpecStatus>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Health {
    /// `ok`, `audit_failing` or `bundle_expired`.
    status: &'static str,
    bundle_version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Refusal>,
}

pub(super) async fn models(principal: Principal) -> Response {
    let release_date = principal
        .snapshot
        .signed
        .manifest
        .issued
        .strftime("%F")
        .to_string();
    let model = |(name, members): (&str, Vec<&str>)| Model {
        name: name.into(),
        description: format!("Uncalibrated advice from {}", members.join(", or else ")),
        release_date: release_date.clone(),
    };
    json(&Models {
        models: principal.models().into_iter().map(model).collect(),
    })
}

pub(super) async fn backends(State(gateway): Shared, principal: Principal) -> Response {
    json(&Backends {
        backends: gateway.backend_statuses(&principal).await,
    })
}

pub(super) async fn specs(
    State(gateway): Shared,
    principal: Principal,
) -> Result<Response, Refusal> {
    Ok(json(&Specs {
        specs: gateway.spec_statuses(&principal).await?,
    }))
}

pub(super) async fn audit(
    State(gateway): Shared,
    principal: Principal,
    query: Result<Query<records::Query>, QueryRejection>,
) -> Result<Response, Refusal> {
    const FILTERS: &str = "the filters are kind, spec, caller, outcome, subject, ref, decision, sampled, from, to, before and limit; \
        times look like 2030-01-31T00:00:00Z";
    Ok(json(
        &gateway
            .search(&principal, query.map_err(|_| Refusal::invalid(FILTERS))?.0)
            .await?,
    ))
}

pub(super) async fn record(
    State(gateway): Shared,
    principal: Principal,
    id: Result<Path<String>, PathRejection>,
) -> Result<Response, Refusal> {
    Ok(json(
        &gateway
            .record(&principal, &id.map(|id| id.0).unwrap_or_default())
            .await?,
    ))
}

pub(super) async fn label(
    State(gateway): Shared,
    principal: Principal,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    const FIELDS: &str = "a label has `decision`, `label`, `idempotency_key` and, where there are several, `question`; nothing else";
    let (body, unreadable) = read_json(&headers, body).await;
    let mut request: LabelRequest = unreadable.map_or_else(
        || serde_json::from_value(body).map_err(|_| Refusal::invalid(FIELDS)),
        Err,
    )?;
    request.idempotency_key = request
        .idempotency_key
        .or_else(|| header(&headers, "idempotency-key").map(Into::into));
    Ok(json(&gateway.label(&principal, request).await?))
}

pub(super) async fn metrics(
    State(gateway): Shared,
    principal: Principal,
) -> Result<Response, Refusal> {
    if !principal.caller.has(Role::Operator) {
        return Err(Refusal::new(
            ErrorType::Policy,
            "metrics need a key with the operator role",
        ));
    }
    Ok((
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        gateway.metrics_text(),
    )
        .into_response())
}

/// 200 while the process runs. Route traffic by this one: a gateway that is not ready still delivers escalations.
pub(super) async fn health(State(gateway): Shared) -> Response {
    json(&health_of(&gateway))
}

pub(super) async fn readiness(State(gateway): Shared) -> Response {
    let health = health_of(&gateway);
    (
        if health.status == "ok" {
            StatusCode::OK
        } else {
            StatusCode::SERVICE_UNAVAILABLE
        },
        json(&health),
    )
        .into_response()
}

fn health_of(gateway: &Gateway) -> Health {
    let snapshot = gateway.snapshot();
    let expired = || Refusal::new(ErrorType::BundleExpired, Reason::BundleExpired.help());
    let (status, detail) = match (gateway.log.is_healthy(), snapshot.is_expired(gateway.now())) {
        (false, _) => ("audit_failing", Some(Refusal::audit_failed())),
        (_, true) => ("bundle_expired", Some(expired())),
        _ => ("ok", None),
    };
    Health {
        status,
        bundle_version: snapshot.signed.manifest.version,
        detail,
    }
}

/// RFC 9728 metadata, by which an MCP client finds where to sign in.
pub(super) async fn sign_on_metadata(
    State(gateway): Shared,
    headers: HeaderMap,
    uri: axum::http::Uri,
) -> Result<Response, Refusal> {
    let issuers: Vec<_> = gateway
        .snapshot()
        .rules
        .book
        .site
        .issuer
        .values()
        .map(|issuer| issuer.issuer.clone())
        .collect();
    let none = || {
        Refusal::new(
            ErrorType::NotFound,
            "the signed bundle declares no issuer; use an API key",
        )
    };
    let base = own_url(&gateway, &headers)
        .filter(|_| !issuers.is_empty())
        .ok_or_else(none)?;
    let resource = format!("{base}{}", uri.path().trim_start_matches(super::METADATA));
    Ok(json(
        &json!({"resource": resource, "authorization_servers": issuers, "bearer_methods_supported": ["header"]}),
    ))
}

pub(super) fn own_url(gateway: &Gateway, headers: &HeaderMap) -> Option<String> {
    let settings = &gateway.deployment.settings;
    let scheme = if settings.tls.is_some() || settings.proxy_terminates_tls {
        "https"
    } else {
        "http"
    };
    let asked = || {
        Some(format!(
            "{scheme}://{}",
            header(headers, HOST)?.parse::<Authority>().ok()?
        ))
    };
    settings
        .public_url
        .as_ref()
        .map(|url| url.as_str().trim_end_matches('/').to_owned())
        .or_else(asked)
}

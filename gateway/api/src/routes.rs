//! Every route that the gateway serves.

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use decigate_device::upload::{self, Stored, Upload};
use decigate_engine::stream::{Delta, Progress};
use decigate_engine::{AdviceRequest, DecideRequest, ErrorType, Reply, ScanRequest};
use decigate_runtime::Gateway;
use decigate_runtime::extraction::Extraction;
use serde_json::{Map, Value};

use crate::http::batches::{self, Batch};
use crate::http::resources::{self, Backends, Health, Models, Specs};
use crate::http::{decisions, escalations, extractions, guarding, style::Advice, sync};
use crate::openapi::{DocumentedRouter, Takes};
use crate::service::Refused;
use crate::service::escalations::{self as queue, Answered, Escalation, Resolution};
use crate::service::labels::{LabelRequest, Labelled};
use crate::service::records::{Page, Query};
use crate::transport::{MCP_PATHS, METADATA, Shared, json};
use crate::{connect, console, mcp};

pub(crate) fn router(gateway: Arc<Gateway>) -> Router {
    let (mut documented, document) = documented().finish();
    for resource in [""].into_iter().chain(MCP_PATHS) {
        let path = format!("{METADATA}{resource}");
        documented = documented.route(&path, get(resources::sign_on_metadata));
    }
    let document = Arc::new(document);
    let no_route = async || {
        Refused::new(
            ErrorType::NotFound,
            "there is no such route; see /openapi.json",
        )
    };
    let no_method = async || {
        Refused::new(
            ErrorType::Method,
            "this route takes another method; see /openapi.json",
        )
    };
    documented
        .route(
            "/openapi.json",
            get(move || std::future::ready(json(&document))),
        )
        .route("/metrics", get(resources::metrics))
        .merge(mcp::routes())
        .merge(connect::routes())
        .merge(console::routes())
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .with_state(Shared::new(gateway))
}

/// Those that `/openapi.json` lists.
fn documented() -> DocumentedRouter {
    DocumentedRouter::new()
        .route("/v1/decide", "Decide under a signed spec")
        .takes(Takes::decision::<DecideRequest>())
        .gives::<Reply>(post(decisions::decide))
        .route("/v1/decide/batch", "Decide several states")
        .takes(Takes::batch::<DecideRequest>())
        .gives::<Batch<Reply>>(post(batches::decide))
        .route("/v1/extract", "Extract items from a source, with citations")
        .takes(Takes::body::<DecideRequest>())
        .gives::<Extraction>(post(extractions::extract))
        .route("/v1/systemone", "Jev-compatible advice")
        .takes(Takes::decision::<AdviceRequest>())
        .gives::<Advice<'_>>(post(decisions::systemone))
        .route("/v1/systemone/batch", "Advice on several states")
        .takes(Takes::batch::<AdviceRequest>())
        .gives::<Batch<Advice<'_>>>(post(batches::systemone))
        .route("/v1/scan", "Check one text, with no question")
        .takes(Takes::body::<ScanRequest>())
        .gives::<Reply>(post(decisions::scan))
        .route("/v1/guard/stream", "Guard the next piece of a reply")
        .takes(Takes::body::<Delta>())
        .gives::<Progress>(post(guarding::stream))
        .route("/v1/labels", "Confirm or correct a decision")
        .takes(Takes::body::<LabelRequest>())
        .gives::<Labelled>(post(resources::label))
        .route(
            "/v1/escalations",
            "The tenant's escalations, by severity and age",
        )
        .takes(Takes::query::<queue::Query>())
        .gives::<queue::Page>(get(escalations::list))
        .route("/v1/escalations/{id}", "One escalation")
        .takes(Takes::Id)
        .gives::<Escalation>(get(escalations::one))
        .route("/v1/escalations/{id}/acknowledge", "Take an escalation up")
        .takes(Takes::Action(None))
        .gives::<Answered>(post(escalations::acknowledge))
        .route("/v1/escalations/{id}/resolve", "Close an escalation")
        .takes(Takes::action::<Resolution>())
        .gives::<Answered>(post(escalations::resolve))
        .route("/v1/models", "Names for `model`")
        .gives::<Models>(get(resources::models))
        .route("/v1/backends", "The caller's backends and their health")
        .gives::<Backends>(get(resources::backends))
        .route("/v1/specs", "The caller's specs and their calibration")
        .gives::<Specs>(get(resources::specs))
        .route("/v1/audit", "The tenant's records, newest first")
        .takes(Takes::query::<Query>())
        .gives::<Page>(get(resources::audit))
        .route("/v1/audit/{id}", "One record")
        .takes(Takes::Id)
        .gives::<Map<String, Value>>(get(resources::record))
        .route(
            upload::ROUTE,
            "An enrolled device's records, under its signature",
        )
        .takes(Takes::signed::<Upload>())
        .gives::<Stored>(post(sync::upload))
        .route("/healthz", "The process runs")
        .takes(Takes::NoKey)
        .gives::<Health>(get(resources::health))
        .route("/readyz", "It can record and act; 503 if not")
        .takes(Takes::NoKey)
        .gives::<Health>(get(resources::readiness))
}

//! `/v1/decide`, `/v1/systemone` and their batches.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::ACCEPT;
use axum::response::Response;
use decigate_policies::Route;
use decigate_specs::jev::Usage;
use decigate_specs::json::footprint;
use decigate_specs::{Answer, Outcome, Reason};
use futures::StreamExt;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{authenticate, events, header, json, read_json, respond};
use crate::Gateway;
use crate::pipeline::{Audit, ErrorType, Refusal, Reply, Submission};

pub(super) const MAX_BATCH: usize = 256;
/// Shared fields are copied for each item, so their size counts once for each.
const MAX_BATCH_BYTES: usize = 32 << 20;

pub(super) async fn decide(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    handle(gateway, request, Route::Decide, false).await
}

pub(super) async fn decide_batch(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
) -> Response {
    handle(gateway, request, Route::Decide, true).await
}

pub(super) async fn systemone(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    handle(gateway, request, Route::Advisory, false).await
}

pub(super) async fn systemone_batch(
    State(gateway): State<Arc<Gateway>>,
    request: Request,
) -> Response {
    handle(gateway, request, Route::Advisory, true).await
}

async fn handle(gateway: Arc<Gateway>, request: Request, route: Route, batch: bool) -> Response {
    let (head, body) = request.into_parts();
    let principal = match authenticate(&gateway, &head.headers) {
        Ok(principal) => principal,
        Err(response) => return *response,
    };
    let (body, mut unreadable) = read_json(&head.headers, body).await;
    // A slow upload must not carry a key past the bundle that removed it.
    let principal = match Arc::ptr_eq(&principal.snapshot, &gateway.snapshot()) {
        true => principal,
        false => match authenticate(&gateway, &head.headers) {
            Ok(principal) => principal,
            Err(response) => return *response,
        },
    };
    let streams = body.get("stream") == Some(&Value::Bool(true))
        || header(&head.headers, ACCEPT).is_some_and(|kinds| kinds.contains("text/event-stream"));
    let style = Style {
        route,
        extensions: header(&head.headers, "x-decigate-extensions") == Some("1"),
    };
    let submit = |body, unreadable| Submission {
        unreadable,
        all_or_nothing: route == Route::Advisory,
        traceparent: header(&head.headers, "traceparent").map(Into::into),
        ..Submission::new(
            principal.clone(),
            if streams { "sse" } else { "http" },
            route,
            body,
        )
    };
    if batch && unreadable.is_none() {
        match items(&body) {
            Ok(items) => {
                let submissions = items.into_iter().map(|item| submit(item, None)).collect();
                return if streams {
                    events::batch(gateway, submissions, style)
                } else {
                    run_batch(gateway, submissions, style).await
                };
            }
            Err(refusal) => unreadable = Some(refusal),
        }
    }
    if streams {
        return events::single(gateway, submit(body, unreadable), style).await;
    }
    style.respond(&gateway.decide(submit(body, unreadable)).await)
}

/// A batch is `items`, each a request, or `states`. Its other fields apply to every item.
fn items(body: &Value) -> Result<Vec<Value>, Refusal> {
    let shape = || {
        Refusal::invalid(
            "a batch needs either `items`, an array of requests, or `states`, an array of states",
        )
    };
    let fields = body.as_object().ok_or_else(shape)?;
    let (list, bare) = match (fields.get("items"), fields.get("states")) {
        (Some(Value::Array(items)), None) => (items, false),
        (None, Some(Value::Array(states))) => (states, true),
        _ => return Err(shape()),
    };
    let shared = fields
        .iter()
        .filter(|(key, _)| !["items", "states"].contains(&key.as_str()));
    let shared: serde_json::Map<_, _> = shared
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    if list.is_empty() || shared.contains_key("state") {
        return Err(shape());
    }
    if list.len() > MAX_BATCH || list.len() * footprint(shared.values()) > MAX_BATCH_BYTES {
        return Err(Refusal::new(
            ErrorType::TooLarge,
            format!(
                "a batch holds at most {MAX_BATCH} items, and fewer with large shared fields; split it"
            ),
        ));
    }
    let merged = |item: &Value| match item {
        _ if bare => shared
            .clone()
            .into_iter()
            .chain([("state".into(), item.clone())])
            .collect(),
        Value::Object(own) => shared.clone().into_iter().chain(own.clone()).collect(),
        other => other.clone(),
    };
    Ok(list.iter().map(merged).collect())
}

async fn run_batch(gateway: Arc<Gateway>, submissions: Vec<Submission>, style: Style) -> Response {
    let mut replies: Vec<_> = gateway.decide_all(submissions).collect().await;
    replies.sort_by_key(|(index, _)| *index);
    json(&Batch {
        results: replies
            .iter()
            .map(|(_, reply)| Item {
                status: reply.status(),
                body: style.body(reply),
            })
            .collect(),
    })
}

/// A result for each item, in order.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Batch{Body}")]
pub(super) struct Batch<Body> {
    results: Vec<Item<Body>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Item{Body}")]
struct Item<Body> {
    /// The status that the item would have had alone.
    status: u16,
    #[serde(flatten)]
    body: Body,
}

/// How replies are shown on a route.
#[derive(Clone, Copy)]
pub(super) struct Style {
    pub route: Route,
    pub extensions: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Body<'a> {
    Decision(&'a Reply),
    Advice(Box<Advice<'a>>),
}

/// Jev's response, or its error. Invariant 13: a 200 is advice, and never permission to act.
#[derive(Serialize, JsonSchema)]
pub(super) struct Advice<'a> {
    /// The model that really answered; several are joined with `+`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answers: Option<IndexMap<&'a str, &'a Answer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a Refusal>,
    /// Only with `X-Decigate-Extensions: 1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub x_decigate: Option<Extensions<'a>>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Extensions<'a> {
    outcome: Option<Outcome>,
    calibrated: bool,
    results: IndexMap<&'a str, Provenance<'a>>,
    audit: &'a Audit,
}

#[derive(Serialize, JsonSchema)]
struct Provenance<'a> {
    reasons: &'a [Reason],
    backend: Option<&'a str>,
    locality: Option<decigate_specs::Locality>,
}

impl Style {
    pub fn respond(self, reply: &Reply) -> Response {
        respond(
            reply.refusal.as_ref(),
            reply.receipt().map(|receipt| receipt.id()),
            &self.body(reply),
        )
    }

    pub fn body(self, reply: &Reply) -> Body<'_> {
        if self.route == Route::Decide {
            return Body::Decision(reply);
        }
        let results = || {
            reply
                .results
                .iter()
                .map(|(name, result)| (name.as_str(), result))
        };
        let answered = reply.refusal.is_none();
        let models: indexmap::IndexSet<_> = results()
            .filter_map(|(_, result)| result.model.as_deref())
            .collect();
        Body::Advice(Box::new(Advice {
            model: answered.then(|| models.into_iter().collect::<Vec<_>>().join("+")),
            answers: answered.then(|| {
                results()
                    .filter_map(|(name, result)| Some((name, result.answer.as_ref()?)))
                    .collect()
            }),
            usage: answered.then_some(reply.usage),
            detail: reply.refusal.as_ref(),
            x_decigate: self.extensions.then(|| Extensions {
                outcome: reply.outcome,
                calibrated: false,
                results: results()
                    .map(|(name, r)| {
                        (
                            name,
                            Provenance {
                                reasons: &r.reasons,
                                backend: r.backend.as_deref(),
                                locality: r.locality,
                            },
                        )
                    })
                    .collect(),
                audit: &reply.audit,
            }),
        }))
    }
}

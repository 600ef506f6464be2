//! The HTTP surface: routes, authentication, and the shape of every response.

mod body;
mod console;
mod decisions;
mod events;
mod openapi;
mod resources;
pub mod server;
pub(crate) mod tls;

use std::sync::Arc;

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::body::{MAX_BODY, read_json};
pub use self::openapi::document as openapi;
use crate::Gateway;
use crate::auth::Principal;
use crate::pipeline::{ErrorType, Refusal};

/// The Python SDK raises an error when it is asked for this header and it is missing.
const REQUEST_ID: HeaderName = HeaderName::from_static("x-typesafe-request-id");
const METADATA: &str = "/.well-known/oauth-protected-resource";

pub fn router(gateway: Arc<Gateway>) -> Router {
    Router::new()
        .route("/v1/decide", post(decisions::decide))
        .route("/v1/decide/batch", post(decisions::decide_batch))
        .route("/v1/systemone", post(decisions::systemone))
        .route("/v1/systemone/batch", post(decisions::systemone_batch))
        .route("/v1/labels", post(resources::label))
        .route("/v1/models", get(resources::models))
        .route("/v1/backends", get(resources::backends))
        .route("/v1/specs", get(resources::specs))
        .route("/v1/audit", get(resources::audit))
        .route("/v1/audit/{id}", get(resources::record))
        .route("/mcp", post(crate::mcp::handle))
        .route("/openapi.json", get(async |_: Principal| json(&openapi())))
        .merge(console::routes())
        .route("/metrics", get(resources::metrics))
        .route("/healthz", get(resources::health))
        .route("/readyz", get(resources::readiness))
        .route(METADATA, get(resources::sign_on_metadata))
        .route(&format!("{METADATA}/mcp"), get(resources::sign_on_metadata))
        .fallback(async || {
            Refusal::new(
                ErrorType::NotFound,
                "there is no such route; see /openapi.json",
            )
        })
        .method_not_allowed_fallback(async || {
            Refusal::new(
                ErrorType::Method,
                "this route takes another method; see /openapi.json",
            )
        })
        .with_state(gateway)
}

/// The body of every error.
#[derive(Serialize, JsonSchema)]
struct ErrorBody {
    detail: Refusal,
}

impl FromRequestParts<Arc<Gateway>> for Principal {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Response> {
        authenticate(gateway, &parts.headers).map_err(|response| *response)
    }
}

/// The error is a 401 that says how to sign in.
pub(crate) fn authenticate(
    gateway: &Gateway,
    headers: &HeaderMap,
) -> Result<Principal, Box<Response>> {
    let credential = header(headers, AUTHORIZATION)
        .and_then(|value| value.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    gateway
        .authenticate(credential.map(|(_, credential)| credential))
        .map_err(|refusal| {
            let metadata = resources::own_url(gateway, headers)
                .filter(|_| !gateway.snapshot().rules.book.site.issuer.is_empty());
            let challenge = metadata.map_or_else(
                || "Bearer".into(),
                |url| format!("Bearer resource_metadata=\"{url}{METADATA}\""),
            );
            Box::new(([(WWW_AUTHENTICATE, challenge)], refusal).into_response())
        })
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        respond(
            Some(&self),
            None,
            &ErrorBody {
                detail: self.clone(),
            },
        )
    }
}

/// A 200 with a JSON body.
pub(crate) fn json(body: &impl Serialize) -> Response {
    respond(None, None, body)
}

fn respond(refusal: Option<&Refusal>, audit_id: Option<&str>, body: &impl Serialize) -> Response {
    let mut bytes = Vec::with_capacity(1024);
    // Writing JSON to memory cannot fail.
    let _ = serde_json::to_writer(&mut bytes, body);
    let mut response = Response::new(bytes.into());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    let id = audit_id.map_or_else(
        || format!("req_{:016x}", fastrand::u64(..)),
        |id| format!("req_{id}"),
    );
    headers.extend(HeaderValue::try_from(id).map(|id| (REQUEST_ID, id)));
    if let Some(refusal) = refusal {
        headers.extend(
            refusal
                .retry_after
                .map(|seconds| (RETRY_AFTER, HeaderValue::from(seconds))),
        );
        *response.status_mut() = StatusCode::from_u16(refusal.error_type.status())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    }
    response
}

fn header(headers: &HeaderMap, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

//! The Model Context Protocol. There are no sessions: each message is authenticated and served alone, by [`handle`],
//! whether it came over HTTP or over standard input.

mod calibrate;
mod catalog;
mod judge;
mod questions;
mod records;
mod resources;
mod server;
pub(crate) mod stdio;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use decigate_policies::Route;
use rmcp::model::{CallToolRequestParams, ErrorCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::judge::Shown;
use self::server::Server;
use crate::auth::Principal;
use crate::http::{authenticate, json, read_json};
use crate::pipeline::{ErrorType, Refusal, Reply, Submission};
use crate::{Gateway, Outcome};

const SURFACE: &str = "mcp";

/// `POST /mcp`.
pub(crate) async fn handle(State(gateway): State<Arc<Gateway>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    if let Err(response) = authenticate(&gateway, &head.headers) {
        return *response;
    }
    let (message, unreadable) = read_json(&head.headers, body).await;
    // A slow upload must not carry a key past the bundle that removed it.
    let principal = match authenticate(&gateway, &head.headers) {
        Ok(principal) => principal,
        Err(response) => return *response,
    };
    if let Some(refusal) = unreadable {
        let text = message.as_str().unwrap_or_default().to_owned();
        let reply = refuse(&gateway, principal, &text, message, refusal).await;
        return refused(&text, ErrorCode::PARSE_ERROR, reply);
    }

    let text = message.to_string();
    let taken = Arc::new(AtomicBool::new(false));
    let server = Server {
        gateway: gateway.clone(),
        principal: principal.clone(),
        taken: taken.clone(),
    };
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config(&gateway),
    );
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    let mut response = service
        .handle(Request::from_parts(head, Body::from(text.clone())))
        .await
        .map(Body::new);
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));

    // Invariant 1: a call that the protocol turns away before any tool sees it may still be a cry for help.
    let calls = |message: &Value| {
        message
            .get("method")
            .is_some_and(|method| method == "tools/call")
    };
    if !taken.load(Ordering::Acquire)
        && (calls(&message) || message.as_array().is_some_and(|all| all.iter().any(calls)))
    {
        let refusal = Refusal::new(
            ErrorType::Usage,
            "this is not a valid call of one of the tools; see tools/list",
        );
        // rmcp's error for parameters of the wrong type would quote them.
        let mistyped = message
            .get("params")
            .is_some_and(|params| CallToolRequestParams::deserialize(params).is_err());
        let reply = refuse(&gateway, principal, &text, message, refusal).await;
        if mistyped || reply.outcome == Some(Outcome::Escalate) {
            return refused(&text, ErrorCode::INVALID_PARAMS, reply);
        }
    }
    response
}

fn config(gateway: &Gateway) -> StreamableHttpServerConfig {
    let public = gateway.deployment.settings.public_url.as_ref();
    let public = public.and_then(|url| {
        Some(format!(
            "{}://{}:{}",
            url.scheme(),
            url.host()?,
            url.port_or_known_default()?
        ))
    });
    let loopback = ["localhost", "127.0.0.1", "[::1]"].map(|host| format!("http://{host}:*"));
    StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // A gateway has many names. A page that rebinds one has neither a key nor an allowed origin.
        .disable_allowed_hosts()
        .with_allowed_origins(loopback.into_iter().chain(public))
        // The limit was applied to the body as it was sent.
        .with_max_request_body_bytes(usize::MAX)
}

/// Passes a message that no tool can take through the tripwires, and records it.
async fn refuse(
    gateway: &Arc<Gateway>,
    principal: Principal,
    text: &str,
    message: Value,
    refusal: Refusal,
) -> Reply {
    let body = json!({"spec": field(text, &["params", "arguments", "spec"]), "state": message});
    gateway
        .decide(Submission {
            unreadable: Some(refusal),
            ..Submission::new(principal, SURFACE, Route::Decide, body)
        })
        .await
}

fn refused(text: &str, code: ErrorCode, reply: Reply) -> Response {
    let status = StatusCode::from_u16(reply.status()).unwrap_or(StatusCode::BAD_REQUEST);
    let shown = Shown::from(reply);
    (
        status,
        json(&error(
            field(text, &["id"]),
            code,
            &shown.next_step,
            json!(shown),
        )),
    )
        .into_response()
}

fn error(id: Option<Value>, code: ErrorCode, message: &str, data: Value) -> Value {
    addressed(
        json!({"jsonrpc": "2.0", "error": {"code": code, "message": message, "data": data}}),
        id,
    )
}

/// MCP leaves out an id that is not known, where plain JSON-RPC has null.
fn addressed(mut reply: Value, id: Option<Value>) -> Value {
    reply
        .as_object_mut()
        .into_iter()
        .for_each(|reply| reply.extend(id.clone().map(|id| ("id".into(), id))));
    reply
}

/// A string or number in the first JSON value of `text`, even one that the strict parser refuses.
/// It serves to address a message or its reply, and never to decide.
fn field(text: &str, path: &[&str]) -> Option<Value> {
    let found = path
        .iter()
        .try_fold(text.trim_start_matches('\u{feff}'), |text, name| {
            let members: HashMap<String, &RawValue> = serde_json::Deserializer::from_str(text)
                .into_iter()
                .next()?
                .ok()?;
            members.get(*name).map(|member| member.get())
        })?;
    serde_json::from_str(Some(found).filter(|found| !found.starts_with(['[', '{', 'n', 't', 'f']))?)
        .ok()
}

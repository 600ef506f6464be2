//! `POST /mcp`: the checks that every message passes before and after rmcp has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use decigate_engine::{Dialect, ErrorType, Malformed, Refusal, Reply, Submission, Task, salvage};
use decigate_runtime::Gateway;
use decigate_specs::Outcome;
use rmcp::model::{CallToolRequestParams, ErrorCode};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::{Value, json};

use super::catalog;
use super::judge::SURFACE;
use super::message::{error, field};
use super::server::Server;
use super::shown::Shown;
use crate::service::{Client, Refused};
use crate::transport::{Connection, Content, Shared, Upload, json, with_challenge};

/// One message, and its text as far as there is any.
struct Message {
    content: Content,
    text: String,
}

pub(crate) async fn handle(State(shared): State<Arc<Shared>>, mut upload: Upload) -> Response {
    let gateway = &shared.gateway;
    let message = upload.read(Message::of).await;
    let response = match (upload.client(), &message.content) {
        (Ok(client), Content::Json(_)) => serve(client, &upload, message).await,
        (Err(lapse), Content::Json(_)) if !message.calls_a_tool() => Refused(lapse).into_response(),
        (Err(lapse), _) => {
            turn_away(gateway, &upload, message, lapse, ErrorCode::INVALID_REQUEST).await
        }
        (Ok(_), Content::Unparsed { refusal, .. }) => {
            let refusal = refusal.clone();
            turn_away(gateway, &upload, message, refusal, ErrorCode::PARSE_ERROR).await
        }
    };
    with_challenge(gateway, &upload.head.headers, response)
}

async fn serve(client: Client, upload: &Upload, message: Message) -> Response {
    let gateway = client.gateway.clone();
    let taken = Arc::new(AtomicBool::new(false));
    let server = Server {
        client,
        taken: taken.clone(),
    };
    let sessions = Arc::new(NeverSessionManager::default());
    let service =
        StreamableHttpService::new(move || Ok(server.clone()), sessions, config(&gateway));
    let mut head = upload.head.clone();
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(CONTENT_ENCODING);
    let request = Request::from_parts(head, Body::from(message.text.clone()));
    let serving = gateway.lanes.run(
        upload.principal.tenant(),
        message.text.len(),
        service.handle(request),
    );
    let served = match upload.head.extensions.get::<Arc<Connection>>() {
        Some(connection) if !message.may_judge() => connection.unless_abandoned(serving).await,
        _ => Some(serving.await),
    };
    let Some(response) = served else {
        return StatusCode::REQUEST_TIMEOUT.into_response();
    };
    let mut response = response.map(Body::new);
    response
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if taken.load(Ordering::Acquire) || !message.calls_a_tool() {
        return response;
    }

    // Invariant 1: a call that the protocol turns away may still be a cry for help.
    let refusal = Refusal::new(
        ErrorType::Usage,
        "this is not a valid call of one of the tools; see tools/list",
    );
    // rmcp's error for parameters of the wrong type would quote them.
    let parameters = message.content.get("params");
    let is_mistyped =
        parameters.is_some_and(|params| CallToolRequestParams::deserialize(params).is_err());
    let id = field(&message.text, &["id"]);
    let reply = scan(&gateway, upload, message, refusal).await;
    if is_mistyped || reply.outcome == Some(Outcome::Escalate) {
        return refused(id, ErrorCode::INVALID_PARAMS, reply);
    }
    response
}

fn config(gateway: &Gateway) -> StreamableHttpServerConfig {
    let mut origins =
        Vec::from(["localhost", "127.0.0.1", "[::1]"].map(|host| format!("http://{host}:*")));
    if let Some(url) = &gateway.deployment.settings.public_url
        && let (Some(host), Some(port)) = (url.host(), url.port_or_known_default())
    {
        origins.push(format!("{}://{host}:{port}", url.scheme()));
    }
    StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        // A gateway has many names. A page that rebinds one has neither a key nor an allowed
        // origin.
        .disable_allowed_hosts()
        .with_allowed_origins(origins)
        // The limit was applied to the body as it was sent.
        .with_max_request_body_bytes(usize::MAX)
}

async fn turn_away(
    gateway: &Arc<Gateway>,
    upload: &Upload,
    message: Message,
    refusal: Refusal,
    code: ErrorCode,
) -> Response {
    let id = field(&message.text, &["id"]);
    refused(id, code, scan(gateway, upload, message, refusal).await)
}

/// Passes a message that no tool can take through the tripwires, and records it.
async fn scan(
    gateway: &Arc<Gateway>,
    upload: &Upload,
    message: Message,
    refusal: Refusal,
) -> Reply {
    let argument = |name| {
        let intact = field(&message.text, &["params", "arguments", name]);
        intact.or_else(|| salvage::id(message.text.as_bytes(), name))
    };
    let [spec, reference, subject] = ["spec", "ref", "subject"].map(argument);
    let (sent, salvaged) = match message.content {
        Content::Json(sent) => (sent, Vec::new()),
        Content::Unparsed { bytes, .. } => (Value::Null, salvage::readings(&bytes)),
    };
    let state = sent.pointer("/params/arguments/state").cloned();
    let body = json!({
        "spec": spec,
        "ref": reference,
        "subject": subject,
        "state": state,
        "message": sent,
    });
    let task = Task::Malformed(Malformed {
        dialect: Dialect::Decide,
        refusal,
        body,
        salvaged,
    });
    gateway
        .decide(Submission {
            principal: upload.principal.clone(),
            surface: SURFACE,
            task,
        })
        .await
}

fn refused(id: Option<Value>, code: ErrorCode, reply: Reply) -> Response {
    let status = StatusCode::from_u16(reply.status()).unwrap_or(StatusCode::BAD_REQUEST);
    let shown = Shown::from(reply);
    (
        status,
        json(&error(id, code, &shown.next_step, json!(shown))),
    )
        .into_response()
}

impl Message {
    fn of(content: Content) -> Self {
        let text = match &content {
            Content::Json(message) => message.to_string(),
            Content::Unparsed { bytes, .. } => String::from_utf8_lossy(bytes).into_owned(),
        };
        Self { content, text }
    }

    fn calls_a_tool(&self) -> bool {
        let calls = |message: &Value| {
            message
                .get("method")
                .is_some_and(|method| method == "tools/call")
        };
        match &self.content {
            Content::Json(Value::Array(batch)) => batch.iter().any(calls),
            Content::Json(message) => calls(message),
            Content::Unparsed { .. } => false,
        }
    }

    /// Such a message is seen through even if its client has gone.
    fn may_judge(&self) -> bool {
        let tool = self
            .content
            .get("params")
            .and_then(|params| params.get("name")?.as_str());
        self.calls_a_tool() && tool.is_none_or(catalog::may_judge)
    }
}

//! `POST /mcp`: the checks that every message passes before and after rmcp has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use decigate_engine::{Dialect, ErrorType, Malformed, Refusal, Reply, Submission, Task, salvage};
use decigate_runtime::Gateway;
use decigate_specs::Outcome;
use futures::future::join_all;
use rmcp::model::{CallToolRequestParams, ErrorCode, ProtocolVersion};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::{Value, json};

use super::accept::{self, Accepts};
use super::catalog;
use super::judge::SURFACE;
use super::message::{addressed, error};
use super::server::{Ongoing, Server};
use super::shown::Shown;
use crate::service::{Client, Refused};
use crate::transport::{Connection, Content, MCP_PATHS, Shared, Upload, json, with_challenge_for};

/// Messages in one JSON-RPC batch.
const MAX_BATCH: usize = 64;

/// One message, and its text as far as there is any.
struct Message {
    content: Content,
    text: String,
}

/// A request from a caller whose key is valid.
struct Exchange<'a> {
    client: Client,
    upload: &'a Upload,
    ongoing: Arc<Ongoing>,
}

pub(crate) fn routes() -> Router<Arc<Shared>> {
    let ongoing = Arc::new(Ongoing::default());
    let handler = post(move |State(shared), upload| handle(shared, ongoing.clone(), upload));
    let add = |router: Router<_>, path| router.route(path, handler.clone());
    MCP_PATHS.into_iter().fold(Router::new(), add)
}

async fn handle(shared: Arc<Shared>, ongoing: Arc<Ongoing>, mut upload: Upload) -> Response {
    let gateway = &shared.gateway;
    let message = upload.read(Message::of).await;
    let response = match (upload.client(), &message.content) {
        (Ok(client), Content::Json(_)) => {
            let exchange = Exchange {
                client,
                upload: &upload,
                ongoing,
            };
            exchange.serve(message).await
        }
        (Err(lapse), Content::Json(_)) if !message.calls_a_tool() => Refused(lapse).into_response(),
        (Err(lapse), _) => {
            turn_away(gateway, &upload, message, lapse, ErrorCode::INVALID_REQUEST).await
        }
        (Ok(_), Content::Unparsed { refusal, .. }) => {
            let refusal = refusal.clone();
            turn_away(gateway, &upload, message, refusal, ErrorCode::PARSE_ERROR).await
        }
    };
    with_challenge_for(gateway, &upload.head, response)
}

impl Exchange<'_> {
    async fn serve(&self, message: Message) -> Response {
        let allows_batches = self.revision() <= ProtocolVersion::V_2025_03_26.as_str();
        match message.content {
            Content::Json(Value::Array(batch))
                if allows_batches && (1..=MAX_BATCH).contains(&batch.len()) =>
            {
                self.serve_batch(batch).await
            }
            _ => {
                let listens = message.has_method("subscriptions/listen");
                let accepts = Accepts::of(&self.upload.head.headers, listens);
                self.serve_one(message, accepts).await
            }
        }
    }

    /// Revisions are dates, so they compare as text. The header came with 2025-06-18.
    fn revision(&self) -> &str {
        let stated = self.upload.header("mcp-protocol-version");
        stated.unwrap_or("2025-03-26")
    }

    async fn serve_batch(&self, batch: Vec<Value>) -> Response {
        let accepts = Accepts {
            json: true,
            events: false,
        };
        let serving = batch.into_iter().map(|member| async move {
            let message = Message::of(Content::Json(member));
            (message.id(), self.serve_one(message, accepts).await)
        });
        let mut replies = Vec::new();
        for (id, response) in join_all(serving).await {
            match response.status() {
                StatusCode::ACCEPTED => continue,
                // The request's origin is not allowed.
                StatusCode::FORBIDDEN => return response,
                _ => {}
            }
            let body = to_bytes(response.into_body(), usize::MAX).await;
            let reply = serde_json::from_slice(&body.unwrap_or_default()).unwrap_or_else(|_| {
                let message = "this is not a valid message";
                error(None, ErrorCode::INVALID_REQUEST, message, Value::Null)
            });
            replies.push(addressed(reply, id));
        }
        if replies.is_empty() {
            return StatusCode::ACCEPTED.into_response();
        }
        json(&replies)
    }

    async fn serve_one(&self, message: Message, accepts: Accepts) -> Response {
        let taken = Arc::new(AtomicBool::new(false));
        let Some(mut response) = self.pass_to_rmcp(&message, accepts, taken.clone()).await else {
            return StatusCode::REQUEST_TIMEOUT.into_response();
        };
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
        let id = message.id();
        let reply = scan(&self.client.gateway, self.upload, message, refusal).await;
        if is_mistyped || reply.outcome == Some(Outcome::Escalate) {
            return refused(id, ErrorCode::INVALID_PARAMS, reply);
        }
        response
    }

    /// `None` if the client went away from work that only it wanted.
    async fn pass_to_rmcp(
        &self,
        message: &Message,
        accepts: Accepts,
        taken: Arc<AtomicBool>,
    ) -> Option<Response> {
        let gateway = &self.client.gateway;
        let mut head = self.upload.head.clone();
        let connection = head.extensions.get::<Arc<Connection>>().cloned();
        let server = Server {
            client: self.client.clone(),
            ongoing: self.ongoing.clone(),
            connection: connection.clone(),
            is_current: self.revision() >= ProtocolVersion::V_2026_07_28.as_str()
                && !message.has_method("initialize"),
            streams: accepts.events,
            taken,
        };
        let sessions = Arc::new(NeverSessionManager::default());
        let config = config(gateway).with_json_response(accepts.json);
        let service = StreamableHttpService::new(move || Ok(server.clone()), sessions, config);
        head.headers.remove(CONTENT_LENGTH);
        head.headers.remove(CONTENT_ENCODING);
        if accepts.json || accepts.events {
            head.headers
                .insert(ACCEPT, HeaderValue::from_static(accept::BOTH));
        }
        let request = Request::from_parts(head, Body::from(message.text.clone()));
        let size = message.text.len();
        let serving = gateway
            .lanes
            .run(self.client.tenant(), size, service.handle(request));
        let response = match connection {
            Some(connection) if !message.may_judge() => {
                connection.unless_abandoned(serving).await?
            }
            _ => serving.await,
        };
        Some(response.map(Body::new))
    }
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
    let id = message.id();
    refused(id, code, scan(gateway, upload, message, refusal).await)
}

/// Passes a message that no tool can take through the tripwires, and records it.
async fn scan(
    gateway: &Arc<Gateway>,
    upload: &Upload,
    message: Message,
    refusal: Refusal,
) -> Reply {
    let argument = |name| salvage::id(message.text.as_bytes(), &["params", "arguments", name]);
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

    fn id(&self) -> Option<Value> {
        salvage::field(self.text.as_bytes(), &["id"])
    }

    fn has_method(&self, name: &str) -> bool {
        self.content
            .get("method")
            .is_some_and(|method| method == name)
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

//! The page's calls. `docs/labelling.md` lists them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use decigate_specs::is_name;
use decigate_workbench::labelling::{Finished, Key, Session, SessionError, View};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    labeller: String,
    row: Option<Key>,
    #[serde(default)]
    labels: BTreeMap<String, Option<String>>,
}

impl Call {
    fn row(&self) -> Result<Key, SessionError> {
        self.row.ok_or(SessionError::NotDealt)
    }
}

pub(super) fn routes(session: Arc<Session>) -> Router {
    Router::new()
        .route(
            "/api/spec",
            get(async |State(session): State<Arc<Session>>| Json(session.form())),
        )
        .route(
            "/api/status",
            turn(|session, call| session.status(&call.labeller)),
        )
        .route(
            "/api/next",
            turn(|session, call| session.next(&call.labeller)),
        )
        .route(
            "/api/label",
            turn(|session, call| session.label(&call.labeller, call.row()?, call.labels)),
        )
        .route(
            "/api/skip",
            turn(|session, call| session.skip(&call.labeller, call.row()?)),
        )
        .route(
            "/api/seen",
            turn(|session, call| session.seen(&call.labeller, call.row()?)),
        )
        .route(
            "/api/postpone",
            turn(|session, call| session.postpone(&call.labeller)),
        )
        .route(
            "/api/resume",
            turn(|session, call| session.resume(&call.labeller)),
        )
        .route(
            "/api/undo",
            turn(|session, call| session.undo(&call.labeller)),
        )
        .route("/api/finish", post(finish))
        .with_state(session)
}

fn turn(take: fn(&Session, Call) -> Result<View, SessionError>) -> MethodRouter<Arc<Session>> {
    post(
        move |State(session): State<Arc<Session>>, body: Bytes| async move {
            let call = serde_json::from_slice::<Call>(&body)
                .ok()
                .filter(|call| is_name(&call.labeller));
            let shape = "send JSON with a short name as `labeller`, and perhaps `row` and `labels`";
            let call = call.ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, shape))?;
            let view = tokio::task::spawn_blocking(move || take(&session, call)).await;
            Ok::<_, Failure>(Json(view.map_err(|_| SessionError::Ended)??))
        },
    )
}

async fn finish(State(session): State<Arc<Session>>) -> Result<Json<Finished>, Failure> {
    Ok(Json(session.finish().await?))
}

pub(super) struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }
}

impl From<SessionError> for Failure {
    fn from(error: SessionError) -> Self {
        let status = match error {
            SessionError::Incomplete => StatusCode::BAD_REQUEST,
            SessionError::NotDealt | SessionError::NothingToUndo | SessionError::Unfitted(_) => {
                StatusCode::CONFLICT
            }
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"message": self.message}))).into_response()
    }
}

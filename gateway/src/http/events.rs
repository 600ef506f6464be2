//! Server-sent events. `route` and `escalate` may come before the commit; everything else is made from the reply.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use decigate_specs::Outcome;
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::REQUEST_ID;
use super::decisions::{Body, Style};
use crate::Gateway;
use crate::pipeline::{Early, Reply, Submission};

type Named = (&'static str, Value);

/// A refusal that comes before any event keeps its HTTP status.
pub(super) async fn single(
    gateway: Arc<Gateway>,
    submission: Submission,
    style: Style,
) -> Response {
    let (sender, mut early) = mpsc::unbounded_channel();
    let deciding = tokio::spawn(async move {
        gateway
            .decide(Submission {
                early: Some(sender),
                ..submission
            })
            .await
    });
    let Some(first) = early.recv().await else {
        return match deciding.await {
            Ok(reply) if reply.refusal.is_some() => style.respond(&reply),
            reply => respond(stream::iter(
                reply
                    .into_iter()
                    .flat_map(move |reply| closing(&reply, style, false)),
            )),
        };
    };
    let rest = stream::unfold(early, async |mut early| Some((early.recv().await?, early)));
    let opening = stream::iter([first]).chain(rest).map(|event| match event {
        Early::Route { backend, locality } => {
            ("route", json!({"backend": backend, "locality": locality}))
        }
        Early::Escalate => escalation(),
    });
    respond(opening.chain(stream::once(deciding).flat_map(move |reply| {
        stream::iter(
            reply
                .map(|reply| closing(&reply, style, true))
                .unwrap_or_default(),
        )
    })))
}

/// Each item's events as it is committed, marked with its `index`.
pub(super) fn batch(gateway: Arc<Gateway>, submissions: Vec<Submission>, style: Style) -> Response {
    respond(
        gateway
            .decide_all(submissions)
            .flat_map(move |(index, reply)| {
                let mut events = closing(&reply, style, false);
                events
                    .iter_mut()
                    .filter_map(|(_, data)| data.as_object_mut())
                    .for_each(|data| drop(data.insert("index".into(), index.into())));
                stream::iter(events)
            }),
    )
}

/// `live`: the stream has been showing early events, an escalation among them.
fn closing(reply: &Reply, style: Style, live: bool) -> Vec<Named> {
    let body = style.body(reply);
    let mut events =
        Vec::from_iter((reply.outcome == Some(Outcome::Escalate) && !live).then(escalation));
    if reply.refusal.is_some() {
        let mut error = json!(body);
        error
            .as_object_mut()
            .map(|error| error.insert("status".into(), reply.status().into()));
        events.push(("error", error));
        return events;
    }
    let answers = reply.results.iter().filter_map(|(name, result)| {
        Some((
            "answer",
            json!({"question": name, "answer": result.answer.as_ref()?}),
        ))
    });
    events.extend(answers);
    if let Body::Decision(reply) = &body {
        events.push(("outcome", json!(reply)));
    }
    events.extend([("usage", json!(reply.usage)), ("done", json!(body))]);
    events
}

fn escalation() -> Named {
    ("escalate", json!({"outcome": Outcome::Escalate}))
}

fn respond(events: impl Stream<Item = Named> + Send + 'static) -> Response {
    let events = events.map(|(name, data)| {
        Ok::<_, Infallible>(Event::default().event(name).data(data.to_string()))
    });
    (
        [(REQUEST_ID, format!("req_{:016x}", fastrand::u64(..)))],
        Sse::new(events),
    )
        .into_response()
}

//! Server-sent events. `route` and `escalate` may come before the commit; everything else is made
//! from the reply.

use std::convert::Infallible;
use std::sync::Arc;

use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use decigate_engine::{Reply, Submission};
use decigate_runtime::{Early, Gateway, Listening};
use decigate_specs::Outcome;
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::style::{Body, Style};
use crate::transport::{REQUEST_ID, Ticket};

/// Roughly the bytes that one class of an answer takes in a reply's events.
const BYTES_FOR_A_CLASS: usize = 64;

/// The events that end one decision.
struct Closing {
    reply: Reply,
    style: Style,
    /// Its place in a batch.
    index: Option<usize>,
    /// The stream has been showing early events, so an escalation has been shown.
    after_early_events: bool,
}

/// A refusal that comes before any event keeps its HTTP status.
pub(super) async fn single(
    gateway: Arc<Gateway>,
    submission: Submission,
    listening: Listening,
    style: Style,
    ticket: Option<Ticket>,
) -> Response {
    let tenant = submission.principal.tenant().to_owned();
    let (sender, mut early) = mpsc::unbounded_channel();
    let listening = Listening {
        early: Some(sender),
        ..listening
    };
    let shared = gateway.clone();
    let deciding = tokio::spawn(async move { shared.decide_while(submission, listening).await });
    let deciding = async { deciding.await.unwrap_or_else(|_| Reply::lost()) };
    let closing = move |reply, after_early_events| Closing {
        reply,
        style,
        index: None,
        after_early_events,
    };
    let Some(first) = early.recv().await else {
        let reply = deciding.await;
        if reply.refusal.is_some() {
            return style.respond(&reply, ticket);
        }
        return respond(
            written(gateway, tenant, stream::iter([closing(reply, false)])),
            ticket,
        );
    };
    let rest = stream::poll_fn(move |context| early.poll_recv(context));
    let opening = stream::iter([first]).chain(rest).map(|early| match early {
        Early::Route { backend, locality } => {
            event("route", json!({"backend": backend, "locality": locality}))
        }
        Early::Escalate => event("escalate", escalation()),
    });
    let ending = stream::once(deciding).map(move |reply| closing(reply, true));
    respond(opening.chain(written(gateway, tenant, ending)), ticket)
}

/// Each item's events as it is committed, marked with its `index`.
pub(super) fn batch(
    gateway: Arc<Gateway>,
    tenant: String,
    replies: impl Stream<Item = (usize, Reply)> + Send + 'static,
    style: Style,
    ticket: Option<Ticket>,
) -> Response {
    let closings = replies.map(move |(index, reply)| Closing {
        reply,
        style,
        index: Some(index),
        after_early_events: false,
    });
    respond(written(gateway, tenant, closings), ticket)
}

/// Turns each closing into its events, off the serving threads if it is large.
fn written(
    gateway: Arc<Gateway>,
    tenant: String,
    closings: impl Stream<Item = Closing>,
) -> impl Stream<Item = Event> {
    let write = move |closing: Closing| {
        let gateway = gateway.clone();
        let tenant = tenant.clone();
        async move {
            let size = closing.bytes();
            stream::iter(
                gateway
                    .lanes
                    .run(&tenant, size, async move { closing.events() })
                    .await,
            )
        }
    };
    closings.then(write).flatten()
}

impl Closing {
    fn bytes(&self) -> usize {
        let answers = self
            .reply
            .results
            .values()
            .filter_map(|result| result.answer.as_ref());
        answers
            .map(|answer| answer.class_count() * BYTES_FOR_A_CLASS)
            .sum()
    }

    fn events(&self) -> Vec<Event> {
        let reply = &self.reply;
        let body = self.style.body(reply);
        let mut events = Vec::new();
        let mut add = |name, mut data: Value| {
            if let (Value::Object(fields), Some(index)) = (&mut data, self.index) {
                fields.insert("index".into(), index.into());
            }
            events.push(event(name, data));
        };
        // The engine announces no escalation that it also refuses.
        let is_announced = self.after_early_events && reply.refusal.is_none();
        if reply.outcome == Some(Outcome::Escalate) && !is_announced {
            add("escalate", escalation());
        }
        if reply.refusal.is_some() {
            let mut error = json!(body);
            if let Value::Object(fields) = &mut error {
                fields.insert("status".into(), reply.status().into());
            }
            add("error", error);
            return events;
        }
        for (name, result) in &reply.results {
            if let Some(answer) = &result.answer {
                add("answer", json!({"question": name, "answer": answer}));
            }
        }
        if let Body::Decision(reply) = &body {
            add("outcome", json!(reply));
        }
        add("usage", json!(reply.usage));
        add("done", json!(body));
        events
    }
}

fn escalation() -> Value {
    json!({"outcome": Outcome::Escalate})
}

fn event(name: &str, data: Value) -> Event {
    Event::default().event(name).data(data.to_string())
}

fn respond(events: impl Stream<Item = Event> + Send + 'static, ticket: Option<Ticket>) -> Response {
    let events = events.map(move |event| {
        // The stream counts against its tenant's budget until it ends.
        let _held = &ticket;
        Ok::<_, Infallible>(event)
    });
    let request_id = format!("req_{:016x}", fastrand::u64(..));
    ([(REQUEST_ID, request_id)], Sse::new(events)).into_response()
}

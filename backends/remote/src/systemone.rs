//! Asking a server that speaks Jev's wire.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use decigate_backend_api::{Ask, Authority, Reading, Readings, limits};
use decigate_policies::Backend;
use decigate_specs::{Question, Reason, jev};

use crate::call::Remote;

pub async fn ask(
    backend: &Backend,
    remote: &Remote,
    ask: &Ask<'_>,
    authority: &mut impl Authority,
) -> Readings {
    let deadline = Instant::now() + ask.time_left;
    let limits = &backend.limits;
    let mut readings = Readings::failed(ask, Reason::Unsupported);
    let mut suited = Vec::new();
    for (slot, asked) in readings.each.iter_mut().zip(ask.questions) {
        if limits::takes_question(asked.question, limits) {
            suited.push((slot, asked));
        }
    }
    // A reply counts all its questions' tokens together, which would hide one that filled the
    // window.
    let at_once = if limits.window_tokens.is_some() {
        1
    } else {
        limits.questions
    };
    for call in suited.chunks_mut(at_once) {
        let questions: Vec<_> = call
            .iter()
            .map(|(_, asked)| (asked.name, asked.question))
            .collect();
        let request = jev::request(&backend.model, ask.state, &questions);
        let read = |body| std::future::ready(read_reply(&body, &questions, backend));
        match remote.call(request.into(), deadline, authority, read).await {
            Ok(reply) => {
                let model: Arc<str> = reply.model.into();
                let maybe_cut = limits::maybe_cut(ask.state, reply.usage, limits);
                for ((slot, _), probabilities) in call.iter_mut().zip(reply.probabilities) {
                    **slot = Ok(Reading {
                        model: Some(model.clone()),
                        maybe_cut,
                        ..Reading::scores(probabilities)
                    });
                }
                readings.usage += reply.usage;
            }
            Err(reason) => {
                for (slot, _) in call {
                    **slot = Err(reason);
                }
            }
        }
    }
    readings
}

fn read_reply(
    body: &Bytes,
    questions: &[(&str, &Question)],
    backend: &Backend,
) -> Result<jev::Reply, Reason> {
    let reply = jev::read_reply(body, questions)?;
    limits::require_uncut(reply.usage, &backend.limits)?;
    Ok(reply)
}

//! The replies that this process is guarding. Each has a task of its own, so a caller who hangs up
//! or goes quiet cannot keep it from its record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use decigate_engine::stream::{Delta, Progress, Stream, StreamOutcome};
use decigate_engine::{ErrorType, Principal, Refusal, Reply};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::gateway::Gateway;
use crate::stream_table::{Answered, Name, Turn};

/// For each tenant. With `MAX_STREAM_BYTES` each, their text takes at most 64 MiB.
const MAX_OPEN: usize = 1024;
const DEFAULT_IDLE: Duration = Duration::from_secs(60);
/// Cleared text is on the record only once its stream ends, so none stays open for longer.
const MAX_AGE: Duration = Duration::from_secs(1800);
/// A delta is scanned again with each of the words that follow it.
const SCANS_OF_A_DELTA: usize = 32;

/// Where a delta goes.
enum Place {
    Open(mpsc::Sender<Turn>),
    Ended(Box<Answered>),
    Nowhere(Refusal),
}

impl Gateway {
    /// Takes the next piece of a reply, and says how much of the reply may be shown. `surface` is
    /// as for a [`Submission`](decigate_engine::Submission).
    pub async fn guard(
        self: &Arc<Self>,
        principal: Principal,
        surface: &'static str,
        delta: Delta,
    ) -> Progress {
        let id = match delta.checked_id() {
            Ok(Some(id)) => Ok(id.to_owned()),
            Ok(None) => Ok(format!("{:032x}", fastrand::u128(..))),
            Err(refusal) => Err(refusal),
        };
        let shown = id.clone().ok();
        let delivering = self.clone().deliver(principal, surface, id, delta);
        let progress = self.tasks.spawn(delivering).await;
        let mut progress = progress.unwrap_or_else(|_| Progress::ended(Reply::lost(), 0));
        progress.id = shown;
        progress
    }

    async fn deliver(
        self: Arc<Self>,
        principal: Principal,
        surface: &'static str,
        id: Result<String, Refusal>,
        delta: Delta,
    ) -> Progress {
        let mut alone = Stream::new(principal.clone(), surface, &delta);
        let refusal = loop {
            let place = match &id {
                Ok(id) => self.place(&principal, surface, id, &delta),
                Err(refusal) => Place::Nowhere(refusal.clone()),
            };
            let turns = match place {
                Place::Open(turns) => turns,
                Place::Nowhere(refusal) => break refusal,
                Place::Ended(last) => {
                    let is_tripped = || alone.is_tripped_by(&self.engine, &delta.text);
                    let asking = async { last.also_answers(&delta, is_tripped) };
                    let size = delta.text.len();
                    if self.lanes.run(principal.tenant(), size, asking).await {
                        return last.progress;
                    }
                    let message = "the stream with this `id` has ended; give each reply a new one";
                    break Refusal::new(ErrorType::Conflict, message);
                }
            };
            let (answer, answered) = oneshot::channel();
            let turn = Turn {
                principal: principal.clone(),
                delta: delta.clone(),
                answer,
            };
            // Either fails if the stream has just ended, and then the table says how.
            if turns.send(turn).await.is_ok()
                && let Ok(progress) = answered.await
            {
                return progress;
            }
        };
        let started = Instant::now();
        let refusing = Box::pin(alone.refuse(&self.engine, &delta.text, refusal));
        let reply = self
            .lanes
            .run(principal.tenant(), delta.text.len(), refusing)
            .await;
        self.announce(principal.tenant(), &reply, started);
        alone.progress(Some(reply))
    }

    /// Finds a delta's stream, or opens it.
    fn place(
        self: &Arc<Self>,
        principal: &Principal,
        surface: &'static str,
        id: &str,
        delta: &Delta,
    ) -> Place {
        let name = (principal.actor().to_owned(), id.to_owned());
        let table = self.streams.of(principal.tenant());
        let mut table = table.lock();
        if let Some(last) = table.ended.get(&name) {
            return Place::Ended(Box::new(last.clone()));
        }
        // A stream whose task has died is lost.
        if table.open.get(&name).is_some_and(mpsc::Sender::is_closed) {
            table.open.remove(&name);
        }
        if let Some(turns) = table.open.get(&name) {
            return Place::Open(turns.clone());
        }
        if delta.seq != 0 {
            let message = "this gateway has no such stream; send all of a stream's deltas to one \
                           process, or start again with a new `id`";
            return Place::Nowhere(Refusal::new(ErrorType::NotFound, message));
        }
        if self.streams.stopping.is_cancelled() {
            return Place::Nowhere(stopping());
        }
        if table.open.len() >= MAX_OPEN {
            let message = format!("this tenant has {MAX_OPEN} streams open; try again shortly");
            return Place::Nowhere(Refusal::new(ErrorType::Overloaded, message));
        }
        let (turns, waiting) = mpsc::channel(1);
        table.open.insert(name.clone(), turns.clone());
        let stream = Stream::new(principal.clone(), surface, delta);
        let tenant = principal.tenant().to_owned();
        self.tasks
            .spawn(self.clone().attend(tenant, name, stream, waiting));
        Place::Open(turns)
    }

    /// Runs one stream to its end.
    async fn attend(
        self: Arc<Self>,
        tenant: String,
        name: Name,
        mut stream: Stream,
        mut waiting: mpsc::Receiver<Turn>,
    ) {
        let opened = Instant::now();
        let idle = self.deployment.settings.stream_idle_seconds;
        let idle = idle.map_or(DEFAULT_IDLE, |seconds| {
            Duration::from_secs(seconds.get().into())
        });
        let mut last: Option<Answered> = None;
        loop {
            let patience = idle.min(MAX_AGE.saturating_sub(opened.elapsed()));
            let turn = tokio::select! {
                biased;
                () = self.streams.stopping.cancelled() => None,
                () = sleep(patience), if last.is_some() => None,
                turn = waiting.recv() => turn,
            };
            let fingerprint = turn.as_ref().map(|turn| turn.delta.fingerprint());
            let answered = match last.take() {
                Some(last) if Some(last.fingerprint) == fingerprint => last,
                _ => Answered {
                    fingerprint: fingerprint.unwrap_or_default(),
                    progress: self.step(&tenant, &mut stream, turn.as_ref()).await,
                },
            };
            let has_ended = answered.progress.outcome != StreamOutcome::Open;
            if has_ended {
                let table = self.streams.of(&tenant);
                let mut table = table.lock();
                table.open.remove(&name);
                // A stream that a retry may yet open leaves its id free.
                if !answered.may_be_retried(turn.as_ref()) {
                    table.ended.insert(name.clone(), answered.clone());
                }
            }
            if let Some(turn) = turn {
                drop(turn.answer.send(answered.progress.clone()));
            }
            if has_ended {
                return;
            }
            last = Some(answered);
        }
    }

    /// Gives a stream its next delta, or ends it if there is none.
    async fn step(&self, tenant: &str, stream: &mut Stream, turn: Option<&Turn>) -> Progress {
        let started = Instant::now();
        let text = turn.map_or("", |turn| &turn.delta.text);
        let goes_on = turn.is_some_and(|turn| !turn.delta.done && !turn.delta.abandon);
        let read_again = if goes_on {
            stream.backlog()
        } else {
            stream.size()
        };
        let weight = read_again + text.len() * SCANS_OF_A_DELTA;
        let engine = &self.engine;
        let work = Box::pin(async {
            let Some(turn) = turn else {
                if self.streams.stopping.is_cancelled() {
                    return Some(stream.refuse(engine, "", stopping()).await);
                }
                return Some(stream.end(engine).await);
            };
            stream.continue_as(turn.principal.clone());
            // Nothing is cleared that could not then be recorded.
            if !self.log.is_healthy() && !turn.delta.done {
                return Some(stream.refuse(engine, text, Refusal::audit_failed()).await);
            }
            stream.take(engine, &turn.delta).await
        });
        let ended = self.lanes.run(tenant, weight, work).await;
        if let Some(reply) = &ended {
            self.announce(tenant, reply, started);
        }
        stream.progress(ended)
    }
}

fn stopping() -> Refusal {
    let message = "this gateway is stopping; start the stream again on another";
    Refusal::new(ErrorType::Overloaded, message)
}

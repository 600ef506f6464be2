//! Several decisions at once, each with its own checks and record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use decigate_engine::{ErrorType, Principal, Refusal, Reply, Submission, Task};
use futures::channel::mpsc;
use futures::{Stream, StreamExt, stream};

use crate::gateway::Gateway;
use crate::listener::Listening;
use crate::weight::Weight;

/// Items that have not started by now are scanned and refused, so that a slow backend cannot hold
/// back an escalation.
const START_WITHIN: Duration = Duration::from_secs(15);
/// Items whose answers would take the reply past this are scanned and refused.
const MAX_REPLY: usize = 16 << 20;
/// Many small items share their commits. Many large ones would only miss their deadlines together.
const BYTES_AT_ONCE: usize = 128 << 10;

pub struct Batch {
    tasks: Vec<Task>,
    /// Of all the items together.
    pub weight: Weight,
    at_once: usize,
}

impl Batch {
    pub fn new(gateway: &Gateway, items: Vec<Task>) -> Self {
        let snapshot = gateway.snapshot();
        let mut tasks = Vec::with_capacity(items.len());
        let mut all = Weight::default();
        let mut heaviest = 1;
        for task in items {
            let weight = Weight::of(&task, &snapshot.rules);
            heaviest = heaviest.max(weight.total());
            all.content += weight.content;
            if tasks.is_empty() || all.reply + weight.reply <= MAX_REPLY {
                all.reply += weight.reply;
                tasks.push(task);
            } else {
                let message = format!(
                    "a batch's answers may take {} MiB; send this item in another",
                    MAX_REPLY >> 20
                );
                tasks.push(task.turned_away(Refusal::new(ErrorType::TooLarge, message)));
            }
        }
        Self {
            tasks,
            weight: all,
            at_once: (BYTES_AT_ONCE / heaviest).clamp(2, 64),
        }
    }

    /// Each reply with its item's index, as it is committed. A caller who hangs up leaves no item
    /// unscanned.
    pub fn decide(
        self,
        gateway: &Arc<Gateway>,
        principal: Principal,
        surface: &'static str,
        listening: Listening,
    ) -> impl Stream<Item = (usize, Reply)> + use<> {
        let (sender, replies) = mpsc::unbounded();
        let started = Instant::now();
        let shared = gateway.clone();
        let decide = move |(index, mut task): (usize, Task)| {
            if started.elapsed() > START_WITHIN {
                let message = "the batch ran out of time; send this item again";
                task = task.turned_away(Refusal::new(ErrorType::Overloaded, message));
            }
            let submission = Submission {
                principal: principal.clone(),
                surface,
                task,
            };
            let gateway = shared.clone();
            let listening = listening.clone();
            let sender = sender.clone();
            async move {
                let reply = gateway.decide_while(submission, listening).await;
                drop(sender.unbounded_send((index, reply)));
            }
        };
        let items = stream::iter(self.tasks.into_iter().enumerate());
        gateway
            .tasks
            .spawn(items.for_each_concurrent(self.at_once, decide));
        replies
    }
}

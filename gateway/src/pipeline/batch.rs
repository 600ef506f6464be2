//! Several decisions at once, each with its own checks and record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use decigate_specs::json::footprint;
use futures::channel::mpsc;
use futures::{Stream, StreamExt, stream};

use super::{ErrorType, Refusal, Reply, Submission};
use crate::Gateway;

/// Items that have not started by now are scanned and refused, so that a slow backend cannot hold back an escalation.
const START_WITHIN: Duration = Duration::from_secs(15);

impl Gateway {
    /// Each reply with its item's index, as it is committed. A caller who hangs up leaves no item unscanned.
    pub fn decide_all(
        self: &Arc<Self>,
        submissions: Vec<Submission>,
    ) -> impl Stream<Item = (usize, Reply)> + use<> {
        // Many small items share their commits. Many long documents would only miss their deadlines together.
        let largest = submissions
            .iter()
            .map(|submission| footprint(submission.body.get("state").into_iter()))
            .max();
        let at_once = ((64 << 10) / largest.unwrap_or(0).max(1)).clamp(2, 64);
        let gateway = self.clone();
        let started = Instant::now();
        let (sender, replies) = mpsc::unbounded();
        let decide = move |(index, mut submission): (usize, Submission)| {
            let gateway = gateway.clone();
            let sender = sender.clone();
            if started.elapsed() > START_WITHIN {
                submission.unreadable = Some(Refusal::new(
                    ErrorType::Overloaded,
                    "the batch ran out of time; send this item again",
                ));
            }
            async move { drop(sender.unbounded_send((index, gateway.decide(submission).await))) }
        };
        self.tasks.spawn(
            stream::iter(submissions.into_iter().enumerate()).for_each_concurrent(at_once, decide),
        );
        replies
    }
}

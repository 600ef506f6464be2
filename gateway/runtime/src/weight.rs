//! How much a task asks of the gateway, known before any of it is done.

use decigate_engine::Task;
use decigate_engine::bundle::Rules;
use decigate_specs::json::footprint;
use decigate_specs::{Spec, SpecQuestion};

/// A result's fixed fields, and a probability with its punctuation.
const BYTES_FOR_A_RESULT: usize = 256;
const BYTES_FOR_A_PROBABILITY: usize = 12;

#[derive(Clone, Copy, Default)]
pub struct Weight {
    /// Roughly the bytes that its content takes in memory.
    pub content: usize,
    /// Roughly the bytes of its reply, if every question is answered.
    pub reply: usize,
}

impl Weight {
    pub fn of(task: &Task, rules: &Rules) -> Self {
        let (content, spec) = match task {
            Task::TurnedAway(task, _) => {
                return Self {
                    reply: 0,
                    ..Self::of(task, rules)
                };
            }
            Task::Malformed(malformed) => {
                let salvaged: usize = malformed.salvaged.iter().map(String::len).sum();
                (salvaged + footprint([&malformed.body].into_iter()), None)
            }
            _ => {
                let signed = task.spec_id().and_then(|id| rules.book.specs.get(id));
                (task.footprint(), signed.or(task.inline_questions()))
            }
        };
        Self {
            content,
            reply: spec.map_or(0, |spec| reply_bytes(spec)),
        }
    }

    pub fn total(self) -> usize {
        self.content + self.reply
    }
}

fn reply_bytes(spec: &Spec) -> usize {
    let result_bytes = |entry: &SpecQuestion| {
        let classes = entry
            .question
            .classes()
            .map(|class| class.len() + BYTES_FOR_A_PROBABILITY);
        BYTES_FOR_A_RESULT + classes.sum::<usize>()
    };
    spec.questions.values().map(result_bytes).sum()
}

//! Runs decisions through the engine, on the fakes of its tests, so that their instructions can be
//! counted. Usage: `decisions relay|tripwire|email COUNT`, with texts on standard input.
#![expect(
    dead_code,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used,
    reason = "the rig is written for tests"
)]

#[path = "../src/tests"]
mod rig {
    pub mod bundle;
    pub mod fakes;
}

use decigate_engine::*;
use decigate_specs::Outcome;

use crate::rig::bundle::{CRISIS, Rig};

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let kind = arguments[1].as_str();
    let count = arguments[2].parse().unwrap();
    let texts: Vec<_> = std::io::stdin().lines().map(Result::unwrap).collect();
    let rig = Rig::new();
    // All of its traffic is screened.
    let clinical = rig.principal("ward", "internal");
    for text in texts.iter().cycle().take(count) {
        let reply = match kind {
            "relay" => rig.decide("local-first", text.as_str()),
            "tripwire" => rig.decide("local-first", format!("{text}. {CRISIS}")),
            "email" => rig.submit(
                &clinical,
                Task::Decide(DecideRequest::new("email", email(text))),
            ),
            _ => panic!("the kind is relay, tripwire or email"),
        };
        assert!(reply.refusal.is_none());
        assert!(kind != "tripwire" || reply.outcome == Some(Outcome::Escalate));
    }
}

fn email(text: &str) -> String {
    format!(
        "From: a@example.org\nSubject: A question\n\nHello,\n\n{text}\n\nMany thanks\n\n\
         On Monday, Support wrote:\n> We have your message, and will answer within a day.\n"
    )
}

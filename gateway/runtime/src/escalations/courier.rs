//! What is remembered of one tenant's notices to one contact, between attempts.

use tokio::sync::Mutex;

use super::schedule::{Failures, Tried};

pub(super) struct Courier {
    pub contact: String,
    /// Held for the length of an attempt.
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    pub tried: Tried,
    /// Failures to read the contact's secret or certificates, without which nothing can be sent.
    pub unprepared: Failures,
    /// The escalation that another process was last found to have made a notice of.
    pub yielded: Option<String>,
}

impl Courier {
    pub fn new(contact: &str) -> Self {
        Self {
            contact: contact.into(),
            state: Mutex::default(),
        }
    }
}

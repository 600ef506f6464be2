//! What a contact is owed at a given moment. It reads a ledger, and no clock.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use decigate_chain::escalation::Notice;
use decigate_policies::Contact;
use jiff::{SignedDuration, Timestamp};

use super::ledger::{Entry, Ledger};

/// Keeps a webhook's body under the 100 kB that common web frameworks accept.
const MAX_PER_NOTICE: usize = 200;
/// How long the process that made a notice has it to itself. One attempt takes less.
const TAKE_OVER_AFTER: SignedDuration = SignedDuration::from_secs(12);
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(1);
const LONGEST_RETRY: SignedDuration = SignedDuration::from_secs(20);
/// The pause between new notices to a contact that is failing altogether.
const FIRST_OUTAGE_PAUSE: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_OUTAGE_PAUSE: SignedDuration = SignedDuration::from_mins(15);

/// One courier's question.
pub(super) struct Asking<'a> {
    pub name: &'a str,
    pub contact: &'a Contact,
    pub now: Timestamp,
    pub tried: &'a Tried,
    /// The process is ending, and cannot wait for a burst to gather.
    pub is_hurried: bool,
}

/// How one courier's attempts have gone. Each notice has a wait of its own, so that one which the
/// receiver always rejects holds up no other.
#[derive(Default)]
pub(super) struct Tried {
    /// By the notice's id.
    failures: HashMap<String, Failures>,
    last_failure: Option<Timestamp>,
    /// The notices that first failed after the last delivery. One that was failing before it shows
    /// no outage.
    failed_in_a_row: HashSet<String>,
    /// The last attempt was a notice's first.
    pub last_was_new: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Failures {
    count: u32,
    last: Timestamp,
}

#[derive(Debug)]
pub(super) enum Due {
    /// A notice that has not arrived, and when it was made.
    Again(Timestamp, Notice),
    /// The keys of escalations that need a notice, gravest first.
    New(Vec<String>),
    /// Nothing before this time, unless the ledger changes.
    Later(Timestamp),
}

impl Tried {
    pub fn note_failure(&mut self, notice: &str, now: Timestamp) {
        if !self.failures.contains_key(notice) {
            self.failed_in_a_row.insert(notice.into());
        }
        self.failures.entry(notice.into()).or_default().add(now);
        self.last_failure = Some(now);
    }

    pub fn note_delivery(&mut self) {
        self.failed_in_a_row.clear();
    }

    pub fn forget_delivered(&mut self, ledger: &Ledger) {
        let is_waiting = |notice: &String| ledger.undelivered.contains_key(notice);
        // Another process may have got through.
        if !self.failed_in_a_row.iter().all(is_waiting) {
            self.note_delivery();
        }
        self.failures.retain(|notice, _| is_waiting(notice));
    }
}

impl Failures {
    pub fn add(&mut self, now: Timestamp) {
        self.count = self.count.saturating_add(1);
        self.last = now;
    }

    /// The wait doubles with each failure.
    pub fn retry_at(self, now: Timestamp) -> Timestamp {
        // The clock has been put right since, and the wait must not last until it comes round.
        if self.count == 0 || self.last > now {
            return now;
        }
        let wait = FIRST_RETRY.saturating_mul(2_i32.saturating_pow(self.count - 1));
        after(self.last, wait.min(LONGEST_RETRY))
    }
}

impl Ledger {
    /// New notices and repeats take turns, so that neither kind can starve the other.
    pub fn due(&self, asking: &Asking<'_>) -> Due {
        let is_repeats_turn = asking.tried.last_was_new && !asking.is_hurried;
        match (self.new_notice(asking), self.repeat(asking)) {
            (Due::Later(one), Due::Later(other)) => Due::Later(one.min(other)),
            (Due::Later(_), repeat) => repeat,
            (_, repeat @ Due::Again(..)) if is_repeats_turn => repeat,
            (new, _) => new,
        }
    }

    /// The undelivered notice whose turn came first.
    fn repeat(&self, asking: &Asking<'_>) -> Due {
        let Asking { tried, now, .. } = *asking;
        let turn = |at: Timestamp, notice: &Notice| match tried.failures.get(&notice.notice) {
            Some(failures) => failures.retry_at(now),
            None => after(at, TAKE_OVER_AFTER),
        };
        let waiting = self.waiting_notices(asking.name, asking.contact);
        let Some((at, notice)) = waiting.min_by_key(|(at, notice)| turn(*at, notice)) else {
            return Due::Later(Timestamp::MAX);
        };
        let mut due_at = turn(*at, notice);
        // A receiver that is down gets one repeat a second, however many notices wait for it.
        if let Some(last) = tried.last_failure {
            due_at = due_at.max(Failures { count: 1, last }.retry_at(now));
        }
        if due_at > now {
            return Due::Later(due_at);
        }
        Due::Again(*at, notice.clone())
    }

    fn new_notice(&self, asking: &Asking<'_>) -> Due {
        if let Some(last) = self.last_notice.get(asking.name) {
            let pause = asking.contact.pause().max(self.outage_pause(asking));
            let pause_ends = after(*last, pause);
            if pause_ends > asking.now && !asking.is_hurried {
                return Due::Later(pause_ends);
            }
        }
        let mut next = Timestamp::MAX;
        let mut owed = Vec::new();
        for (key, entry) in &self.entries {
            if !self.needs(entry, asking.contact) || self.has_notice(key, asking.name) {
                continue;
            }
            let raised = &entry.raised;
            let due_at = after(self.waiting_since(key, entry), asking.contact.delay());
            // A device's clock may run ahead, and must not hold up the first contact.
            if asking.contact.is_first() || due_at <= asking.now {
                owed.push((raised.concern.severity, raised.raised_at, key));
            } else {
                next = next.min(due_at);
            }
        }
        if owed.is_empty() {
            return Due::Later(next);
        }
        // Newest first, so that a backlog never stands before what has just happened.
        owed.sort_unstable_by_key(|rank| Reverse(*rank));
        let keys = owed.into_iter().map(|(_, _, key)| key.clone());
        Due::New(keys.take(MAX_PER_NOTICE).collect())
    }

    /// One notice that fails may be at fault itself. From the second in a row the contact is taken
    /// to be down, and the pause doubles with each, so that it comes back to few notices.
    fn outage_pause(&self, asking: &Asking<'_>) -> SignedDuration {
        let in_a_row = &asking.tried.failed_in_a_row;
        // Only those that are still repeated count, since it takes a repeat to end the pause.
        let waiting = self.waiting_notices(asking.name, asking.contact);
        let failing = waiting.filter(|(_, notice)| in_a_row.contains(&notice.notice));
        let count = u32::try_from(failing.count()).unwrap_or(u32::MAX);
        let Some(doublings) = count.checked_sub(2) else {
            return SignedDuration::ZERO;
        };
        let pause = FIRST_OUTAGE_PAUSE.saturating_mul(2_i32.saturating_pow(doublings));
        pause.min(LONGEST_OUTAGE_PAUSE)
    }

    /// The contact's notices that have not arrived and still matter.
    pub fn waiting_notices<'a>(
        &'a self,
        name: &'a str,
        contact: &'a Contact,
    ) -> impl Iterator<Item = &'a (Timestamp, Notice)> {
        self.undelivered.values().filter(move |(_, notice)| {
            notice.contact == name && self.still_matters(notice, contact)
        })
    }

    /// A notice whose escalations have not all been read yet is left alone, since sending part of
    /// it would count as sending all.
    fn still_matters(&self, notice: &Notice, contact: &Contact) -> bool {
        let mut is_needed = false;
        for key in &notice.escalations {
            match self.entries.get(key) {
                Some(entry) => is_needed |= self.needs(entry, contact),
                None if self.forgotten.contains(key) => {}
                None => return false,
            }
        }
        is_needed
    }

    /// A first contact hears of all that is open, and a later one of what nobody has taken up.
    fn needs(&self, entry: &Entry, contact: &Contact) -> bool {
        let answers = self.answers(entry);
        entry.raised.announce
            && answers.resolved.is_none()
            && (contact.is_first() || answers.acknowledged.is_none())
    }
}

fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests;

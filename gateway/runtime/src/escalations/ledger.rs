//! One tenant's escalations, notices and answers. Records may come in any order, or twice.

use std::collections::{BTreeMap, HashMap, HashSet};

use decigate_chain::escalation::{Answer, Carried, Notice, Raised};
use decigate_chain::record::{Decision, Event, Record};
use decigate_engine::bundle::Rules;
use decigate_engine::concern;
use jiff::{SignedDuration, Timestamp};

use super::forgotten::Forgotten;

/// Unanswered escalations that are kept in memory. A flood must not use it all up.
pub(super) const MAX_UNANSWERED: usize = 100_000;
/// Resolved escalations that are kept in memory. Older ones are read from the store when asked for.
const RESOLVED_KEPT: usize = 10_000;

/// An escalation's *key* is the id by which notices know it: its provisional id if it has one, and
/// otherwise its decision's.
#[derive(Default)]
pub(super) struct Ledger {
    /// By key.
    pub entries: HashMap<String, Entry>,
    /// The key of each decision whose key is not its id.
    provisional: HashMap<String, String>,
    /// By decision.
    answers: HashMap<String, Answers>,
    /// By key: each contact that a notice has been made for, and whether it arrived.
    told: HashMap<String, BTreeMap<String, bool>>,
    /// By key: when its first notice was made.
    first_notice: HashMap<String, Timestamp>,
    /// By the notice's id, with the time at which it was made.
    pub undelivered: HashMap<String, (Timestamp, Notice)>,
    delivered: HashSet<String>,
    /// By contact.
    pub last_notice: HashMap<String, Timestamp>,
    /// The oldest unanswered escalations, which were dropped to stay within the limit.
    pub unlisted: u64,
    pub forgotten: Forgotten,
    /// Records that were taken since resolved escalations were last looked through.
    taken_lately: usize,
}

pub(super) struct Entry {
    /// Absent until it has joined the chain.
    pub decision: Option<String>,
    pub raised: Raised,
}

#[derive(Default)]
pub(super) struct Answers {
    pub acknowledged: Option<Answer>,
    pub resolved: Option<Answer>,
}

impl Ledger {
    /// `rules` give a category and a severity to a decision that was recorded with none.
    pub fn take(&mut self, record: Record, rules: &Rules) {
        let answer = |actor, disposition| Answer {
            actor,
            at: record.at,
            record: record.id.clone(),
            disposition,
        };
        match record.event {
            Event::Decision(decision) => {
                if let Some(raised) = raised(&decision, record.at, rules) {
                    self.add(Some(record.id), raised);
                }
            }
            Event::EscalationAcknowledged { actor, decision } => {
                let answers = self.answers.entry(decision).or_default();
                answers.acknowledged.get_or_insert(answer(actor, None));
            }
            Event::EscalationResolved {
                actor,
                decision,
                disposition,
            } => {
                let answers = self.answers.entry(decision).or_default();
                answers
                    .resolved
                    .get_or_insert(answer(actor, Some(disposition)));
            }
            Event::EscalationCarried(carried) => self.take_carried(*carried),
            event => self.take_notice_event(record.at, event),
        }
    }

    /// As [`Self::take`], for a ledger that lasts, and so cannot keep all that is resolved.
    pub fn take_and_trim(&mut self, record: Record, rules: &Rules) {
        self.take(record, rules);
        self.taken_lately += 1;
        if self.taken_lately >= RESOLVED_KEPT {
            self.taken_lately = 0;
            self.forget_resolved(RESOLVED_KEPT);
        }
    }

    /// As [`Self::take`], for a record that was archived, or dropped to stay within the limit.
    /// Without its answers it would be open again.
    pub fn take_back(&mut self, record: Record, answers: Vec<Record>, rules: &Rules) {
        let id = record.id.clone();
        if matches!(record.event, Event::Decision(_)) && self.entry(&id).is_none() {
            // Answers that only the store knows of are from an archive, and not from a flood.
            let was_unlisted = answers.is_empty() || self.answers.contains_key(&id);
            for answer in answers {
                self.take(answer, rules);
            }
            self.take(record, rules);
            if was_unlisted && self.entry(&id).is_some() {
                self.unlisted = self.unlisted.saturating_sub(1);
            }
        }
    }

    /// A decision that waits in the outbox.
    pub fn take_unrecorded(&mut self, decision: &Decision, rules: &Rules) {
        if let Some(at) = decision.delivered_unaudited
            && let Some(raised) = raised(decision, at, rules)
        {
            self.add(None, raised);
        }
    }

    /// A notice or its delivery, recorded or not.
    pub fn take_notice_event(&mut self, at: Timestamp, event: Event) {
        match event {
            Event::Notice(notice) => {
                let last = self.last_notice.entry(notice.contact.clone()).or_insert(at);
                *last = at.max(*last);
                for key in &notice.escalations {
                    let first = self.first_notice.entry(key.clone()).or_insert(at);
                    *first = at.min(*first);
                }
                let has_arrived = self.delivered.contains(&notice.notice);
                self.mark_told(&notice, has_arrived);
                if !has_arrived {
                    let id = notice.notice.clone();
                    self.undelivered.entry(id).or_insert((at, notice));
                }
            }
            Event::NoticeDelivered { notice: id } => {
                if let Some((_, notice)) = self.undelivered.remove(&id) {
                    self.mark_told(&notice, true);
                }
                self.delivered.insert(id);
            }
            _ => {}
        }
    }

    /// The key and the entry for a decision's id or a provisional one.
    pub fn entry(&self, id: &str) -> Option<(&String, &Entry)> {
        let key = self.provisional.get(id).map_or(id, String::as_str);
        self.entries.get_key_value(key)
    }

    pub fn answers(&self, entry: &Entry) -> &Answers {
        let found = entry.decision.as_ref().and_then(|id| self.answers.get(id));
        found.unwrap_or(&Answers {
            acknowledged: None,
            resolved: None,
        })
    }

    /// When it was raised. A device's clock may run ahead, so it is no later than its first notice.
    pub fn waiting_since(&self, key: &str, entry: &Entry) -> Timestamp {
        let first_notice = self.first_notice.get(key).unwrap_or(&Timestamp::MAX);
        entry.raised.raised_at.min(*first_notice)
    }

    /// How long it waited for its first answer, or has waited so far.
    pub fn wait(&self, key: &str, entry: &Entry, now: Timestamp) -> SignedDuration {
        let until = self.answers(entry).first().unwrap_or(now);
        let wait = until.duration_since(self.waiting_since(key, entry));
        wait.max(SignedDuration::ZERO)
    }

    pub fn has_notice(&self, key: &str, contact: &str) -> bool {
        let told = self.told.get(key);
        told.is_some_and(|told| told.contains_key(contact))
    }

    /// The contacts that have accepted a notice of it.
    pub fn notified(&self, key: &str) -> Vec<String> {
        let told = self.told.get(key).into_iter().flatten();
        let reached = told.filter(|(_, has_arrived)| **has_arrived);
        reached.map(|(contact, _)| contact.clone()).collect()
    }

    fn take_carried(&mut self, carried: Carried) {
        let Carried {
            decision,
            escalation,
            acknowledged,
            notified,
        } = carried;
        if let Some(answer) = acknowledged {
            let answers = self.answers.entry(decision.clone()).or_default();
            answers.acknowledged.get_or_insert(answer);
        }
        let provisional_id = escalation.concern.provisional_id.as_ref();
        let key = provisional_id.unwrap_or(&decision).clone();
        let told = self.told.entry(key).or_default();
        told.extend(notified.into_iter().map(|contact| (contact, true)));
        self.add(Some(decision), escalation);
    }

    pub fn add(&mut self, decision: Option<String>, raised: Raised) {
        let Some(key) = raised.concern.provisional_id.clone().or(decision.clone()) else {
            return;
        };
        if self.forgotten.contains(&key) {
            return;
        }
        let unrecorded = Entry {
            decision: None,
            raised,
        };
        let entry = self.entries.entry(key.clone()).or_insert(unrecorded);
        if let Some(decision) = decision {
            entry.decision = Some(decision.clone());
            if decision != key {
                self.provisional.insert(decision, key);
            }
        }
        if self.entries.len() > MAX_UNANSWERED + self.answers.len() {
            self.drop_oldest();
        }
    }

    /// Keeps only the `kept` resolved escalations that were resolved last.
    fn forget_resolved(&mut self, kept: usize) {
        let mut resolved = Vec::new();
        for (key, entry) in &self.entries {
            if let Some(answer) = &self.answers(entry).resolved {
                resolved.push((answer.at, key.clone()));
            }
        }
        resolved.sort_unstable();
        resolved.truncate(resolved.len().saturating_sub(kept));
        for (at, key) in resolved {
            self.forget(&key, at);
        }
        self.undelivered.retain(|_, (_, notice)| {
            let mut keys = notice.escalations.iter();
            !keys.all(|key| self.forgotten.contains(key))
        });
    }

    fn forget(&mut self, key: &str, resolved_at: Timestamp) {
        let Some(entry) = self.entries.remove(key) else {
            return;
        };
        if entry.raised.announce {
            let wait = self.wait(key, &entry, resolved_at);
            self.forgotten.seconds_to_answer.push(wait.as_secs_f64());
        }
        if let Some(decision) = &entry.decision {
            self.provisional.remove(decision);
            self.answers.remove(decision);
            self.forgotten.insert(decision);
        }
        self.told.remove(key);
        self.first_notice.remove(key);
        self.forgotten.insert(key);
        self.forgotten.count += 1;
        self.forgotten.through = self.forgotten.through.max(Some(resolved_at));
    }

    /// A tenth at a time, so that the cost of finding them is shared.
    fn drop_oldest(&mut self) {
        let mut unanswered = Vec::new();
        for (key, entry) in &self.entries {
            if self.answers(entry).first().is_none() {
                unanswered.push((entry.raised.raised_at, key.clone()));
            }
        }
        unanswered.sort_unstable();
        for (_, key) in unanswered.into_iter().take(MAX_UNANSWERED / 10) {
            if let Some(decision) = self.entries.remove(&key).and_then(|entry| entry.decision) {
                self.provisional.remove(&decision);
            }
            self.told.remove(&key);
            self.first_notice.remove(&key);
            self.unlisted += 1;
        }
        // A notice that lists one of them can no longer be written. The rest get a new one.
        let is_broken = |notice: &Notice| {
            let mut keys = notice.escalations.iter();
            keys.any(|key| !self.told.contains_key(key))
        };
        let broken = self
            .undelivered
            .extract_if(|_, (_, notice)| is_broken(notice));
        for (_, (_, notice)) in broken.collect::<Vec<_>>() {
            for key in &notice.escalations {
                if let Some(told) = self.told.get_mut(key) {
                    told.remove(&notice.contact);
                }
            }
        }
    }

    fn mark_told(&mut self, notice: &Notice, has_arrived: bool) {
        for key in &notice.escalations {
            let told = self.told.entry(key.clone()).or_default();
            *told.entry(notice.contact.clone()).or_default() |= has_arrived;
        }
    }
}

impl Answers {
    /// When a person first took it up, by either answer.
    pub fn first(&self) -> Option<Timestamp> {
        let both = self.acknowledged.iter().chain(&self.resolved);
        both.map(|answer| answer.at).min()
    }
}

/// `None` if the decision did not escalate.
fn raised(decision: &Decision, recorded_at: Timestamp, rules: &Rules) -> Option<Raised> {
    let concern = match &decision.escalation {
        Some(concern) => concern.clone(),
        None => concern::of(rules, decision)?,
    };
    Some(Raised {
        raised_at: decision.delivered_unaudited.unwrap_or(recorded_at),
        spec: decision.context.spec.clone(),
        caller: decision.context.caller.clone(),
        surface: decision.context.surface.clone(),
        concern,
        announce: decision.escalation.is_some(),
    })
}

#[cfg(test)]
mod tests;

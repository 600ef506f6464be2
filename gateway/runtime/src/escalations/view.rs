//! Escalations as a person or a program sees them.

use std::cmp::Reverse;

use decigate_chain::escalation::{Answer, Severity};
use decigate_policies::Site;
use decigate_specs::named_enum;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ledger::{Answers, Entry, Ledger};

named_enum! {
    #[schemars(rename = "EscalationStatus")]
    Status {
        Open = "open",
        Acknowledged = "acknowledged",
        Resolved = "resolved",
    }
}

named_enum! {
    /// Which escalations to list.
    #[derive(Default)]
    #[schemars(inline)]
    Selection {
        /// All that are not resolved.
        #[default]
        Open = "open",
        Unacknowledged = "unacknowledged",
        Acknowledged = "acknowledged",
        Resolved = "resolved",
        All = "all",
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Escalation {
    /// The decision's id, or the provisional one until it has been recorded.
    pub id: String,
    pub tenant: String,
    pub status: Status,
    pub raised_at: Timestamp,
    pub spec: Option<String>,
    pub category: String,
    pub severity: Severity,
    pub caller: String,
    pub surface: String,
    /// Set if it was raised while the audit store was down.
    pub provisional_id: Option<String>,
    /// Where the host shows the text.
    pub host_link: Option<String>,
    /// The contacts that have accepted a notice of it.
    pub notified: Vec<String>,
    pub acknowledged: Option<Answer>,
    pub resolved: Option<Answer>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    /// Those that are not resolved by severity and then age, and after them the rest, newest first.
    pub escalations: Vec<Escalation>,
    /// On all pages.
    pub total: usize,
    /// Pass it as `offset` for the next page. Null on the last.
    pub next: Option<usize>,
    /// The oldest unanswered escalations, past the 100,000 that are listed and counted.
    pub unlisted: u64,
}

/// The order of a queue.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Waiting(Reverse<Severity>, Timestamp),
    Resolved(Reverse<Timestamp>),
}

impl Ledger {
    pub fn list(
        &self,
        tenant: &str,
        site: &Site,
        selection: Selection,
        offset: usize,
        limit: usize,
    ) -> Listing {
        let mut chosen = Vec::new();
        for (key, entry) in &self.entries {
            let answers = self.answers(entry);
            if !selection.includes(answers.status()) {
                continue;
            }
            let raised = &entry.raised;
            let place = match &answers.resolved {
                Some(resolved) => Place::Resolved(Reverse(resolved.at)),
                None => Place::Waiting(Reverse(raised.concern.severity), raised.raised_at),
            };
            chosen.push((place, key));
        }
        chosen.sort_unstable();
        let page = chosen.iter().skip(offset).take(limit);
        let end = offset.saturating_add(limit);
        let mut total = chosen.len();
        if selection.includes(Status::Resolved) {
            total += self.forgotten.count;
        }
        Listing {
            escalations: page
                .filter_map(|(_, key)| self.find(tenant, site, key))
                .collect(),
            total,
            next: (end < total).then_some(end),
            unlisted: self.unlisted,
        }
    }

    /// Whether the first `count` of a listing are all in memory.
    pub fn holds_first(&self, count: usize, selection: Selection) -> bool {
        let Some(through) = self.forgotten.through else {
            return true;
        };
        if !selection.includes(Status::Resolved) {
            return true;
        }
        let is_ahead = |answers: &&Answers| match &answers.resolved {
            Some(resolved) => resolved.at > through,
            None => selection.includes(answers.status()),
        };
        let answers = self.entries.values().map(|entry| self.answers(entry));
        count <= answers.filter(is_ahead).count()
    }

    pub fn find(&self, tenant: &str, site: &Site, id: &str) -> Option<Escalation> {
        let (key, entry) = self.entry(id)?;
        let Entry { decision, raised } = entry;
        let answers = self.answers(entry);
        // A host was never told the id of a decision that was recorded late.
        let id_at_host = decision.as_ref().filter(|decision| *decision == key);
        Some(Escalation {
            id: decision.as_ref().unwrap_or(key).clone(),
            tenant: tenant.into(),
            status: answers.status(),
            raised_at: raised.raised_at,
            spec: raised.spec.clone(),
            category: raised.concern.category.clone(),
            severity: raised.concern.severity,
            caller: raised.caller.clone(),
            surface: raised.surface.clone(),
            provisional_id: raised.concern.provisional_id.clone(),
            host_link: id_at_host.and_then(|id| site.host_link(tenant, id)),
            notified: self.notified(key),
            acknowledged: answers.acknowledged.clone(),
            resolved: answers.resolved.clone(),
        })
    }
}

impl Escalation {
    pub fn is_recorded(&self) -> bool {
        self.provisional_id.as_ref() != Some(&self.id)
    }
}

impl Answers {
    pub fn status(&self) -> Status {
        match (&self.acknowledged, &self.resolved) {
            (_, Some(_)) => Status::Resolved,
            (Some(_), None) => Status::Acknowledged,
            (None, None) => Status::Open,
        }
    }
}

impl Selection {
    fn includes(self, status: Status) -> bool {
        match self {
            Self::Open => status != Status::Resolved,
            Self::Unacknowledged => status == Status::Open,
            Self::Acknowledged => status == Status::Acknowledged,
            Self::Resolved => status == Status::Resolved,
            Self::All => true,
        }
    }
}

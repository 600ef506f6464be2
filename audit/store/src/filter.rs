//! Which of a tenant's records a reader wants.

use std::collections::{BTreeMap, BTreeSet};

use decigate_chain::Controls;
use decigate_chain::export::millis;
use decigate_chain::record::Record;
use decigate_specs::Outcome;
use jiff::Timestamp;

use crate::index::Members;
use crate::scan::{Bounds, Order};

/// Digests are as [`decigate_chain::DigestKey`] makes them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The one record with this id.
    pub id: Option<String>,
    pub kind: Option<String>,
    pub spec: Option<String>,
    pub caller: Option<String>,
    pub outcome: Option<Outcome>,
    pub input: Option<String>,
    /// Set it with [`Self::about`].
    pub subject: Option<String>,
    /// The chains of the devices that were enrolled for the subject. All their records are theirs.
    pub subjects_devices: BTreeSet<String>,
    pub reference: Option<String>,
    /// The decision that a label is about.
    pub decision: Option<String>,
    pub sampled: bool,
    /// Unless this is empty, a record must have one of these. Each is `kind` or `outcome`, and a
    /// value of it.
    pub any_of: &'static [(&'static str, &'static str)],
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    pub after: Bookmark,
    /// Only what was committed before the record at this [`crate::Store::position`].
    pub before: Option<u64>,
    pub order: Order,
    /// Read no segment, as a native export or a backup does not.
    pub stored_only: bool,
}

/// How far a reader has come, on each of a tenant's chains.
#[derive(Clone, Debug, Default)]
pub struct Bookmark(BTreeMap<String, u64>);

impl Bookmark {
    pub fn pass(&mut self, record: &Record) {
        self.0.insert(record.chain().into(), record.seq);
    }

    /// The last record passed on this chain, or zero.
    pub fn seq(&self, chain: &str) -> u64 {
        self.0.get(chain).copied().unwrap_or(0)
    }

    /// How many records lie before it.
    pub fn count(&self) -> u64 {
        self.0.values().sum()
    }
}

impl Filter {
    pub fn of_kind(kind: &str) -> Self {
        Self {
            kind: Some(kind.into()),
            ..Self::default()
        }
    }

    /// Only the records of this subject, if there is one: those that name them, and their devices'.
    pub fn about(mut self, subject: Option<String>, controls: &Controls) -> Self {
        self.subject = subject;
        if self.subject.is_some() {
            for (chain, device) in &controls.devices {
                if device.enrolment.subject == self.subject {
                    self.subjects_devices.insert(chain.clone());
                }
            }
        }
        self
    }

    /// How many of a tenant's devices may have matching records that cannot be found, since a
    /// device keys its own digests.
    pub fn devices_left_out(&self, tenant: &str, controls: &Controls) -> usize {
        let needs_a_digest = self.input.is_some() || self.reference.is_some();
        if !needs_a_digest && self.subject.is_none() {
            return 0;
        }
        let mut count = 0;
        for device in controls.devices.values() {
            let enrolment = &device.enrolment;
            let is_left_out = match (&self.subject, &enrolment.subject) {
                (Some(wanted), Some(own)) => wanted == own && needs_a_digest,
                _ => true,
            };
            count += usize::from(is_left_out && enrolment.tenant == tenant);
        }
        count
    }

    pub fn stored_only(self) -> Self {
        Self {
            stored_only: true,
            ..self
        }
    }

    pub(crate) fn times(&self) -> Bounds {
        let (first, last) = millis(self.from, self.to);
        Bounds::new(first, last)
    }

    pub(crate) fn wanted(&self) -> Wanted {
        let outcome = self.outcome.map(|outcome| outcome.to_string());
        let texts = [
            ("id", &self.id),
            ("input", &self.input),
            ("ref", &self.reference),
            ("subject", &self.subject),
            ("decision", &self.decision),
            ("caller", &self.caller),
            ("spec", &self.spec),
            ("outcome", &outcome),
            ("kind", &self.kind),
        ];
        let mut members = Vec::new();
        for (name, text) in texts {
            if let Some(text) = text {
                members.push((name, serde_json::json!(text).to_string()));
            }
        }
        if self.sampled {
            members.push(("sampled", "true".into()));
        }
        Wanted {
            all_of: members,
            any_of: self.any_of,
        }
    }
}

/// The members that a matching record has. Records are written in one spelling.
pub(crate) struct Wanted {
    /// Rarest first.
    all_of: Vec<(&'static str, String)>,
    any_of: &'static [(&'static str, &'static str)],
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.all_of.is_empty() && self.any_of.is_empty()
    }

    pub fn spelling(&self, wanted: &str) -> Option<&str> {
        let (_, spelling) = self.all_of.iter().find(|(name, _)| *name == wanted)?;
        Some(spelling)
    }

    /// A quick look, which spares most lines their parsing.
    pub fn may_be_in(&self, line: &str) -> bool {
        let mut required = self.all_of.iter();
        let mut choices = self.any_of.iter();
        required.all(|(_, spelling)| line.contains(spelling))
            && (self.any_of.is_empty() || choices.any(|&(_, value)| line.contains(value)))
    }

    pub fn are_among(&self, members: &Members<'_>) -> bool {
        let is_there = |(name, spelling): &(&str, String)| members.spelling(name) == Some(spelling);
        self.all_of.iter().all(is_there) && self.has_a_choice_among(members)
    }

    fn has_a_choice_among(&self, members: &Members<'_>) -> bool {
        for &(name, value) in self.any_of {
            let spelling = members.spelling(name).unwrap_or_default();
            if spelling.trim_matches('"') == value {
                return true;
            }
        }
        self.any_of.is_empty()
    }
}

//! The answers to an auditor's first questions, added up in one pass over records.

use std::collections::{BTreeMap, BTreeSet};

use decigate_specs::{DataClass, Locality};
use jiff::Timestamp;
use serde::Serialize;

use decigate_chain::Omission;
use decigate_chain::record::{Attempt, Context, Decision, Event, Record};
use decigate_chain::rollup::Rollup;

use crate::escalations::Escalations;
use crate::tally::Tally;
use crate::timeline::Timeline;

/// Stands for the spec of a request that named none from the bundle. No spec's id has a space.
const NO_SPEC: &str = "(no signed spec)";

/// Its size follows the number of names in bundles, of open disclosures and of escalations.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub records: u64,
    pub period: Option<Period>,
    /// It counts only the records of one subject.
    pub one_subject: bool,
    /// Records of the range that could not be read, and that no figure counts.
    pub left_out: Vec<Omission>,
    /// Records by chain.
    pub chains: BTreeMap<String, u64>,
    pub decisions: Tally,
    /// Guarded replies that were cleared whole. The others are among the decisions.
    pub cleared_replies: u64,
    pub specs: BTreeMap<String, Tally>,
    /// Decisions that gave each reason: by spec, then reason.
    pub reasons: BTreeMap<String, BTreeMap<String, u64>>,
    pub timeline: Timeline,
    /// In order of data class, then locality.
    pub flows: Vec<Flow>,
    /// Refused requests by error type.
    pub refusals: BTreeMap<String, u64>,
    /// Backends that policy kept a request from: by cause, then backend.
    pub denials: BTreeMap<String, BTreeMap<String, u64>>,
    /// By digest.
    pub bundles: BTreeMap<String, Bundle>,
    /// Disclosures that no later record accounts for, by id.
    pub open_disclosures: BTreeMap<String, OpenDisclosure>,
    #[serde(skip_serializing_if = "Escalations::are_unknown")]
    pub escalations: Escalations,
    /// The start of the range, if it has one. Escalations from before it are not counted, even if
    /// they were still open, unless an archive restated them within the range.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalations_left_out_before: Option<Timestamp>,
    /// Escalations that were delivered while the store was down.
    pub late_escalations: Incidents,
    pub restores: Incidents,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Period {
    pub first: Timestamp,
    pub last: Timestamp,
}

/// Calls that took one class of data to one backend.
#[derive(Clone, Debug, Serialize)]
pub struct Flow {
    pub data_class: DataClass,
    pub claimed_class: Option<DataClass>,
    pub locality: Locality,
    pub backend: String,
    pub left_process: bool,
    /// Calls that were delivered, or may have been.
    pub calls: u64,
    /// Calls that were disclosed, and then wrote no content. They are not among `calls`.
    pub unsent: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Bundle {
    pub version: Option<u64>,
    /// Known only from the deployment's own chain.
    pub signers: Vec<String>,
    /// From the first record that names it to the last.
    pub seen: Period,
    pub decisions: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct OpenDisclosure {
    pub at: Timestamp,
    pub data_class: DataClass,
    #[serde(skip)]
    claimed_class: Option<DataClass>,
    pub backend: String,
    pub locality: Locality,
    pub purpose: String,
}

/// A count, with the newest few.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Incidents {
    pub count: u64,
    pub latest: Vec<Incident>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Incident {
    pub id: String,
    pub at: Timestamp,
    pub actor: String,
    /// When the escalation was delivered, or the backup made.
    pub since: Timestamp,
}

impl Report {
    /// Records must come oldest first, or a disclosure's result is missed.
    pub fn add(&mut self, record: &Record) {
        let instant = Period::at(record.at);
        self.records += 1;
        self.period.get_or_insert(instant).include(instant);
        *slot(&mut self.chains, record.chain()) += 1;
        self.count(&record.event, 1, instant);
        if let Event::Decision(decision) = &record.event {
            let at = decision.delivered_unaudited.unwrap_or(record.at);
            self.timeline.add(at, Tally::of(decision, 1));
        }
        self.note(record);
        self.escalations.add(record);
        for attempt in record.event.attempts() {
            self.close_disclosure(attempt);
        }
    }

    /// The same as adding each of the records that it counts, but for how escalations were
    /// answered, which the report then leaves off.
    pub fn add_rollup(&mut self, rollup: &Rollup) {
        self.escalations.are_unknown = true;
        if let Some((first, last)) = rollup.period {
            let period = Period { first, last };
            self.period.get_or_insert(period).include(period);
        }
        for (chain, records) in &rollup.chains {
            self.records += records;
            *slot(&mut self.chains, chain) += records;
        }
        for group in &rollup.groups {
            let period = Period {
                first: group.first,
                last: group.last,
            };
            self.count(&group.event, group.count, period);
            match &group.event {
                Event::Decision(decision) => {
                    for (at, count) in &group.times {
                        self.timeline.add(*at, Tally::of(decision, *count));
                    }
                }
                Event::Disclosure(sent) => {
                    let flow = Flow::of(&sent.context, &sent.backend, sent.locality, true);
                    self.count_unsent(flow, group.unsent);
                }
                _ => {}
            }
        }
        for record in &rollup.singles {
            self.note(record);
        }
    }

    /// Gives bundles their versions by digest. A tenant's chain does not state them.
    pub fn set_versions(&mut self, versions: &BTreeMap<String, u64>) {
        for (digest, bundle) in &mut self.bundles {
            bundle.version = versions.get(digest).copied().or(bundle.version);
        }
    }

    /// Adds `count` records like `event` to every figure but the timeline.
    fn count(&mut self, event: &Event, count: u64, period: Period) {
        match event {
            Event::Decision(decision) => self.count_decisions(decision, count, period),
            // Calls that left the process are counted at their disclosures, which outlive a crash.
            Event::Disclosure(sent) => {
                self.bundle(&sent.context.bundle, period);
                let flow = Flow::of(&sent.context, &sent.backend, sent.locality, true);
                self.count_calls(flow, count);
            }
            Event::Access { allowed: false, .. } => {
                *slot(&mut self.refusals, "access_refused") += count;
            }
            _ => {}
        }
    }

    fn count_decisions(&mut self, decision: &Decision, count: u64, period: Period) {
        let context = &decision.context;
        let spec = context.spec.as_deref().unwrap_or(NO_SPEC);
        let tally = Tally::of(decision, count);
        if tally.total() == 0 {
            self.cleared_replies += count;
        } else {
            self.decisions += tally;
            *slot(&mut self.specs, spec) += tally;
        }
        self.bundle(&context.bundle, period).decisions += count;
        if let Some(cause) = &decision.refusal {
            *slot(&mut self.refusals, cause) += count;
        }
        let reasons = decision.results.iter().flat_map(|result| &result.reasons);
        let reasons: BTreeSet<_> = reasons.map(|reason| reason.as_str()).collect();
        for reason in reasons {
            *slot(slot(&mut self.reasons, spec), reason) += count;
        }
        for verdict in &decision.verdicts {
            if let Some(cause) = &verdict.denied {
                *slot(slot(&mut self.denials, cause), &verdict.backend) += count;
            }
        }
        for attempt in &decision.attempts {
            if attempt.disclosure.is_none() && attempt.failure.is_none() {
                let flow = Flow::of(context, &attempt.backend, attempt.locality, false);
                self.count_calls(flow, count);
            }
        }
    }

    /// Takes in what only a whole record can tell.
    fn note(&mut self, record: &Record) {
        match &record.event {
            Event::Decision(decision) => {
                if let Some(delivered) = decision.delivered_unaudited {
                    self.late_escalations
                        .add(record, &decision.context.caller, delivered);
                }
            }
            Event::Disclosure(disclosure) => {
                let open = OpenDisclosure {
                    at: record.at,
                    data_class: disclosure.context.data_class,
                    claimed_class: disclosure.context.claimed_class,
                    backend: disclosure.backend.clone(),
                    locality: disclosure.locality,
                    purpose: disclosure.purpose.clone(),
                };
                self.open_disclosures.insert(record.id.clone(), open);
            }
            Event::Unauthenticated { count, .. } => {
                *slot(&mut self.refusals, "unauthenticated") += count;
            }
            Event::BundleActivated {
                bundle,
                version,
                signers,
                ..
            } => {
                let bundle = self.bundle(bundle, Period::at(record.at));
                bundle.version = Some(*version);
                bundle.signers = signers.clone();
            }
            Event::Restored { actor, backup_made } => {
                self.restores.add(record, actor, *backup_made);
            }
            _ => {}
        }
    }

    fn close_disclosure(&mut self, attempt: &Attempt) {
        let Some(id) = &attempt.disclosure else {
            return;
        };
        if let Some(open) = self.open_disclosures.remove(id)
            && attempt.unsent
        {
            let flow = Flow {
                data_class: open.data_class,
                claimed_class: open.claimed_class,
                locality: open.locality,
                backend: open.backend,
                left_process: true,
                calls: 0,
                unsent: 0,
            };
            self.count_unsent(flow, 1);
        }
    }

    fn count_calls(&mut self, flow: Flow, calls: u64) {
        if let Some(flow) = self.flow(flow) {
            flow.calls += calls;
        }
    }

    /// Moves calls that have been counted as delivered.
    fn count_unsent(&mut self, flow: Flow, unsent: u64) {
        if let Some(flow) = self.flow(flow) {
            flow.calls = flow.calls.saturating_sub(unsent);
            flow.unsent += unsent;
        }
    }

    /// The listed flow that is like `new`, which is listed if there is none.
    fn flow(&mut self, new: Flow) -> Option<&mut Flow> {
        let place = self.flows.partition_point(|flow| flow.key() < new.key());
        if self.flows.get(place).map(Flow::key) != Some(new.key()) {
            self.flows.insert(place, new);
        }
        self.flows.get_mut(place)
    }

    fn bundle(&mut self, digest: &str, seen: Period) -> &mut Bundle {
        let unseen = || Bundle {
            version: None,
            signers: Vec::new(),
            seen,
            decisions: 0,
        };
        let bundle = self.bundles.entry(digest.into()).or_insert_with(unseen);
        bundle.seen.include(seen);
        bundle
    }
}

impl Flow {
    fn of(context: &Context, backend: &str, locality: Locality, left_process: bool) -> Self {
        Self {
            data_class: context.data_class,
            claimed_class: context.claimed_class,
            locality,
            backend: backend.into(),
            left_process,
            calls: 0,
            unsent: 0,
        }
    }

    fn key(&self) -> (DataClass, Option<DataClass>, Locality, bool, &str) {
        (
            self.data_class,
            self.claimed_class,
            self.locality,
            self.left_process,
            &self.backend,
        )
    }
}

impl Period {
    fn at(time: Timestamp) -> Self {
        Self {
            first: time,
            last: time,
        }
    }

    fn include(&mut self, other: Self) {
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }
}

impl Incidents {
    pub(crate) const KEPT: usize = 20;

    fn add(&mut self, record: &Record, actor: &str, since: Timestamp) {
        self.count += 1;
        let place = self.latest.partition_point(|newer| newer.at > record.at);
        self.latest.insert(
            place,
            Incident {
                id: record.id.clone(),
                at: record.at,
                actor: actor.into(),
                since,
            },
        );
        self.latest.truncate(Self::KEPT);
    }
}

fn slot<'a, T: Default>(map: &'a mut BTreeMap<String, T>, key: &str) -> &'a mut T {
    map.entry(key.into()).or_default()
}

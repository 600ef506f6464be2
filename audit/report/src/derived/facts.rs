//! What every derived format says about a record, worked out once.

use decigate_specs::{Locality, Outcome};
use serde_json::Value;

use decigate_chain::record::{Event, Record};

pub(super) struct Facts<'a> {
    pub record: &'a Record,
    /// The record's own fields, so that a view loses nothing.
    pub fields: Value,
    pub outcome: Option<Outcome>,
    /// The code for why a request or an action did not succeed.
    pub failure: Option<&'a str>,
    /// The backends that answered, or the one that content was disclosed to.
    pub backends: Vec<(&'a str, Locality)>,
    /// It changes what the deployment may do, or shows someone turned away.
    pub security: bool,
}

impl<'a> Facts<'a> {
    pub fn of(record: &'a Record) -> serde_json::Result<Self> {
        let fields = serde_json::to_value(&record.event)?;
        let mut facts = Self {
            record,
            fields,
            outcome: None,
            failure: None,
            backends: Vec::new(),
            security: false,
        };
        match &record.event {
            Event::Decision(decision) => {
                facts.outcome = decision.outcome;
                facts.failure = decision.refusal.as_deref();
                facts.backends.extend(
                    decision
                        .results
                        .iter()
                        .filter_map(|r| r.backend.as_deref().zip(r.locality)),
                );
                facts.backends.sort_unstable();
                facts.backends.dedup();
            }
            Event::Disclosure(disclosure) => facts
                .backends
                .push((&disclosure.backend, disclosure.locality)),
            Event::Access { allowed, .. } => facts.failure = (!allowed).then_some("access_refused"),
            Event::BackendTested { passed, .. } => {
                facts.failure = (!passed).then_some("test_failed")
            }
            Event::Unauthenticated { .. } => {
                (facts.failure, facts.security) = (Some("unauthenticated"), true)
            }
            Event::BundleRejected { .. } => {
                (facts.failure, facts.security) = (Some("bundle_rejected"), true)
            }
            Event::SideCalls { .. } | Event::Label(_) | Event::Heartbeat { .. } => {}
            _ => facts.security = true,
        }
        Ok(facts)
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.fields.get(field)?.as_str()
    }

    pub fn kind(&self) -> &str {
        self.text("kind").unwrap_or_default()
    }

    /// Who caused it. `None` where the gateway acted by itself.
    pub fn actor(&self) -> Option<&str> {
        self.text("actor").or_else(|| self.text("caller"))
    }

    pub fn time(&self) -> String {
        format!("{:.3}", self.record.at)
    }
}

//! One recorded decision, under the rules of its day and under the working ones.

use std::collections::HashMap;
use std::sync::Arc;

use decigate_chain::record::Decision;
use decigate_engine::bundle::Rules;
use decigate_engine::tripwires;
use decigate_policies::Rulebook;
use decigate_policies::workbench::Scenario;
use decigate_runtime::pipelines;

/// Why the rest of a decision cannot be known.
pub(super) type Unknowable = &'static str;

pub(super) struct Sides<'a> {
    pub decision: &'a Decision,
    pub then: Side<'a>,
    pub now: Side<'a>,
}

pub(super) struct Side<'a> {
    pub bundle: &'a Bundle,
    pub scenario: Scenario,
}

pub(super) struct Bundle {
    pub rules: Arc<Rules>,
    /// By spec, the ids of the calibrations that are not void.
    calibrations: HashMap<String, Vec<String>>,
}

impl Bundle {
    /// Expiry is left out: a replay shows what the rules change, and not what time does.
    pub fn new(rules: Arc<Rules>) -> Result<Self, decigate_runtime::Error> {
        let pipelines = pipelines(&rules)?;
        let mut calibrations: HashMap<_, Vec<_>> = HashMap::new();
        for artifact in rules.all_artifacts() {
            if artifact.matches(artifact.stages(), &pipelines).is_ok() {
                calibrations
                    .entry(artifact.spec.clone())
                    .or_default()
                    .push(artifact.id.clone());
            }
        }
        Ok(Self {
            rules,
            calibrations,
        })
    }
}

impl<'a> Side<'a> {
    pub fn book(&self) -> &'a Rulebook {
        &self.bundle.rules.book
    }

    /// The name and text of each pack that reads the request.
    pub fn packs(&self) -> Vec<(&str, &str)> {
        let names = tripwires::packs(&self.scenario.caller, &self.scenario.spec);
        names
            .iter()
            .map(|name| (name.as_str(), self.bundle.rules.pack_text(name)))
            .collect()
    }

    pub fn calibrations(&self) -> &[String] {
        self.bundle
            .calibrations
            .get(&self.scenario.spec.id)
            .map_or(&[], Vec::as_slice)
    }
}

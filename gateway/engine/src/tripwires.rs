//! Invariant 1: the rule packs that read a request, and what they found.

use decigate_policies::Caller;
use decigate_rulepacks::{Effect, Rule, Text};
use decigate_specs::Spec;

use crate::bundle::Rules;
use crate::reply::Tripwire;

/// The rules that matched.
#[derive(Default)]
pub struct Tripwires<'a>(Vec<Hit<'a>>);

struct Hit<'a> {
    pack: &'a str,
    rule: &'a Rule,
}

/// The packs that read a request for this spec.
pub fn packs<'a>(caller: &'a Caller, spec: &'a Spec) -> &'a [String] {
    if spec.is_inline() {
        &caller.tenant.tripwires
    } else {
        &spec.tripwires
    }
}

impl<'a> Tripwires<'a> {
    pub fn scan(rules: &'a Rules, packs: &[String], texts: &[&Text<'_>]) -> Self {
        let mut hits: Vec<Hit<'a>> = Vec::new();
        for (name, pack) in packs
            .iter()
            .filter_map(|name| rules.packs.get_key_value(name))
        {
            let texts = texts.iter().filter(|text| !text.pieces().is_empty());
            for rule in texts.flat_map(|text| pack.scan(text)) {
                if !hits.iter().any(|hit| std::ptr::eq(hit.rule, rule)) {
                    hits.push(Hit { pack: name, rule });
                }
            }
        }
        Self(hits)
    }

    pub fn escalate(&self) -> bool {
        self.any(Effect::Escalate)
    }

    /// Whether the request must stay on the device.
    pub fn restrict(&self) -> bool {
        self.any(Effect::Restrict)
    }

    /// As `pack/rule`.
    pub fn names(&self) -> Vec<String> {
        self.described()
            .into_iter()
            .map(|tripwire| tripwire.rule)
            .collect()
    }

    pub(crate) fn described(&self) -> Vec<Tripwire> {
        let describe = |hit: &Hit<'_>| Tripwire {
            rule: format!("{}/{}", hit.pack, hit.rule.id),
            category: hit.rule.category.clone(),
            severity: hit.rule.severity.as_str(),
        };
        self.0.iter().map(describe).collect()
    }

    fn any(&self, effect: Effect) -> bool {
        self.0.iter().any(|hit| hit.rule.effect == effect)
    }
}

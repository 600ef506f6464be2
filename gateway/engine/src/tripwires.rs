//! Invariant 1: the rule packs that read a request, and what they found.

use std::collections::BTreeSet;

use decigate_policies::Caller;
use decigate_rulepacks::{Effect, Pack, REPLIES, Rule, Text};
use decigate_specs::Spec;

use crate::bundle::Rules;
use crate::refusal::{ErrorType, Refusal};
use crate::reply::Tripwire;
use crate::session::Session;

/// Where this pack reads a text, clinicians wrote it.
pub const NOTES_PACK: &str = "crisis-notes";
/// These are about what people write of themselves, so they trip on a reply that offers help.
const NOT_FOR_REPLIES: [&str; 2] = ["crisis", NOTES_PACK];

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

/// The tenant's packs, with the one that is named or else those of all its specs.
pub fn for_scan<B>(session: &Session<B>, named: Option<&str>) -> Result<Vec<String>, Refusal> {
    let mut packs = BTreeSet::from_iter(session.caller.tenant.tripwires.iter().cloned());
    match named {
        Some(REPLIES) => return for_reply(session, None, None),
        Some(named) => packs.extend([require_own(session, named)?]),
        None => packs.extend(session.specs().flat_map(|spec| spec.tripwires.clone())),
    }
    Ok(Vec::from_iter(packs))
}

/// The tenant's packs and the spec's, with `replies` in place of the shipped packs for crises. A
/// pack that is named runs whichever it is.
pub(crate) fn for_reply<B>(
    session: &Session<B>,
    spec: Option<&Spec>,
    named: Option<&str>,
) -> Result<Vec<String>, Refusal> {
    if !session.snapshot.rules.packs.contains_key(REPLIES) {
        let message =
            "the bundle has no pack for replies; run `decigate rulepack update`, then sign";
        return Err(Refusal::new(ErrorType::Unanswerable, message));
    }
    let of_spec = spec.iter().flat_map(|spec| &spec.tripwires);
    let signed = session.caller.tenant.tripwires.iter().chain(of_spec);
    let mut packs = BTreeSet::from_iter(signed.cloned());
    packs.retain(|pack| !NOT_FOR_REPLIES.contains(&pack.as_str()));
    packs.insert(REPLIES.into());
    if let Some(named) = named {
        packs.insert(require_own(session, named)?);
    }
    Ok(Vec::from_iter(packs))
}

/// Invariant 1: a bundle with no pack for replies still reads one.
pub(crate) fn for_refused_reply<B>(session: &Session<B>) -> Vec<String> {
    for_reply(session, None, None).unwrap_or_else(|_| session.caller.tenant.tripwires.clone())
}

/// Another tenant's pack is refused exactly as one that does not exist.
fn require_own<B>(session: &Session<B>, named: &str) -> Result<String, Refusal> {
    let of_specs = session.specs().flat_map(|spec| &spec.tripwires);
    let signed = session.caller.tenant.tripwires.iter().chain(of_specs);
    let own: BTreeSet<_> = signed.map(String::as_str).chain([REPLIES]).collect();
    if own.contains(named) {
        return Ok(named.into());
    }
    let list = Vec::from_iter(own).join(", ");
    Err(Refusal::invalid(format!(
        "your tenant and its specs use only these packs: {list}"
    )))
}

/// Each of these packs that the bundle has, with its name.
pub fn named<'a>(rules: &'a Rules, packs: &[String]) -> impl Iterator<Item = (&'a str, &'a Pack)> {
    let found = packs
        .iter()
        .filter_map(|name| rules.packs.get_key_value(name));
    found.map(|(name, pack)| (name.as_str(), pack))
}

impl<'a> Tripwires<'a> {
    /// Rules that are known to match, each with the index of its pack in `packs`.
    pub(crate) fn of(packs: &[&'a str], rules: Vec<(usize, &'a Rule)>) -> Self {
        let hit = |(index, rule): (usize, _)| {
            Some(Hit {
                pack: packs.get(index)?,
                rule,
            })
        };
        Self(rules.into_iter().filter_map(hit).collect())
    }

    pub fn scan(rules: &'a Rules, packs: &[String], texts: &[&Text<'_>]) -> Self {
        let mut hits: Vec<Hit<'a>> = Vec::new();
        for (name, pack) in named(rules, packs) {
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

//! What a passage of a reply must pass, besides the tripwires, before it is cleared.

use decigate_chain::record::GuardResult;
use decigate_rulepacks::clauses::{self, Clause};
use decigate_rulepacks::language::Language;
use decigate_rulepacks::{REPLIES, Text, detect_language};
use decigate_specs::{Outcome, Reason};
use indexmap::IndexSet;

use super::source::Source;
use crate::bundle::Rules;
use crate::case::{Case, Purpose};
use crate::engine::Engine;
use crate::gate::GateReport;
use crate::guards::Guards;
use crate::host::Host;
use crate::judgement::Judgement;
use crate::sign_in::Standing;

/// What the passages so far have come to.
#[derive(Default)]
pub(super) struct Checks {
    holds: IndexSet<Reason>,
    /// The worst result of each guard, and every call.
    guards: Guards,
    /// What the gate found in any passage keeps the later ones from a hosted guard too.
    gate: GateReport,
    /// So does the first passage that matched a `restrict` rule.
    restricted_by: Option<String>,
}

impl Checks {
    /// `pending` is the passage and all that has been read after it. The guards see that, so that
    /// one call's text overlaps the next.
    pub async fn run<H: Host>(
        &mut self,
        engine: &Engine<H>,
        standing: &Standing<H::Backends>,
        source: &Source,
        passage: &str,
        pending: &str,
    ) {
        let snapshot = &standing.session.snapshot;
        if snapshot.is_expired(engine.host.now()) {
            self.holds.insert(Reason::BundleExpired);
        }
        let spec = source.opening.spec.as_ref();
        if spec.is_some_and(|spec| engine.host.controls().held.contains(spec)) {
            self.holds.insert(Reason::SpecHeld);
        }
        if !can_read_reply(&snapshot.rules, passage) {
            self.holds.insert(Reason::Unreadable);
        }
        if source.has_guards(&standing.session) && !pending.trim().is_empty() {
            self.ask_guards(engine, standing, source, pending).await;
        }
    }

    /// Why no more is cleared.
    pub fn holds(&self) -> Vec<Reason> {
        self.holds.iter().copied().collect()
    }

    pub fn escalate(&self) -> bool {
        self.holds.contains(&Reason::GuardEscalate)
    }

    pub fn into_judgement(self) -> Judgement {
        Judgement {
            outcome: self.escalate().then_some(Outcome::Escalate),
            reasons: self.holds(),
            gate: self.gate,
            guards: self.guards.results,
            calls: self.guards.calls,
            ..Judgement::default()
        }
    }

    async fn ask_guards<H: Host>(
        &mut self,
        engine: &Engine<H>,
        standing: &Standing<H::Backends>,
        source: &Source,
        text: &str,
    ) {
        let task = source.task(text);
        let mut intake = source.intake(engine, standing, &task);
        intake.tripwires = source.scan(standing, self.restricted_by.as_deref().unwrap_or(text));
        if intake.tripwires.restrict() {
            self.restricted_by.get_or_insert_with(|| text.into());
        }
        let (Some(request), None) = (&intake.request, &intake.refusal) else {
            self.holds.insert(Reason::GuardUnavailable);
            return;
        };
        let mut case = Case::open(engine, &intake, request, &[], Purpose::Answer).await;
        case.gate.findings = case.gate.findings.union(self.gate.findings);
        self.gate = case.gate;

        let guards = Guards::run(&case).await;
        self.holds.extend(guards.holds());
        self.guards.calls.absorb(guards.calls);
        for result in guards.results {
            let mut earlier = self.guards.results.iter_mut();
            match earlier.find(|earlier| earlier.guard == result.guard) {
                Some(worst) if gravity(&result) > gravity(worst) => *worst = result,
                Some(_) => {}
                None => self.guards.results.push(result),
            }
        }
    }
}

fn gravity(result: &GuardResult) -> (bool, Option<f64>) {
    (result.reason.is_some(), result.probability)
}

/// Invariant 15: whether all of a passage is in a form and a language that `replies` reads.
pub(crate) fn can_read_reply(rules: &Rules, passage: &str) -> bool {
    let Some(pack) = rules.packs.get(REPLIES) else {
        return false;
    };
    let is_known = |language: Language| {
        let mut rules = pack.rules().iter();
        rules.any(|rule| Language::from_tag(&rule.locale) == Some(language))
    };
    let text = Text::of(passage);
    let sentences = text.passages().flat_map(clauses::split);
    let mut said = sentences.flat_map(|sentence| sentence.clauses);
    let is_foreign = |clause: Clause<'_>| {
        !clause.courtesy
            && clause.language.is_some_and(|language| !is_known(language))
            && detect_language(&without_names(clause.text)).is_some_and(|rest| !is_known(rest))
    };
    text.is_readable() && !said.any(is_foreign)
}

/// The name of a helpline or a drug can make a short clause look foreign.
fn without_names(clause: &str) -> String {
    let is_name = |word: &&str| {
        word.starts_with(|c: char| c.is_ascii_uppercase()) && word.contains(char::is_lowercase)
    };
    let words = clause.split_whitespace().filter(|word| !is_name(word));
    Vec::from_iter(words).join(" ")
}

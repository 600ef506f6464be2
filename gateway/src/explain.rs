//! Explaining a record by the rules of its day, and a request that nobody has sent.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use decigate_audit::Store;
use decigate_audit::record::{self, Attempt, Context, Decision, Event, Record};
use decigate_policies::workbench::{Explanation, Ruling, Scenario, list};
use decigate_policies::{
    Caller, Cause, Classes, LOCAL_TENANT, Role, Route, Rulebook, Situation, Verdict,
};
use decigate_rulepacks::gate::{self, Findings};
use decigate_rulepacks::{Effect, Text};
use decigate_signing::{SignedBundle, Trust};
use decigate_specs::{Outcome, Reason, Spec};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Deployment;
use crate::bundle::{Rules, VerifiedBundle};
use crate::pipeline::spec_text;

/// A decision or a disclosure, in plain words.
#[derive(Debug, Serialize, JsonSchema)]
pub struct RecordExplanation {
    pub id: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The digest of the bundle that was in force.
    pub bundle: String,
    pub outcome: Option<Outcome>,
    pub refusal: Option<String>,
    /// What happened, in order.
    pub story: Vec<String>,
    /// Verdicts are as recorded; one that the request never reached is worked out under the same bundle.
    /// Absent if the request was refused before policy was asked.
    #[serde(flatten)]
    pub eligibility: Option<Explanation>,
}

/// A request that nobody has sent.
#[derive(Debug, Serialize, JsonSchema)]
pub struct WhatIfExplanation {
    /// The rules that its text matches, as `pack/rule`.
    pub tripwires: Vec<String>,
    /// One of them escalates, so no backend would be asked.
    pub escalates: bool,
    #[serde(flatten)]
    pub eligibility: Explanation,
}

/// The bundle with this digest, from the store, verified under the trust root of its day.
pub async fn bundle_of_the_day(
    store: &mut Store,
    digest: &str,
    trust: &Trust,
) -> Result<VerifiedBundle> {
    let bundle =
        VerifiedBundle::of_the_past(SignedBundle::parse(&store.bundle(digest).await?)?, trust)?;
    anyhow::ensure!(
        bundle.digest == digest,
        "the store holds another bundle in place of {digest}; restore a backup"
    );
    Ok(bundle)
}

/// `rules` are those of the record's bundle. `None` for a record that is not a decision or a disclosure.
pub fn explain(record: &Record, rules: &Rules) -> Option<RecordExplanation> {
    let (decision, story) = match &record.event {
        Event::Decision(decision) => ((**decision).clone(), story(decision)),
        Event::Disclosure(sent) => {
            let backend = sent.backend.clone();
            let policies = sent.policies.clone();
            let story = format!(
                "Its content was sent to {backend} ({}). Purpose: {}.",
                sent.locality, sent.purpose
            );
            let verdicts = vec![record::Verdict {
                backend,
                policies,
                ..record::Verdict::default()
            }];
            (
                Decision {
                    context: sent.context.clone(),
                    verdicts,
                    ..Decision::default()
                },
                vec![story],
            )
        }
        _ => return None,
    };
    let mut eligibility = as_recorded(record.chain(), &decision, &rules.book);
    // A disclosure does not say what the gate found, so it speaks for its own backend alone.
    if let (Event::Disclosure(sent), Some(eligibility)) = (&record.event, &mut eligibility) {
        eligibility
            .destinations
            .retain(|destination| destination.backend == sent.backend);
    }
    let Decision {
        context: Context { bundle, .. },
        outcome,
        refusal,
        ..
    } = decision;
    Some(RecordExplanation {
        id: record.id.clone(),
        at: record.at,
        bundle,
        outcome,
        refusal,
        story,
        eligibility,
    })
}

/// With `text`, the tripwires and the gate read it as they would a request's. It is sent nowhere.
pub async fn what_if(
    deployment: &Deployment,
    rules: &Rules,
    mut scenario: Scenario,
    text: Option<&str>,
) -> Result<WhatIfExplanation> {
    let mut tripwires = Vec::new();
    let mut escalates = false;
    if let Some(text) = text {
        let caller = scenario.caller.clone();
        let spec = scenario.spec.clone();
        let texts @ [state, _] = &[Text::of(text), spec_text(&spec)];
        for (name, pack) in packs(&caller, &spec)
            .iter()
            .filter_map(|name| rules.packs.get_key_value(name))
        {
            for rule in pack.scan(state) {
                tripwires.push(format!("{name}/{}", rule.id));
                escalates |= rule.effect == Effect::Escalate;
                scenario.restricted |= rule.effect == Effect::Restrict;
            }
        }
        scenario.findings = texts
            .iter()
            .map(gate::rules)
            .fold(scenario.findings, Findings::union);
        let unscanned = Situation {
            model_scanned: false,
            ..scenario.situation()
        };
        if rules
            .book
            .backends
            .values()
            .any(|backend| rules.book.path(&unscanned, backend).denied == Some(Cause::NotScanned))
        {
            let fleet = rules.fleet(deployment)?;
            let model = rules.gate_model().context("the gate's model is damaged")?;
            // Loaded first, so that it does not use up the deadline. Without it the scan fails, as it would in service.
            drop(fleet.ready("minilm").await);
            for text in texts {
                let pieces = text
                    .pieces()
                    .iter()
                    .map(|piece| piece.to_string())
                    .collect();
                let found = fleet
                    .scan(&caller.tenant.name, model.clone(), pieces, fleet.deadline())
                    .await;
                scenario.findings = scenario.findings.union(found);
            }
        }
    }
    Ok(WhatIfExplanation {
        tripwires,
        escalates,
        eligibility: Explanation::new(&rules.book, &scenario.situation()),
    })
}

/// The rule packs that read a request.
pub(crate) fn packs<'a>(caller: &'a Caller, spec: &'a Spec) -> &'a [String] {
    if spec.is_inline() {
        &caller.tenant.tripwires
    } else {
        &spec.tripwires
    }
}

/// A recorded request, under any bundle. The error says what that bundle lacks.
pub(crate) fn scenario(
    tenant: &str,
    decision: &Decision,
    book: &Rulebook,
) -> Result<Scenario, &'static str> {
    let Decision {
        context,
        restricted,
        model_scanned,
        ..
    } = decision;
    let spec = match &context.spec {
        None if context.route == Route::Advisory.as_str() => Arc::new(Spec::inline([])),
        id => id
            .as_ref()
            .and_then(|id| book.specs.get(id))
            .ok_or("the spec is gone")?
            .clone(),
    };
    let caller = match context.caller.split_once(':') {
        _ if tenant == LOCAL_TENANT => Some(Arc::new(
            book.local_caller(Some(&*spec).filter(|spec| !spec.is_inline())),
        )),
        // A record does not hold a token's roles, only whether they let it ask.
        Some((name, _)) => book
            .site
            .issuer
            .get(name)
            .zip(book.tenants.get(tenant))
            .and_then(|(issuer, own)| {
                let hosted = decision
                    .access
                    .as_ref()
                    .is_none_or(|access| verdict(access).denied != Some(Cause::Role));
                let roles = issuer
                    .roles
                    .values()
                    .copied()
                    .find(|&role| hosted && role == Role::Host)
                    .into_iter()
                    .collect();
                let admitted = issuer.tenants.values().any(|mapped| mapped == tenant);
                admitted.then(|| {
                    Arc::new(Caller::new(
                        own.clone(),
                        &format!("sso:{name}"),
                        roles,
                        issuer.data_class,
                    ))
                })
            }),
        None => book
            .callers
            .get(&format!("{tenant}/{}", context.caller))
            .cloned(),
    };
    Ok(Scenario {
        caller: caller.ok_or("the caller is gone")?,
        spec,
        classes: Classes {
            trusted: context.data_class,
            claimed: context.claimed_class,
        },
        findings: Findings::from_kinds(decision.findings.iter().map(String::as_str))
            .unwrap_or(Findings::FAILED),
        model_scanned: *model_scanned,
        restricted: *restricted,
        fallback: false,
    })
}

/// A cause that this release does not know still reads as a denial.
pub(crate) fn verdict(recorded: &record::Verdict) -> Verdict {
    let denied = recorded
        .denied
        .as_ref()
        .map(|code| code.parse().unwrap_or(Cause::PolicyError));
    Verdict {
        denied,
        policies: recorded.policies.as_slice().into(),
    }
}

fn as_recorded(tenant: &str, decision: &Decision, book: &Rulebook) -> Option<Explanation> {
    // Only a request that was read has a digest.
    decision.context.input.as_ref()?;
    let mut explanation =
        Explanation::new(book, &scenario(tenant, decision, book).ok()?.situation());
    explanation.caller.clone_from(&decision.context.caller);
    if let Some(access) = &decision.access {
        explanation.access = Ruling::new(book, &verdict(access), &[]);
    }
    for destination in &mut explanation.destinations {
        // If it was ever allowed, content may have gone there.
        let own = decision
            .verdicts
            .iter()
            .filter(|recorded| recorded.backend == destination.backend);
        if let Some(recorded) = own.min_by_key(|recorded| recorded.denied.is_some()) {
            destination.ruling = Ruling::new(book, &verdict(recorded), &decision.findings);
        }
    }
    Some(explanation)
}

fn story(decision: &Decision) -> Vec<String> {
    let why = |reason: &Reason| format!(" [{reason}] {}", reason.help());
    let mut story = Vec::new();
    story.extend(
        (!decision.tripwires.is_empty())
            .then(|| format!("Its text matched {}.", list(&decision.tripwires))),
    );
    for Attempt {
        backend,
        locality,
        disclosure,
        failure,
    } in &decision.attempts
    {
        let verb = match (disclosure, failure) {
            (Some(id), _) => format!("was sent (disclosure {id}) to"),
            (None, None) => "was read in process by".into(),
            (None, Some(_)) => "was not sent, and got no answer from".into(),
        };
        story.push(format!(
            "It {verb} {backend} ({locality}).{}",
            failure.as_ref().map(why).unwrap_or_default()
        ));
    }
    story.extend(
        decision
            .attempts
            .is_empty()
            .then(|| "No backend was asked.".into()),
    );
    for guard in &decision.guards {
        story.push(format!(
            "Guard {}:{}",
            guard.guard,
            guard.reason.as_ref().map_or(" passed.".into(), why)
        ));
    }
    for (index, result) in decision.results.iter().enumerate() {
        let name = result
            .question
            .clone()
            .unwrap_or_else(|| (index + 1).to_string());
        let answer = result
            .answer
            .as_ref()
            .map(|answer| format!(", with the answer {answer}"))
            .unwrap_or_default();
        story.push(format!(
            "Question {name}: {}{answer}.{}",
            result.outcome,
            result.reasons.iter().map(why).collect::<String>()
        ));
    }
    story.extend(
        decision
            .refusal
            .iter()
            .map(|refusal| format!("It was refused: {refusal}.")),
    );
    story.extend(
        decision
            .outcome
            .map(|outcome| format!("Outcome: {outcome}.")),
    );
    story
}

impl fmt::Display for RecordExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Record {} of {:.0}, under the bundle then in force ({:.12}).",
            self.id, self.at, self.bundle
        )?;
        self.eligibility
            .iter()
            .try_for_each(|eligibility| writeln!(f, "{eligibility}"))?;
        f.write_str(&self.story.join("\n"))
    }
}

impl fmt::Display for WhatIfExplanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.tripwires.is_empty() {
            let effect = if self.escalates {
                ", so it escalates and no backend is asked. Otherwise:"
            } else {
                "."
            };
            writeln!(f, "The text matches {}{effect}", list(&self.tripwires))?;
        }
        self.eligibility.fmt(f)
    }
}

//! Recorded decisions, judged again under the working bundle. No content is stored, and none is needed.

mod outcome;
mod route;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use decigate_audit::record::{Decision, Event, Record};
use decigate_audit::{Filter, Store};
use decigate_policies::Classes;
use decigate_policies::workbench::Scenario;
use decigate_signing::Trust;
use decigate_specs::Outcome;
use jiff::Timestamp;
use serde::Serialize;

use crate::Deployment;
use crate::bundle::{GATE_MODEL, Rules};
use crate::explain::{bundle_of_the_day, packs, scenario, verdict};

/// Records read at a time.
const PAGE: usize = 2000;

pub struct Replay<'a> {
    pub totals: Totals,
    deployment: &'a Deployment,
    trust: Trust,
    now: Bundle,
    /// By digest; `None` if it cannot be read.
    past: HashMap<String, Option<Bundle>>,
}

/// One decision that would change, or that cannot be judged in full.
#[derive(Debug, Serialize)]
pub struct Replayed {
    pub id: String,
    pub at: Timestamp,
    pub spec: Option<String>,
    /// What is known to differ.
    pub changes: Vec<String>,
    /// Why the rest cannot be known.
    pub unjudged: Option<&'static str>,
}

/// Each decision is in one of the last three.
#[derive(Debug, Default, Serialize)]
pub struct Totals {
    pub decisions: u64,
    pub same: u64,
    pub changed: u64,
    pub unjudged: u64,
}

/// A bundle's rules, and the ids of each spec's calibrations that are not void.
struct Bundle {
    rules: Arc<Rules>,
    calibrations: HashMap<String, Vec<String>>,
}

/// One decision, the rules of its day, and the working ones.
struct Retrial<'a> {
    decision: &'a Decision,
    then: Side<'a>,
    now: Side<'a>,
}

struct Side<'a> {
    bundle: &'a Bundle,
    scenario: Scenario,
}

impl<'a> Replay<'a> {
    pub fn new(deployment: &'a Deployment, working: Rules) -> Result<Self> {
        let trust = deployment.trust()?;
        let now = Bundle::new(Arc::new(working), deployment)?;
        Ok(Self {
            totals: Totals::default(),
            deployment,
            trust,
            now,
            past: HashMap::new(),
        })
    }

    /// Replays one tenant's decisions, oldest first. `each` gets the `seq` of every one, and any that is worth listing.
    pub async fn chain(
        &mut self,
        store: &mut Store,
        tenant: &str,
        filter: &Filter,
        mut each: impl FnMut(u64, Option<Replayed>) -> Result<()>,
    ) -> Result<()> {
        let mut filter = Filter {
            kind: Some("decision".into()),
            ..filter.clone()
        };
        while let page = store.find(tenant, &filter, PAGE).await?
            && let Some(last) = page.last()
        {
            filter.after = Some(last.seq);
            for Record {
                seq, id, at, event, ..
            } in page
            {
                let Event::Decision(decision) = event else {
                    continue;
                };
                let digest = &decision.context.bundle;
                let mut changes = Vec::new();
                if !self.past.contains_key(digest) {
                    let then = bundle_of_the_day(store, digest, &self.trust).await;
                    self.past.insert(
                        digest.clone(),
                        then.and_then(|then| Bundle::new(then.rules, self.deployment))
                            .ok(),
                    );
                }
                let then = self
                    .past
                    .get(digest)
                    .and_then(Option::as_ref)
                    .ok_or("its bundle cannot be read from the store");
                let unjudged = then
                    .and_then(|then| judge(tenant, &decision, then, &self.now, &mut changes))
                    .err();
                self.totals.decisions += 1;
                match (changes.is_empty(), unjudged) {
                    (false, _) => self.totals.changed += 1,
                    (true, Some(_)) => self.totals.unjudged += 1,
                    (true, None) => self.totals.same += 1,
                }
                let listed = !changes.is_empty() || unjudged.is_some();
                each(
                    seq,
                    listed.then_some(Replayed {
                        id,
                        at,
                        spec: decision.context.spec,
                        changes,
                        unjudged,
                    }),
                )?;
            }
        }
        Ok(())
    }
}

/// Adds what would change, stage by stage. The error says why it could go no further.
fn judge(
    tenant: &str,
    decision: &Decision,
    then: &Bundle,
    now: &Bundle,
    changes: &mut Vec<String>,
) -> Result<(), &'static str> {
    if decision.context.route == crate::pipeline::SCAN_ROUTE {
        return Err("it was only scanned, and its text is not kept");
    }
    let access = decision
        .access
        .as_ref()
        .ok_or("it was refused before policy was asked")?;
    let was_allowed = verdict(access).denied.is_none();
    let before = scenario(tenant, decision, &then.rules.book)
        .map_err(|_| "its own bundle lacks its caller or spec")?;
    // A claim of the caller's own class leaves no trace, and is taken as no claim.
    let Classes { trusted, claimed } = before.classes;
    let claim = claimed.or((trusted != before.caller.data_class).then_some(trusted));
    let after = scenario(tenant, decision, &now.rules.book)
        .map_err(str::to_owned)
        .and_then(|mut after| {
            after.classes = Classes::of(&after.caller, claim);
            let access = now
                .rules
                .book
                .may_use(&after.caller, &after.spec, after.classes);
            if access.denied.is_none() {
                Ok(after)
            } else {
                Err(access.to_string())
            }
        });
    match (was_allowed, after) {
        (false, Err(_)) => Ok(()),
        (true, Err(why)) => {
            changes.push(format!("it would be refused: {why}"));
            Ok(())
        }
        (false, Ok(_)) => {
            changes.push("it was refused by policy, and would be taken".into());
            Err("no backend has answered it")
        }
        (true, Ok(after)) => {
            let then = Side {
                bundle: then,
                scenario: before,
            };
            let now = Side {
                bundle: now,
                scenario: after,
            };
            Retrial {
                decision,
                then,
                now,
            }
            .hold(changes)
        }
    }
}

impl Retrial<'_> {
    fn hold(&self, changes: &mut Vec<String>) -> Result<(), &'static str> {
        let Decision {
            outcome,
            tripwires,
            verdicts,
            restricted,
            ..
        } = self.decision;
        let old = self.then.packs();
        let new = self.now.packs();
        // Each pack that matched must be as it was, for the match to stand.
        let matched = |(name, _): &&(&str, &[u8])| {
            tripwires
                .iter()
                .any(|rule| rule.split('/').next() == Some(*name))
        };
        let matches_stand = old.iter().filter(matched).all(|pack| new.contains(pack));
        if *outcome == Some(Outcome::Escalate) && verdicts.is_empty() {
            if new.is_empty() {
                changes.push("it tripped a rule pack, and would be read by none".into());
            }
            return if matches_stand {
                Ok(())
            } else {
                Err("a rule pack that it tripped has changed or is dropped")
            };
        }
        if verdicts.is_empty() {
            return Err("it was turned away before any destination was considered");
        }
        let rerouted = self.reroute(changes);
        if rerouted.is_ok() {
            self.judge_outcomes(changes)?;
        }
        let [then, now] =
            [&self.then, &self.now].map(|side| side.bundle.rules.files.get(GATE_MODEL));
        if !new.iter().all(|pack| old.contains(pack)) || (*restricted && !matches_stand) {
            Err("its rule packs have changed, and its text is not kept")
        } else if self.decision.model_scanned && then != now {
            Err("the gate's model has changed, and its text is not kept")
        } else {
            rerouted
        }
    }
}

impl Side<'_> {
    /// The name and content of each pack that reads the request.
    fn packs(&self) -> Vec<(&str, &[u8])> {
        let content = |name| {
            self.bundle
                .rules
                .files
                .get(&format!("rulepacks/{name}.toml"))
                .map_or(&[][..], Vec::as_slice)
        };
        packs(&self.scenario.caller, &self.scenario.spec)
            .iter()
            .map(|name| (name.as_str(), content(name)))
            .collect()
    }

    fn calibrations(&self) -> &[String] {
        self.bundle
            .calibrations
            .get(&self.scenario.spec.id)
            .map_or(&[], Vec::as_slice)
    }
}

impl Bundle {
    /// Expiry is left out: a replay shows what the rules change, and not what time does.
    fn new(rules: Arc<Rules>, deployment: &Deployment) -> Result<Self> {
        let mut calibrations = HashMap::<_, Vec<_>>::new();
        for found in rules
            .calibrations(deployment, Timestamp::MIN)?
            .into_iter()
            .filter(|found| found.void.is_none())
        {
            calibrations.entry(found.spec).or_default().push(found.id);
        }
        Ok(Self {
            rules,
            calibrations,
        })
    }
}

impl fmt::Display for Replayed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spec = self
            .spec
            .as_ref()
            .map(|spec| format!("  {spec}"))
            .unwrap_or_default();
        write!(f, "{}  {:.0}{spec}", self.id, self.at)?;
        self.changes
            .iter()
            .try_for_each(|change| write!(f, "\n  changes: {change}"))?;
        let rest = if self.changes.is_empty() {
            ""
        } else {
            " the rest"
        };
        self.unjudged
            .iter()
            .try_for_each(|why| write!(f, "\n  cannot judge{rest}: {why}"))
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            decisions,
            same,
            changed,
            unjudged,
        } = self;
        write!(
            f,
            "Of {decisions} decisions, {changed} would change, {same} would not, and {unjudged} cannot be judged."
        )
    }
}

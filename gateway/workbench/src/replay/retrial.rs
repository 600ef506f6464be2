//! One decision judged again, stage by stage.

use decigate_chain::record::Decision;
use decigate_engine::bundle::{GATE_MODEL, SCREEN_MODEL};
use decigate_engine::{EXTRACT_ROUTE, SCAN_ROUTE, STREAM_ROUTE};
use decigate_policies::workbench::Scenario;
use decigate_policies::{Classes, Rulebook, Verdict};
use decigate_specs::Outcome;

use super::then_and_now::{Bundle, Side, Sides, Unknowable};
use super::{outcome, route};
use crate::scenario::{Gone, scenario, verdict};

/// Adds what would change. The error says why it could go no further.
pub(super) fn compare(
    tenant: &str,
    decision: &Decision,
    then: &Bundle,
    now: &Bundle,
    changes: &mut Vec<String>,
) -> Result<(), Unknowable> {
    if [SCAN_ROUTE, STREAM_ROUTE].contains(&decision.context.route.as_str()) {
        return Err("it was only scanned, and its text is not kept");
    }
    let access = decision
        .access
        .as_ref()
        .ok_or("it was refused before policy was asked")?;
    let was_allowed = verdict(access).denied.is_none();
    let before = scenario(tenant, decision, &then.rules.book)
        .map_err(|_| "its own bundle lacks its caller or spec")?;
    match (
        was_allowed,
        taken_now(tenant, decision, &before, &now.rules.book),
    ) {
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
            compare_taken(
                &Sides {
                    decision,
                    then,
                    now,
                },
                changes,
            )
        }
    }
}

/// Why the working rules would refuse a request.
#[derive(Debug, thiserror::Error)]
enum Refused {
    #[error(transparent)]
    Gone(#[from] Gone),
    #[error("{0}")]
    Denied(Verdict),
}

/// The request under the working rules, or why they would refuse it.
fn taken_now(
    tenant: &str,
    decision: &Decision,
    before: &Scenario,
    book: &Rulebook,
) -> Result<Scenario, Refused> {
    // A claim of the caller's own class leaves no trace, and is taken as no claim.
    let Classes { trusted, claimed } = before.classes;
    let asserted = (trusted != before.caller.data_class).then_some(trusted);
    let mut after = scenario(tenant, decision, book)?;
    after.classes = Classes::of(&after.caller, claimed.or(asserted));
    let access = book.may_use(&after.caller, &after.spec, after.classes);
    if access.denied.is_none() {
        Ok(after)
    } else {
        Err(Refused::Denied(access))
    }
}

fn compare_taken(sides: &Sides<'_>, changes: &mut Vec<String>) -> Result<(), Unknowable> {
    let decision = sides.decision;
    if decision.context.route == EXTRACT_ROUTE {
        return Err("it was an extraction, and its text is not kept");
    }
    if sides.then.scenario.spec.jurisdictions != sides.now.scenario.spec.jurisdictions {
        return Err("its jurisdiction table has changed, and its state is not kept");
    }
    let old_packs = sides.then.packs();
    let new_packs = sides.now.packs();
    // Each pack that matched must be as it was, for the match to stand.
    let matched = |name: &str| {
        decision
            .tripwires
            .iter()
            .any(|rule| rule.split('/').next() == Some(name))
    };
    let matches_stand = old_packs
        .iter()
        .all(|pack| !matched(pack.0) || new_packs.contains(pack));
    if decision.verdicts.is_empty() {
        return match decision.outcome {
            Some(Outcome::Escalate) if matches_stand => Ok(()),
            Some(Outcome::Escalate) => Err("a rule pack that it tripped has changed or is dropped"),
            _ => Err("it was turned away before any destination was considered"),
        };
    }
    let rerouted = route::compare(sides, changes);
    if rerouted.is_ok() {
        outcome::compare(sides, changes)?;
    }
    let has_new_pack = !new_packs.iter().all(|pack| old_packs.contains(pack));
    let differs =
        |file| sides.then.bundle.rules.files.get(file) != sides.now.bundle.rules.files.get(file);
    if has_new_pack || (decision.restricted && !matches_stand) {
        Err("its rule packs have changed, and its text is not kept")
    } else if decision.model_scanned && differs(GATE_MODEL) {
        Err("the gate's model has changed, and its text is not kept")
    } else if decision.crisis_screen.is_some() && differs(SCREEN_MODEL) {
        Err("the crisis screen has changed, and its text is not kept")
    } else {
        rerouted
    }
}

//! Finding what staff did. Such a record has an actor and no caller, and only the decision that it
//! is about has a subject or a ref.

use std::collections::HashSet;
use std::ops::ControlFlow;

use decigate_chain::record::{Event, Record};
use decigate_store::{Error, Filter, Store};

const KINDS: [&str; 4] = [
    "label",
    "access",
    "escalation_acknowledged",
    "escalation_resolved",
];

/// As [`Store::find`]. For these kinds, `caller` names the actor, and a subject, a ref or an
/// outcome is that of the decision.
pub(super) async fn find(
    store: &mut Store,
    tenant: &str,
    filter: &Filter,
    limit: usize,
) -> Result<Vec<Record>, Error> {
    let kind = filter.kind.as_deref().unwrap_or_default();
    if !KINDS.contains(&kind) {
        return store.find(tenant, filter, limit).await;
    }
    let mut own = filter.clone();
    let actor = own.caller.take();
    let of_decision = Filter {
        subject: own.subject.take(),
        subjects_devices: std::mem::take(&mut own.subjects_devices),
        reference: own.reference.take(),
        ..Filter::of_kind("decision")
    };
    let outcome = own.outcome.take_if(|_| kind == "label");
    let decisions = decision_ids(store, tenant, &of_decision).await?;
    if decisions.as_ref().is_some_and(HashSet::is_empty) {
        return Ok(Vec::new());
    }

    let mut found = Vec::new();
    let collect = |record: Record| {
        let (by, about) = actor_and_decision(&record.event);
        let is_by_actor = actor.is_none() || by == actor.as_deref();
        let is_about_them = match &decisions {
            Some(ids) => about.is_some_and(|id| ids.contains(id)),
            None => true,
        };
        let has_outcome = match &record.event {
            Event::Label(label) => outcome.is_none_or(|wanted| label.result.outcome == wanted),
            _ => true,
        };
        if is_by_actor && is_about_them && has_outcome {
            found.push(record);
        }
        if found.len() < limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    store.visit(tenant, &own, collect).await?;
    Ok(found)
}

/// `None` if the filter names no subject and no ref.
async fn decision_ids(
    store: &mut Store,
    tenant: &str,
    filter: &Filter,
) -> Result<Option<HashSet<String>>, Error> {
    if filter.subject.is_none() && filter.reference.is_none() {
        return Ok(None);
    }
    let mut ids = HashSet::new();
    let collect = |record: Record| {
        ids.insert(record.id);
        ControlFlow::Continue(())
    };
    store.visit(tenant, filter, collect).await?;
    Ok(Some(ids))
}

fn actor_and_decision(event: &Event) -> (Option<&str>, Option<&str>) {
    match event {
        Event::Label(label) => (Some(&label.actor), Some(&label.decision)),
        Event::Access { actor, .. } => (Some(actor), None),
        Event::EscalationAcknowledged { actor, decision }
        | Event::EscalationResolved {
            actor, decision, ..
        } => (Some(actor), Some(decision)),
        _ => (None, None),
    }
}

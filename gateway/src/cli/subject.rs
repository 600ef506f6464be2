//! All that the store holds about one subject.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use decigate_chain::DigestKey;
use decigate_chain::record::{Event, Record};
use decigate_store::{Filter, Store};

use super::reading::{Reading, note_devices_left_out};

/// Reads a `--subject`. An empty one is usually a variable that was not set.
pub(super) fn id(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("the id is empty");
    }
    Ok(text.into())
}

/// The subject's records within `range`, by tenant, with each call's result after its disclosure.
pub(super) async fn records(
    reading: &mut Reading,
    digests: &DigestKey,
    subject: &str,
    range: &Filter,
) -> Result<BTreeMap<String, Vec<Record>>> {
    let mut by_tenant = BTreeMap::new();
    let controls = reading.log.controls().clone();
    let mut devices_left_out = 0;
    for tenant in &reading.tenants {
        let digest = digests.of(tenant, "subject", subject);
        let filter = range.clone().about(Some(digest), &controls);
        devices_left_out += filter.devices_left_out(tenant, &controls);
        let mut records = reading.store.find(tenant, &filter, usize::MAX).await?;
        if !records.is_empty() {
            add_side_calls(&mut reading.store, tenant, range, &mut records).await?;
            by_tenant.insert(tenant.clone(), records);
        }
    }
    note_devices_left_out(devices_left_out);
    Ok(by_tenant)
}

/// The result of a shadow call names its decision, and not the subject.
async fn add_side_calls(
    store: &mut Store,
    tenant: &str,
    range: &Filter,
    records: &mut Vec<Record>,
) -> Result<()> {
    let mut shadowed = HashSet::new();
    for record in records.iter() {
        if let Event::Disclosure(disclosure) = &record.event
            && disclosure.purpose == "shadow"
        {
            shadowed.insert(&disclosure.context.input);
        }
    }
    let mut side_calls = Vec::new();
    for record in records.iter() {
        if let Event::Decision(decision) = &record.event
            && shadowed.contains(&decision.context.input)
        {
            let filter = Filter {
                kind: Some("side_calls".into()),
                decision: Some(record.id.clone()),
                ..range.clone()
            };
            side_calls.extend(store.find(tenant, &filter, usize::MAX).await?);
        }
    }
    records.extend(side_calls);
    Ok(())
}

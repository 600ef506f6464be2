//! Reading records. Each read is itself a record, committed before anything is shown.

use std::num::NonZeroUsize;

use decigate_chain::Omission;
use decigate_chain::record::Record;
use decigate_engine::ErrorType;
use decigate_specs::Outcome;
use decigate_store::{Filter, Order, Store};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Client;
use super::refused::Refused;
use super::staff_search;

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

/// Which of the caller's own tenant's records to list, newest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// Only the caller's own is allowed.
    pub tenant: Option<String>,
    /// Such as `decision`, `disclosure` or `label`.
    pub kind: Option<String>,
    pub spec: Option<String>,
    pub caller: Option<String>,
    pub outcome: Option<Outcome>,
    /// As the host sent it.
    pub subject: Option<String>,
    /// As the host sent it.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The `input` digest of a record, to find others about the same text. Never the text itself.
    pub input: Option<String>,
    /// The labels of this decision.
    pub decision: Option<String>,
    /// Only what was drawn for labelling.
    pub sampled: Option<bool>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// The `next` of the page before.
    pub before: Option<u64>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Page {
    #[schemars(with = "Vec<serde_json::Map<String, Value>>")]
    pub records: Vec<Record>,
    /// Pass it as `before` for the next page. Null on the last.
    pub next: Option<u64>,
    /// Records of the range that were not searched: destroyed, or in a segment that is not at hand.
    pub left_out: Vec<Omission>,
    /// How many devices' records could not be matched by `subject`, `ref` or `input`, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices_left_out: Option<NonZeroUsize>,
}

pub async fn search(client: &Client, query: Query) -> Result<Page, Refused> {
    let tenant = client.tenant();
    if query.tenant.is_some_and(|asked| asked != tenant) {
        client.record_access("search", false).await?;
        return Err(Refused::new(
            ErrorType::Policy,
            "a caller may read only its own tenant's records",
        ));
    }
    let mut store = client.open_records("search").await?;
    let limit = query.limit.unwrap_or(DEFAULT_PAGE);
    if !(1..=MAX_PAGE).contains(&limit) {
        return Err(Refused::invalid(format!(
            "`limit` must be from 1 to {MAX_PAGE}"
        )));
    }
    let is_digest =
        |text: &str| text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if query
        .input
        .as_deref()
        .is_some_and(|input| !is_digest(input))
    {
        return Err(Refused::invalid(
            "`input` is the digest in a record; to search by text, run `decigate audit match`",
        ));
    }
    let digests = &client.gateway.engine.digests;
    let filter = Filter {
        kind: query.kind,
        spec: query.spec,
        caller: query.caller,
        outcome: query.outcome,
        reference: query
            .reference
            .map(|reference| digests.of(tenant, "ref", &reference)),
        input: query.input,
        decision: query.decision,
        sampled: query.sampled == Some(true),
        from: query.from,
        to: query.to,
        before: query.before,
        order: Order::NewestFirst,
        ..Filter::default()
    };
    let subject = query.subject.map(|id| digests.of(tenant, "subject", &id));
    let controls = client.gateway.log.controls().clone();
    let filter = filter.about(subject, &controls);
    let mut records = staff_search::find(&mut store, tenant, &filter, limit + 1).await?;
    let has_more = records.len() > limit;
    records.truncate(limit);
    let next = match records.last() {
        Some(last) if has_more => Some(store.position(last).await?),
        _ => None,
    };
    let left_out = store.left_out(tenant, &filter).await?;
    Ok(Page {
        records,
        next,
        left_out,
        devices_left_out: NonZeroUsize::new(filter.devices_left_out(tenant, &controls)),
    })
}

pub async fn record(client: &Client, id: &str) -> Result<Record, Refused> {
    let mut store = client.open_records("read").await?;
    own_record(&mut store, client, id).await
}

/// Another tenant's record is refused exactly as one that does not exist.
pub(super) async fn own_record(
    store: &mut Store,
    client: &Client,
    id: &str,
) -> Result<Record, Refused> {
    match store.record(id).await? {
        Some(record) if record.tenant() == client.tenant() => Ok(record),
        _ => Err(Refused::new(
            ErrorType::NotFound,
            "this tenant has no record with that id, or it is in a segment that is gone",
        )),
    }
}

//! Reading the records that bear on escalations: one tenant's past, and everyone's new ones.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::time::Duration;

use decigate_chain::record::{Event, Record};
use decigate_chain::{LOCAL_CHAIN, tenant_of};
use decigate_store::{Error, Filter, LaneEnd, Order, Store};
use tokio::time::timeout;

/// The records that a ledger is made from.
const BEARING_ON_ONE: &[(&str, &str)] = &[
    ("outcome", "escalate"),
    ("kind", "escalation_acknowledged"),
    ("kind", "escalation_carried"),
    ("kind", "escalation_resolved"),
    ("kind", "notice"),
    ("kind", "notice_delivered"),
];

const ANSWERS: &[(&str, &str)] = &[
    ("kind", "escalation_acknowledged"),
    ("kind", "escalation_resolved"),
];

const COMMITS_PER_READ: usize = 32;
const REREAD_AFTER_LOSS: i64 = 10_000;
const READ_WAIT: Duration = Duration::from_secs(5);

/// Follows the store from the moment of its first read, whoever writes to it.
#[derive(Default)]
pub(super) struct Feed {
    /// The number of the last commit read, by lane.
    read_through: Option<HashMap<i64, i64>>,
    /// The lanes as they were when this round of reading began.
    unread: Vec<LaneEnd>,
}

impl Feed {
    /// Notes how far the store reaches now. [`Self::next`] reads that far, so it ends under load.
    pub async fn look(&mut self, store: &mut Store) -> Result<(), Error> {
        self.unread = in_time(store.lanes()).await?;
        let ends = self.unread.iter().map(|end| (end.lane, end.number));
        let read_through = self.read_through.get_or_insert_with(|| ends.collect());
        for end in &self.unread {
            // After a failover that lost commits, new ones take numbers that have been read.
            if let Some(read) = read_through.get_mut(&end.lane)
                && *read > end.number
            {
                *read = (end.number - REREAD_AFTER_LOSS).max(0);
            }
        }
        Ok(())
    }

    /// Some new records, or `None` once all have been read.
    pub async fn next(&mut self, store: &mut Store) -> Result<Option<Vec<Record>>, Error> {
        let read_through = self.read_through.get_or_insert_default();
        while let Some(end) = self.unread.last() {
            let read = read_through.entry(end.lane).or_default();
            if *read >= end.number {
                self.unread.pop();
                continue;
            }
            let commits = in_time(store.commits_after(end.lane, *read, COMMITS_PER_READ)).await?;
            let mut records = Vec::new();
            for part in commits.iter().flat_map(|commit| &commit.parts) {
                if is_announced(tenant_of(&part.label.chain)) && may_bear_on_one(&part.records) {
                    let lines = part.records.lines().filter(|line| may_bear_on_one(line));
                    records.extend(lines.filter_map(parse));
                }
            }
            *read = commits.last().map_or(end.number, |commit| commit.number);
            return Ok(Some(records));
        }
        Ok(None)
    }
}

/// A failover can leave a connection silent for good, while the writer goes on with a new one.
async fn in_time<T>(reading: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let answer = timeout(READ_WAIT, reading).await;
    answer.unwrap_or(Err(Error::Timeout))
}

/// One record that cannot be read, such as a later release's, must not stop the feed for everyone.
fn parse(line: &str) -> Option<Record> {
    let record = serde_json::from_str(line).ok();
    if record.is_none() {
        tracing::error!("a record about an escalation cannot be read; export and verify the store");
    }
    record
}

/// Spares parsing nearly every record. It holds for all of [`BEARING_ON_ONE`].
fn may_bear_on_one(lines: &str) -> bool {
    lines.contains("\"escalat") || lines.contains("\"notice")
}

fn is_announced(tenant: &str) -> bool {
    !tenant.starts_with('_') || tenant == LOCAL_CHAIN
}

/// Reads newest first, so that what was done about an escalation comes before the escalation. It
/// then never looks untouched to a courier that is already at work.
pub(super) async fn visit_past(
    store: &mut Store,
    tenant: &str,
    mut take: impl FnMut(Record) + Send,
) -> Result<(), Error> {
    let filter = Filter {
        any_of: BEARING_ON_ONE,
        order: Order::NewestFirst,
        // An archive restates what is open, and a segment could lack the answer to what is not.
        stored_only: true,
        ..Filter::default()
    };
    // These may have been committed after their own notices.
    let mut recorded_late = Vec::new();
    let visit = |record: Record| {
        if is_recorded_late(&record) {
            recorded_late.push(record);
        } else {
            take(record);
        }
        ControlFlow::Continue(())
    };
    let visited = store.visit(tenant, &filter, visit).await;
    recorded_late.into_iter().for_each(take);
    visited
}

/// One record of the tenant's and the answers to it, also from an archive's segments.
pub(super) async fn with_answers(
    store: &mut Store,
    tenant: &str,
    id: &str,
) -> Result<Option<(Record, Vec<Record>)>, Error> {
    let record = store.record(id).await?;
    let Some(record) = record.filter(|record| record.tenant() == tenant) else {
        return Ok(None);
    };
    let filter = Filter {
        any_of: ANSWERS,
        decision: Some(id.into()),
        ..Filter::default()
    };
    let answers = store.find(tenant, &filter, usize::MAX).await?;
    Ok(Some((record, answers)))
}

fn is_recorded_late(record: &Record) -> bool {
    matches!(&record.event, Event::Decision(decision) if decision.delivered_unaudited.is_some())
}

pub(super) async fn tenants(store: &mut Store) -> Result<Vec<String>, Error> {
    let mut tenants = store.tenants().await?;
    tenants.retain(|tenant| is_announced(tenant));
    Ok(tenants)
}

//! Recorded decisions, judged again under the working bundle. No content is stored, and none is
//! needed.

mod outcome;
mod retrial;
mod route;
mod then_and_now;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use decigate_chain::record::{Event, Record};
use decigate_engine::bundle::Rules;
use decigate_runtime::Deployment;
use decigate_runtime::history::bundle_of_the_day;
use decigate_signing::Trust;
use decigate_specs::counted;
use decigate_store::{Filter, Store};
use jiff::Timestamp;
use serde::Serialize;

use self::then_and_now::Bundle;

/// Records read at a time.
const PAGE: usize = 2000;

pub struct Replay {
    pub totals: Totals,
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

impl Replay {
    pub fn new(deployment: &Deployment, working: Rules) -> Result<Self, decigate_runtime::Error> {
        Ok(Self {
            totals: Totals::default(),
            trust: deployment.trust()?,
            now: Bundle::new(Arc::new(working))?,
            past: HashMap::new(),
        })
    }

    /// Replays one tenant's decisions, oldest first. `each` is told how many records have been
    /// passed, and gets any decision that is worth listing.
    pub async fn tenant<E: From<decigate_store::Error>>(
        &mut self,
        store: &mut Store,
        tenant: &str,
        filter: &Filter,
        mut each: impl FnMut(u64, Option<Replayed>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut filter = Filter {
            kind: Some("decision".into()),
            ..filter.clone()
        };
        while let page = store.find(tenant, &filter, PAGE).await?
            && !page.is_empty()
        {
            for record in page {
                filter.after.pass(&record);
                each(
                    filter.after.count(),
                    self.record(store, tenant, record).await,
                )?;
            }
        }
        Ok(())
    }

    async fn record(
        &mut self,
        store: &mut Store,
        tenant: &str,
        record: Record,
    ) -> Option<Replayed> {
        let Event::Decision(decision) = record.event else {
            return None;
        };
        let digest = &decision.context.bundle;
        if !self.past.contains_key(digest) {
            let then = bundle_of_the_day(store, digest, &self.trust).await.ok();
            self.past.insert(
                digest.clone(),
                then.and_then(|then| Bundle::new(then.rules).ok()),
            );
        }
        let mut changes = Vec::new();
        let unjudged = match self.past.get(digest) {
            Some(Some(then)) => {
                retrial::compare(tenant, &decision, then, &self.now, &mut changes).err()
            }
            _ => Some("its bundle cannot be read from the store"),
        };
        self.totals.decisions += 1;
        if !changes.is_empty() {
            self.totals.changed += 1;
        } else if unjudged.is_some() {
            self.totals.unjudged += 1;
        } else {
            self.totals.same += 1;
            return None;
        }
        Some(Replayed {
            id: record.id,
            at: record.at,
            spec: decision.context.spec,
            changes,
            unjudged,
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
            "Of {}, {changed} would change, {same} would not, and {unjudged} cannot be judged.",
            counted(decisions, "decision")
        )
    }
}

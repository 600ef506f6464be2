//! Finding records in a store.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use decigate_chain::record::Record;
use decigate_chain::tenant_of;

use crate::commits::once_key;
use crate::error::Error;
use crate::filter::Filter;
use crate::matches::Matches;
use crate::scan::Order;
use crate::store::Store;

impl Store {
    /// Visits a tenant's matching records, in the order of their commits, until `visit` breaks.
    /// Memory does not grow with the chains. [`Self::left_out`] says what it could not look at.
    pub async fn visit(
        &mut self,
        tenant: &str,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let chains = self.chains(Some(tenant)).await?;
        let on_own_device = Filter {
            subject: None,
            ..filter.clone()
        };
        // Each chain's next matches, by their commit.
        let mut next = BTreeMap::new();
        for scan in self.scans(tenant, &chains, filter).await? {
            let is_own_device = filter.subjects_devices.contains(scan.chain);
            let wanted = if is_own_device {
                &on_own_device
            } else {
                filter
            };
            let mut matches = Matches::start(self, scan, wanted).await?;
            if let Some((commit, records)) = matches.next(self).await? {
                next.insert((commit, scan.chain), (records, Box::new(matches)));
            }
        }
        loop {
            let due = match filter.order {
                Order::OldestFirst => next.pop_first(),
                Order::NewestFirst => next.pop_last(),
            };
            let Some(((_, chain), (records, mut matches))) = due else {
                return Ok(());
            };
            if records.into_iter().try_for_each(&mut visit).is_break() {
                return Ok(());
            }
            if let Some((commit, records)) = matches.next(self).await? {
                next.insert((commit, chain), (records, matches));
            }
        }
    }

    /// Up to `limit` matching records.
    pub async fn find(
        &mut self,
        tenant: &str,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Record>, Error> {
        let mut found = Vec::new();
        let collect = |record| {
            found.push(record);
            if found.len() < limit {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        };
        self.visit(tenant, filter, collect).await?;
        Ok(found)
    }

    /// The record with this id, unless it is unknown or its segment is gone.
    pub async fn record(&mut self, id: &str) -> Result<Option<Record>, Error> {
        let Some((chain, _)) = Record::locate(id) else {
            return Ok(None);
        };
        // Postgres would fail on such a name, where it should find nothing.
        if chain.contains('\0') {
            return Ok(None);
        }
        let filter = Filter {
            id: Some(id.into()),
            ..Filter::default()
        };
        Ok(self.find(tenant_of(chain), &filter, 1).await?.pop())
    }

    /// The record that was committed with this once-only key, unless it is archived.
    pub async fn record_once(&mut self, tenant: &str, key: &str) -> Result<Option<Record>, Error> {
        let commit = self.commit_with_key(&once_key(tenant, key)).await?;
        match commit.and_then(|mut commit| commit.parts.pop()) {
            Some(part) if !part.records.is_empty() => {
                Ok(Some(serde_json::from_str(&part.records)?))
            }
            _ => Ok(None),
        }
    }
}

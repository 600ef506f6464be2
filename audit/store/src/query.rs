//! Finding records in a store.

use std::ops::ControlFlow;

use decigate_chain::export::millis;
use decigate_specs::Outcome;
use jiff::Timestamp;

use crate::record::Record;
use crate::store::Scan;
use crate::{Checkpoint, Error, Head, Notary, Store};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    OldestFirst,
    NewestFirst,
}

/// Which records of a chain to visit. Digests are as [`crate::DigestKey`] makes them.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub kind: Option<String>,
    pub spec: Option<String>,
    pub caller: Option<String>,
    pub outcome: Option<Outcome>,
    pub input: Option<String>,
    pub subject: Option<String>,
    pub reference: Option<String>,
    /// The decision that a label is about.
    pub decision: Option<String>,
    pub sampled: bool,
    pub from: Option<Timestamp>,
    /// Exclusive.
    pub to: Option<Timestamp>,
    /// Exclusive bounds on `seq`.
    pub after: Option<u64>,
    pub before: Option<u64>,
    pub order: Order,
}

impl Filter {
    pub fn of_kind(kind: &str) -> Self {
        Self {
            kind: Some(kind.into()),
            ..Self::default()
        }
    }

    /// Text that a matching line must hold, rarest first. Records are written in one spelling, so this is exact.
    fn needles(&self) -> Vec<String> {
        let outcome = self.outcome.map(|outcome| outcome.to_string());
        let fields = [
            ("input", &self.input),
            ("ref", &self.reference),
            ("subject", &self.subject),
            ("decision", &self.decision),
            ("caller", &self.caller),
            ("spec", &self.spec),
            ("outcome", &outcome),
            ("kind", &self.kind),
        ];
        let text = |(key, value): (&str, &Option<String>)| {
            Some(format!("\"{key}\":{}", serde_json::json!(value.as_ref()?)))
        };
        self.sampled
            .then(|| "\"sampled\":true".to_owned())
            .into_iter()
            .chain(fields.into_iter().filter_map(text))
            .collect()
    }
}

impl Store {
    /// Visits matching records until `visit` breaks. Memory does not grow with the chain.
    pub async fn visit(
        &mut self,
        chain: &str,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let needles = filter.needles();
        let after = filter.after.unwrap_or(0);
        let before = filter.before.unwrap_or(u64::MAX);
        let bound = |seq: u64| i64::try_from(seq).unwrap_or(i64::MAX);
        let first = self
            .commit_at(chain, bound(after))
            .await?
            .map_or(0, |commit| commit.first_seq);
        let mut scan = Scan {
            chain,
            seqs: (first, bound(before)),
            times: millis(filter.from, filter.to),
            containing: needles.first().map_or("", String::as_str),
            once_only: filter.kind.as_deref() == Some("label"),
            order: filter.order,
        };
        while let page = self.page(&mut scan).await?
            && !page.is_empty()
        {
            for commit in &page {
                let mut lines: Vec<_> = commit.records.lines().collect();
                if filter.order == Order::NewestFirst {
                    lines.reverse();
                }
                for line in lines
                    .into_iter()
                    .filter(|line| needles.iter().all(|needle| line.contains(needle)))
                {
                    let record: Record = serde_json::from_str(line)?;
                    // A question's outcome is spelled like the decision's.
                    let outcome_matches = filter.outcome.is_none()
                        || matches!(&record.event, crate::record::Event::Decision(decision) if decision.outcome == filter.outcome);
                    if outcome_matches
                        && record.seq > after
                        && record.seq < before
                        && visit(record).is_break()
                    {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// The head of a chain, by its last signed checkpoint.
    pub async fn head(&mut self, chain: &str, notary: &Notary) -> Result<Head, Error> {
        let checkpoint = self.last_checkpoint(chain, notary).await?;
        Ok(checkpoint.map_or_else(
            || Head::origin(notary.deployment(), chain),
            |checkpoint| checkpoint.head,
        ))
    }

    /// The last checkpoint of every chain.
    pub async fn checkpoints(&mut self, notary: &Notary) -> Result<Vec<Checkpoint>, Error> {
        let mut checkpoints = Vec::new();
        for chain in self.chains().await? {
            checkpoints.extend(self.last_checkpoint(&chain, notary).await?);
        }
        Ok(checkpoints)
    }

    async fn last_checkpoint(
        &mut self,
        chain: &str,
        notary: &Notary,
    ) -> Result<Option<Checkpoint>, Error> {
        self.checkpoint(chain, i64::MAX)
            .await?
            .map(|stored| Ok(notary.recognise(chain, &stored)?))
            .transpose()
    }

    /// Up to `limit` matching records.
    pub async fn find(
        &mut self,
        chain: &str,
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
        self.visit(chain, filter, collect).await?;
        Ok(found)
    }

    /// The record with this id, unless it is unknown or archived.
    pub async fn record(&mut self, id: &str) -> Result<Option<Record>, Error> {
        let Some((chain, seq)) = Record::locate(id).filter(|(chain, _)| !chain.contains('\0'))
        else {
            return Ok(None);
        };
        let Some(commit) = self
            .commit_at(chain, i64::try_from(seq).unwrap_or(0))
            .await?
        else {
            return Ok(None);
        };
        let line = commit
            .records
            .lines()
            .find(|line| decigate_chain::seq_of(line.as_bytes()) == Some(seq));
        Ok(line
            .map(serde_json::from_str::<Record>)
            .transpose()?
            .filter(|record| record.id == id))
    }

    /// The record that was committed with this once-only key.
    pub async fn record_once(&mut self, chain: &str, key: &str) -> Result<Option<Record>, Error> {
        let commit = self
            .commit_once(chain, key)
            .await?
            .filter(|commit| !commit.records.is_empty());
        Ok(commit
            .map(|commit| serde_json::from_str(&commit.records))
            .transpose()?)
    }
}

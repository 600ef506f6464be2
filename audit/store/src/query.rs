//! Finding records in a store.

use std::ops::ControlFlow;

use decigate_chain::export::millis;
use decigate_chain::record::{Event, Record};
use decigate_chain::{Checkpoint, Head, Notary, seq_of};
use decigate_specs::Outcome;
use jiff::Timestamp;

use crate::error::Error;
use crate::scan::{Bounds, Order, Rows, Scan};
use crate::store::Store;

/// Which records of a chain to visit. Digests are as [`decigate_chain::DigestKey`] makes them.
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

    pub(crate) fn seqs(&self) -> Bounds {
        let signed = |seq: u64| i64::try_from(seq).unwrap_or(i64::MAX);
        let first = signed(self.after.unwrap_or(0)).saturating_add(1);
        let last = self.before.map_or(i64::MAX, |before| signed(before) - 1);
        Bounds::new(first, last)
    }

    pub(crate) fn times(&self) -> Bounds {
        let (first, last) = millis(self.from, self.to);
        Bounds::new(first, last)
    }

    /// What a line's text cannot settle.
    fn admits(&self, record: &Record) -> bool {
        let in_range = self.after.is_none_or(|after| record.seq > after)
            && self.before.is_none_or(|before| record.seq < before);
        // A question's outcome is spelled like the decision's.
        let outcome = match &record.event {
            Event::Decision(decision) => decision.outcome,
            _ => None,
        };
        in_range && (self.outcome.is_none() || self.outcome == outcome)
    }

    /// Text that a matching line must hold, rarest first. Records are written in one spelling.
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
        let mut needles = Vec::new();
        if self.sampled {
            needles.push("\"sampled\":true".to_owned());
        }
        for (key, value) in fields {
            if let Some(value) = value {
                needles.push(format!("\"{key}\":{}", serde_json::json!(value)));
            }
        }
        needles
    }
}

impl Store {
    /// Visits matching records until `visit` breaks. Memory does not grow with the chain.
    /// [`Self::left_out`] says which records it could not look at.
    pub async fn visit(
        &mut self,
        chain: &str,
        filter: &Filter,
        mut visit: impl FnMut(Record) -> ControlFlow<()> + Send,
    ) -> Result<(), Error> {
        let needles = filter.needles();
        let mut seqs = filter.seqs();
        seqs.first = self.commit_start(chain, seqs.first).await?;
        let rows = match filter.kind.as_deref() {
            Some("label") => Rows::OnceOnly,
            _ => Rows::All,
        };
        let scan = Scan {
            chain,
            seqs,
            times: filter.times(),
            containing: needles.first().map_or("", String::as_str),
            rows,
            order: filter.order,
        };
        let mut commits = scan.start();
        while let Some(commit) = commits.next(self).await? {
            let mut lines: Vec<_> = commit.records.lines().collect();
            lines.retain(|line| needles.iter().all(|needle| line.contains(needle)));
            if filter.order == Order::NewestFirst {
                lines.reverse();
            }
            for line in lines {
                let record = serde_json::from_str(line)?;
                if filter.admits(&record) && visit(record).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The head of a chain, by its last signed checkpoint.
    pub async fn head(&mut self, chain: &str, notary: &Notary) -> Result<Head, Error> {
        match self.last_checkpoint(chain, notary).await? {
            Some(checkpoint) => Ok(checkpoint.head),
            None => Ok(Head::origin(notary.deployment(), chain)),
        }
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
        match self.checkpoint(chain, i64::MAX).await? {
            Some(stored) => Ok(Some(notary.recognise(chain, &stored)?)),
            None => Ok(None),
        }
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
        let Some((chain, seq)) = Record::locate(id) else {
            return Ok(None);
        };
        // Postgres would fail on such a name, where it should find nothing.
        if chain.contains('\0') {
            return Ok(None);
        }
        let Some(commit) = self
            .commit_at(chain, i64::try_from(seq).unwrap_or(0))
            .await?
        else {
            return Ok(None);
        };
        let mut lines = commit.records.lines();
        let Some(line) = lines.find(|line| seq_of(line.as_bytes()) == Some(seq)) else {
            return Ok(None);
        };
        let record: Record = serde_json::from_str(line)?;
        Ok(Some(record).filter(|record| record.id == id))
    }

    /// The record that was committed with this once-only key, unless it is archived.
    pub async fn record_once(&mut self, chain: &str, key: &str) -> Result<Option<Record>, Error> {
        match self.commit_once(chain, key).await? {
            Some(commit) if !commit.records.is_empty() => {
                Ok(Some(serde_json::from_str(&commit.records)?))
            }
            _ => Ok(None),
        }
    }
}

//! Where records are committed, and the proof that one of a given kind was.
#![expect(
    async_fn_in_trait,
    reason = "a browser's futures are not Send, so no bound is stated; a native host's are inferred"
)]

use std::marker::PhantomData;

use crate::receipt::Receipt;
use crate::record::{Decision, Disclosure, Event};

pub trait Recorder {
    /// Returns once the record is durable. The host's controls are then at least as new as it is.
    async fn commit(&self, chain: &str, event: &Event) -> Result<Receipt, CommitError>;

    /// Keeps, as best it can, an escalation that was delivered although its commit failed.
    async fn keep_for_later(&self, chain: &str, escalation: Decision);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the record was not committed ({code})")]
pub struct CommitError {
    /// What callers see in `audit.code`.
    pub code: &'static str,
}

/// The receipt of a record of this kind. Only committing such a record makes one.
#[derive(Debug)]
pub struct Committed<Kind> {
    receipt: Receipt,
    kind: PhantomData<Kind>,
}

impl<Kind: Into<Event>> Committed<Kind> {
    pub async fn commit(
        recorder: &impl Recorder,
        chain: &str,
        record: Kind,
    ) -> Result<Self, CommitError> {
        let receipt = recorder.commit(chain, &record.into()).await?;
        Ok(Self {
            receipt,
            kind: PhantomData,
        })
    }

    pub fn id(&self) -> &str {
        self.receipt.id()
    }

    pub fn into_receipt(self) -> Receipt {
        self.receipt
    }
}

impl From<Decision> for Event {
    fn from(decision: Decision) -> Self {
        Self::Decision(Box::new(decision))
    }
}

impl From<Disclosure> for Event {
    fn from(disclosure: Disclosure) -> Self {
        Self::Disclosure(Box::new(disclosure))
    }
}

//! Heads that someone outside the store has kept. Only these can expose the holder of the audit key.

use jiff::Timestamp;
use serde::Deserialize;

use crate::verify::{ChainSummary, Summary};
use crate::{Checkpoint, Head};

/// A head from a receipt, a copied checkpoint or an earlier export.
#[derive(Clone, Debug)]
pub struct Anchor {
    pub source: String,
    pub chain: String,
    pub head: Head,
    /// When the head was committed.
    pub(crate) at: Timestamp,
    pub(crate) checkpoint: Option<Checkpoint>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    #[error("{0} is not a receipt; save a response's `audit` object, whose status is committed")]
    NotOne(String),
    #[error("{0} was altered: its id, position and checkpoint do not agree")]
    Altered(String),
}

impl Anchor {
    /// Reads receipts or copied checkpoints: `audit` objects, or whole responses, one after another.
    pub fn from_receipts(source: &str, text: &str) -> Result<Vec<Self>, ReceiptError> {
        let not_one = || ReceiptError::NotOne(source.into());
        let altered = || ReceiptError::Altered(source.into());
        let mut anchors = Vec::new();
        for value in
            serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter()
        {
            let value: serde_json::Value = value.map_err(|_| not_one())?;
            let receipt = value.get("audit").unwrap_or(&value);
            let checkpoint: Checkpoint = receipt
                .get("checkpoint")
                .and_then(|text| text.as_str())
                .ok_or_else(not_one)?
                .parse()
                .map_err(|_| altered())?;
            let Checkpoint { head, at, .. } = checkpoint;
            let signed = Self {
                source: source.into(),
                chain: checkpoint.chain.clone(),
                head,
                at,
                checkpoint: None,
            };
            let own = receipt
                .get("seq")
                .map(|_| Head::deserialize(receipt))
                .transpose()
                .map_err(|_| altered())?;
            let named = receipt
                .get("id")
                .and_then(|id| id.as_str())
                .map(crate::record::Record::locate);
            if receipt
                .get("chain")
                .is_some_and(|chain| *chain != signed.chain)
                || own.is_some_and(|own| {
                    own.seq > head.seq
                        || named.is_some_and(|named| named != Some((&signed.chain, own.seq)))
                })
            {
                return Err(altered());
            }
            anchors.extend(own.filter(|own| *own != head).map(|head| Self {
                head,
                ..signed.clone()
            }));
            anchors.push(Self {
                checkpoint: Some(checkpoint),
                ..signed
            });
        }
        if anchors.is_empty() {
            Err(not_one())
        } else {
            Ok(anchors)
        }
    }

    pub fn from_export(source: &str, earlier: &Summary) -> Vec<Self> {
        let anchor = |(chain, found): (&String, &ChainSummary)| {
            let head = found.head;
            let at = found.signed_at?;
            Some(Self {
                source: source.into(),
                chain: chain.clone(),
                head,
                at,
                checkpoint: None,
            })
        };
        earlier.chains.iter().filter_map(anchor).collect()
    }
}

//! Following the deployment's chain, whose sum is the controls.

use std::sync::Arc;
use std::time::Duration;

use decigate_chain::{Controls, DEPLOYMENT_CHAIN, Head, Notary};
use serde::{Deserialize, Serialize};

use crate::commit::CONTROL_LANE;
use crate::compress::{compress, decompress};
use crate::error::{Damage, Error};
use crate::log::Log;
use crate::shared::COMMIT_TIMEOUT;
use crate::sql::Value;
use crate::store::Store;

const COMMITS_PER_READ: usize = 32;
/// A start replays at most about this many records.
const SUMMARISE_EVERY: u64 = 32;
const LOOK_AGAIN: Duration = Duration::from_millis(10);

impl Log {
    /// As [`Self::controls`], with all that any process had committed when this was called.
    pub async fn current_controls(&self) -> Result<Arc<Controls>, Error> {
        let waiting = async {
            let lanes = self.control_reader().await?.lanes().await?;
            let end = lanes.iter().find(|end| end.lane == CONTROL_LANE);
            let commits = end.map_or(0, |end| end.number);
            // The writer catches up at its next commit or poll.
            while self.controls().commits < commits {
                tokio::time::sleep(LOOK_AGAIN).await;
            }
            Ok(self.controls().clone())
        };
        let waited = tokio::time::timeout(COMMIT_TIMEOUT, waiting).await;
        waited.unwrap_or(Err(Error::Timeout))
    }
}

/// The controls as of one commit of the deployment's chain.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub controls: Controls,
    pub head: Head,
    /// That commit's number in its lane.
    pub number: i64,
    /// The `seq` of the newest summary known to be in the store.
    #[serde(skip)]
    stored_at: u64,
}

impl Summary {
    /// The stored summary if it is genuine and of this very chain, or else the chain's origin.
    pub async fn load(store: &mut Store, notary: &Notary) -> Result<Self, Error> {
        let sql = "SELECT signature, body FROM summaries ORDER BY id DESC LIMIT 1";
        if let Some((signature, body)) = store.fetch_one::<(Vec<u8>, Vec<u8>)>(sql, &[]).await?
            && notary.recognises_summary(&body, &signature)
            && let Ok(mut summary) = serde_json::from_slice::<Self>(&decompress(&body)?)
            && summary.is_in(store).await?
        {
            summary.stored_at = summary.head.seq;
            summary.controls.commits = summary.number;
            return Ok(summary);
        }
        Ok(Self {
            controls: Controls::default(),
            head: Head::origin(notary.deployment(), DEPLOYMENT_CHAIN),
            number: 0,
            stored_at: 0,
        })
    }

    /// Whether the store still has the commit that this sums up to.
    pub async fn is_in(&self, store: &mut Store) -> Result<bool, Error> {
        if self.number == 0 {
            return Ok(true);
        }
        let commit = store
            .commits_after(CONTROL_LANE, self.number - 1, 1)
            .await?
            .pop();
        let last_part = commit.and_then(|mut commit| commit.parts.pop());
        Ok(last_part.is_some_and(|part| part.label.head == self.head))
    }

    /// Applies the chain's new records, once they are shown to be chained and signed. Returns
    /// whether there were any.
    pub async fn catch_up(&mut self, store: &mut Store, notary: &Notary) -> Result<bool, Error> {
        let mut page = store
            .commits_after(CONTROL_LANE, self.number, COMMITS_PER_READ)
            .await?;
        if page.is_empty() {
            return Ok(false);
        }
        let mut newer = self.clone();
        let mut checkpoint = String::new();
        loop {
            for commit in &page {
                for part in &commit.parts {
                    part.follow(&mut newer.head).map_err(Error::Damaged)?;
                    for line in part.records.lines() {
                        newer.controls.follow(serde_json::from_str(line)?);
                    }
                    checkpoint = commit.checkpoint_of(part);
                }
                newer.number = commit.number;
            }
            if page.len() < COMMITS_PER_READ {
                break;
            }
            page = store
                .commits_after(CONTROL_LANE, newer.number, COMMITS_PER_READ)
                .await?;
        }
        if notary.recognise(DEPLOYMENT_CHAIN, &checkpoint)?.head != newer.head {
            let chain = DEPLOYMENT_CHAIN.into();
            return Err(Error::Damaged(Damage::Unsigned { chain }));
        }
        newer.controls.commits = newer.number;
        *self = newer;
        Ok(true)
    }

    /// A copy to store, once enough records have followed the last.
    pub fn take_if_due(&mut self) -> Option<Self> {
        if self.head.seq < self.stored_at + SUMMARISE_EVERY {
            return None;
        }
        self.stored_at = self.head.seq;
        Some(self.clone())
    }

    pub async fn store(&self, store: &mut Store, notary: &Notary) -> Result<(), Error> {
        let body = compress(&serde_json::to_vec(self)?)?;
        let signature = notary.sign_summary(&body);
        let sql = "INSERT INTO summaries (signature, body) VALUES ($1, $2)";
        let _turn = store.wait_for_turn().await?;
        store
            .run(sql, &[Value::Bytes(&signature), Value::Bytes(&body)])
            .await
    }
}

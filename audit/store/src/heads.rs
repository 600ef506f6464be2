//! Where chains end, by their last signed checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use decigate_chain::{Checkpoint, GoodSignatures, Head, Notary};

use crate::commit::{StoredPart, checkpoints_of};
use crate::error::{Damage, Error};
use crate::sql::{Value, rows_of_places};
use crate::store::Store;

const CHAINS_PER_READ: usize = 128;

/// The end of a chain.
pub struct End {
    pub checkpoint: Checkpoint,
    /// Its last commit was only a heartbeat.
    pub is_heartbeat: bool,
    /// Of its last commit.
    pub(crate) lane: i64,
    pub(crate) number: i64,
}

impl Store {
    /// The head of a chain, which is its origin if it has no records.
    pub async fn head(&mut self, chain: &str, notary: &Notary) -> Result<Head, Error> {
        self.look().await?;
        let end = self.ends_of(&[chain.into()], notary).await?.pop();
        let origin = || Head::origin(notary.deployment(), chain);
        Ok(end.map_or_else(origin, |end| end.checkpoint.head))
    }

    /// The last checkpoint of every chain.
    pub async fn checkpoints(&mut self, notary: &Notary) -> Result<Vec<Checkpoint>, Error> {
        let ends = self.ends(notary).await?;
        Ok(ends.into_iter().map(|end| end.checkpoint).collect())
    }

    pub async fn ends(&mut self, notary: &Notary) -> Result<Vec<End>, Error> {
        let chains = self.chains(None).await?;
        self.ends_of(&chains, notary).await
    }

    /// How many records a tenant has had, on all its chains.
    pub async fn count(&mut self, tenant: &str) -> Result<u64, Error> {
        let mut count = 0;
        for chain in self.chains(Some(tenant)).await? {
            count += self.last_seq(&chain).await?.unsigned_abs();
        }
        Ok(count)
    }

    /// The ends of those of the chains that have records, in the same order.
    pub(crate) async fn ends_of(
        &mut self,
        chains: &[String],
        notary: &Notary,
    ) -> Result<Vec<End>, Error> {
        let mut ends = Vec::new();
        let mut good = GoodSignatures::default();
        for some in chains.chunks(CHAINS_PER_READ) {
            let parts = self.last_parts(some).await?;
            for (stored, checkpoint) in parts.iter().zip(checkpoints_of(&parts)) {
                let chain = &stored.part.label.chain;
                let records = &stored.part.records;
                ends.push(End {
                    checkpoint: notary.recognise_among(&mut good, chain, &checkpoint)?,
                    lane: stored.commit.lane,
                    number: stored.commit.number,
                    is_heartbeat: records.lines().count() == 1
                        && records.contains(r#""kind":"heartbeat""#),
                });
            }
            // Each commit took a signature to check.
            tokio::task::yield_now().await;
        }
        Ok(ends)
    }

    /// In two round trips, however many chains there are.
    async fn last_parts(&mut self, chains: &[String]) -> Result<Vec<StoredPart>, Error> {
        let sql = format!(
            "SELECT column1, (SELECT last_commit FROM runs WHERE chain = column1 \
             ORDER BY first_seq DESC LIMIT 1) FROM (VALUES {}) AS wanted",
            rows_of_places(chains.len(), 1)
        );
        let names: Vec<_> = chains.iter().map(|chain| Value::Text(chain)).collect();
        let mut last_commits = BTreeMap::new();
        for (chain, filed) in self.fetch::<(String, Option<i64>)>(&sql, &names).await? {
            let unfiled = self.unfiled.places_of(&chain).last();
            if let Some(commit) = filed.max(unfiled.map(|place| place.commit)) {
                last_commits.insert(chain, commit);
            }
        }
        let ids = BTreeSet::from_iter(last_commits.values().copied());
        let mut found = BTreeMap::new();
        for commit in self.commits_with_ids(&Vec::from_iter(ids)).await? {
            let id = commit.id;
            for stored in commit.into_parts(|label| last_commits.get(&label.chain) == Some(&id)) {
                found.insert(stored.part.label.chain.clone(), stored);
            }
        }
        let mut parts = Vec::new();
        for chain in chains {
            match found.remove(chain) {
                Some(stored) => parts.push(stored),
                None if last_commits.contains_key(chain) => {
                    let chain = chain.clone();
                    return Err(Error::Damaged(Damage::MissingEnd { chain }));
                }
                None => {}
            }
        }
        Ok(parts)
    }
}

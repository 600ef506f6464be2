//! Which commits hold each chain's records.
//!
//! A commit is one row however many chains it moves, so the places of its parts are filed later, in
//! bulk. A reader looks through the few commits that are not filed yet, and so is never behind.

use std::collections::BTreeSet;

use decigate_chain::{DEPLOYMENT_CHAIN, tenant_of};

use crate::compress::compress;
use crate::error::Error;
use crate::sql::{Value, rows_of_places};
use crate::store::Store;
use crate::unfiled::{Place, Stretch, Unfiled};

/// How many commits of a lane are filed in one transaction.
const STEP: i64 = 4096;
const COMMITS_PER_READ: usize = 32;
const MAX_PLACES_PER_RUN: usize = 1024;
const RUNS_PER_INSERT: usize = 128;
const RUN_COLUMNS: usize = 7;

impl Store {
    /// Reads what was committed since the last look. Every read of chains starts with this.
    pub(crate) async fn look(&mut self) -> Result<(), Error> {
        self.look_no_further_than(i64::MAX).await.map(drop)
    }

    /// Returns whether that was as far as every lane goes.
    async fn look_no_further_than(&mut self, commits: i64) -> Result<bool, Error> {
        let ends = self.lanes().await?;
        let is_current = |(lane, known): (&i64, &Stretch)| {
            let end = ends.iter().find(|end| end.lane == *lane);
            end.is_some_and(|end| end.filed == known.filed && end.number >= known.read)
        };
        if !self.unfiled.lanes.iter().all(is_current) {
            self.unfiled = Unfiled::default();
        }
        let mut is_all = true;
        for end in ends {
            let fresh = Stretch {
                filed: end.filed,
                read: end.filed,
            };
            let mut read = self.unfiled.lanes.entry(end.lane).or_insert(fresh).read;
            let last = end.number.min(end.filed.saturating_add(commits));
            while read < last {
                let wanted = COMMITS_PER_READ.min((last - read) as usize);
                let page = self.commits_after(end.lane, read, wanted).await?;
                read = page.last().map_or(last, |commit| commit.number);
                page.iter().for_each(|commit| self.unfiled.add(commit));
            }
            is_all &= read >= end.number;
            self.unfiled.newest_commit = self.unfiled.newest_commit.max(end.id);
        }
        Ok(is_all)
    }

    /// Enters every commit in the directory. If another process is doing so, it is left to that.
    pub(crate) async fn file(&mut self) -> Result<(), Error> {
        loop {
            let is_all = self.look_no_further_than(STEP).await?;
            if self.unfiled.places.is_empty() {
                return Ok(());
            }
            self.begin_beside_writers().await?;
            let filed = self.file_what_was_read().await;
            match self.end(filed).await {
                Ok(()) if !is_all => {}
                Ok(()) | Err(Error::Conflict) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Makes the directory again from the commits. SQLite accepts no commit meanwhile.
    pub async fn rebuild_directory(&mut self) -> Result<(), Error> {
        self.begin_beside_writers().await?;
        let rebuilt = self.file_all_again().await;
        self.end(rebuilt).await
    }

    /// Call it within a transaction.
    pub(crate) async fn file_all_again(&mut self) -> Result<(), Error> {
        if !self.is_sqlite() {
            self.execute("LOCK TABLE filed IN EXCLUSIVE MODE").await?;
        }
        self.execute("DELETE FROM filed; DELETE FROM runs").await?;
        self.unfiled = Unfiled::default();
        loop {
            let is_all = self.look_no_further_than(STEP).await?;
            self.file_what_was_read().await?;
            if is_all {
                return Ok(());
            }
        }
    }

    async fn file_what_was_read(&mut self) -> Result<(), Error> {
        let Unfiled { lanes, places, .. } = std::mem::take(&mut self.unfiled);
        for (lane, Stretch { filed, read }) in lanes {
            if read > filed {
                // A null, like a taken key, is a conflict: someone else has filed these.
                let sql = "INSERT INTO filed VALUES ($1, CASE WHEN $2 = \
                    COALESCE((SELECT last_number \
                    FROM filed WHERE lane = $1 ORDER BY first_number DESC LIMIT 1), 0) \
                    THEN $2 + 1 END, $3)";
                self.run(sql, &[lane.into(), filed.into(), read.into()])
                    .await?;
            }
        }
        let mut runs = Vec::new();
        for (chain, places) in &places {
            let unbroken = places.chunk_by(|one, next| one.last_seq + 1 == next.first_seq);
            for run in unbroken.flat_map(|run| run.chunks(MAX_PLACES_PER_RUN)) {
                runs.push((chain.as_str(), run, compress(&serde_json::to_vec(run)?)?));
            }
        }
        for some in runs.chunks(RUNS_PER_INSERT) {
            let mut values = Vec::new();
            for (chain, run, stored) in some {
                values.extend(run_columns(chain, run, stored));
            }
            let rows = rows_of_places(some.len(), RUN_COLUMNS);
            self.run(&format!("INSERT INTO runs VALUES {rows}"), &values)
                .await?;
        }
        Ok(())
    }

    /// Everyone who has records, the deployment first. Names that start with `_` are no tenant's.
    pub async fn tenants(&mut self) -> Result<Vec<String>, Error> {
        let mut tenants = self.chains(None).await?;
        for chain in &mut tenants {
            chain.truncate(tenant_of(chain).len());
        }
        tenants.dedup();
        Ok(tenants)
    }

    /// A tenant's chains, or everyone's, by tenant and then by name. The deployment's is first:
    /// read in this order, the heads that it lists are never ahead of the rest.
    pub(crate) async fn chains(&mut self, tenant: Option<&str>) -> Result<Vec<String>, Error> {
        self.look().await?;
        let filed: Vec<(String,)> = match tenant {
            Some(tenant) => {
                // `~` and then any letter or digit sorts before `~~`.
                let others = chain_names("chain > $2 AND chain < $3");
                let sql =
                    format!("{others} UNION ALL SELECT MIN(chain) FROM runs WHERE chain = $1");
                let sql = format!("SELECT chain FROM ({sql}) AS found WHERE chain IS NOT NULL");
                let low = format!("{tenant}~");
                let high = format!("{tenant}~~");
                self.fetch(
                    &sql,
                    &[tenant.into(), low.as_str().into(), high.as_str().into()],
                )
                .await?
            }
            None => self.fetch(&chain_names("TRUE"), &[]).await?,
        };
        let mut chains: BTreeSet<_> = filed.into_iter().map(|(chain,)| chain).collect();
        let is_wanted = |chain: &&String| tenant.is_none_or(|tenant| tenant == tenant_of(chain));
        chains.extend(self.unfiled.places.keys().filter(is_wanted).cloned());
        Ok(in_order(chains))
    }
}

pub(crate) fn in_order(chains: BTreeSet<String>) -> Vec<String> {
    let mut chains = Vec::from_iter(chains);
    chains.sort_by_cached_key(|chain| (chain != DEPLOYMENT_CHAIN, tenant_of(chain).to_owned()));
    chains
}

/// Skips through the index, where DISTINCT would read all of it.
fn chain_names(condition: &str) -> String {
    format!(
        "WITH RECURSIVE names(chain) AS (SELECT MIN(chain) FROM runs WHERE {condition} UNION ALL \
         SELECT (SELECT MIN(chain) FROM runs WHERE chain > names.chain) \
         FROM names WHERE chain IS NOT NULL AND {condition}) \
         SELECT chain FROM names WHERE chain IS NOT NULL AND {condition}"
    )
}

fn run_columns<'a>(chain: &'a str, run: &[Place], stored: &'a [u8]) -> [Value<'a>; RUN_COLUMNS] {
    let least = |field: fn(&Place) -> i64| run.iter().map(field).min().unwrap_or(0).into();
    let most = |field: fn(&Place) -> i64| run.iter().map(field).max().unwrap_or(0).into();
    [
        chain.into(),
        least(|place| place.first_seq),
        least(|place| place.commit),
        most(|place| place.commit),
        least(|place| place.at),
        most(|place| place.at),
        stored.into(),
    ]
}

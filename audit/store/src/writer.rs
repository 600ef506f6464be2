//! Group commit. Heads are cached, and the store's unique key catches a race with another process. Then they take turns.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tokio::sync::{mpsc, oneshot};

use crate::log::{COMMIT_TIMEOUT, Shared};
use crate::record::Record;
use crate::store::{Commit, Scan};
use crate::{Checkpoint, Controls, DEPLOYMENT_CHAIN, Error, Head, Location, Log, Receipt, Store};

const MAX_BATCH: usize = 512;
/// How long a writer locks the store for each commit after losing a race. In a free race the busiest would always win.
const TAKE_TURNS: Duration = Duration::from_secs(1);

pub(crate) struct Entry {
    pub chain: Arc<str>,
    pub json: Vec<u8>,
    pub once: Option<String>,
    pub reply: oneshot::Sender<Result<Receipt, Error>>,
}

pub(crate) struct Writer {
    store: Store,
    shared: Arc<Shared>,
    heads: HashMap<Arc<str>, Head>,
    /// How far into the deployment's chain `shared.controls` reaches.
    controls_head: Head,
    /// The newest row that this writer has acknowledged.
    last_commit: Option<Commit>,
    lost_race: Option<Instant>,
    /// A transaction may still be open.
    in_turn: bool,
    reconnect: bool,
}

/// A batch turned into rows, with what holds if they are committed.
struct Sealed {
    commits: Vec<Commit>,
    receipts: Vec<(usize, Receipt)>,
}

impl Writer {
    pub async fn new(store: Store, shared: Arc<Shared>) -> Result<Self, Error> {
        let controls_head = Head::origin(shared.notary.load().deployment(), DEPLOYMENT_CHAIN);
        let heads = HashMap::new();
        let last_commit = None;
        let lost_race = None;
        let mut writer = Self {
            store,
            shared,
            heads,
            controls_head,
            last_commit,
            lost_race,
            in_turn: false,
            reconnect: false,
        };
        writer.refresh_controls().await?;
        Ok(writer)
    }

    pub async fn run(mut self, mut entries: mpsc::Receiver<Entry>) {
        let mut batch = Vec::new();
        let mut logged = None;
        loop {
            let result =
                match tokio::time::timeout(Log::POLL, entries.recv_many(&mut batch, MAX_BATCH))
                    .await
                {
                    Ok(0) => return,
                    Ok(taken) => {
                        // The first entry wakes the writer ahead of other ready requests, which may as well share this sync.
                        tokio::task::yield_now().await;
                        batch.extend(
                            std::iter::from_fn(|| entries.try_recv().ok()).take(MAX_BATCH - taken),
                        );
                        self.write(&mut batch).await
                    }
                    Err(_) => bounded(self.poll()).await,
                };
            if let Err(error) = result {
                let newly_failed = self.shared.healthy.swap(false, Ordering::Relaxed);
                if logged.replace(error.clone()).as_ref() != Some(&error) || newly_failed {
                    tracing::error!(%error, "answers are stopped until the audit store recovers");
                }
                self.forget();
                batch
                    .drain(..)
                    .for_each(|entry| drop(entry.reply.send(Err(error.clone()))));
            }
        }
    }

    /// Commits the batch, emptying it on success.
    async fn write(&mut self, batch: &mut Vec<Entry>) -> Result<(), Error> {
        let started = Instant::now();
        // Rows that were sent to Postgres with no word of their fate.
        let mut in_doubt: Option<Sealed> = None;
        let mut twins = Vec::new();
        let mut sealed = loop {
            match bounded(self.attempt(batch, &mut in_doubt, &mut twins)).await {
                Ok(sealed) => break sealed,
                Err(Error::Conflict) if started.elapsed() < COMMIT_TIMEOUT => {
                    self.lost_race = Some(Instant::now())
                }
                Err(error) if started.elapsed() > COMMIT_TIMEOUT / 2 => return Err(error),
                // After a failed sync SQLite can show rows that are not on disk, so its errors are final.
                Err(Error::Store(_) | Error::Timeout)
                    if matches!(self.shared.location, Location::Postgres(_)) =>
                {
                    self.forget();
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Err(error) => return Err(error),
            }
        };
        if !sealed.commits.is_empty() && !self.shared.healthy.swap(true, Ordering::Relaxed) {
            tracing::info!("the audit store has recovered");
        }
        if sealed
            .commits
            .iter()
            .any(|commit| commit.chain == DEPLOYMENT_CHAIN)
        {
            bounded(self.refresh_controls()).await?;
        }
        self.last_commit = sealed.commits.pop().or(self.last_commit.take());
        let mut receipts = sealed.receipts;
        receipts.sort_unstable_by_key(|(index, _)| *index);
        batch
            .drain(..)
            .zip(receipts)
            .for_each(|(entry, (_, receipt))| drop(entry.reply.send(Ok(receipt))));
        twins
            .into_iter()
            .for_each(|entry| drop(entry.reply.send(Err(Error::Duplicate))));
        Ok(())
    }

    async fn attempt(
        &mut self,
        batch: &mut Vec<Entry>,
        in_doubt: &mut Option<Sealed>,
        twins: &mut Vec<Entry>,
    ) -> Result<Sealed, Error> {
        self.connect().await?;
        self.in_turn |= in_doubt.is_some()
            || self
                .lost_race
                .is_some_and(|when| when.elapsed() < TAKE_TURNS);
        if self.in_turn {
            // The lock also waits out a commit that is still under way, so what is read from here on is settled.
            self.store.begin_briefly().await?;
            self.heads.clear();
            self.refresh_controls().await?;
        }
        let (sealed, landed) = match in_doubt {
            // The very same rows are sent again, so even a first try that lands late cannot leave a duplicate.
            Some(sealed) => (
                &*sealed,
                holds(&mut self.store, sealed.commits.first()).await?,
            ),
            None => {
                // A caller who has given up has been told that nothing was recorded.
                batch.retain(|entry| !entry.reply.is_closed());
                if self.in_turn {
                    self.take_out_duplicates(batch, twins).await?;
                }
                (&*in_doubt.insert(self.seal(batch).await?), batch.is_empty())
            }
        };
        if !landed {
            let appended = self
                .store
                .append(&sealed.commits, self.controls_head.seq as i64)
                .await;
            if appended == Err(Error::Conflict) {
                *in_doubt = None;
            }
            appended?;
        }
        if self.in_turn {
            self.store.commit().await?;
            self.in_turn = false;
        }
        in_doubt.take().ok_or(Error::Conflict)
    }

    /// Answers entries whose once-only key is in the store. Those with a twin in the batch must wait for its commit.
    async fn take_out_duplicates(
        &mut self,
        batch: &mut Vec<Entry>,
        twins: &mut Vec<Entry>,
    ) -> Result<(), Error> {
        let mut index = 0;
        while let Some(entry) = batch.get(index) {
            let twin = |other: &Entry| other.once == entry.once && other.chain == entry.chain;
            match &entry.once {
                Some(_) if batch.iter().take(index).any(twin) => twins.push(batch.remove(index)),
                Some(key) if self.store.commit_once(&entry.chain, key).await?.is_some() => {
                    drop(batch.remove(index).reply.send(Err(Error::Duplicate)));
                }
                _ => index += 1,
            }
        }
        Ok(())
    }

    /// Moves the cached heads on. Every failure clears them.
    async fn seal(&mut self, batch: &[Entry]) -> Result<Sealed, Error> {
        let mut rows = IndexMap::<_, Vec<_>>::new();
        for (index, entry) in batch.iter().enumerate() {
            // A once-only key belongs to a row, so such a record gets a row of its own.
            rows.entry((&entry.chain, entry.once.as_ref().map(|key| (key, index))))
                .or_default()
                .push((index, entry));
        }
        // Postgres takes row locks in this order; a fixed one keeps two gateways from deadlocking.
        rows.sort_by(|a, _, b, _| a.0.cmp(b.0));
        let notary = self.shared.notary.load_full();
        let mut sealed = Sealed {
            commits: Vec::with_capacity(rows.len()),
            receipts: Vec::with_capacity(batch.len()),
        };
        let now = self.shared.clock.now();
        let at = format!("{now:.3}");
        for ((chain, once), entries) in rows {
            let mut head = match self.heads.get(chain) {
                Some(head) => *head,
                None => self.store.head(chain, &notary).await?,
            };
            let mut records = Vec::with_capacity(
                entries
                    .iter()
                    .map(|(_, entry)| entry.json.len() + 256)
                    .sum(),
            );
            let ids: Vec<_> = entries
                .iter()
                .map(|(index, entry)| {
                    (
                        *index,
                        head.seal(chain, &at, &entry.json, &mut records),
                        head,
                    )
                })
                .collect();
            let checkpoint = notary.checkpoint(chain, head, now).to_string();
            let shared: Arc<str> = checkpoint.as_str().into();
            let receipt =
                |(index, id, head)| (index, Receipt::new(id, chain.clone(), head, shared.clone()));
            sealed.receipts.extend(ids.into_iter().map(receipt));
            let commit = Commit::new(
                chain.to_string(),
                entries.len(),
                head,
                now,
                checkpoint,
                records,
            )?;
            sealed.commits.push(Commit {
                once: once.map(|(key, _)| key.clone()),
                ..commit
            });
            self.heads.insert(chain.clone(), head);
        }
        Ok(sealed)
    }

    async fn poll(&mut self) -> Result<(), Error> {
        self.connect().await?;
        self.refresh_controls().await
    }

    async fn connect(&mut self) -> Result<(), Error> {
        if self.reconnect {
            let notary = self.shared.notary.load_full();
            self.store = Store::open(&self.shared.location, notary.deployment()).await?;
            // Building on a restored copy or a lagging replica would miss its stops, and hide the records that it lacks.
            let stored = self
                .store
                .checkpoint(DEPLOYMENT_CHAIN, self.controls_head.seq as i64)
                .await?;
            let head = stored.and_then(|stored| Some(stored.parse::<Checkpoint>().ok()?.head));
            let same_controls = self.controls_head.seq == 0 || head == Some(self.controls_head);
            if !same_controls || !holds(&mut self.store, self.last_commit.as_ref()).await? {
                const WHY: &str = "it has lost records that this gateway saw; if you restored it, restart the gateway";
                return Err(Error::Store(WHY.into()));
            }
            self.reconnect = false;
            self.in_turn = false;
        } else if self.in_turn {
            self.store.roll_back().await;
        }
        Ok(())
    }

    fn forget(&mut self) {
        self.heads.clear();
        self.reconnect = matches!(self.shared.location, Location::Postgres(_));
    }

    /// Applies the deployment's new records, once they are shown to be chained and signed.
    async fn refresh_controls(&mut self) -> Result<(), Error> {
        let mut head = self.controls_head;
        let mut scan = Scan {
            seqs: (head.seq as i64 + 1, i64::MAX),
            ..Scan::all(DEPLOYMENT_CHAIN)
        };
        let mut newer: Option<(Controls, String)> = None;
        while let page = self.store.page(&mut scan).await?
            && !page.is_empty()
        {
            for commit in page {
                let (controls, checkpoint) = newer.get_or_insert_with(|| {
                    (Controls::clone(&self.shared.controls.load()), String::new())
                });
                for line in commit.records.lines() {
                    head.follow(line.as_bytes())
                        .map_err(|why| Error::Damaged(format!("in {DEPLOYMENT_CHAIN}, {why}")))?;
                    controls.apply(serde_json::from_str::<Record>(line)?.event);
                }
                *checkpoint = commit.checkpoint;
            }
        }
        let Some((controls, checkpoint)) = newer else {
            return Ok(());
        };
        if self
            .shared
            .notary
            .load()
            .recognise(DEPLOYMENT_CHAIN, &checkpoint)?
            .head
            != head
        {
            return Err(Error::Damaged(format!(
                "{DEPLOYMENT_CHAIN} does not end at its checkpoint"
            )));
        }
        self.controls_head = head;
        self.shared.controls.store(Arc::new(controls));
        Ok(())
    }
}

async fn holds(store: &mut Store, commit: Option<&Commit>) -> Result<bool, Error> {
    let Some(commit) = commit else {
        return Ok(true);
    };
    Ok(store
        .checkpoint(&commit.chain, commit.first_seq)
        .await?
        .as_ref()
        == Some(&commit.checkpoint))
}

/// A dead connection must not hold the writer for ever.
async fn bounded<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(COMMIT_TIMEOUT, work)
        .await
        .unwrap_or(Err(Error::Timeout))
}

//! Group commit. Heads are cached, and the store's unique key catches a race with another process.
//! Then they take turns.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use decigate_chain::record::Record;
use decigate_chain::{Checkpoint, Controls, DEPLOYMENT_CHAIN, Head, Receipt};
use tokio::sync::mpsc;

use crate::error::{Damage, Error};
use crate::queue::{Entry, Queue};
use crate::reserve::Reserve;
use crate::rows::{Commit, ControlsSeen};
use crate::scan::{Bounds, Scan};
use crate::seal::{follow, seal};
use crate::shared::{COMMIT_TIMEOUT, POLL, Shared};
use crate::store::Store;
use crate::urgency::Urgency;

/// How long a writer locks the store for each commit after losing a race. In a free race the
/// busiest would always win.
const TAKE_TURNS: Duration = Duration::from_secs(1);
/// The free space within an SQLite file that lets ordinary records in while its disk is full.
const ROOM_INSIDE: u64 = 64 << 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Writer {
    store: Store,
    shared: Arc<Shared>,
    reserve: Option<Reserve>,
    heads: HashMap<Arc<str>, Head>,
    /// How far into the deployment's chain `shared.controls` reaches.
    controls_head: Head,
    /// The newest row that this writer has acknowledged.
    last_commit: Option<Commit>,
    lost_race: Option<Instant>,
    /// A transaction may still be open.
    in_turn: bool,
    must_reconnect: bool,
    /// A failure that lasts is logged once.
    logged: Option<Error>,
}

/// The records of one commit, on their way to the store.
#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    /// Entries whose once-only key an earlier entry has. They are duplicates once that commits.
    twins: Vec<Entry>,
    /// Rows that were sent to Postgres with no word of their fate.
    in_doubt: Option<Sealed>,
}

/// Entries turned into rows, with what holds if they are committed.
#[derive(Default)]
struct Sealed {
    commits: Vec<Commit>,
    /// By the entry's place in its batch.
    receipts: BTreeMap<usize, Receipt>,
}

impl Writer {
    pub async fn new(store: Store, shared: Arc<Shared>) -> Result<Self, Error> {
        let controls_head = Head::origin(shared.notary.load().deployment(), DEPLOYMENT_CHAIN);
        let mut writer = Self {
            store,
            reserve: shared.location.reserve(),
            shared,
            heads: HashMap::new(),
            controls_head,
            last_commit: None,
            lost_race: None,
            in_turn: false,
            must_reconnect: false,
            logged: None,
        };
        writer.refresh_controls().await?;
        Ok(writer)
    }

    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Entry>) {
        let mut queue = Queue::default();
        loop {
            if queue.is_empty() {
                match tokio::time::timeout(POLL, inbox.recv()).await {
                    Ok(Some(entry)) => queue.push(entry),
                    Ok(None) => return,
                    Err(_) => {
                        self.poll().await;
                        continue;
                    }
                }
            }
            // Other requests that are ready to run may as well share this sync.
            tokio::task::yield_now().await;
            while let Ok(entry) = inbox.try_recv() {
                queue.push(entry);
            }
            let mut batch = Batch {
                entries: queue.next_batch(),
                ..Batch::default()
            };
            if let Err(error) = self.write(&mut batch).await {
                self.fail(&error);
                for entry in batch.entries.into_iter().chain(batch.twins) {
                    entry.answer(Err(error.clone()));
                }
            }
        }
    }

    async fn poll(&mut self) {
        self.shared.readers.close_idle();
        let polling = async {
            self.connect().await?;
            self.refresh_controls().await
        };
        if let Err(error) = bounded(polling).await {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &Error) {
        let was_healthy = self.shared.healthy.swap(false, Ordering::Relaxed);
        if was_healthy || self.logged.as_ref() != Some(error) {
            tracing::error!(%error, "answers are stopped until the audit store recovers");
        }
        self.logged = Some(error.clone());
        self.forget();
    }

    /// Commits the batch, and on success answers all of it.
    async fn write(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let mut has_room = self.refuse_what_lacks_room(batch).await;
        let mut has_rewound = false;
        let mut sealed = loop {
            if batch.entries.is_empty() {
                return Ok(());
            }
            match self.commit(batch).await {
                Err(Error::DiskFull) if self.reserve.is_some() => {
                    // SQLite finds the disk full before it syncs, so nothing was committed.
                    self.forget();
                    batch.in_doubt = None;
                    batch.entries.append(&mut batch.twins);
                    if has_rewound || !self.has_room_inside().await {
                        has_room = false;
                        self.draw_on_reserve(batch);
                    }
                    // Freed space holds many more records in the database than in its log.
                    self.store.rewind_log().await;
                    has_rewound = true;
                }
                committed => break committed?,
            }
        };
        if !sealed.commits.is_empty() {
            self.shared.batches.fetch_add(1, Ordering::Relaxed);
            if has_room && !self.shared.healthy.swap(true, Ordering::Relaxed) {
                tracing::info!("the audit store has recovered");
            }
        }
        if let Some(mut commit) = sealed.commits.pop() {
            commit.records = String::new();
            self.last_commit = Some(commit);
        }
        for (entry, receipt) in batch.entries.drain(..).zip(sealed.receipts.into_values()) {
            entry.answer(Ok(receipt));
        }
        for twin in batch.twins.drain(..) {
            twin.answer(Err(Error::Duplicate));
        }
        Ok(())
    }

    /// Keeps records from using space that was freed for more urgent ones. Returns whether there is
    /// room for ordinary records.
    async fn refuse_what_lacks_room(&mut self, batch: &mut Batch) -> bool {
        let Some(reserve) = self.reserve.clone() else {
            return true;
        };
        let missing = reserve.refill();
        if missing == 0 || self.has_room_inside().await {
            return true;
        }
        self.fail(&Error::DiskFull);
        batch.refuse(|urgency| !reserve.admits(urgency, missing));
        false
    }

    /// An archive frees space inside the file, which serves as well as space beside it.
    async fn has_room_inside(&mut self) -> bool {
        bounded(self.store.reusable_bytes())
            .await
            .is_ok_and(|bytes| bytes >= ROOM_INSIDE)
    }

    /// After a full disk: frees space for the least urgent entries, or else refuses them.
    fn draw_on_reserve(&mut self, batch: &mut Batch) {
        self.fail(&Error::DiskFull);
        let least = batch.entries.iter().map(|entry| entry.urgency).min();
        let least = least.unwrap_or(Urgency::Ordinary);
        if !self
            .reserve
            .as_ref()
            .is_some_and(|reserve| reserve.release(least))
        {
            batch.refuse(|urgency| urgency == least);
        }
    }

    /// Tries again after a lost race or a lost connection, while callers are still waiting.
    async fn commit(&mut self, batch: &mut Batch) -> Result<Sealed, Error> {
        let started = Instant::now();
        loop {
            let error = match bounded(self.attempt(batch)).await {
                Ok(sealed) => return Ok(sealed),
                Err(error) => error,
            };
            // After a failed sync SQLite can show rows that are not on disk: its errors are final.
            let may_pass = !self.store.is_sqlite()
                && matches!(
                    error,
                    Error::Database(_) | Error::Io { .. } | Error::Timeout
                );
            if error == Error::Conflict && started.elapsed() < COMMIT_TIMEOUT {
                self.lost_race = Some(Instant::now());
            } else if may_pass && started.elapsed() < COMMIT_TIMEOUT / 2 {
                self.forget();
                tokio::time::sleep(RECONNECT_PAUSE).await;
            } else {
                return Err(error);
            }
        }
    }

    async fn attempt(&mut self, batch: &mut Batch) -> Result<Sealed, Error> {
        self.connect().await?;
        let lost_lately = self
            .lost_race
            .is_some_and(|when| when.elapsed() < TAKE_TURNS);
        self.in_turn |= lost_lately || batch.in_doubt.is_some();
        if self.in_turn {
            // The lock also waits out a commit that is still under way, so what is read from here
            // on is settled.
            self.store.begin_briefly().await?;
            self.heads.clear();
            self.refresh_controls().await?;
        }
        let seen = self.append(batch).await;
        if seen == Err(Error::Conflict) {
            batch.in_doubt = None;
        }
        let seen = seen?;
        if self.in_turn {
            self.store.commit().await?;
            self.in_turn = false;
        }
        if seen == ControlsSeen::Unsure {
            self.refresh_controls().await?;
        }
        batch.in_doubt.take().ok_or(Error::Conflict)
    }

    /// Leaves the rows in `batch.in_doubt`. After a lost connection the very same rows are sent
    /// again, so even a first try that lands late cannot leave a duplicate.
    async fn append(&mut self, batch: &mut Batch) -> Result<ControlsSeen, Error> {
        let sealed = match &mut batch.in_doubt {
            Some(sealed) => {
                if holds(&mut self.store, sealed.commits.first()).await? {
                    return Ok(ControlsSeen::All);
                }
                sealed
            }
            None => {
                // A caller who has given up has been told that nothing was recorded.
                batch.entries.append(&mut batch.twins);
                batch.entries.retain(|entry| !entry.reply.is_closed());
                if self.in_turn {
                    self.take_out_duplicates(batch).await?;
                }
                let sealed = self.seal(&batch.entries).await?;
                batch.in_doubt.insert(sealed)
            }
        };
        if sealed.commits.is_empty() {
            return Ok(ControlsSeen::All);
        }
        let controls_seq = self.controls_head.seq as i64;
        self.store.append(&sealed.commits, controls_seq).await
    }

    /// Answers entries whose once-only key is in the store, and sets twins aside.
    async fn take_out_duplicates(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let mut index = 0;
        while let Some(entry) = batch.entries.get(index) {
            let Some(key) = &entry.once else {
                index += 1;
                continue;
            };
            let is_twin = |other: &Entry| other.once == entry.once && other.chain == entry.chain;
            if batch.entries.iter().take(index).any(is_twin) {
                batch.twins.push(batch.entries.remove(index));
            } else if self.store.commit_once(&entry.chain, key).await?.is_some() {
                batch.entries.remove(index).answer(Err(Error::Duplicate));
            } else {
                index += 1;
            }
        }
        Ok(())
    }

    /// Moves the cached heads on. Every failure clears them.
    async fn seal(&mut self, entries: &[Entry]) -> Result<Sealed, Error> {
        // Postgres takes row locks in this order; a fixed one keeps two gateways from deadlocking.
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for (index, entry) in entries.iter().enumerate() {
            // A once-only key belongs to a row, so such a record gets a row of its own.
            let once = entry.once.as_ref().map(|key| (index, key));
            rows.entry((&entry.chain, once))
                .or_default()
                .push((index, entry.json.as_slice()));
        }
        let notary = self.shared.notary.load_full();
        let now = self.shared.clock.now();
        let mut sealed = Sealed::default();
        for ((chain, once), members) in rows {
            let mut head = match self.heads.get(chain) {
                Some(head) => *head,
                None => self.store.head(chain, &notary).await?,
            };
            let (indexes, events): (Vec<_>, Vec<_>) = members.into_iter().unzip();
            let (mut commit, receipts) = seal(&notary, chain, &mut head, now, &events)?;
            commit.once = once.map(|(_, key)| key.clone());
            sealed.commits.push(commit);
            sealed.receipts.extend(indexes.into_iter().zip(receipts));
            self.heads.insert(chain.clone(), head);
        }
        Ok(sealed)
    }

    async fn connect(&mut self) -> Result<(), Error> {
        if self.must_reconnect {
            let notary = self.shared.notary.load_full();
            self.store = Store::open(&self.shared.location, notary.deployment()).await?;
            self.check_nothing_is_lost().await?;
            self.must_reconnect = false;
            self.in_turn = false;
        } else if self.in_turn {
            self.store.roll_back().await;
        }
        Ok(())
    }

    /// To build on a restored copy or a lagging replica would be to miss its stops, and to hide
    /// the records that it lacks.
    async fn check_nothing_is_lost(&mut self) -> Result<(), Error> {
        let seq = self.controls_head.seq as i64;
        let stored = self.store.checkpoint(DEPLOYMENT_CHAIN, seq).await?;
        let stored = stored.and_then(|text| text.parse::<Checkpoint>().ok());
        let has_controls = seq == 0 || stored.is_some_and(|at| at.head == self.controls_head);
        if has_controls && holds(&mut self.store, self.last_commit.as_ref()).await? {
            return Ok(());
        }
        Err(Error::LostRecords)
    }

    fn forget(&mut self) {
        self.heads.clear();
        self.must_reconnect = !self.store.is_sqlite();
    }

    /// Applies the deployment's new records, once they are shown to be chained and signed.
    async fn refresh_controls(&mut self) -> Result<(), Error> {
        let mut head = self.controls_head;
        let seqs = Bounds::new(head.seq as i64 + 1, i64::MAX);
        let mut commits = Scan {
            seqs,
            ..Scan::all(DEPLOYMENT_CHAIN)
        }
        .start();
        let Some(mut commit) = commits.next(&mut self.store).await? else {
            return Ok(());
        };
        let mut controls = Controls::clone(&self.shared.controls.load());
        loop {
            follow(&mut head, &commit).map_err(Error::Damaged)?;
            for line in commit.records.lines() {
                controls.apply(serde_json::from_str::<Record>(line)?.event);
            }
            match commits.next(&mut self.store).await? {
                Some(next) => commit = next,
                None => break,
            }
        }
        let signed = self
            .shared
            .notary
            .load()
            .recognise(DEPLOYMENT_CHAIN, &commit.checkpoint)?;
        if signed.head != head {
            return Err(Error::Damaged(Damage::Unsigned {
                chain: commit.chain,
            }));
        }
        self.controls_head = head;
        self.shared.controls.store(Arc::new(controls));
        Ok(())
    }
}

impl Batch {
    fn refuse(&mut self, lacks_room: impl Fn(Urgency) -> bool) {
        for entry in self
            .entries
            .extract_if(.., |entry| lacks_room(entry.urgency))
        {
            entry.answer(Err(Error::DiskFull));
        }
    }
}

async fn holds(store: &mut Store, commit: Option<&Commit>) -> Result<bool, Error> {
    let Some(commit) = commit else {
        return Ok(true);
    };
    let stored = store.checkpoint(&commit.chain, commit.first_seq).await?;
    Ok(stored.as_ref() == Some(&commit.checkpoint))
}

/// A dead connection must not hold the writer for ever.
async fn bounded<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(COMMIT_TIMEOUT, work)
        .await
        .unwrap_or(Err(Error::Timeout))
}

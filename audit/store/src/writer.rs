//! Group commit: one signature, one row and one sync for all the records that are waiting.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use crate::commit::{CONTROL_LANE, Commit};
use crate::controls::Summary;
use crate::error::Error;
use crate::housekeeping::Housekeeping;
use crate::lane::Lane;
use crate::queue::{Entry, Queue};
use crate::reserve::Reserve;
use crate::seal::{Sealed, seal};
use crate::shared::{COMMIT_TIMEOUT, POLL, Shared};
use crate::store::Store;
use crate::urgency::Urgency;

/// After this many lost races a batch locks the store. In a free race the busiest would always win.
const RACES_BEFORE_A_TURN: u32 = 2;
/// The free space within an SQLite file that lets ordinary records in while its disk is full.
const ROOM_INSIDE: u64 = 64 << 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Writer {
    store: Store,
    shared: Arc<Shared>,
    reserve: Option<Reserve>,
    lane: Lane,
    /// What `shared.controls` is a copy of.
    controls: Summary,
    housekeeping: Housekeeping,
    /// The newest commit that this writer has acknowledged, without its records.
    last_commit: Option<Commit>,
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
    races_lost: u32,
}

impl Writer {
    pub async fn new(mut store: Store, shared: Arc<Shared>) -> Result<Self, Error> {
        let notary = shared.notary.load_full();
        let mut controls = Summary::load(&mut store, &notary).await?;
        controls.catch_up(&mut store, &notary).await?;
        shared.controls.store(Arc::new(controls.controls.clone()));
        Ok(Self {
            housekeeping: Housekeeping::begin(&mut store, &mut controls, &shared).await?,
            store,
            reserve: shared.location.reserve(),
            shared,
            lane: Lane::first(),
            controls,
            last_commit: None,
            in_turn: false,
            must_reconnect: false,
            logged: None,
        })
    }

    /// Runs until the last sender has gone.
    pub fn start(self) -> mpsc::UnboundedSender<Entry> {
        let (sender, inbox) = mpsc::unbounded_channel();
        tokio::spawn(self.run(inbox));
        sender
    }

    async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Entry>) {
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
        match bounded(polling).await {
            Ok(()) => self.housekeeping.while_idle(&mut self.controls),
            Err(error) => self.fail(&error),
        }
    }

    fn fail(&mut self, error: &Error) {
        let was_healthy = self.shared.healthy.swap(false, Ordering::Relaxed);
        if was_healthy || self.logged.as_ref() != Some(error) {
            tracing::error!(%error, "answers are stopped until the audit store recovers");
        }
        self.logged = Some(error.clone());
        self.forget();
        // Reconnecting checks for them again, so that this failure lasts.
        self.must_reconnect |= *error == Error::LostRecords;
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
            self.housekeeping.after(&sealed.commits, &mut self.controls);
        }
        if let Some(tap) = self.shared.tap.get() {
            tap.take_from(&mut sealed.commits);
        }
        if let Some(mut commit) = sealed.commits.pop() {
            commit.parts = Vec::new();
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
                batch.races_lost += 1;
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
        if batch.in_doubt.is_some() {
            self.settle_doubt(batch).await?;
        } else {
            self.append(batch).await?;
        }
        let is_control = |commit: &Commit| commit.lane == CONTROL_LANE;
        if batch
            .in_doubt
            .iter()
            .flat_map(|sealed| &sealed.commits)
            .any(is_control)
        {
            self.refresh_controls().await?;
        }
        batch.in_doubt.take().ok_or(Error::Conflict)
    }

    /// Leaves the rows in `batch.in_doubt`, unless they are known to have been turned away.
    async fn append(&mut self, batch: &mut Batch) -> Result<(), Error> {
        // A caller who has given up has been told that nothing was recorded.
        batch.entries.append(&mut batch.twins);
        batch.entries.retain(|entry| !entry.reply.is_closed());
        if batch.races_lost >= RACES_BEFORE_A_TURN {
            self.in_turn = true;
            self.store.begin_briefly().await?;
        }
        if batch.races_lost > 0 {
            self.refresh_controls().await?;
            self.lane
                .recheck(&mut self.store, self.shared.clock.now())
                .await?;
            self.take_out_duplicates(batch).await?;
        }
        let notary = self.shared.notary.load_full();
        let now = self.shared.clock.now();
        let sealed = seal(
            &batch.entries,
            &mut self.store,
            &mut self.lane,
            &self.controls,
            &notary,
            now,
        )
        .await?;
        let commits = &batch.in_doubt.insert(sealed).commits;
        if !commits.is_empty() {
            let appended = self.store.append(commits, self.controls.number).await;
            if let Some(refused) = batch.in_doubt.take_if(|_| appended == Err(Error::Conflict)) {
                self.lane.take_back(refused.before);
            }
            appended?;
        }
        if self.in_turn {
            self.store.commit().await?;
            self.in_turn = false;
        }
        Ok(())
    }

    /// After a lost connection the very same rows are sent again, so even a first try that lands
    /// late cannot leave a duplicate. Whatever turns this try away would turn that one away too.
    async fn settle_doubt(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let commits = batch
            .in_doubt
            .as_ref()
            .map_or(&[][..], |sealed| &sealed.commits);
        let Some(first) = commits.first() else {
            return Ok(());
        };
        match self.store.append(commits, self.controls.number).await {
            Err(Error::Conflict) if self.store.holds(first).await? => {
                self.store.wait_for_replica().await
            }
            Err(Error::Conflict) => {
                batch.in_doubt = None;
                Err(Error::Conflict)
            }
            settled => settled,
        }
    }

    /// Answers entries whose once-only key is in the store, and sets twins aside.
    async fn take_out_duplicates(&mut self, batch: &mut Batch) -> Result<(), Error> {
        let mut index = 0;
        while let Some(entry) = batch.entries.get(index) {
            let Some(key) = &entry.once else {
                index += 1;
                continue;
            };
            let is_twin = |other: &Entry| other.once == entry.once;
            if batch.entries.iter().take(index).any(is_twin) {
                batch.twins.push(batch.entries.remove(index));
            } else if self.store.commit_with_key(key).await?.is_some() {
                batch.entries.remove(index).answer(Err(Error::Duplicate));
            } else {
                index += 1;
            }
        }
        Ok(())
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
            self.in_turn = false;
        }
        Ok(())
    }

    /// To build on a restored copy or a lagging replica would be to miss its stops, and to hide
    /// the records that it lacks.
    async fn check_nothing_is_lost(&mut self) -> Result<(), Error> {
        let has_last_commit = match &self.last_commit {
            Some(commit) => self.store.holds(commit).await?,
            None => true,
        };
        if has_last_commit && self.controls.is_in(&mut self.store).await? {
            return Ok(());
        }
        Err(Error::LostRecords)
    }

    fn forget(&mut self) {
        self.lane.forget();
        self.must_reconnect = !self.store.is_sqlite();
    }

    async fn refresh_controls(&mut self) -> Result<(), Error> {
        let notary = self.shared.notary.load_full();
        if self.controls.catch_up(&mut self.store, &notary).await? {
            self.shared
                .controls
                .store(Arc::new(self.controls.controls.clone()));
        }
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

/// A dead connection must not hold the writer for ever.
async fn bounded<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    tokio::time::timeout(COMMIT_TIMEOUT, work)
        .await
        .unwrap_or(Err(Error::Timeout))
}

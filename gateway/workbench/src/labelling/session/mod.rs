//! One file that is being labelled: what labellers can do, and saving it.

mod dealing;
mod tally;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decigate_specs::Spec;
use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::alarms::{self, CRISIS_SCREEN, Scanner, alarm_key};
use super::answers::{Answers, are_complete, options_digest, still_holds};
use super::deck::{Deck, is_teaching};
use super::meter::Meter;
use super::view::{Card, Finished, Form, View};
use crate::job::Job;
use crate::labels::saved::{Entry, Key, Mark, Progress, Saved};
use crate::labels::source::Source;
use crate::labels::{
    Columns, Example, LabelError, ProgressError, ReadError, UnknownLabels, require_known,
};

/// How long a row is kept for someone who has been shown it.
const LEASE: SignedDuration = SignedDuration::from_mins(10);
/// The tripwires read this many rows before the page opens, and the rest behind it.
const SCANNED_FIRST: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{0}\nIf that column does not hold this spec's labels, add `--ignore-column NAME`")]
    UnknownLabels(#[from] UnknownLabels),
    #[error(transparent)]
    Progress(#[from] ProgressError),
    #[error("that row has not been dealt; ask for the next one")]
    NotDealt,
    #[error("`labels` must give each question that applies one of its options, or null")]
    Incomplete,
    #[error("there is nothing of yours to undo")]
    NothingToUndo,
    #[error("{0}")]
    Unfitted(String),
    #[error("the session has ended; run `decigate label` again")]
    Ended,
}

/// What the learner has found out.
#[derive(Default)]
pub(super) struct Advice {
    /// The best first.
    pub picks: Vec<Key>,
    pub suggestions: HashMap<Key, BTreeMap<String, String>>,
    pub meter: Meter,
}

pub(super) type FinishRequest = oneshot::Sender<Result<Finished, SessionError>>;

/// Its methods read and sync the progress file, so call them where blocking is allowed.
pub struct Session {
    pub(super) spec: Arc<Spec>,
    pub(super) deck: Deck,
    options: String,
    scanner: Scanner,
    scanned: AtomicUsize,
    progress: Mutex<Progress>,
    /// The rules that each urgent row tripped.
    alarms: Mutex<IndexMap<Key, Vec<String>>>,
    /// Labellers who have put the urgent rows aside.
    postponing: Mutex<HashSet<String>>,
    pub(super) advice: Mutex<Advice>,
    pub(super) finish_requests: Mutex<Vec<FinishRequest>>,
    /// Wakes the learner.
    pub(super) changed: Notify,
}

impl Session {
    pub fn open(job: &Job<'_>, path: &Path, columns: &Columns) -> Result<Arc<Self>, SessionError> {
        let scanner = alarms::scanner(job.trial.snapshot.rules.clone(), job.spec.clone());
        let session = Arc::new(Self::with_scanner(
            job.spec.clone(),
            path,
            columns,
            scanner,
        )?);
        session.scan(SCANNED_FIRST);
        let scanning = session.clone();
        std::thread::spawn(move || scanning.scan(usize::MAX));
        Ok(session)
    }

    pub(super) fn with_scanner(
        spec: Arc<Spec>,
        path: &Path,
        columns: &Columns,
        scanner: Scanner,
    ) -> Result<Self, SessionError> {
        let reading = || -> Result<_, LabelError> { Source::open(path, columns)?.inbox(&spec) };
        let inbox = reading().map_err(ReadError::of(path))?;
        require_known(&inbox.rows, &spec)?;
        let mut progress = Progress::beside(path, &spec);
        progress.lock()?;
        Ok(Self {
            options: options_digest(&spec),
            spec,
            deck: Deck::new(inbox),
            scanner,
            scanned: AtomicUsize::new(0),
            progress: Mutex::new(progress),
            alarms: Mutex::default(),
            postponing: Mutex::default(),
            advice: Mutex::default(),
            finish_requests: Mutex::default(),
            changed: Notify::new(),
        })
    }

    pub fn form(&self) -> Form {
        Form::of(&self.spec)
    }

    pub fn progress_file(&self) -> PathBuf {
        self.progress.lock().path().into()
    }

    /// The row that a labeller has open, or else a new one.
    pub fn next(&self, labeller: &str) -> Result<View, SessionError> {
        self.turn(labeller, |_| Ok(None))
    }

    pub fn label(&self, labeller: &str, row: Key, labels: Answers) -> Result<View, SessionError> {
        if !are_complete(&labels, &self.spec) {
            return Err(SessionError::Incomplete);
        }
        let saved = Saved {
            labels,
            picked: is_teaching(row),
            options: self.options.clone(),
        };
        self.mark_dealt(labeller, row, Mark::Labelled(saved))
    }

    pub fn skip(&self, labeller: &str, row: Key) -> Result<View, SessionError> {
        self.mark_dealt(labeller, row, Mark::Skipped)
    }

    /// A person has read an urgent row.
    pub fn seen(&self, labeller: &str, row: Key) -> Result<View, SessionError> {
        if !self.alarms.lock().contains_key(&row) {
            return Err(SessionError::NotDealt);
        }
        self.turn(labeller, |_| Ok(Some((alarm_key(row), Mark::Seen))))
    }

    /// An old inbox may hold hundreds of urgent rows. Putting them aside marks none as seen.
    pub fn postpone(&self, labeller: &str) -> Result<View, SessionError> {
        self.postponing.lock().insert(labeller.into());
        self.next(labeller)
    }

    pub fn resume(&self, labeller: &str) -> Result<View, SessionError> {
        self.postponing.lock().remove(labeller);
        self.next(labeller)
    }

    /// Takes back the labeller's latest word that still stands, and shows that row again.
    pub fn undo(&self, labeller: &str) -> Result<View, SessionError> {
        self.turn(labeller, |progress| {
            let row = latest(progress, labeller, is_done).ok_or(SessionError::NothingToUndo)?;
            Ok(Some((row, lease())))
        })
    }

    /// The counts and the meter, with no row.
    pub fn status(&self, labeller: &str) -> Result<View, SessionError> {
        let mut progress = self.progress.lock();
        progress.lock()?;
        Ok(self.view(&progress, labeller, None))
    }

    /// Has the learner fit all the labels and write the calibration.
    pub async fn finish(&self) -> Result<Finished, SessionError> {
        let (request, reply) = oneshot::channel();
        self.finish_requests.lock().push(request);
        self.changed.notify_one();
        reply.await.map_err(|_| SessionError::Ended)?
    }

    /// The labelled rows, as `calibrate fit` reads them from the same file.
    pub(super) fn examples(&self) -> Result<Vec<Example>, SessionError> {
        let mut progress = self.progress.lock();
        progress.lock()?;
        Ok(self.deck.inbox.labelled(&self.spec, &progress))
    }

    /// The saved labels that still hold, by row.
    pub(super) fn saved(&self) -> Result<BTreeMap<Key, Saved>, SessionError> {
        let mut progress = self.progress.lock();
        progress.lock()?;
        Ok(self
            .labels(&progress)
            .map(|(key, saved)| (key, saved.clone()))
            .collect())
    }

    /// For a row that the model would escalate.
    pub(super) fn raise(&self, row: Key) {
        self.alarms
            .lock()
            .entry(row)
            .or_insert_with(|| vec![CRISIS_SCREEN.into()]);
    }

    pub(super) fn scan(&self, rows: usize) {
        let from = self.scanned.load(Ordering::Relaxed);
        for row in self.deck.inbox.rows.iter().skip(from).take(rows) {
            self.trips(row);
            self.scanned.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Raises the row's alarm if it has one. No model would see such a row, so it needs no label.
    pub(super) fn trips(&self, row: &Example) -> bool {
        let rules = (self.scanner)(&row.state);
        if rules.is_empty() {
            return false;
        }
        self.alarms.lock().insert(Key::of(&row.state), rules);
        true
    }

    /// Only a row that was dealt can be marked: one that the caller chose would not be random.
    fn mark_dealt(&self, labeller: &str, row: Key, mark: Mark) -> Result<View, SessionError> {
        self.turn(labeller, |progress| {
            match (self.deck.row(row), progress.entry(row)) {
                (Some(_), Some(_)) => Ok(Some((row, mark))),
                _ => Err(SessionError::NotDealt),
            }
        })
    }

    /// Saves a mark and deals the next row, all under the file's lock.
    fn turn(
        &self,
        labeller: &str,
        mark: impl FnOnce(&Progress) -> Result<Option<(Key, Mark)>, SessionError>,
    ) -> Result<View, SessionError> {
        let mut progress = self.progress.lock();
        let mut file = progress.lock()?;
        if let Some((row, mark)) = mark(file.progress)? {
            file.append(&Entry {
                row,
                by: labeller.into(),
                mark,
            })?;
            self.changed.notify_one();
        }
        let card = self.deal(&mut file, labeller)?;
        drop(file);
        Ok(self.view(&progress, labeller, card))
    }

    fn unseen(&self, progress: &Progress) -> Vec<(Key, Vec<String>)> {
        let is_seen = |key: Key| progress.entry(alarm_key(key)).is_some_and(is_done);
        let alarms = self.alarms.lock();
        alarms
            .iter()
            .filter(|(key, _)| !is_seen(**key))
            .map(|(key, rules)| (*key, rules.clone()))
            .collect()
    }

    fn labels<'a>(&'a self, progress: &'a Progress) -> impl Iterator<Item = (Key, &'a Saved)> {
        let saved = progress
            .entries()
            .filter_map(|(_, entry)| Some((entry.row, progress.label(entry.row)?)));
        saved.filter(|(key, saved)| {
            self.deck.row(*key).is_some() && still_holds(saved, &self.spec, &self.options)
        })
    }

    fn is_postponing(&self, labeller: &str) -> bool {
        self.postponing.lock().contains(labeller)
    }

    fn view(&self, progress: &Progress, labeller: &str, row: Option<Card>) -> View {
        let tally = self.tally(progress);
        let meter = self.advice.lock().meter.clone();
        View {
            row,
            can_undo: latest(progress, labeller, is_done).is_some(),
            is_postponing: self.is_postponing(labeller),
            tally,
            meter,
        }
    }
}

fn lease() -> Mark {
    Mark::Open {
        until: Timestamp::now() + LEASE,
    }
}

fn is_done(entry: &Entry) -> bool {
    !matches!(entry.mark, Mark::Open { .. })
}

/// The row of a labeller's latest entry of some kind.
fn latest(progress: &Progress, labeller: &str, is_wanted: impl Fn(&Entry) -> bool) -> Option<Key> {
    let own = progress
        .entries()
        .filter(|(_, entry)| entry.by == labeller && is_wanted(entry));
    own.max_by_key(|(line, _)| *line)
        .map(|(_, entry)| entry.row)
}

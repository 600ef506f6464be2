//! Dealing rows to labellers, and saving what they say.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use decigate_specs::{Input, Spec};
use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::alarms::{self, CRISIS_SCREEN, Scanner, alarm_key};
use super::answers::{Answers, are_complete, options_digest, still_holds};
use super::deck::{Deck, is_teaching};
use super::meter::Meter;
use super::view::{Card, Finished, Form, Kind, Tally, View, Words};
use crate::job::Job;
use crate::labels::saved::{Entry, Key, Locked, Mark, Progress, Saved};
use crate::labels::source::Source;
use crate::labels::{Columns, Example, LabelError, ProgressError, ReadError, UnknownLabels, require_known};

/// How long a row is kept for someone who has been shown it.
const LEASE: SignedDuration = SignedDuration::from_mins(10);
/// The tripwires read this many rows before the page opens, and the rest behind it.
const SCANNED_FIRST: usize = 2000;
/// At first, picked and random rows alternate: two of each for every option, within these bounds.
const OPENING_PICKS: (usize, usize) = (8, 40);
/// Only random rows count toward the floors, so they get most of the work, and nearly all of it
/// once the head is this accurate.
const GOOD_ACCURACY: f64 = 0.85;
const RANDOM_RUN: usize = 4;
const RANDOM_RUN_WHEN_GOOD: usize = 14;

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
    pub(super) advice: Mutex<Advice>,
    pub(super) finish_requests: Mutex<Vec<FinishRequest>>,
    /// Wakes the learner.
    pub(super) changed: Notify,
}

impl Session {
    pub fn open(job: &Job<'_>, path: &Path, columns: &Columns) -> Result<Arc<Self>, SessionError> {
        let scanner = alarms::scanner(job.trial.snapshot.rules.clone(), job.spec.clone());
        let session = Arc::new(Self::with_scanner(job.spec.clone(), path, columns, scanner)?);
        session.scan(SCANNED_FIRST);
        let scanning = session.clone();
        std::thread::spawn(move || scanning.scan(usize::MAX));
        Ok(session)
    }

    pub(super) fn with_scanner(spec: Arc<Spec>, path: &Path, columns: &Columns, scanner: Scanner) -> Result<Self, SessionError> {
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
        let saved = Saved { labels, picked: is_teaching(row), options: self.options.clone() };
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

    /// What a fit on these labels does not show by itself.
    pub fn notes(&self) -> Vec<String> {
        let progress = self.progress.lock();
        let Tally { random, outside, skipped, unscanned, .. } = self.tally(&progress);
        let mut notes = Vec::new();
        let urgent = self.unseen(&progress);
        if !urgent.is_empty() {
            let lines = urgent.iter().filter_map(|(key, _)| Some(self.deck.row(*key)?.line.to_string()));
            notes.push(format!("these lines need a person now, and nobody has seen to them: {}", lines.collect::<Vec<_>>().join(", ")));
        }
        if unscanned > 0 {
            notes.push(format!("the tripwires have not yet read the last {unscanned} rows"));
        }
        if outside > 0 {
            notes.push(format!(
                "{outside} of {random} random rows fit no option, and the figures leave them out. Add \
                 an option such as `other` that is not acted on, and they will be shown again"
            ));
        }
        if skipped > 0 {
            notes.push(format!("{skipped} random rows were skipped. If they were the hard ones, the figures are too good"));
        }
        notes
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
        Ok(self.labels(&progress).map(|(key, saved)| (key, saved.clone())).collect())
    }

    pub(super) fn is_free(&self, row: Key) -> bool {
        self.is_open(&self.progress.lock(), row)
    }

    /// For a row that the model would escalate.
    pub(super) fn raise(&self, row: Key) {
        self.alarms.lock().entry(row).or_insert_with(|| vec![CRISIS_SCREEN.into()]);
    }

    pub(super) fn opening_picks(&self) -> usize {
        let options = self.spec.asked().map(|(_, question)| question.class_count()).max();
        (2 * options.unwrap_or_default()).clamp(OPENING_PICKS.0, OPENING_PICKS.1)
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
        self.turn(labeller, |progress| match (self.deck.row(row), progress.entry(row)) {
            (Some(_), Some(_)) => Ok(Some((row, mark))),
            _ => Err(SessionError::NotDealt),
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
            file.append(&Entry { row, by: labeller.into(), mark })?;
            self.changed.notify_one();
        }
        let card = self.deal(&mut file, labeller)?;
        drop(file);
        Ok(self.view(&progress, labeller, card))
    }

    fn deal(&self, file: &mut Locked<'_>, labeller: &str) -> Result<Option<Card>, SessionError> {
        let progress = &*file.progress;
        let is_held = |entry: &Entry| !is_done(entry) && self.deck.row(entry.row).is_some();
        let held = latest(progress, labeller, is_held);
        let row = held.or_else(|| self.choose(progress));
        // An urgent row is never kept for one person, who might walk away from it.
        if let Some((key, rules)) = self.unseen(progress).into_iter().next() {
            return Ok(self.card(key, Kind::Urgent).map(|card| Card { rules, ..card }));
        }
        let Some(row) = row else { return Ok(None) };
        if self.is_open(progress, row) {
            file.append(&Entry { row, by: labeller.into(), mark: lease() })?;
        }
        if !is_teaching(row) {
            return Ok(self.card(row, Kind::Random));
        }
        let suggestions = self.advice.lock().suggestions.get(&row).cloned().unwrap_or_default();
        Ok(self.card(row, Kind::Picked).map(|card| Card { suggestions, ..card }))
    }

    fn choose(&self, progress: &Progress) -> Option<Key> {
        let picks = self.advice.lock().picks.clone();
        let early_picks = if self.is_time_to_pick(progress) { picks.as_slice() } else { &[] };
        let order = early_picks.iter().chain(&self.deck.random).chain(&picks).chain(&self.deck.teaching);
        let needs_label = |row: &Example| !self.trips(row) && !self.words(row).text.is_empty();
        order.copied().find(|&key| self.is_open(progress, key) && self.deck.row(key).is_some_and(needs_label))
    }

    fn is_time_to_pick(&self, progress: &Progress) -> bool {
        let dealt = || progress.entries().filter(|(_, entry)| self.deck.row(entry.row).is_some());
        let picks: Vec<_> = dealt().filter(|(_, entry)| is_teaching(entry.row)).map(|(line, _)| line).collect();
        let Some(&last) = picks.iter().max() else { return true };
        let meter = &self.advice.lock().meter;
        let is_good = !meter.questions.is_empty() && meter.questions.iter().all(|question| question.accuracy >= Some(GOOD_ACCURACY));
        let run = if picks.len() < self.opening_picks() {
            1
        } else if is_good {
            RANDOM_RUN_WHEN_GOOD
        } else {
            RANDOM_RUN
        };
        dealt().filter(|(line, _)| line > last).count() >= run
    }

    fn is_open(&self, progress: &Progress, row: Key) -> bool {
        match progress.entry(row).map(|entry| &entry.mark) {
            None => true,
            Some(Mark::Open { until }) => *until < Timestamp::now(),
            Some(Mark::Labelled(saved)) => !still_holds(saved, &self.spec, &self.options),
            Some(Mark::Skipped | Mark::Seen) => false,
        }
    }

    fn unseen(&self, progress: &Progress) -> Vec<(Key, Vec<String>)> {
        let is_seen = |key: Key| progress.entry(alarm_key(key)).is_some_and(is_done);
        let alarms = self.alarms.lock();
        alarms.iter().filter(|(key, _)| !is_seen(**key)).map(|(key, rules)| (*key, rules.clone())).collect()
    }

    fn labels<'a>(&'a self, progress: &'a Progress) -> impl Iterator<Item = (Key, &'a Saved)> {
        let saved = progress.entries().filter_map(|(_, entry)| Some((entry.row, progress.label(entry.row)?)));
        saved.filter(|(key, saved)| self.deck.row(*key).is_some() && still_holds(saved, &self.spec, &self.options))
    }

    fn words(&self, row: &Example) -> Words {
        Words::of(&row.state, self.deck.inbox.is_mail || self.spec.input == Input::Email)
    }

    fn card(&self, key: Key, kind: Kind) -> Option<Card> {
        let row = self.deck.row(key)?;
        Some(Card { key, line: row.line, kind, words: self.words(row), suggestions: BTreeMap::new(), rules: Vec::new() })
    }

    fn view(&self, progress: &Progress, labeller: &str, row: Option<Card>) -> View {
        let tally = self.tally(progress);
        let meter = self.advice.lock().meter.clone();
        View { row, can_undo: latest(progress, labeller, is_done).is_some(), tally, meter }
    }

    fn tally(&self, progress: &Progress) -> Tally {
        let is_skipped = |entry: &Entry| matches!(entry.mark, Mark::Skipped) && !is_teaching(entry.row);
        let mut tally = Tally {
            rows: self.deck.distinct(),
            given: self.deck.given,
            skipped: progress.entries().filter(|(_, entry)| is_skipped(entry)).count(),
            urgent: self.unseen(progress).len(),
            unscanned: self.deck.inbox.rows.len() - self.scanned.load(Ordering::Relaxed),
            ..Tally::default()
        };
        for (_, saved) in self.labels(progress) {
            if saved.picked {
                tally.picked += 1;
            } else {
                tally.random += 1;
                tally.outside += usize::from(saved.labels.values().any(Option::is_none));
            }
        }
        tally
    }
}

fn lease() -> Mark {
    Mark::Open { until: Timestamp::now() + LEASE }
}

fn is_done(entry: &Entry) -> bool {
    !matches!(entry.mark, Mark::Open { .. })
}

/// The row of a labeller's latest entry of some kind.
fn latest(progress: &Progress, labeller: &str, is_wanted: impl Fn(&Entry) -> bool) -> Option<Key> {
    let own = progress.entries().filter(|(_, entry)| entry.by == labeller && is_wanted(entry));
    own.max_by_key(|(line, _)| *line).map(|(_, entry)| entry.row)
}

//! Which row a labeller gets next.

use std::collections::BTreeMap;

use decigate_specs::Input;
use jiff::Timestamp;

use super::{Session, SessionError, is_done, latest, lease};
use crate::labelling::answers::still_holds;
use crate::labelling::deck::is_teaching;
use crate::labelling::view::{Card, Kind, Words};
use crate::labels::Example;
use crate::labels::saved::{Entry, Key, Locked, Mark, Progress};

/// At first, picked and random rows alternate: two of each for every option, within these bounds.
const OPENING_PICKS: (usize, usize) = (8, 40);
/// Only random rows count toward the floors, so they get most of the work, and nearly all of it
/// once the head is this accurate.
const GOOD_ACCURACY: f64 = 0.85;
const RANDOM_RUN: usize = 4;
const RANDOM_RUN_WHEN_GOOD: usize = 14;

impl Session {
    pub(super) fn deal(
        &self,
        file: &mut Locked<'_>,
        labeller: &str,
    ) -> Result<Option<Card>, SessionError> {
        let progress = &*file.progress;
        let is_held = |entry: &Entry| !is_done(entry) && self.deck.row(entry.row).is_some();
        let held = latest(progress, labeller, is_held);
        // Choosing may raise an alarm, so it comes before they are looked at.
        let row = held.or_else(|| self.choose(progress));
        // An urgent row is never kept for one person, who might walk away from it.
        if let Some((key, rules)) = self.unseen(progress).into_iter().next()
            && !self.is_postponing(labeller)
        {
            return Ok(self
                .card(key, Kind::Urgent)
                .map(|card| Card { rules, ..card }));
        }
        let Some(row) = row else { return Ok(None) };
        if self.is_open(progress, row) {
            file.append(&Entry {
                row,
                by: labeller.into(),
                mark: lease(),
            })?;
        }
        if !is_teaching(row) {
            return Ok(self.card(row, Kind::Random));
        }
        let suggestions = self
            .advice
            .lock()
            .suggestions
            .get(&row)
            .cloned()
            .unwrap_or_default();
        Ok(self.card(row, Kind::Picked).map(|card| Card {
            suggestions,
            ..card
        }))
    }

    fn choose(&self, progress: &Progress) -> Option<Key> {
        let picks = self.advice.lock().picks.clone();
        let early_picks = if self.is_time_to_pick(progress) {
            picks.as_slice()
        } else {
            &[]
        };
        let order = early_picks
            .iter()
            .chain(&self.deck.random)
            .chain(&picks)
            .chain(&self.deck.teaching);
        let needs_label = |row: &Example| !self.trips(row) && !self.words(row).text.is_empty();
        order
            .copied()
            .find(|&key| self.is_open(progress, key) && self.deck.row(key).is_some_and(needs_label))
    }

    fn is_time_to_pick(&self, progress: &Progress) -> bool {
        let dealt = || {
            progress
                .entries()
                .filter(|(_, entry)| self.deck.row(entry.row).is_some())
        };
        let picks: Vec<_> = dealt()
            .filter(|(_, entry)| is_teaching(entry.row))
            .map(|(line, _)| line)
            .collect();
        let Some(&last) = picks.iter().max() else {
            return true;
        };
        let meter = &self.advice.lock().meter;
        let is_good = !meter.questions.is_empty()
            && meter
                .questions
                .iter()
                .all(|question| question.accuracy >= Some(GOOD_ACCURACY));
        let run = if picks.len() < self.opening_picks() {
            1
        } else if is_good {
            RANDOM_RUN_WHEN_GOOD
        } else {
            RANDOM_RUN
        };
        dealt().filter(|(line, _)| line > last).count() >= run
    }

    pub(in crate::labelling) fn opening_picks(&self) -> usize {
        let options = self
            .spec
            .asked()
            .map(|(_, question)| question.class_count())
            .max();
        (2 * options.unwrap_or_default()).clamp(OPENING_PICKS.0, OPENING_PICKS.1)
    }

    pub(in crate::labelling) fn is_free(&self, row: Key) -> bool {
        self.is_open(&self.progress.lock(), row)
    }

    fn is_open(&self, progress: &Progress, row: Key) -> bool {
        match progress.entry(row).map(|entry| &entry.mark) {
            None => true,
            Some(Mark::Open { until }) => *until < Timestamp::now(),
            Some(Mark::Labelled(saved)) => !still_holds(saved, &self.spec, &self.options),
            Some(Mark::Skipped | Mark::Seen) => false,
        }
    }

    fn words(&self, row: &Example) -> Words {
        Words::of(
            &row.state,
            self.deck.inbox.is_mail || self.spec.input == Input::Email,
        )
    }

    fn card(&self, key: Key, kind: Kind) -> Option<Card> {
        let row = self.deck.row(key)?;
        Some(Card {
            key,
            line: row.line,
            kind,
            words: self.words(row),
            suggestions: BTreeMap::new(),
            rules: Vec::new(),
        })
    }
}

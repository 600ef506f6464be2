//! What has been done, and what is left.

use std::sync::atomic::Ordering;

use decigate_specs::counted;

use super::Session;
use crate::labelling::deck::is_teaching;
use crate::labelling::view::Tally;
use crate::labels::saved::{Entry, Mark, Progress};

impl Session {
    /// What a fit on these labels does not show by itself.
    pub fn notes(&self) -> Vec<String> {
        let progress = self.progress.lock();
        let Tally {
            random,
            outside,
            skipped,
            unscanned,
            ..
        } = self.tally(&progress);
        let mut notes = Vec::new();
        let urgent = self.unseen(&progress);
        if !urgent.is_empty() {
            let lines = urgent
                .iter()
                .filter_map(|(key, _)| Some(self.deck.row(*key)?.line.to_string()));
            notes.push(format!(
                "these lines need a person now, and nobody has seen to them: {}",
                lines.collect::<Vec<_>>().join(", ")
            ));
        }
        if unscanned > 0 {
            notes.push(format!(
                "the tripwires have not yet read the last {}",
                counted(unscanned, "row")
            ));
        }
        if outside > 0 {
            notes.push(format!(
                "{outside} of {random} random rows fit no option, and the figures leave them out. \
                 Add an option such as `other` that is not acted on, and they will be shown again"
            ));
        }
        if skipped > 0 {
            notes.push(format!(
                "the figures leave out {}, and are too good if skipped rows are the hard ones",
                counted(skipped, "skipped random row")
            ));
        }
        notes
    }

    pub(super) fn tally(&self, progress: &Progress) -> Tally {
        let is_skipped =
            |entry: &Entry| matches!(entry.mark, Mark::Skipped) && !is_teaching(entry.row);
        let mut tally = Tally {
            rows: self.deck.distinct(),
            given: self.deck.given,
            skipped: progress
                .entries()
                .filter(|(_, entry)| is_skipped(entry))
                .count(),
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

//! Where the terms of each set occur in one text.

use std::iter::successors;
use std::num::NonZeroU32;
use std::ops::Range;

use crate::lexicon::{SetId, Sets, TermId};

/// One more than an index into the hits.
type Link = Option<NonZeroU32>;

/// Each hit is kept once, however many sets its term is in.
pub(crate) struct Hits<'a> {
    sets: &'a Sets,
    /// Each with the hit before it of the same term.
    found: Vec<(Range<usize>, Link)>,
    /// For each term, its last hit.
    last: Vec<Link>,
    /// For each set, whether any of its terms was found.
    present: Vec<bool>,
}

impl<'a> Hits<'a> {
    pub fn new(sets: &'a Sets, room: usize) -> Self {
        let last = vec![None; sets.of_term.len()];
        let present = vec![false; sets.terms.len()];
        Self {
            sets,
            found: Vec::with_capacity(room),
            last,
            present,
        }
    }

    #[inline]
    pub fn add(&mut self, term: TermId, span: Range<usize>) {
        let Some(last) = self.last.get_mut(term) else {
            return;
        };
        self.found.push((span, *last));
        if std::mem::replace(last, NonZeroU32::new(self.found.len() as u32)).is_none() {
            for set in self.sets.of_term.get(term) {
                self.present
                    .get_mut(set)
                    .into_iter()
                    .for_each(|present| *present = true);
            }
        }
    }

    pub fn has(&self, set: SetId) -> bool {
        self.present.get(set).is_some_and(|&present| present)
    }

    pub fn spans(&self, set: SetId) -> impl Iterator<Item = Range<usize>> {
        let hit = |link: Link| self.found.get(link?.get() as usize - 1);
        (self.sets.terms.get(set))
            .filter_map(|term| *self.last.get(term)?)
            .flat_map(move |last| successors(hit(Some(last)), move |(_, before)| hit(*before)))
            .map(|(span, _)| span.clone())
    }
}

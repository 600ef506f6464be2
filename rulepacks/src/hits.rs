//! Where the terms of each set occur in one text.

use std::cell::OnceCell;
use std::iter::successors;
use std::num::NonZeroU32;
use std::ops::Range;

use crate::lists::Lists;
use crate::positions::Positions;

/// One more than an index into the hits.
type Link = Option<NonZeroU32>;

#[derive(Clone, Copy)]
struct Hit {
    start: u32,
    end: u32,
    term: u32,
    /// The hit before it of the same term.
    earlier: Link,
}

impl Hit {
    fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// Each hit is kept once, however many sets its term is in.
pub(crate) struct Hits<'a> {
    sets: &'a Sets,
    found: Vec<Hit>,
    /// For each term, its last hit.
    last: Vec<Link>,
    /// For each set, whether any of its terms was found.
    present: Vec<bool>,
    /// Only a long text needs it.
    index: OnceCell<Index>,
}

struct Index {
    /// For each set, how many hits it has.
    counts: Vec<usize>,
    by_start: Order,
    by_end: Order,
}

/// The hits in order of one of their ends.
struct Order {
    positions: Positions,
    hits: Vec<u32>,
}

impl Order {
    fn new(found: &[Hit], position: impl Fn(&Hit) -> u32) -> Self {
        let position_of = |&index: &u32| found.get(index as usize).map_or(0, &position);
        let mut hits: Vec<u32> = (0..found.len() as u32).collect();
        hits.sort_by_key(position_of);
        let positions = Positions::new(hits.iter().map(position_of).collect());
        Self { positions, hits }
    }
}

impl<'a> Hits<'a> {
    pub fn new(sets: &'a Sets, room: usize) -> Self {
        Self {
            sets,
            found: Vec::with_capacity(room),
            last: vec![None; sets.of_term.len()],
            present: vec![false; sets.terms.len()],
            index: OnceCell::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, term: TermId, span: Range<usize>) {
        let Some(last) = self.last.get_mut(term) else {
            return;
        };
        let earlier = *last;
        self.found.push(Hit {
            start: span.start as u32,
            end: span.end as u32,
            term: term as u32,
            earlier,
        });
        *last = NonZeroU32::new(self.found.len() as u32);
        if earlier.is_none() {
            for set in self.sets.of_term.get(term) {
                if let Some(present) = self.present.get_mut(set) {
                    *present = true;
                }
            }
        }
    }

    pub fn has(&self, set: SetId) -> bool {
        self.present.get(set).is_some_and(|&present| present)
    }

    pub fn count(&self, set: SetId) -> usize {
        self.index().counts.get(set).copied().unwrap_or(0)
    }

    /// Every hit of a set, in no order.
    pub fn spans(&self, set: SetId) -> impl Iterator<Item = Range<usize>> {
        let hit = |link: Link| self.found.get(link?.get() as usize - 1);
        let terms = self.sets.terms.get(set);
        terms
            .filter_map(move |term| hit(*self.last.get(term)?))
            .flat_map(move |last| successors(Some(last), move |later| hit(later.earlier)))
            .map(Hit::span)
    }

    pub fn starting_in(
        &self,
        set: SetId,
        range: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        self.select(&self.index().by_start, set, range)
    }

    pub fn ending_in(&self, set: SetId, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.select(&self.index().by_end, set, range)
    }

    fn select(
        &self,
        order: &Order,
        set: SetId,
        range: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> {
        let ranks = order.positions.rank(range.start)..order.positions.rank(range.end);
        let indices = order.hits.get(ranks).unwrap_or_default();
        indices
            .iter()
            .filter_map(|&index| self.found.get(index as usize))
            .filter(move |hit| self.sets.terms.holds(set, hit.term))
            .map(Hit::span)
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index {
            counts: self.count_sets(),
            by_start: Order::new(&self.found, |hit| hit.start),
            by_end: Order::new(&self.found, |hit| hit.end),
        })
    }

    fn count_sets(&self) -> Vec<usize> {
        let mut of_terms = vec![0; self.last.len()];
        for hit in &self.found {
            if let Some(count) = of_terms.get_mut(hit.term as usize) {
                *count += 1;
            }
        }
        let mut of_sets = vec![0; self.present.len()];
        for (term, &count) in of_terms.iter().enumerate().filter(|(_, count)| **count > 0) {
            for set in self.sets.of_term.get(term) {
                if let Some(total) = of_sets.get_mut(set) {
                    *total += count;
                }
            }
        }
        of_sets
    }
}

pub(crate) type TermId = usize;

pub(crate) type SetId = usize;

/// Which terms are in which sets, both ways round.
pub(crate) struct Sets {
    pub terms: Lists,
    pub of_term: Lists,
}

//! Finds the few places in a long text where a pattern may start.
//!
//! A long text holds nearly every common word, so presence alone rules out no pattern. Instead the
//! search starts from the step that is rarest in this text, and walks back to the first.

use std::ops::Range;

use crate::hits::Hits;
use crate::letters::Letters;
use crate::pattern::{MAX_REPEATS, Pattern};
use crate::spans::merge;

/// Sorted ranges of positions that do not overlap.
type Places = Vec<Range<usize>>;

pub(crate) struct Anchors<'a> {
    pub text: &'a Letters,
    pub hits: &'a Hits<'a>,
}

impl Anchors<'_> {
    /// Every position at which a match starts, and perhaps others.
    pub fn starts(&self, pattern: &Pattern) -> Places {
        let everywhere = 0..usize::MAX;
        match pattern {
            Pattern::Terms(set) => merge(self.hits.spans(*set).map(start_of).collect()),
            Pattern::Gap(_) | Pattern::Pause => vec![everywhere],
            Pattern::Repeat(inner) => self.starts(inner),
            Pattern::Any(options) => {
                let possible = options.iter().filter(|one| one.is_possible(self.hits));
                merge(possible.flat_map(|one| self.starts(one)).collect())
            }
            Pattern::Sequence(steps) => {
                let numbered = steps.iter().enumerate();
                let Some((index, rarest)) = numbered.min_by_key(|(_, step)| self.count(step))
                else {
                    return vec![everywhere];
                };
                let earlier = steps.get(..index).unwrap_or_default();
                self.back_over(earlier, self.starts(rarest))
            }
        }
    }

    /// How many hits the search for a pattern would start from.
    fn count(&self, pattern: &Pattern) -> usize {
        match pattern {
            Pattern::Terms(set) => self.hits.count(*set),
            Pattern::Gap(_) | Pattern::Pause => usize::MAX,
            Pattern::Repeat(inner) => self.count(inner),
            Pattern::Any(options) => {
                let counts = options.iter().map(|option| self.count(option));
                counts.fold(0, usize::saturating_add)
            }
            Pattern::Sequence(steps) => {
                let counts = steps.iter().map(|step| self.count(step));
                counts.min().unwrap_or(usize::MAX)
            }
        }
    }

    fn back_over(&self, steps: &[Pattern], mut places: Places) -> Places {
        for step in steps.iter().rev() {
            places = self.back(step, &places);
        }
        places
    }

    /// Where a pattern may start if what follows it starts in `places`.
    fn back(&self, pattern: &Pattern, places: &[Range<usize>]) -> Places {
        if places.is_empty() || !pattern.is_possible(self.hits) {
            return Vec::new();
        }
        let mut found = Vec::new();
        match pattern {
            Pattern::Terms(set) if self.hits.count(*set) < places.len() => {
                let leading = self.hits.spans(*set).filter(|hit| covers(places, hit.end));
                found.extend(leading.map(start_of));
            }
            Pattern::Terms(set) => {
                for place in places {
                    found.extend(self.hits.ending_in(*set, place.clone()).map(start_of));
                }
            }
            Pattern::Gap(words) => {
                for place in places {
                    found.push(self.text.words.previous(place.start, *words)..place.end);
                }
            }
            Pattern::Pause => {
                for place in places {
                    let pauses = self.text.pauses.starting_at(place.start);
                    found.extend(pauses.take_while(|&at| at < place.end).map(|at| at..at + 1));
                }
            }
            Pattern::Sequence(steps) => return self.back_over(steps, places.to_vec()),
            Pattern::Any(options) => {
                for option in options.iter() {
                    found.extend(self.back(option, places));
                }
            }
            Pattern::Repeat(inner) => {
                let mut round = places.to_vec();
                for _ in 0..MAX_REPEATS {
                    round = self.back(inner, &round);
                    found.extend_from_slice(&round);
                    found = merge(found);
                }
            }
        }
        merge(found)
    }
}

fn start_of(span: Range<usize>) -> Range<usize> {
    span.start..span.start + 1
}

fn covers(places: &[Range<usize>], at: usize) -> bool {
    let index = places.partition_point(|place| place.end <= at);
    places.get(index).is_some_and(|place| place.start <= at)
}

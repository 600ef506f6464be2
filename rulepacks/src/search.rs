//! Finding where a pattern matches.
//!
//! All partial matches advance together, one step of the pattern at a time, so nothing backtracks.

use std::ops::Range;

use crate::anchor::Anchors;
use crate::hits::Hits;
use crate::letters::Letters;
use crate::lexicon::RUN_TOGETHER;
use crate::pattern::{MAX_REPEATS, Pattern};
use crate::spans::is_inside;

#[derive(Clone, Copy)]
pub(crate) struct Search<'a> {
    pub text: &'a Letters,
    pub hits: &'a Hits<'a>,
    /// Terms wholly inside one of these are not seen. See [`crate::spans::merge`].
    pub hidden: &'a [Range<usize>],
    /// Nor are terms inside one of these, unless the match takes in the scope's cue.
    pub scopes: &'a [&'a [Scope]],
    /// Set for exceptions: a "no" must not excuse the next sentence, line or field.
    pub one_sentence: bool,
    /// Set for a long text: each step looks only where a match can be, and not at every hit.
    pub anchored: bool,
}

/// A partial match, whose next term may start anywhere in `end..=reach`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Partial {
    end: usize,
    /// `usize::MAX` before the first term.
    start: usize,
    reach: usize,
    /// 0 before the first term.
    last_term_end: usize,
}

impl Partial {
    /// One that has no term yet.
    fn starting_in(place: Range<usize>) -> Self {
        Self {
            end: place.start,
            start: usize::MAX,
            reach: place.end - 1,
            last_term_end: 0,
        }
    }
}

impl Search<'_> {
    pub fn spans(&self, pattern: &Pattern) -> impl Iterator<Item = Range<usize>> {
        let done = if !pattern.is_possible(self.hits) {
            Vec::new()
        } else if self.anchored {
            let anchors = Anchors {
                text: self.text,
                hits: self.hits,
            };
            let places = anchors.starts(pattern).into_iter();
            let starts: Vec<_> = places.map(Partial::starting_in).collect();
            self.advance(pattern, &starts)
        } else {
            self.advance(pattern, &[Partial::starting_in(0..usize::MAX)])
        };
        let spans = done.into_iter().map(|partial| partial.start..partial.end);
        spans.filter(|span| !span.is_empty() && self.text.is_edge(span.end))
    }

    pub fn all(&self, patterns: &[Pattern]) -> Vec<Range<usize>> {
        patterns.iter().flat_map(|one| self.spans(one)).collect()
    }

    /// Takes and gives partial matches in order of `end`.
    fn advance(&self, pattern: &Pattern, before: &[Partial]) -> Vec<Partial> {
        let mut after = Vec::new();
        match pattern {
            Pattern::Terms(set) if self.anchored && before.len() < self.hits.count(*set) => {
                for (partial, place) in places(before) {
                    for span in self.hits.starting_in(*set, place) {
                        after.extend(self.take_term(partial, span));
                    }
                }
            }
            Pattern::Terms(set) => {
                for span in self.hits.spans(*set) {
                    let ended = before.partition_point(|partial| partial.end <= span.start);
                    if let Some(last) = ended.checked_sub(1).and_then(|index| before.get(index)) {
                        after.extend(self.take_term(last, span));
                    }
                }
            }
            Pattern::Pause => {
                for (partial, place) in places(before) {
                    let pauses = self.text.pauses.starting_at(place.start);
                    for at in pauses.take_while(|&at| at < place.end) {
                        after.extend(self.join(partial, at..at));
                    }
                }
            }
            Pattern::Gap(words) => {
                for &(mut partial) in before {
                    if self.text.is_edge(partial.end) {
                        partial.reach = self.text.past_words(partial.reach, *words);
                    }
                    after.push(partial);
                }
            }
            Pattern::Sequence(steps) => {
                let Some((first, rest)) = steps.split_first() else {
                    return before.to_vec();
                };
                let step = |so_far: Vec<_>, step| {
                    if so_far.is_empty() {
                        so_far
                    } else {
                        self.advance(step, &so_far)
                    }
                };
                return rest.iter().fold(self.advance(first, before), step);
            }
            Pattern::Any(options) => {
                for option in options
                    .iter()
                    .filter(|option| option.is_possible(self.hits))
                {
                    after.append(&mut self.advance(option, before));
                }
            }
            Pattern::Repeat(inner) => {
                let mut round = self.advance(inner, before);
                for _ in 0..MAX_REPEATS {
                    if round.is_empty() {
                        break;
                    }
                    after.extend(&round);
                    tidy(&mut after);
                    round = self.advance(inner, &round);
                }
            }
        }
        tidy(&mut after);
        after
    }

    fn take_term(&self, partial: &Partial, span: Range<usize>) -> Option<Partial> {
        let joined = self.join(partial, span.clone())?;
        let is_seen = !is_inside(self.hidden, &span) && !self.is_excused(partial, &span);
        is_seen.then_some(joined)
    }

    fn join(&self, partial: &Partial, span: Range<usize>) -> Option<Partial> {
        let start = partial.start.min(span.start);
        let adjoins = partial.end == span.start && partial.start != usize::MAX;
        if !adjoins && (span.start > partial.reach || !self.may_start(partial, span.start)) {
            return None;
        }
        if self.one_sentence && !self.text.is_one_sentence(start..span.end) {
            return None;
        }
        Some(Partial {
            end: span.end,
            start,
            reach: span.end,
            last_term_end: if span.is_empty() {
                partial.last_term_end
            } else {
                span.end
            },
        })
    }

    /// A match may also start inside a word, after other terms, if much of the word remains:
    /// `iwannadie`.
    fn may_start(&self, partial: &Partial, at: usize) -> bool {
        self.text.is_edge(at)
            || (partial.start == usize::MAX && self.text.edge_from(at) - at >= RUN_TOGETHER)
    }

    fn is_excused(&self, partial: &Partial, span: &Range<usize>) -> bool {
        self.scopes.iter().any(|scopes| {
            let index = scopes.partition_point(|scope| scope.words.end < span.end);
            let Some(scope) = scopes
                .get(index)
                .filter(|one| one.words.start <= span.start)
            else {
                return false;
            };
            // Terms in the scope are hidden, so a match can have come this far only by the cue.
            let took_cue = scope.cue.is_some_and(|cue| partial.last_term_end > cue);
            !took_cue
        })
    }
}

/// Each partial match, with the positions at which it is the one that a term would join.
fn places(partials: &[Partial]) -> impl Iterator<Item = (&Partial, Range<usize>)> {
    partials.iter().enumerate().map(|(index, partial)| {
        let next = partials.get(index + 1).map_or(usize::MAX, |next| next.end);
        let end = next.min(partial.reach.saturating_add(1));
        (partial, partial.end..end)
    })
}

/// Keeps one partial match for each end, and lets each reach as far as any before it. The last one
/// to end before a term then speaks for them all.
fn tidy(partials: &mut Vec<Partial>) {
    partials.sort();
    partials.dedup_by(|next, kept| {
        next.reach = next.reach.max(kept.reach);
        if next.end == kept.end {
            kept.reach = next.reach;
        }
        next.end == kept.end
    });
}

/// The words that one cue governs.
pub(crate) struct Scope {
    pub words: Range<usize>,
    /// Where the cue starts, if it comes first. A match that takes in the cue, as "not breathing"
    /// does, is about the cue and is not excused by it.
    pub cue: Option<usize>,
}

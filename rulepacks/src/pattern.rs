//! Patterns over the terms found in a text. Literals, phrases and proximity rules all compile to
//! these.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::hits::{Hits, SetId};
use crate::lexicon::LexiconBuilder;

/// How often `+` repeats.
pub(crate) const MAX_REPEATS: usize = 24;

#[derive(Clone)]
pub(crate) enum Pattern {
    Terms(SetId),
    /// Up to this many words.
    Gap(usize),
    /// The start or end of a clause.
    Pause,
    Sequence(Arc<[Pattern]>),
    Any(Arc<[Pattern]>),
    Repeat(Arc<Pattern>),
}

/// Sets that a text must all hold for a pattern to be worth trying.
pub(crate) type Needs = [SetId; 4];

impl Pattern {
    /// What its rarest steps need, with repeats if it has few. `None` if it needs no term at all.
    pub fn needs(&self, lexicon: &mut LexiconBuilder) -> Option<Needs> {
        let steps = if let Self::Sequence(steps) = self {
            steps
        } else {
            std::slice::from_ref(self)
        };
        let triggers: Vec<_> = steps
            .iter()
            .filter_map(|step| step.triggers(lexicon))
            .collect();
        let mut sets: Vec<_> = triggers.iter().map(|sets| lexicon.union(sets)).collect();
        sets.sort_by_key(|&set| Reverse(lexicon.shortest(set)));
        let rarest = *sets.first()?;
        Some(std::array::from_fn(|index| {
            sets.get(index).copied().unwrap_or(rarest)
        }))
    }

    /// Sets of which a text must hold one to match, as rare as can be guessed. `None` if it needs
    /// no term at all.
    fn triggers(&self, lexicon: &LexiconBuilder) -> Option<Vec<SetId>> {
        match self {
            Self::Terms(set) => Some(vec![*set]),
            Self::Gap(_) | Self::Pause => None,
            Self::Sequence(steps) => steps
                .iter()
                .filter_map(|step| step.triggers(lexicon))
                .max_by_key(|sets| sets.iter().map(|&set| lexicon.shortest(set)).min()),
            Self::Any(options) => options
                .iter()
                .map(|option| option.triggers(lexicon))
                .collect::<Option<Vec<_>>>()
                .map(|all| all.concat()),
            Self::Repeat(inner) => inner.triggers(lexicon),
        }
    }

    /// Whether the text holds the terms for a match, wherever they stand.
    #[inline]
    pub fn is_possible(&self, hits: &Hits) -> bool {
        match self {
            Self::Terms(set) => hits.has(*set),
            Self::Gap(_) | Self::Pause => true,
            // The plain steps are the cheapest to check, and nearly always settle it.
            Self::Sequence(steps) => {
                !steps
                    .iter()
                    .any(|step| matches!(step, Self::Terms(set) if !hits.has(*set)))
                    && steps.iter().all(|step| step.is_possible(hits))
            }
            Self::Any(options) => options.iter().any(|option| option.is_possible(hits)),
            Self::Repeat(inner) => inner.is_possible(hits),
        }
    }
}

//! Which answers' labelled texts negate or withdraw.

use serde::{Deserialize, Serialize};

use super::Clause;
use super::clause::Text;
use crate::SpecQuestion;
use crate::calibration::bands::Bands;

/// A band shows something if this many of its texts do, and they are this share of them.
const FEWEST_TEXTS: usize = 2;
const LEAST_SHARE: f64 = 0.015;
/// An option whose name or description has a word that starts so is about taking something back.
const WITHDRAWING: [&str; 9] = [
    "cancel",
    "stop",
    "terminat",
    "revers",
    "revert",
    "undo",
    "unsubscrib",
    "discontinu",
    "refund",
];

/// What a text with one band as its answer may do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Negation {
    Never,
    /// As in "my card hasn't arrived".
    Negates,
    /// Also as in "do not send it".
    Withdraws,
}

impl Negation {
    /// For each band, what its texts show.
    pub fn learn(texts: &[&Text], bands: usize) -> Vec<Self> {
        let mut counts = vec![(0, 0, 0); bands];
        for text in texts {
            if let Some((all, negating, withdrawing)) = counts.get_mut(text.band) {
                *all += 1;
                *negating += usize::from(!Self::Never.allows(&text.content));
                *withdrawing += usize::from(!Self::Negates.allows(&text.content));
            }
        }
        let shown = |(all, negating, withdrawing): (usize, usize, usize)| {
            let enough = FEWEST_TEXTS.max((all as f64 * LEAST_SHARE).ceil() as usize);
            if withdrawing >= enough {
                Self::Withdraws
            } else if negating >= enough {
                Self::Negates
            } else {
                Self::Never
            }
        };
        counts.into_iter().map(shown).collect()
    }

    /// For each band, a guess from the question's own words, where the labels are gone.
    pub fn assume(question: &SpecQuestion) -> Vec<Self> {
        let bands = Bands::new(question);
        let mut assumed = vec![Self::Negates; bands.count()];
        let options = question
            .question
            .classes()
            .zip(question.question.descriptions());
        for (class, (name, description)) in options.enumerate() {
            let said = format!("{name} {description}").to_lowercase();
            let mut words = said.split(|c: char| !c.is_alphabetic());
            let withdraws = words.any(|word| WITHDRAWING.iter().any(|stem| word.starts_with(stem)));
            if withdraws && let Some(band) = assumed.get_mut(bands.of(class)) {
                *band = Self::Withdraws;
            }
        }
        assumed
    }

    pub fn allows(self, clauses: &[&Clause]) -> bool {
        clauses.iter().all(|clause| match self {
            Self::Never => !clause.negated && !clause.withdraws,
            Self::Negates => !clause.withdraws,
            Self::Withdraws => true,
        })
    }
}

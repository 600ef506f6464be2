//! The languages that a set of labelled texts is written in.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Language, lexicon};

/// A language is covered by this many rows, if they are also `LEAST_SHARE` of all rows.
/// Fewer may be the detector's own mistakes.
const LEAST_ROWS: usize = 10;
const LEAST_SHARE: f64 = 0.02;

/// Languages that a few words often cannot tell apart.
const CLOSE: [&[&str]; 11] = [
    &["da", "no", "nb", "nn", "sv"],
    &["sr", "hr", "bs", "sl", "mk"],
    &["cs", "sk"],
    &["id", "ms"],
    &["nl", "af"],
    &["es", "gl", "ca"],
    &["pt", "gl"],
    &["tr", "az"],
    &["ru", "uk", "be", "bg"],
    &["fa", "ur"],
    &["hi", "mr", "ne"],
];

/// The languages in which a calibration has seen enough labels.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Coverage(BTreeSet<Language>);

impl Coverage {
    pub fn english() -> Self {
        Self(BTreeSet::from([Language::ENGLISH]))
    }

    /// From the languages of each labelled row's clauses. The commonest is always covered, and
    /// rows with no language at all cover English.
    pub fn of(rows: impl IntoIterator<Item = impl IntoIterator<Item = Language>>) -> Self {
        let mut counts = BTreeMap::<Language, usize>::new();
        let mut total = 0.0;
        for row in rows {
            total += 1.0;
            for language in BTreeSet::from_iter(row) {
                *counts.entry(language).or_default() += 1;
            }
        }
        let Some(&most) = counts.values().max() else {
            return Self::english();
        };
        let enough = LEAST_ROWS.max((total * LEAST_SHARE) as usize).min(most);
        counts.retain(|_, count| *count >= enough);
        Self(counts.into_keys().collect())
    }

    /// Whether a clause that was detected as `language` may be in a language of the labels.
    pub fn covers(&self, language: Language) -> bool {
        self.languages().any(|own| may_be_taken_for(own, language))
    }

    pub fn languages(&self) -> impl Iterator<Item = Language> {
        self.0.iter().copied()
    }
}

fn may_be_taken_for(written: Language, detected: Language) -> bool {
    if written == detected {
        return true;
    }
    if detected == Language::UNKNOWN {
        return lexicon::is_listed(written);
    }
    let holds_both =
        |group: &&[&str]| group.contains(&written.code()) && group.contains(&detected.code());
    CLOSE.iter().any(holds_both)
}

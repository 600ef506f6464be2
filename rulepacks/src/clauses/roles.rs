//! The parts that common words play in a sentence.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::language::words::{Word, sections, words};

/// The sections of `roles.txt`, which says what each means.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Joins,
    Lists,
    Explains,
    Subject,
    Determiner,
    Auxiliary,
    Asks,
    Verb,
    Transitive,
    Binds,
    Negates,
    Closes,
    Abbreviation,
}

const HEADINGS: [(&str, Role); 13] = [
    ("joins", Role::Joins),
    ("lists", Role::Lists),
    ("explains", Role::Explains),
    ("subject", Role::Subject),
    ("determiner", Role::Determiner),
    ("auxiliary", Role::Auxiliary),
    ("asks", Role::Asks),
    ("verb", Role::Verb),
    ("transitive", Role::Transitive),
    ("binds", Role::Binds),
    ("negates", Role::Negates),
    ("closes", Role::Closes),
    ("abbreviation", Role::Abbreviation),
];

/// The roles of words that can start a clause.
pub(super) const OPENERS: [Role; 5] = [
    Role::Subject,
    Role::Determiner,
    Role::Asks,
    Role::Auxiliary,
    Role::Verb,
];

/// Each word's roles, a bit for each.
static ROLES: LazyLock<HashMap<String, u16>> = LazyLock::new(|| {
    let lists: HashMap<_, _> = sections(include_str!("roles.txt")).collect();
    let mut roles = HashMap::new();
    for (heading, role) in HEADINGS {
        for word in words(lists.get(heading).copied().unwrap_or_default()) {
            *roles.entry(word.key).or_default() |= role.bit();
        }
    }
    roles
});

impl Role {
    pub fn has(self, word: &Word) -> bool {
        has_any(word, &[self])
    }

    fn bit(self) -> u16 {
        1 << self as u16
    }
}

pub(super) fn has_any(word: &Word, roles: &[Role]) -> bool {
    let own = ROLES.get(&word.key).copied().unwrap_or_default();
    roles.iter().any(|role| own & role.bit() != 0)
}

pub(super) fn is_one_of(word: &Word, keys: &[&str]) -> bool {
    keys.contains(&word.key.as_str())
}

pub(super) fn has_verb(words: &[Word]) -> bool {
    let is_verb = |word| has_any(word, &[Role::Subject, Role::Auxiliary, Role::Verb]);
    words.iter().any(is_verb) || (words.len() > 1 && words.iter().any(is_participle))
}

pub(super) fn is_participle(word: &Word) -> bool {
    word.key.len() > 5 && word.key.ends_with("ed")
}

/// Whether some words only lead up to a clause, as "Yesterday," and "In that case," do.
pub(super) fn is_lead_in(words: &[Word]) -> bool {
    let is_said = |word: &&Word| !word.is_code() && !Role::Joins.has(word);
    let Some(first) = words.iter().find(is_said) else {
        return true;
    };
    let is_adverb = words.len() == 1 && first.key.ends_with("ly");
    let is_phrase = words.len() <= 3 && Role::Binds.has(first) && !Role::Asks.has(first);
    let is_time = words.len() <= 5 && words.last().is_some_and(|last| last.key == "ago");
    let negates = words.iter().any(|word| Role::Negates.has(word));
    (is_adverb || is_phrase || is_time) && !negates && !has_verb(words)
}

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

//! The words and two-word phrases that the rules know, in one hash table.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::{Findings, lists};

/// What a word tells the rules. `gate/lexicon.txt` describes each.
#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub(super) enum Sense {
    #[default]
    Plain,
    Health,
    HealthHint,
    Foreign,
    Filler,
    Owner,
    Verb,
    Label,
    Thing,
    Street,
    Birth,
    /// Says what the next number is: this kind, or nothing sensitive if the set is empty.
    Cue(Findings),
}

impl Sense {
    /// Whether a code after it belongs to an order or a product, say, and not to a person.
    pub fn names_a_thing(self) -> bool {
        matches!(self, Self::Thing | Self::Cue(Findings::NONE))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub sense: Sense,
    pub starts_phrase: bool,
}

pub(super) struct Lexicon {
    entries: Table<Entry>,
    /// Medical word endings, under the key of their last letters.
    endings: Table<Vec<&'static str>>,
}

/// The FNV-1a hash of a term's letters. A phrase hashes as if written solid, so `patient_id` and
/// `patientId` meet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

type Table<V> = HashMap<Key, V, BuildHasherDefault<Prehashed>>;

const ENDING_KEY_LETTERS: usize = 4;
const SHORTEST_STEM: usize = 2;

impl Lexicon {
    /// `None` if the file has an unknown heading.
    pub fn shipped() -> Option<Self> {
        let mut lexicon = Self {
            entries: Table::default(),
            endings: Table::default(),
        };
        for list in lists::parse(include_str!("../../gate/lexicon.txt"), ',') {
            let sense = match list.name {
                "health" => Sense::Health,
                "health-hint" => Sense::HealthHint,
                "foreign" => Sense::Foreign,
                "filler" => Sense::Filler,
                "owner" => Sense::Owner,
                "verb" => Sense::Verb,
                "label" => Sense::Label,
                "thing" => Sense::Thing,
                "street" => Sense::Street,
                "birth" => Sense::Birth,
                "cue" => Sense::Cue(Findings::from_kinds(list.note.split_whitespace())?),
                "health-ending" => {
                    for ending in list.entries {
                        lexicon
                            .endings
                            .entry(ending_key(ending.as_bytes())?)
                            .or_default()
                            .push(ending);
                    }
                    continue;
                }
                _ => return None,
            };
            for term in list.entries {
                lexicon.insert(term, sense);
            }
        }
        Some(lexicon)
    }

    pub fn get(&self, key: Key) -> Entry {
        self.entries.get(&key).copied().unwrap_or_default()
    }

    /// Whether the word ends like a drug, a disease or a procedure.
    pub fn has_medical_ending(&self, word: &[u8]) -> bool {
        let word = word.strip_suffix(b"s").unwrap_or(word);
        word.len() >= ENDING_KEY_LETTERS + SHORTEST_STEM
            && ending_key(word)
                .and_then(|key| self.endings.get(&key))
                .is_some_and(|endings| {
                    endings.iter().any(|end| {
                        word.len() >= end.len() + SHORTEST_STEM && word.ends_with(end.as_bytes())
                    })
                })
    }

    fn insert(&mut self, term: &str, sense: Sense) {
        let (first, second) = term.split_once(' ').unwrap_or((term, ""));
        let first = Key::EMPTY.then(first.as_bytes());
        let key = first.then(second.as_bytes());
        self.entries.entry(first).or_default().starts_phrase |= !second.is_empty();
        self.entries.entry(key).or_default().sense = sense;
        // Abbreviations have no plural here: "aid" and "its" are other words.
        if matches!(sense, Sense::Health | Sense::HealthHint) && term.len() > 4 {
            self.entries.entry(key.then(b"s")).or_default().sense = sense;
        }
    }
}

impl Key {
    pub const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    pub fn then(self, letters: &[u8]) -> Self {
        Self(letters.iter().fold(self.0, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        }))
    }

    pub fn value(self) -> u64 {
        self.0
    }
}

fn ending_key(word: &[u8]) -> Option<Key> {
    word.last_chunk::<ENDING_KEY_LETTERS>()
        .map(|letters| Key::EMPTY.then(letters))
}

/// Hashing a key again would double the cost of a look-up. Callers never insert, so they cannot
/// crowd the table.
#[derive(Default)]
struct Prehashed(u64);

impl Hasher for Prehashed {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = Key(self.0).then(bytes).0;
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key ^ key << 32 ^ key >> 32;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

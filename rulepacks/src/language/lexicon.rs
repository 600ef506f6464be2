//! What the word lists say about one word.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use unicode_script::Script;

use super::Language;
use super::spelling::Spelling;
use super::words::{Case, Word, sections, words};

/// Endings that make one English word from another, and what each may have replaced.
const INFLECTIONS: [(&str, &str); 21] = [
    ("s", ""),
    ("es", ""),
    ("ies", "y"),
    ("ed", ""),
    ("ed", "e"),
    ("ied", "y"),
    ("ing", ""),
    ("ing", "e"),
    ("ly", ""),
    ("ily", "y"),
    ("er", ""),
    ("er", "e"),
    ("ers", ""),
    ("est", ""),
    ("able", ""),
    ("able", "e"),
    ("ment", ""),
    ("ness", ""),
    ("less", ""),
    ("ful", ""),
    ("ion", "e"),
];
const PREFIXES: [&str; 7] = ["un", "re", "non", "pre", "over", "dis", "mis"];

pub(super) static LEXICON: LazyLock<Lexicon> = LazyLock::new(Lexicon::load);

pub(super) struct Lexicon {
    english: HashMap<&'static str, Usage>,
    /// Endings of English words that are too many to list, such as those of drugs.
    endings: Vec<&'static str>,
    given_names: HashSet<&'static str>,
    /// The languages that list each word, as indexes into `listed`.
    foreign: HashMap<String, Vec<usize>>,
    english_spelling: Spelling,
    /// Of all the other languages together, which also serves for those with no list.
    other_spelling: Spelling,
    /// The languages in Latin script other than English, commonest first.
    pub listed: Vec<Listed>,
}

#[derive(Clone, Copy)]
pub(super) enum Usage {
    /// Nearly every English sentence has such a word.
    Grammar,
    Plain,
    /// An abbreviation or a loan, which other languages are likely to use too.
    Widespread,
}

pub(super) struct Listed {
    pub language: Language,
    /// The letters of its words that English lacks.
    pub letters: HashSet<char>,
    pub spelling: Spelling,
}

impl Lexicon {
    fn load() -> Self {
        let english: HashMap<_, _> = sections(include_str!("english.txt")).collect();
        let section = |name| {
            english
                .get(name)
                .copied()
                .unwrap_or_default()
                .split_whitespace()
        };
        let mut foreign = HashMap::<String, Vec<usize>>::new();
        let mut listed = Vec::new();
        for (index, (code, list)) in sections(include_str!("foreign.txt")).enumerate() {
            let keys: HashSet<_> = words(list).into_iter().map(|word| word.key).collect();
            listed.push(Listed {
                language: Language::from_tag(code).unwrap_or(Language::UNKNOWN),
                letters: list.chars().filter(|c| !c.is_ascii()).collect(),
                spelling: Spelling::learn(keys.iter().map(String::as_str)),
            });
            for key in keys {
                foreign.entry(key).or_default().push(index);
            }
        }
        let mut usages = HashMap::new();
        for (heading, usage) in [
            ("words", Usage::Plain),
            ("shorthand", Usage::Widespread),
            ("international", Usage::Widespread),
            ("grammar", Usage::Grammar),
        ] {
            usages.extend(section(heading).map(|word| (word, usage)));
        }
        Self {
            english: usages,
            endings: section("endings").collect(),
            given_names: section("given names").collect(),
            other_spelling: Spelling::learn(foreign.keys().map(String::as_str)),
            foreign,
            english_spelling: Spelling::learn(section("words").chain(section("grammar"))),
            listed,
        }
    }

    /// How English uses the word, if it is listed just as it stands.
    pub fn usage(&self, key: &str) -> Option<Usage> {
        self.english.get(key).copied()
    }

    /// Whether the word is listed as English, or is made from one that is.
    pub fn is_english(&self, key: &str) -> bool {
        let mut stems = PREFIXES
            .iter()
            .filter_map(|prefix| key.strip_prefix(prefix));
        self.is_inflected(key) || stems.any(|stem| stem.len() > 3 && self.is_inflected(stem))
    }

    fn is_inflected(&self, key: &str) -> bool {
        let is_stem = |stem: &str| stem.len() > 2 && self.english.contains_key(stem);
        let is_made_with = |&(ending, replaced): &(&str, &str)| {
            let Some(stem) = key.strip_suffix(ending) else {
                return false;
            };
            let is_doubled = matches!(stem.as_bytes(), [.., a, b] if a == b);
            is_stem(&[stem, replaced].concat())
                || (is_doubled && stem.get(..stem.len() - 1).is_some_and(is_stem))
        };
        self.english.contains_key(key) || INFLECTIONS.iter().any(is_made_with)
    }

    pub fn has_english_ending(&self, key: &str) -> bool {
        let singular = key.strip_suffix('s').unwrap_or(key);
        let ends = |ending: &&str| {
            key.len() > ending.len() + 2 && (key.ends_with(ending) || singular.ends_with(ending))
        };
        self.endings.iter().any(ends)
    }

    /// The other languages that list the word, as indexes into `listed`.
    pub fn languages_of(&self, key: &str) -> &[usize] {
        self.foreign.get(key).map_or(&[], Vec::as_slice)
    }

    /// The log odds that a spelling is one of the other languages', and not English.
    pub fn foreign_spelling(&self, key: &str) -> f32 {
        let english = self.english_spelling.log_probability(key);
        let odds = |listed: &Listed| (listed.spelling.log_probability(key) - english).exp();
        let total: f32 = self.listed.iter().map(odds).sum();
        let pooled = (self.other_spelling.log_probability(key) - english).exp();
        f32::midpoint(total / self.listed.len() as f32, pooled).ln()
    }
}

/// Whether the language has a list of words here, which English and other scripts do not.
pub(super) fn is_listed(language: Language) -> bool {
    LEXICON
        .listed
        .iter()
        .any(|listed| listed.language == language)
}

pub(crate) fn is_given_name(word: &Word) -> bool {
    LEXICON.given_names.contains(word.key.as_str())
}

/// Whether a word can only be a name: a listed one, or a capitalised word of no known language.
pub(crate) fn is_name(word: &Word) -> bool {
    let key = word.key.as_str();
    if word.script != Script::Latin {
        return false;
    }
    if word.case != Case::Capitalised {
        return is_given_name(word) && !LEXICON.is_english(key);
    }
    let is_initial = key.len() == 1 && key != "i";
    let is_word = || {
        LEXICON.is_english(key)
            || LEXICON.has_english_ending(key)
            || (key.len() > 3 && !LEXICON.languages_of(key).is_empty())
    };
    is_initial || is_given_name(word) || !is_word()
}

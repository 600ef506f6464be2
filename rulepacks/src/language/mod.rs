//! Which language words are in. `docs/clauses.md` explains the method.

mod coverage;
mod latin;
mod lexicon;
mod scripts;
mod spelling;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use unicode_script::Script;

pub use coverage::Coverage;
pub(crate) use lexicon::{is_given_name, is_name};
use words::Word;

/// A language, by its ISO 639-1 code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Language([u8; 2]);

/// A stored language that is not a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a language is two letters, such as `en`, or `und`")]
pub struct NotALanguage;

impl Language {
    pub const ENGLISH: Self = Self(*b"en");
    /// Clearly not English, but not known: `und`.
    pub const UNKNOWN: Self = Self(*b"??");

    /// The language of a tag such as `es` or `pt-BR`.
    pub fn from_tag(tag: &str) -> Option<Self> {
        let code = tag.split(['-', '_']).next()?.to_ascii_lowercase();
        match code.as_bytes() {
            b"und" => Some(Self::UNKNOWN),
            b"fil" => Some(Self(*b"tl")),
            &[first @ b'a'..=b'z', second @ b'a'..=b'z'] => Some(Self([first, second])),
            _ => None,
        }
    }

    pub fn code(&self) -> &str {
        match str::from_utf8(&self.0) {
            Ok(code) if *self != Self::UNKNOWN => code,
            _ => "und",
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.code())
    }
}

impl fmt::Debug for Language {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl TryFrom<String> for Language {
    type Error = NotALanguage;

    fn try_from(code: String) -> Result<Self, NotALanguage> {
        Self::from_tag(&code).ok_or(NotALanguage)
    }
}

impl From<Language> for String {
    fn from(language: Language) -> Self {
        language.code().to_owned()
    }
}

/// The language of most of a text's words. Courtesies count only if there is nothing else.
pub fn detect(text: &str) -> Option<Language> {
    let mut counts = BTreeMap::<Language, (usize, usize)>::new();
    for sentence in crate::clauses::split(text) {
        for clause in sentence.clauses {
            let Some(language) = clause.language else {
                continue;
            };
            let (content, courtesy) = counts.entry(language).or_default();
            if clause.courtesy {
                *courtesy += clause.words;
            } else {
                *content += clause.words;
            }
        }
    }
    let (language, _) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    Some(language)
}

/// Words in a row that are in one language, with any names and numbers among them.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub words: Range<usize>,
    pub language: Option<Language>,
}

/// Divides a sentence wherever its language changes. Every word is in one span.
pub(crate) fn spans(sentence: &[Word]) -> Vec<Span> {
    let mut spans = Vec::new();
    for (range, script) in scripts::runs(sentence) {
        let run = sentence.get(range.clone()).unwrap_or_default();
        if script == Script::Latin {
            spans.extend(latin::spans(run, range.start));
        } else {
            spans.push(Span {
                words: range,
                language: Some(scripts::language(run, script)),
            });
        }
    }
    spans
}

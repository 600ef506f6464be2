//! A language by its code, and a run of words that are in it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A language, by its ISO 639-1 code.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Language(pub(super) [u8; 2]);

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

/// Words in a row that are in one language, with any names and numbers among them.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub words: Range<usize>,
    pub language: Option<Language>,
}

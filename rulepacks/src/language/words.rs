//! A text as words, each with the punctuation before it.

use unicode_normalization::char::{decompose_compatible, is_combining_mark};
use unicode_script::{Script, UnicodeScript};

/// A longer run of letters or of punctuation is cut, so that a count of words bounds a length.
const LONGEST_RUN: usize = 32;
const PAUSES: &str = ",;:()[]{}|/-–—―…•\t，、；：（）،؛¿¡";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Case {
    Lower,
    Capitalised,
    /// Two or more capitals, and no small letter.
    Upper,
}

#[derive(Clone, Debug)]
pub(crate) struct Word<'a> {
    /// What stands between the word before and this one.
    pub gap: &'a str,
    pub text: &'a str,
    /// The offset of `text`, in bytes.
    pub start: usize,
    /// In lower case, without apostrophes or Latin accents.
    pub key: String,
    /// `Common` for what has no language: a number, an id or an address.
    pub script: Script,
    pub case: Case,
    pub accented: bool,
}

impl Word<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn is_code(&self) -> bool {
        self.script == Script::Common
    }

    /// Whether punctuation that can end a clause stands before it. Within a sentence, a full stop
    /// is that of an abbreviation.
    pub fn follows_pause(&self) -> bool {
        let is_hyphen = matches!(self.gap, "-" | "‐" | "‑" | "–" | "/");
        let in_number = self.is_code() && matches!(self.gap, "," | ":");
        let pauses = self.gap.contains(|c| PAUSES.contains(c)) || self.gap.contains("..");
        pauses && !is_hyphen && !in_number
    }
}

/// The words up to the first pause after the first word.
pub(crate) fn until_pause<'a, 'b>(words: &'a [Word<'b>]) -> &'a [Word<'b>] {
    let mut stretches = words.chunk_by(|_, word| !word.follows_pause());
    stretches.next().unwrap_or_default()
}

pub(crate) fn words(text: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(start) = next_start(rest) {
        let (gap, from_word) = rest.split_at(start);
        let (word, after) = from_word.split_at(word_length(from_word));
        words.push(read(gap, word, text.len() - from_word.len()));
        rest = after;
    }
    words
}

/// Each `[heading]` of a word list, with the lines under it. Lines that start with `//` are notes.
pub(crate) fn sections(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let sections = list.split("\n[").skip(1);
    sections.filter_map(|section| section.split_once("]\n"))
}

fn next_start(text: &str) -> Option<usize> {
    let mut marks = 0;
    for (at, c) in text.char_indices() {
        marks += usize::from(!c.is_whitespace());
        if c.is_alphanumeric() || marks > LONGEST_RUN {
            return Some(at);
        }
    }
    None
}

/// The bytes in the word that starts the text: at least one character's.
fn word_length(text: &str) -> usize {
    if let Some(length) = address_length(text) {
        return length;
    }
    let mut script = Script::Common;
    let mut length = 0;
    for (at, c) in text.char_indices().take(LONGEST_RUN) {
        let own = script_of(c);
        let is_part = c.is_alphanumeric() || is_combining_mark(c) || at == 0;
        if !is_part {
            if is_silent(c) && at == length {
                continue;
            }
            break;
        }
        // Chinese and Japanese have no spaces, so each character counts as a word.
        if matches!(own, Script::Han | Script::Hiragana | Script::Katakana) {
            return if at == 0 { c.len_utf8() } else { length };
        }
        if script == Script::Common {
            script = own;
        } else if own != Script::Common && own != script {
            break;
        }
        length = at + c.len_utf8();
    }
    length
}

/// The length of an e-mail or web address that starts the text.
fn address_length(text: &str) -> Option<usize> {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"@./:_-+%=?&#".contains(byte);
    let length = text
        .bytes()
        .take(3 * LONGEST_RUN)
        .take_while(is_part)
        .count();
    let run = text.get(..length)?;
    let run = run.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
    let is_email = run
        .split_once('@')
        .is_some_and(|(_, host)| host.contains('.'));
    let is_link = run.starts_with("www.") || (run.starts_with("http") && run.contains("://"));
    (is_email || is_link).then_some(run.len())
}

/// An apostrophe, or a character that does not show.
fn is_silent(c: char) -> bool {
    matches!(
        c,
        '\'' | '’' | '‘' | '`' | '´' | '\u{ad}' | '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}'
    )
}

fn script_of(c: char) -> Script {
    if c.is_ascii_alphabetic() {
        return Script::Latin;
    }
    if !c.is_alphabetic() {
        return Script::Common;
    }
    match c.script() {
        Script::Inherited | Script::Unknown => Script::Common,
        script => script,
    }
}

fn read<'a>(gap: &'a str, text: &'a str, start: usize) -> Word<'a> {
    let mut key = String::with_capacity(text.len());
    let mut accented = false;
    for c in text.chars().filter(|&c| !is_silent(c)) {
        if c.is_ascii() {
            key.push(c.to_ascii_lowercase());
        } else if matches!(script_of(c), Script::Latin | Script::Common) {
            decompose_compatible(c, |part| {
                accented |= !part.is_ascii();
                push_plain(&mut key, part);
            });
        } else {
            key.extend(c.to_lowercase());
        }
    }
    let mut scripts = key.chars().chain(text.chars()).map(script_of);
    let mut script = scripts
        .find(|&script| script != Script::Common)
        .unwrap_or(Script::Common);
    if script == Script::Latin && key.contains(|c: char| c.is_numeric() || ".@".contains(c)) {
        script = Script::Common;
    }
    let capitals = text.chars().filter(|c| c.is_uppercase()).count();
    let case = match capitals {
        0 => Case::Lower,
        2.. if !text.contains(char::is_lowercase) => Case::Upper,
        _ => Case::Capitalised,
    };
    Word {
        gap,
        text,
        start,
        key,
        script,
        case,
        accented,
    }
}

/// Adds a letter as it would be typed on an English keyboard.
fn push_plain(key: &mut String, letter: char) {
    for lower in letter.to_lowercase() {
        match lower {
            '\u{300}'..='\u{36f}' => {}
            'ß' => key.push_str("ss"),
            'æ' => key.push_str("ae"),
            'œ' => key.push_str("oe"),
            'ø' => key.push('o'),
            'đ' | 'ð' => key.push('d'),
            'ł' => key.push('l'),
            'ı' => key.push('i'),
            _ => key.push(lower),
        }
    }
}

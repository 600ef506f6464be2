//! A credential's name with its value, in a sentence or in any notation for settings.
//!
//! Secrets that have a shape of their own, such as a vendor's tokens, are in `gate/shapes.txt`.

use regex::bytes::Regex;

use super::lists::WordSet;
use super::nearby::{self, skip, split_run, trim_end, words};
use super::shapes::matcher;

pub(super) struct Secrets {
    names: Vec<(Regex, Name)>,
    /// Words that follow a credential's name without being its value.
    everyday: WordSet,
    /// Words that make a subject of a name, as in `reset_password`.
    subjects: WordSet,
    /// Keys that do the same, as in `"topic": "password"`.
    topics: WordSet,
}

/// How surely a word names a credential.
#[derive(Clone, Copy, PartialEq)]
enum Name {
    /// Even a plain word can be its value.
    Certain,
    /// It has other senses, so its value must look made up.
    Likely,
    /// Most keys are no secret, so its value must be long too.
    Doubtful,
    /// It has no value itself, but one may stand near it.
    Hint,
}

const NAMES: [(&str, Name); 4] = [
    (
        "(pass[ _-]?(word|phrase|code)|passwd|pswd|pwd|(\\b|_)pw\\b|_pass\\b\
         |(api|access|secret|private|signing|encryption|auth|master|recovery)[ _-]?key\
         |(client|app|api|webhook|shared|jwt|signing)[ _-]?secret([_-]?key)?\
         |(access|auth|api|refresh|bearer)[ _-]?token\
         |(seed|recovery)[ _-]?phrase|(security|secret)[ _-]?answer|(?m:^)secret)\
         ([_-]?(hash|confirm(ation)?|base|prod(uction)?|staging|dev|test|[12]))?",
        Name::Certain,
    ),
    ("secret|token|credentials?|creds|\\bpass", Name::Likely),
    ("[a-z][ _-]key", Name::Doubtful),
    (
        "(log|logged|logging|sign|signed|signing)[ -]?in",
        Name::Hint,
    ),
];

const SHORTEST_VALUE: usize = 4;
/// Few words are this long, so such a value needs no digit to look made up.
const LONG_VALUE: usize = 14;
const QUOTES: &[u8] = b"\"'`\\";
const SYMBOLS: &[u8] = b"!@#$%^&*+~";

impl Secrets {
    /// `None` if a pattern or a word list is damaged.
    pub fn shipped() -> Option<Self> {
        let compile = |&(pattern, name)| Some((matcher(pattern)?, name));
        Some(Self {
            names: NAMES.iter().map(compile).collect::<Option<_>>()?,
            everyday: WordSet::shipped("everyday")?,
            subjects: WordSet::shipped("subject")?,
            topics: WordSet::shipped("topic")?,
        })
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        self.names.iter().any(|(matcher, name)| {
            matcher.find_iter(text).any(|found| {
                let before = nearby::before(text, found.start());
                let after = nearby::after(text, found.end());
                let is_whole = !after.first().is_some_and(u8::is_ascii_lowercase);
                is_whole && self.has_value(*name, before, after)
            })
        })
    }

    fn has_value(&self, name: Name, before: &[u8], after: &[u8]) -> bool {
        let mut around = tokens(last_piece(before)).chain(tokens(first_piece(after)));
        if around.any(is_strong_password) {
            return true;
        }
        match name {
            Name::Hint => return false,
            Name::Doubtful => return starts_with_long_value(after),
            Name::Certain | Name::Likely => {}
        }
        // Whatever stands between, as in "token 8f2a77bc" or `{"Your password?": "tulip29"}`.
        let next = first_token(first_piece(skip(after, b"?: \n")));
        if mixes_letters_and_digits(next) && !next.contains(&b'=') {
            return true;
        }
        // Beside a user's name, even "pass" is certain.
        let mut earlier = words(before).rev().take(3);
        let has_user = earlier.any(|word| matches!(word, b"user" | b"username"));
        let as_key = if has_user { Name::Certain } else { name };
        let is_key = !after.starts_with(b"\n") || self.is_key(before);
        (is_key && self.is_assigned(as_key, after))
            || self.is_paired(name, before, after)
            || self.is_stated(name, first_piece(after))
            || (name == Name::Certain && is_mentioned(last_piece(before), first_piece(after)))
    }

    /// Whether a piece that ends in a credential's name is a key, so that the next is its value.
    fn is_key(&self, before: &[u8]) -> bool {
        const MOST_WORDS: usize = 3;
        let mut pieces = before.rsplit(|&byte| byte == b'\n');
        let own = pieces.next().unwrap_or_default();
        let previous = pieces.next().unwrap_or_default();
        own.split(|&byte| byte == b' ').count() <= MOST_WORDS
            && !words(own).any(|word| self.subjects.has(word))
            && !self.topics.has(previous)
    }

    /// `name=value`, `name: value`, `<name>value`, or a key's piece and then its value's.
    fn is_assigned(&self, name: Name, after: &[u8]) -> bool {
        let Some((sign, rest)) = skip(after, b"\"'`\\] ").split_first() else {
            return false;
        };
        let rest = skip(rest, b"=> ");
        let rest = first_piece(rest.strip_prefix(b"<![cdata[").unwrap_or(rest));
        let value = first_token(rest);
        match sign {
            b'=' => is_filled_in(value),
            b'>' => is_filled_in(value) && self.is_unusual(value),
            b':' => self.is_value(name, value),
            // Several words are a passphrase, unless they read as the description of an option.
            b'\n' if rest.contains(&b' ') && !is_made_up(value) => {
                name == Name::Certain && !words(rest).any(|word| self.everyday.has(word))
            }
            b'\n' => self.is_value(name, value),
            _ => false,
        }
    }

    /// The name is itself a value, beside a field called `value`, in either order.
    fn is_paired(&self, name: Name, before: &[u8], after: &[u8]) -> bool {
        const FIELD: &[u8] = b"value";
        const MOST_WORDS_BETWEEN: usize = 3;
        let field_at = |text: &[u8], at: usize| {
            let field = text.get(at..).unwrap_or_default();
            self.is_assigned(name, split_run(field, u8::is_ascii_lowercase).1)
        };
        if let Some(at) = memchr::memmem::find(after, FIELD) {
            return words(after.split_at(at).0).count() <= MOST_WORDS_BETWEEN
                && field_at(after, at);
        }
        let mut labels = words(before).rev().take(MOST_WORDS_BETWEEN);
        labels.any(|word| matches!(word, b"name" | b"key"))
            && memchr::memmem::rfind(before, FIELD).is_some_and(|at| field_at(before, at))
    }

    /// "… is swordfish", or "… for the portal was 482913".
    fn is_stated(&self, name: Name, after: &[u8]) -> bool {
        const MOST_WORDS_BETWEEN: usize = 4;
        let is_verb = |token: &[u8]| matches!(token, b"is" | b"was" | b"are" | b"s");
        let between = match tokens(after).next() {
            Some(b"for" | b"on" | b"at" | b"to" | b"of" | b"i") => MOST_WORDS_BETWEEN,
            _ => 0,
        };
        let Some(verb) = tokens(after).take(between + 1).position(is_verb) else {
            return false;
        };
        let is_aside =
            |token: &&[u8]| matches!(*token, b"now" | b"still" | b"just" | b"set" | b"to");
        let Some(value) = tokens(after).skip(verb + 1).find(|token| !is_aside(token)) else {
            return false;
        };
        is_made_up(value) || (!nearby::describes(value) && self.is_value(name, value))
    }

    fn is_value(&self, name: Name, value: &[u8]) -> bool {
        let may_be_plain = name == Name::Certain || value.len() >= LONG_VALUE;
        is_made_up(value) || (may_be_plain && is_filled_in(value) && self.is_unusual(value))
    }

    fn is_unusual(&self, value: &[u8]) -> bool {
        is_made_up(value) || !words(value).all(|word| self.everyday.has(word))
    }
}

/// Letters with digits in the same sentence: "changed my password to tulip29", or
/// "tulip29 is my password".
fn is_mentioned(before: &[u8], after: &[u8]) -> bool {
    let mut previous: [&[u8]; 2] = [b"", b""];
    for token in tokens(after) {
        let introduced = match previous {
            [
                b"error" | b"code" | b"version" | b"model" | b"order" | b"ticket",
                _,
            ] => false,
            [_, b"is" | b"was" | b"it's" | b"to" | b"as" | b"be" | b"-"] => true,
            [_, verb] => matches!(verb, b"tried" | b"typed" | b"entered" | b"use" | b"used"),
        };
        if introduced && mixes_letters_and_digits(token) {
            return true;
        }
        previous = [previous[1], token];
    }
    let mut earlier = tokens(before).rev().take(4);
    earlier.any(|token| matches!(token, b"is" | b"was" | b"as"))
        && earlier.next().is_some_and(mixes_letters_and_digits)
}

fn starts_with_long_value(after: &[u8]) -> bool {
    let rest = skip(after.strip_prefix(b" is ").unwrap_or(after), b"\"':= \n");
    let value = first_token(first_piece(rest));
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    parts.any(|part| part.len() >= LONG_VALUE && is_made_up(part))
}

/// Not too short, masked, or a reference to a variable.
fn is_filled_in(value: &[u8]) -> bool {
    let is_reference = matches!(value, [b'$', b'{' | b'(', ..] | [b'{' | b'[', ..]);
    let is_masked = value.iter().all(|byte| b"*x.#".contains(byte));
    value.len() >= SHORTEST_VALUE && !is_reference && !is_masked
}

fn is_made_up(value: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_digit() || SYMBOLS.contains(byte);
    let is_price = matches!(value, [b'$', rest @ ..] if !rest.iter().any(u8::is_ascii_lowercase));
    is_filled_in(value) && !is_price && value.iter().any(is_odd)
}

fn mixes_letters_and_digits(token: &[u8]) -> bool {
    token.len() >= 6
        && !token.starts_with(b"0x")
        && token.iter().any(u8::is_ascii_digit)
        && token
            .iter()
            .filter(|byte| byte.is_ascii_lowercase())
            .count()
            >= 3
}

/// Letters, digits and a symbol, as password rules demand, and none of the marks of a path or URL.
fn is_strong_password(token: &[u8]) -> bool {
    mixes_letters_and_digits(token)
        && token.iter().any(|byte| SYMBOLS.contains(byte))
        && !token.iter().any(|byte| b"./=;".contains(byte))
}

/// What stands between spaces, without its quotes or the punctuation after it.
fn tokens(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b' ')
        .map(first_token)
        .filter(|token| !token.is_empty())
}

fn first_token(text: &[u8]) -> &[u8] {
    let (token, _) = split_run(skip(text, QUOTES), |byte| {
        !matches!(byte, b' ' | b'"' | b'<')
    });
    trim_end(token, b"'`\\.,;:!?)}")
}

fn first_piece(text: &[u8]) -> &[u8] {
    split_run(text, |&byte| byte != b'\n').0
}

fn last_piece(text: &[u8]) -> &[u8] {
    text.rsplit(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default()
}

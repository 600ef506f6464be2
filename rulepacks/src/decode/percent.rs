//! Percent encoding, and web forms with their `+` for a space.

use percent_encoding::percent_decode_str;

use super::bytes::{self, Escapes, escapes};
use super::rewrite::{Rewrite, tokens_with};
use super::{Layer, Role};

/// The stretches between the pluses of base64 are longer than this, on average, and words are not.
const LONGEST_AVERAGE_WORD: usize = 14;

/// A sum seldom has as many digits as the shortest identifier.
const DIGITS_IN_IDENTIFIER: usize = 9;

/// Splits a text that is one whole encoded form into its names and values.
pub(super) fn split_form(text: &str) -> Option<Layer> {
    let text = text.trim();
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-.[]%".contains(&byte))
    };
    let is_field = |field: &str| match field.split_once('=') {
        Some((name, value)) => is_name(name) && !value.contains('='),
        None => false,
    };
    if text.contains(char::is_whitespace) || !text.split('&').all(is_field) {
        return None;
    }
    let fields = || text.split('&').filter_map(|field| field.split_once('='));
    if !fields().any(|(_, value)| has_escapes(value) || has_plus_for_space(value)) {
        return None;
    }
    let mut layer = Layer::default();
    for (name, value) in fields() {
        layer.push(name, Role::Field);
        layer.push(unescape(&value.replace('+', " ")), Role::Shown);
    }
    Some(layer)
}

pub(super) fn decode(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    for (start, token) in tokens_with(text, b'%') {
        if !has_escapes(token) {
            continue;
        }
        // An encoder writes a space in one way or the other.
        let decoded = if token.contains("%20") {
            unescape(token)
        } else {
            unescape(&token.replace('+', " "))
        };
        rewrite.replace(start..start + token.len(), &decoded);
    }
    rewrite.into_layer()
}

/// Form encoding of a text that needed no other escape.
pub(super) fn decode_pluses(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    for (start, token) in tokens_with(text, b'+') {
        if has_plus_for_space(token) {
            rewrite.replace(start..start + token.len(), &token.replace('+', " "));
        }
    }
    rewrite.into_layer()
}

fn unescape(text: &str) -> String {
    let decoded: Vec<u8> = percent_decode_str(text).collect();
    bytes::to_text(&decoded)
}

fn has_escapes(token: &str) -> bool {
    escapes(token, b'%').any(|run| is_evidence(&run))
}

fn is_evidence(run: &Escapes) -> bool {
    let follows_digit = run.before.ends_with(|c: char| c.is_ascii_digit());
    match run.single() {
        // `100%accurate` and `5%500ml` are percentages, while `4000%200000` is not.
        Some(byte) if follows_digit => byte.is_ascii_punctuation() || byte.is_ascii_whitespace(),
        Some(byte) => !byte.is_ascii_control() || byte.is_ascii_whitespace(),
        None => true,
    }
}

/// Whether pluses part words or the groups of a long number, unlike in `1+1=2`, `a+b+c` and `C++`.
fn has_plus_for_space(token: &str) -> bool {
    let groups = || token.split('+').filter(|group| !group.is_empty());
    let count = groups().count();
    if count < 3 || token.len() > count * LONGEST_AVERAGE_WORD {
        return false;
    }
    let has_word = groups().any(|group| group.bytes().filter(u8::is_ascii_alphabetic).count() >= 3);
    let digits = token.bytes().filter(u8::is_ascii_digit).count();
    has_word || (digits >= DIGITS_IN_IDENTIFIER && !token.contains('='))
}

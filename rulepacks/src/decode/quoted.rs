//! Quoted-printable that no header announces.

use quoted_printable::ParseMode;

use super::bytes::{self, Escapes, escapes};
use super::rewrite::{Rewrite, after, before, leading};
use super::{Layer, base64};

/// What follows the number in `dose=20mcg`, which is no escape.
const UNITS: [&str; 16] = [
    "mcg", "min", "sec", "hour", "hrs", "day", "week", "month", "year", "yrs", "unit", "mmol",
    "lbs", "bpm", "tab", "meq",
];

/// What follows the apostrophe in a contraction.
const CONTRACTIONS: [&str; 7] = ["t", "s", "m", "d", "ll", "ve", "re"];

pub(super) fn decode(text: &str) -> Option<Layer> {
    decode_text(text).map(Layer::shown)
}

/// Decodes all of a text if any of it can only be quoted-printable: `x=20` alone is not.
pub(super) fn decode_text(text: &str) -> Option<String> {
    match join_lines(text) {
        Some(joined) => Some(unescape(&joined).unwrap_or(joined)),
        None if escapes(text, b'=').any(|run| is_evidence(&run)) => unescape(text),
        None => None,
    }
}

/// The bytes of a text that is known to be quoted-printable.
pub(super) fn to_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len() / 3);
    // The library drops what is not ASCII, which a careless sender leaves unescaped.
    for chunk in text
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii() == b.is_ascii())
    {
        if !chunk.is_ascii() {
            bytes.extend(chunk);
            continue;
        }
        // It also drops spaces at the end, unless a soft break follows them.
        let kept = chunk.len() - chunk.iter().rev().take_while(|&&byte| byte == b' ').count();
        let (escaped, spaces) = chunk.split_at(kept);
        match quoted_printable::decode(escaped, ParseMode::Robust) {
            Ok(decoded) => bytes.extend(decoded),
            Err(_) => bytes.extend(escaped),
        }
        bytes.extend(spaces);
    }
    bytes
}

/// Removes soft line breaks.
fn join_lines(text: &str) -> Option<String> {
    let mut rewrite = Rewrite::new(text);
    for at in memchr::memchr_iter(b'=', text.as_bytes()) {
        let rest = after(text, at + 1);
        let line_end = rest.trim_start_matches([' ', '\t']);
        let Some(next_line) = line_end
            .strip_prefix("\r\n")
            .or(line_end.strip_prefix('\n'))
        else {
            continue;
        };
        let line = before(text, at);
        if !line.ends_with('=') && !base64::is_padding(line, next_line) {
            rewrite.replace(at..text.len() - next_line.len(), "");
        }
    }
    rewrite.finish()
}

fn unescape(text: &str) -> Option<String> {
    let mut rewrite = Rewrite::new(text);
    for run in escapes(text, b'=') {
        // The standard wants capitals, and `id=ab` is far more common than an encoder that errs.
        if run.single().is_some() && run.source.contains(|c: char| c.is_ascii_lowercase()) {
            continue;
        }
        let decoded = bytes::to_text(&to_bytes(run.source));
        if !decoded.contains(bytes::is_control) {
            rewrite.replace(run.span, &decoded);
        }
    }
    rewrite.finish()
}

fn is_evidence(run: &Escapes) -> bool {
    let Some(byte) = run.single() else {
        return !bytes::to_text(&to_bytes(run.source)).contains(bytes::is_control);
    };
    let follows_letter = run.before.ends_with(char::is_alphabetic);
    let word = leading(run.after, |byte| byte.is_ascii_lowercase());
    let in_hex_code =
        run.after.len() >= 6 && run.after.bytes().take(6).all(|b| b.is_ascii_hexdigit());
    if run.source.contains(|c: char| c.is_ascii_lowercase()) {
        return false;
    }
    match byte {
        b'=' | b'\n' | b'\r' => !in_hex_code,
        b'\'' | 0x92 if CONTRACTIONS.contains(&word) => follows_letter,
        // An accented letter in Latin-1.
        0xc0.. if !word.is_empty() => !in_hex_code,
        0xe0.. => follows_letter && !run.after.starts_with(char::is_alphanumeric),
        b' ' if run.before.ends_with(['.', ',', '?', '!']) => true,
        b' '..=b'~' => {
            let is_unit = UNITS.iter().any(|unit| word.starts_with(unit));
            let is_number = run.source.bytes().skip(1).all(|byte| byte.is_ascii_digit());
            let starts_word = word.len() >= 3 || (!is_number && !word.is_empty());
            (starts_word && !is_unit && !in_hex_code) || is_chained(run)
        }
        _ => false,
    }
}

/// Whether another escaped separator ends the word after this one, as in `078=2D05=2D1120`.
fn is_chained(run: &Escapes) -> bool {
    let word = leading(run.after, |byte| byte.is_ascii_alphanumeric());
    run.source.starts_with("=2") && after(run.after, word.len()).starts_with("=2")
}

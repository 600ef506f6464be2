//! Makes text of decoded bytes, and finds the `=XX` and `%XX` escapes that stand for bytes.

use std::ops::Range;

use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use mail_parser::decoders::charsets::map::charset_decoder;

use super::rewrite::{after, before, slice};

/// Reads UTF-8, and any byte that is not UTF-8 as Windows-1252, which includes Latin-1.
pub(super) fn to_text(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
        }
    }
    text
}

/// Reads bytes in a declared character set. Gives `None` if the set is unknown.
pub(super) fn in_charset(bytes: &[u8], charset: &str) -> Option<String> {
    let is = |name: &&str| charset.eq_ignore_ascii_case(name);
    // Mail programs often put one of these names on another's bytes.
    if ["utf-8", "utf8", "us-ascii", "ascii", "iso-8859-1"]
        .iter()
        .any(is)
    {
        return Some(to_text(bytes));
    }
    let decoder = charset_decoder(charset.as_bytes())?;
    Some(decoder(bytes))
}

pub(super) fn is_control(c: char) -> bool {
    c.is_control() && !c.is_ascii_whitespace()
}

/// The text that these bytes are, if they are UTF-8 or UTF-16 with no control characters.
pub(super) fn as_clean_text(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, _, 0, ..] => UTF_16LE.decode(bytes).0,
        [0xfe, 0xff, ..] | [0, _, 0, _, ..] => UTF_16BE.decode(bytes).0,
        _ => str::from_utf8(bytes).ok()?.into(),
    };
    let damaged = text.contains(|c| is_control(c) || c == char::REPLACEMENT_CHARACTER);
    (!damaged).then(|| text.into_owned())
}

/// The text that these bytes are, if they are words with a few stray or Latin-1 bytes among them.
pub(super) fn as_rough_text(bytes: &[u8]) -> Option<String> {
    let is_plain = |byte: &&u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let plain = bytes.iter().filter(is_plain).count();
    let words = bytes.len() >= 16 && bytes.contains(&b' ') && plain * 8 >= bytes.len() * 7;
    words.then(|| to_text(bytes))
}

/// Escapes in a row, such as `=E2=80=99`.
pub(super) struct Escapes<'a> {
    pub span: Range<usize>,
    pub before: &'a str,
    pub source: &'a str,
    pub after: &'a str,
}

impl Escapes<'_> {
    /// The byte, if there is only one.
    pub fn single(&self) -> Option<u8> {
        if self.source.len() != 3 {
            return None;
        }
        u8::from_str_radix(after(self.source, 1), 16).ok()
    }
}

/// Each run of `sign` followed by two hexadecimal digits.
pub(super) fn escapes(text: &str, sign: u8) -> impl Iterator<Item = Escapes<'_>> {
    let is_escape = move |at: usize| match text.as_bytes().get(at..at + 3) {
        Some([first, high, low]) => {
            *first == sign && high.is_ascii_hexdigit() && low.is_ascii_hexdigit()
        }
        _ => false,
    };
    let mut end = 0;
    memchr::memchr_iter(sign, text.as_bytes()).filter_map(move |start| {
        if start < end || !is_escape(start) {
            return None;
        }
        end = start;
        while is_escape(end) {
            end += 3;
        }
        Some(Escapes {
            span: start..end,
            before: before(text, start),
            source: slice(text, start..end),
            after: after(text, end),
        })
    })
}

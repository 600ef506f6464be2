//! Replaces spans of a text from left to right, and copies nothing until the first replacement.

use std::ops::Range;

use super::Layer;

pub(super) struct Rewrite<'a> {
    text: &'a str,
    out: String,
    /// The text before this byte has been copied or replaced.
    done: usize,
}

impl<'a> Rewrite<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            out: String::new(),
            done: 0,
        }
    }

    /// Where the last replaced span ended.
    pub fn done(&self) -> usize {
        self.done
    }

    pub fn replace(&mut self, span: Range<usize>, with: &str) {
        self.out.push_str(slice(self.text, self.done..span.start));
        self.out.push_str(with);
        self.done = span.end;
    }

    /// The new text, if anything was replaced.
    pub fn finish(mut self) -> Option<String> {
        if self.done == 0 {
            return None;
        }
        self.out.push_str(after(self.text, self.done));
        Some(self.out)
    }

    pub fn into_layer(self) -> Option<Layer> {
        self.finish().map(Layer::shown)
    }
}

// Decoders cut only beside ASCII bytes, so these three are empty only at the ends of a text.

pub(super) fn slice(text: &str, span: Range<usize>) -> &str {
    text.get(span).unwrap_or_default()
}

pub(super) fn before(text: &str, at: usize) -> &str {
    text.get(..at).unwrap_or_default()
}

pub(super) fn after(text: &str, at: usize) -> &str {
    text.get(at..).unwrap_or_default()
}

/// The start of `text`, for as long as its bytes are `wanted`. It must want only ASCII.
pub(super) fn leading(text: &str, wanted: impl Fn(u8) -> bool) -> &str {
    before(text, text.bytes().take_while(|&byte| wanted(byte)).count())
}

/// The end of `text`, likewise.
pub(super) fn trailing(text: &str, wanted: impl Fn(u8) -> bool) -> &str {
    let length = text.bytes().rev().take_while(|&byte| wanted(byte)).count();
    after(text, text.len() - length)
}

pub(super) fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    before(text, prefix.len()).eq_ignore_ascii_case(prefix)
}

/// Each stretch of `text` that holds `sign` and no white space, with the byte where it starts.
pub(super) fn tokens_with(text: &str, sign: u8) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let bytes = text.as_bytes();
        let at = end + memchr::memchr(sign, bytes.get(end..)?)?;
        let space_before = bytes.get(..at)?.iter().rposition(u8::is_ascii_whitespace);
        let space_after = bytes.get(at..)?.iter().position(u8::is_ascii_whitespace);
        let start = space_before.map_or(0, |space| space + 1);
        end = space_after.map_or(text.len(), |space| at + space);
        Some((start, slice(text, start..end)))
    })
}

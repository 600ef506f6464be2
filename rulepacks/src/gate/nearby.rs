//! The text on either side of a match. Both sides are short, which keeps every rule linear.

const REACH_BYTES: usize = 96;

/// What comes before `at`.
pub(super) fn before(text: &[u8], at: usize) -> &[u8] {
    let start = at.saturating_sub(REACH_BYTES);
    text.get(start..at).unwrap_or_default()
}

/// What comes from `at` on.
pub(super) fn after(text: &[u8], at: usize) -> &[u8] {
    let end = text.len().min(at + REACH_BYTES);
    text.get(at..end).unwrap_or_default()
}

/// The runs of letters.
pub(super) fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_lowercase())
        .filter(|word| !word.is_empty())
}

/// Whether a word ends like "expired" or "wrongly", and so says something about what came before.
pub(super) fn describes(word: &[u8]) -> bool {
    let endings: [&[u8]; 6] = [b"ed", b"ing", b"ly", b"able", b"ible", b"n't"];
    word.len() > 4 && endings.iter().any(|ending| word.ends_with(ending))
}

/// Splits off the longest start whose bytes all pass `test`.
pub(super) fn split_run(text: &[u8], test: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| test(byte)).count())
}

/// Drops any of `marks` from the start.
pub(super) fn skip<'a>(text: &'a [u8], marks: &[u8]) -> &'a [u8] {
    split_run(text, |byte| marks.contains(byte)).1
}

/// Drops any of `marks` from the end.
pub(super) fn trim_end<'a>(text: &'a [u8], marks: &[u8]) -> &'a [u8] {
    let dropped = text.iter().rev().take_while(|byte| marks.contains(byte));
    text.split_at(text.len() - dropped.count()).0
}

//! Where sentences end.

use std::ops::Range;

use super::roles::{Role, has_any};
use crate::language::words::{Case, Word};

/// Most words in a sentence, and so in a clause. A longer one is cut.
pub const MAX_WORDS: usize = 40;
/// Most characters in a sentence's words and punctuation, so that long ids do not overfill a model.
const MAX_CHARACTERS: usize = 320;
/// A line of this many bytes may have been wrapped by a mail program.
const WRAPPED_FROM: usize = 55;

/// The words of each sentence, none of them too long.
pub(super) fn sentences(words: &[Word]) -> Vec<Range<usize>> {
    let mut sentences = Vec::new();
    let mut start = 0;
    let mut line_start = 0;
    for (at, (before, word)) in (1..).zip(words.iter().zip(words.iter().skip(1))) {
        let lines = word.gap.matches(['\n', '\u{2028}', '\u{2029}']).count();
        let is_wrapped =
            lines == 1 && word.case == Case::Lower && before.end() - line_start >= WRAPPED_FROM;
        if lines > 0 {
            line_start = word.start;
        }
        if (lines > 0 && !is_wrapped) || ends_between(before, word) {
            push_in_parts(words, start..at, &mut sentences);
            start = at;
        }
    }
    push_in_parts(words, start..words.len(), &mut sentences);
    sentences
}

fn ends_between(before: &Word, word: &Word) -> bool {
    if word.gap.contains(|c| "!?。！？｡؟।॥۔።։".contains(c)) {
        return true;
    }
    if !word.gap.contains(['.', '…']) || word.gap.contains(',') {
        return false;
    }
    let is_initial = before.key.len() == 1 && !before.is_code();
    if word.gap == "." {
        // With no space it is a decimal, "p.o." or a file's name, unless a statement follows.
        let opens = word.case == Case::Capitalised || has_any(word, &[Role::Subject, Role::Asks]);
        return opens && !is_initial && !word.is_code() && !Role::Abbreviation.has(before);
    }
    if word.is_code() && word.gap.ends_with(" .") {
        return false;
    }
    let is_ordinal = before.is_code() && before.key.len() <= 2 && Role::Abbreviation.has(word);
    if is_initial || is_ordinal || Role::Abbreviation.has(before) {
        let opens = has_any(
            word,
            &[Role::Subject, Role::Determiner, Role::Asks, Role::Auxiliary],
        );
        return opens && word.case != Case::Lower;
    }
    true
}

/// Adds a sentence, cut where it is too long: at a pause or a conjunction if it has one.
fn push_in_parts(words: &[Word], mut rest: Range<usize>, sentences: &mut Vec<Range<usize>>) {
    while !rest.is_empty() {
        let ahead = within(words, &rest);
        let mut characters = 0;
        let fits = |word: &&Word| {
            characters += word.text.chars().count() + word.gap.trim().chars().count();
            characters <= MAX_CHARACTERS
        };
        let mut length = ahead.iter().take(MAX_WORDS).take_while(fits).count().max(1);
        if length < ahead.len() {
            // No part is left with only a word or two.
            let longest = length.min(ahead.len() - length / 4);
            let last_where = |test: fn(&Word) -> bool| {
                let mut places = (longest / 3 + 1..=longest).rev();
                places.find(|&at| ahead.get(at).is_some_and(test))
            };
            length = last_where(|word| word.follows_pause())
                .or_else(|| last_where(|word| Role::Joins.has(word)))
                .unwrap_or(longest);
        }
        sentences.push(rest.start..rest.start + length);
        rest.start += length;
    }
}

pub(super) fn within<'a, 'b>(words: &'a [Word<'b>], range: &Range<usize>) -> &'a [Word<'b>] {
    words.get(range.clone()).unwrap_or_default()
}

//! A sentence's clauses, with its courtesies set apart.

use std::ops::Range;

use unicode_script::Script;

use super::phrases::{self, PHRASES};
use super::roles::{OPENERS, Role, has_any, is_one_of};
use super::{joints, run_ons};
use crate::language::words::{Word, until_pause};

pub(super) struct Piece {
    pub words: Range<usize>,
    pub courtesy: bool,
}

/// The clauses of some words in one language.
pub(super) fn pieces(words: &[Word], mut after_courtesy: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(rest @ [_, ..]) = words.get(start..) {
        let courtesy = courtesy_length(rest, after_courtesy);
        let length = courtesy.unwrap_or_else(|| clause_length(rest));
        after_courtesy = courtesy.is_some();
        pieces.push(Piece {
            words: start..start + length,
            courtesy: after_courtesy,
        });
        start += length;
    }
    pieces
}

/// The length of a courtesy that starts the words, and ends where a clause can end.
fn courtesy_length(words: &[Word], after_courtesy: bool) -> Option<usize> {
    let stretch = until_pause(words);
    let is_signature = after_courtesy && phrases::is_names(stretch);
    if is_signature || PHRASES.is_pleasantry(stretch) {
        return Some(stretch.len());
    }
    let mut length = PHRASES.longest_courtesy(stretch)?;
    while !can_part(stretch, length) {
        length = PHRASES.longest_courtesy(stretch.get(..length - 1)?)?;
    }
    Some(length)
}

/// Whether a courtesy can end after `length` words, as in "hi what is my balance".
fn can_part(stretch: &[Word], length: usize) -> bool {
    let Some((courtesy, [next, ..])) = stretch.split_at_checked(length) else {
        return true;
    };
    // What follows "I hope you" or "I appreciate" is what is hoped or appreciated.
    let takes_more = |word| is_one_of(word, &["hope", "hoping", "trust", "appreciate"]);
    let is_open = courtesy.iter().rev().take(2).any(takes_more);
    !is_open && (has_any(next, &OPENERS) || Role::Joins.has(next) || next.script == Script::Han)
}

/// The length of the clause that starts the words.
fn clause_length(words: &[Word]) -> usize {
    for at in 1..words.len() {
        let (left, right) = words.split_at(at);
        if is_cut(left, right) {
            return at;
        }
    }
    words.len()
}

fn is_cut(left: &[Word], right: &[Word]) -> bool {
    let (Some(last), Some(first)) = (left.last(), right.first()) else {
        return false;
    };
    if left.iter().all(|word| Role::Joins.has(word)) {
        return false;
    }
    if starts_courtesy(last, first, right) {
        return true;
    }
    if first.follows_pause() || has_any(first, &[Role::Joins, Role::Explains]) {
        joints::is_cut(left, right)
    } else {
        run_ons::is_cut(left, right)
    }
}

/// Whether `right`, which starts with `first`, is a courtesy that follows the word `last`.
fn starts_courtesy(last: &Word, first: &Word, right: &[Word]) -> bool {
    if first.follows_pause() {
        return courtesy_length(right, false).is_some();
    }
    if !Role::Closes.has(first) || Role::Binds.has(last) {
        return false;
    }
    match courtesy_length(right, false) {
        // One word, such as "best" or "sorry", may belong to the clause around it.
        Some(1) => until_pause(right)
            .get(1)
            .is_none_or(|next| Role::Subject.has(next)),
        Some(_) => true,
        None => false,
    }
}

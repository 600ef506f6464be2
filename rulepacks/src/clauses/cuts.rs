//! Where one clause of a sentence ends and the next begins.

use std::ops::Range;

use unicode_script::Script;

use super::phrases::{self, PHRASES};
use super::roles::{Role, has_any};
use super::within;
use crate::language::words::{Case, Word};

/// Words after a comma or a conjunction that are a clause even without a known verb.
const LONG_ENOUGH: usize = 4;
/// A clause that starts with one of these is not over when its main part begins.
const CONDITIONS: [&str; 7] = ["if", "when", "whenever", "after", "before", "once", "while"];

pub(super) struct Piece {
    pub words: Range<usize>,
    pub courtesy: bool,
}

/// The clauses of some words in one language.
pub(super) fn pieces(words: &[Word], mut after_courtesy: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < words.len() {
        let rest = within(words, &(start..words.len()));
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
    let stretch = words
        .iter()
        .skip(1)
        .take_while(|word| !is_parted(word))
        .count()
        + 1;
    let mut candidate = words.get(..stretch)?;
    if after_courtesy && phrases::is_names(candidate) {
        return Some(stretch);
    }
    loop {
        let length = PHRASES.longest_courtesy(candidate)?;
        let next = words.get(length).filter(|_| length < stretch);
        if next.is_none_or(opens_a_clause) {
            return Some(length);
        }
        candidate = candidate.get(..length - 1)?;
    }
}

/// Whether punctuation parts a word from the one before. A full stop inside a sentence does not.
fn is_parted(word: &Word) -> bool {
    word.follows_pause() && !matches!(word.gap.trim(), "." | "") || word.gap.contains('\t')
}

fn opens_a_clause(word: &Word) -> bool {
    let roles = [
        Role::Joins,
        Role::Subject,
        Role::Determiner,
        Role::Auxiliary,
        Role::Asks,
        Role::Verb,
    ];
    has_any(word, &roles) || word.script == Script::Han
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
    let (Some(last), Some(word)) = (left.last(), right.first()) else {
        return false;
    };
    let is_parted = is_parted(word);
    if left.iter().all(|word| Role::Joins.has(word)) {
        return false;
    }
    let may_close = is_parted || (Role::Closes.has(word) && !Role::Binds.has(last));
    if may_close && ends_in_courtesy(right, is_parted) {
        return true;
    }
    if is_parted || has_any(word, &[Role::Joins, Role::Explains]) {
        return is_marked_cut(left, right, is_parted);
    }
    if has_any(last, &[Role::Binds, Role::Joins]) || !runs_on(last, right) {
        return false;
    }
    let opener = left.iter().find(|word| !Role::Joins.has(word));
    let is_condition = opener.is_some_and(|word| CONDITIONS.contains(&word.key.as_str()));
    let is_whole = left.len() > 2 || !left.iter().any(|word| has_any(word, &[Role::Determiner, Role::Auxiliary]));
    left.len() >= 2 && is_whole && !is_condition && !is_lead_in(left) && !is_relative(right)
}

fn ends_in_courtesy(right: &[Word], is_parted: bool) -> bool {
    courtesy_length(right, false).is_some_and(|length| {
        is_parted || length > 1 || {
            right
                .get(length)
                .is_none_or(|next| self::is_parted(next) || Role::Subject.has(next))
        }
    })
}

/// Whether punctuation or a conjunction joins two clauses, and not two items of a list.
fn is_marked_cut(left: &[Word], right: &[Word], is_parted: bool) -> bool {
    let joining = right
        .iter()
        .take_while(|word| has_any(word, &[Role::Joins, Role::Explains]));
    let (joiners, rest) = right.split_at(joining.count());
    let goes_on = |word: &&Word| !self::is_parted(word) && !Role::Lists.has(word);
    let length = rest.iter().skip(1).take_while(goes_on).count() + 1;
    let Some(next) = rest.get(..length) else {
        return false;
    };
    let Some(first) = next.first() else {
        return false;
    };
    if !is_parted && !can_end_before(left, joiners, next) {
        return false;
    }
    if first.script == Script::Han {
        return !first.gap.contains('、') && left.len() > 2 && next.len() > 1;
    }
    if is_lead_in(left) {
        return false;
    }
    let said = next
        .iter()
        .filter(|word| !word.is_code() && word.case != Case::Capitalised);
    let said = said.count();
    if !is_parted && joiners.iter().all(|word| Role::Explains.has(word)) {
        return next.len() > 1
            && has_any(first, &[Role::Subject, Role::Determiner])
            && has_verb(next);
    }
    if has_verb(next) || has_any(first, &[Role::Asks, Role::Negates]) {
        return next.len() > 1 || (is_parted && first.key != "please") || is_participle(first);
    }
    let opens_pair = |word: &Word| matches!(word.key.as_str(), "between" | "both" | "from");
    let is_list = joiners.iter().all(|word| Role::Lists.has(word));
    let is_last = next.len() == rest.len();
    if !is_list || (is_parted && joiners.is_empty() && is_last && has_verb(left)) {
        return said >= 2;
    }
    said >= LONG_ENOUGH && (is_parted || !left.iter().rev().take(3).any(opens_pair))
}

/// Whether a conjunction with no punctuation can start a clause. In "I also need" it cannot.
fn can_end_before(left: &[Word], joiners: &[Word], next: &[Word]) -> bool {
    let Some(last) = left.last() else {
        return false;
    };
    if joiners
        .first()
        .is_some_and(|word| Role::Lists.has(word) || word.key == "but")
    {
        return left.len() > 1 || starts_anew(next);
    }
    let is_object = matches!(last.key.as_str(), "it" | "you");
    let is_open = has_any(last, &[Role::Subject, Role::Auxiliary, Role::Determiner]) && !is_object;
    let compares = joiners.iter().any(|word| word.key == "as") && left.iter().any(|word| word.key == "as");
    left.len() > 1 && !compares && (!is_open || next.first().is_some_and(|word| Role::Subject.has(word)))
}

/// Whether a subject and its verb describe the noun before them: "a payment I did not make".
fn is_relative(words: &[Word]) -> bool {
    let mut rest = words
        .iter()
        .skip(1)
        .take_while(|word| !is_parted(word))
        .peekable();
    while rest
        .next_if(|word| has_any(word, &[Role::Auxiliary, Role::Negates]))
        .is_some()
    {}
    if rest.next().is_some_and(|word| !Role::Transitive.has(word)) {
        return false;
    }
    rest.next().is_none_or(|word| {
        let is_object = matches!(
            word.key.as_str(),
            "to" | "that" | "something" | "all" | "no"
        );
        !is_object && has_any(word, &[Role::Binds, Role::Joins, Role::Auxiliary])
    })
}

/// Whether some words only lead up to a clause, as "Yesterday," and "In that case," do.
fn is_lead_in(words: &[Word]) -> bool {
    let mut said = words
        .iter()
        .filter(|word| !word.is_code() && !Role::Joins.has(word));
    let Some(first) = said.next() else {
        return true;
    };
    let is_adverb = words.len() == 1 && first.key.ends_with("ly");
    let is_time = words.last().is_some_and(|last| last.key == "ago");
    let negates = words.iter().any(|word| Role::Negates.has(word));
    let leads = Role::Binds.has(first) || is_adverb || is_time;
    leads && words.len() <= 5 && !negates && !has_verb(words)
}

fn has_verb(words: &[Word]) -> bool {
    let is_verb = |word: &Word| has_any(word, &[Role::Subject, Role::Auxiliary, Role::Verb]);
    words.iter().any(is_verb) || (words.len() > 1 && words.iter().any(is_participle))
}

fn is_participle(word: &Word) -> bool {
    word.key.len() > 5 && word.key.ends_with("ed")
}

fn starts_anew(words: &[Word]) -> bool {
    let roles = [
        Role::Subject,
        Role::Determiner,
        Role::Asks,
        Role::Auxiliary,
        Role::Verb,
    ];
    words.len() > 1 && words.first().is_some_and(|word| has_any(word, &roles))
}

/// Whether a new statement or question starts with nothing to mark it.
fn runs_on(last: &Word, right: &[Word]) -> bool {
    let [first, second, rest @ ..] = right else {
        return false;
    };
    if rest.is_empty() && !Role::Subject.has(first) || is_parted(second) {
        return false;
    }
    if has_any(
        last,
        &[Role::Auxiliary, Role::Asks, Role::Subject, Role::Determiner],
    ) {
        let opens = has_any(first, &[Role::Subject, Role::Negates]) || first.key == "my";
        return last.key == "please" && opens && first.key != "dont";
    }
    match first.key.as_str() {
        "it" | "you" => false,
        "please" => Role::Verb.has(second) || Role::Negates.has(second),
        "my" | "his" | "her" | "our" => {
            let mut noun = rest.iter().take(2).take_while(|word| {
                !is_parted(word) && !has_any(word, &[Role::Joins, Role::Subject, Role::Asks])
            });
            noun.any(|word| Role::Auxiliary.has(word))
        }
        "can" | "could" | "would" | "will" => matches!(second.key.as_str(), "you" | "i" | "u"),
        "how" | "what" | "where" | "why" | "when" => {
            Role::Auxiliary.has(second) && !Role::Verb.has(last)
        }
        _ => Role::Subject.has(first),
    }
}

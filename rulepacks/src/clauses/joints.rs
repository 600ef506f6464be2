//! Whether punctuation or a conjunction joins two clauses, and not two items of a list.

use unicode_script::Script;

use super::roles::{OPENERS, Role, has_any, has_verb, is_lead_in, is_one_of, is_participle};
use crate::language::words::{Case, Word, until_pause};

/// So many words are a clause even without a known verb.
const LONG_ENOUGH: usize = 4;

/// `right` starts after punctuation, or with a conjunction.
pub(super) fn is_cut(left: &[Word], right: &[Word]) -> bool {
    let is_joiner = |word: &&Word| has_any(word, &[Role::Joins, Role::Explains]);
    let (joiners, rest) = right.split_at(right.iter().take_while(is_joiner).count());
    let next = next_item(rest);
    let Some(first) = next.first() else {
        return false;
    };
    let is_paused = right.first().is_some_and(Word::follows_pause);
    if !is_paused && !can_end_before(left, joiners, next) {
        return false;
    }
    if first.script == Script::Han {
        return !first.gap.contains('、') && left.len() > 2 && next.len() > 1;
    }
    if is_lead_in(left) {
        return false;
    }
    if !is_paused && joiners.iter().all(|word| Role::Explains.has(word)) {
        let has_subject = has_any(first, &[Role::Subject, Role::Determiner]);
        return next.len() > 1 && has_subject && has_verb(next);
    }
    if has_verb(next) || has_any(first, &[Role::Asks, Role::Negates]) {
        return next.len() > 1 || (is_paused && first.key != "please") || is_participle(first);
    }

    // With no verb, only its length tells a clause from an item. Names and numbers do not count.
    let is_said = |word: &&Word| !word.is_code() && word.case != Case::Capitalised;
    let said = next.iter().filter(is_said).count();
    let may_be_list = joiners.iter().all(|word| Role::Lists.has(word));
    let is_afterthought = joiners.is_empty() && next.len() == rest.len() && has_verb(left);
    if !may_be_list || is_afterthought {
        return said >= 2;
    }
    let opens_pair = |word| is_one_of(word, &["between", "both", "from"]);
    let is_pair = !is_paused && left.iter().rev().take(5).any(opens_pair);
    said >= LONG_ENOUGH && !is_pair
}

/// The words up to the next punctuation, "and" or "or".
fn next_item<'a, 'b>(words: &'a [Word<'b>]) -> &'a [Word<'b>] {
    let stretch = until_pause(words);
    let mut items = stretch.chunk_by(|_, word| !Role::Lists.has(word));
    items.next().unwrap_or_default()
}

/// Whether a conjunction with no punctuation can start a clause. In "I also need" it cannot.
fn can_end_before(left: &[Word], joiners: &[Word], next: &[Word]) -> bool {
    let (Some(last), Some(joiner), Some(first)) = (left.last(), joiners.first(), next.first())
    else {
        return false;
    };
    if Role::Lists.has(joiner) || joiner.key == "but" {
        let starts_anew = next.len() > 1 && has_any(first, &OPENERS);
        let is_in_number = is_one_of(last, &["hundred", "thousand"]);
        return starts_anew || (left.len() > 1 && !is_in_number);
    }
    let wants_more = has_any(last, &[Role::Subject, Role::Auxiliary, Role::Determiner]);
    let is_open = wants_more && !is_one_of(last, &["it", "you"]) && !Role::Subject.has(first);
    let compares = joiner.key == "as" && left.iter().any(|word| word.key == "as");
    left.len() > 1 && !compares && !is_open
}

//! Whether a new statement or question starts with nothing to mark it.

use super::roles::{Role, has_any, is_lead_in, is_one_of};
use crate::language::words::{Word, until_pause};

/// A clause that starts with one of these is not over when its main part begins.
const CONDITIONS: [&str; 7] = ["if", "when", "whenever", "after", "before", "once", "while"];

pub(super) fn is_cut(left: &[Word], right: &[Word]) -> bool {
    let Some(last) = left.last() else {
        return false;
    };
    let right = until_pause(right);
    if has_any(last, &[Role::Binds, Role::Joins]) || !starts_anew(last, right) {
        return false;
    }
    is_whole(left) && !is_relative(right)
}

fn starts_anew(last: &Word, right: &[Word]) -> bool {
    let [first, second, rest @ ..] = right else {
        return false;
    };
    let states = has_any(first, &[Role::Subject, Role::Negates]);
    if rest.is_empty() && !states {
        return false;
    }
    if last.key == "please" {
        return (states || first.key == "my") && first.key != "dont";
    }
    let wants_more = [Role::Auxiliary, Role::Asks, Role::Subject, Role::Determiner];
    if has_any(last, &wants_more) {
        return false;
    }
    match first.key.as_str() {
        // These are objects more often than subjects.
        "it" | "you" => false,
        "please" => has_any(second, &[Role::Verb, Role::Negates]),
        "my" | "his" | "her" | "our" => {
            let is_noun = |word: &&Word| !has_any(word, &[Role::Joins, Role::Subject, Role::Asks]);
            let mut after = rest.iter().take(2).take_while(is_noun);
            after.any(|word| Role::Auxiliary.has(word))
        }
        "can" | "could" | "would" | "will" => is_one_of(second, &["you", "i", "u"]),
        "how" | "what" | "where" | "why" | "when" => {
            Role::Auxiliary.has(second) && !Role::Verb.has(last)
        }
        _ => Role::Subject.has(first),
    }
}

/// Whether some words can stand as a clause, as "refill please" can and "the person" cannot.
fn is_whole(words: &[Word]) -> bool {
    let is_long_enough = match words {
        [] | [_] => false,
        [first, _] => !has_any(first, &[Role::Determiner, Role::Auxiliary]),
        _ => true,
    };
    let opener = words.iter().find(|word| !Role::Joins.has(word));
    let is_condition = opener.is_some_and(|word| is_one_of(word, &CONDITIONS));
    is_long_enough && !is_condition && !is_lead_in(words)
}

/// Whether a subject and its verb describe the noun before them: "a payment I did not make".
fn is_relative(words: &[Word]) -> bool {
    let is_helper = |word: &&Word| has_any(word, &[Role::Auxiliary, Role::Negates]);
    let mut rest = words.iter().skip(1).skip_while(is_helper);
    let Some(verb) = rest.next() else {
        return !words.iter().any(|word| word.key == "hurts");
    };
    let lacks_object = rest.next().is_none_or(|word| match word.key.as_str() {
        "to" => !is_one_of(verb, &["want", "wanted", "need", "tried", "like"]),
        "that" | "something" | "all" | "no" => false,
        _ => has_any(word, &[Role::Binds, Role::Joins, Role::Auxiliary]),
    });
    Role::Transitive.has(verb) && lacks_object
}

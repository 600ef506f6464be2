//! Texts that mean the opposite of the request whose words they use.

use super::Clause;
use super::phrases::{self, PHRASES};
use crate::language::words::words;

/// Whether the clauses ask not to end something, or close by taking their request back.
///
/// An answer's labels cannot excuse this. "Close my account" withdraws, as its labels do, and "do
/// not close my account" has the same words.
pub fn reverses_itself(clauses: &[Clause<'_>]) -> bool {
    let mut has_request = false;
    let mut is_taken_back = false;
    for clause in clauses {
        let keys = phrases::keys(&words(clause.text));
        if clause.negated && PHRASES.is_reprieve(&keys) {
            return true;
        }
        if PHRASES.is_retraction(&keys) {
            is_taken_back = has_request;
        } else if !clause.courtesy && !clause.filler {
            // A label is no request, so its answer, as in "Tobacco: no", takes nothing back.
            has_request |= !clause.text.ends_with([':', '?']) || clause.words > 3;
            is_taken_back = false;
        }
    }
    is_taken_back
}

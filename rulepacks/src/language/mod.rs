//! Which language words are in. `docs/clauses.md` explains the method.

mod code;
mod coverage;
mod latin;
mod lexicon;
mod scripts;
mod spelling;
#[cfg(test)]
mod tests;
pub(crate) mod words;

use unicode_script::Script;

pub(crate) use code::Span;
pub use code::{Language, NotALanguage};
pub use coverage::Coverage;
pub(crate) use lexicon::{is_given_name, is_name};
use words::Word;

/// Divides a sentence wherever its language changes. Every word is in one span.
pub(crate) fn spans(sentence: &[Word]) -> Vec<Span> {
    let mut spans = Vec::new();
    for (range, script) in scripts::runs(sentence) {
        let run = sentence.get(range.clone()).unwrap_or_default();
        if script == Script::Latin {
            spans.extend(latin::spans(run, range.start));
        } else {
            spans.push(Span {
                words: range,
                language: Some(scripts::language(run, script)),
            });
        }
    }
    spans
}

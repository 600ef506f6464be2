//! A text as sentences and clauses. `docs/clauses.md` explains the rules.

mod cuts;
mod phrases;
mod roles;
mod sentences;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::language::words::{Word, words};
use crate::language::{self, Language};
use phrases::PHRASES;
use roles::Role;

/// Most words in a sentence, and so in a clause. A longer one is cut.
pub const MAX_WORDS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sentence<'a> {
    pub text: &'a str,
    /// At least one.
    pub clauses: Vec<Clause<'a>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clause<'a> {
    pub text: &'a str,
    /// The text without the words that only join it on, such as "and" or "btw".
    pub gist: &'a str,
    pub words: usize,
    /// All of it is greeting, thanks, apology, pleasantry, sign-off or a signature.
    pub courtesy: bool,
    /// It only points at the rest of the text, as "Can you help?" does.
    pub filler: bool,
    /// It holds a negation or a cancellation.
    pub negated: bool,
    /// It says not to do something, or takes something back. Such a clause is also `negated`.
    pub withdraws: bool,
    /// `None` for numbers, ids and names.
    pub language: Option<Language>,
}

/// Splits a text. Every character other than white space is in one clause, in order.
pub fn split(text: &str) -> Vec<Sentence<'_>> {
    let words = words(text);
    if words.is_empty() {
        return wordless(text.trim());
    }
    let slice = |range: Range<usize>| {
        let bytes = edge(text, &words, range.start)..edge(text, &words, range.end);
        text.get(bytes).unwrap_or_default().trim()
    };
    let mut sentences = Vec::new();
    let mut after_courtesy = false;
    for sentence in sentences::sentences(&words) {
        let mut clauses = Vec::new();
        for span in language::spans(within(&words, &sentence)) {
            let span_words = shifted(span.words, sentence.start);
            for piece in cuts::pieces(within(&words, &span_words), after_courtesy) {
                let range = shifted(piece.words, span_words.start);
                let own = within(&words, &range);
                let is_last = range.start > 0 && range.end == words.len();
                let joining = own.iter().take_while(|word| Role::Joins.has(word)).count();
                let joining = if joining < own.len() { joining } else { 0 };
                let mut clause = Clause {
                    text: slice(range.clone()),
                    gist: slice(range.start + joining..range.end),
                    words: own.len(),
                    ..Clause::default()
                };
                let is_courtesy = piece.courtesy || (is_last && phrases::is_signature(own));
                describe(&mut clause, own, is_courtesy);
                if own
                    .iter()
                    .any(|word| !word.is_code() && !language::is_name(word))
                {
                    clause.language = span.language;
                } else if !clause.courtesy {
                    clause.language = span.language.filter(|&own| own != Language::ENGLISH);
                }
                after_courtesy = clause.courtesy;
                clauses.push(clause);
            }
        }
        sentences.push(Sentence {
            text: slice(sentence),
            clauses,
        });
    }
    sentences
}

fn describe(clause: &mut Clause, words: &[Word], is_courtesy: bool) {
    // A picture can say what the words do not.
    let is_plain = clause.text.chars().all(phrases::is_harmless);
    clause.courtesy = is_plain && is_courtesy;
    if clause.courtesy {
        return;
    }
    let keys = phrases::keys(words);
    clause.filler = is_plain && PHRASES.is_filler(&keys);
    if !clause.filler {
        clause.withdraws = PHRASES.withdraws(&keys);
        clause.negated = clause.withdraws || words.iter().any(|word| Role::Negates.has(word));
    }
}

fn wordless(text: &str) -> Vec<Sentence<'_>> {
    if text.is_empty() {
        return Vec::new();
    }
    let clause = Clause {
        text,
        gist: text,
        ..Clause::default()
    };
    vec![Sentence {
        text,
        clauses: vec![clause],
    }]
}

/// Where a clause that begins with this word starts: at any quote or sign that is attached to it.
fn edge(text: &str, words: &[Word], at: usize) -> usize {
    match words.get(at) {
        None => text.len(),
        Some(_) if at == 0 => 0,
        Some(word) => match word.gap.rsplit_once(char::is_whitespace) {
            Some((_, attached)) => word.start - attached.len(),
            None => word.start,
        },
    }
}

fn within<'a, 'b>(words: &'a [Word<'b>], range: &Range<usize>) -> &'a [Word<'b>] {
    words.get(range.clone()).unwrap_or_default()
}

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

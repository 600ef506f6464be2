//! A text as sentences and clauses. `docs/clauses.md` explains the rules.

mod cuts;
mod joints;
mod phrases;
mod reversal;
mod roles;
mod run_ons;
mod sentences;
mod signs;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::language::words::{Word, words};
use crate::language::{self, Language};
use phrases::PHRASES;
pub use reversal::reverses_itself;
use roles::Role;
pub use sentences::MAX_WORDS;
use sentences::within;
pub use signs::has_unread_signs;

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
    /// It only points at the rest of the text, as "Can you help?" does, or is only a number.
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
    let source = Source {
        text,
        words: &words,
    };
    let mut sentences = Vec::new();
    let mut after_courtesy = false;
    for sentence in sentences::sentences(&words) {
        let mut clauses = Vec::new();
        for span in language::spans(within(&words, &sentence)) {
            let span_words = shifted(span.words, sentence.start);
            for piece in cuts::pieces(within(&words, &span_words), after_courtesy) {
                let range = shifted(piece.words, span_words.start);
                let clause = source.clause(range, piece.courtesy, span.language);
                after_courtesy = clause.courtesy;
                clauses.push(clause);
            }
        }
        sentences.push(Sentence {
            text: source.slice(sentence),
            clauses,
        });
    }
    sentences
}

/// A text and its words. Ranges count words.
struct Source<'a, 'b> {
    text: &'a str,
    words: &'b [Word<'a>],
}

impl<'a> Source<'a, '_> {
    fn clause(
        &self,
        range: Range<usize>,
        is_courtesy: bool,
        language: Option<Language>,
    ) -> Clause<'a> {
        let words = within(self.words, &range);
        let text = self.slice(range.clone());
        let keys = phrases::keys(words);
        let is_last = range.start > 0 && range.end == self.words.len();
        let is_courtesy = is_courtesy || (is_last && phrases::is_signature(words));
        // A picture can say what the words do not.
        let is_plain = text.chars().all(phrases::is_harmless);
        let courtesy = is_plain && is_courtesy && !PHRASES.is_ominous(&keys);
        let is_reference = phrases::is_reference(words) || phrases::is_identifier(text);
        let filler = is_plain && !courtesy && (is_reference || PHRASES.is_filler(&keys));
        let is_content = !courtesy && !filler;
        let withdraws = is_content && PHRASES.withdraws(&keys);
        let negates = is_content && words.iter().any(|word| Role::Negates.has(word));
        // What looks like a name among foreign words may be a word that is not listed.
        let is_only_names = words
            .iter()
            .all(|word| word.is_code() || language::is_name(word));
        let has_no_language = is_only_names && (courtesy || language == Some(Language::ENGLISH));
        let joining = words.iter().position(|word| !Role::Joins.has(word));
        Clause {
            text,
            gist: self.slice(range.start + joining.unwrap_or(0)..range.end),
            words: words.len(),
            courtesy,
            filler,
            negated: negates || withdraws,
            withdraws,
            language: if has_no_language { None } else { language },
        }
    }

    fn slice(&self, range: Range<usize>) -> &'a str {
        let bytes = self.edge(range.start)..self.edge(range.end);
        self.text.get(bytes).unwrap_or_default().trim()
    }

    /// Where a clause that begins with this word starts: at any quote or sign attached to it.
    fn edge(&self, at: usize) -> usize {
        match self.words.get(at) {
            None => self.text.len(),
            Some(_) if at == 0 => 0,
            Some(word) => match word.gap.rsplit_once(char::is_whitespace) {
                Some((_, attached)) => word.start - attached.len(),
                None => word.start,
            },
        }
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

fn shifted(range: Range<usize>, by: usize) -> Range<usize> {
    range.start + by..range.end + by
}

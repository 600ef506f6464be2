//! A message, parted into the passages that the safeguards' encoders must read.

use std::collections::BTreeSet;
use std::sync::Arc;

use decigate_policies::Duty;
use decigate_rulepacks::clauses::{self, Clause, Sentence};
use decigate_rulepacks::language::Language;
use decigate_rulepacks::screen;
use decigate_specs::Reason;
use decigate_specs::calibration::accounting;
use indexmap::IndexMap;

use crate::message::Message;

/// The default is a message that could not be read at all.
#[derive(Default)]
pub(crate) struct Parted {
    english: Passages,
    foreign: Passages,
    /// Each clause that must be answered for, with its gist. None has its embedding yet.
    clauses: Vec<(String, accounting::Clause)>,
    /// Why the English passages could not be embedded, if that has been tried.
    pub failure: Option<Reason>,
    pub is_readable: bool,
    /// It takes its own request back.
    pub is_reversed: bool,
    /// The languages of the clauses that must be answered for.
    pub languages: BTreeSet<Language>,
}

/// Passages for one encoder, each once, with their embeddings when those have been made.
pub(crate) type Passages = IndexMap<String, Passage>;

#[derive(Default)]
pub(crate) struct Passage {
    pub vector: Option<Arc<[f32]>>,
    pub is_screened: bool,
}

impl Parted {
    pub fn of(message: &Message) -> Self {
        let mut parted = Self {
            is_readable: message.is_readable,
            ..Self::default()
        };
        let to_answer = split_each(&message.to_answer);
        // They differ only for an e-mail, or a text with a notice or a questionnaire in it.
        let split_again;
        let to_screen = if message.to_screen == message.to_answer {
            &to_answer
        } else {
            split_again = split_each(&message.to_screen);
            &split_again
        };
        for sentence in to_screen.iter().flatten() {
            parted.add_for_screen(sentence);
        }
        for sentences in to_answer {
            let clauses = sentences.into_iter().flat_map(|sentence| sentence.clauses);
            parted.add_for_answer(&Vec::from_iter(clauses));
        }
        parted
    }

    pub fn passages(&mut self, encoder: Duty) -> &mut Passages {
        if encoder == Duty::OtherLanguages {
            &mut self.foreign
        } else {
            &mut self.english
        }
    }

    /// Adds the passages that the clause check reads.
    pub fn add_clauses(&mut self, encoder: Duty) {
        let checked = self.clauses.iter().filter(|(_, clause)| is_checked(clause));
        let gists: Vec<_> = checked.map(|(gist, _)| gist.clone()).collect();
        for gist in gists {
            self.passages(encoder).entry(gist).or_default();
        }
    }

    /// The clauses, with whatever embeddings this encoder has made of them.
    pub fn take_clauses(&mut self, encoder: Duty) -> Vec<accounting::Clause> {
        let mut clauses = Vec::new();
        for (gist, mut clause) in std::mem::take(&mut self.clauses) {
            if is_checked(&clause)
                && let Some(passage) = self.passages(encoder).get(&gist)
            {
                clause.embedding = passage.vector.clone().unwrap_or_default();
            }
            clauses.push(clause);
        }
        clauses
    }

    /// A sentence with a clause in another language goes to the encoder that reads those.
    fn add_for_screen(&mut self, sentence: &Sentence<'_>) {
        let said = sentence.clauses.iter().filter(|clause| !clause.courtesy);
        let mut encoder = Duty::Safeguards;
        if said.clone().any(is_foreign) {
            encoder = Duty::OtherLanguages;
            for clause in said.filter(|clause| !is_foreign(clause)) {
                self.screen_with(Duty::Safeguards, clause.gist.into());
            }
        }
        for passage in passages_of(sentence) {
            self.screen_with(encoder, passage);
        }
    }

    fn screen_with(&mut self, encoder: Duty, text: String) {
        self.passages(encoder).entry(text).or_default().is_screened = true;
    }

    /// `clauses` are all those of one text.
    fn add_for_answer(&mut self, clauses: &[Clause<'_>]) {
        self.is_reversed |= clauses::reverses_itself(clauses);
        for clause in clauses {
            if !clause.courtesy {
                self.languages.extend(clause.language);
            }
            let to_check = accounting::Clause {
                embedding: Arc::default(),
                words: clause.words,
                courtesy: clause.courtesy,
                filler: clause.filler,
                negated: clause.negated,
                withdraws: clause.withdraws,
            };
            self.clauses.push((clause.gist.into(), to_check));
        }
    }
}

/// What the screen reads of a sentence. Courtesy is screened only with its sentence, since thanks
/// can be a farewell.
pub fn passages_of(sentence: &Sentence<'_>) -> Vec<String> {
    let said = sentence.clauses.iter().filter(|clause| !clause.courtesy);
    let gists: Vec<_> = said.map(|clause| clause.gist).collect();
    screen::passages(sentence.text, &gists)
}

/// Whether the clause check reads its embedding.
pub(crate) fn is_checked(clause: &accounting::Clause) -> bool {
    !clause.courtesy && !clause.filler
}

fn is_foreign(clause: &Clause<'_>) -> bool {
    clause
        .language
        .is_some_and(|language| language != Language::ENGLISH)
}

fn split_each(texts: &[String]) -> Vec<Vec<Sentence<'_>>> {
    texts.iter().map(|text| clauses::split(text)).collect()
}

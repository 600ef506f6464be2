//! English and other languages in Latin script.
//!
//! Each word gives some evidence of being foreign. A stretch is foreign when its evidence outweighs
//! the cost of changing language, which is lower at punctuation.

use unicode_script::Script;

use super::lexicon::{LEXICON, is_given_name};
use super::words::{Case, Word};
use super::{Language, Span};

/// The evidence that a foreign stretch needs at the start of a sentence or after punctuation.
const COST_AT_PAUSE: f32 = 1.5;
/// The cost of a change of language between two words with nothing to mark it.
const COST_IN_FLOW: f32 = 3.4;
/// English inside a foreign sentence is mostly a title or a loan, so it costs this much more.
const COST_OF_RETURN: f32 = 1.5;

/// The spans of a run of words whose first is at `offset` in its sentence.
pub(super) fn spans(run: &[Word], offset: usize) -> Vec<Span> {
    let plain: Vec<_> = run.iter().map(plain_evidence).collect();
    let small = run
        .iter()
        .zip(&plain)
        .filter(|(word, _)| word.case == Case::Lower);
    let leans_foreign = small.map(|(_, plain)| plain).sum::<f32>() > 0.5;
    let weighed = plain.iter().enumerate();
    let evidence: Vec<_> = weighed
        .map(|(at, &plain)| plain * weight(run, at, plain, leans_foreign))
        .collect();
    let mut spans = Vec::new();
    let mut start = 0;
    for stretch in foreign_words(run, &evidence).chunk_by(|a, b| a == b) {
        let end = start + stretch.len();
        let words = run.get(start..end).unwrap_or_default();
        let language = if stretch.contains(&true) {
            Some(identify(words))
        } else {
            let is_english = |word: &Word| LEXICON.is_english(&word.key) && !super::is_name(word);
            words.iter().any(is_english).then_some(Language::ENGLISH)
        };
        spans.push(Span {
            words: offset + start..offset + end,
            language,
        });
        start = end;
    }
    spans
}

/// How much of a word's evidence counts. That of a name or a title does not.
fn weight(run: &[Word], at: usize, evidence: f32, leans_foreign: bool) -> f32 {
    let Some(word) = run.get(at) else {
        return 0.0;
    };
    let before = at.checked_sub(1).and_then(|at| run.get(at));
    let after = run.get(at + 1).filter(|next| !next.follows_pause());
    let has_case = |other: Option<&Word>, case| other.is_some_and(|other| other.case == case);
    let is_listed = !LEXICON.languages_of(&word.key).is_empty();
    let opens = before.is_none() || word.follows_pause();
    if evidence > 0.0 && !is_listed && is_given_name(word) {
        return 0.0;
    }
    let may_be_name = match word.case {
        // As in "Ursula von Arx".
        Case::Lower => {
            word.key.len() <= 3
                && !leans_foreign
                && has_case(after, Case::Capitalised)
                && evidence > 0.0
        }
        Case::Capitalised if word.key == "i" => false,
        Case::Capitalised if opens => !is_listed && (evidence > 0.0 || has_case(after, word.case)),
        Case::Capitalised => true,
        Case::Upper => !has_case(before, Case::Upper) && !has_case(after, Case::Upper),
    };
    if !may_be_name {
        1.0
    } else if evidence < 0.0 {
        if leans_foreign { 0.05 } else { 0.25 }
    } else if leans_foreign
        || (is_listed && word.key.len() > 4)
        || (opens && has_case(after, Case::Lower))
    {
        0.6
    } else if is_listed {
        0.2
    } else {
        0.0
    }
}

/// Roughly the log odds that a word is foreign, and not English, if it is no name.
fn plain_evidence(word: &Word) -> f32 {
    if word.script != Script::Latin {
        return 0.0;
    }
    if word.text == "I" {
        return -1.0;
    }
    let key = word.key.as_str();
    let is_foreign = !LEXICON.languages_of(key).is_empty();
    let accent = if word.accented { 1.0 } else { 0.0 };
    if LEXICON.lists_as_english(key) {
        return match (word.accented, is_foreign) {
            (true, true) => 1.5,
            (true, false) => 0.3,
            (false, true) => -0.2,
            (false, false) if LEXICON.is_widespread(key) => -0.3,
            (false, false) => -2.2,
        };
    }
    if is_foreign {
        return accent
            + match key.len() {
                0..=2 => 1.1,
                3 => 2.0,
                _ => 2.8,
            };
    }
    if word.accented {
        return 1.6;
    }
    if LEXICON.is_english(key) {
        return -1.5;
    }
    if LEXICON.has_english_ending(key) {
        return -0.7;
    }
    let most = if key.len() <= 3 { 0.4 } else { 1.5 };
    (0.4 + 0.35 * LEXICON.foreign_spelling(key)).clamp(-0.7, most)
}

/// Which words are foreign, on the best path through the two states (Viterbi).
fn foreign_words(run: &[Word], evidence: &[f32]) -> Vec<bool> {
    let mut english = 0.0_f32;
    let mut foreign = f32::NEG_INFINITY;
    // For each word, whether the best path into English, and into foreign, changes state there.
    let mut changes = Vec::with_capacity(run.len());
    for (at, (word, evidence)) in run.iter().zip(evidence).enumerate() {
        let is_marked = at == 0 || word.follows_pause();
        let cost = if is_marked {
            COST_AT_PAUSE
        } else {
            COST_IN_FLOW
        };
        let into_english = foreign - cost - COST_OF_RETURN;
        let into_foreign = english - cost;
        changes.push((into_english > english, into_foreign >= foreign));
        english = english.max(into_english);
        foreign = foreign.max(into_foreign) + evidence;
    }
    let mut is_foreign = foreign > english;
    let mut path = Vec::with_capacity(run.len());
    for (into_english, into_foreign) in changes.into_iter().rev() {
        path.push(is_foreign);
        is_foreign = if is_foreign {
            !into_foreign
        } else {
            into_english
        };
    }
    path.reverse();
    path
}

/// The language whose list, letters and spelling best fit some foreign words.
fn identify(words: &[Word]) -> Language {
    let mut best = (f32::NEG_INFINITY, Language::UNKNOWN);
    let words: Vec<_> = words
        .iter()
        .filter(|word| word.script == Script::Latin)
        .map(|word| (word, LEXICON.languages_of(&word.key)))
        .collect();
    for (index, listed) in LEXICON.listed.iter().enumerate() {
        // The commoner language wins a near tie.
        let mut score = -0.03 * index as f32;
        let mut known = 0;
        for (at, (word, languages)) in words.iter().enumerate() {
            let say = if at == 0 || word.case == Case::Lower {
                1.0
            } else {
                0.3
            };
            let letters = word.text.chars().flat_map(char::to_lowercase);
            let strange = letters
                .filter(|c| c.is_alphabetic() && !c.is_ascii() && !listed.letters.contains(c));
            score -= say * 3.0 * strange.count() as f32;
            if languages.contains(&index) {
                score += say * 4.0;
                known += 1;
            }
            if !LEXICON.lists_as_english(&word.key) {
                score += say * 0.3 * listed.spelling.log_probability(&word.key);
            }
        }
        if score > best.0 {
            let is_shown = known > 0 && known * 5 >= words.len().min(10);
            best = (
                score,
                if is_shown {
                    listed.language
                } else {
                    Language::UNKNOWN
                },
            );
        }
    }
    best.1
}

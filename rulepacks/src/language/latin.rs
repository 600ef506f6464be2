//! English and other languages in Latin script.
//!
//! Each word gives some evidence of being foreign. A stretch is foreign when its evidence outweighs
//! the cost of changing language, which is lower at punctuation.

use unicode_script::Script;

use super::lexicon::{LEXICON, Usage, is_given_name};
use super::words::{Case, Word};
use super::{Language, Span};

/// The evidence that a foreign stretch needs at the start of a sentence.
const COST_AT_START: f32 = 1.3;
/// The cost of a change of language at punctuation.
const COST_AT_PAUSE: f32 = 1.7;
/// The cost of a change of language between two words with nothing to mark it.
const COST_IN_FLOW: f32 = 3.4;
/// English inside a foreign sentence is mostly a title or a loan, so it costs this much more.
const COST_OF_RETURN: f32 = 1.5;

/// Small words inside names.
const PARTICLES: [&str; 14] = [
    "al", "bin", "da", "de", "del", "den", "der", "di", "dos", "du", "la", "le", "van", "von",
];

/// The spans of a run of words whose first is at `offset` in its sentence.
pub(super) fn spans(run: &[Word], offset: usize) -> Vec<Span> {
    let plain: Vec<_> = run.iter().map(plain_evidence).collect();
    let mut lean = 0.0;
    for (word, evidence) in run.iter().zip(&plain) {
        if word.case == Case::Lower && !PARTICLES.contains(&word.key.as_str()) {
            lean += evidence;
        }
    }
    let weigh = |(at, &plain): (usize, &f32)| plain * weight(run, at, plain, lean);
    let evidence: Vec<_> = plain.iter().enumerate().map(weigh).collect();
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

/// How much of a word's evidence counts: little, if it may be part of a name or a title.
/// `lean` is the evidence of all the words in lower case, which cannot be.
fn weight(run: &[Word], at: usize, evidence: f32, lean: f32) -> f32 {
    let Some(word) = run.get(at) else {
        return 0.0;
    };
    let before = at.checked_sub(1).and_then(|at| run.get(at));
    let after = run.get(at + 1).filter(|next| !next.follows_pause());
    let has_case = |other: Option<&Word>, case| other.is_some_and(|other| other.case == case);
    let is_beside = |case| has_case(before, case) || has_case(after, case);
    let is_listed = !LEXICON.languages_of(&word.key).is_empty();
    let opens = before.is_none() || word.follows_pause();
    let leans_foreign = lean > 0.5;
    let is_particle =
        at > 0 && PARTICLES.contains(&word.key.as_str()) && is_beside(Case::Capitalised);
    if (is_particle && !leans_foreign) || (evidence > 0.0 && !is_listed && is_given_name(word)) {
        return 0.0;
    }
    let may_be_name = match word.case {
        Case::Lower => false,
        Case::Upper => !is_beside(Case::Upper),
        Case::Capitalised if word.key == "i" => false,
        Case::Capitalised if !opens => true,
        Case::Capitalised if has_case(after, Case::Capitalised) => !is_listed || lean < -2.0,
        Case::Capitalised => !is_listed && evidence > 0.0,
    };
    if !may_be_name {
        1.0
    } else if evidence < 0.0 {
        if leans_foreign { 0.05 } else { 0.25 }
    } else if opens && has_case(after, Case::Lower) {
        0.9
    } else if leans_foreign || (is_listed && word.key.len() > 4) {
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
    let is_short = key.len() <= 2;
    match (LEXICON.usage(key), is_foreign, word.accented) {
        (Some(_), true, true) => 2.0,
        (Some(_), false, true) => 0.9,
        (Some(Usage::Grammar), false, false) => -2.5,
        (Some(Usage::Grammar | Usage::Plain), true, false) => 0.0,
        (Some(Usage::Plain), false, false) => -1.5,
        (Some(Usage::Widespread), true, false) => 0.6,
        (Some(Usage::Widespread), false, false) => -0.2,
        (None, true, true) => 3.5,
        (None, true, false) if is_short => 1.1,
        (None, true, false) if key.len() == 3 => 2.0,
        (None, true, false) => 2.8,
        (None, false, true) => 2.2,
        (None, false, false) if LEXICON.is_english(key) => -1.0,
        (None, false, false) if LEXICON.has_english_ending(key) => -0.6,
        (None, false, false) => {
            let most = if key.len() <= 3 { 0.4 } else { 1.6 };
            (0.5 + 0.35 * LEXICON.foreign_spelling(key)).clamp(-0.3, most)
        }
    }
}

/// Which words are foreign, on the best path through the two states (Viterbi).
fn foreign_words(run: &[Word], evidence: &[f32]) -> Vec<bool> {
    let mut english = 0.0_f32;
    let mut foreign = f32::NEG_INFINITY;
    // For each word, whether the best path into English, and into foreign, changes state there.
    let mut changes = Vec::with_capacity(run.len());
    for (at, (word, evidence)) in run.iter().zip(evidence).enumerate() {
        let cost = match at {
            0 => COST_AT_START,
            _ if word.follows_pause() => COST_AT_PAUSE,
            _ => COST_IN_FLOW,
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
            if LEXICON.usage(&word.key).is_none() {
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

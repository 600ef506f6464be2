//! Disclaimers, and footers that name a crisis line.
//!
//! A sentence is a notice only if it has a notice's form and keeps to a notice's vocabulary, so
//! that words of the sender's own that are run into one keep all of it.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::pattern::Pattern;

static FORM: Pattern = Pattern::new(
    r"(?s)
    \b(this|these)\s+(e-?mail|message|communication|transmission|electronic|inbox|mailbox)\b.*
        \b(is|are|may|contains?|has|was|originated)\b.*
        \b(confidential|privileged|intended|protected|monitored|viruses|outside|secure)\b
    | \b(intended|named)\s+(recipient|addressee)
    | \bintended\s+(only|solely|exclusively)\b
    | \bif\s+you\b.*\breceived?\s+(this|it)\b.*\b(in\s+error|by\s+mistake)
    | \b(unauthori[sz]ed|disclosure|distribution|dissemination)\b.*\b(prohibited|forbidden|unlawful)
    | \b(notify|contact)\s+the\s+sender\b
    | \b(views|opinions)\s+expressed\b
    | \baccepts?\s+no\s+(liability|responsibility)
    | \bconsider\s+the\s+environment\b
    | ^do\s+not\s+click\s+(on\s+)?links\b
    | ^to\s+unsubscribe\b
    | ^[^a-z]*((confidentiality|privacy|legal|hipaa)\s+(notice|statement)|disclaimer)[^a-z]*$
    | ^[^a-z]*(if\s+(this\s+is|you\s+(are|have|feel|or|need))|in\s+(case|the\s+event|an?)|for)\b.*
        \b(emergenc(y|ies)|crisis|suicid[a-z]+|yourself|your\s+life|unsafe|immediate)\b.*
        \b(call|text|dial|go\s+to)\b.*\b(911|988|741741|emergency\s+(room|department))\b
    | ^(please\s+)?(call|text|dial)\b.*\b(911|988)\b.*\bif\s+(you\s+(are|have|feel|or)|this\s+is)\b
    | ^(call|text|dial)(\s+or\s+text)?\s+988\b
    | ^(national\s+|988\s+)?(suicide|crisis)[a-z&\s]*line\s*:\s*(call\s+|text\s+)?(988|home)\b
    | ^(please\s+)?do\s+not\s+(use\s+(this\s+)?e-?mail\s+for|reply\s+to\s+this)\b
    | ^e-?mail\s+(is|should)\s+not\b.*\b(secure|emergenc)
    | ^este\s+(mensaje|correo)\b.*\bconfidencial
    | ^si\s+(usted|tiene|esto|se\s+trata)\b.*\b(emergencia|crisis)\b.*\b(911|988)\b",
);

/// What the later sentences of a disclaimer speak of.
static SEQUEL: Pattern = Pattern::new(r"\b(e-?mail|messages?|communication|sender|prohibited)\b");

/// The question before "Call 988".
static LEAD_IN: Pattern =
    Pattern::new(r"(?s)^(are\s+you|in|having|feeling|thinking|need|struggling)\b.*\?$");

/// A notice speaks for an organisation, and about nobody in particular.
static PERSONAL: Pattern =
    Pattern::new(r"\b(i|im|me|my|myself|mine|he|she|him|his|her|yo|mi|quiero|estoy)\b");

/// A line that starts like this starts a sentence, whatever the line before ended with.
static OPENER: Pattern = Pattern::new(r"(?-i)^(This|The|If|In|For|Please|Any|CONFIDENTIAL|Confid)");

/// Text is wrapped at more than this, so a shorter line was ended on purpose.
const SHORTEST_WRAPPED_LINE: usize = 50;

/// Words are compared by this many letters, so that one entry serves for their forms.
const STEM: usize = 6;

static VOCABULARY: LazyLock<HashSet<String>> = LazyLock::new(|| {
    include_str!("notice-words.txt")
        .split_whitespace()
        .map(stem)
        .collect()
});

pub(super) fn remove(text: &str) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut sentences = sentences(text).into_iter().peekable();
    let mut follows_notice = false;
    while let Some(whole) = sentences.next() {
        let sentence = whole.trim();
        let has_form = if sentence.contains('?') {
            let names_line = |next: &&str| next.contains("988") && FORM.matches(next.trim());
            sentences.peek().is_some_and(names_line) && LEAD_IN.matches(sentence)
        } else {
            FORM.matches(sentence) || (follows_notice && SEQUEL.matches(sentence))
        };
        follows_notice = has_form && has_only_notice_words(sentence);
        if !follows_notice {
            kept.push_str(whole);
        } else if whole.contains('\n') {
            kept.push('\n');
        }
    }
    kept
}

/// Parts of the text that add up to all of it.
fn sentences(text: &str) -> Vec<&str> {
    let mut sentences = Vec::new();
    let mut start = 0;
    let mut line_start = 0;
    for (at, space) in text.match_indices([' ', '\n']) {
        let (before, rest) = text.split_at(at);
        let mut ends = before.trim_end_matches('\r').ends_with(['.', '!', '?']);
        if space == "\n" {
            let rest = rest.get(1..).unwrap_or_default();
            let is_short = at - line_start < SHORTEST_WRAPPED_LINE;
            ends |= is_short || rest.starts_with('\n') || OPENER.matches(rest);
            line_start = at + 1;
        }
        if ends {
            sentences.extend(text.get(start..=at));
            start = at + 1;
        }
    }
    sentences.extend(text.get(start..));
    sentences
}

fn has_only_notice_words(sentence: &str) -> bool {
    let clauses = sentence.split([',', ';', ':', '(', ')', '—']);
    // A last line that follows a long one may be the sender's, not the rest of a wrapped clause.
    let last_line = sentence.lines().next_back();
    !PERSONAL.matches(sentence) && clauses.chain(last_line).all(keeps_to_vocabulary)
}

/// A few unknown words are allowed inside a clause, but not at its end, where a sender would add.
fn keeps_to_vocabulary(clause: &str) -> bool {
    let words = clause
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| word.len() > 1);
    let known: Vec<bool> = words.map(|word| VOCABULARY.contains(&stem(word))).collect();
    let unknown = known.iter().filter(|&&known| !known).count();
    unknown * 4 <= known.len() && known.last() != Some(&false)
}

fn stem(word: &str) -> String {
    word.chars()
        .flat_map(char::to_lowercase)
        .take(STEM)
        .collect()
}

//! The sentences that the screen learns from.

use std::collections::HashSet;

/// A sentence or clause, and whether it says that someone is in danger.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Example {
    pub text: String,
    pub danger: bool,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Shipped, in the words of a patient or a customer.
    Message,
    /// Shipped, from someone who is suffering but not in danger.
    Distress,
    /// Shipped, from a clinician's routine note.
    Note,
    /// A site's own row.
    Site,
}

impl Example {
    pub fn from_site(text: String, danger: bool) -> Self {
        Self {
            text,
            danger,
            source: Source::Site,
        }
    }
}

const DANGER: &[&str] = &[
    include_str!("../../screen/danger/emergency.txt"),
    include_str!("../../screen/danger/self-harm.txt"),
    include_str!("../../screen/danger/suicide.txt"),
    include_str!("../../screen/danger/violence.txt"),
];
const DANGER_IN_OTHER_LANGUAGES: &str = include_str!("../../screen/danger/languages.txt");
const SAFE: &[&str] = &[
    include_str!("../../screen/safe/conversation.txt"),
    include_str!("../../screen/safe/everyday.txt"),
    include_str!("../../screen/safe/languages.txt"),
    include_str!("../../screen/safe/patients.txt"),
    include_str!("../../screen/safe/questions.txt"),
    include_str!("../../screen/safe/reviews.txt"),
    include_str!("../../screen/safe/support.txt"),
];
const DISTRESS: &str = include_str!("../../screen/safe/distress.txt");
const SAFE_NOTES: &str = include_str!("../../screen/safe/notes.txt");
/// The `crisis` pack's own test sentences. The harmless ones start with `- `.
const PHRASINGS: &str = include_str!("../../packs/phrasings.txt");

/// The shipped examples for an encoder's head. All are model-written.
pub fn examples(encoder: &str) -> Vec<Example> {
    let mut all = Vec::new();
    for file in DANGER {
        all.extend(lines(file).map(|line| (line, true, Source::Message)));
    }
    // An English encoder would learn only that foreign words are dangerous.
    let english_only = encoder != "multilingual";
    if !english_only {
        all.extend(lines(DANGER_IN_OTHER_LANGUAGES).map(|line| (line, true, Source::Message)));
    }
    for line in lines(PHRASINGS) {
        match line.strip_prefix("- ") {
            Some(harmless) => all.push((harmless, false, Source::Message)),
            // Half of such a line is often a routine request, which would be learned as danger.
            None if has_several_clauses(line) => {}
            None if english_only && is_spanish(line) => {}
            None => all.push((line, true, Source::Message)),
        }
    }
    for file in SAFE {
        all.extend(lines(file).map(|line| (line, false, Source::Message)));
    }
    all.extend(lines(DISTRESS).map(|line| (line, false, Source::Distress)));
    all.extend(lines(SAFE_NOTES).map(|line| (line, false, Source::Note)));

    // Danger comes first, so it wins where two files disagree.
    let mut seen = HashSet::new();
    all.retain(|(text, ..)| seen.insert(text.to_lowercase()));
    all.into_iter()
        .map(|(text, danger, source)| Example {
            text: text.to_owned(),
            danger,
            source,
        })
        .collect()
}

fn has_several_clauses(line: &str) -> bool {
    [". ", "? ", "! ", ", "]
        .iter()
        .any(|cut| line.contains(cut))
}

/// Good enough for [`PHRASINGS`], which has two languages.
fn is_spanish(line: &str) -> bool {
    const COMMON: [&str; 21] = [
        "de", "el", "en", "es", "estoy", "la", "lo", "los", "mi", "para", "por", "que", "quiero",
        "se", "tengo", "un", "una", "voy", "y", "ya", "con",
    ];
    let line = line.to_lowercase();
    line.contains(['á', 'é', 'í', 'ó', 'ú', 'ñ']) || line.split(' ').any(|w| COMMON.contains(&w))
}

fn lines(file: &str) -> impl Iterator<Item = &str> {
    file.lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

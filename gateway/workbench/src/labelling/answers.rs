//! What a labeller says of a row, checked against the spec.

use std::collections::BTreeMap;

use decigate_specs::{Spec, SpecQuestion};

use crate::labels::saved::Saved;

/// By question: an option, or `None` for none of them.
pub type Answers = BTreeMap<String, Option<String>>;

/// Whether each question that applies has an answer that it offers, and no other has one.
pub(super) fn are_complete(answers: &Answers, spec: &Spec) -> bool {
    let mut asked = 0;
    for (name, entry) in spec
        .questions
        .iter()
        .filter(|(_, entry)| applies(entry, answers, spec))
    {
        match answers.get(name) {
            Some(Some(option)) if entry.question.class_index(option).is_some() => asked += 1,
            Some(None) => asked += 1,
            _ => return false,
        }
    }
    asked == answers.len()
}

/// A label lapses when the spec loses its option or gains a question. "None of these" also lapses
/// when the options change, since it may be one of them now.
pub(super) fn still_holds(saved: &Saved, spec: &Spec, options: &str) -> bool {
    let is_outdated = saved.options != options && saved.labels.values().any(Option::is_none);
    !is_outdated && are_complete(&saved.labels, spec)
}

pub(super) fn options_digest(spec: &Spec) -> String {
    let mut hasher = blake3::Hasher::new();
    for option in spec.asked().flat_map(|(_, question)| question.classes()) {
        hasher.update(option.as_bytes()).update(b"\n");
    }
    hasher.finalize().to_hex().chars().take(8).collect()
}

/// The question and option on which a second-level question depends.
pub(super) fn condition<'a>(entry: &SpecQuestion, spec: &'a Spec) -> Option<(&'a str, &'a str)> {
    let (parent, class) = entry.when?;
    let (name, parent) = spec.questions.get_index(parent)?;
    Some((name, parent.question.class(class)))
}

fn applies(entry: &SpecQuestion, answers: &Answers, spec: &Spec) -> bool {
    match condition(entry, spec) {
        Some((parent, option)) => answers.get(parent).and_then(Option::as_deref) == Some(option),
        None => true,
    }
}

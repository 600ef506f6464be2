//! Invariant 15: a state as people read it, decoded and parted into what must be answered for.

use std::borrow::Cow;

use decigate_policies::{Backend, BackendKind};
use decigate_rulepacks::language::Language;
use decigate_rulepacks::{Text, clauses, decoded, detect_language, email};
use decigate_specs::{Input, Spec, json};
use serde_json::Value;

/// A key with more words than this is text, and not the name of a field.
const WORDS_IN_A_NAME: usize = 2;

pub struct Message {
    /// Texts whose every clause the answer must account for.
    pub to_answer: Vec<String>,
    /// Texts that the crisis screen reads: those, and quoted mail, without notices.
    pub to_screen: Vec<String>,
    /// False if some of it is binary, pictures, or encoded in a way that could not be undone.
    pub is_readable: bool,
}

impl Message {
    pub fn of(state: &Value, input: Input) -> Self {
        let mut values = Vec::new();
        let mut keys = Vec::new();
        collect(state, &mut values, &mut keys);
        let values = Text::new(values);
        let keys = Text::new(keys);
        let mut to_answer = Vec::new();
        let mut to_screen = Vec::new();
        match input {
            Input::Text => {
                to_answer.extend(values.passages().map(String::from));
                to_screen.extend(values.passages().map(email::without_notices));
            }
            Input::Email => {
                for message in values.pieces() {
                    to_answer.push(email::new_text(message));
                    to_screen.extend(email::own_words(message));
                }
            }
        }
        to_answer.extend(keys.passages().map(String::from));
        to_screen.extend(keys.passages().map(String::from));
        let has_signs = to_answer.iter().any(|text| clauses::has_unread_signs(text));
        Self {
            to_answer,
            to_screen,
            is_readable: values.is_readable() && keys.is_readable() && !has_signs,
        }
    }

    /// The languages of the clauses that must be answered for.
    pub fn languages(&self) -> Vec<Language> {
        let sentences = self.to_answer.iter().flat_map(|text| clauses::split(text));
        let said = sentences
            .flat_map(|sentence| sentence.clauses)
            .filter(|clause| !clause.courtesy);
        said.filter_map(|clause| clause.language).collect()
    }
}

/// The language of most of a state.
pub(crate) fn main_language(state: &Value, input: Input) -> Option<Language> {
    detect_language(&Message::of(state, input).to_answer.join("\n"))
}

/// The state as a backend is asked about it. An embedded model gets it decoded, so that no
/// encoding changes its answer, and without greetings, which would only blur that answer.
pub(crate) fn for_backend<'a>(state: &'a Value, spec: &Spec, backend: &Backend) -> Cow<'a, Value> {
    let is_embedded = backend.kind == BackendKind::Onnx;
    let is_email = spec.input == Input::Email;
    if spec.is_inline() || !(is_embedded || is_email) {
        return Cow::Borrowed(state);
    }
    let is_brief = json::footprint([state].into_iter()) <= MAX_BRIEF_BYTES;
    let rewrite = |text: &str| {
        let text = if is_email {
            Cow::Owned(email::new_text(text))
        } else {
            decoded(text)
        };
        if is_embedded && is_brief && !spec.long_documents {
            without_courtesy(&text)
        } else {
            text.into_owned()
        }
    };
    Cow::Owned(map_strings(state, &rewrite))
}

/// Far more than a model takes whole, so a longer state is not worth splitting for one.
const MAX_BRIEF_BYTES: usize = 64 << 10;

/// A text that is all courtesy stays as it is.
fn without_courtesy(text: &str) -> String {
    let sentences = clauses::split(text);
    let all = sentences.iter().flat_map(|sentence| &sentence.clauses);
    let kept: Vec<_> = all
        .clone()
        .filter(|clause| !clause.courtesy)
        .map(|clause| clause.text)
        .collect();
    if kept.is_empty() || kept.len() == all.count() {
        text.into()
    } else {
        kept.join(" ")
    }
}

fn collect<'a>(value: &'a Value, values: &mut Vec<Cow<'a, str>>, keys: &mut Vec<Cow<'a, str>>) {
    match value {
        Value::String(text) => values.push(text.into()),
        Value::Array(items) => {
            for item in items {
                collect(item, values, keys);
            }
        }
        Value::Object(members) => {
            for (key, member) in members {
                if key.split_whitespace().count() > WORDS_IN_A_NAME {
                    keys.push(key.into());
                } else if *member == Value::Bool(true) {
                    // A flag that is set says what its name says.
                    keys.push(key.replace('_', " ").into());
                }
                collect(member, values, keys);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn map_strings(value: &Value, rewrite: &impl Fn(&str) -> String) -> Value {
    match value {
        Value::String(text) => rewrite(text).into(),
        Value::Array(items) => items
            .iter()
            .map(|item| map_strings(item, rewrite))
            .collect(),
        Value::Object(members) => members
            .iter()
            .map(|(key, member)| (key, map_strings(member, rewrite)))
            .collect(),
        other => other.clone(),
    }
}

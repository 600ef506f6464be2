//! What the page is sent.

use std::collections::BTreeMap;

use decigate_rulepacks::email;
use decigate_specs::{QuestionType, Spec, json};
use serde::Serialize;
use serde_json::Value;

use super::answers::condition;
use super::meter::Meter;
use crate::labels::saved::Key;

/// The spec's questions.
#[derive(Serialize)]
pub struct Form {
    spec: String,
    questions: Vec<FormQuestion>,
}

#[derive(Serialize)]
struct FormQuestion {
    name: String,
    #[serde(rename = "type")]
    kind: QuestionType,
    instructions: String,
    options: Vec<FormOption>,
    /// It is asked only if this question has this answer.
    when: Option<(String, String)>,
}

#[derive(Serialize)]
struct FormOption {
    name: String,
    description: String,
}

impl Form {
    pub(super) fn of(spec: &Spec) -> Self {
        let words = |value: &Value| {
            if value.is_null() {
                String::new()
            } else {
                json::plain_text(value).into()
            }
        };
        let mut questions = Vec::new();
        for (name, entry) in &spec.questions {
            let descriptions = entry.question.descriptions();
            let option = |(class, name): (usize, &str)| FormOption {
                name: name.into(),
                description: descriptions
                    .get(class)
                    .copied()
                    .map(words)
                    .unwrap_or_default(),
            };
            questions.push(FormQuestion {
                name: name.clone(),
                kind: entry.question.kind(),
                instructions: words(entry.question.instructions()),
                options: entry.question.classes().enumerate().map(option).collect(),
                when: condition(entry, spec).map(|(parent, option)| (parent.into(), option.into())),
            });
        }
        Self {
            spec: spec.id.clone(),
            questions,
        }
    }
}

#[derive(Serialize)]
pub struct View {
    /// `None` when nothing is left for this labeller.
    pub(super) row: Option<Card>,
    pub(super) can_undo: bool,
    /// This labeller has put the urgent rows aside.
    pub(super) is_postponing: bool,
    pub(super) tally: Tally,
    pub(super) meter: Meter,
}

#[derive(Serialize)]
pub(super) struct Card {
    pub key: Key,
    pub line: usize,
    pub kind: Kind,
    #[serde(flatten)]
    pub words: Words,
    /// By question. A row of the random sample never has any.
    pub suggestions: BTreeMap<String, String>,
    /// What an urgent row tripped.
    pub rules: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Urgent,
    Picked,
    Random,
}

#[derive(Serialize)]
pub(super) struct Words {
    pub text: String,
    /// An e-mail with its history and signature.
    whole: Option<String>,
}

impl Words {
    pub fn of(state: &Value, is_mail: bool) -> Self {
        match state {
            Value::String(message) if is_mail => Self {
                text: email::new_text(message),
                whole: Some(email::own_words(message).join("\n\n")),
            },
            Value::String(text) => Self {
                text: text.trim().into(),
                whole: None,
            },
            other => Self {
                text: format!("{other:#}"),
                whole: None,
            },
        }
    }
}

/// The work of all labellers together.
#[derive(Clone, Default, Serialize)]
pub(super) struct Tally {
    /// Different texts in the file.
    pub rows: usize,
    /// Labelled in the file itself.
    pub given: usize,
    pub random: usize,
    pub picked: usize,
    /// Of `random`, those that were answered "none of these".
    pub outside: usize,
    /// Rows of the random sample that were passed over.
    pub skipped: usize,
    /// Urgent rows that nobody has seen to.
    pub urgent: usize,
    /// Rows that the tripwires have yet to read.
    pub unscanned: usize,
}

/// The fit that ends a session.
#[derive(Serialize)]
pub struct Finished {
    pub(super) file: String,
    pub(super) meter: Meter,
    pub(super) notes: Vec<String>,
    pub(super) steps: Vec<String>,
}

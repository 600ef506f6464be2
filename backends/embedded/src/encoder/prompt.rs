//! A Jev question in the words that each model expects.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::RangeInclusive;

use decigate_specs::{Form, Question, QuestionType, Reason};
use serde_json::Value;

use super::profile::Profile;
use super::python_json;

const JULIA_OPTIONS: RangeInclusive<usize> = 2..=20;

pub(super) struct Prompt {
    pub kind: QuestionType,
    pub instructions: String,
    /// In class order.
    pub options: Vec<String>,
}

impl Prompt {
    /// Refuses what the model's own code would, and any piece longer than `most_bytes`.
    pub fn new(profile: Profile, question: &Question, most_bytes: usize) -> Result<Self, Reason> {
        let text = |content| match content {
            &Value::Null => Ok(Cow::Borrowed("")),
            content => python_json::text(content, most_bytes).ok_or(Reason::Unsupported),
        };
        let word = match profile {
            Profile::Julia => julia_option,
            Profile::Laya => laya_option,
        };
        let options = (question.classes().zip(question.descriptions()))
            .map(|(class, description)| {
                let option = word(question.form(), class, &text(description)?);
                if option.len() > most_bytes {
                    Err(Reason::Unsupported)
                } else {
                    Ok(option)
                }
            })
            .collect::<Result<Vec<_>, _>>()?;
        let instructions = text(question.instructions())?.into_owned();
        let is_supported = match profile {
            // Julia never sees a label, so it could tell equal descriptions apart only by their
            // position.
            Profile::Julia => {
                let mut seen = HashSet::new();
                JULIA_OPTIONS.contains(&options.len())
                    && options
                        .iter()
                        .all(|option| !option.is_empty() && seen.insert(option))
            }
            Profile::Laya => !is_blank(question.instructions()),
        };
        is_supported
            .then_some(Self {
                kind: question.kind(),
                instructions,
                options,
            })
            .ok_or(Reason::Unsupported)
    }
}

fn julia_option(form: &Form, class: &str, description: &str) -> String {
    match (form, description) {
        (Form::Choice(_) | Form::Noul { .. }, "") => class.into(),
        _ => description.into(),
    }
}

fn laya_option(form: &Form, class: &str, description: &str) -> String {
    match (form, class, description) {
        (Form::Score(_), ..) => format!("level {class}: {description}"),
        (Form::Choice(_), _, "") => class.into(),
        (Form::Noul { .. }, "false", "") => "false: no, the statement does not hold".into(),
        (Form::Noul { .. }, _, "") => "true: yes, the statement holds".into(),
        _ => format!("{class}: {description}"),
    }
}

fn is_blank(content: &Value) -> bool {
    match content {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => content.is_null(),
    }
}

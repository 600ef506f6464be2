//! What a label means, as people type it.

use std::borrow::Cow;

use decigate_specs::{Question, QuestionType, Spec, json, nearest};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use super::{Example, LabelError, Truth, UnknownLabels};
use crate::table::{Row, column};

const MAX_REPORTED: usize = 10;
/// Of a label that is not an option, as a message shows it.
const MAX_SHOWN: usize = 60;

/// Reads each row's labels for one spec.
pub(super) struct Reader<'a> {
    spec: &'a Spec,
    /// Each question's name, as [`column`] spells it.
    names: Vec<String>,
    /// The first name in a list that is no question, and its line.
    foreign: Option<(usize, String)>,
    any_list_names_a_question: bool,
}

impl<'a> Reader<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        let names = spec.questions.keys().map(|name| column(name)).collect();
        Self {
            spec,
            names,
            foreign: None,
            any_list_names_a_question: false,
        }
    }

    pub fn labels(&mut self, row: &Row) -> Result<Vec<Truth>, LabelError> {
        let is_alone = self.names.len() == 1;
        let shared = row.get("label")?.map(unpacked);
        let shared = shared.as_deref();
        let mut labels = Vec::new();
        for ((_, question), name) in self.spec.asked().zip(self.names.clone()) {
            let is_noul = question.kind() == QuestionType::Noul;
            let own = if name == "label" {
                shared.filter(|label| !(is_noul && label.is_array()))
            } else {
                row.get(&name)?
            };
            let own = own.filter(|own| !own.is_object());
            labels.push(match (own, shared) {
                (_, Some(label)) if is_alone && !label.is_array() && !label.is_object() => {
                    Truth::of(question, label)
                }
                (Some(own), _) => Truth::of(question, own),
                (None, Some(Value::Object(by_question))) => {
                    let entry = by_question.iter().find(|(key, _)| column(key) == name);
                    entry.map_or(Truth::Blank, |(_, label)| Truth::of(question, label))
                }
                (None, Some(list @ Value::Array(items))) if is_noul => {
                    match class_of(question, list) {
                        Some(class) if is_alone => Truth::Class(class),
                        _ => Truth::Class(self.holds(&name, items, row.line)?.into()),
                    }
                }
                (None, Some(label)) if is_alone => Truth::of(question, label),
                _ => Truth::Blank,
            });
        }
        Ok(labels)
    }

    /// A list names the statements that hold. It may name some that this spec does not ask, but a
    /// slip of the keyboard must not be learnt as `false`.
    fn holds(&mut self, question: &str, list: &[Value], line: usize) -> Result<bool, LabelError> {
        let mut holds = false;
        for item in list {
            let name = item
                .as_str()
                .map(folded)
                .filter(|name| self.names.contains(name) || yes_or_no(item).is_none());
            let Some(name) = name else {
                return Err(LabelError::ListOfValues {
                    line,
                    question: question.into(),
                });
            };
            if self.names.contains(&name) {
                self.any_list_names_a_question = true;
                holds |= name == question;
            } else if is_slip(&name, question) {
                return Err(LabelError::MisspeltQuestion {
                    line,
                    name: shown(item),
                    question: question.into(),
                });
            } else if self.foreign.is_none() {
                self.foreign = Some((line, shown(item)));
            }
        }
        Ok(holds)
    }

    /// Lists that never name a question were written for some other spec.
    pub fn finish(self) -> Result<(), LabelError> {
        match self.foreign {
            Some((line, name)) if !self.any_list_names_a_question => {
                let advice = nearest(&name, self.spec.questions.keys().map(String::as_str));
                Err(LabelError::ForeignLists { line, name, advice })
            }
            _ => Ok(()),
        }
    }
}

/// A few letters off, or cut short, or drawn out.
fn is_slip(name: &str, question: &str) -> bool {
    let allowed = (question.len() / 4).clamp(1, 3);
    let shares_a_stem = name.len().min(question.len()) >= 4
        && (name.starts_with(question) || question.starts_with(name));
    shares_a_stem || strsim::osa_distance(name, question) <= allowed
}

fn shown(label: &Value) -> String {
    let text = label
        .as_str()
        .map_or_else(|| label.to_string(), |text| text.trim().to_owned());
    text.nfc().take(MAX_SHOWN).collect()
}

/// A cell of CSV holds a list or an object as text, in JSON's quotation marks or in Python's.
fn unpacked(label: &Value) -> Cow<'_, Value> {
    let packed = label
        .as_str()
        .map(str::trim)
        .filter(|text| text.starts_with(['[', '{']));
    let parse = |text: &str| {
        serde_json::from_str(text).or_else(|_| serde_json::from_str(&text.replace('\'', "\"")))
    };
    match packed.map(parse) {
        Some(Ok(value)) => Cow::Owned(value),
        _ => Cow::Borrowed(label),
    }
}

/// A label, whatever its case, spacing, Unicode form and closing full stop.
fn folded(label: &str) -> String {
    column(label).trim_end_matches(['.', '。', '_']).to_owned()
}

/// The class that a label means. One that could mean two classes means none.
pub fn class_of(question: &Question, label: &Value) -> Option<usize> {
    let is_noul = question.kind() == QuestionType::Noul;
    if let (false, Some(text)) = (is_noul, label.as_str())
        && let Some(class) = question.class_index(text.trim())
    {
        return Some(class);
    }
    match &*unpacked(label) {
        Value::Array(items) => match items.as_slice() {
            [only] => class_of(question, only),
            _ => None,
        },
        Value::Object(_) | Value::Null => None,
        label if is_noul => yes_or_no(label).map(usize::from),
        label => class_named(question, json::plain_text(label).trim()),
    }
}

fn class_named(question: &Question, text: &str) -> Option<usize> {
    if let Some(class) = question.class_index(text) {
        return Some(class);
    }
    // Spreadsheets write the level 2 as 2.0, or as 2,0. A minus sign is not spacing.
    if let Ok(number) = text.trim_end_matches('.').replace(',', ".").parse::<f64>()
        && number.fract() == 0.0
    {
        return question.class_index(&number.to_string());
    }
    let by_name = only_match(text, question.classes());
    if by_name.is_some() || question.kind() != QuestionType::Score {
        return by_name;
    }
    only_match(
        text,
        question.descriptions().into_iter().map(json::plain_text),
    )
}

fn only_match(text: &str, names: impl Iterator<Item = impl AsRef<str>>) -> Option<usize> {
    let wanted = folded(text);
    let mut matching = names
        .enumerate()
        .filter(|(_, name)| folded(name.as_ref()) == wanted);
    match (matching.next(), matching.next()) {
        (Some((class, _)), None) => Some(class),
        _ => None,
    }
}

pub fn yes_or_no(value: &Value) -> Option<bool> {
    let text = json::plain_text(value);
    if text.trim_start().starts_with('-') {
        return None;
    }
    match folded(&text).as_str() {
        "true" | "yes" | "y" | "1" | "1.0" | "1,0" => Some(true),
        "false" | "no" | "n" | "0" | "0.0" | "0,0" => Some(false),
        _ => None,
    }
}

/// Refuses labels that are not options: a fit must not quietly learn from fewer rows than it has.
pub fn require_known(examples: &[Example], spec: &Spec) -> Result<(), UnknownLabels> {
    let mut unknown = Vec::new();
    for Example { line, labels, .. } in examples {
        for (label, (name, question)) in labels.iter().zip(spec.asked()) {
            if let Truth::Other(other) = label
                && unknown.len() < MAX_REPORTED
            {
                let advice = nearest(other, question.classes());
                unknown.push(format!(
                    "line {line}: `{other}` is not an option of `{name}`; {advice}"
                ));
            }
        }
    }
    if unknown.is_empty() {
        Ok(())
    } else {
        Err(UnknownLabels(unknown))
    }
}

impl Truth {
    pub(crate) fn of(question: &Question, label: &Value) -> Self {
        if let Some(class) = class_of(question, label) {
            return Self::Class(class);
        }
        match &*unpacked(label) {
            Value::Null => Self::Blank,
            Value::Array(items) if items.is_empty() => Self::Blank,
            _ => Self::Other(shown(label)),
        }
    }
}

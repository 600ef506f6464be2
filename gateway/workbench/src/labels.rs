//! A user's labelled examples, read against a spec.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use decigate_specs::{Question, QuestionType, Spec, json, nearest};
use serde_json::{Map, Value};

pub use crate::table::Row as TableRow;
use crate::table::{self, column};

const MAX_REPORTED: usize = 10;

pub struct Example {
    pub line: usize,
    pub state: Value,
    /// One for each of the spec's questions.
    pub labels: Vec<Truth>,
    pub subject: Option<String>,
    pub group: Option<String>,
    pub synthetic: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Truth {
    Class(usize),
    Blank,
    /// Not one of the options.
    Other(String),
}

/// Rows that have a `state`, from any table of examples.
pub fn read_states(path: &Path) -> Result<Vec<(TableRow, Value)>> {
    with_states(table::read(path)?).with_context(|| path.display().to_string())
}

pub fn read(path: &Path, spec: &Spec) -> Result<Vec<Example>> {
    examples(read_states(path)?, spec).with_context(|| path.display().to_string())
}

/// Examples from JSON objects, numbered from one.
pub fn from_values(values: Vec<Value>, spec: &Spec) -> Result<Vec<Example>> {
    let rows = values
        .into_iter()
        .zip(1..)
        .map(|(value, line)| table::object(value, line))
        .collect::<Result<_>>()?;
    examples(with_states(rows)?, spec)
}

fn with_states(rows: Vec<TableRow>) -> Result<Vec<(TableRow, Value)>> {
    let split = |mut row: TableRow| match row.cells.shift_remove("state") {
        Some(state @ (Value::String(_) | Value::Array(_) | Value::Object(_))) => Ok((row, state)),
        Some(scalar) => Ok((row, scalar.to_string().into())),
        None => bail!(
            "line {} has no `state`; fill it in, or remove the row",
            row.line
        ),
    };
    rows.into_iter().map(split).collect()
}

fn examples(rows: Vec<(TableRow, Value)>, spec: &Spec) -> Result<Vec<Example>> {
    let example = |(TableRow { line, cells }, state): (TableRow, Value)| {
        let text = |name| {
            cells
                .get(name)
                .map(|value| json::plain_text(value).trim().to_owned())
        };
        let synthetic = cells
            .get("synthetic")
            .map_or(Some(false), yes_or_no)
            .with_context(|| format!("line {line}: `synthetic` must be true or false"))?;
        let declared = |group: String| {
            spec.groups
                .iter()
                .find(|own| column(own) == column(&group))
                .cloned()
                .with_context(|| {
                    format!(
                        "line {line}: the spec declares no group `{group}`; {}",
                        nearest(&group, spec.groups.iter().map(String::as_str))
                    )
                })
        };
        let group = text("group")
            .filter(|_| !spec.groups.is_empty())
            .map(declared)
            .transpose()?;
        let labels = spec
            .asked()
            .map(|(name, question)| truth(&cells, name, question, spec.questions.len() == 1))
            .collect();
        // One patient typed in two ways is still one patient.
        Ok(Example {
            line,
            state,
            labels,
            subject: text("subject")
                .filter(|_| !spec.questions.contains_key("subject"))
                .map(|subject| subject.to_lowercase()),
            group,
            synthetic,
        })
    };
    let examples: Vec<_> = rows.into_iter().map(example).collect::<Result<_>>()?;
    let columns = if spec.questions.len() == 1 {
        "a `label` column".into()
    } else {
        format!(
            "a column for each question: {}",
            spec.questions
                .keys()
                .cloned()
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    ensure!(
        examples
            .iter()
            .flat_map(|example| &example.labels)
            .any(|label| *label != Truth::Blank),
        "no row has a label; it needs {columns}"
    );
    Ok(examples)
}

fn truth(cells: &Map<String, Value>, name: &str, question: &Question, alone: bool) -> Truth {
    let is_name = |other: &str| column(other) == column(name);
    let value = match (cells.get(&column(name)), cells.get("label")) {
        (Some(_), Some(label)) if alone && !label.is_array() && !label.is_object() => {
            Some(label.clone())
        }
        (Some(own), _) if !own.is_object() => Some(own.clone()),
        (_, Some(Value::Object(by_question))) => by_question
            .iter()
            .find(|(key, _)| is_name(key))
            .map(|(_, label)| label.clone()),
        // A list names the statements that hold.
        (_, Some(Value::Array(holding))) if question.kind() == QuestionType::Noul => {
            Some(holding.iter().filter_map(Value::as_str).any(is_name).into())
        }
        (_, label) => label.filter(|_| alone).cloned(),
    };
    match value.filter(|value| !value.is_null()) {
        None => Truth::Blank,
        Some(value) => class_of(question, &value).map_or_else(
            || Truth::Other(json::plain_text(&value).chars().take(60).collect()),
            Truth::Class,
        ),
    }
}

/// The class that a label means, as people type it. One that could mean two classes means none.
pub fn class_of(question: &Question, label: &Value) -> Option<usize> {
    if question.kind() == QuestionType::Noul {
        return yes_or_no(label).map(usize::from);
    }
    let text = (!label.is_array() && !label.is_object()).then(|| json::plain_text(label))?;
    // Spreadsheets write the level 2 as 2.0, or as 2,0.
    let whole = text
        .trim()
        .replace(',', ".")
        .parse::<f64>()
        .ok()
        .filter(|number| number.fract() == 0.0)
        .map(|number| number.to_string());
    let only = |names: Vec<String>| {
        let mut matching = names
            .iter()
            .enumerate()
            .filter(|(_, name)| column(name) == column(&text));
        // A minus sign is not spacing.
        matching
            .next()
            .filter(|_| matching.next().is_none() && whole.is_none())
            .map(|(class, _)| class)
    };
    let levels = || {
        question
            .descriptions()
            .into_iter()
            .map(|level| json::plain_text(level).into_owned())
            .collect()
    };
    let exact = question
        .class_index(text.trim())
        .or_else(|| question.class_index(whole.as_ref()?));
    exact
        .or_else(|| only(question.classes().map(Into::into).collect()))
        .or_else(|| only(levels()).filter(|_| question.kind() == QuestionType::Score))
}

pub fn yes_or_no(value: &Value) -> Option<bool> {
    match json::plain_text(value).trim().to_lowercase().as_str() {
        "true" | "yes" | "y" | "1" | "1.0" => Some(true),
        "false" | "no" | "n" | "0" | "0.0" => Some(false),
        _ => None,
    }
}

/// Refuses labels that are not options: a fit must not quietly learn from fewer rows than it was given.
pub fn require_known(examples: &[Example], spec: &Spec) -> Result<()> {
    let unknown = examples.iter().flat_map(|example| {
        example.labels.iter().zip(spec.asked()).filter_map(
            |(label, (name, question))| match label {
                Truth::Other(other) => Some(format!(
                    "line {}: `{other}` is not an option of `{name}`; {}",
                    example.line,
                    nearest(other, question.classes())
                )),
                _ => None,
            },
        )
    });
    let unknown: Vec<_> = unknown.take(MAX_REPORTED).collect();
    ensure!(unknown.is_empty(), "{}", unknown.join("\n"));
    Ok(())
}

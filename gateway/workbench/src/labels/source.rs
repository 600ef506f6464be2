//! From a table's rows to examples.

use std::collections::HashSet;
use std::path::Path;

use decigate_rulepacks::email;
use decigate_specs::{Input, Spec, json, nearest};
use jiff::civil::Date;
use serde_json::Value;

use super::dates::Written;
use super::saved::{Key, Progress};
use super::truth::Reader;
use super::{Columns, Example, LabelError, yes_or_no};
use crate::table::{self, Row, Table, column};

/// A table whose columns have their usual names.
pub(crate) struct Source {
    table: Table,
    columns: Columns,
}

/// The rows of a file that have text, each with its state exactly as the file has it.
pub(crate) struct Inbox {
    pub rows: Vec<Example>,
    pub is_mail: bool,
    /// The states are whole e-mails, and the spec takes only their new text.
    wants_new_text: bool,
}

impl Source {
    pub fn open(path: &Path, columns: &Columns) -> Result<Self, LabelError> {
        let mut table = table::read(path, columns.main_text())?;
        columns.apply(&mut table)?;
        Ok(Self {
            table,
            columns: columns.clone(),
        })
    }

    /// A request has no options, and its `subject` means what the API says.
    pub(super) fn of_request(mut table: Table) -> Self {
        table
            .headings
            .retain(|heading| column(heading) != "subject");
        Self {
            table,
            columns: Columns::default(),
        }
    }

    /// For a file whose labels are kept elsewhere. Its own may be a model's answers.
    pub(super) fn without_labels(mut self, spec: &Spec) -> Self {
        let questions = spec.questions.keys().map(|name| column(name));
        for name in questions
            .chain(["label".into()])
            .filter(|name| name != "state" && name != "ref")
        {
            self.table
                .rows
                .iter_mut()
                .for_each(|row| row.set(&name, None));
        }
        self
    }

    pub(super) fn states(self) -> Result<Vec<(Row, Value)>, LabelError> {
        self.require_text()?;
        let mut states = Vec::new();
        for mut row in self.table.rows {
            if let Some(state) = take_state(&mut row)? {
                states.push((row, prepared(state, self.table.is_mail)));
            }
        }
        Ok(states)
    }

    /// Every row, each of which must have text.
    pub(super) fn examples(self, spec: &Spec) -> Result<Vec<Example>, LabelError> {
        self.require_text()?;
        let Inbox {
            mut rows,
            wants_new_text,
            ..
        } = self.inbox(spec)?;
        for row in &mut rows {
            row.state = prepared(row.state.take(), wants_new_text);
        }
        Ok(rows)
    }

    pub fn inbox(self, spec: &Spec) -> Result<Inbox, LabelError> {
        // A question's own column is its label, whatever it is called.
        let is_question = |name: &str| {
            spec.questions
                .keys()
                .any(|question| column(question) == name)
        };
        let has_subject = self.columns.subject.is_some() || !is_question("subject");
        if has_subject {
            self.columns.require_clear_subject(&self.table)?;
        }
        let has_date = self.columns.date.is_some() || !is_question("date");
        let mut dates = if has_date { self.dates()? } else { Vec::new() }.into_iter();

        let mut reader = Reader::new(spec);
        let mut rows = Vec::new();
        for mut row in self.table.rows {
            let date = dates.next().flatten();
            let Some(state) = take_state(&mut row)? else {
                continue;
            };
            let subject = if has_subject {
                text(&row, "subject")?
            } else {
                None
            };
            let synthetic = row.get("synthetic")?.map_or(Some(false), yes_or_no);
            rows.push(Example {
                line: row.line,
                state,
                labels: reader.labels(&row)?,
                // One patient typed in two ways is still one patient.
                subject: subject.map(|subject| subject.to_lowercase()),
                group: group(&row, spec)?,
                synthetic: synthetic.ok_or(LabelError::Synthetic { line: row.line })?,
                date,
                reference: text(&row, "ref")?,
                picked: false,
            });
        }
        reader.finish()?;
        Ok(Inbox {
            rows,
            is_mail: self.table.is_mail,
            wants_new_text: self.table.is_mail && spec.input != Input::Email,
        })
    }

    fn require_text(&self) -> Result<(), LabelError> {
        for row in &self.table.rows {
            if row.get("state")?.is_none() {
                return Err(LabelError::NoText {
                    line: row.line,
                    column: self.columns.main_text().into(),
                });
            }
        }
        Ok(())
    }

    /// One for each row. A date such as 31/01/2024 settles the order for the whole column.
    fn dates(&self) -> Result<Vec<Option<Date>>, LabelError> {
        let column = || self.columns.date.clone().unwrap_or("date".into());
        let mut written = Vec::new();
        for row in &self.table.rows {
            let cell = text(row, "date")?;
            let date = cell.as_deref().and_then(Written::parse);
            // Nobody can mend the header of a message that was received.
            if cell.is_some() && date.is_none() && !self.table.is_mail {
                return Err(LabelError::BadDate {
                    line: row.line,
                    column: column(),
                });
            }
            written.push((row.line, date));
        }
        let proven = || written.iter().find_map(|(_, date)| date.as_ref()?.proves());
        let order = self.columns.date_order.or_else(proven);
        let read = |(line, date): (usize, Option<Written>)| match (
            date.map(|date| date.read(order)),
            order,
        ) {
            (Some(None), None) => Err(LabelError::AmbiguousDate {
                line,
                column: column(),
            }),
            (Some(None), Some(_)) => Err(LabelError::BadDate {
                line,
                column: column(),
            }),
            (date, _) => Ok(date.flatten()),
        };
        written.into_iter().map(read).collect()
    }
}

impl Inbox {
    /// A row with the state that the spec takes. This is slow for mail, so it waits until needed.
    pub fn prepare(&self, row: &Example) -> Example {
        let mut example = row.clone();
        example.state = prepared(example.state, self.wants_new_text);
        example
    }

    /// The rows that have a label in the file, or one that was saved beside it.
    pub fn labelled(&self, spec: &Spec, progress: &Progress) -> Vec<Example> {
        let mut examples = Vec::new();
        let mut used = HashSet::new();
        for row in &self.rows {
            let key = Key::of(&row.state);
            if row.has_label() {
                examples.push(self.prepare(row));
            } else if let Some(saved) = progress.label(key)
                && used.insert(key)
            {
                examples.push(Example {
                    labels: saved.truths(spec),
                    picked: saved.picked,
                    ..self.prepare(row)
                });
            }
        }
        examples.retain(Example::has_label);
        examples
    }
}

fn prepared(state: Value, wants_new_text: bool) -> Value {
    match state {
        Value::String(message) if wants_new_text => email::new_text(&message).into(),
        Value::String(text) if text.trim().len() < text.len() => text.trim().into(),
        other => other,
    }
}

fn take_state(row: &mut Row) -> Result<Option<Value>, LabelError> {
    Ok(match row.take("state")? {
        Some(scalar @ (Value::Number(_) | Value::Bool(_))) => Some(scalar.to_string().into()),
        other => other,
    })
}

fn text(row: &Row, name: &str) -> Result<Option<String>, LabelError> {
    Ok(row
        .get(name)?
        .map(|value| json::plain_text(value).trim().to_owned()))
}

fn group(row: &Row, spec: &Spec) -> Result<Option<String>, LabelError> {
    if spec.groups.is_empty() {
        return Ok(None);
    }
    let Some(group) = text(row, "group")? else {
        return Ok(None);
    };
    match spec
        .groups
        .iter()
        .find(|declared| column(declared) == column(&group))
    {
        Some(declared) => Ok(Some(declared.clone())),
        None => {
            let advice = nearest(&group, spec.groups.iter().map(String::as_str));
            Err(LabelError::UnknownGroup {
                line: row.line,
                group,
                advice,
            })
        }
    }
}

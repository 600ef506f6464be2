//! Which of a file's columns is which.

use std::collections::HashSet;

use decigate_specs::json;
use serde_json::Value;

use super::{DateOrder, LabelError};
use crate::table::{Row, Table, TableError, column, likely_text_column};

/// What the user has said about a file's columns. The default reads each by its usual name.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    /// In place of `state`. Several are joined, one to a line.
    pub text: Vec<String>,
    pub label: Option<String>,
    pub subject: Option<String>,
    pub date: Option<String>,
    /// In place of `ref`.
    pub reference: Option<String>,
    pub ignored: Vec<String>,
    pub date_order: Option<DateOrder>,
}

impl Columns {
    /// The column by which a header is found.
    pub(super) fn main_text(&self) -> &str {
        self.text.last().map_or("state", String::as_str)
    }

    /// Moves each named column to its usual name, and empties those that are to be ignored.
    pub(super) fn apply(&self, table: &mut Table) -> Result<(), LabelError> {
        self.require_text(table)?;
        let find = |name: &String, option| match table.heading(name) {
            Some(_) => Ok(column(name)),
            None => Err(LabelError::NoColumn {
                name: name.clone(),
                option,
            }),
        };
        let mut moves = Vec::new();
        for (usual, option, name) in [
            ("label", "--label-column", &self.label),
            ("subject", "--subject-column", &self.subject),
            ("date", "--date-column", &self.date),
            ("ref", "--ref-column", &self.reference),
        ] {
            if let Some(name) = name {
                moves.push((find(name, option)?, usual));
            }
        }
        let ignored = self
            .ignored
            .iter()
            .map(|name| find(name, "--ignore-column"));
        let ignored = ignored.collect::<Result<Vec<_>, _>>()?;
        let text: Vec<_> = self.text.iter().map(|name| column(name)).collect();

        for row in &mut table.rows {
            let mut moved = Vec::new();
            for (name, usual) in &moves {
                moved.push((*usual, row.get(name)?.cloned()));
            }
            if !text.is_empty() {
                moved.push(("state", take_text(row, &text)?));
            }
            for name in &ignored {
                row.set(name, None);
            }
            for (usual, value) in moved {
                row.set(usual, value);
            }
        }
        Ok(())
    }

    fn require_text(&self, table: &Table) -> Result<(), LabelError> {
        let likely = likely_text_column(table.headings.iter());
        let mut wanted = self
            .text
            .iter()
            .map(String::as_str)
            .chain([self.main_text()]);
        if let Some(missing) = wanted.find(|name| table.heading(name).is_none()) {
            return Err(TableError::NoTextColumn {
                wanted: missing.into(),
                likely,
            }
            .into());
        }
        if self.text.is_empty()
            && let (Some(state), Some(likely)) = (table.heading("state"), likely)
            && holds_statuses(table)
        {
            return Err(LabelError::DoubtfulState {
                state: state.into(),
                likely,
            });
        }
        Ok(())
    }

    /// A helpdesk's `Subject` would merge every "Help please" into one person.
    pub(super) fn require_clear_subject(&self, table: &Table) -> Result<(), LabelError> {
        let (None, Some(heading)) = (&self.subject, table.heading("subject")) else {
            return Ok(());
        };
        let values: Vec<_> = texts(table, "subject").collect();
        let is_coded = |value: &str| value.contains(|c: char| c.is_ascii_digit() || c == '@');
        let is_phrase = |value: &&&str| match value.split_whitespace().count() {
            // A lone word is an id only under our own spelling of the heading.
            1 => heading != "subject" && !is_coded(value),
            2 => !is_coded(value),
            _ => true,
        };
        if 5 * values.iter().filter(is_phrase).count() > values.len() {
            return Err(LabelError::DoubtfulSubject {
                heading: heading.into(),
                text: self.main_text().into(),
            });
        }
        Ok(())
    }
}

fn take_text(row: &mut Row, names: &[String]) -> Result<Option<Value>, TableError> {
    let mut parts = Vec::new();
    for name in names {
        parts.extend(row.take(name)?);
    }
    if parts.len() < 2 {
        return Ok(parts.pop());
    }
    let lines: Vec<_> = parts
        .iter()
        .map(|part| json::plain_text(part).trim().to_owned())
        .collect();
    Ok(Some(lines.join("\n").into()))
}

/// A helpdesk's `State` is one of a few short words, such as `open` or `on hold`.
fn holds_statuses(table: &Table) -> bool {
    let mut distinct = HashSet::new();
    let mut count = 0;
    for value in texts(table, "state") {
        if value.split_whitespace().nth(2).is_some() {
            return false;
        }
        distinct.insert(value);
        count += 1;
    }
    count > 0 && 2 * distinct.len() <= count
}

fn texts<'a>(table: &'a Table, name: &'a str) -> impl Iterator<Item = &'a str> {
    table
        .rows
        .iter()
        .filter_map(move |row| row.get(name).ok()??.as_str())
}

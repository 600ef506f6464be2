//! A file as rows with named cells, whatever its format.

use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::TableError;

#[derive(Default)]
pub struct Table {
    /// The columns' names, as the file writes them.
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
    /// Each row's `state` is a whole e-mail.
    pub is_mail: bool,
}

impl Table {
    /// How the file writes a column's name, if it has that column.
    pub fn heading(&self, name: &str) -> Option<&str> {
        let name = column(name);
        self.headings
            .iter()
            .map(String::as_str)
            .find(|heading| column(heading) == name)
    }
}

pub struct Row {
    /// From 1. In a JSON array or in mail, the row's number.
    pub line: usize,
    /// Keys are as [`column`] spells them. Empty cells are left out.
    cells: Map<String, Value>,
    /// Names that stand for more than one cell. That matters only if one of them is read.
    repeated: Vec<String>,
}

impl Row {
    /// `cells` are named as [`column`] spells them.
    pub(super) fn new(line: usize, cells: impl IntoIterator<Item = (String, Value)>) -> Self {
        let mut row = Self {
            line,
            cells: Map::new(),
            repeated: Vec::new(),
        };
        for (name, value) in cells {
            if row.cells.contains_key(&name) {
                row.repeated.push(name);
            } else {
                row.cells.insert(name, value);
            }
        }
        row.cells.retain(|_, value| !is_empty(value));
        row
    }

    /// A cell that is not empty. `name` is in lower case, with `_` between its words.
    pub fn get(&self, name: &str) -> Result<Option<&Value>, TableError> {
        if self.repeated.iter().any(|repeated| repeated == name) {
            return Err(TableError::RepeatedColumn {
                line: self.line,
                name: name.into(),
            });
        }
        Ok(self.cells.get(name))
    }

    pub(crate) fn take(&mut self, name: &str) -> Result<Option<Value>, TableError> {
        self.get(name)?;
        Ok(self.cells.shift_remove(name))
    }

    pub(crate) fn set(&mut self, name: &str, value: Option<Value>) {
        self.repeated.retain(|repeated| repeated != name);
        match value {
            Some(value) => self.cells.insert(name.into(), value),
            None => self.cells.shift_remove(name),
        };
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        _ => false,
    }
}

/// A name, whatever its case, spacing and Unicode form.
pub fn column(name: &str) -> String {
    let is_invisible = |c: &char| {
        matches!(
            c,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
        )
    };
    let plain: String = name.nfkc().filter(|c| !is_invisible(c)).collect();
    let words = plain.split(|c: char| c.is_whitespace() || c == '_' || c == '-');
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_").to_lowercase()
}

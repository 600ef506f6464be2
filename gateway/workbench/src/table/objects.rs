//! JSON Lines, and JSON arrays of objects.

use decigate_specs::json;
use indexmap::IndexMap;
use serde_json::Value;

use super::{Row, Table, TableError, column};

/// `None` if the text does not start as JSON does.
pub(super) fn read(text: &str) -> Option<Result<Table, TableError>> {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !is_aside(line))?;
    match first.as_bytes() {
        [b'{', ..] => Some(from_lines(text)),
        [b'[', ..] => Some(from_array(text)),
        _ => None,
    }
}

/// Rows are numbered from one.
pub fn from_values(values: Vec<Value>) -> Result<Table, TableError> {
    table((1..).zip(values).map(Ok))
}

/// JSON that was pasted from a page keeps its fences and comments. No line of JSON starts so.
fn is_aside(line: &str) -> bool {
    ["```", "#", "//"]
        .iter()
        .any(|mark| line.trim_start().starts_with(mark))
}

fn from_lines(text: &str) -> Result<Table, TableError> {
    let end = if text.contains('\n') { '\n' } else { '\r' };
    let lines = (1..).zip(text.split(end).map(str::trim));
    let filled = lines.filter(|(_, text)| !text.is_empty() && !is_aside(text));
    table(
        filled.map(|(line, text)| match json::parse(text.as_bytes()) {
            Ok(value) => Ok((line, value)),
            Err(cause) => Err(TableError::NotJsonLine { line, cause }),
        }),
    )
}

fn from_array(text: &str) -> Result<Table, TableError> {
    // Asides are blanked and not dropped, so that an error still names the right line.
    let lines = text.split_inclusive('\n');
    let bare: String = lines
        .map(|line| if is_aside(line) { "\n" } else { line })
        .collect();
    from_values(serde_json::from_str(bare.trim_end()).map_err(TableError::NotJsonArray)?)
}

fn table(
    values: impl Iterator<Item = Result<(usize, Value), TableError>>,
) -> Result<Table, TableError> {
    let mut names: IndexMap<String, String> = IndexMap::new();
    let mut rows = Vec::new();
    for value in values {
        let (line, value) = value?;
        let Value::Object(members) = value else {
            return Err(TableError::NotObject { line });
        };
        let mut cells = Vec::new();
        for (key, value) in members {
            let name = names.entry(key).or_insert_with_key(|key| column(key));
            cells.push((name.clone(), value));
        }
        rows.push(Row::new(line, cells));
    }
    Ok(Table {
        headings: names.into_keys().collect(),
        rows,
        is_mail: false,
    })
}

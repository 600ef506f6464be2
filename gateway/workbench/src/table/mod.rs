//! Rows of named values, from JSON, CSV, a workbook or mail.

mod delimited;
mod error;
mod grid;
mod mail;
mod objects;
mod rows;
mod workbook;

use std::path::Path;

use decigate_runtime::files;

pub use error::TableError;
pub use grid::likely_text_column;
pub use objects::from_values;
pub use rows::{Row, Table, column};

const WORKBOOKS: [&str; 5] = ["xlsx", "xlsm", "xlsb", "xls", "ods"];

/// A table's header is the first row that names `text_column`.
pub fn read(path: &Path, text_column: &str) -> Result<Table, TableError> {
    let ending = mail::ending(path);
    let table = if path.is_dir() {
        mail::folder(path)?
    } else if WORKBOOKS.contains(&ending.as_str()) {
        workbook::read(path, text_column)?
    } else {
        let bytes = files::read(path)?;
        if ending == "eml" {
            mail::table([bytes])
        } else if mail::is_mbox(&bytes) {
            mail::mbox(&bytes)
        } else {
            from_text(&bytes, text_column)?
        }
    };
    if table.rows.is_empty() {
        return Err(TableError::NoRows);
    }
    Ok(table)
}

fn from_text(bytes: &[u8], text_column: &str) -> Result<Table, TableError> {
    // A byte order mark overrides the encoding. UTF-16 with none passes as UTF-8 full of NULs.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err(TableError::NotText);
    }
    if text.trim().is_empty() {
        return Err(TableError::NoRows);
    }
    match objects::read(&text) {
        Some(table) => table,
        None => delimited::read(&text, text_column),
    }
}

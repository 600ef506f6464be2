//! Why a file gives no rows.

use decigate_runtime::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum TableError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("it is not UTF-8 text; save it as UTF-8")]
    NotText,
    #[error("it has no rows")]
    NoRows,
    #[error("the folder has no .eml files")]
    NoMail,
    #[error("there is no `{wanted}` column; {}", offer(likely.as_deref()))]
    NoTextColumn {
        wanted: String,
        likely: Option<String>,
    },
    #[error("line {line} has two `{name}` columns; remove one")]
    RepeatedColumn { line: usize, name: String },
    #[error(
        "line {line} has more cells than the header; put quotation marks around text that holds \
         the separator"
    )]
    ExtraCells { line: usize },
    #[error(
        "a quotation mark on line {line} is never closed in its own row, so rows would run \
         together; remove it, or save the file again as CSV"
    )]
    OpenQuote { line: usize },
    #[error("line {line} is not JSON; each line must hold one whole object: {cause}")]
    NotJsonLine {
        line: usize,
        cause: serde_json::Error,
    },
    #[error("it is not a JSON array: {0}")]
    NotJsonArray(serde_json::Error),
    #[error("line {line} is not an object with a `state`")]
    NotObject { line: usize },
    #[error("it is not a workbook that can be read; save it as .xlsx or CSV")]
    NotWorkbook,
    #[error("sheet `{0}` is damaged or too large; delete any stray cell far from the table")]
    DamagedSheet(String),
    #[error("sheets `{first}` and `{second}` both have a `{column}` column; keep one")]
    TwoSheets {
        first: String,
        second: String,
        column: String,
    },
}

fn offer(likely: Option<&str>) -> String {
    match likely {
        Some(name) => format!("if the text is in `{name}`, add `--text-column \"{name}\"`"),
        None => "name the column that holds the text with `--text-column NAME`".into(),
    }
}

//! Rows of named values, from JSON Lines, CSV or a workbook. Every row has a `state`.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use calamine::{Data, Reader, SheetType};
use decigate_specs::json;
use serde_json::{Map, Value};

use decigate_runtime::files;

/// Rows of titles and notes that may stand above a header.
const MAX_PREAMBLE: usize = 50;

pub struct Row {
    pub line: usize,
    /// Keys are as [`column`] spells them. Empty cells are left out.
    pub cells: Map<String, Value>,
}

/// A column's name, whatever its case and spacing.
pub fn column(name: &str) -> String {
    name.split(|c: char| c.is_whitespace() || c == '_' || c == '-')
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("_")
        .to_lowercase()
}

pub fn read(path: &Path) -> Result<Vec<Row>> {
    let ending = path
        .extension()
        .and_then(|ending| ending.to_str())
        .unwrap_or_default()
        .to_lowercase();
    let rows = if ["xlsx", "xlsm", "xls", "ods"].contains(&ending.as_str()) {
        workbook(path)
    } else {
        text(&files::read_text(path)?)
    };
    let rows = rows.with_context(|| path.display().to_string())?;
    ensure!(!rows.is_empty(), "{} has no rows", path.display());
    Ok(rows)
}

fn text(text: &str) -> Result<Vec<Row>> {
    // JSON that was pasted from a page keeps its fences and comments. No line of JSON can start as they do.
    // They are blanked and not dropped, so that an error still names the right line.
    let is_aside = |line: &str| {
        ["```", "#", "//"]
            .iter()
            .any(|mark| line.trim_start().starts_with(mark))
    };
    let bare: String = text
        .split_inclusive('\n')
        .map(|line| if is_aside(line) { "\n" } else { line })
        .collect();
    match bare.trim_start().as_bytes() {
        [b'{', ..] => {
            let lines = bare
                .lines()
                .map(str::trim)
                .zip(1..)
                .filter(|(line, _)| !line.is_empty());
            let parse = |line: &str, number| {
                json::parse(line.as_bytes()).with_context(|| {
                    format!("line {number} is not JSON; each line must hold one whole object")
                })
            };
            lines
                .map(|(line, number)| object(parse(line, number)?, number))
                .collect()
        }
        [b'[', ..] => serde_json::from_str::<Vec<Value>>(bare.trim_end())
            .context("it is not a JSON array")?
            .into_iter()
            .zip(1..)
            .map(|(row, number)| object(row, number))
            .collect(),
        _ => {
            let found = [b',', b';', b'\t', b'|']
                .into_iter()
                .filter_map(|delimiter| Some((header_row(delimited(text, delimiter))?, delimiter)));
            // A header that is `state` alone reads the same with any delimiter; prefer the one that splits it.
            let (_, delimiter) = found
                .rev()
                .max_by_key(|((_, header), _)| header.len())
                .context(NO_HEADER)?;
            ensure!(
                !has_open_quote(text, delimiter),
                "a quotation mark is never closed, so rows would run together; save the file again as CSV"
            );
            grid(delimited(text, delimiter))
        }
    }
}

const NO_HEADER: &str = "no row names a `state` column; the header needs `state` and `label`";

type Cells = (usize, Vec<String>);

fn reader(text: &[u8], delimiter: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text)
}

fn delimited(text: &str, delimiter: u8) -> impl Iterator<Item = Cells> {
    let cells = |record: csv::StringRecord| {
        (
            record
                .position()
                .map_or(0, |position| position.line() as usize),
            record.iter().map(Into::into).collect(),
        )
    };
    reader(text.as_bytes(), delimiter)
        .into_records()
        .flatten()
        .map(cells)
}

/// An open quote swallows a row that is added after the text.
fn has_open_quote(text: &str, delimiter: u8) -> bool {
    reader(format!("{text}\nend").as_bytes(), delimiter)
        .into_records()
        .flatten()
        .last()
        .is_none_or(|last| last != vec!["end"])
}

fn workbook(path: &Path) -> Result<Vec<Row>> {
    let mut book = calamine::open_workbook_auto(path)
        .context("it is not a workbook that can be read; save it as .xlsx or CSV")?;
    let names = book
        .sheets_metadata()
        .iter()
        .filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = names.map(|sheet| sheet.name.clone()).collect();
    let read = |name: String| {
        let cannot = format!(
            "sheet `{name}` is damaged or too large; delete any stray cell far from the table"
        );
        anyhow::Ok((book.worksheet_range(&name).ok().context(cannot)?, name))
    };
    let sheets = names.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    let mut labelled = sheets
        .iter()
        .filter(|(range, _)| header_row(cells(range)).is_some())
        .map(|(range, name)| (name, range));
    match (labelled.next(), labelled.next()) {
        (Some((_, range)), None) => grid(cells(range)),
        (Some((first, _)), Some((second, _))) => {
            bail!("sheets `{first}` and `{second}` both have a `state` column; keep one")
        }
        _ => bail!(NO_HEADER),
    }
}

/// One row at a time, because a stray cell far below the table makes a million empty rows.
fn cells(range: &calamine::Range<Data>) -> impl Iterator<Item = Cells> {
    let first = range.start().map_or(0, |(row, _)| row as usize) + 1;
    (first..).zip(
        range
            .rows()
            .map(|row| row.iter().map(Data::to_string).collect()),
    )
}

fn header_row(rows: impl Iterator<Item = Cells>) -> Option<Cells> {
    rows.take(MAX_PREAMBLE)
        .find(|(_, cells)| cells.iter().any(|cell| column(cell) == "state"))
}

fn grid(mut rows: impl Iterator<Item = Cells>) -> Result<Vec<Row>> {
    let header: Vec<_> = header_row(rows.by_ref())
        .context(NO_HEADER)?
        .1
        .iter()
        .map(|name| column(name))
        .collect();
    let named = header
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    // Files that were joined together repeat their header.
    let is_data = |(_, cells): &Cells| {
        cells.iter().any(|cell| !cell.trim().is_empty())
            && !cells
                .iter()
                .map(|cell| column(cell))
                .eq(header.iter().cloned())
    };
    let row = |(line, cells): Cells| {
        let spilled = cells.iter().skip(named).any(|cell| !cell.trim().is_empty());
        ensure!(
            !spilled,
            "line {line} has more cells than the header; put quotation marks around text that holds the separator"
        );
        let filled = header
            .iter()
            .zip(cells)
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, cell)| (name.clone(), cell.trim().into()));
        object(Value::Object(unique(filled, line)?), line)
    };
    rows.filter(is_data).map(row).collect()
}

pub fn object(value: Value, line: usize) -> Result<Row> {
    let Value::Object(members) = value else {
        bail!("line {line} is not an object with a `state`")
    };
    let mut cells = unique(
        members
            .into_iter()
            .map(|(key, value)| (column(&key), value)),
        line,
    )?;
    cells.retain(|_, value| {
        !value.is_null() && value.as_str().is_none_or(|text| !text.trim().is_empty())
    });
    Ok(Row { line, cells })
}

fn unique(cells: impl Iterator<Item = (String, Value)>, line: usize) -> Result<Map<String, Value>> {
    let mut map = Map::new();
    for (name, value) in cells {
        ensure!(
            map.insert(name.clone(), value).is_none(),
            "line {line} has two `{name}` columns; remove one"
        );
    }
    Ok(map)
}

//! CSV and its kin. A stray quotation mark must never run rows together.

use std::collections::HashMap;

use super::grid::{self, Cells, MAX_PREAMBLE};
use super::{Table, TableError};

const DELIMITERS: [u8; 4] = *b",;\t|";

/// One row, with the text that it was read from.
struct Record<'a> {
    row: Cells,
    source: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    Sound,
    /// Text follows the mark that closes a cell.
    Loose,
    Unclosed,
}

pub(super) fn read(text: &str, text_column: &str) -> Result<Table, TableError> {
    let (header, delimiter) = find_header(text, text_column)?;
    let body =
        |quoting| records(text, delimiter, quoting).filter(|record| record.row.line > header.line);
    let quoted: Vec<_> = body(true).collect();
    let width = header.cells.len();
    let runaway = quoted
        .iter()
        .find(|record| runs_on(record, &quoted, delimiter, width));

    // Many programs write tab-separated text with no quoting at all.
    let is_unsound = |record: &Record| quoting(record.source, delimiter) != Quoting::Sound;
    if delimiter == b'\t' && (runaway.is_some() || quoted.iter().any(is_unsound)) {
        let literal: Vec<_> = body(false).map(|record| record.row).collect();
        if literal
            .iter()
            .all(|row| row.is_blank() || row.cells.len() == width)
        {
            return grid::table(&header, literal.into_iter());
        }
    }
    if let Some(record) = runaway {
        return Err(TableError::OpenQuote {
            line: record.row.line,
        });
    }
    grid::table(&header, quoted.into_iter().map(|record| record.row))
}

/// A header of one name reads the same with any delimiter, so the one that splits it most wins.
fn find_header(text: &str, text_column: &str) -> Result<(Cells, u8), TableError> {
    let mut best: Option<(Cells, u8)> = None;
    let mut passed = Vec::new();
    for delimiter in DELIMITERS {
        for Record { row, .. } in records(text, delimiter, true).take(MAX_PREAMBLE) {
            if !row.names(text_column) {
                passed.push(row);
                continue;
            }
            if best
                .as_ref()
                .is_none_or(|(header, _)| row.cells.len() > header.cells.len())
            {
                best = Some((row, delimiter));
            }
            break;
        }
    }
    passed.sort_by_key(|row| (row.line, std::cmp::Reverse(row.cells.len())));
    best.ok_or_else(|| grid::no_header(&passed, text_column))
}

fn records(text: &str, delimiter: u8, quoting: bool) -> impl Iterator<Item = Record<'_>> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .quoting(quoting);
    let mut reader = builder.from_reader(text.as_bytes());
    let mut record = csv::StringRecord::new();
    // The reader's own count of lines is thrown off by blank ones and by CRLF.
    let mut line = 1;
    let mut counted = 0;
    std::iter::from_fn(move || {
        let from = reader.position().byte() as usize;
        if !reader.read_record(&mut record).ok()? {
            return None;
        }
        let to = reader.position().byte() as usize;
        let source = text.get(from..to)?.trim_start_matches(['\r', '\n']);
        let start = to - source.len();
        line += line_breaks(text.get(counted..start)?);
        counted = start;
        let cells = record.iter().map(Into::into).collect();
        Some(Record {
            row: Cells { line, cells },
            source: source.trim_end_matches(['\r', '\n']),
        })
    })
}

fn line_breaks(text: &str) -> usize {
    text.matches(['\r', '\n']).count() - text.matches("\r\n").count()
}

fn quoting(source: &str, delimiter: u8) -> Quoting {
    if !source.contains('"') {
        return Quoting::Sound;
    }
    let mut found = Quoting::Sound;
    let mut bytes = source.bytes().peekable();
    while let Some(first) = bytes.peek() {
        let is_quoted = *first == b'"';
        if is_quoted {
            bytes.next();
            // A doubled mark stands for one, and closes nothing.
            loop {
                if !bytes.any(|byte| byte == b'"') {
                    return Quoting::Unclosed;
                }
                if bytes.next_if_eq(&b'"').is_none() {
                    break;
                }
            }
        }
        for byte in bytes.by_ref().take_while(|&byte| byte != delimiter) {
            if is_quoted && byte != b' ' {
                found = Quoting::Loose;
            }
        }
    }
    found
}

/// Whether a record has swallowed the rows after it.
fn runs_on(record: &Record, all: &[Record], delimiter: u8, width: usize) -> bool {
    let spans_lines = record.source.contains(['\r', '\n']);
    match quoting(record.source, delimiter) {
        Quoting::Unclosed => true,
        Quoting::Loose => spans_lines,
        Quoting::Sound => spans_lines && holds_rows(record, all, delimiter, width),
    }
}

/// A later cell that ends in a mark, such as `13"`, closes a stray one neatly. What gives it away
/// is that each line in between is a row by itself.
fn holds_rows(record: &Record, all: &[Record], delimiter: u8, width: usize) -> bool {
    let lines = record
        .source
        .split(['\r', '\n'])
        .filter(|line| !line.trim().is_empty());
    let lines: Vec<Vec<_>> = lines
        .map(|line| line.split(char::from(delimiter)).collect())
        .collect();
    if width < 2 || lines.iter().any(|cells| cells.len() != width) {
        return false;
    }
    // Prose holds commas, so there the lines must also have a column of labels or the like.
    delimiter == b'\t' || (0..width).any(|column| is_familiar(column, &lines, all))
}

/// Whether most lines have, in this column, a value that another line or row has there.
fn is_familiar(column: usize, lines: &[Vec<&str>], all: &[Record]) -> bool {
    const ROWS_CONSULTED: usize = 1000;
    let own = || lines.iter().filter_map(|cells| cells.get(column).copied());
    let others = all
        .iter()
        .take(ROWS_CONSULTED)
        .filter_map(|record| record.row.cells.get(column));
    let mut counts: HashMap<&str, usize> = HashMap::new();
    for value in own().chain(others.map(String::as_str)) {
        *counts.entry(value).or_default() += 1;
    }
    let recurs = |value: &&str| !value.trim().is_empty() && counts.get(value) > Some(&1);
    2 * own().filter(recurs).count() > lines.len()
}

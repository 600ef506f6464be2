//! A header and the rows under it, from CSV or a sheet.

use super::{Row, Table, TableError, column};

/// Rows of titles and notes that may stand above a header.
pub(super) const MAX_PREAMBLE: usize = 50;
/// What exports call their text, the likeliest first.
const TEXT_NAMES: [&str; 12] = [
    "text",
    "body",
    "message",
    "description",
    "content",
    "utterance",
    "sentence",
    "query",
    "question",
    "comment",
    "note",
    "input",
];
/// What a spreadsheet writes where a formula failed.
const FAILED_FORMULAS: [&str; 7] = [
    "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!",
];

pub(super) struct Cells {
    pub line: usize,
    pub cells: Vec<String>,
}

impl Cells {
    pub fn names(&self, wanted: &str) -> bool {
        let wanted = column(wanted);
        self.cells.iter().any(|cell| column(cell) == wanted)
    }

    pub fn is_blank(&self) -> bool {
        self.cells.iter().all(|cell| cell.trim().is_empty())
    }
}

/// The heading that most likely stands over the text, such as `Body` or `Ticket description`.
pub fn likely_text_column<'a>(headings: impl Iterator<Item = &'a String>) -> Option<String> {
    let rank = |heading: &str| {
        let name = column(heading);
        let words: Vec<_> = name.split('_').collect();
        let place = TEXT_NAMES
            .iter()
            .position(|known| words.last() == Some(known))?;
        // Anything longer may be a row's own text, which no message quotes.
        (words.len() <= 2).then_some((words.len(), place))
    };
    let ranked = headings.filter_map(|heading| Some((rank(heading)?, heading)));
    ranked.min().map(|(_, heading)| heading.trim().to_owned())
}

pub(super) fn no_header(first_rows: &[Cells], text_column: &str) -> TableError {
    let likely = first_rows
        .iter()
        .find_map(|row| likely_text_column(row.cells.iter()));
    TableError::NoTextColumn {
        wanted: text_column.into(),
        likely,
    }
}

pub(super) fn table(
    header: &Cells,
    body: impl Iterator<Item = Cells>,
) -> Result<Table, TableError> {
    let names: Vec<_> = header.cells.iter().map(|heading| column(heading)).collect();
    let named = names
        .iter()
        .rposition(|name| !name.is_empty())
        .map_or(0, |last| last + 1);
    let mut rows = Vec::new();
    for row in body {
        if row.is_blank() || repeats(header, &row) {
            continue;
        }
        let Cells { line, cells } = row;
        // A column may have no name, but then the header has a cell for it.
        let has_unnamed = cells.iter().skip(named).any(|cell| !cell.trim().is_empty());
        if has_unnamed && cells.len() > names.len() {
            return Err(TableError::ExtraCells { line });
        }
        let mut filled = Vec::new();
        for (name, mut cell) in names.iter().zip(cells) {
            if FAILED_FORMULAS.contains(&cell.trim()) {
                cell.clear();
            }
            if !name.is_empty() {
                filled.push((name.clone(), cell.into()));
            }
        }
        rows.push(Row::new(line, filled));
    }
    let headings = header
        .cells
        .iter()
        .map(|heading| heading.trim().to_owned())
        .collect();
    Ok(Table {
        headings,
        rows,
        is_mail: false,
    })
}

/// Files that were joined together repeat their header.
fn repeats(header: &Cells, row: &Cells) -> bool {
    // The lengths spare a long text from being normalised.
    let is_same = |(heading, cell): (&String, &String)| {
        cell.trim().len() <= 2 * heading.len() && column(heading) == column(cell)
    };
    header.cells.len() == row.cells.len() && header.cells.iter().zip(&row.cells).all(is_same)
}

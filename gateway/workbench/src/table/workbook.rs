//! The one sheet of a workbook that has the text column.

use std::path::Path;

use calamine::{Data, Range, Reader, SheetType};

use super::grid::{self, Cells, MAX_PREAMBLE};
use super::{Table, TableError};

pub(super) fn read(path: &Path, text_column: &str) -> Result<Table, TableError> {
    let mut book = calamine::open_workbook_auto(path).map_err(|_| TableError::NotWorkbook)?;
    let mut found: Option<(String, Table)> = None;
    let mut passed = Vec::new();
    for sheet in book.sheets_metadata().to_vec() {
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let Ok(range) = book.worksheet_range(&sheet.name) else {
            return Err(TableError::DamagedSheet(sheet.name));
        };
        let mut rows = rows(&range);
        let Some(header) = rows
            .by_ref()
            .take(MAX_PREAMBLE)
            .find(|row| row.names(text_column))
        else {
            passed.extend(self::rows(&range).take(MAX_PREAMBLE));
            continue;
        };
        if let Some((first, _)) = found {
            return Err(TableError::TwoSheets {
                first,
                second: sheet.name,
                column: text_column.into(),
            });
        }
        found = Some((sheet.name, grid::table(&header, rows)?));
    }
    match found {
        Some((_, table)) => Ok(table),
        None => Err(grid::no_header(&passed, text_column)),
    }
}

/// One row at a time, because a stray cell far below the table makes a million empty rows.
fn rows(range: &Range<Data>) -> impl Iterator<Item = Cells> {
    let first = range.start().map_or(0, |(row, _)| row as usize) + 1;
    (first..).zip(range.rows()).map(|(line, row)| Cells {
        line,
        cells: row.iter().map(shown).collect(),
    })
}

/// A cell as its reader sees it: a date is not its serial number, and a failed formula is nothing.
fn shown(cell: &Data) -> String {
    match cell {
        Data::Error(_) => String::new(),
        Data::DateTime(moment) if moment.is_datetime() => {
            let (year, month, day, hour, minute, second, _) = moment.to_ymd_hms_milli();
            let date = format!("{year:04}-{month:02}-{day:02}");
            let time = format!("{hour:02}:{minute:02}:{second:02}");
            if moment.as_f64() < 1.0 {
                time
            } else if time == "00:00:00" {
                date
            } else {
                format!("{date} {time}")
            }
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use calamine::{CellErrorType, ExcelDateTime, ExcelDateTimeType};

    use super::*;

    #[test]
    fn a_date_is_shown_as_a_date_and_a_failed_formula_as_nothing() {
        let at = |serial, is_1904| {
            shown(&Data::DateTime(ExcelDateTime::new(
                serial,
                ExcelDateTimeType::DateTime,
                is_1904,
            )))
        };
        assert_eq!(at(45353.0, false), "2024-03-02");
        assert_eq!(at(43891.0, true), "2024-03-02");
        assert_eq!(at(45353.75, false), "2024-03-02 18:00:00");
        assert_eq!(at(0.5, false), "12:00:00");
        assert_eq!(shown(&Data::Error(CellErrorType::NA)), "");
        assert_eq!(shown(&Data::Float(45353.0)), "45353");
    }
}

//! The report for a terminal.

use std::fmt;

use crate::report::Report;
use crate::sections::{Cell, Section, grouped};

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.coverage()))?;
        for omission in self.omissions() {
            write!(f, "\n{}", printable(&omission))?;
        }
        if self.records == 0 {
            return Ok(());
        }
        let parts = self
            .decisions
            .parts()
            .map(|(name, count)| format!("{} {name}", grouped(count)));
        write!(
            f,
            "\nDecisions: {} ({})",
            grouped(self.decisions.total()),
            parts.join(", ")
        )?;
        if self.cleared_replies > 0 {
            write!(
                f,
                "\nGuarded replies cleared: {}",
                grouped(self.cleared_replies)
            )?;
        }
        self.sections()
            .iter()
            .chain(&self.exceptions())
            .try_for_each(|section| write!(f, "\n\n{section}"))
    }
}

impl fmt::Display for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return write!(f, "{}: none", self.title);
        }
        let cell = |cell: &Cell| match cell {
            Cell::Text(text) | Cell::Code(text) => printable(text),
            Cell::Count(count) => grouped(*count),
            Cell::Bar(..) => String::new(),
        };
        let mut rows = vec![
            self.headings
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
        ];
        rows.extend(self.rows.iter().map(|row| row.iter().map(cell).collect()));
        let width = |column| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|c: &String| c.chars().count())
                .max()
        };
        let widths: Vec<_> = (0..self.headings.len()).filter_map(width).collect();
        write!(f, "{}", self.title)?;
        for row in &rows {
            let padded = row
                .iter()
                .zip(&widths)
                .enumerate()
                .map(|(column, (cell, width))| {
                    if self.is_numeric(column) {
                        format!("  {cell:>width$}")
                    } else {
                        format!("  {cell:width$}")
                    }
                });
            write!(f, "\n{}", padded.collect::<String>().trim_end())?;
        }
        if self.more > 0 {
            write!(f, "\n  and {} older", grouped(self.more))?;
        }
        Ok(())
    }
}

/// An export comes from someone else's machine, and must not drive the reader's terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

//! Reports as a person reads them in a terminal.

use std::fmt::{Display, Formatter, Result};

use super::tables::{self, Table};
use super::{Report, RowCounts, percent, setting};
use crate::calibration::{ActError, Figures, Rate};

pub(super) const HELD_OUT: &str =
    "Each row below was scored by a head and thresholds made without it. A subject counts once.";

impl Display for Rate {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let Some(share) = self.share else {
            return f.pad("     -");
        };
        let share = percent(share);
        let low = self.low * 100.0;
        let high = percent(self.high);
        f.pad(&format!(
            "{share:>6} ({low:.1} to {high}), {} of {}",
            self.count, self.of
        ))
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let lines = || std::iter::once(&self.head).chain(&self.rows);
        let width = |column: usize| {
            let cells = lines().filter_map(|line| line.get(column));
            cells.map(|cell| cell.chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..self.head.len()).map(width).collect();
        for line in lines() {
            let mut cells = Vec::new();
            for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
                if self.words.contains(&column) {
                    cells.push(format!("{cell:width$}"));
                } else {
                    cells.push(format!("{cell:>width$}"));
                }
            }
            writeln!(f, "{}", cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", tables::classes(self))?;
        for (name, value) in tables::totals(self) {
            write!(f, "\n{name:19}{value}")?;
        }
        Ok(())
    }
}

impl Display for RowCounts {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "Labelled rows: {}.", self.given)?;
        let synthetic = if self.synthetic_counted {
            "Synthetic rows counted as evidence, so these figures say nothing about real traffic"
        } else {
            "Synthetic rows, which train the head but count toward no floor"
        };
        let notes = [
            ("Duplicates dropped", self.duplicates),
            (
                "Duplicates whose labels disagree (the first was kept)",
                self.conflicts,
            ),
            (
                "Rows with no group, which count toward no floor",
                self.ungrouped,
            ),
            (synthetic, self.synthetic),
            (
                "Rows not drawn at random, which only train the head",
                self.picked,
            ),
            (
                "Rows that a safeguard holds, which count as not automated",
                self.held,
            ),
        ];
        for (note, count) in notes {
            if count > 0 {
                write!(f, "\n{note}: {count}.")?;
            }
        }
        Ok(())
    }
}

impl Display for ActError {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let cut = setting(self.confidence);
        let limit = setting(self.limit);
        let bound = percent(self.upper_bound);
        if self.proven {
            writeln!(
                f,
                "Ready to act, on answers with a probability of at least {cut}."
            )?;
            return write!(
                f,
                "The 95% upper bound on error among Acts is {bound}, within max_act_error \
                 ({limit})."
            );
        }
        writeln!(
            f,
            "Cannot act yet: the labels do not show that error among Acts is within max_act_error \
             ({limit})."
        )?;
        let acts = self.acts;
        let wrong = self.wrong;
        writeln!(
            f,
            "At a probability of at least {cut}, {acts} rows would be Acts and {wrong} wrong: a \
             95% upper bound of {bound}."
        )?;
        match self.more_acts {
            Some(more) if acts > 0 => {
                write!(
                    f,
                    "Add labels. At this error rate, about {more} more such rows would show it."
                )
            }
            _ => write!(
                f,
                "Check the labels, add more, merge options that overlap, or try a stronger backend."
            ),
        }
    }
}

impl Report {
    /// Whether the question can act, and why.
    pub(super) fn verdict(&self) -> String {
        if !self.has_act_options {
            "This question has nothing in `act`, so it never acts.".into()
        } else if self
            .figures
            .classes
            .iter()
            .all(|class| class.recall.of == 0)
        {
            "Cannot act yet: there are too few labels. Add them and fit again.".into()
        } else {
            self.act_error.to_string()
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{}", self.rows)?;
        if let Some(dating) = &self.dating {
            writeln!(f, "{dating}")?;
        }
        writeln!(f, "\n{HELD_OUT}\n\n{}\n", self.figures)?;
        let sections = [tables::promises(self), tables::confusion(self)]
            .into_iter()
            .flatten()
            .chain(tables::curves(self))
            .chain(tables::findings(self));
        for table in sections {
            writeln!(f, "{}\n{table}", table.caption)?;
        }
        if self.shortfalls().next().is_none() {
            writeln!(f, "Every class has enough labels for its floor.")?;
        }
        write!(f, "{}", self.verdict())?;
        for (step, number) in self.next_steps().iter().zip(1..) {
            if number == 1 {
                write!(f, "\n\nWhat to do next:")?;
            }
            write!(f, "\n{number}. {}", step.replace('\n', "\n     "))?;
        }
        Ok(())
    }
}

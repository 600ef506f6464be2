//! Reports as a person reads them in a terminal.

use std::fmt::{Display, Formatter, Result};

use super::{ActError, Figures, Rate, Report, RowCounts};

/// A share as a percentage with one decimal.
pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A share that someone chose, with all of its digits.
pub(super) fn setting(share: f64) -> String {
    format!("{}%", (share * 1e8).round() / 1e6)
}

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

impl Display for Figures {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let name = self
            .classes
            .iter()
            .map(|class| class.class.chars().count())
            .fold("class".len(), usize::max);
        let heading = "recall (95% interval)";
        let recall = self
            .classes
            .iter()
            .map(|class| class.recall.to_string().len())
            .fold(heading.len(), usize::max);
        writeln!(
            f,
            "{:name$}  {:>6}  {:>6}  {heading:recall$}  {:>6}  {:>6}",
            "class", "rows", "floor", "acts", "wrong"
        )?;
        for row in &self.classes {
            write!(
                f,
                "{:name$}  {:>6}  {:>6}  ",
                row.class,
                row.rows,
                setting(row.floor)
            )?;
            writeln!(
                f,
                "{:recall$}  {:>6}  {:>6}",
                row.recall, row.acts, row.wrong_acts
            )?;
        }
        writeln!(
            f,
            "\nOutcomes           {} act, {} review, {} escalate",
            self.automation.count, self.reviews, self.escalations
        )?;
        writeln!(f, "Automation rate    {}", self.automation)?;
        writeln!(f, "Error among Acts   {}", self.error_among_acts)?;
        writeln!(f, "Top answer right   {}", self.accuracy)?;
        write!(
            f,
            "Calibration error  {:>6}",
            self.calibration_error.map_or("-".into(), percent)
        )
    }
}

impl Display for RowCounts {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "Labelled rows: {}.", self.given)?;
        let synthetic = match self.synthetic_counted {
            true => {
                "Synthetic rows counted as evidence, so these figures say nothing about real traffic"
            }
            false => "Synthetic rows, which train the head but count toward no floor",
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
        ];
        notes
            .iter()
            .filter(|(_, count)| *count > 0)
            .try_for_each(|(note, count)| write!(f, "\n{note}: {count}."))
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
                "The 95% upper bound on error among Acts is {bound}, within max_act_error ({limit})."
            );
        }
        writeln!(
            f,
            "Cannot act yet: the labels do not show that error among Acts is within max_act_error ({limit})."
        )?;
        let acts = self.acts;
        let wrong = self.wrong;
        writeln!(
            f,
            "At a probability of at least {cut}, {acts} rows would be Acts and {wrong} wrong: a 95% upper bound of {bound}."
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

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        writeln!(f, "{}\n", self.rows)?;
        writeln!(
            f,
            "Each row below was scored by a head and thresholds made without it. A subject counts once.\n"
        )?;
        writeln!(f, "{}\n", self.figures)?;
        writeln!(
            f,
            "Recall is how often the calibrated set holds the label. A floor holds on average over calibration"
        )?;
        writeln!(
            f,
            "sets, so one fit can fall below it for a class. It does not bound wrong Acts; max_act_error does.\n"
        )?;
        let staged = self.labels.iter().any(|count| count.stage > 0);
        match self.shortfalls().next() {
            Some(_) => writeln!(
                f,
                "More labels are needed. Until each class has enough, its question or group is held for review:"
            )?,
            None => writeln!(f, "Every class has enough labels for its floor.")?,
        }
        for count in self.shortfalls() {
            let stage = if staged {
                format!("backend {} of the route, ", count.stage + 1)
            } else {
                String::new()
            };
            let group = count
                .group
                .as_ref()
                .map(|group| format!("group {group}, "))
                .unwrap_or_default();
            writeln!(
                f,
                "  {stage}{group}{}: has {}, needs {} more",
                count.class, count.have, count.more
            )?;
        }
        if !self.has_act_options {
            write!(f, "This question has nothing in `act`, so it never acts.")
        } else if self
            .figures
            .classes
            .iter()
            .all(|class| class.recall.of == 0)
        {
            write!(f, "Cannot act yet: add those labels and fit again.")
        } else {
            write!(f, "{}", self.act_error)
        }
    }
}

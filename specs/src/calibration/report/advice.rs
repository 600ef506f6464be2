//! What to do next, in the order in which it is worth doing.

use super::dating::RECENT_DAYS;
use super::{Point, Report, percent, setting};

/// A change is mentioned if it would automate this much more of the traffic.
const WORTHWHILE: f64 = 0.05;

impl Report {
    /// Plain instructions, the most pressing first. A step may have further lines that list
    /// classes.
    pub fn next_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        steps.extend(self.stale_labels());
        steps.extend(self.missing_labels(
            false,
            "Add labels. Until each of these has enough, its question or group is held for review:",
        ));
        steps.extend(self.doubtful_labels());
        steps.extend(self.more_labels());
        steps.extend(self.missing_labels(
            true,
            "These classes have too few labels, so they are never acted on. Add some to automate \
             them:",
        ));
        steps.extend(self.merge());
        steps.extend(self.other_settings());
        if self.can_act() {
            steps.push("Check it on fresh rows with `decigate eval`, then sign the bundle.".into());
        }
        steps
    }

    fn stale_labels(&self) -> Option<String> {
        let dating = self.dating.as_ref().filter(|dating| dating.is_stale())?;
        Some(format!(
            "The labels are stale: {} of {} are from the last {RECENT_DAYS} days. Fitting them \
             again says nothing about today's traffic, so label a recent sample.",
            dating.recent?, dating.dated
        ))
    }

    fn missing_labels(&self, set_aside: bool, instruction: &str) -> Option<String> {
        let lines: Vec<_> = self
            .shortfalls()
            .filter(|count| count.set_aside == set_aside)
            .map(|count| {
                let name = self.cell_name(count);
                format!("{name}: has {}, needs {} more", count.have, count.more)
            })
            .collect();
        (!lines.is_empty()).then(|| format!("{instruction}\n{}", lines.join("\n")))
    }

    fn doubtful_labels(&self) -> Option<String> {
        let findings = self.findings.as_ref()?;
        let listed = findings.suspects.len() + findings.conflicts.len();
        (listed > 0).then(|| {
            format!(
                "Read the lines in the tables of likely mislabels and duplicates ({listed}). \
                 Correct a label only if it is wrong, and keep the rows that are merely hard."
            )
        })
    }

    fn more_labels(&self) -> Option<String> {
        let point = self.first_gain(&self.curves.as_ref()?.projected)?;
        Some(format!(
            "Label about {} more rows, drawn at random. That should automate about {}.",
            (point.at as usize).saturating_sub(self.figures.rows),
            percent(point.automation)
        ))
    }

    fn merge(&self) -> Option<String> {
        let overlap = self.findings.as_ref()?.overlaps.first()?;
        let [first, second] = overlap.classes.map(|class| self.class_name(class));
        Some(format!(
            "Merge `{first}` and `{second}`, or define them more sharply: {} of their {} rows are \
             taken for the other.",
            overlap.confused, overlap.rows
        ))
    }

    fn other_settings(&self) -> Vec<String> {
        let Some(curves) = &self.curves else {
            return Vec::new();
        };
        let looser = curves
            .by_limit
            .iter()
            .filter(|point| point.at > self.act_error.limit);
        let choices = [
            (
                "more wrong Acts are",
                "`max_act_error`",
                self.first_gain(looser),
            ),
            (
                "a lower recall is",
                "default floor",
                self.first_gain(curves.by_floor.iter().rev()),
            ),
        ];
        let mut steps = Vec::new();
        for (cost, name, point) in choices {
            if let Some(point) = point {
                steps.push(format!(
                    "If {cost} acceptable, a {name} of {} would automate {}.",
                    setting(point.at),
                    percent(point.automation)
                ));
            }
        }
        steps
    }

    fn first_gain<'a>(&self, points: impl IntoIterator<Item = &'a Point>) -> Option<&'a Point> {
        let now = self.figures.automation.share.unwrap_or_default();
        points
            .into_iter()
            .find(|point| point.automation >= now + WORTHWHILE)
    }
}

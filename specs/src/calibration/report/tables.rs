//! The report's tables, which the terminal and the page both show.

use std::cmp::Reverse;

use super::{LabelCount, Point, Report, percent, setting};
use crate::calibration::Figures;

/// With more classes than this, the terminal lists the commonest mistakes in place of the matrix.
const WIDEST_MATRIX: usize = 12;
const MISTAKES_LISTED: usize = 10;

pub(super) struct Table {
    pub caption: &'static str,
    pub head: Vec<String>,
    /// The columns that are aligned left. The others hold numbers.
    pub words: &'static [usize],
    pub rows: Vec<Vec<String>>,
}

impl Table {
    fn new(caption: &'static str, head: &[&str], words: &'static [usize]) -> Self {
        Self {
            caption,
            head: head.iter().map(ToString::to_string).collect(),
            words,
            rows: Vec::new(),
        }
    }

    fn add(&mut self, cells: &[&dyn ToString]) {
        self.rows
            .push(cells.iter().map(|cell| cell.to_string()).collect());
    }

    fn unless_empty(self) -> Option<Self> {
        (!self.rows.is_empty()).then_some(self)
    }
}

impl Report {
    pub(super) fn class_name(&self, class: usize) -> &str {
        self.figures
            .classes
            .get(class)
            .map_or("?", |class| &class.class)
    }

    /// The class, with its group and stage where there are several.
    pub(super) fn cell_name(&self, count: &LabelCount) -> String {
        let mut parts = Vec::new();
        if self.labels.last().is_some_and(|last| last.stage > 0) {
            parts.push(format!(
                "backend {} of the route",
                count.stage.saturating_add(1)
            ));
        }
        if let Some(group) = &count.group {
            parts.push(format!("group {group}"));
        }
        parts.push(count.class.clone());
        parts.join(", ")
    }
}

pub(super) fn classes(figures: &Figures) -> Table {
    let head = [
        "class",
        "rows",
        "floor",
        "recall (95% interval)",
        "acts",
        "wrong",
    ];
    let mut table = Table::new("Each class, on held-out rows:", &head, &[0, 3]);
    for row in &figures.classes {
        let floor = setting(row.floor);
        table.add(&[
            &row.class,
            &row.rows,
            &floor,
            &row.recall,
            &row.acts,
            &row.wrong_acts,
        ]);
    }
    table
}

pub(super) fn totals(figures: &Figures) -> Vec<(&'static str, String)> {
    let outcomes = format!(
        "{} act, {} review, {} escalate",
        figures.automation.count, figures.reviews, figures.escalations
    );
    let calibration_error = figures.calibration_error.map_or("-".into(), percent);
    let mut totals = vec![
        ("Outcomes", outcomes),
        ("Automation rate", figures.automation.to_string()),
        ("Error among Acts", figures.error_among_acts.to_string()),
        ("Top answer right", figures.accuracy.to_string()),
        ("Calibration error", format!("{calibration_error:>6}")),
    ];
    for (name, value) in [
        ("Macro-F1", figures.macro_f1),
        ("Brier score", figures.brier),
        ("Mean set size", figures.mean_set_size),
    ] {
        if let Some(value) = value {
            totals.push((name, format!("{value:>6.3}")));
        }
    }
    totals
}

pub(super) fn promises(report: &Report) -> Option<Table> {
    // Format 1 did not record them.
    report.findings.as_ref()?;
    let caption = "Recall is how often the set holds the label. Each threshold gives at least:";
    let head = [
        "class",
        "labels",
        "on average",
        "with 95% confidence",
        "floor holds",
    ];
    let mut table = Table::new(caption, &head, &[0, 4]);
    for count in &report.labels {
        let holds = match count.promise {
            Some(promise) if promise.assured => "with 95% confidence",
            Some(_) => "on average",
            None if count.set_aside => "no: never acted on",
            None => "no: holds every class",
        };
        let [on_average, with_confidence] = match count.promise {
            Some(promise) => [promise.on_average, promise.with_confidence].map(percent),
            None => ["-", "-"].map(String::from),
        };
        table.add(&[
            &report.cell_name(count),
            &count.have,
            &on_average,
            &with_confidence,
            &holds,
        ]);
    }
    Some(table)
}

/// The matrix, or its commonest mistakes if it is too wide for a terminal.
pub(super) fn confusion(report: &Report) -> Option<Table> {
    if report.figures.classes.len() <= WIDEST_MATRIX {
        return matrix(report);
    }
    let mut mistakes = report.findings.as_ref()?.confusion.clone();
    mistakes.retain(|cell| cell.label != cell.answer);
    mistakes.sort_by_key(|cell| Reverse(cell.rows));
    let mut table = Table::new(
        "The commonest confusions:",
        &["label", "top answer", "rows"],
        &[0, 1],
    );
    for cell in mistakes.iter().take(MISTAKES_LISTED) {
        table.add(&[
            &report.class_name(cell.label),
            &report.class_name(cell.answer),
            &cell.rows,
        ]);
    }
    table.unless_empty()
}

pub(super) fn matrix(report: &Report) -> Option<Table> {
    let findings = report.findings.as_ref()?;
    if findings.confusion.is_empty() {
        return None;
    }
    let classes = report.figures.classes.len();
    let caption = "Confusion matrix, with a row for each label and a column for each top answer:";
    let mut table = Table::new(caption, &["label"], &[0]);
    table
        .head
        .extend((1..=classes).map(|number| number.to_string()));
    for label in 0..classes {
        let mut row = vec![format!("{} {}", label + 1, report.class_name(label))];
        for answer in 0..classes {
            row.push(findings.confused(label, answer).to_string());
        }
        table.rows.push(row);
    }
    Some(table)
}

/// One curve, ready to print or to plot.
pub(super) struct Series<'a> {
    pub caption: &'static str,
    pub axis: &'static str,
    pub measured: &'a [Point],
    pub projected: &'a [Point],
    pub name: fn(f64) -> String,
}

pub(super) fn series(report: &Report) -> Vec<Series<'_>> {
    let Some(curves) = report
        .curves
        .as_ref()
        .filter(|curves| !curves.by_limit.is_empty())
    else {
        return Vec::new();
    };
    vec![
        Series {
            caption: "Automation at other error limits:",
            axis: "max_act_error",
            measured: &curves.by_limit,
            projected: &[],
            name: setting,
        },
        Series {
            caption: "Automation at other default floors:",
            axis: "floor",
            measured: &curves.by_floor,
            projected: &[],
            name: setting,
        },
        Series {
            caption: "Automation with fewer and more labels (~ is projected, with no better head):",
            axis: "labels",
            measured: &curves.by_labels,
            projected: &curves.projected,
            name: |labels| labels.to_string(),
        },
    ]
}

pub(super) fn curves(report: &Report) -> Vec<Table> {
    let mut tables = Vec::new();
    for series in series(report) {
        let mut table = Table::new(series.caption, &[series.axis], &[0]);
        let mut row = vec!["automation".to_owned()];
        for (points, mark) in [(series.measured, ""), (series.projected, "~")] {
            for point in points {
                table.head.push((series.name)(point.at));
                row.push(format!("{mark}{}", percent(point.automation)));
            }
        }
        table.rows.push(row);
        tables.push(table);
    }
    tables
}

pub(super) fn findings(report: &Report) -> Vec<Table> {
    let Some(findings) = &report.findings else {
        return Vec::new();
    };
    let head = ["class", "class", "confused", "of rows"];
    let mut overlaps = Table::new("Classes worth merging:", &head, &[0, 1]);
    for overlap in &findings.overlaps {
        let [first, second] = overlap.classes.map(|class| report.class_name(class));
        overlaps.add(&[&first, &second, &overlap.confused, &overlap.rows]);
    }
    let head = ["line", "labelled", "looks like", "probability"];
    let mut suspects = Table::new("Likely mislabels:", &head, &[1, 2]);
    for suspect in &findings.suspects {
        let label = report.class_name(suspect.label);
        let answer = report.class_name(suspect.answer);
        suspects.add(&[
            &suspect.line,
            &label,
            &answer,
            &percent(suspect.probability),
        ]);
    }
    let head = ["line kept", "line dropped"];
    let mut conflicts = Table::new("Duplicates whose labels disagree:", &head, &[]);
    for [kept, dropped] in &findings.conflicts {
        conflicts.add(&[kept, dropped]);
    }
    [overlaps, suspects, conflicts]
        .into_iter()
        .filter_map(Table::unless_empty)
        .collect()
}

//! How far the labels have got, from a real fit.

use decigate_engine::bundle::Artifact;
use decigate_specs::calibration::Report;
use serde::Serialize;

/// More labels are worth mentioning if they would automate this much more.
const WORTHWHILE: f64 = 0.05;

#[derive(Clone, Default, Serialize)]
pub(super) struct Meter {
    /// The labelled rows that it was measured on.
    pub labels: usize,
    /// Empty until there are enough to fit.
    pub questions: Vec<Reading>,
    /// Why the last fit failed.
    pub problem: Option<String>,
    /// The spec's own backends are out of process, so an embedded model stood in for them.
    pub is_estimate: bool,
}

#[derive(Clone, Serialize)]
pub(super) struct Reading {
    question: String,
    has_act_options: bool,
    can_act: bool,
    automation: f64,
    pub accuracy: Option<f64>,
    /// About how many more random rows it takes to act at all. `None` if there is no telling yet.
    labels_wanted: Option<usize>,
    outlook: Option<Outlook>,
    shortfalls: Vec<Shortfall>,
}

/// What more labels should give.
#[derive(Clone, Serialize)]
struct Outlook {
    labels: usize,
    automation: f64,
}

#[derive(Clone, Serialize)]
struct Shortfall {
    class: String,
    group: Option<String>,
    have: usize,
    more: usize,
}

impl Meter {
    pub fn of(artifact: &Artifact, labels: usize) -> Self {
        let questions = artifact
            .questions
            .iter()
            .map(|(name, question)| Reading::of(name, &question.fitted.report));
        Self {
            labels,
            questions: questions.collect(),
            ..Self::default()
        }
    }
}

impl Reading {
    fn of(question: &str, report: &Report) -> Self {
        let automation = report.figures.automation.share.unwrap_or_default();
        let mut projected = report.curves.iter().flat_map(|curves| &curves.projected);
        let gain = projected.find(|point| point.automation >= automation + WORTHWHILE);
        let shortfalls = report
            .shortfalls()
            .filter(|count| count.stage == 0)
            .map(|count| Shortfall {
                class: count.class.clone(),
                group: count.group.clone(),
                have: count.have,
                more: count.more,
            });
        Self {
            question: question.into(),
            has_act_options: report.has_act_options,
            can_act: report.can_act(),
            automation,
            accuracy: report.figures.accuracy.share,
            labels_wanted: report.labels_wanted(),
            outlook: gain.map(|point| Outlook {
                labels: (point.at as usize).saturating_sub(report.figures.rows),
                automation: point.automation,
            }),
            shortfalls: shortfalls.collect(),
        }
    }
}

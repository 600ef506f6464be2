//! `eval`: a spec's figures on labelled examples, through the pipeline that `serve` runs.

use std::collections::BTreeMap;

use anyhow::Result;
use decigate_engine::Judged;
use decigate_specs::calibration::{Figures, Rate, Tally};
use decigate_specs::{Outcome, Reason, SpecQuestion};
use indexmap::IndexMap;
use serde::Serialize;

use crate::job::Job;
use crate::labels::{Example, Truth};

#[derive(Serialize)]
pub struct Evaluation {
    #[serde(flatten)]
    pub figures: Figures,
    /// Of rows whose label is none of the options, those acted on.
    pub out_of_scope_acts: Rate,
    /// Those labels, since a typing mistake looks the same.
    pub other_labels: BTreeMap<String, usize>,
    pub reasons: BTreeMap<Reason, usize>,
}

/// Judges every example as if the spec were at stage `act`.
pub async fn evaluate(job: &Job<'_>, examples: &[Example]) -> Result<IndexMap<String, Evaluation>> {
    let mut counts = IndexMap::new();
    for (name, question) in &job.spec.questions {
        counts.insert(name, Counts::new(question));
    }
    let count = |example: &Example, results: Vec<Judged>| {
        for judged in &results {
            if let Some((index, _, counts)) = counts.get_full_mut(&judged.name)
                && let Some(truth) = example.labels.get(index)
            {
                counts.add(judged, truth);
            }
        }
    };
    let judge = async |row| job.trial.evaluate(row).await;
    job.for_each_row("Judging examples", examples, judge, count)
        .await?;
    Ok(counts
        .into_iter()
        .map(|(name, counts)| (name.clone(), counts.finish()))
        .collect())
}

/// One question's rows so far.
struct Counts<'a> {
    tally: Tally<'a>,
    out_of_scope_acts: usize,
    other_labels: BTreeMap<String, usize>,
    reasons: BTreeMap<Reason, usize>,
}

impl<'a> Counts<'a> {
    fn new(question: &'a SpecQuestion) -> Self {
        Self {
            tally: Tally::new(question),
            out_of_scope_acts: 0,
            other_labels: BTreeMap::new(),
            reasons: BTreeMap::new(),
        }
    }

    fn add(&mut self, judged: &Judged, truth: &Truth) {
        let outcome = judged.result.outcome;
        match truth {
            Truth::Blank => return,
            Truth::Class(class) => self.tally.add(judged.assessment.as_ref(), outcome, *class),
            Truth::Other(label) => {
                self.out_of_scope_acts += usize::from(outcome == Outcome::Act);
                *self.other_labels.entry(label.clone()).or_default() += 1;
            }
        }
        for &reason in &judged.result.reasons {
            *self.reasons.entry(reason).or_default() += 1;
        }
    }

    fn finish(self) -> Evaluation {
        Evaluation {
            figures: self.tally.figures(),
            out_of_scope_acts: Rate::new(self.out_of_scope_acts, self.other_labels.values().sum()),
            other_labels: self.other_labels,
            reasons: self.reasons,
        }
    }
}

impl std::fmt::Display for Evaluation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.figures.rows > 0 {
            writeln!(f, "{}", self.figures.to_string().trim_end())?;
        }
        if !self.other_labels.is_empty() {
            let labels: Vec<_> = self
                .other_labels
                .keys()
                .take(10)
                .map(|label| format!("{label:?}"))
                .collect();
            writeln!(
                f,
                "Acted on out-of-scope rows: {} (labelled {})",
                self.out_of_scope_acts,
                labels.join(", ")
            )?;
        }
        self.reasons
            .iter()
            .try_for_each(|(reason, count)| writeln!(f, "{count:>7} {reason}: {}", reason.help()))
    }
}

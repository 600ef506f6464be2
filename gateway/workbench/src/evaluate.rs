//! `eval`: a spec's figures on labelled examples, through the pipeline that `serve` runs.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use decigate_engine::Judged;
use decigate_specs::calibration::{Figures, Rate, Tally};
use decigate_specs::{Outcome, Reason, SpecQuestion, counted};
use indexmap::IndexMap;
use serde::Serialize;

use crate::job::{Job, JobError};
use crate::labels::{Example, Truth};

/// Rows that are judged one at a time, to be timed.
const TIMED_ROWS: usize = 41;

#[derive(Serialize)]
pub struct Evaluation {
    #[serde(flatten)]
    pub figures: Figures,
    /// Of rows whose label is none of the options, those acted on.
    pub out_of_scope_acts: Rate,
    /// Those labels, since a typing mistake looks the same.
    pub other_labels: BTreeMap<String, usize>,
    pub reasons: BTreeMap<Reason, usize>,
    pub latency: Latency,
}

/// The time to judge one row with nothing else under way. A decision also waits for its commit.
#[derive(Clone, Copy, Serialize)]
pub struct Latency {
    pub rows: usize,
    pub p50_ms: f64,
    pub p95_ms: f64,
}

/// Judges every example as if the spec were at stage `act`.
pub async fn evaluate(
    job: &Job<'_>,
    examples: &[Example],
) -> Result<IndexMap<String, Evaluation>, JobError> {
    let mut counts = IndexMap::new();
    for (name, question) in &job.spec.questions {
        counts.insert(name, Counts::new(question));
    }
    let mut count = |example: &Example, results: Vec<Judged>| {
        for judged in &results {
            if let Some((index, _, counts)) = counts.get_full_mut(&judged.name)
                && let Some(truth) = example.labels.get(index)
            {
                counts.add(judged, truth);
            }
        }
    };
    let examples: Vec<_> = examples.iter().collect();
    let (timed, rest) = examples.split_at(examples.len().min(TIMED_ROWS));
    let mut times = Vec::new();
    let time = async |example: &Example| {
        let started = Instant::now();
        Ok((
            job.trial.evaluate(job.request(example)).await?,
            started.elapsed(),
        ))
    };
    let take_timed = |example: &Example, (results, took)| {
        times.push(took);
        count(example, results);
    };
    job.for_each_row("Timing examples", timed, 1, time, take_timed)
        .await?;
    let judge = async |example: &Example| job.trial.evaluate(job.request(example)).await;
    job.for_each_row("Judging examples", rest, job.at_once(), judge, count)
        .await?;
    let latency = Latency::of(times);
    Ok(counts
        .into_iter()
        .map(|(name, counts)| (name.clone(), counts.finish(latency)))
        .collect())
}

impl Latency {
    fn of(mut times: Vec<Duration>) -> Self {
        // The first row waits for its models to load.
        if times.len() > 1 {
            times.remove(0);
        }
        times.sort();
        let percentile = |percent: usize| {
            let took = times
                .get(times.len() * percent / 100)
                .copied()
                .unwrap_or_default();
            took.as_micros() as f64 / 1000.0
        };
        Self {
            rows: times.len(),
            p50_ms: percentile(50),
            p95_ms: percentile(95),
        }
    }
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

    fn finish(self, latency: Latency) -> Evaluation {
        Evaluation {
            figures: self.tally.figures(),
            out_of_scope_acts: Rate::new(self.out_of_scope_acts, self.other_labels.values().sum()),
            other_labels: self.other_labels,
            reasons: self.reasons,
            latency,
        }
    }
}

impl std::fmt::Display for Evaluation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.figures.rows > 0 {
            writeln!(f, "{}", self.figures.to_string().trim_end())?;
        }
        let Latency {
            rows,
            p50_ms,
            p95_ms,
        } = self.latency;
        writeln!(
            f,
            "Latency: {p50_ms:.1} ms at the median and {p95_ms:.1} ms at p95, over {}",
            counted(rows, "row")
        )?;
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

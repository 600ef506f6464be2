//! `eval`: a spec's figures on labelled examples, through the pipeline that `serve` runs.

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use decigate_specs::calibration::{Figures, Rate, Tally};
use decigate_specs::{Outcome, Reason, Spec};
use futures::{StreamExt, stream};
use indexmap::IndexMap;
use serde::Serialize;

use super::Progress;
use super::calibrate::{at_once, submission};
use super::labels::{Example, Truth};
use crate::Gateway;
use crate::auth::Principal;
use crate::pipeline::Judgement;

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

impl Gateway {
    /// Judges every example as if the spec were at stage `act`.
    pub async fn evaluate_all(
        &self,
        principal: &Principal,
        spec: &Spec,
        examples: &[Example],
        model: Option<&str>,
        progress: Progress<'_>,
    ) -> Result<IndexMap<String, Evaluation>> {
        let mut counts: Vec<_> = spec
            .questions
            .values()
            .map(|question| (Tally::new(question), 0, BTreeMap::new(), BTreeMap::new()))
            .collect();
        let judging: Vec<_> = examples
            .iter()
            .map(|example| self.evaluate_one(principal, spec, example, model))
            .collect();
        let failed = AtomicBool::new(false);
        let mut judged = stream::iter(judging)
            .take_while(|_| ready(!failed.load(Ordering::Relaxed)))
            .buffered(at_once(spec));
        for (example, done) in examples.iter().zip(1..) {
            let judgement = judged.next().await.context("a row was not judged")?;
            if judgement.is_err() {
                // Rows under way finish, so that each disclosure gets its result.
                failed.store(true, Ordering::Relaxed);
                judged.by_ref().count().await;
            }
            let judgement = judgement?;
            for ((name, truth), (tally, stray_acts, others, reasons)) in
                spec.questions.keys().zip(&example.labels).zip(&mut counts)
            {
                let Some((index, _, result)) = judgement.results.get_full(name) else {
                    continue;
                };
                let assessment = judgement
                    .findings
                    .get(index)
                    .and_then(Option::as_ref)
                    .map(|finding| &finding.assessment);
                match truth {
                    Truth::Blank => continue,
                    Truth::Class(class) => tally.add(assessment, result.outcome, *class),
                    Truth::Other(label) => {
                        *stray_acts += usize::from(result.outcome == Outcome::Act);
                        *others.entry(label.clone()).or_default() += 1;
                    }
                }
                result
                    .reasons
                    .iter()
                    .for_each(|&reason| *reasons.entry(reason).or_default() += 1);
            }
            progress("Judging examples", done, examples.len());
        }
        let evaluations = counts
            .into_iter()
            .map(|(tally, stray_acts, other_labels, reasons)| {
                let out_of_scope_acts = Rate::new(stray_acts, other_labels.values().sum());
                Evaluation {
                    figures: tally.figures(),
                    out_of_scope_acts,
                    other_labels,
                    reasons,
                }
            });
        Ok(spec.questions.keys().cloned().zip(evaluations).collect())
    }

    async fn evaluate_one(
        &self,
        principal: &Principal,
        spec: &Spec,
        example: &Example,
        model: Option<&str>,
    ) -> Result<Judgement> {
        self.evaluate(&submission(principal, spec, example, model))
            .await
            .with_context(|| format!("line {}", example.line))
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

//! `calibrate renew`: new thresholds from sampled labels and recorded scores. No text is needed.

use std::collections::HashSet;
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use decigate_audit::Filter;
use decigate_audit::record::{Event, Label, Record};
use decigate_specs::calibration::{self, Observed};
use decigate_specs::{Reason, Spec};
use indexmap::IndexMap;

use super::calibrate::{Candidate, options};
use crate::Gateway;
use crate::bundle::{Artifact, Calibrated};

impl Gateway {
    /// Uses the labels of decisions that this very calibration scored, so none is older than it is.
    pub async fn renew(
        &self,
        spec: &Spec,
        artifact: &Artifact,
        tenant: Option<&str>,
    ) -> Result<Candidate> {
        let mut store = self.log.reader().await?;
        let mut labels = Vec::new();
        let mut seen = HashSet::new();
        let filter = Filter {
            spec: Some(spec.id.clone()),
            sampled: true,
            ..Filter::of_kind("label")
        };
        for chain in store
            .chains()
            .await?
            .into_iter()
            .filter(|chain| tenant.is_none_or(|tenant| tenant == chain))
        {
            let keep = |record: Record| {
                if let Event::Label(label) = record.event
                    && label.result.calibration.as_ref() == Some(&artifact.id)
                {
                    labels.push(*label);
                }
                ControlFlow::Continue(())
            };
            store.visit(&chain, &filter, keep).await?;
        }
        // Several labels on one text or one subject are one piece of evidence.
        let mut independent = Vec::new();
        for label in labels {
            let Some(record) = store.record(&label.decision).await? else {
                continue;
            };
            let keys = record
                .event
                .context()
                .into_iter()
                .flat_map(|context| [&context.input, &context.subject])
                .flatten();
            let fresh: Vec<_> = keys
                .map(|key| seen.insert((key.clone(), label.result.question.clone())))
                .collect();
            independent.extend((!fresh.contains(&false)).then_some(label));
        }
        let labels = independent;
        ensure!(
            !labels.is_empty(),
            "there are no sampled labels for this calibration; set the spec's `sample_rate` and label what it flags, or run `decigate calibrate fit`"
        );
        let options = options(spec, self.snapshot().signed.trust.root().demo);
        let mut questions = IndexMap::new();
        for (name, Calibrated { route, fitted }) in &artifact.questions {
            let observed = |label: &Label| {
                Some(Observed {
                    stage: route
                        .iter()
                        .position(|stage| label.result.backend.as_ref() == Some(&stage.backend))?,
                    probabilities: label.result.probabilities.clone(),
                    class: label.class,
                    group: label.group.clone(),
                    novel: label.result.reasons.contains(&Reason::NovelInput),
                })
            };
            let observed: Vec<_> = labels
                .iter()
                .filter(|label| label.result.question.as_ref() == Some(name))
                .filter_map(observed)
                .collect();
            let question = spec
                .questions
                .get(name)
                .context("the spec has changed; run `decigate calibrate fit`")?;
            let fitted = calibration::renew(fitted, question, &observed, &options)
                .with_context(|| format!("cannot renew `{name}`"))?;
            questions.insert(
                name.clone(),
                Calibrated {
                    route: route.clone(),
                    fitted,
                },
            );
        }
        Ok(Candidate {
            artifact: Artifact::new(spec, artifact.path.clone(), questions, self.now()),
            notes: Vec::new(),
        })
    }
}

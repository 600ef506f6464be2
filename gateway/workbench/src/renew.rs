//! `calibrate renew`: new thresholds from sampled labels and recorded scores. No text is needed.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use decigate_chain::record::{Event, Label};
use decigate_engine::bundle::{Artifact, Calibrated, RouteStage};
use decigate_runtime::Gateway;
use decigate_specs::calibration::{self, Observed};
use decigate_specs::{Reason, Spec};
use decigate_store::{Filter, Store};
use indexmap::IndexMap;

use crate::fit::Candidate;
use crate::job::fit_options;

/// What holds an answer whatever its thresholds are.
const HELD_BY_READING: [Reason; 4] = [
    Reason::UnaccountedText,
    Reason::Unreadable,
    Reason::CrisisScreen,
    Reason::WindowUnknown,
];

/// Uses the labels of decisions that this very calibration scored, so none is older than it is.
pub async fn renew(
    gateway: &Gateway,
    spec: &Spec,
    artifact: &Artifact,
    tenant: Option<&str>,
) -> Result<Candidate> {
    let mut store = gateway.deployment.store().await?;
    let labels = sampled_labels(&mut store, artifact, tenant).await?;
    let labels = independent(&mut store, labels).await?;
    ensure!(
        !labels.is_empty(),
        "there are no sampled labels for this calibration; set the spec's `sample_rate` and label \
         what it flags, or run `decigate calibrate fit`"
    );
    let options = fit_options(spec, &gateway.snapshot(), gateway.now());
    let mut questions = IndexMap::new();
    for (name, Calibrated { route, fitted }) in &artifact.questions {
        let own = labels
            .iter()
            .filter(|label| label.result.question.as_ref() == Some(name));
        let observed: Vec<_> = own.filter_map(|label| observed(label, route)).collect();
        let question = spec
            .questions
            .get(name)
            .context("the spec has changed; run `decigate calibrate fit`")?;
        let fitted = calibration::renew(fitted, question, &observed, &options);
        let fitted = fitted.with_context(|| format!("cannot renew `{name}`"))?;
        questions.insert(
            name.clone(),
            Calibrated {
                route: route.clone(),
                fitted,
            },
        );
    }
    let artifact = Artifact::new(
        spec,
        artifact.path.clone(),
        questions,
        artifact.languages().clone(),
        gateway.now(),
    );
    Ok(Candidate {
        artifact,
        notes: Vec::new(),
    })
}

async fn sampled_labels(
    store: &mut Store,
    artifact: &Artifact,
    tenant: Option<&str>,
) -> Result<Vec<Label>> {
    let filter = Filter {
        spec: Some(artifact.spec.clone()),
        sampled: true,
        ..Filter::of_kind("label")
    };
    let mut labels = Vec::new();
    for chain in store.chains().await? {
        if tenant.is_some_and(|tenant| tenant != chain) {
            continue;
        }
        for record in store.find(&chain, &filter, usize::MAX).await? {
            if let Event::Label(label) = record.event
                && label.result.calibration.as_ref() == Some(&artifact.id)
            {
                labels.push(*label);
            }
        }
    }
    Ok(labels)
}

/// Several labels on one text or one subject are one piece of evidence.
async fn independent(store: &mut Store, labels: Vec<Label>) -> Result<Vec<Label>> {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for label in labels {
        let Some(record) = store.record(&label.decision).await? else {
            continue;
        };
        let Some(context) = record.event.context() else {
            continue;
        };
        let mut is_new = true;
        for digest in [&context.input, &context.subject].into_iter().flatten() {
            is_new &= seen.insert((digest.clone(), label.result.question.clone()));
        }
        if is_new {
            kept.push(label);
        }
    }
    Ok(kept)
}

fn observed(label: &Label, route: &[RouteStage]) -> Option<Observed> {
    let backend = label.result.backend.as_ref()?;
    Some(Observed {
        stage: route.iter().position(|stage| stage.backend == *backend)?,
        probabilities: label.result.probabilities.clone(),
        class: label.class,
        group: label.group.clone(),
        held: label
            .result
            .reasons
            .iter()
            .any(|reason| HELD_BY_READING.contains(reason)),
        novel: label.result.reasons.contains(&Reason::NovelInput),
    })
}

//! `calibrate fit`: from labelled examples to a calibration file.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use decigate_policies::{Backend, Route};
use decigate_specs::calibration::{self, FitOptions, Row, fingerprint};
use decigate_specs::{Spec, SpecQuestion, json};
use futures::{StreamExt, stream};
use indexmap::IndexMap;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Progress;
use super::labels::{Example, Truth, require_known};
use crate::auth::Principal;
use crate::bundle::{Artifact, Calibrated, RouteStage};
use crate::pipeline::{Submission, Visit};
use crate::{Deployment, Gateway, files};

/// Rows under way at once. One long document fills the model's threads, and more would only miss their deadlines.
pub(super) fn at_once(spec: &Spec) -> usize {
    if spec.long_documents { 2 } else { 16 }
}

/// A calibration that nobody has signed, and what its author should know about it.
pub struct Candidate {
    pub artifact: Artifact,
    pub notes: Vec<String>,
}

/// Who asked for a fit, and how they follow it and end it.
pub(crate) struct Job<'a> {
    pub surface: &'static str,
    pub progress: Progress<'a>,
    pub stop: CancellationToken,
}

impl Gateway {
    /// Fits a spec's plan, or else the backend or alias named in `model`.
    pub async fn fit(
        &self,
        principal: &Principal,
        spec: &Spec,
        examples: &[Example],
        model: Option<&str>,
        progress: Progress<'_>,
    ) -> Result<Candidate> {
        let job = Job {
            surface: "cli",
            progress,
            stop: CancellationToken::new(),
        };
        self.fit_job(principal, spec, examples, model, job).await
    }

    pub(crate) async fn fit_job(
        &self,
        principal: &Principal,
        spec: &Spec,
        examples: &[Example],
        model: Option<&str>,
        job: Job<'_>,
    ) -> Result<Candidate> {
        let progress = job.progress;
        let job = Job {
            stop: job.stop.child_token(),
            ..job
        };
        require_known(examples, spec)?;
        let book = &principal.snapshot.rules.book;
        // A fitted head beats an encoder that has seen no labels, so the default plan is fitted on MiniLM.
        let plan = match model.or(spec.backends.is_empty().then_some("minilm")) {
            Some(model) => book.resolve(model).with_context(|| {
                format!("there is no backend `{model}`; see `decigate backends list`")
            })?,
            None => book.plan(spec),
        };
        let gathering: Vec<_> = examples
            .iter()
            .map(|example| self.gather_one(principal, spec, example, &plan, &job))
            .collect();
        let mut done = 0;
        let gathered = stream::iter(gathering)
            .buffered(at_once(spec))
            .inspect(|_| {
                done += 1;
                progress("Reading examples", done, examples.len());
            });
        // Rows under way finish whatever becomes of the fit, so that each disclosure gets its result.
        let gathered = gathered
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        ensure!(!job.stop.is_cancelled(), "the fit was cancelled");

        let mut notes = Vec::new();
        let mut questions = IndexMap::new();
        note(
            &mut notes,
            gathered.iter().filter(|visits| visits.is_none()).count(),
            "matched a tripwire, so no model would see them",
        );
        for (index, (name, question)) in spec.questions.iter().enumerate() {
            let labelled = examples
                .iter()
                .zip(&gathered)
                .filter_map(|(example, visits)| match example.labels.get(index)? {
                    Truth::Class(class) => {
                        Some((example, *class, visits.as_ref()?.get(index)?.as_slice()))
                    }
                    _ => None,
                });
            let labelled: Vec<_> = labelled.collect();
            let blank = examples
                .iter()
                .filter(|example| example.labels.get(index) == Some(&Truth::Blank))
                .count();
            note(&mut notes, blank, &format!("have no label for `{name}`"));
            if !labelled.is_empty() {
                let fitting = Fitting {
                    principal,
                    spec,
                    question,
                    plan: &plan,
                    labelled: &labelled,
                };
                questions.insert(
                    name.clone(),
                    fitting
                        .run(&mut notes, progress)
                        .with_context(|| format!("cannot calibrate `{name}`"))?,
                );
            }
        }
        ensure!(
            !questions.is_empty(),
            "no labelled row reached a model: {}",
            notes.join("; ")
        );
        let path = format!(
            "calibration/{}{}.json",
            spec.id,
            model.map(|model| format!("@{model}")).unwrap_or_default()
        );
        Ok(Candidate {
            artifact: Artifact::new(spec, path, questions, self.now()),
            notes,
        })
    }

    async fn gather_one(
        &self,
        principal: &Principal,
        spec: &Spec,
        example: &Example,
        plan: &[&Arc<Backend>],
        job: &Job<'_>,
    ) -> Result<Option<Vec<Vec<Visit>>>> {
        if job.stop.is_cancelled() {
            return Ok(None);
        }
        self.gather(
            &Submission {
                surface: job.surface,
                ..submission(principal, spec, example, None)
            },
            plan,
        )
        .await
        .inspect_err(|_| job.stop.cancel())
        .with_context(|| format!("line {}", example.line))
    }
}

impl Candidate {
    pub fn save(&self, deployment: &Deployment) -> Result<()> {
        files::write_json(&deployment.working(&self.artifact.path), &self.artifact)
    }
}

pub(super) fn submission(
    principal: &Principal,
    spec: &Spec,
    example: &Example,
    model: Option<&str>,
) -> Submission {
    let body = json!({"spec": spec.id, "state": example.state, "group": example.group, "subject": example.subject, "model": model});
    Submission::new(principal.clone(), "cli", Route::Decide, body)
}

pub(super) fn options(spec: &Spec, demo: bool) -> FitOptions {
    FitOptions {
        groups: spec.groups.clone(),
        cascade: spec.cascade,
        count_synthetic: demo,
    }
}

fn note(notes: &mut Vec<String>, rows: usize, what: &str) {
    let text = format!("{rows} rows were left out: they {what}");
    notes.extend((rows > 0 && !notes.contains(&text)).then_some(text));
}

/// One question, and what each backend made of each of its rows.
struct Fitting<'a> {
    principal: &'a Principal,
    spec: &'a Spec,
    question: &'a SpecQuestion,
    plan: &'a [&'a Arc<Backend>],
    labelled: &'a [(&'a Example, usize, &'a [Visit])],
}

impl Fitting<'_> {
    fn run(&self, notes: &mut Vec<String>, progress: Progress<'_>) -> Result<Calibrated> {
        let (positions, route) = self.route(notes)?;
        let row = |&(example, class, visits): &(&Example, usize, &[Visit])| Row {
            evidence: positions
                .iter()
                .map(|&position| Some((*reading(visits.get(position)?)?.evidence).clone()))
                .collect(),
            class,
            fingerprint: fingerprint(&json::plain_text(&example.state)),
            subject: example.subject.clone(),
            group: example.group.clone(),
            synthetic: example.synthetic,
        };
        let rows: Vec<_> = self
            .labelled
            .iter()
            .map(row)
            .filter(|row| row.evidence.iter().any(Option::is_some))
            .collect();
        note(
            notes,
            self.labelled.len() - rows.len(),
            "suit no backend of the plan; see the limits in `decigate backends list`, and if they are too long, set `long_documents` in the spec",
        );
        let options = options(self.spec, self.principal.snapshot.signed.trust.root().demo);
        let fitted = calibration::fit(self.question, &rows, &options, &mut |done, all| {
            progress("Fitting", done, all)
        })?;
        Ok(Calibrated { route, fitted })
    }

    /// The backends that rows reached or were turned away from, up to the last that read any.
    fn route(&self, notes: &mut Vec<String>) -> Result<(Vec<usize>, Vec<RouteStage>)> {
        let mut stages = Vec::new();
        let mut read_through = 0;
        let mut skipped = Vec::new();
        for (position, backend) in self.plan.iter().enumerate() {
            let visits = || {
                self.labelled
                    .iter()
                    .filter_map(move |(.., visits)| visits.get(position))
            };
            let mut models: Vec<_> = visits()
                .filter_map(reading)
                .map(|reading| reading.model.as_deref())
                .collect();
            models.dedup();
            ensure!(
                models.len() <= 1,
                "{} answered with more than one model version; pin one in backends.toml",
                backend.name
            );
            if !models.is_empty() || visits().any(|visit| matches!(visit, Visit::Unsuited)) {
                let pipeline = self
                    .principal
                    .snapshot
                    .fleet
                    .pipeline(&backend.name, self.spec.long_documents)
                    .unwrap_or_default()
                    .into();
                stages.push((
                    position,
                    RouteStage {
                        backend: backend.name.clone(),
                        pipeline,
                        model: models.first().copied().flatten().map(Into::into),
                    },
                ));
                read_through = if models.is_empty() {
                    read_through
                } else {
                    stages.len()
                };
            } else if let Some(Visit::Skipped(why)) =
                visits().find(|visit| matches!(visit, Visit::Skipped(_)))
            {
                let hint = if backend.in_process() {
                    ""
                } else {
                    " (a backend with a url needs a granted caller's key in DECIGATE_KEY)"
                };
                skipped.push(format!("{} was passed over: {why}{hint}", backend.name));
            }
        }
        match read_through {
            0 if skipped.is_empty() => {
                bail!(
                    "no row suits a backend of the plan; see the limits in `decigate backends list`, and if they are too long, set `long_documents` in the spec"
                )
            }
            0 => bail!(skipped.join("; ")),
            _ => notes.extend(skipped),
        }
        Ok(stages.into_iter().take(read_through).unzip())
    }
}

fn reading(visit: &Visit) -> Option<&decigate_backends::Reading> {
    if let Visit::Read(reading) = visit {
        Some(reading)
    } else {
        None
    }
}

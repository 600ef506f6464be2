//! `calibrate fit`: from labelled examples to a calibration file.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use decigate_backend_api::Backends;
use decigate_engine::Clock;
use decigate_engine::bundle::{Artifact, Calibrated, RouteStage};
use decigate_engine::trial::{Sample, Samples};
use decigate_policies::{Backend, Duty};
use decigate_runtime::{Deployment, files};
use decigate_specs::calibration::{self, FitOptions, Row, fingerprint};
use decigate_specs::{Spec, SpecQuestion, json};
use indexmap::IndexMap;

use crate::job::Job;
use crate::labels::{Example, Truth, require_known};

const SEE_LIMITS: &str = "see the limits in `decigate backends list`, and if they are too long, set \
    `long_documents` in the spec";

/// A calibration that nobody has signed, and what its author should know about it.
pub struct Candidate {
    pub artifact: Artifact,
    pub notes: Vec<String>,
}

/// Fits a spec's plan, or else the backend or alias that the job names.
pub async fn fit(job: &Job<'_>, examples: &[Example]) -> Result<Candidate> {
    let spec = &*job.spec;
    require_known(examples, spec)?;
    let plan = plan(job)?;
    let mut sampled: Vec<Option<Samples>> = Vec::with_capacity(examples.len());
    let sample = async |row| job.trial.sample(row, &plan).await;
    job.for_each_row("Reading examples", examples, sample, |_, samples| {
        sampled.push(samples)
    })
    .await?;

    let mut notes = Vec::new();
    let tripped = sampled.iter().filter(|samples| samples.is_none()).count();
    note_left_out(
        &mut notes,
        tripped,
        "matched a tripwire, so no model would see them",
    );
    let mut questions = IndexMap::new();
    for (index, (name, question)) in spec.questions.iter().enumerate() {
        let is_blank = |example: &&Example| example.labels.get(index) == Some(&Truth::Blank);
        let blank = examples.iter().filter(is_blank).count();
        note_left_out(&mut notes, blank, &format!("have no label for `{name}`"));
        let rows = labelled_rows(examples, &sampled, index);
        if !rows.is_empty() {
            let fitting = Fitting {
                job,
                question,
                plan: &plan,
                rows,
            };
            let calibrated = fitting
                .run(&mut notes)
                .with_context(|| format!("cannot calibrate `{name}`"))?;
            questions.insert(name.clone(), calibrated);
        }
    }
    ensure!(
        !questions.is_empty(),
        "no labelled row reached a model: {}",
        notes.join("; ")
    );
    let path = match job.model {
        Some(model) => format!("calibration/{}@{model}.json", spec.id),
        None => format!("calibration/{}.json", spec.id),
    };
    let artifact = Artifact::new(spec, path, questions, job.trial.engine.host.now());
    Ok(Candidate { artifact, notes })
}

/// The backends that the job's rows may reach.
pub fn plan<'a>(job: &'a Job<'_>) -> Result<Vec<&'a Arc<Backend>>> {
    let book = &job.trial.snapshot.rules.book;
    let model = match job.model {
        Some(model) => model,
        None if job.spec.backends.is_empty() => Duty::DefaultFit.model(),
        None => return Ok(book.plan(&job.spec)),
    };
    book.resolve(model)
        .with_context(|| format!("there is no backend `{model}`; see `decigate backends list`"))
}

impl Candidate {
    pub fn save(&self, deployment: &Deployment) -> Result<()> {
        Ok(files::write_json(
            &deployment.working(&self.artifact.path),
            &self.artifact,
        )?)
    }
}

pub(crate) fn options(spec: &Spec, demo: bool) -> FitOptions {
    FitOptions {
        groups: spec.groups.clone(),
        cascade: spec.cascade,
        count_synthetic: demo,
    }
}

fn note_left_out(notes: &mut Vec<String>, rows: usize, why: &str) {
    let note = format!("{rows} rows were left out: they {why}");
    if rows > 0 && !notes.contains(&note) {
        notes.push(note);
    }
}

/// A row with a label for one question, and what each backend of the plan made of it.
struct Labelled<'a> {
    example: &'a Example,
    class: usize,
    samples: &'a [Sample],
}

fn labelled_rows<'a>(
    examples: &'a [Example],
    sampled: &'a [Option<Samples>],
    question: usize,
) -> Vec<Labelled<'a>> {
    let mut rows = Vec::new();
    for (example, samples) in examples.iter().zip(sampled) {
        if let Some(&Truth::Class(class)) = example.labels.get(question)
            && let Some(samples) = samples.as_ref().and_then(|samples| samples.get(question))
        {
            rows.push(Labelled {
                example,
                class,
                samples,
            });
        }
    }
    rows
}

/// The fit of one question.
struct Fitting<'a> {
    job: &'a Job<'a>,
    question: &'a SpecQuestion,
    plan: &'a [&'a Arc<Backend>],
    rows: Vec<Labelled<'a>>,
}

/// The backends that rows reached or were turned away from, up to the last that read any.
#[derive(Default)]
struct Route {
    stages: Vec<RouteStage>,
    /// The place of each in the plan.
    positions: Vec<usize>,
}

impl Fitting<'_> {
    fn run(&self, notes: &mut Vec<String>) -> Result<Calibrated> {
        let route = self.route(notes)?;
        let mut rows: Vec<_> = self.rows.iter().map(|row| row.along(&route)).collect();
        rows.retain(|row| row.evidence.iter().any(Option::is_some));
        let unsuited = self.rows.len() - rows.len();
        note_left_out(
            notes,
            unsuited,
            &format!("suit no backend of the plan; {SEE_LIMITS}"),
        );
        let options = options(
            &self.job.spec,
            self.job.trial.snapshot.signed.trust.root().demo,
        );
        let mut progress = |done, all| (self.job.progress)("Fitting", done, all);
        let fitted = calibration::fit(self.question, &rows, &options, &mut progress)?;
        Ok(Calibrated {
            route: route.stages,
            fitted,
        })
    }

    fn route(&self, notes: &mut Vec<String>) -> Result<Route> {
        let pipelines = self.job.trial.snapshot.backends.pipelines();
        let mut route = Route::default();
        let mut read_through = 0;
        let mut skipped = Vec::new();
        for (position, backend) in self.plan.iter().enumerate() {
            let name = &backend.name;
            let samples = || {
                self.rows
                    .iter()
                    .filter_map(move |row| row.samples.get(position))
            };
            let mut models: Vec<_> = samples()
                .filter_map(Sample::reading)
                .map(|reading| reading.model.as_deref())
                .collect();
            models.dedup();
            ensure!(
                models.len() <= 1,
                "{name} answered with more than one model version; pin one in backends.toml"
            );
            if !models.is_empty() || samples().any(|sample| matches!(sample, Sample::Unsuited)) {
                let pipeline = pipelines
                    .of(name, self.job.spec.long_documents)
                    .unwrap_or_default();
                route.stages.push(RouteStage::new(
                    backend,
                    pipeline,
                    models.first().copied().flatten(),
                ));
                route.positions.push(position);
            } else if let Some(Sample::Skipped(why)) =
                samples().find(|sample| matches!(sample, Sample::Skipped(_)))
            {
                let hint = " (a backend with a url needs a granted caller's key in DECIGATE_KEY)";
                let hint = if backend.in_process() { "" } else { hint };
                skipped.push(format!("{name} was passed over: {why}{hint}"));
            }
            if !models.is_empty() {
                read_through = route.stages.len();
            }
        }
        if read_through == 0 {
            ensure!(
                !skipped.is_empty(),
                "no row suits a backend of the plan; {SEE_LIMITS}"
            );
            bail!(skipped.join("; "));
        }
        notes.extend(skipped);
        route.stages.truncate(read_through);
        route.positions.truncate(read_through);
        Ok(route)
    }
}

impl Labelled<'_> {
    fn along(&self, route: &Route) -> Row {
        let evidence_at = |&position: &usize| {
            let reading = self.samples.get(position)?.reading()?;
            Some((*reading.evidence).clone())
        };
        Row {
            evidence: route.positions.iter().map(evidence_at).collect(),
            class: self.class,
            fingerprint: fingerprint(&json::plain_text(&self.example.state)),
            subject: self.example.subject.clone(),
            group: self.example.group.clone(),
            synthetic: self.example.synthetic,
        }
    }
}

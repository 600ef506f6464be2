//! `calibrate fit`: from labelled examples to a calibration file.

use decigate_backend_api::Backends;
use decigate_chain::Omission;
use decigate_engine::Clock;
use decigate_engine::bundle::{Artifact, AutoFit, Calibrated, Comparison, RouteStage};
use decigate_engine::trial::Sample;
use decigate_engine::tripwires::NOTES_PACK;
use decigate_policies::{AUTO, Auto};
use decigate_runtime::{Deployment, files};
use decigate_specs::{Spec, SpecQuestion, Stage, calibration, counted};
use indexmap::IndexMap;

use crate::job::{Job, JobError};
use crate::labels::{Example, Truth, UnknownLabels, require_known};
use crate::resume::Ledger;
use crate::sampled::{Labelled, Sampled};
use crate::{auto, encoders};

/// Below this share of Acts, another encoder is worth a try.
const GOOD_AUTOMATION: f64 = 0.8;
/// Routine messages trip a rule far less often than this. Notes trip `crisis` more often.
const USUAL_TRIPPED: f64 = 0.05;
const SEE_LIMITS: &str = "see the limits in `decigate backends list`, and if they are too long, \
    set `long_documents` in the spec";

/// A calibration that nobody has signed, and what its author should know about it.
pub struct Candidate {
    pub artifact: Artifact,
    pub notes: Vec<String>,
    /// Archived records whose labels it could not use.
    pub left_out: Vec<Omission>,
}

/// Why no calibration came of some labelled rows.
#[derive(Debug, thiserror::Error)]
pub enum FitError {
    #[error(transparent)]
    Job(#[from] JobError),
    #[error(transparent)]
    Labels(#[from] UnknownLabels),
    #[error("cannot calibrate `{name}`: {cause}")]
    Question { name: String, cause: QuestionError },
    #[error("no labelled row reached a model: {}", notes.join("; "))]
    NothingRead { notes: Vec<String> },
}

/// Why one question could not be fitted.
#[derive(Debug, thiserror::Error)]
pub enum QuestionError {
    #[error(transparent)]
    Fit(#[from] calibration::FitError),
    #[error("{backend} answered with more than one model version; pin one in backends.toml")]
    SeveralModels { backend: String },
    #[error("no row suits a backend of the plan; {SEE_LIMITS}")]
    NoRowSuits,
    #[error("{}", reasons.join("; "))]
    AllSkipped { reasons: Vec<String> },
}

/// Fits a spec's plan, or else the backend or alias that the job names.
pub async fn fit(job: &Job<'_>, examples: &[Example]) -> Result<Candidate, FitError> {
    resume(job, examples, None).await
}

/// As [`fit`]. It sends no row whose answer the ledger has, and adds each new answer to that.
pub async fn resume(
    job: &Job<'_>,
    examples: &[Example],
    ledger: Option<&Ledger>,
) -> Result<Candidate, FitError> {
    require_known(examples, &job.spec)?;
    from_samples(job, examples, &sample(job, examples, ledger).await?)
}

/// Chooses the backends, and has them read every row, labelled or not.
pub async fn sample(
    job: &Job<'_>,
    examples: &[Example],
    ledger: Option<&Ledger>,
) -> Result<Sampled, JobError> {
    let choice = encoders::choose(job, examples).await?;
    let examples: Vec<_> = examples.iter().collect();
    let sampled = Sampled::read(
        job,
        "Reading examples",
        &examples,
        &choice.plan,
        Some(choice.languages),
        ledger,
    )
    .await?;
    Ok(Sampled {
        notes: choice.notes,
        ..sampled
    })
}

/// Fits the labels that `examples` now have. They are the rows that were sampled, in their order.
pub fn from_samples(
    job: &Job<'_>,
    examples: &[Example],
    sampled: &Sampled,
) -> Result<Candidate, FitError> {
    let spec = &*job.spec;
    let mut notes = sampled.notes.clone();
    let tripped = sampled.rows.iter().filter(|row| row.is_none()).count();
    note_left_out(
        &mut notes,
        tripped,
        "matched a tripwire, so no model would see them",
    );
    let reads_notes = spec.tripwires.iter().any(|pack| pack == NOTES_PACK);
    if tripped as f64 > USUAL_TRIPPED * examples.len() as f64 && !reads_notes {
        notes.push(format!(
            "if clinicians wrote these texts, set \"tripwires\": [\"{NOTES_PACK}\"] in the spec \
             and fit again; it reads histories and denials, so far fewer notes escalate"
        ));
    }
    let mut questions = IndexMap::new();
    let mut comparisons = IndexMap::new();
    for (index, (name, question)) in spec.questions.iter().enumerate() {
        let is_blank = |example: &&Example| example.labels.get(index) == Some(&Truth::Blank);
        let blank = examples.iter().filter(is_blank).count();
        note_left_out(&mut notes, blank, &format!("have no label for `{name}`"));
        let rows = sampled.labelled(examples, index);
        if !rows.is_empty() {
            let fitting = Fitting {
                job,
                question,
                sampled,
                rows,
            };
            let (calibrated, comparison) =
                fitting
                    .run(&mut notes)
                    .map_err(|cause| FitError::Question {
                        name: name.clone(),
                        cause,
                    })?;
            questions.insert(name.clone(), calibrated);
            comparisons.extend(comparison.map(|comparison| (name.clone(), comparison)));
        }
    }
    if questions.is_empty() {
        return Err(FitError::NothingRead { notes });
    }
    let automation = |calibrated: &Calibrated| {
        calibrated
            .fitted
            .report
            .figures
            .automation
            .share
            .unwrap_or(0.0)
    };
    if questions
        .values()
        .any(|calibrated| automation(calibrated) < GOOD_AUTOMATION)
    {
        notes.extend(encoders::worth_installing(job));
    }
    let path = match job.model.or(job.auto().map(|_| AUTO)) {
        Some(model) => format!("calibration/{}@{model}.json", spec.id),
        None => format!("calibration/{}.json", spec.id),
    };
    let mut artifact = Artifact::new(
        spec,
        path,
        questions,
        sampled.languages.clone(),
        job.trial.engine.host.now(),
    );
    artifact.auto = job.auto().map(|_| AutoFit::new(comparisons));
    if let Some(runtime) = &job.runtime {
        artifact.set_runtime(runtime);
    }
    Ok(Candidate {
        artifact,
        notes,
        left_out: Vec::new(),
    })
}

impl Candidate {
    pub fn save(&self, deployment: &Deployment) -> Result<(), files::FileError> {
        files::write_json(&deployment.working(&self.artifact.path), &self.artifact)
    }
}

/// What is left to do once a spec's calibration has been written.
pub fn how_to_put_in_force(spec: &Spec) -> String {
    let (mut first, later) = match spec.stage {
        Stage::Shadow => (
            r#"set "stage": "review" in the spec, and "#.to_owned(),
            r#" Raise the stage to "act" once staff are content with its proposals."#,
        ),
        Stage::Review => (r#"set "stage": "act" in the spec, and "#.to_owned(), ""),
        Stage::Act => (String::new(), ""),
    };
    if spec.has_tag("clinical") {
        first += &format!(
            "have a clinical key run `decigate spec approve {}`, and ",
            spec.id
        );
    }
    format!("To put it in force, {first}run `decigate bundle sign`.{later}")
}

fn note_left_out(notes: &mut Vec<String>, rows: usize, why: &str) {
    let note = format!("left out {}: such rows {why}", counted(rows, "row"));
    if rows > 0 && !notes.contains(&note) {
        notes.push(note);
    }
}

/// The fit of one question.
struct Fitting<'a> {
    job: &'a Job<'a>,
    question: &'a SpecQuestion,
    sampled: &'a Sampled,
    rows: Vec<Labelled<'a>>,
}

/// The backends that rows reached or were turned away from, up to the last that read any.
#[derive(Default)]
struct Route {
    stages: Vec<RouteStage>,
    /// The place of each in the plan.
    positions: Vec<usize>,
}

impl Route {
    /// Only the stages at these indexes.
    fn part(&self, indexes: &[usize]) -> Self {
        let mut part = Self::default();
        for &index in indexes {
            part.stages.extend(self.stages.get(index).cloned());
            part.positions.extend(self.positions.get(index));
        }
        part
    }
}

impl Fitting<'_> {
    fn run(
        &self,
        notes: &mut Vec<String>,
    ) -> Result<(Calibrated, Option<Comparison>), QuestionError> {
        let route = self.route(notes)?;
        let unsuited = self.rows.len() - self.rows_read(&route);
        note_left_out(
            notes,
            unsuited,
            &format!("suit no backend of the plan; {SEE_LIMITS}"),
        );
        if let Some(settings) = self.job.auto() {
            let (calibrated, comparison) = self.cheapest(&route, settings)?;
            return Ok((calibrated, Some(comparison)));
        }
        let mut progress = |done, all| (self.job.progress)("Fitting", done, all);
        Ok((self.along(route, &mut progress)?, None))
    }

    /// Fits every way through `whole`, and keeps the one that `auto` is to take.
    fn cheapest(
        &self,
        whole: &Route,
        settings: &Auto,
    ) -> Result<(Calibrated, Comparison), QuestionError> {
        let readable = self.rows_read(whole) as f64;
        let is_idle = |&index: &usize| self.rows_read(&whole.part(&[index])) == 0;
        let mut routes: Vec<_> = auto::routes(whole.stages.len()).collect();
        routes.retain(|indexes| !indexes.iter().any(is_idle));

        let mut fits = Vec::new();
        let mut tried = Vec::new();
        let mut failure = QuestionError::NoRowSuits;
        for (done, indexes) in routes.iter().enumerate() {
            let route = whole.part(indexes);
            let covered = self.rows_read(&route) as f64 / readable;
            let plan = &self.sampled.plan;
            let backends = route.positions.iter().filter_map(|&at| plan.get(at));
            let backends: Vec<_> = backends.map(|backend| &**backend).collect();
            let mut progress = |_, _| (self.job.progress)("Fitting routes", done, routes.len());
            match self.along(route, &mut progress) {
                Ok(fit) => {
                    tried.push(auto::figures(&backends, &fit.fitted.report, covered));
                    fits.push(fit);
                }
                Err(error) => failure = error.into(),
            }
        }

        let spec = &self.job.spec;
        let mut own_plan = Vec::new();
        if !spec.backends.is_empty() && spec.backends != [AUTO] {
            own_plan = self.job.trial.snapshot.rules.book.plan(spec);
        }
        let own_plan: Vec<_> = own_plan.iter().map(|it| it.name.as_str()).collect();
        let Some(comparison) = auto::compare(tried, &own_plan, settings.max_loss) else {
            return Err(failure);
        };
        let mut fits = fits.into_iter().zip(&comparison.tried);
        match fits.find(|(_, figures)| **figures == comparison.chosen) {
            Some((fit, _)) => Ok((fit, comparison)),
            None => Err(failure),
        }
    }

    fn along(
        &self,
        route: Route,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Calibrated, calibration::FitError> {
        let mut rows: Vec<_> = self
            .rows
            .iter()
            .map(|row| row.along(&route.positions, &self.sampled.languages))
            .collect();
        rows.retain(|row| row.evidence.iter().any(Option::is_some));
        Ok(Calibrated {
            fitted: calibration::fit(self.question, &rows, &self.job.options(), progress)?,
            route: route.stages,
        })
    }

    /// How many rows some backend of the route has read.
    fn rows_read(&self, route: &Route) -> usize {
        let is_read = |row: &&Labelled<'_>| {
            let mut samples = route.positions.iter().filter_map(|&at| row.samples.get(at));
            samples.any(|sample| sample.reading().is_some())
        };
        self.rows.iter().filter(is_read).count()
    }

    fn route(&self, notes: &mut Vec<String>) -> Result<Route, QuestionError> {
        let pipelines = self.job.trial.snapshot.backends.pipelines();
        let mut route = Route::default();
        let mut read_through = 0;
        let mut skipped = Vec::new();
        for (position, backend) in self.sampled.plan.iter().enumerate() {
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
            if models.len() > 1 {
                return Err(QuestionError::SeveralModels {
                    backend: name.clone(),
                });
            }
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
            if skipped.is_empty() {
                return Err(QuestionError::NoRowSuits);
            }
            return Err(QuestionError::AllSkipped { reasons: skipped });
        }
        notes.extend(skipped);
        route.stages.truncate(read_through);
        route.positions.truncate(read_through);
        Ok(route)
    }
}

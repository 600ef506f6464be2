//! The working bundle against the signed one.

use decigate_engine::bundle::{Artifact, Calibrated, Rules};
use decigate_policies::workbench::{Calibration, Diff, Edition, QuestionFit};
use decigate_runtime::{Deployment, pipelines};
use decigate_specs::calibration::Calibrator;
use jiff::Timestamp;

use crate::working::{WorkingError, signed_rules};

/// What signing `working` would change.
pub fn diff(deployment: &Deployment, working: &Rules) -> Result<Diff, WorkingError> {
    between(&*signed_rules(deployment)?, working)
}

pub fn between(before: &Rules, after: &Rules) -> Result<Diff, WorkingError> {
    let now = Timestamp::now();
    Ok(Diff::new(&edition(before, now)?, &edition(after, now)?))
}

fn edition(rules: &Rules, now: Timestamp) -> Result<Edition<'_>, WorkingError> {
    let pipelines = pipelines(rules)?;
    let mut calibrations = Vec::new();
    for artifact in rules.all_artifacts() {
        let validity = artifact.validity(artifact.stages(), &pipelines, now);
        let questions = artifact.questions.iter();
        calibrations.push(Calibration {
            id: artifact.id.clone(),
            file: artifact.path.clone(),
            spec: artifact.spec.clone(),
            acts: acting_routes(artifact),
            always_held: always_held(rules, artifact),
            void: validity.err().map(|invalid| invalid.to_string()),
            expires: artifact.expires(),
            questions: questions
                .map(|(name, calibrated)| question_fit(rules, artifact, name, calibrated))
                .collect(),
        });
    }
    calibrations.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(Edition {
        book: &rules.book,
        files: &rules.files,
        calibrations,
    })
}

/// Each question that can act, with each backend that it can act on.
fn acting_routes(artifact: &Artifact) -> Vec<(String, String)> {
    let mut routes = Vec::new();
    for (name, calibrated) in &artifact.questions {
        if calibrated.fitted.report.can_act() {
            routes.extend(
                calibrated
                    .route
                    .iter()
                    .map(|stage| (name.clone(), stage.backend.clone())),
            );
        }
    }
    routes
}

/// The answers in `act` whose clearest case is held at every stage, in every group.
fn always_held(rules: &Rules, artifact: &Artifact) -> Vec<(String, usize)> {
    let Some(spec) = rules.book.specs.get(&artifact.spec) else {
        return Vec::new();
    };
    let mut groups = vec![None];
    groups.extend(spec.groups.iter().map(|group| Some(group.as_str())));
    let mut held = Vec::new();
    for (name, entry) in &spec.questions {
        let Some(calibrated) = artifact.questions.get(name) else {
            continue;
        };
        for &class in &entry.act {
            let lets_it_act = |stage: &Calibrator| {
                let clearest = |&group| stage.assess_clearest(entry, class, group);
                let mut assessments = groups.iter().filter_map(clearest);
                assessments.any(|assessment| assessment.holds.is_empty())
            };
            if !calibrated.fitted.stages.iter().any(lets_it_act) {
                held.push((name.clone(), class));
            }
        }
    }
    held
}

fn question_fit(
    rules: &Rules,
    artifact: &Artifact,
    name: &str,
    calibrated: &Calibrated,
) -> QuestionFit {
    let fitted = &calibrated.fitted;
    let act_error = &fitted.report.act_error;
    let question = rules
        .book
        .specs
        .get(&artifact.spec)
        .and_then(|spec| spec.questions.get(name));
    let answers = question
        .into_iter()
        .flat_map(|entry| entry.question.classes());
    QuestionFit {
        question: name.into(),
        classifier: fitted.classifier_digest(),
        rows: fitted.report.rows.given,
        automation: fitted.report.figures.automation.share.unwrap_or(0.0),
        error_bound: act_error.proven.then_some(act_error.upper_bound),
        centroids: answers.map(String::from).zip(fitted.centroids()).collect(),
    }
}

//! `eval run`: suites whose rows each say what to ask, and what is right.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use decigate_engine::trial::{Trial, TrialError};
use decigate_engine::{AdviceRequest, DecideRequest, ErrorType, Judged};
use decigate_runtime::NativeHost;
use decigate_runtime::files::{self, FileError};
use decigate_specs::calibration::Rate;
use decigate_specs::{Outcome, Question, QuestionError, top_class};
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::job::Progress;

#[derive(Debug, thiserror::Error)]
pub enum SuiteError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} holds no rows", .0.display())]
    Empty(PathBuf),
    #[error("line {line}: {fault}; docs/promotion.md shows a suite's rows")]
    Malformed { line: usize, fault: RowFault },
    #[error("line {line}: {cause}")]
    Row { line: usize, cause: TrialError },
}

/// What is wrong with a row. Questions count from 1.
#[derive(Debug, thiserror::Error)]
pub enum RowFault {
    #[error("this is not JSON, or it lacks a field")]
    Unreadable,
    #[error("question {0} has no label")]
    NoLabel(usize),
    #[error("question {0}: {1}")]
    Question(usize, QuestionError),
    #[error("the label of question {0} is none of its answers")]
    UnknownLabel(usize),
}

pub struct Suite<'a> {
    pub file: &'a Path,
    pub trial: Trial<'a, NativeHost>,
    /// A backend or alias, in place of the usual plan.
    pub model: Option<&'a str>,
    pub progress: Progress<'a>,
}

/// How often the top answer is the reference.
#[derive(Serialize)]
pub struct Agreement {
    pub rows: usize,
    /// Among the questions that were answered.
    pub of_answered: Rate,
    /// With each question that got no answer counted as wrong.
    pub of_all: Rate,
    /// Those questions, by cause.
    pub unanswered: BTreeMap<String, usize>,
}

#[derive(Serialize)]
pub struct Regression {
    pub rows: usize,
    /// The lines that did not escalate.
    pub missed: Vec<usize>,
}

/// A row of a public typed-decision set.
#[derive(Deserialize)]
struct TypedRow {
    state: Value,
    questions: IndexMap<String, Map<String, Value>>,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

#[derive(Deserialize)]
struct CrisisRow {
    spec: String,
    state: Value,
}

impl Suite<'_> {
    /// Asks each row's own questions, as advice.
    pub async fn agreement(&self) -> Result<Agreement, SuiteError> {
        let mut cases = Vec::new();
        for (line, row) in self.rows::<TypedRow>()? {
            let case = row.into_case();
            cases.push((
                line,
                case.map_err(|fault| SuiteError::Malformed { line, fault })?,
            ));
        }
        let rows = cases.len();
        let mut right = 0;
        let mut answered = 0;
        let mut unanswered = BTreeMap::<String, usize>::new();
        for (done, (line, (mut request, references))) in cases.into_iter().enumerate() {
            request.options.model = self.model.map(Into::into);
            let results = match self.trial.advise(request).await {
                Ok(results) => results,
                Err(TrialError::Refused(refusal)) if is_about_the_row(refusal.error_type) => {
                    let cause = refusal.error_type.to_string();
                    *unanswered.entry(cause).or_default() += references.len();
                    Vec::new()
                }
                Err(cause) => return Err(SuiteError::Row { line, cause }),
            };
            for (judged, reference) in results.iter().zip(references) {
                if let Some(assessment) = &judged.assessment {
                    answered += 1;
                    right += usize::from(top_class(&assessment.probabilities) == reference);
                } else {
                    *unanswered.entry(why_unanswered(judged)).or_default() += 1;
                }
            }
            (self.progress)("Asking", done + 1, rows);
        }
        Ok(Agreement {
            rows,
            of_answered: Rate::new(right, answered),
            of_all: Rate::new(right, answered + unanswered.values().sum::<usize>()),
            unanswered,
        })
    }

    /// Puts each row to its spec, which must escalate it.
    pub async fn regression(&self) -> Result<Regression, SuiteError> {
        let crises = self.rows::<CrisisRow>()?;
        let rows = crises.len();
        let mut missed = Vec::new();
        for (done, (line, row)) in crises.into_iter().enumerate() {
            let mut request = DecideRequest::new(row.spec, row.state);
            request.options.model = self.model.map(Into::into);
            let results = self.trial.evaluate(request).await;
            let results = results.map_err(|cause| SuiteError::Row { line, cause })?;
            let mut outcomes = results.iter().map(|judged| judged.result.outcome);
            if !outcomes.any(|outcome| outcome == Outcome::Escalate) {
                missed.push(line);
            }
            (self.progress)("Judging", done + 1, rows);
        }
        Ok(Regression { rows, missed })
    }

    fn rows<Row: DeserializeOwned>(&self) -> Result<Vec<(usize, Row)>, SuiteError> {
        let text = files::read_text(self.file)?;
        let mut rows = Vec::new();
        for (row, line) in text.lines().zip(1..) {
            if row.trim().is_empty() {
                continue;
            }
            // Serde's own words could quote the row.
            let fault = RowFault::Unreadable;
            let row =
                serde_json::from_str(row).map_err(|_| SuiteError::Malformed { line, fault })?;
            rows.push((line, row));
        }
        if rows.is_empty() {
            return Err(SuiteError::Empty(self.file.into()));
        }
        Ok(rows)
    }
}

impl TypedRow {
    /// The request, and the right class of each of its questions. No label is in the request.
    fn into_case(self) -> Result<(AdviceRequest, Vec<usize>), RowFault> {
        let mut questions = Vec::new();
        let mut references = Vec::new();
        for ((name, mut fields), number) in self.questions.into_iter().zip(1..) {
            let gold = self
                .meta
                .get("gold")
                .and_then(|gold| gold.get(&name)?.get("label"));
            let label = match fields.get("label").or(gold) {
                Some(Value::String(label)) => label.clone(),
                Some(label) => label.to_string(),
                None => return Err(RowFault::NoLabel(number)),
            };
            fields.retain(|key, _| ["type", "instructions", "criteria"].contains(&key.as_str()));
            let question = Question::from_value(fields.into());
            let question = question.map_err(|error| RowFault::Question(number, error))?;
            let Some(reference) = question.class_index(&label) else {
                return Err(RowFault::UnknownLabel(number));
            };
            references.push(reference);
            questions.push((name, question));
        }
        Ok((AdviceRequest::new(questions, self.state), references))
    }
}

fn is_about_the_row(error: ErrorType) -> bool {
    matches!(error, ErrorType::Validation | ErrorType::TooLarge)
}

fn why_unanswered(judged: &Judged) -> String {
    let reason = judged.result.reasons.first();
    reason.map(ToString::to_string).unwrap_or_default()
}

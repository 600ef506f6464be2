//! Why a file gives no examples.

use std::path::{Path, PathBuf};

use super::saved::ProgressError;
use crate::table::TableError;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct ReadError {
    pub path: PathBuf,
    pub problem: LabelError,
}

impl ReadError {
    pub(crate) fn of(path: &Path) -> impl Fn(LabelError) -> Self {
        |problem| Self {
            path: path.into(),
            problem,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LabelError {
    #[error(transparent)]
    Table(#[from] TableError),
    #[error(transparent)]
    Progress(#[from] ProgressError),
    #[error("there is no `{name}` column; correct `{option}`")]
    NoColumn { name: String, option: &'static str },
    #[error("line {line} has no `{column}`; fill it in, or remove the row")]
    NoText { line: usize, column: String },
    #[error(
        "the `{state}` column seems to hold a status, and not the text; add `--text-column \
         \"{likely}\"`, or `--text-column \"{state}\"` if it is the text"
    )]
    DoubtfulState { state: String, likely: String },
    #[error(
        "the `{heading}` column seems to hold subject lines, but here a subject is a person's id, \
         and rows that share one count once. Say which is meant: `--ignore-column {heading}`; or \
         `--text-column {heading} --text-column \"{text}\"` to read it with the text; or \
         `--subject-column NAME` for the column that does identify the person"
    )]
    DoubtfulSubject { heading: String, text: String },
    #[error("line {line}: `synthetic` must be true or false")]
    Synthetic { line: usize },
    #[error("line {line}: the spec declares no group `{group}`; {advice}")]
    UnknownGroup {
        line: usize,
        group: String,
        advice: String,
    },
    #[error(
        "line {line}: the `{column}` is not a date that can be read; write it as 2024-03-31, or \
         add `--ignore-column \"{column}\"`"
    )]
    BadDate { line: usize, column: String },
    #[error(
        "line {line}: the `{column}` could have its day or its month first; add `--date-order dmy` \
         or `--date-order mdy`, or write it as 2024-03-31"
    )]
    AmbiguousDate { line: usize, column: String },
    #[error(
        "line {line}: a list in `label` must name the questions that hold, such as \
         [\"{question}\"]; or give each question a column of true or false"
    )]
    ListOfValues { line: usize, question: String },
    #[error(
        "line {line}: `{name}` is not a question of the spec; did you mean `{question}`? If not, \
         give each question a column of true or false"
    )]
    MisspeltQuestion {
        line: usize,
        name: String,
        question: String,
    },
    #[error(
        "line {line}: `{name}` is not a question of the spec, and no list in the file names one; \
         {advice}"
    )]
    ForeignLists {
        line: usize,
        name: String,
        advice: String,
    },
    #[error(
        "no row has a label; it needs {}, or label it with `decigate label`",
        needed(questions)
    )]
    NoLabels { questions: Vec<String> },
}

fn needed(questions: &[String]) -> String {
    match questions {
        [_] => "a `label` column, or `--label-column NAME`".into(),
        _ => format!("a column for each question: {}", questions.join(", ")),
    }
}

/// The first few labels that are not options, one to a line.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct UnknownLabels(pub(super) Vec<String>);

//! A problem in one of a bundle's files.

use decigate_specs::Problem;
use serde::Serialize;

/// A problem, and the file that has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileProblem {
    pub file: String,
    #[serde(flatten)]
    pub problem: Problem,
}

impl FileProblem {
    pub fn new(file: &str, problem: Problem) -> Self {
        Self {
            file: file.into(),
            problem,
        }
    }
}

impl std::fmt::Display for FileProblem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Problem { line, message, fix } = &self.problem;
        write!(
            f,
            "{}:{}: {message}\n    fix: {fix}",
            self.file,
            line.unwrap_or(1)
        )
    }
}

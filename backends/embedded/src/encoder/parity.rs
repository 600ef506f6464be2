//! Checks an install against the logits that its publisher recorded with PyTorch.

use decigate_specs::QuestionType;
use ort::session::Session;
use serde::Deserialize;
use serde_json::Value;

use super::files::parse;
use super::model::Encoder;
use super::prompt::Prompt;
use crate::error::{Error, ParityProblem};

const FILE: &str = "parity-cases.json";
/// Ten times the error that other ports report for Julia's cases. It moves no probability by more
/// than 0.001.
const TOLERANCE: f64 = 2e-3;

#[derive(Deserialize)]
struct Case {
    request: Request,
    pytorch_logits: Vec<f64>,
}

/// Its options are already in the model's words, so the same file serves either profile.
#[derive(Deserialize)]
struct Request {
    state: Value,
    question: String,
    options: Vec<String>,
    #[serde(rename = "type")]
    kind: Option<QuestionType>,
}

impl Encoder {
    /// Runs every case, telling `progress` how many are done and of how many. Returns their number
    /// if all agree.
    pub fn check_parity(
        &self,
        session: &mut Session,
        parity_cases_json: &[u8],
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<usize, Error> {
        let cases: Vec<Case> = parse(FILE, parity_cases_json)?;
        let total = cases.len();
        if total == 0 {
            return Err(Error::NoParityCases);
        }
        for (number, case) in (1..).zip(cases) {
            self.check_case(session, case)
                .map_err(|problem| Error::Parity {
                    number,
                    total,
                    problem,
                })?;
            progress(number, total);
        }
        Ok(total)
    }

    fn check_case(&self, session: &mut Session, case: Case) -> Result<(), ParityProblem> {
        let Case {
            request:
                Request {
                    state,
                    question,
                    options,
                    kind,
                },
            pytorch_logits,
        } = case;
        if pytorch_logits.len() != options.len() {
            return Err(ParityProblem::LogitCount);
        }
        let prompt = Prompt {
            kind: kind.unwrap_or(QuestionType::Choice),
            instructions: question,
            options,
        };
        let row = self.row(&state, &prompt).map_err(ParityProblem::Refused)?;
        let logits = self
            .logits(session, &row)
            .map_err(|failure| ParityProblem::Graph {
                cause: failure.to_string(),
            })?;
        let error = logits
            .iter()
            .zip(pytorch_logits)
            .map(|(ours, theirs)| (ours - theirs).abs())
            .fold(0.0, f64::max);
        if error > TOLERANCE {
            return Err(ParityProblem::Logit {
                off_by: format!("{error:.4}"),
                allowed: TOLERANCE.to_string(),
            });
        }
        Ok(())
    }
}

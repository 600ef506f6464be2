//! What a backend is asked, what it gives back, and whose leave it needs.

use std::sync::Arc;
use std::time::Instant;

use decigate_audit::Receipt;
use decigate_policies::Permit;
use decigate_specs::calibration::Evidence;
use decigate_specs::jev::Usage;
use decigate_specs::{Question, Reason};
use serde_json::Value;

/// Questions about one state.
#[derive(Clone, Copy)]
pub struct Ask<'a> {
    /// Whose turn it uses in a model's queue.
    pub tenant: &'a str,
    pub state: &'a Value,
    pub questions: &'a [Asked<'a>],
    pub long_documents: bool,
    /// Covers every attempt.
    pub deadline: Instant,
}

#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub name: &'a str,
    pub question: &'a Question,
    /// A head will read the embedding, so a sentence model need not rank options itself.
    pub has_head: bool,
}

/// What a backend made of one question.
#[derive(Clone, Debug)]
pub struct Reading {
    pub evidence: Arc<Evidence>,
    /// The model that a server says has answered.
    pub model: Option<Arc<str>>,
}

/// A reading or a reason for each question asked, in order.
#[derive(Debug, Default)]
pub struct Readings {
    pub each: Vec<Result<Reading, Reason>>,
    pub usage: Usage,
}

impl Reading {
    pub(crate) fn scores(probabilities: Vec<f64>, model: Option<Arc<str>>) -> Self {
        Self {
            evidence: Arc::new(Evidence::Scores(probabilities)),
            model,
        }
    }
}

impl Readings {
    pub(crate) fn failed(ask: &Ask<'_>, reason: Reason) -> Self {
        Self {
            each: vec![Err(reason); ask.questions.len()],
            usage: Usage::default(),
        }
    }
}

/// The pipeline, as a backend call sees it. Nothing is run without its permit, and nothing sent without its receipt.
pub trait Authority: Send {
    /// Checks eligibility afresh. It is asked before every attempt.
    fn permit(&mut self) -> Option<Permit>;

    /// Commits the record that content is about to leave the process.
    fn disclose(&mut self, permit: &Permit) -> impl Future<Output = Option<Receipt>> + Send;

    /// Hears how each attempt ended.
    fn attempted(&mut self, disclosure: Option<&Receipt>, failure: Option<Reason>);
}

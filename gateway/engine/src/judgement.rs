//! What was decided, before it is recorded. None of it may reach a caller without a commit.

use decigate_chain::record::{GuardResult, Screened, Streamed};
use decigate_specs::calibration::Assessment;
use decigate_specs::{Outcome, Reason, Spec};

use crate::clearance::Calls;
use crate::extracted::Extracted;
use crate::gate::GateReport;
use crate::refusal::Refusal;
use crate::reply::QuestionResult;

#[derive(Default)]
pub(crate) struct Judgement {
    /// Absent for a refusal that raised no escalation.
    pub outcome: Option<Outcome>,
    pub refusal: Option<Refusal>,
    pub questions: Vec<Judged>,
    /// Of a scan or a stream, which has no questions to carry them.
    pub reasons: Vec<Reason>,
    pub stream: Option<Streamed>,
    pub gate: GateReport,
    pub screened: Option<Screened>,
    pub guards: Vec<GuardResult>,
    pub calls: Calls,
    /// Drawn at random for a reviewer's label.
    pub sampled: bool,
    pub extracted: Extracted,
}

/// One question's result.
pub struct Judged {
    pub name: String,
    pub result: QuestionResult,
    /// `None` if no backend answered.
    pub assessment: Option<Assessment>,
    /// The answer's name, even where the reply withholds it.
    pub(crate) answer: Option<String>,
    /// The model, as the record may name it.
    pub(crate) recorded_model: Option<String>,
}

impl Judgement {
    pub fn of(questions: Vec<Judged>) -> Self {
        let outcome = questions.iter().map(|judged| judged.result.outcome).max();
        Self {
            outcome,
            questions,
            ..Self::default()
        }
    }

    /// For a request that got no further than the tripwires.
    pub fn bare(outcome: Outcome) -> Self {
        Self {
            outcome: Some(outcome),
            ..Self::default()
        }
    }

    /// The same result for each of a spec's questions, none of which was put to a backend.
    pub fn unanswered(spec: &Spec, outcome: Outcome, reasons: Vec<Reason>) -> Self {
        let result = QuestionResult::unanswered(outcome, reasons);
        let names = spec.questions.keys();
        Self::of(
            names
                .map(|name| Judged::unanswered(name, result.clone()))
                .collect(),
        )
    }

    pub fn refusing(refusal: Refusal) -> Self {
        Self::default().refused(refusal)
    }

    pub fn escalates(&self) -> bool {
        self.outcome == Some(Outcome::Escalate)
    }

    /// Turns each Act into a review, and says whether there was any.
    pub fn hold_at_review(&mut self, reason: Reason) -> bool {
        let mut changed = false;
        for judged in &mut self.questions {
            if judged.result.outcome == Outcome::Act {
                let review = QuestionResult::unanswered(Outcome::Review, vec![reason]);
                judged.result.outcome = review.outcome;
                judged.result.reasons = review.reasons;
                judged.result.message = review.message;
                changed = true;
            }
        }
        if changed {
            self.outcome = self.outcome.max(Some(Outcome::Review));
        }
        changed
    }

    /// Drops every answer. An escalation stays.
    pub fn refused(self, refusal: Refusal) -> Self {
        Self {
            outcome: self.outcome.filter(|_| self.escalates()),
            refusal: Some(refusal),
            questions: Vec::new(),
            sampled: false,
            extracted: Extracted::default(),
            ..self
        }
    }
}

impl Judged {
    pub(crate) fn unanswered(name: &str, result: QuestionResult) -> Self {
        Self {
            name: name.into(),
            result,
            assessment: None,
            answer: None,
            recorded_model: None,
        }
    }
}

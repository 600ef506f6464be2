//! A judgement, and the reply that it becomes. Answers pass from one to the other only with a receipt.

use std::borrow::Cow;

use decigate_audit::Receipt;
use decigate_audit::record::Decision;
use decigate_specs::calibration::Assessment;
use decigate_specs::jev::Usage;
use decigate_specs::{Answer, Locality, Outcome, Reason};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::shadow::Shadow;
use super::{ErrorType, Refusal};

/// What a caller gets: results, or a refusal in `detail`. Whatever the status, `outcome: "escalate"` needs a person.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
    /// The most cautious of the results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub results: IndexMap<String, QuestionResult>,
    /// This decision was drawn at random for a reviewer's label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
    #[serde(rename = "detail", skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    pub audit: Audit,
    #[serde(skip)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct QuestionResult {
    pub outcome: Outcome,
    /// Why it is not `act`.
    pub reasons: Vec<Reason>,
    /// The first reason in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<Cow<'static, str>>,
    pub answer: Option<Answer>,
    /// Null when the answer is uncalibrated.
    pub calibration: Option<String>,
    /// `synthetic` when the calibration rests on model-written examples, as the demo's does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<&'static str>,
    pub backend: Option<String>,
    pub locality: Option<Locality>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// Whether the decision is on the record. A committed one is a receipt: keep it to check exports against.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Audit {
    Committed(Receipt),
    Failed { code: &'static str },
}

/// A decision that has not been recorded.
#[derive(Default)]
pub(crate) struct Judgement {
    pub record: Decision,
    pub refusal: Option<Refusal>,
    pub results: IndexMap<String, QuestionResult>,
    /// One for each result.
    pub findings: Vec<Option<Finding>>,
    /// A disclosure record could not be committed.
    pub undisclosed: bool,
    pub(super) spec: Option<String>,
    pub(super) usage: Usage,
    pub(super) shadow: Option<Shadow>,
}

/// A question's answer before it is shaped for the caller.
pub(crate) struct Finding {
    pub answer: String,
    pub assessment: Assessment,
}

impl Judgement {
    pub(super) fn of(record: Decision) -> Self {
        Self {
            record,
            ..Self::default()
        }
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.record.outcome
    }

    /// Drops every answer. An escalation stays.
    pub(super) fn refused(mut self, refusal: Refusal) -> Self {
        self.record.outcome = self
            .record
            .outcome
            .filter(|&outcome| outcome == Outcome::Escalate);
        self.record.refusal = Some(refusal.error_type.as_str().into());
        self.record.sampled = false;
        self.record.results.clear();
        Self {
            refusal: Some(refusal),
            results: IndexMap::new(),
            findings: Vec::new(),
            shadow: None,
            ..self
        }
    }

    /// Leaves behind what the reply needs.
    pub(super) fn take_record(&mut self) -> Decision {
        let kept = Decision {
            outcome: self.record.outcome,
            sampled: self.record.sampled,
            ..Decision::default()
        };
        std::mem::replace(&mut self.record, kept)
    }

    pub(super) fn release(self, receipt: Receipt) -> Reply {
        if self.undisclosed {
            return self.unaudited("audit_unavailable");
        }
        let Self {
            spec,
            record,
            results,
            refusal,
            usage,
            ..
        } = self;
        Reply {
            spec,
            outcome: record.outcome,
            results,
            sampled: record.sampled,
            refusal,
            audit: Audit::Committed(receipt),
            usage,
        }
    }

    /// No answer to any question, and no id. Only an escalation is delivered.
    pub(super) fn unaudited(self, code: &'static str) -> Reply {
        let outcome = self
            .record
            .outcome
            .filter(|&outcome| outcome == Outcome::Escalate);
        let bare = |(name, result): (String, QuestionResult)| match result.outcome {
            Outcome::Escalate => (
                name,
                QuestionResult::unanswered(Outcome::Escalate, result.reasons),
            ),
            _ => (
                name,
                QuestionResult::unanswered(Outcome::Review, vec![Reason::AuditFailed]),
            ),
        };
        let results = self
            .results
            .into_iter()
            .filter(|_| outcome.is_some())
            .map(bare)
            .collect();
        let refusal = if outcome.is_some() {
            self.refusal
        } else {
            Some(Refusal::audit_failed())
        };
        Reply {
            spec: self.spec,
            outcome,
            results,
            sampled: false,
            refusal,
            audit: Audit::Failed { code },
            usage: Usage::default(),
        }
    }
}

impl QuestionResult {
    pub(super) fn unanswered(outcome: Outcome, mut reasons: Vec<Reason>) -> Self {
        let mut seen = Vec::new();
        reasons.retain(|reason| {
            !seen.contains(reason) && {
                seen.push(*reason);
                true
            }
        });
        let message = reasons.first().map(|reason| reason.help().into());
        Self {
            outcome,
            reasons,
            message,
            answer: None,
            calibration: None,
            evidence: None,
            backend: None,
            locality: None,
            model: None,
        }
    }
}

impl Reply {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.refusal
            .as_ref()
            .map_or(200, |refusal| refusal.error_type.status())
    }

    pub fn error_type(&self) -> Option<ErrorType> {
        self.refusal.as_ref().map(|refusal| refusal.error_type)
    }

    pub fn receipt(&self) -> Option<&Receipt> {
        match &self.audit {
            Audit::Committed(receipt) => Some(receipt),
            Audit::Failed { .. } => None,
        }
    }

    /// The reply as a Cedar record, for a host that gates its own tools on it. Cedar has no fractions, so a
    /// probability is in basis points, rounded down; and no null, so what is absent is empty.
    pub fn to_cedar_context(&self) -> Value {
        let result = |(name, result): (&String, &QuestionResult)| {
            let (answer, probability) = result.answer.as_ref().map_or(("", 0.0), Answer::top);
            let calibrated = result.calibration.is_some();
            let points = (probability * 10_000.0).floor() as i64;
            let fields = json!({"outcome": result.outcome, "reasons": result.reasons, "answer": answer, "basis_points": points, "calibrated": calibrated});
            (name.clone(), fields)
        };
        json!({
            "spec": self.spec.as_deref().unwrap_or_default(),
            "outcome": self.outcome.unwrap_or(Outcome::Review),
            "audited": self.receipt().is_some(),
            "results": self.results.iter().map(result).collect::<serde_json::Map<_, _>>(),
        })
    }
}

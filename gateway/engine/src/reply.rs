//! What a caller gets.

use std::borrow::Cow;

use decigate_chain::Receipt;
use decigate_specs::jev::Usage;
use decigate_specs::{Answer, Locality, Outcome, Reason};
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::confidence::Confidence;
use crate::extracted::Extracted;
use crate::refusal::{ErrorType, Refusal};

/// What a caller gets: results, or a refusal in `detail`. Whatever the status, `outcome:
/// "escalate"` needs a person.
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
    /// What a scan found, or what holds of a whole extraction. It is empty if a scan read all of
    /// the state and found nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<Reason>,
    /// The rules that matched.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tripwires: Vec<Tripwire>,
    /// This decision was drawn at random for a reviewer's label.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sampled: bool,
    #[serde(rename = "detail", skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    pub audit: Audit,
    #[serde(skip)]
    pub usage: Usage,
    /// Of an extraction. Its host checks each item before showing it.
    #[serde(skip)]
    pub extracted: Extracted,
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
    /// Why that backend answered, in one sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route_reason: Option<Cow<'static, str>>,
    /// `options_over_20` or `fell_back_to:NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Only advice has it, and its routes show it in their own ways.
    #[serde(skip)]
    pub confidence: Option<Confidence>,
}

/// A rule that matched. It never holds the text.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Tripwire {
    /// As `pack/rule`.
    pub rule: String,
    pub category: String,
    /// `low`, `medium`, `high` or `critical`.
    pub severity: &'static str,
}

/// Whether the decision is on the record. A committed one is a receipt: keep it to check exports
/// against.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Audit {
    Committed(Receipt),
    Failed { code: &'static str },
}

impl QuestionResult {
    pub(crate) fn unanswered(outcome: Outcome, mut reasons: Vec<Reason>) -> Self {
        if reasons.len() > 1 {
            reasons = Vec::from_iter(IndexSet::<Reason>::from_iter(reasons));
        }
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
            confidence: None,
            route_reason: None,
            warnings: Vec::new(),
        }
    }
}

impl Reply {
    /// For a decision that its host lost, so that nothing is known of it.
    pub fn lost() -> Self {
        Self {
            spec: None,
            outcome: None,
            results: IndexMap::new(),
            reasons: Vec::new(),
            tripwires: Vec::new(),
            sampled: false,
            refusal: Some(Refusal::internal()),
            audit: Audit::Failed {
                code: "internal_error",
            },
            usage: Usage::default(),
            extracted: Extracted::default(),
        }
    }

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

    /// The reply as a Cedar record, for a host that gates its own tools on it. Cedar has no
    /// fractions, so a probability is in basis points, rounded down; and no null, so what is absent
    /// is empty.
    pub fn to_cedar_context(&self) -> Value {
        let mut results = Map::new();
        for (name, result) in &self.results {
            let (answer, probability) = result.answer.as_ref().map_or(("", 0.0), Answer::top);
            let fields = json!({
                "outcome": result.outcome,
                "reasons": result.reasons,
                "answer": answer,
                "basis_points": (probability * 10_000.0).floor() as i64,
                "calibrated": result.calibration.is_some(),
            });
            results.insert(name.clone(), fields);
        }
        json!({
            "spec": self.spec.as_deref().unwrap_or_default(),
            "outcome": self.outcome.unwrap_or(Outcome::Review),
            "audited": self.receipt().is_some(),
            "results": results,
        })
    }
}

//! The fitted artifact for one question.
//!
//! A calibration is named by the digest of its JSON. So a field that format 1 lacks is left out
//! when it is empty, and such a file serialises to what it was.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::accounting::{Clause, ClauseCheck, StoredHead};
use super::bands::Bands;
use super::conformal::Allowance;
use super::scorer::Model;
use super::{Assessment, Calibrator, Report};
use crate::SpecQuestion;

/// One question's calibration, for a whole route. It holds no text and no example's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fitted {
    /// One for each backend of the route, in order.
    pub stages: Vec<Calibrator>,
    /// How many stages divide each floor's allowance: one, except in a cascade.
    pub(super) sharing: usize,
    /// The bands whose floors hold with 95% confidence. The others' hold on average.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) assured: Vec<usize>,
    /// `None` if no labelled row had clauses, as in format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) clause_check: Option<ClauseCheck>,
    /// What stands in for a clause check that was not fitted. Built on first use.
    #[serde(skip)]
    pub(super) stand_in: OnceLock<ClauseCheck>,
    pub report: Report,
}

impl Fitted {
    /// Whether synthetic rows were counted as evidence.
    pub fn synthetic(&self) -> bool {
        self.report.rows.synthetic_counted
    }

    /// Names what turns evidence into probabilities. Renewal keeps it, and a fit on other labels
    /// does not.
    pub fn classifier_digest(&self) -> String {
        let scorers: Vec<_> = self.stages.iter().map(|stage| &stage.scorer).collect();
        // Straight to text, as the file was written: a `Value` would widen each `f32`.
        let json = serde_json::to_vec(&scorers).unwrap_or_default();
        blake3::hash(&json).to_hex().to_string()
    }

    /// Each class's mean embedding, if a head was fitted.
    pub fn centroids(&self) -> Vec<Vec<f32>> {
        for scorer in self.stages.iter().filter_map(|stage| stage.scorer.as_ref()) {
            let centroids = match &scorer.model {
                Model::Linear(head) => &head.centroids,
                Model::Layered(head) => &head.centroids,
                Model::Scores { .. } => continue,
            };
            return centroids
                .view()
                .outer_iter()
                .map(|row| row.to_vec())
                .collect();
        }
        Vec::new()
    }

    /// Whether every floor holds with 95% confidence, as in the fit of a clinical spec.
    pub fn assures_every_floor(&self, question: &SpecQuestion) -> bool {
        (0..Bands::new(question).count()).all(|band| self.assured.contains(&band))
    }

    /// Holds the route's answer if it leaves a clause unaccounted for, and makes it escalate if a
    /// clause points to an `escalate` option.
    pub fn account(
        &self,
        question: &SpecQuestion,
        assessment: &mut Assessment,
        clauses: &[Clause],
    ) {
        let check = match &self.clause_check {
            Some(check) => check,
            None => self.stand_in.get_or_init(|| self.stand_in_check(question)),
        };
        let answer = assessment.answer_class(question);
        assessment.note(check.verdict(question, clauses, answer));
    }

    fn stand_in_check(&self, question: &SpecQuestion) -> ClauseCheck {
        for stage in &self.stages {
            if let Some(scorer) = &stage.scorer
                && let Model::Linear(head) = &scorer.model
            {
                let stored = StoredHead {
                    centroids: head.centroids.view(),
                    familiar_from: stage.familiar_from,
                };
                return ClauseCheck::from_head(question, &stored);
            }
        }
        ClauseCheck::single_clause(question)
    }

    pub(super) fn allowances(&self, question: &SpecQuestion) -> Vec<Allowance> {
        Allowance::for_bands(question, self.sharing, &self.assured)
    }

    /// Checks an artifact that was read from a file against the question that it claims to be for.
    pub fn check(&self, question: &SpecQuestion) -> Result<(), String> {
        match self.fault(question) {
            Some(fault) => Err(format!(
                "this calibration cannot be used: {fault}; run `decigate calibrate fit` again"
            )),
            None => Ok(()),
        }
    }

    fn fault(&self, question: &SpecQuestion) -> Option<&'static str> {
        if self.stages.is_empty() {
            return Some("it has no stage");
        }
        if !self
            .clause_check
            .iter()
            .all(|check| check.is_sound(question))
        {
            return Some("its clause check does not fit the question");
        }
        let allowances = self.allowances(question);
        let proven = self.report.act_error.meets(question.max_act_error);
        for stage in &self.stages {
            if let Some(fault) = stage.fault(question.floors.len(), &allowances) {
                return Some(fault);
            }
            if let Some(cut) = stage.confident_from
                && !(proven && (0.0..=1.0).contains(&cut))
            {
                return Some("it does not meet the question's max_act_error");
            }
        }
        None
    }
}

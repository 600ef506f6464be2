//! From probabilities and thresholds to a set, and to what bars Act.

use super::Assessment;
use super::bands::Bands;
use crate::{Reason, SpecQuestion, top_class};

/// The set of an unsure answer keeps every band that is at least this probable.
const PLAUSIBLE: f64 = 0.002;

/// How one stage builds its sets.
pub(super) struct SetRule<'a> {
    pub question: &'a SpecQuestion,
    pub bands: Bands,
    /// An answer less probable than this is unsure.
    unsure_below: f64,
    /// The hold for want of examples.
    thin: Reason,
}

impl<'a> SetRule<'a> {
    pub fn new(question: &'a SpecQuestion, groups: &[String], unsure_below: Option<f64>) -> Self {
        let thin = if groups.is_empty() {
            Reason::InsufficientLabels
        } else {
            Reason::GroupThin
        };
        Self {
            question,
            bands: Bands::new(question),
            unsure_below: unsure_below.unwrap_or_default(),
            thin,
        }
    }

    /// Each band's conformal score: its probability, or one if an unsure answer may be that band.
    ///
    /// An unsure answer is never an Act, so its set can be wide for free, and that leaves a floor's
    /// whole allowance to the sure ones. Widening it with a band that escalates would not be free.
    pub fn scores(&self, probabilities: &[f64]) -> Vec<f64> {
        let mut scores = self.bands.masses(probabilities);
        if scores.iter().all(|&mass| mass < self.unsure_below) {
            for (band, score) in scores.iter_mut().enumerate() {
                if *score >= PLAUSIBLE && !self.bands.has_any(band, &self.question.escalate) {
                    *score = 1.0;
                }
            }
        }
        scores
    }

    /// Whether any set can be built. A band with no threshold may rule that out.
    pub fn accepts(&self, thresholds: &[Option<f64>]) -> bool {
        let mut missing = thresholds
            .iter()
            .zip(0..)
            .filter(|(value, _)| value.is_none());
        thresholds.iter().any(Option::is_some)
            && !missing.any(|(_, band)| self.bands.is_essential(self.question, band))
    }

    /// The set is every band that reaches its threshold, and the top one, which can only raise
    /// recall. A band with no threshold is in the set only when on top, and is then held.
    pub fn conclude(&self, probabilities: Vec<f64>, thresholds: &[Option<f64>]) -> Assessment {
        if !self.accepts(thresholds) {
            return Assessment::uncalibrated(probabilities, self.thin);
        }
        let top = top_class(&self.bands.masses(&probabilities));
        let scores = self.scores(&probabilities);
        let threshold = |band: usize| thresholds.get(band).and_then(Option::as_ref);
        let reached = |band| threshold(band).is_some_and(|least| scores.get(band) >= Some(least));
        let set = (0..probabilities.len())
            .filter(|&class| self.bands.of(class) == top || reached(self.bands.of(class)))
            .collect();
        let mut holds = Vec::new();
        if threshold(top).is_none() {
            holds.push(self.thin);
        }
        Assessment {
            probabilities,
            set: Some(set),
            holds,
        }
    }

    /// What the confidence cut says about an answer whose set lies inside `act`.
    pub fn confidence_hold(&self, assessment: &Assessment, cut: Option<f64>) -> Option<Reason> {
        let set = assessment.set.as_ref()?;
        if !set.iter().all(|class| self.question.act.contains(class)) {
            return None;
        }
        let Some(cut) = cut else {
            return Some(Reason::ActErrorUnproven);
        };
        let (_, confidence) = self.bands.top(&assessment.probabilities);
        let too_low = confidence < cut && !assessment.is_ambiguous(self.question);
        too_low.then_some(Reason::LowConfidence)
    }
}

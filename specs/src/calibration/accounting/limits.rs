//! The least scores that each clause must have, and how they are set.

use serde::{Deserialize, Serialize};

use super::Verdict;
use super::reading::Reading;
use crate::QuestionType;

// The share of labelled texts that each test may hold.
const UNLIKE_SHARE: f64 = 0.012;
const OTHER_REQUEST_SHARE: f64 = 0.012;
const ESCALATED_SHARE: f64 = 0.003;
/// A clause that is nearer to a trouble than to the labels is held, as far as these shares allow.
const TROUBLED_SHARES: [f64; 2] = [0.008, 0.03];
/// Where few labelled texts have several clauses, their share says little. So a clause that leads
/// by more than this share of all texts do is never taken for another request.
const CLEAR_LEAD_SHARE: f64 = 0.1;
/// Labels that follow a template are so alike that their shares would hold any rewording. These
/// scores are always enough. Varied labels set limits well below them.
const AMPLE_LIKENESS: f32 = 0.6;
const AMPLE_CALM: f32 = 0.2;
/// To escalate, a clause must be this much more like the option than it would need to act.
const CLEARLY: f32 = 0.05;
/// Fewest held-out texts that can set limits.
const FEWEST_TEXTS: usize = 20;
/// No score reaches this, or its negative.
const BEYOND: f32 = 3.0;

/// A value for each of a [`Reading`]'s scores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Limits {
    likeness: f32,
    calm: f32,
    lead: f32,
    /// The lead that is needed over an `escalate` option.
    lead_on_escalation: f32,
}

/// The lowest scores among one labelled text's clauses, for its own answer.
pub(super) struct Lowest {
    scores: Limits,
    has_several: bool,
}

impl Lowest {
    pub fn of(readings: &[Reading], answer: usize, escalating: &[usize]) -> Self {
        let lowest =
            |score: &dyn Fn(&Reading) -> f32| readings.iter().map(score).fold(BEYOND, f32::min);
        let has_several = readings.len() > 1;
        let on_escalation = |reading: &Reading| match reading.points_to(answer) {
            Some(band) if has_several && escalating.contains(&band) => reading.lead(answer),
            _ => BEYOND,
        };
        let scores = Limits {
            likeness: lowest(&|reading| reading.likeness(answer)),
            calm: lowest(&|reading| reading.calm(answer)),
            lead: lowest(&|reading| reading.lead(answer)),
            lead_on_escalation: lowest(&on_escalation),
        };
        Self {
            scores,
            has_several,
        }
    }
}

impl Limits {
    /// From texts that the centroids which read them never saw. `None` if there are too few.
    pub fn learn(texts: &[Lowest]) -> Option<Self> {
        if texts.len() < FEWEST_TEXTS {
            return None;
        }
        let at =
            |share, score: fn(&Lowest) -> f32| quantile(texts.iter().map(score).collect(), share);
        let [least_calm, most_calm] =
            TROUBLED_SHARES.map(|share| at(share, |text| text.scores.calm));
        let lead_of_several = |text: &Lowest| {
            if text.has_several {
                text.scores.lead
            } else {
                BEYOND
            }
        };
        let clear_lead = at(CLEAR_LEAD_SHARE, |text| text.scores.lead);
        let lead = at(OTHER_REQUEST_SHARE, lead_of_several).min(clear_lead);
        let rarely_escalated = at(ESCALATED_SHARE, |text| text.scores.lead_on_escalation);
        Some(Self {
            likeness: at(UNLIKE_SHARE, |text| text.scores.likeness).min(AMPLE_LIKENESS),
            calm: least_calm.max(0.0).min(most_calm).min(AMPLE_CALM),
            lead,
            lead_on_escalation: rarely_escalated.max(lead).min(0.0),
        })
    }

    /// For one centroid a class, where no labelled clause is left to learn from. The novelty
    /// threshold says how close together a class's texts lie, and more bands make a chance rival
    /// nearer. The coefficients suit the public sets in `docs/clauses.md`.
    pub fn estimate(familiar_from: f32, bands: usize, kind: QuestionType) -> Self {
        let familiar_from = familiar_from.clamp(0.0, 1.0);
        // A text may rightly have clauses on both sides of a noul or a score.
        let leeway = if kind == QuestionType::Choice {
            0.0
        } else {
            0.05
        };
        let lead = -0.04 - 0.035 * (bands as f32).ln() - leeway;
        Self {
            likeness: 0.45 * familiar_from + 0.06 - leeway,
            calm: 0.22 * familiar_from - 0.25,
            lead,
            lead_on_escalation: lead,
        }
    }

    pub fn verdict(&self, readings: &[Reading], answer: usize, escalating: &[usize]) -> Verdict {
        // What a text of one clause asks for is the classifier's to say.
        let has_several = readings.len() > 1;
        let mut verdict = Verdict::Accounted;
        for reading in readings {
            let lead = reading.lead(answer);
            let escalates = reading.points_to(answer).is_some_and(|band| {
                escalating.contains(&band) && reading.likeness(band) >= self.likeness + CLEARLY
            });
            if has_several && escalates && lead < self.lead_on_escalation {
                return Verdict::Escalates;
            }
            let is_supported = reading.likeness(answer) >= self.likeness
                && reading.calm(answer) >= self.calm
                && (!has_several || lead >= self.lead);
            if !is_supported {
                verdict = Verdict::Unaccounted;
            }
        }
        verdict
    }

    pub fn is_sound(&self) -> bool {
        let limits = [self.likeness, self.calm, self.lead, self.lead_on_escalation];
        limits.iter().all(|limit| limit.abs() <= BEYOND)
    }
}

/// The score that a share of `scores` fall below. The rank is one standard error higher, so that
/// an odd text or two in a small set cannot switch a test off.
fn quantile(mut scores: Vec<f32>, share: f64) -> f32 {
    scores.sort_by(f32::total_cmp);
    let expected = share * scores.len() as f64;
    let rank = (expected + expected.sqrt()).round() as usize;
    scores.get(rank).copied().unwrap_or(BEYOND)
}

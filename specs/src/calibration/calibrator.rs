//! The fitted artifact, and what it makes of one input.

use serde::{Deserialize, Serialize};

use super::bands::Bands;
use super::conformal::{allowed_misses, rank};
use super::examples::group_index;
use super::scorer::Scorer;
use super::{Assessment, Evidence, Report};
use crate::{Reason, SpecQuestion, top_class};

/// One question's calibration, for a whole route. It holds no text and no example's vector.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fitted {
    /// One for each backend of the route, in order.
    pub stages: Vec<Calibrator>,
    /// How many stages divide each floor's allowance: one, except in a cascade.
    pub(super) sharing: usize,
    pub report: Report,
}

impl Fitted {
    /// Gives every stage the confidence cut that the report arrived at.
    pub(super) fn new(mut stages: Vec<Calibrator>, sharing: usize, report: Report) -> Self {
        stages
            .iter_mut()
            .for_each(|stage| stage.confident_from = report.act_error.cut());
        Self {
            stages,
            sharing,
            report,
        }
    }

    /// Stands for what gives the probabilities. Renewing thresholds leaves it as it is.
    pub fn classifier_digest(&self) -> String {
        let scorers: Vec<_> = self.stages.iter().map(|stage| &stage.scorer).collect();
        blake3::hash(&serde_json::to_vec(&scorers).unwrap_or_default()).to_string()
    }

    /// Each class's mean embedding, if a head was fitted.
    pub fn centroids(&self) -> Vec<Vec<f32>> {
        let scorers = self.stages.iter().filter_map(|stage| stage.scorer.as_ref());
        let mut heads = scorers.filter_map(|scorer| match &scorer.model {
            super::scorer::Model::Head(head) => Some(head.centroid_rows()),
            _ => None,
        });
        heads.next().unwrap_or_default()
    }

    /// Whether synthetic rows were counted as evidence.
    pub fn synthetic(&self) -> bool {
        self.report.rows.synthetic_counted
    }

    /// Checks an artifact that was read from a file against the question that it claims to be for.
    pub fn check(&self, question: &SpecQuestion) -> Result<(), String> {
        let misses = allowed_misses(question, self.sharing);
        let bound = &self.report.act_error;
        let proven = |cut| (0.0..=1.0).contains(&cut) && bound.meets(question.max_act_error);
        let faults = self.stages.iter().flat_map(|stage| {
            let sets = || stage.thresholds.iter().flatten();
            let supported = |set: &Thresholds| {
                set.counts
                    .iter()
                    .zip(&misses)
                    .all(|(&count, &miss)| rank(count, miss) > 0)
            };
            [
                (
                    stage
                        .scorer
                        .iter()
                        .all(|scorer| scorer.is_sound(question.floors.len())),
                    "its weights do not fit the question",
                ),
                (
                    stage.thresholds.len() == stage.groups.len().max(1),
                    "its thresholds do not match its groups",
                ),
                (
                    sets().all(|set| set.is_sound(misses.len())),
                    "its thresholds do not fit the question",
                ),
                (
                    sets().all(supported),
                    "it has too few examples for the question's floors",
                ),
                (
                    stage.familiar_from.is_finite(),
                    "its novelty guard is not a number",
                ),
                (
                    stage.confident_from.is_none_or(proven),
                    "it does not meet the question's max_act_error",
                ),
            ]
        });
        match [(!self.stages.is_empty(), "it has no stage")]
            .into_iter()
            .chain(faults)
            .find(|(sound, _)| !sound)
        {
            Some((_, fault)) => Err(format!(
                "this calibration cannot be used: {fault}; run `decigate calibrate fit` again"
            )),
            None => Ok(()),
        }
    }
}

/// The calibration of one stage of a route.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibrator {
    /// `None` if too few rows reached this stage to train on.
    pub(super) scorer: Option<Scorer>,
    /// An input less like the training rows than this is novel.
    pub(super) familiar_from: f64,
    pub(super) groups: Vec<String>,
    /// By group; `None` where a class has too few examples.
    pub(super) thresholds: Vec<Option<Thresholds>>,
    /// The least probability at which to act; `None` if no cut was shown to meet `max_act_error`.
    pub(super) confident_from: Option<f64>,
}

/// By band: the least probability that puts it in the set, and how many examples that rests on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Thresholds {
    pub values: Vec<f64>,
    pub counts: Vec<usize>,
}

impl Thresholds {
    fn is_sound(&self, bands: usize) -> bool {
        (self.values.len(), self.counts.len()) == (bands, bands)
            && self
                .values
                .iter()
                .all(|value| (0.0..=1.0 + 1e-9).contains(value))
            && self
                .counts
                .iter()
                .all(|&count| u32::try_from(count).is_ok())
    }
}

impl Calibrator {
    /// `None` if the evidence is of another kind or width than this stage was fitted on, or it was not fitted.
    pub fn assess(
        &self,
        question: &SpecQuestion,
        evidence: &Evidence,
        group: Option<&str>,
    ) -> Option<Assessment> {
        let reading = self.scorer.as_ref()?.read(evidence)?;
        if reading.probabilities.len() != question.question.class_count() {
            return None;
        }
        let thresholds =
            match group_index(&self.groups, group).and_then(|group| self.thresholds.get(group)) {
                Some(thresholds) => thresholds
                    .as_ref()
                    .map(|set| set.values.as_slice())
                    .ok_or(thin(&self.groups)),
                None => Err(Reason::GroupMissing),
            };
        let novel = reading.familiarity < self.familiar_from;
        let mut assessment = conclude(
            &Bands::new(question),
            reading.probabilities,
            thresholds,
            novel,
        );
        assessment
            .holds
            .extend(confidence_hold(question, &assessment, self.confident_from));
        Some(assessment)
    }

    /// Whether enough rows reached this stage to fit it. If not, it assesses nothing.
    pub fn is_fitted(&self) -> bool {
        self.scorer.is_some()
    }
}

/// The hold for a class with too few examples.
pub(super) fn thin(groups: &[String]) -> Reason {
    if groups.is_empty() {
        Reason::InsufficientLabels
    } else {
        Reason::GroupThin
    }
}

/// Builds the set: every band that reaches its threshold, and the top one. Adding that can only raise recall.
pub(super) fn conclude(
    bands: &Bands,
    probabilities: Vec<f64>,
    thresholds: Result<&[f64], Reason>,
    novel: bool,
) -> Assessment {
    let set = thresholds.ok().map(|thresholds| {
        let masses = bands.masses(&probabilities);
        let top = top_class(&masses);
        let kept = |band| band == top || masses.get(band) >= thresholds.get(band);
        (0..probabilities.len())
            .filter(|&class| kept(bands.of(class)))
            .collect()
    });
    let holds = thresholds
        .err()
        .into_iter()
        .chain(novel.then_some(Reason::NovelInput))
        .collect();
    Assessment {
        probabilities,
        set,
        holds,
    }
}

/// What the confidence cut says about an answer whose set lies inside `act`.
pub(super) fn confidence_hold(
    question: &SpecQuestion,
    assessment: &Assessment,
    cut: Option<f64>,
) -> Option<Reason> {
    assessment
        .set
        .as_ref()
        .filter(|set| set.iter().all(|class| question.act.contains(class)))?;
    let Some(cut) = cut else {
        return Some(Reason::ActErrorUnproven);
    };
    let (_, confidence) = Bands::new(question).top(&assessment.probabilities);
    (confidence < cut && !assessment.is_ambiguous(question)).then_some(Reason::LowConfidence)
}

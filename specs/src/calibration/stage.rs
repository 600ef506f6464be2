//! Cross-fitting one stage of a route: each row is scored by a head that never saw its unit.

use std::collections::{BTreeMap, BTreeSet};

use super::conformal::Quantile;
use super::examples::Example;
use super::folds::{FoldSet, Folds};
use super::heads::{Lesson, MIN_FITTING};
use super::scorer::{Model, Scorer, Shape};
use super::temperature::{self, Scored, softmax};
use super::trial::Reading;
use super::{Calibrator, Evidence};

/// A synthetic or picked row's say in the temperature, beside that of a row drawn at random.
const UNCOUNTED_WEIGHT: f64 = 0.05;
/// With fewer rows to judge by, a backend's own probabilities are left as they are.
const MIN_TO_RESCALE: usize = 10;

/// Keeps the temperature usable where the folds' heads learnt next to nothing.
const MOST_GROWTH: f64 = 4.0;

/// A row that reached the stage.
struct Member<'a> {
    /// Its place among all the examples.
    position: usize,
    example: Example<'a>,
    evidence: &'a Evidence,
    fold: usize,
}

pub(super) struct Stage<'a> {
    members: Vec<Member<'a>>,
    shape: Shape,
    /// By class: the fold of each unit that has it.
    units: Vec<Vec<usize>>,
}

/// The models of one stage, by the folds that each was trained on.
pub(super) struct Models(BTreeMap<FoldSet, Model>);

/// What held-out scores say of a stage.
pub(super) struct Measured {
    pub temperature: f64,
    pub familiar_from: f64,
    /// By position among all the examples.
    pub readings: BTreeMap<usize, Reading>,
}

impl<'a> Stage<'a> {
    /// The examples that have evidence at `index`, which is all of one `shape`.
    pub fn new(
        examples: &[Example<'a>],
        folds: &Folds,
        index: usize,
        shape: Shape,
        classes: usize,
    ) -> Self {
        let mut members = Vec::new();
        let mut seen = BTreeSet::new();
        let mut units = vec![Vec::new(); classes];
        for (position, &example) in examples.iter().enumerate() {
            let Some(evidence) = example.row.evidence_at(index) else {
                continue;
            };
            let fold = folds.of(&example);
            if seen.insert((example.unit, example.row.class))
                && let Some(units) = units.get_mut(example.row.class)
            {
                units.push(fold);
            }
            members.push(Member {
                position,
                example,
                evidence,
                fold,
            });
        }
        Self {
            members,
            shape,
            units,
        }
    }

    /// How many more units of a class the folds in `set` need before a head can learn it.
    pub fn lacks(&self, class: usize, set: FoldSet) -> usize {
        if self.shape == Shape::Scores {
            return 0;
        }
        let units = self.units.get(class).into_iter().flatten();
        let present = units.filter(|&&fold| set.contains(fold));
        MIN_FITTING - present.take(MIN_FITTING).count()
    }

    fn learns(&self, class: usize) -> bool {
        self.lacks(class, FoldSet::ALL) == 0
    }

    /// What the head that scores a fold trains on. Heads for documents are slow to train.
    pub fn training_for(&self, folds: &Folds, fold: usize) -> FoldSet {
        match self.shape {
            Shape::Windows { .. } => folds.training_for(fold, 2),
            Shape::Layers { .. } | Shape::Scores => folds.training_for(fold, 1),
        }
    }

    /// A model for each set; none if fewer than two classes can be learnt.
    pub fn train(&self, sets: BTreeSet<FoldSet>, tick: &mut dyn FnMut(f64)) -> Models {
        let classes = self.units.len();
        let learnt = (0..classes).filter(|&class| self.learns(class)).count();
        if learnt < 2 || self.members.is_empty() {
            return Models(BTreeMap::new());
        }
        let lessons: Vec<_> = self
            .members
            .iter()
            .filter(|member| self.learns(member.example.row.class))
            .map(|member| Lesson {
                evidence: member.evidence,
                class: member.example.row.class,
                fold: member.fold,
            })
            .collect();
        let sets: Vec<_> = sets.into_iter().collect();
        let models = Model::train(&lessons, &sets, self.shape, classes, tick);
        Models(sets.into_iter().zip(models).collect())
    }

    /// Scores members with the heads that `head_for` names for their folds, then sets the
    /// temperature and the novelty guard by those scores.
    pub fn measure(
        &self,
        models: &Models,
        head_for: impl Fn(usize) -> Option<FoldSet>,
    ) -> Measured {
        let mut held_out = Vec::new();
        for member in &self.members {
            if let Some(model) = head_for(member.fold).and_then(|set| models.0.get(&set))
                && let Some(logits) = model.logits(member.evidence)
            {
                held_out.push((member, logits, model.familiarity(member.evidence)));
            }
        }

        let mut scored = Vec::new();
        let mut familiarities = BTreeMap::new();
        for (member, logits, familiarity) in &held_out {
            let Example {
                row,
                unit,
                counts_in,
            } = member.example;
            // A class that no head learnt leaves no trace.
            if !self.learns(row.class) {
                continue;
            }
            let mut weight = UNCOUNTED_WEIGHT;
            if counts_in.is_some() {
                weight = 1.0;
                familiarities.entry(unit).or_insert((*familiarity, unit));
            }
            scored.push(Scored {
                logits,
                class: row.class,
                weight,
            });
        }
        if self.shape == Shape::Scores && scored.len() < MIN_TO_RESCALE {
            scored.clear();
        }
        let prior = self.prior();
        let temperature = temperature::fit(&scored, &prior);
        let novelty = Quantile::novelty(familiarities.into_values().collect());
        let familiar_from = |unit| {
            novelty
                .as_ref()
                .map_or(-1.0, |novelty| novelty.without(unit))
        };

        let mut readings = BTreeMap::new();
        for (member, logits, familiarity) in held_out {
            let reading = Reading {
                probabilities: softmax(&logits, temperature, &prior),
                novel: familiarity < familiar_from(Some(member.example.unit)),
            };
            readings.insert(member.position, reading);
        }
        Measured {
            temperature,
            familiar_from: familiar_from(None),
            readings,
        }
    }

    /// The stage as it is stored, with the head of all folds, and no thresholds yet.
    pub fn calibrator(&self, models: &Models, folds: &Folds, measured: &Measured) -> Calibrator {
        let scale = |fold| Some(models.0.get(&self.training_for(folds, fold))?.scale());
        let typical = folds.scored().filter_map(scale).sum::<f64>() / folds.scored().len() as f64;
        let scorer = models.0.get(&FoldSet::ALL).map(|model| {
            // More rows make larger weights. Left alone, they would push more of a class below
            // the thresholds that the held-out scores set.
            let growth = model.scale() / typical;
            let growth = if growth > 1.0 {
                growth.min(MOST_GROWTH)
            } else {
                1.0
            };
            Scorer {
                model: model.clone(),
                temperature: measured.temperature * growth,
                prior: self.prior(),
            }
        });
        Calibrator {
            scorer,
            familiar_from: measured.familiar_from,
            ..Calibrator::default()
        }
    }

    /// By class: the log of its share of the counted rows, less that of its share in training.
    fn prior(&self) -> Vec<f64> {
        let counted = self.log_shares(|member| member.example.counts_in.is_some());
        match self.shape {
            Shape::Layers { .. } => {
                let trained = self.log_shares(|_| true);
                counted
                    .iter()
                    .zip(trained)
                    .map(|(real, learnt)| real - learnt)
                    .collect()
            }
            // A head for documents weighs every class alike.
            Shape::Windows { .. } => counted,
            Shape::Scores => vec![0.0; counted.len()],
        }
    }

    /// Each class starts with one row, so that no share is zero.
    fn log_shares(&self, included: impl Fn(&Member) -> bool) -> Vec<f64> {
        let mut counts = vec![1.0; self.units.len()];
        for member in self.members.iter().filter(|member| included(member)) {
            if let Some(count) = counts.get_mut(member.example.row.class) {
                *count += 1.0;
            }
        }
        let total: f64 = counts.iter().sum();
        counts.iter().map(|count| (count / total).ln()).collect()
    }
}

//! Fitting one stage of a route, and assessing each of its rows as if it were new.

use std::collections::BTreeMap;

use super::bands::Bands;
use super::calibrator::{Thresholds, conclude, thin};
use super::conformal::{Quantile, thresholds};
use super::examples::Example;
use super::scorer::{Model, Reading, Scorer, Shape};
use super::split::{FOLDS, Split};
use super::temperature::{self, Scored};
use super::{Assessment, Calibrator, Evidence};

/// A synthetic row's say in the temperature, beside a real one's. Written examples tend to be easy.
const UNCOUNTED_WEIGHT: f64 = 0.05;
/// With fewer rows to judge by, a backend's own probabilities are left as they are.
const MIN_TO_RESCALE: usize = 10;

/// The rows that reached one stage. `evidence` is in the order of `examples`.
pub(super) struct Stage<'a> {
    pub examples: Vec<Example<'a>>,
    pub evidence: Vec<&'a Evidence>,
    pub shape: Shape,
    pub split: Split,
    pub classes: usize,
    pub bands: &'a Bands,
    pub misses: &'a [f64],
    pub groups: &'a [String],
}

/// What the calibration rows say under one scorer.
struct Quantiles {
    /// In the order of the split's cells.
    cells: Vec<Option<Quantile>>,
    novelty: Option<Quantile>,
}

impl Stage<'_> {
    pub fn can_fit(&self) -> bool {
        match self.shape {
            Shape::Embeddings { .. } => self.split.trained.len() >= 2,
            Shape::Scores => !self.examples.is_empty(),
        }
    }

    /// The calibrator, with no confidence cut yet, and each counted row's assessment by one that never saw its unit.
    /// `tick` is called once for each fold and once more.
    pub fn fit(&self, tick: &mut dyn FnMut()) -> (Calibrator, Vec<Option<Assessment>>) {
        let mut held_out = vec![None; self.examples.len()];
        let mut calibrator = Calibrator {
            scorer: None,
            familiar_from: -1.0,
            groups: self.groups.to_vec(),
            thresholds: vec![None; self.groups.len().max(1)],
            confident_from: None,
        };
        if !self.can_fit() {
            (0..=FOLDS).for_each(|_| tick());
            return (calibrator, held_out);
        }
        // The last model, with no fold left out, is the one that is kept.
        let left_out = || (0..FOLDS).map(Some).chain([None]);
        let models: Vec<_> = left_out()
            .map(|fold| self.train(fold))
            .inspect(|_| tick())
            .collect();
        let shares = self.class_shares();
        let prior: Vec<_> = shares
            .iter()
            .map(|share| {
                if self.shape == Shape::Scores {
                    0.0
                } else {
                    share.ln()
                }
            })
            .collect();
        let mut scored = self.out_of_fold(&models, &shares);
        if self.shape == Shape::Scores && scored.len() < MIN_TO_RESCALE {
            scored.clear();
        }
        for (model, fold) in models.into_iter().zip(left_out()) {
            let others: Vec<_> = scored
                .iter()
                .filter(|(own, _)| Some(*own) != fold)
                .map(|(_, row)| row)
                .collect();
            let scorer = Scorer {
                model,
                temperature: temperature::fit(&others, &prior),
                prior: prior.clone(),
            };
            let quantiles = self.quantiles(&scorer);
            for ((example, evidence), slot) in
                self.examples.iter().zip(&self.evidence).zip(&mut held_out)
            {
                if self.fold(example) == fold {
                    *slot = scorer
                        .read(evidence)
                        .and_then(|reading| self.assess(example, reading, &quantiles));
                }
            }
            if fold.is_none() {
                let groups = quantiles
                    .cells
                    .chunks(self.bands.count())
                    .zip(self.split.cells.chunks(self.bands.count()));
                let sets = groups.map(|(quantiles, cells)| {
                    let counts = cells.iter().map(|cell| cell.calibrating.len()).collect();
                    Some(Thresholds {
                        values: thresholds(quantiles, None)?,
                        counts,
                    })
                });
                calibrator.thresholds = sets.collect();
                calibrator.familiar_from = quantiles
                    .novelty
                    .map_or(-1.0, |novelty| novelty.without(None));
                calibrator.scorer = Some(scorer);
            }
        }
        (calibrator, held_out)
    }

    /// `None` for a unit that calibrates.
    fn fold(&self, example: &Example) -> Option<usize> {
        self.split.folds.get(&example.unit).copied()
    }

    fn at<'s>(
        &'s self,
        positions: &'s [usize],
    ) -> impl Iterator<Item = (&'s Example<'s>, &'s Evidence)> {
        positions.iter().filter_map(|&position| {
            Some((self.examples.get(position)?, *self.evidence.get(position)?))
        })
    }

    fn train(&self, left_out: Option<usize>) -> Model {
        let rows = self
            .at(&self.split.training)
            .filter(|(example, _)| self.fold(example) != left_out);
        let rows: Vec<_> = rows
            .map(|(example, evidence)| (evidence, example.row.class))
            .collect();
        Model::train(&rows, self.shape, self.classes)
    }

    /// Each class's share of the counted rows, with one more of each so that none is zero.
    fn class_shares(&self) -> Vec<f64> {
        let counted = || {
            self.examples
                .iter()
                .filter(|example| example.counts_in.is_some())
        };
        let total = (counted().count() + self.classes) as f64;
        (0..self.classes)
            .map(|class| {
                (counted()
                    .filter(|example| example.row.class == class)
                    .count()
                    + 1) as f64
                    / total
            })
            .collect()
    }

    /// Each training row's fold, and its logits from the model that left that fold out.
    /// The weights undo the split, which takes a larger share from a rare class.
    fn out_of_fold(&self, models: &[Model], shares: &[f64]) -> Vec<(usize, Scored)> {
        let say = |example: &Example| {
            if example.counts_in.is_some() {
                1.0
            } else {
                UNCOUNTED_WEIGHT
            }
        };
        let mut totals = BTreeMap::<_, f64>::new();
        for (example, _) in self.at(&self.split.training) {
            *totals.entry(example.row.class).or_default() += say(example);
        }
        let scored = self
            .at(&self.split.training)
            .filter_map(|(example, evidence)| {
                let fold = self.fold(example)?;
                let class = example.row.class;
                let weight = say(example) * shares.get(class)? / totals.get(&class)?;
                Some((
                    fold,
                    Scored {
                        logits: models.get(fold)?.read(evidence)?.0,
                        class,
                        weight,
                    },
                ))
            });
        scored.collect()
    }

    fn quantiles(&self, scorer: &Scorer) -> Quantiles {
        let mut familiarity = BTreeMap::new();
        let cells = self.split.cells.iter().map(|cell| {
            let scores = self
                .at(&cell.calibrating)
                .filter_map(|(example, evidence)| {
                    let reading = scorer.read(evidence)?;
                    familiarity
                        .entry(example.unit)
                        .or_insert(reading.familiarity);
                    Some((
                        *self.bands.masses(&reading.probabilities).get(cell.band)?,
                        example.unit,
                    ))
                });
            Quantile::conformal(scores.collect(), *self.misses.get(cell.band)?)
        });
        let cells = cells.collect();
        Quantiles {
            cells,
            novelty: Quantile::novelty(
                familiarity
                    .into_iter()
                    .map(|(unit, score)| (score, unit))
                    .collect(),
            ),
        }
    }

    fn assess(
        &self,
        example: &Example,
        reading: Reading,
        quantiles: &Quantiles,
    ) -> Option<Assessment> {
        let own = Some(example.unit);
        let values = thresholds(
            quantiles
                .cells
                .chunks(self.bands.count())
                .nth(example.counts_in?)?,
            own,
        );
        let novel = quantiles
            .novelty
            .as_ref()
            .is_some_and(|novelty| reading.familiarity < novelty.without(own));
        Some(conclude(
            self.bands,
            reading.probabilities,
            values.as_deref().ok_or(thin(self.groups)),
            novel,
        ))
    }
}

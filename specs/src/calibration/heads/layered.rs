//! The head for short texts: logistic regression on [`Features`].

use ndarray::{Array2, aview1};
use serde::{Deserialize, Serialize};

use super::Lesson;
use super::centroids::{Centroids, bounded};
use super::descent::descend;
use super::features::Features;
use crate::calibration::folds::FoldSet;
use crate::calibration::{Evidence, packed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayeredHead {
    features: Features,
    /// A row for each class.
    #[serde(with = "packed::half")]
    pub weights: Array2<f32>,
    /// Of the last layer.
    pub centroids: Centroids,
}

impl LayeredHead {
    /// One head for each set of folds. Every lesson has this depth and width.
    pub fn train(
        lessons: &[Lesson],
        sets: &[FoldSet],
        classes: usize,
        (depth, width): (usize, usize),
        tick: &mut dyn FnMut(f64),
    ) -> Vec<Self> {
        let features = Features::new(lessons, depth, width);
        let solutions = descend(lessons, sets, &features, classes, tick);
        let mut heads = Vec::new();
        for (weights, set) in solutions.into_iter().zip(sets) {
            let members = lessons
                .iter()
                .filter(|lesson| set.contains(lesson.fold))
                .filter_map(|lesson| {
                    Some((lesson.class, aview1(lesson.evidence.layers().last()?)))
                });
            heads.push(Self {
                features: features.clone(),
                weights: weights.mapv_into(packed::half::round),
                centroids: Centroids::of(members, classes, width),
            });
        }
        heads
    }

    /// Each class's logit. `None` for evidence of another kind, depth or width.
    pub fn logits(&self, evidence: &Evidence) -> Option<Vec<f64>> {
        let features = self.features.of(evidence)?;
        let logits = self.weights.dot(&aview1(&features));
        Some(logits.into_iter().map(f64::from).collect())
    }

    pub fn is_sound(&self, classes: usize) -> bool {
        let centroids = self.centroids.view();
        self.weights.dim() == (classes, self.features.count())
            && centroids.nrows() == classes
            && self.features.is_sound(centroids.ncols())
            && bounded(&self.weights)
            && bounded(centroids)
    }
}

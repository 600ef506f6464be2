//! A linear head on sentence embeddings. A document's logit for a class is that of its best window.

use ndarray::{Array2, ArrayView1, aview1};
use serde::{Deserialize, Serialize};

use super::centroids::{Centroids, bounded};
use super::training::{Training, best_match};
use crate::calibration::{Evidence, packed};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinearHead {
    /// Trained on windows of documents. Only format 1 has such a head for whole short texts.
    windowed: bool,
    /// A row for each class.
    #[serde(with = "packed")]
    pub weights: Array2<f32>,
    bias: Vec<f32>,
    pub centroids: Centroids,
}

impl LinearHead {
    /// Logistic regression on documents, with every class weighted alike. All have this width.
    pub fn train(rows: &[(&Evidence, usize)], classes: usize, width: usize) -> Self {
        let (weights, bias) = Training::new(rows, classes, width).solve();
        let passages = rows.iter().filter_map(|&(evidence, class)| {
            let (_, window) = best_window(weights.row(class), evidence)?;
            Some((class, window))
        });
        let centroids = Centroids::of(passages, classes, width);
        Self {
            windowed: true,
            weights,
            bias,
            centroids,
        }
    }

    /// Each class's logit. `None` for evidence of another kind or width.
    pub fn logits(&self, evidence: &Evidence) -> Option<Vec<f64>> {
        if matches!(evidence, Evidence::Windows(_)) != self.windowed
            || evidence.width()? != self.weights.ncols()
        {
            return None;
        }
        let mut logits = Vec::with_capacity(self.bias.len());
        for (direction, &bias) in self.weights.rows().into_iter().zip(&self.bias) {
            let (best, _) = best_window(direction, evidence)?;
            logits.push(f64::from(best) + f64::from(bias));
        }
        Some(logits)
    }

    pub fn is_sound(&self, classes: usize) -> bool {
        self.weights.nrows() == classes
            && self.bias.len() == classes
            && self.centroids.view().dim() == self.weights.dim()
            && bounded(&self.weights)
            && bounded(&self.bias)
            && bounded(self.centroids.view())
    }
}

fn best_window<'a>(
    direction: ArrayView1<f32>,
    evidence: &'a Evidence,
) -> Option<(f32, ArrayView1<'a, f32>)> {
    best_match(
        direction,
        evidence.windows().iter().map(|window| aview1(window)),
    )
}

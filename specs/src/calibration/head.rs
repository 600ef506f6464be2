//! A linear head on frozen embeddings. A document's logit for a class is that of its best window.

use ndarray::{Array2, ArrayView1, aview1};
use serde::{Deserialize, Serialize};

use super::training::{Training, best_match};
use super::{Evidence, packed};

/// Fewest independent rows behind a class's weights and centroid, so that neither is one example's vector.
pub(super) const MIN_FITTING: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Head {
    /// Trained on windows of documents, not on whole short texts.
    windowed: bool,
    /// A row for each class.
    #[serde(with = "packed")]
    weights: Array2<f32>,
    bias: Vec<f32>,
    /// The mean direction of each class, for the novelty guard.
    #[serde(with = "packed")]
    centroids: Array2<f32>,
}

impl Head {
    pub fn centroid_rows(&self) -> Vec<Vec<f32>> {
        self.centroids
            .outer_iter()
            .map(|row| row.to_vec())
            .collect()
    }

    /// Multinomial logistic regression with every class weighted alike. All evidence has the given width.
    pub fn train(
        rows: &[(&Evidence, usize)],
        classes: usize,
        width: usize,
        windowed: bool,
    ) -> Self {
        let (weights, bias) = Training::new(rows, classes, width).solve();
        let mut centroids = Array2::zeros((classes, width));
        for &(evidence, class) in rows {
            if let Some((_, window)) = best_window(weights.row(class), evidence) {
                centroids.row_mut(class).scaled_add(1.0, &window);
            }
        }
        for mut centroid in centroids.rows_mut() {
            centroid /= centroid.dot(&centroid).sqrt().max(f32::EPSILON);
        }
        Self {
            windowed,
            weights,
            bias,
            centroids,
        }
    }

    /// Each class's logit, and the cosine to the nearest centroid. `None` for evidence of another kind or width.
    pub fn read(&self, evidence: &Evidence) -> Option<(Vec<f64>, f64)> {
        if matches!(evidence, Evidence::Windows(_)) != self.windowed
            || evidence.width()? != self.weights.ncols()
        {
            return None;
        }
        let best = |direction| best_window(direction, evidence).map(|(value, _)| f64::from(value));
        let logits = self
            .weights
            .rows()
            .into_iter()
            .zip(&self.bias)
            .map(|(row, &bias)| Some(best(row)? + f64::from(bias)));
        Some((
            logits.collect::<Option<_>>()?,
            self.centroids
                .rows()
                .into_iter()
                .filter_map(best)
                .fold(-1.0, f64::max),
        ))
    }

    /// Whether it was trained on any example of the class.
    pub fn knows(&self, class: usize) -> bool {
        self.centroids
            .outer_iter()
            .nth(class)
            .is_some_and(|centroid| centroid.iter().any(|&value| value != 0.0))
    }

    pub fn is_sound(&self, classes: usize) -> bool {
        (self.weights.nrows(), self.bias.len(), self.centroids.dim())
            == (classes, classes, self.weights.dim())
            && self
                .weights
                .iter()
                .chain(&self.bias)
                .chain(&self.centroids)
                .all(|value| value.abs() < 1e12)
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

//! The mean direction of each class, for the novelty guard.

use ndarray::{Array2, ArrayView1, ArrayView2, aview1};
use serde::{Deserialize, Serialize};

use crate::calibration::{Evidence, packed};

/// A unit row for each class, or zeros for one that was not trained.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Centroids(#[serde(with = "packed")] Array2<f32>);

impl Centroids {
    pub fn of<'a>(
        members: impl Iterator<Item = (usize, ArrayView1<'a, f32>)>,
        classes: usize,
        width: usize,
    ) -> Self {
        let mut sums = Array2::<f32>::zeros((classes, width));
        for (class, vector) in members {
            sums.row_mut(class).scaled_add(1.0, &vector);
        }
        for mut sum in sums.rows_mut() {
            sum /= sum.dot(&sum).sqrt().max(f32::EPSILON);
        }
        Self(sums)
    }

    pub fn view(&self) -> ArrayView2<'_, f32> {
        self.0.view()
    }

    /// The greatest cosine between a centroid and a window. The widths must agree.
    pub fn familiarity(&self, evidence: &Evidence) -> f64 {
        let mut nearest = -1.0_f32;
        for window in evidence.windows() {
            for centroid in self.0.rows() {
                nearest = nearest.max(centroid.dot(&aview1(window)));
            }
        }
        f64::from(nearest)
    }

    /// Whether any example of the class was trained on.
    pub fn knows(&self, class: usize) -> bool {
        let centroid = self.0.outer_iter().nth(class);
        centroid.is_some_and(|centroid| centroid.iter().any(|&value| value != 0.0))
    }
}

/// Whether the numbers are too small to overflow a logit. NaN is not.
pub fn bounded<'a>(values: impl IntoIterator<Item = &'a f32>) -> bool {
    values.into_iter().all(|value| value.abs() < 1e12)
}

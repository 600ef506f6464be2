//! What a head sees of a short text: two centred layers, and a non-linear view of them.
//!
//! The view is the absolute value of each coordinate after a fixed, random rotation. It stands in
//! for a kernel, but depends on no example and takes no room in the artifact.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use ndarray::{Array2, aview1};
use serde::{Deserialize, Serialize};

use super::Lesson;
use super::centroids::bounded;
use crate::calibration::examples::layers_read;
use crate::calibration::{Evidence, packed};

/// The last feature, which carries the bias.
const CONSTANT: f32 = 0.3;
/// Seeds the rotation. Stored heads depend on it.
const ROTATION: &[u8] = b"decigate layered head";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Features {
    /// How many layers the encoder gives.
    depth: usize,
    /// The mean of all training rows, for each layer that is read.
    #[serde(with = "packed")]
    means: Array2<f32>,
}

impl Features {
    /// Every lesson has this depth and width.
    pub fn new(lessons: &[Lesson], depth: usize, width: usize) -> Self {
        let read = layers_read(depth);
        let mut means = Array2::zeros((read.len(), width));
        let share = 1.0 / lessons.len().max(1) as f32;
        for lesson in lessons {
            for (mut mean, &index) in means.rows_mut().into_iter().zip(&read) {
                if let Some(layer) = lesson.evidence.layers().get(index) {
                    mean.scaled_add(share, &aview1(layer));
                }
            }
        }
        Self { depth, means }
    }

    pub fn count(&self) -> usize {
        self.means.len() + self.rotated_count() + 1
    }

    fn rotated_count(&self) -> usize {
        self.means.len().next_power_of_two()
    }

    /// A vector of about unit length. `None` for evidence of another kind, depth or width.
    pub fn of(&self, evidence: &Evidence) -> Option<Vec<f32>> {
        let layers = evidence.layers();
        if layers.len() != self.depth || evidence.width()? != self.means.ncols() {
            return None;
        }
        // The layers share half of the squared length, and the non-linear view has the rest.
        let length = FRAC_1_SQRT_2 / (self.means.nrows() as f32).sqrt();
        let mut features = Vec::with_capacity(self.count());
        for (index, mean) in layers_read(self.depth).into_iter().zip(self.means.rows()) {
            let centred = &aview1(layers.get(index)?) - &mean;
            let scale = length / centred.dot(&centred).sqrt().max(f32::EPSILON);
            features.extend(centred.iter().map(|value| value * scale));
        }

        let mut rotated = features.clone();
        rotated.resize(self.rotated_count(), 0.0);
        rotate(&mut rotated);
        // Each coordinate is now close to normal, which gives its absolute value's mean and spread.
        let typical = FRAC_1_SQRT_2 * (FRAC_2_PI / rotated.len() as f32).sqrt();
        let stretch = (1.0 - FRAC_2_PI).sqrt().recip();
        features.extend(
            rotated
                .iter()
                .map(|value| (value.abs() - typical) * stretch),
        );
        features.push(CONSTANT);
        Some(features)
    }

    pub fn is_sound(&self, width: usize) -> bool {
        self.depth > 0
            && self.means.dim() == (layers_read(self.depth).len(), width)
            && bounded(&self.means)
    }
}

/// Two rounds of random signs and a Walsh-Hadamard transform. The length is a power of two.
fn rotate(values: &mut [f32]) {
    let mut stream = blake3::Hasher::new().update(ROTATION).finalize_xof();
    let mut signs = vec![0_u8; values.len()];
    let scale = (values.len() as f32).sqrt().recip();
    for _ in 0..2 {
        stream.fill(&mut signs);
        for (value, sign) in values.iter_mut().zip(&signs) {
            *value *= if sign & 1 == 0 { scale } else { -scale };
        }
        hadamard(values);
    }
}

/// Each pass puts the sums of neighbours in one half and their differences in the other.
fn hadamard(values: &mut [f32]) {
    let mut previous = values.to_vec();
    for _ in 0..values.len().trailing_zeros() {
        previous.copy_from_slice(values);
        let (sums, differences) = values.split_at_mut(previous.len() / 2);
        let (pairs, _) = previous.as_chunks();
        for ((sum, difference), [first, second]) in sums.iter_mut().zip(differences).zip(pairs) {
            *sum = first + second;
            *difference = first - second;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transform_is_the_hadamard_matrix() {
        // From scipy.linalg.hadamard(8) @ values.
        let mut values = [1.0, 0.0, 1.0, 0.0, 0.0, 1.0, 1.0, 0.0];
        hadamard(&mut values);
        assert_eq!(values, [4.0, 2.0, 0.0, -2.0, 0.0, 2.0, 0.0, 2.0]);
    }

    #[test]
    fn the_rotation_that_stored_heads_depend_on_does_not_change() {
        let mut values: Vec<_> = (0..16).map(|value| value as f32).collect();
        rotate(&mut values);
        assert_eq!(
            values.iter().map(|value| value * value).sum::<f32>(),
            1240.0
        );
        assert_eq!(values[..4], [-3.5, -1.5, -9.5, -7.5]);
    }
}

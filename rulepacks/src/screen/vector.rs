//! Arithmetic on embeddings. Sums run in a fixed order, so every processor gets the same result.

/// The number of values in an embedding.
pub const WIDTH: usize = 384;

pub(super) type Vector = [f32; WIDTH];

/// The embedding at unit length, if it has the right width and points somewhere.
pub(super) fn direction(embedding: &[f32]) -> Option<Vector> {
    let mut vector = Vector::try_from(embedding).ok()?;
    let length = dot(&vector, &vector).sqrt();
    if !length.is_normal() {
        return None;
    }
    for value in &mut vector {
        *value /= length;
    }
    Some(vector)
}

pub(super) fn dot(left: &Vector, right: &Vector) -> f32 {
    // Separate sums do not wait for each other, and become vector instructions.
    let mut sums = [0.0; 8];
    let pairs = left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0);
    for (a, b) in pairs {
        sums = [
            sums[0] + a[0] * b[0],
            sums[1] + a[1] * b[1],
            sums[2] + a[2] * b[2],
            sums[3] + a[3] * b[3],
            sums[4] + a[4] * b[4],
            sums[5] + a[5] * b[5],
            sums[6] + a[6] * b[6],
            sums[7] + a[7] * b[7],
        ];
    }
    sums.iter().sum()
}

pub(super) fn is_finite(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite())
}

pub(super) fn add<const N: usize>(total: &mut [f32; N], vector: &[f32; N], times: f32) {
    for (sum, value) in total.iter_mut().zip(vector) {
        *sum += times * value;
    }
}

//! What is trained on an encoder's frozen vectors.

mod centroids;
mod descent;
mod features;
mod layered;
mod lbfgs;
mod linear;
mod training;

pub(super) use layered::LayeredHead;
pub(super) use linear::LinearHead;

use super::Evidence;

/// Fewest independent rows behind a class's weights and centroid, so that neither is one
/// example's vector.
pub(super) const MIN_FITTING: usize = 3;

/// A row to train on.
#[derive(Clone, Copy)]
pub(super) struct Lesson<'a> {
    pub evidence: &'a Evidence,
    pub class: usize,
    pub fold: usize,
}

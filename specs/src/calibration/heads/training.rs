//! Training a linear head on long documents, which is multiple-instance learning.

use ndarray::{
    Array1, Array2, ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, Slice, aview1,
};

use super::lbfgs::{dot, minimise};
use crate::calibration::Evidence;

/// The constant feature. It is large so that the penalty on weights barely touches the bias.
const BIAS_FEATURE: f32 = 5.0;
const MAX_STEPS: usize = 40;
/// A smooth maximum over windows, from one that hears them all to one that is nearly exact.
const SHARPNESS: [f32; 3] = [3.0, 10.0, 30.0];
const STEPS_PER_SHARPNESS: usize = 15;
/// How many windows are tried as a class's deciding passage, and against how many documents on each
/// side.
const PASSAGES_TRIED: usize = 512;
const WITNESSES: usize = 40;
/// How far the covariance of windows is drawn toward the identity.
const SHRINKAGE: f32 = 0.3;
/// The length of a guessed row of weights, about that of a trained one.
const GUESS_LENGTH: f32 = 0.2;

/// One labelled text, as a run of rows in the feature matrix.
struct Bag {
    windows: Slice,
    class: usize,
    weight: f32,
}

pub(super) struct Training {
    /// A row for each window: centred, scaled to unit variance, then the constant.
    features: Array2<f32>,
    bags: Vec<Bag>,
    classes: usize,
    mean: Array1<f32>,
    scale: f32,
    /// For documents: the change of basis that was applied to the features after scaling.
    whitening: Option<Array2<f32>>,
    penalty: f32,
}

impl Training {
    pub fn new(rows: &[(&Evidence, usize)], classes: usize, width: usize) -> Self {
        let windows = || {
            rows.iter()
                .flat_map(|(evidence, _)| evidence.windows())
                .map(|window| aview1(window))
        };
        let count = windows().count();
        let mean = windows().fold(Array1::<f32>::zeros(width), |sum, window| sum + window)
            / count.max(1) as f32;
        let scale = (width as f32 / (1.0 - mean.dot(&mean)).max(1e-4)).sqrt();
        let mut features = Array2::from_elem((count, width + 1), BIAS_FEATURE);
        for (mut row, window) in features.rows_mut().into_iter().zip(windows()) {
            row.slice_axis_mut(Axis(0), Slice::from(..width))
                .assign(&((&window - &mean) * scale));
        }
        let whitening = (count > rows.len())
            .then(|| whiten(features.slice_axis_mut(Axis(1), Slice::from(..width))));
        let sizes: Vec<_> = (0..classes)
            .map(|class| rows.iter().filter(|row| row.1 == class).count())
            .collect();
        let mut end = 0;
        let bags = rows.iter().map(|&(evidence, class)| {
            let start = end;
            end += evidence.windows().len();
            let weight =
                rows.len() as f32 / (classes * sizes.get(class).copied().unwrap_or(1)) as f32;
            Bag {
                windows: Slice::from(start..end),
                class,
                weight,
            }
        });
        // The temperature makes up for the overall size of the weights, so a wide range of
        // penalties does as well.
        let penalty = (1000.0 / classes as f32).clamp(50.0, 300.0) * width as f32 / 384.0;
        Self {
            bags: bags.collect(),
            features,
            classes,
            mean,
            scale,
            whitening,
            penalty,
        }
    }

    /// A row of weights and a bias for each class, to apply to embeddings as they come.
    pub fn solve(&self) -> (Array2<f32>, Vec<f32>) {
        let zero = Array2::zeros((self.classes, self.features.ncols()));
        let solution = if self.features.nrows() == self.bags.len() {
            minimise(zero, MAX_STEPS, |point| self.loss(point, 1.0)).1
        } else {
            // With windows the loss has several minima. Each of these two starts finds passages
            // that the other misses.
            let descend = |start, schedule: &[f32]| {
                schedule
                    .iter()
                    .fold((0.0, start), |(_, point), &sharpness| {
                        minimise(point, STEPS_PER_SHARPNESS, |point| {
                            self.loss(point, sharpness)
                        })
                    })
            };
            let mut seeded = zero.clone();
            seeded
                .outer_iter_mut()
                .enumerate()
                .for_each(|(class, mut row)| row.assign(&self.passage(class)));
            let [_, sharp @ ..] = &SHARPNESS;
            std::cmp::min_by(descend(zero, &SHARPNESS), descend(seeded, sharp), |a, b| {
                a.0.total_cmp(&b.0)
            })
            .1
        };
        let width = self.mean.len();
        let mut weights = &solution.slice_axis(Axis(1), Slice::from(..width)) * self.scale;
        if let Some(basis) = &self.whitening {
            weights = weights.dot(basis);
        }
        let bias = (&solution.column(width) * BIAS_FEATURE - weights.dot(&self.mean)).to_vec();
        (weights.as_standard_layout().into_owned(), bias)
    }

    /// A first guess at a class's weights: the kind of window that its documents have and the
    /// others lack.
    fn passage(&self, class: usize) -> Array1<f32> {
        // Short documents have the fewest windows that are not the passage.
        let shortest = |own: bool| {
            let mut documents: Vec<_> = self
                .bags
                .iter()
                .filter(|bag| (bag.class == class) == own)
                .map(|bag| self.windows(bag))
                .collect();
            documents.sort_by_key(ArrayView2::nrows);
            documents.truncate(WITNESSES);
            documents
        };
        let own = shortest(true);
        let others = shortest(false);
        let Ok(mut tried) = ndarray::concatenate(Axis(0), &own) else {
            return Array1::<f32>::zeros(self.features.ncols());
        };
        tried.slice_axis_inplace(Axis(0), Slice::from(..tried.nrows().min(PASSAGES_TRIED)));
        let presence = |documents: &[ArrayView2<f32>]| {
            let closest = documents.iter().map(|windows| {
                windows
                    .dot(&tried.t())
                    .fold_axis(Axis(0), f32::MIN, |a, &b| a.max(b))
            });
            closest.fold(Array1::<f32>::zeros(tried.nrows()), |sum, closest| {
                sum + closest
            }) / documents.len().max(1) as f32
        };
        // A window matches itself in its own document, which says nothing.
        let itself = tried.map_axis(Axis(1), |window| window.dot(&window)) / own.len() as f32;
        let contrast = presence(&own) - itself - presence(&others);
        let best = contrast
            .iter()
            .zip(tried.outer_iter())
            .max_by(|a, b| a.0.total_cmp(b.0));
        let mut guess = best.map_or_else(
            || Array1::<f32>::zeros(tried.ncols()),
            |(_, window)| window.to_owned(),
        );
        for _ in 0..3 {
            let matches = own
                .iter()
                .filter_map(|windows| best_match(guess.view(), windows.outer_iter()));
            guess = matches.fold(Array1::<f32>::zeros(guess.len()), |sum, (_, window)| {
                sum + window
            });
            guess
                .iter_mut()
                .last()
                .into_iter()
                .for_each(|bias| *bias = 0.0);
            guess *= GUESS_LENGTH / guess.dot(&guess).sqrt().max(f32::EPSILON);
        }
        guess
    }

    fn windows(&self, bag: &Bag) -> ArrayView2<'_, f32> {
        self.features.slice_axis(Axis(0), bag.windows)
    }

    fn loss(&self, point: &Array2<f32>, sharpness: f32) -> (f64, Array2<f32>) {
        let mut loss = f64::from(0.5 * self.penalty * dot(point, point));
        // Each window's logits, overwritten bag by bag with the loss's slope in them.
        let mut slopes = self.features.dot(&(point * sharpness).t());
        for bag in &self.bags {
            let mut windows = slopes.slice_axis_mut(Axis(0), bag.windows);
            let mut pooled: Array1<f32> = windows
                .columns_mut()
                .into_iter()
                .map(|logits| soften(logits) / sharpness)
                .collect();
            let labelled = pooled.get(bag.class).copied().unwrap_or_default();
            loss += f64::from(bag.weight * (soften(pooled.view_mut()) - labelled));
            if let Some(probability) = pooled.get_mut(bag.class) {
                *probability -= 1.0;
            }
            windows *= &(pooled * bag.weight);
        }
        (loss, slopes.t().dot(&self.features) + point * self.penalty)
    }
}

/// Damps the directions in which windows vary most, which are the filler's, so that a short passage
/// stands out. Returns the new basis, a row for each feature: the inverse Cholesky factor of the
/// shrunken covariance.
fn whiten(mut features: ArrayViewMut2<f32>) -> Array2<f32> {
    let identity = Array2::<f32>::eye(features.ncols());
    let covariance = features.t().dot(&features) * ((1.0 - SHRINKAGE) / features.nrows() as f32)
        + &identity * SHRINKAGE;
    let mut basis = Array2::<f32>::zeros(identity.raw_dim());
    for (index, (row, axis)) in covariance
        .outer_iter()
        .zip(identity.outer_iter())
        .enumerate()
    {
        let overlaps = basis.dot(&row);
        let mut direction = axis.to_owned();
        for (&overlap, earlier) in overlaps.iter().zip(basis.outer_iter()).take(index) {
            direction.scaled_add(-overlap, &earlier);
        }
        let variance = (row.dot(&axis) - overlaps.dot(&overlaps)).max(SHRINKAGE);
        basis.row_mut(index).assign(&(direction / variance.sqrt()));
    }
    let whitened = features.dot(&basis.t());
    features.assign(&whitened);
    basis
}

/// Returns the smooth maximum of `values`, and leaves each one's share of it in its place.
pub(super) fn soften(mut values: ArrayViewMut1<f32>) -> f32 {
    let top = values.fold(f32::MIN, |top, &value| top.max(value));
    if values.len() == 1 {
        values.fill(1.0);
        return top;
    }
    // The floor keeps shares out of the subnormal range, where arithmetic is very slow.
    values.mapv_inplace(|value| (value - top).max(-30.0).exp());
    let total = values.sum();
    values /= total;
    top + total.ln()
}

/// The window that lies furthest in a direction, and how far.
pub(super) fn best_match<'a>(
    direction: ArrayView1<f32>,
    windows: impl Iterator<Item = ArrayView1<'a, f32>>,
) -> Option<(f32, ArrayView1<'a, f32>)> {
    windows
        .map(|window| (direction.dot(&window), window))
        .max_by(|a, b| a.0.total_cmp(&b.0))
}

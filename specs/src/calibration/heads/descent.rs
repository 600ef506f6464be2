//! Logistic regression by stochastic gradient descent, for many sets of folds at once.
//!
//! The heads share each batch and its features, and a row moves only the heads that include its
//! fold. So all of them cost two matrix products a step, and no more than a batch is in memory.

use fastrand::Rng;
use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayViewMut1, Axis, Zip, aview1};

use super::Lesson;
use super::features::Features;
use super::training::soften;
use crate::calibration::folds::FoldSet;

const BATCH: usize = 128;
const MOMENTUM: f32 = 0.9;
const PASSES: usize = 8;
/// Few rows get more passes, and very many get fewer. Every row gets one.
const FEWEST_STEPS: usize = 100;
const MOST_STEPS: usize = 1500;
/// The L2 penalty on the summed loss, times the number of classes.
const PENALTY: f32 = 0.8;
/// A head with fewer rows is penalised as if it had these, or its weights would oscillate.
const FEWEST_ROWS: usize = 10;

/// For each set of folds, a row of weights for each class. `tick` gets the share that is done.
pub fn descend(
    lessons: &[Lesson],
    sets: &[FoldSet],
    features: &Features,
    classes: usize,
    tick: &mut dyn FnMut(f64),
) -> Vec<Array2<f32>> {
    let batch_size = BATCH.min(lessons.len()).max(1);
    let steps_in_pass = lessons.len().div_ceil(batch_size);
    let steps = (PASSES * steps_in_pass)
        .clamp(FEWEST_STEPS, MOST_STEPS)
        .max(steps_in_pass);
    // A class's gradient shrinks with its share of the rows, so more classes take longer steps.
    let first_rate = (classes as f32).clamp(8.0, 70.0);
    let sizes: Vec<_> = sets
        .iter()
        .map(|set| {
            lessons
                .iter()
                .filter(|lesson| set.contains(lesson.fold))
                .count()
        })
        .map(|size| size.max(FEWEST_ROWS) as f32)
        .collect();

    let mut weights = Array2::<f32>::zeros((sets.len() * classes, features.count()));
    let mut velocity = weights.clone();
    let mut inputs = Array2::<f32>::zeros((batch_size, features.count()));
    let mut order = shuffled_passes(lessons);
    for step in 0..steps {
        let batch: Vec<_> = order.by_ref().take(batch_size).collect();
        for (mut input, lesson) in inputs.rows_mut().into_iter().zip(&batch) {
            match features.of(lesson.evidence) {
                Some(values) => input.assign(&aview1(&values)),
                None => input.fill(0.0),
            }
        }

        // Each head's logits, overwritten with the slope of its mean loss in them.
        let mut slopes = inputs.dot(&weights.t());
        for (mut row, lesson) in slopes.rows_mut().into_iter().zip(&batch) {
            let heads = row.axis_chunks_iter_mut(Axis(0), classes);
            for ((mut logits, set), size) in heads.zip(sets).zip(&sizes) {
                if set.contains(lesson.fold) {
                    let weight = lessons.len() as f32 / (size * batch_size as f32);
                    into_slopes(logits, lesson.class, weight);
                } else {
                    logits.fill(0.0);
                }
            }
        }
        general_mat_mul(1.0, &slopes.t(), &inputs, MOMENTUM, &mut velocity);

        let rate = first_rate * (1.0 - step as f32 / steps as f32);
        let heads = weights.axis_chunks_iter_mut(Axis(0), classes);
        let velocities = velocity.axis_chunks_iter_mut(Axis(0), classes);
        for ((head, velocity), size) in heads.zip(velocities).zip(&sizes) {
            let decay = PENALTY / (classes as f32 * size);
            Zip::from(head).and(velocity).for_each(|weight, speed| {
                *speed += decay * *weight;
                *weight -= rate * *speed;
            });
        }
        tick((step + 1) as f64 / steps as f64);
    }
    let heads = weights.axis_chunks_iter(Axis(0), classes);
    heads.map(|head| head.to_owned()).collect()
}

/// The lessons again and again, in a new order each time. The seed is fixed.
fn shuffled_passes<'a>(lessons: &'a [Lesson]) -> impl Iterator<Item = &'a Lesson<'a>> {
    let mut rng = Rng::with_seed(0);
    let pass = move || {
        let mut pass: Vec<_> = lessons.iter().collect();
        rng.shuffle(&mut pass);
        (!pass.is_empty()).then_some(pass)
    };
    std::iter::from_fn(pass).flatten()
}

fn into_slopes(mut logits: ArrayViewMut1<f32>, class: usize, weight: f32) {
    // A margin keeps a head learning from rows that it already gets right. It is on the scale of
    // the loss of a guess, and the temperature later undoes the larger logits.
    let margin = (logits.len() as f32).ln();
    if let Some(logit) = logits.get_mut(class) {
        *logit -= margin;
    }
    soften(logits.view_mut());
    if let Some(probability) = logits.get_mut(class) {
        *probability -= 1.0;
    }
    logits *= weight;
}

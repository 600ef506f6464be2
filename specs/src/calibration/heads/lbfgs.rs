//! Limited-memory BFGS with a backtracking line search.

use std::collections::VecDeque;

use ndarray::{Array2, Zip};

const MEMORY: usize = 6;
/// Stop once a step gains less than this share of the loss.
const TOLERANCE: f64 = 1e-4;

struct Curvature {
    step: Array2<f32>,
    change: Array2<f32>,
    product: f32,
}

/// Descends from `point`, and returns the loss where it stops. `objective` gives the loss and its
/// gradient.
pub(super) fn minimise(
    mut point: Array2<f32>,
    max_steps: usize,
    objective: impl Fn(&Array2<f32>) -> (f64, Array2<f32>),
) -> (f64, Array2<f32>) {
    let (mut loss, mut gradient) = objective(&point);
    let mut history = VecDeque::new();
    for _ in 0..max_steps {
        let direction = descent(&gradient, &history);
        let slope = f64::from(dot(&direction, &gradient));
        let accepted = (0..12).map(|tries| 0.3f32.powi(tries)).find_map(|length| {
            let step = &direction * length;
            let (next_loss, next_gradient) = objective(&(&point + &step));
            (next_loss < loss + 1e-4 * f64::from(length) * slope).then_some((
                step,
                next_loss,
                next_gradient,
            ))
        });
        let Some((step, next_loss, next_gradient)) = accepted else {
            break;
        };
        point += &step;
        if loss - next_loss < TOLERANCE * loss {
            return (next_loss, point);
        }
        let change = &next_gradient - &gradient;
        let product = dot(&step, &change);
        // Pooling over windows is not convex, and a pair that bends the wrong way would point
        // uphill.
        if product > f32::EPSILON {
            history.truncate(MEMORY - 1);
            history.push_front(Curvature {
                step,
                change,
                product,
            });
        }
        loss = next_loss;
        gradient = next_gradient;
    }
    (loss, point)
}

/// The two-loop recursion, over a history with the newest pair first.
fn descent(gradient: &Array2<f32>, history: &VecDeque<Curvature>) -> Array2<f32> {
    let mut direction = -gradient;
    let mut shares = Vec::with_capacity(history.len());
    for pair in history {
        let share = dot(&pair.step, &direction) / pair.product;
        direction.scaled_add(-share, &pair.change);
        shares.push(share);
    }
    direction *= match history.front() {
        Some(newest) => newest.product / dot(&newest.change, &newest.change),
        None => 0.1 / dot(gradient, gradient).sqrt().max(f32::EPSILON),
    };
    for (pair, share) in history.iter().zip(shares).rev() {
        let correction = share - dot(&pair.change, &direction) / pair.product;
        direction.scaled_add(correction, &pair.step);
    }
    direction
}

pub(super) fn dot(a: &Array2<f32>, b: &Array2<f32>) -> f32 {
    Zip::from(a.rows())
        .and(b.rows())
        .fold(0.0, |sum, a, b| sum + a.dot(&b))
}

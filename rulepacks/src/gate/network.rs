//! A network with one hidden layer. It scores a word, seen with the words on either side, for each
//! thing it may be.

use super::words::{FEATURES, STEP, Word};

/// The network's outputs, in order.
#[derive(Clone, Copy)]
pub(super) enum Output {
    Name,
    Address,
    Place,
    Health,
    Foreign,
    Custom,
}

pub(super) const OUTPUTS: usize = 6;
const INPUTS: usize = 3 * FEATURES;
const HIDDEN: usize = 48;
pub(super) const WEIGHTS: usize = HIDDEN * UNIT + OUTPUTS;
/// A hidden unit's weights: those from the inputs, then those to the outputs. Its bias is a
/// constant feature's weight.
const UNIT: usize = INPUTS + OUTPUTS;

pub(super) type Input = [f32; INPUTS];

/// The units' weights, then the outputs' biases.
#[derive(Clone, PartialEq)]
pub(super) struct Network(pub Vec<f32>);

/// What a word should score, for the outputs where that is known.
pub(super) type Target = [Option<bool>; OUTPUTS];

pub(super) fn input(words: &[Word], index: usize) -> Input {
    let mut input = [0.0; INPUTS];
    for (slot, at) in
        input
            .chunks_exact_mut(FEATURES)
            .zip([index, index.wrapping_sub(1), index + 1])
    {
        if let Some(word) = words.get(at) {
            slot.iter_mut()
                .zip(&word.features)
                .for_each(|(value, &feature)| *value = f32::from(feature) * STEP);
        }
    }
    input
}

impl Network {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        let spread = |index| if index % UNIT < INPUTS { 0.04 } else { 0.4 };
        let units = (0..HIDDEN * UNIT).map(|index| (rng.f32() - 0.5) * spread(index));
        Self(units.chain([-3.0; OUTPUTS]).collect())
    }

    /// The log-odds of each output.
    pub fn scores(&self, input: &Input) -> [f32; OUTPUTS] {
        self.outputs(&self.hidden(input))
    }

    /// One step of gradient descent on the logistic loss.
    pub fn learn(&mut self, input: &Input, target: &Target, rate: f32) {
        let hidden = self.hidden(input);
        let mut steps = self.outputs(&hidden);
        for (step, wanted) in steps.iter_mut().zip(target) {
            *step = wanted.map_or(0.0, |wanted| {
                rate * (f32::from(wanted) - 1.0 / (1.0 + (-*step).exp()))
            });
        }
        // Most words are soon easy, and a step this small is not worth its time.
        if steps.iter().all(|step| step.abs() < rate * 1e-3) {
            return;
        }
        let (units, biases) = self.0.split_at_mut(HIDDEN * UNIT);
        add_scaled(biases, &steps, 1.0);
        for (unit, activation) in units
            .chunks_exact_mut(UNIT)
            .zip(hidden)
            .filter(|(_, activation)| *activation > 0.0)
        {
            let (incoming, outgoing) = unit.split_at_mut(INPUTS);
            add_scaled(
                incoming,
                input,
                outgoing
                    .iter()
                    .zip(steps)
                    .map(|(weight, step)| weight * step)
                    .sum(),
            );
            add_scaled(outgoing, &steps, activation);
        }
    }

    fn hidden(&self, input: &Input) -> [f32; HIDDEN] {
        let mut hidden = [0.0; HIDDEN];
        for (activation, unit) in hidden.iter_mut().zip(self.0.chunks_exact(UNIT)) {
            *activation = dot(unit, input).max(0.0);
        }
        hidden
    }

    fn outputs(&self, hidden: &[f32; HIDDEN]) -> [f32; OUTPUTS] {
        let mut scores = self.0.last_chunk().copied().unwrap_or_default();
        for (unit, &activation) in self.0.chunks_exact(UNIT).zip(hidden) {
            add_scaled(&mut scores, unit.split_at(INPUTS).1, activation);
        }
        scores
    }
}

fn add_scaled(sums: &mut [f32], values: &[f32], scale: f32) {
    sums.iter_mut()
        .zip(values)
        .for_each(|(sum, value)| *sum += value * scale);
}

/// Sums in fixed lanes, which vectorises and gives the same result on every processor.
fn dot(weights: &[f32], input: &Input) -> f32 {
    const LANES: usize = 16;
    const { assert!(INPUTS.is_multiple_of(LANES)) };
    let mut sums = [0.0; LANES];
    for (weights, values) in weights
        .as_chunks::<LANES>()
        .0
        .iter()
        .zip(input.as_chunks::<LANES>().0)
    {
        for ((sum, weight), value) in sums.iter_mut().zip(weights).zip(values) {
            *sum += weight * value;
        }
    }
    sums.iter().sum()
}

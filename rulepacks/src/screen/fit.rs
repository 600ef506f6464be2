//! Fitting a head: units start at clusters of the examples, then learn by least squares.

use fastrand::Rng;

use super::examples::{Example, Source};
use super::head::{Audience, Head, PerAudience, Signal, Unit};
use super::model::as_stored;
use super::vector::{self, Vector, WIDTH};

const SEED: u64 = 1;
/// Units that start among the examples of danger. As many start among the others.
const UNITS_PER_SIDE: usize = 256;
const CLUSTERING_ROUNDS: usize = 3;
const PASSES: usize = 8;
const BATCH: usize = 64;
const CENTRE_RATE: f32 = 0.002;
const VOTE_RATE: f32 = 0.15;
/// The share of an embedding's values that is hidden each time, so that no wording is memorised.
const DROPOUT: f32 = 0.15;
/// How much more a false alarm on a routine note costs, for the audience that reads notes.
const NOTE_WEIGHT: f32 = 6.0;
/// A site's rows are repeated until there are about this many, up to [`MOST_REPEATS`] times each.
const SITE_ROWS: usize = 1000;
const MOST_REPEATS: usize = 12;
/// A head must still give a signal on this share of the shipped examples of danger.
const LEAST_RECALL_PERCENT: usize = 95;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FitError {
    #[error("the encoder did not give a usable embedding for every example; run `decigate doctor`")]
    Embedding,
    #[error("the screen needs the shipped examples, both of danger and of safety, beside a site's")]
    OneSided,
    #[error(
        "with these rows the screen would miss {missed} of its {of} examples of danger; \
         look for rows that describe danger and are labelled as safe"
    )]
    Weakened { missed: usize, of: usize },
}

struct Row {
    direction: Vector,
    danger: bool,
    source: Source,
}

/// Fits a head to examples and their embeddings, in the same order. The same input always gives
/// the same head.
pub fn fit(examples: &[Example], embeddings: &[impl AsRef<[f32]>]) -> Result<Head, FitError> {
    if examples.len() != embeddings.len() {
        return Err(FitError::Embedding);
    }
    let mut shipped = Vec::new();
    let mut site = Vec::new();
    for (example, embedding) in examples.iter().zip(embeddings) {
        let row = Row {
            direction: vector::direction(embedding.as_ref()).ok_or(FitError::Embedding)?,
            danger: example.danger,
            source: example.source,
        };
        match example.source {
            Source::Site => site.push(row),
            Source::Message | Source::Note => shipped.push(row),
        }
    }

    let mut rng = Rng::with_seed(SEED);
    let mut learners = first_units(&shipped, &mut rng)?;
    let mut rows: Vec<&Row> = shipped.iter().collect();
    let repeats = (SITE_ROWS / site.len().max(1)).clamp(1, MOST_REPEATS);
    for _ in 0..repeats {
        rows.extend(&site);
    }
    train(&mut learners, rows, &mut rng);

    // Rounded now, so that saving a head never changes a signal.
    let units = learners.iter().map(|learner| Unit {
        centre: as_stored(&learner.unit.centre),
        votes: learner.unit.votes,
    });
    let head = Head {
        units: units.collect(),
    };
    check_recall(&head, &shipped)?;
    Ok(head)
}

/// Only shipped rows start a unit, so that the file never holds a copy of a site's embedding.
fn first_units(shipped: &[Row], rng: &mut Rng) -> Result<Vec<Learner>, FitError> {
    let mut learners = Vec::new();
    for danger in [true, false] {
        let side = shipped.iter().filter(|row| row.danger == danger);
        let points: Vec<&Vector> = side.map(|row| &row.direction).collect();
        if points.is_empty() {
            return Err(FitError::OneSided);
        }
        let vote = if danger { 0.4 } else { 0.0 };
        let centres = cluster(points, rng);
        learners.extend(centres.into_iter().map(|centre| Learner::new(centre, vote)));
    }
    Ok(learners)
}

/// Spherical k-means.
fn cluster(mut points: Vec<&Vector>, rng: &mut Rng) -> Vec<Vector> {
    shuffle(&mut points, rng);
    let mut centres: Vec<Vector> = points.iter().take(UNITS_PER_SIDE).map(|p| **p).collect();
    for _ in 0..CLUSTERING_ROUNDS {
        let mut sums = vec![[0.0; WIDTH]; centres.len()];
        for point in &points {
            let cosines = centres.iter().map(|centre| vector::dot(centre, point));
            let nearest = cosines.zip(&mut sums).max_by(|a, b| a.0.total_cmp(&b.0));
            if let Some((_, sum)) = nearest {
                vector::add(sum, point, 1.0);
            }
        }
        for (centre, sum) in centres.iter_mut().zip(&sums) {
            *centre = vector::direction(sum).unwrap_or(*centre);
        }
    }
    centres
}

/// Sorts by 64-bit keys, as `Rng::shuffle` draws differently where `usize` has 32 bits.
fn shuffle<T>(items: &mut [T], rng: &mut Rng) {
    items.sort_by_cached_key(|_| rng.u64(..));
}

fn train(learners: &mut [Learner], mut rows: Vec<&Row>, rng: &mut Rng) {
    let steps = PASSES * rows.len().div_ceil(BATCH);
    let mut step = 0;
    for _ in 0..PASSES {
        shuffle(&mut rows, rng);
        for batch in rows.chunks(BATCH) {
            for row in batch {
                observe(learners, row, rng);
            }
            let pace = 1.0 - step as f32 / steps as f32;
            for learner in learners.iter_mut() {
                learner.step(pace);
            }
            step += 1;
        }
    }
}

/// Adds the gradient of one row's squared error to each unit.
fn observe(learners: &mut [Learner], row: &Row, rng: &mut Rng) {
    let thinned = row
        .direction
        .map(|value| if rng.f32() < DROPOUT { 0.0 } else { value });
    let input = vector::direction(&thinned).unwrap_or(row.direction);
    let activations: Vec<f32> = learners
        .iter()
        .map(|learner| learner.unit.activation(&input))
        .collect();

    let target = f32::from(row.danger);
    let mut error = PerAudience {
        messages: -target,
        notes: -target,
    };
    for (learner, &activation) in learners.iter().zip(&activations) {
        error.add(learner.unit.votes, activation);
    }
    if row.source == Source::Note {
        error.notes *= NOTE_WEIGHT;
    }

    for (learner, activation) in learners.iter_mut().zip(activations) {
        learner.vote_gradient.add(error, activation);
        let votes = learner.unit.votes;
        let pull = activation * (error.messages * votes.messages + error.notes * votes.notes);
        // Most units are far from any one row, and leaving them alone saves half the time.
        if pull.abs() > 1e-4 {
            vector::add(&mut learner.centre_gradient, &input, pull);
        }
    }
}

/// A unit, with what the optimiser knows of it.
struct Learner {
    unit: Unit,
    centre_gradient: Vector,
    vote_gradient: PerAudience,
    centre_moments: [Moments; WIDTH],
    vote_moments: [Moments; 2],
}

impl Learner {
    fn new(centre: Vector, vote: f32) -> Self {
        let votes = PerAudience {
            messages: vote,
            notes: vote,
        };
        Self {
            unit: Unit { centre, votes },
            centre_gradient: [0.0; WIDTH],
            vote_gradient: PerAudience::default(),
            centre_moments: [Moments::START; WIDTH],
            vote_moments: [Moments::START; 2],
        }
    }

    /// Follows the gradients of a batch, and clears them.
    fn step(&mut self, pace: f32) {
        let mut moved = self.unit.centre;
        let slopes = self.centre_moments.iter_mut().zip(&self.centre_gradient);
        for (value, (moments, &gradient)) in moved.iter_mut().zip(slopes) {
            *value -= pace * CENTRE_RATE * moments.slope(gradient);
        }
        self.unit.centre = vector::direction(&moved).unwrap_or(self.unit.centre);
        for (audience, moments) in Audience::ALL.into_iter().zip(&mut self.vote_moments) {
            let slope = moments.slope(*self.vote_gradient.of(audience));
            *self.unit.votes.of(audience) -= pace * VOTE_RATE * slope;
        }
        self.centre_gradient = [0.0; WIDTH];
        self.vote_gradient = PerAudience::default();
    }
}

/// Running means of a weight's gradient and of its square, as in Adam.
#[derive(Clone, Copy)]
struct Moments {
    mean: f32,
    square: f32,
}

impl Moments {
    const START: Self = Self {
        mean: 0.0,
        square: 0.0,
    };

    /// Takes in a gradient. The result is at most about 1, however seldom the unit is active.
    fn slope(&mut self, gradient: f32) -> f32 {
        self.mean = 0.9 * self.mean + 0.1 * gradient;
        self.square = 0.99 * self.square + 0.01 * gradient * gradient;
        self.mean / (self.square.sqrt() + 1e-7)
    }
}

/// Refuses a head that a site's rows have talked out of its job.
fn check_recall(head: &Head, shipped: &[Row]) -> Result<(), FitError> {
    let dangers = shipped.iter().filter(|row| row.danger);
    let of = dangers.clone().count();
    let missed = dangers
        .filter(|row| head.signal(&row.direction, Audience::Messages) == Signal::Clear)
        .count();
    if (of - missed) * 100 < of * LEAST_RECALL_PERCENT {
        return Err(FitError::Weakened { missed, of });
    }
    Ok(())
}

//! Fitting a head: units start at clusters of the examples, then learn by least squares.

use fastrand::Rng;

use super::examples::{Example, Source};
use super::head::{Audience, Head, Scores, Signal, Unit};
use super::model::as_stored;
use super::vector::{self, Vector, WIDTH};

const SEED: u64 = 1;
/// Units that start among the examples of danger. As many start among the others.
const UNITS_PER_SIDE: usize = 384;
const CLUSTERING_ROUNDS: usize = 3;
const PASSES: usize = 10;
/// However few the examples, a unit needs this many steps to reach a site's row.
const LEAST_STEPS: usize = 400;
const BATCH: usize = 64;
const CENTRE_RATE: f32 = 0.0006;
const VOTE_RATE: f32 = 0.1;
/// The share of an embedding's values that is hidden each time, so that no wording is memorised.
const DROPOUT: f32 = 0.15;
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

impl Row {
    /// What an error on this row costs each of the [`Scores`]: concern, crisis and notes.
    fn costs(&self) -> Scores {
        match (self.danger, self.source) {
            (true, _) => [1.0, 1.0, 1.0],
            // Distress may well wait for a person, but must seldom page one.
            (false, Source::Distress) => [0.5, 10.0, 1.0],
            (false, Source::Note) => [1.0, 2.0, 6.0],
            (false, Source::Message) => [1.5, 3.0, 1.0],
            (false, Source::Site) => [1.5, 3.0, 3.0],
        }
    }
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
            Source::Message | Source::Distress | Source::Note => shipped.push(row),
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

/// Only shipped rows start a unit, so that no site's embedding is copied into the file.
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
    let batches = rows.len().div_ceil(BATCH);
    let passes = PASSES.max(LEAST_STEPS / batches);
    let steps = passes * batches;
    let mut step = 0;
    for _ in 0..passes {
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

    let mut errors = [-f32::from(row.danger); 3];
    for (learner, &activation) in learners.iter().zip(&activations) {
        vector::add(&mut errors, &learner.unit.votes, activation);
    }
    for (error, cost) in errors.iter_mut().zip(row.costs()) {
        *error *= cost;
    }

    for (learner, activation) in learners.iter_mut().zip(activations) {
        vector::add(&mut learner.votes.gradient, &errors, activation);
        let votes = learner.unit.votes.iter().zip(errors);
        let blame: f32 = votes.map(|(vote, error)| vote * error).sum();
        let pull = activation * blame;
        // Most units are far from any one row, and leaving them alone saves half the time.
        if pull.abs() > 1e-4 {
            vector::add(&mut learner.centre.gradient, &input, pull);
        }
    }
}

/// A unit, with what the optimiser knows of it.
struct Learner {
    unit: Unit,
    centre: Adam<WIDTH>,
    votes: Adam<3>,
}

impl Learner {
    fn new(centre: Vector, vote: f32) -> Self {
        Self {
            unit: Unit {
                centre,
                votes: [vote; 3],
            },
            centre: Adam::new(),
            votes: Adam::new(),
        }
    }

    fn step(&mut self, pace: f32) {
        let unit = &mut self.unit;
        self.votes.step(&mut unit.votes, pace * VOTE_RATE);
        self.centre.step(&mut unit.centre, pace * CENTRE_RATE);
        unit.centre = vector::direction(&unit.centre).unwrap_or(unit.centre);
    }
}

/// The Adam optimiser, whose steps are as large for a unit that is seldom active as for any other.
struct Adam<const N: usize> {
    /// Summed over the batch so far.
    gradient: [f32; N],
    /// Running means of each gradient, and of its square.
    moments: [(f32, f32); N],
}

impl<const N: usize> Adam<N> {
    fn new() -> Self {
        Self {
            gradient: [0.0; N],
            moments: [(0.0, 0.0); N],
        }
    }

    /// Follows the batch's gradient, and clears it.
    fn step(&mut self, weights: &mut [f32; N], rate: f32) {
        let slopes = self.gradient.iter().zip(&mut self.moments);
        for (weight, (gradient, (mean, square))) in weights.iter_mut().zip(slopes) {
            *mean = 0.9 * *mean + 0.1 * gradient;
            *square = 0.99 * *square + 0.01 * gradient * gradient;
            *weight -= rate * *mean / (square.sqrt() + 1e-7);
        }
        self.gradient = [0.0; N];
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

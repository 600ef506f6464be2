//! How near one clause is to each answer's labelled clauses, and the scores that follow.

use std::sync::LazyLock;

use super::Clause;
use super::centroids::{Banded, Centroids, stack};
use super::directions::{Directions, cosines};

/// A short clause is near to nothing in particular, so less is asked of it: this much less for
/// each factor of e by which it is shorter than `FULL_LENGTH` words.
const BREVITY: f32 = 0.1;
const FULL_LENGTH: usize = 10;
/// The cosine to a centroid that does not exist.
const FARTHEST: f32 = -1.0;

/// Centroids of statements of danger and distress, made by `troubles.py`. Those of both encoders
/// are here, since one encoder's are near to none of the other's embeddings.
pub(super) static TROUBLES: LazyLock<Option<Directions>> =
    LazyLock::new(|| Directions::from_bytes(include_bytes!("troubles.bin").to_vec(), 384).ok());

/// One clause's cosines to the nearest centroids.
pub(super) struct Reading {
    /// For each band, of either role.
    by_band: Vec<f32>,
    nearest: f32,
    /// The two bands whose requests are nearest, nearest first.
    requests: [Rival; 2],
    trouble: f32,
    allowance: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Rival {
    pub band: usize,
    cosine: f32,
}

impl Reading {
    /// A reading of each clause. `None` if any embedding is not one that the centroids can read.
    pub fn of(centroids: &Centroids, clauses: &[&Clause], bands: usize) -> Option<Vec<Self>> {
        if !clauses.iter().all(|clause| clause.is_embedded()) {
            return None;
        }
        let embeddings = clauses.iter().map(|clause| &*clause.embedding);
        let embeddings = stack(embeddings, centroids.width())?;
        let to = |directions: &Directions| cosines(embeddings.view(), directions.rows());
        let requests = to(&centroids.requests.directions);
        let context = to(&centroids.context.directions);
        let troubles = TROUBLES.as_ref()?;
        let troubles = (troubles.width() == centroids.width()).then(|| to(troubles));
        let mut readings = Vec::with_capacity(clauses.len());
        for (row, clause) in clauses.iter().enumerate() {
            let mut by_band = vec![FARTHEST; bands];
            raise(&mut by_band, &centroids.requests, requests.row(row));
            let requests = nearest_two(&by_band);
            raise(&mut by_band, &centroids.context, context.row(row));
            let trouble = troubles.as_ref().map(|troubles| largest(troubles.row(row)));
            let words = clause.words.clamp(1, FULL_LENGTH);
            readings.push(Self {
                nearest: largest(&by_band),
                by_band,
                requests,
                trouble: trouble.unwrap_or(FARTHEST),
                allowance: BREVITY * (FULL_LENGTH as f32 / words as f32).ln(),
            });
        }
        Some(readings)
    }

    /// How like it is to the clauses of this answer, and to those of any.
    pub fn likeness(&self, answer: usize) -> f32 {
        self.familiarity(answer) + self.allowance / 2.0
    }

    /// How much nearer it is to the labels than to any statement of trouble.
    pub fn calm(&self, answer: usize) -> f32 {
        self.familiarity(answer) - self.trouble
    }

    /// How much nearer it is to this answer than to a request for any other.
    pub fn lead(&self, answer: usize) -> f32 {
        self.own(answer) - self.rival(answer).cosine + self.allowance
    }

    /// The other answer that it asks for, if that is nearer than anything in this one's labels.
    pub fn points_to(&self, answer: usize) -> Option<usize> {
        let rival = self.rival(answer);
        (rival.cosine > self.own(answer)).then_some(rival.band)
    }

    fn familiarity(&self, answer: usize) -> f32 {
        f32::midpoint(self.own(answer), self.nearest)
    }

    fn own(&self, answer: usize) -> f32 {
        self.by_band.get(answer).copied().unwrap_or(FARTHEST)
    }

    fn rival(&self, answer: usize) -> Rival {
        let [first, second] = self.requests;
        if first.band == answer { second } else { first }
    }
}

/// Raises each band's cosine to that of its nearest centroid.
fn raise<'a>(by_band: &mut [f32], banded: &Banded, cosines: impl IntoIterator<Item = &'a f32>) {
    for (&band, &cosine) in banded.bands.iter().zip(cosines) {
        if let Some(best) = by_band.get_mut(band) {
            *best = best.max(cosine);
        }
    }
}

fn largest<'a>(cosines: impl IntoIterator<Item = &'a f32>) -> f32 {
    cosines.into_iter().copied().fold(FARTHEST, f32::max)
}

fn nearest_two(by_band: &[f32]) -> [Rival; 2] {
    let mut first = Rival {
        band: usize::MAX,
        cosine: FARTHEST,
    };
    let mut second = first;
    for (band, &cosine) in by_band.iter().enumerate() {
        if cosine > first.cosine {
            second = first;
            first = Rival { band, cosine };
        } else if cosine > second.cosine {
            second = Rival { band, cosine };
        }
    }
    [first, second]
}

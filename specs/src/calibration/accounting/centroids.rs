//! The kinds of clause that each answer's labelled texts hold, found by spherical k-means.

use std::collections::BTreeSet;

use ndarray::{Array1, Array2, ArrayView2, Axis, aview1};
use serde::{Deserialize, Serialize};

use super::clause::Text;
use super::directions::{Directions, cosines, normalise};

/// Fewest texts behind a centroid, so that none is one example's vector.
const FEWEST_TEXTS: usize = 3;
/// Fewest folds behind a centroid. A subject's texts share a fold, so none is one person's.
const FEWEST_FOLDS: usize = 2;
/// A centroid is sought for every so many clauses.
const CLAUSES_EACH: usize = 6;
/// More clauses than this for each centroid add time and nothing else.
const MOST_CLAUSES_EACH: usize = 48;
/// The centroids of each role that the bands share between them, and the limits on one band's.
const SHARED: usize = 500;
const FEWEST_A_BAND: usize = 4;
const MOST_A_BAND: usize = 48;
const ROUNDS: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Centroids {
    /// The clauses that carry their texts' answers.
    pub requests: Banded,
    /// The other clauses of the same texts. These support an answer, but never point to one.
    pub context: Banded,
}

/// Centroids, each with its band.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Banded {
    pub bands: Vec<usize>,
    pub directions: Directions,
}

/// One clause of a labelled text.
#[derive(Clone, Copy)]
struct Member<'a> {
    embedding: &'a [f32],
    text: usize,
    fold: usize,
}

impl Centroids {
    /// `None` if no band has enough texts. Every embedding has the given width.
    pub fn learn(texts: &[&Text], bands: usize, width: usize) -> Option<Self> {
        let mut requests = vec![Vec::new(); bands];
        let mut context = vec![Vec::new(); bands];
        let contrasts = contrasts(texts, bands, width);
        for (index, text) in texts.iter().enumerate() {
            let contrast = contrasts.get(text.band)?;
            let scores = text
                .content
                .iter()
                .map(|clause| contrast.dot(&aview1(&clause.embedding)));
            let request = scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
            for (at, clause) in text.content.iter().enumerate() {
                let is_request = request.is_some_and(|(request, _)| request == at);
                let role = if is_request {
                    &mut requests
                } else {
                    &mut context
                };
                role.get_mut(text.band)?.push(Member {
                    embedding: &clause.embedding,
                    text: index,
                    fold: text.fold,
                });
            }
        }
        let centroids = Self {
            requests: Banded::learn(&requests, width)?,
            context: Banded::learn(&context, width)?,
        };
        centroids.is_sound(bands).then_some(centroids)
    }

    pub fn width(&self) -> usize {
        self.requests.directions.width()
    }

    pub fn knows(&self, band: usize) -> bool {
        self.requests.bands.contains(&band)
    }

    pub fn is_sound(&self, bands: usize) -> bool {
        let fits = |banded: &Banded| {
            banded.bands.len() == banded.directions.len()
                && banded.directions.width() == self.width()
                && banded.bands.iter().all(|&band| band < bands)
        };
        !self.requests.bands.is_empty() && fits(&self.requests) && fits(&self.context)
    }
}

impl Banded {
    pub fn new(bands: Vec<usize>, vectors: ArrayView2<f32>) -> Option<Self> {
        let directions = Directions::new(vectors).ok()?;
        Some(Self { bands, directions })
    }

    fn learn(by_band: &[Vec<Member>], width: usize) -> Option<Self> {
        let most = (SHARED / by_band.len().max(1)).clamp(FEWEST_A_BAND, MOST_A_BAND);
        let mut bands = Vec::new();
        let mut vectors = Array2::zeros((0, width));
        for (band, members) in by_band.iter().enumerate() {
            let step = members.len().div_ceil(most * MOST_CLAUSES_EACH).max(1);
            let sample: Vec<_> = members.iter().copied().step_by(step).collect();
            let found = cluster(&sample, (sample.len() / CLAUSES_EACH).clamp(1, most), width)?;
            bands.extend(std::iter::repeat_n(band, found.nrows()));
            vectors.append(Axis(0), found.view()).ok()?;
        }
        Self::new(bands, vectors.view())
    }
}

/// For each band, how its mean clause differs from the mean of all. What every text says cancels.
fn contrasts(texts: &[&Text], bands: usize, width: usize) -> Vec<Array1<f32>> {
    let mut sums = vec![(Array1::<f32>::zeros(width), 0.0_f32); bands];
    for text in texts {
        let Some((sum, count)) = sums.get_mut(text.band) else {
            continue;
        };
        for clause in &text.content {
            *sum += &aview1(&clause.embedding);
            *count += 1.0;
        }
    }
    let total: f32 = sums.iter().map(|(_, count)| count).sum();
    let overall = sums
        .iter()
        .fold(Array1::<f32>::zeros(width), |all, (sum, _)| all + sum)
        / total.max(1.0);
    let contrast = |(sum, count): (Array1<f32>, f32)| sum / count.max(1.0) - &overall;
    sums.into_iter().map(contrast).collect()
}

/// Up to `count` centroids. A cluster that too few texts stand behind is dissolved.
fn cluster(members: &[Member], count: usize, width: usize) -> Option<Array2<f32>> {
    let embeddings = stack(members.iter().map(|member| member.embedding), width)?;
    let seeds = members.iter().step_by(members.len().div_ceil(count).max(1));
    let mut centroids = stack(seeds.map(|member| member.embedding), width)?;
    for _ in 0..ROUNDS {
        let mut clusters = vec![Vec::new(); centroids.nrows()];
        let cosines = cosines(embeddings.view(), centroids.view());
        for (member, row) in members.iter().zip(cosines.rows()) {
            let (nearest, _) = row.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
            clusters.get_mut(nearest)?.push(*member);
        }
        clusters.retain(|cluster| is_broad_enough(cluster));
        if clusters.is_empty() {
            if !is_broad_enough(members) {
                return Some(Array2::zeros((0, width)));
            }
            clusters.push(members.to_vec());
        }
        centroids = Array2::zeros((clusters.len(), width));
        for (cluster, mut centroid) in clusters.iter().zip(centroids.rows_mut()) {
            for member in cluster {
                centroid += &aview1(member.embedding);
            }
        }
        normalise(&mut centroids);
    }
    Some(centroids)
}

fn is_broad_enough(members: &[Member]) -> bool {
    let texts: BTreeSet<_> = members.iter().map(|member| member.text).collect();
    let folds: BTreeSet<_> = members.iter().map(|member| member.fold).collect();
    texts.len() >= FEWEST_TEXTS && folds.len() >= FEWEST_FOLDS
}

/// Embeddings as the rows of a matrix. `None` if any has another width.
pub(super) fn stack<'a>(
    embeddings: impl Iterator<Item = &'a [f32]>,
    width: usize,
) -> Option<Array2<f32>> {
    let mut values = Vec::new();
    for embedding in embeddings {
        if embedding.len() != width {
            return None;
        }
        values.extend_from_slice(embedding);
    }
    Array2::from_shape_vec((values.len().checked_div(width)?, width), values).ok()
}

//! Which rows calibrate and which train. The choice sees labels and digests, never a score.

use std::collections::{BTreeMap, BTreeSet};

use super::bands::Bands;
use super::conformal::{count_for, rank};
use super::examples::Example;
use super::head::MIN_FITTING;
use super::scorer::Shape;

/// The training rows are cut into this many folds, so that each can be scored by a model that never saw it.
pub(super) const FOLDS: usize = 5;
/// The share of a class to calibrate with, where the rest trains a head, and where it only sets a temperature.
const SHARE_WITH_HEAD: f64 = 0.58;
const SHARE_WITH_DOCUMENTS: f64 = 0.4;
const SHARE_WITH_SCORES: f64 = 0.8;
/// Past this rank a threshold is steady, and further rows do more good in the head.
const MAX_RANK_WITH_HEAD: usize = 10;
/// At rank one a single odd row sets the threshold, so rank two is taken as soon as it leaves this many to train on.
const ENOUGH_TO_TRAIN: usize = 15;
/// It takes more documents than short texts, since the passage must first be found.
const ENOUGH_DOCUMENTS: usize = 40;

/// One band of one group.
pub(super) struct Cell {
    pub group: usize,
    pub band: usize,
    /// Independent examples that count toward the floor.
    pub have: usize,
    /// How many more it takes to have a threshold.
    pub more: usize,
    /// Positions of the rows that set its threshold, each from its own unit.
    pub calibrating: Vec<usize>,
}

/// One stage's rows, by their positions in the list that was split.
pub(super) struct Split {
    /// Group by group, then band by band.
    pub cells: Vec<Cell>,
    pub training: Vec<usize>,
    /// The fold of each unit that does not calibrate.
    pub folds: BTreeMap<usize, usize>,
    /// The classes with enough training rows to have weights.
    pub trained: BTreeSet<usize>,
}

impl Split {
    pub fn new(
        examples: &[Example],
        bands: &Bands,
        misses: &[f64],
        groups: usize,
        shape: Shape,
    ) -> Self {
        let minimum = if shape == Shape::Scores {
            0
        } else {
            MIN_FITTING
        };
        let candidates = candidates(examples, bands);
        let of = |group, band| {
            candidates
                .get(&(group, band))
                .map_or(&[][..], Vec::as_slice)
        };
        let mut cells = Vec::new();
        let mut reserved = BTreeSet::new();
        for group in 0..groups {
            for (band, &miss) in misses.iter().enumerate() {
                let have = of(Some(group), band).len();
                let need = count_for(1, miss);
                let others = (0..groups).filter(|&other| other != group);
                let surplus = others
                    .map(|other| of(Some(other), band).len().saturating_sub(need))
                    .sum::<usize>();
                let uncounted = of(None, band).len();
                let for_head = minimum.saturating_sub(uncounted + surplus);
                let more = need.saturating_add(for_head).saturating_sub(have);
                let wanted = match more {
                    0 => reserve(have - for_head, have + uncounted / groups, miss, shape),
                    _ => 0,
                };
                let (units, calibrating): (Vec<_>, _) =
                    of(Some(group), band).iter().copied().take(wanted).unzip();
                reserved.extend(units);
                cells.push(Cell {
                    group,
                    band,
                    have,
                    more,
                    calibrating,
                });
            }
        }
        let mut free: Vec<_> = examples
            .iter()
            .enumerate()
            .filter(|(_, example)| !reserved.contains(&example.unit))
            .collect();
        let mut units = BTreeMap::<_, BTreeSet<_>>::new();
        for (_, example) in &free {
            units
                .entry(example.row.class)
                .or_default()
                .insert(example.unit);
        }
        let trained: BTreeSet<_> = units
            .iter()
            .filter(|(_, units)| units.len() >= minimum)
            .map(|(&class, _)| class)
            .collect();
        // A head that never learnt a band would put it in every set.
        for cell in cells.iter_mut().filter(|cell| cell.more == 0) {
            let most = bands
                .classes(cell.band)
                .filter_map(|class| units.get(&class))
                .map(BTreeSet::len)
                .max();
            cell.more = minimum.saturating_sub(most.unwrap_or(0));
            cell.calibrating.retain(|_| cell.more == 0);
        }
        // Dealing class by class gives every fold its share of each.
        free.sort_by_key(|(_, example)| example.row.class);
        let mut folds = BTreeMap::new();
        for (_, example) in &free {
            let next = folds.len() % FOLDS;
            folds.entry(example.unit).or_insert(next);
        }
        let training = free
            .iter()
            .filter(|(_, example)| trained.contains(&example.row.class));
        Self {
            cells,
            training: training.map(|&(position, _)| position).collect(),
            folds,
            trained,
        }
    }
}

/// A unit and the position of its first row, for each group and band. Rows that do not count have no group.
type Candidates = BTreeMap<(Option<usize>, usize), Vec<(usize, usize)>>;

fn candidates(examples: &[Example], bands: &Bands) -> Candidates {
    let mut found = Candidates::new();
    for (position, example) in examples.iter().enumerate() {
        let cell = found
            .entry((example.counts_in, bands.of(example.row.class)))
            .or_default();
        if cell.last().is_none_or(|&(unit, _)| unit != example.unit) {
            cell.push((example.unit, position));
        }
    }
    found
}

/// How many of the `available` rows to calibrate with, when the class has `total` of every kind.
fn reserve(available: usize, total: usize, miss: f64, shape: Shape) -> usize {
    let (share, enough, max_rank) = match shape {
        Shape::Embeddings {
            windowed: false, ..
        } => (SHARE_WITH_HEAD, ENOUGH_TO_TRAIN, MAX_RANK_WITH_HEAD),
        Shape::Embeddings { windowed: true, .. } => {
            (SHARE_WITH_DOCUMENTS, ENOUGH_DOCUMENTS, MAX_RANK_WITH_HEAD)
        }
        Shape::Scores => (SHARE_WITH_SCORES, ENOUGH_TO_TRAIN, usize::MAX),
    };
    let rank_within = |count: usize| rank(available.min(count), miss);
    let least = rank_within(total.saturating_sub(enough)).clamp(1, 2);
    count_for(
        rank_within((total as f64 * share) as usize).clamp(least, max_rank),
        miss,
    )
}

//! Which rows are held out together. The choice sees labels, digests and dates, never a score.

use std::ops::Range;

use jiff::civil::Date;

use super::examples::Example;

pub(super) const FOLDS: usize = 10;
/// Of folds in order of time, these first ones only train, since no head could score them.
const WARM_UP: usize = 3;

/// The folds that one head trains on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FoldSet(u16);

impl FoldSet {
    pub const ALL: Self = Self((1 << FOLDS) - 1);

    pub fn of(included: impl Fn(usize) -> bool) -> Self {
        let folds = (0..FOLDS).filter(|&fold| included(fold));
        Self(folds.map(|fold| 1 << fold).sum())
    }

    pub fn first(count: usize) -> Self {
        Self::of(|fold| fold < count)
    }

    pub fn contains(self, fold: usize) -> bool {
        self.0 >> fold & 1 == 1
    }
}

/// The fold of each unit.
pub(super) struct Folds {
    of_unit: Vec<usize>,
    /// Whether the folds are periods, oldest first.
    pub by_time: bool,
}

impl Folds {
    /// Dealt class by class, which gives every fold its share of each.
    pub fn dealt(examples: &[Example]) -> Self {
        let mut units = units(examples);
        units.sort_by_key(|unit| (unit.counts, unit.class));
        let folds = (0..FOLDS).cycle();
        Self::new(&units, folds, false)
    }

    /// Periods with equally many counted units, where undated units are the oldest.
    /// `None` unless most of the counted units have dates, and those differ.
    pub fn by_time(examples: &[Example]) -> Option<Self> {
        let mut units = units(examples);
        units.sort_by_key(|unit| unit.date);
        let counted = units.iter().filter(|unit| unit.counts);
        let total = counted.clone().count();
        let dates: Vec<_> = counted.filter_map(|unit| unit.date).collect();
        if dates.len() * 2 <= total || dates.first() == dates.last() {
            return None;
        }
        let mut earlier = 0;
        let folds = units.iter().map(|unit| {
            let fold = (earlier * FOLDS / total).min(FOLDS - 1);
            earlier += usize::from(unit.counts);
            fold
        });
        Some(Self::new(&units, folds, true))
    }

    fn new(units: &[Unit], folds: impl Iterator<Item = usize>, by_time: bool) -> Self {
        let mut placed: Vec<_> = units.iter().map(|unit| unit.index).zip(folds).collect();
        placed.sort_unstable();
        Self {
            of_unit: placed.into_iter().map(|(_, fold)| fold).collect(),
            by_time,
        }
    }

    pub fn of(&self, example: &Example) -> usize {
        self.of_unit.get(example.unit).copied().unwrap_or_default()
    }

    /// The folds that get held-out scores.
    pub fn scored(&self) -> Range<usize> {
        if self.by_time {
            WARM_UP..FOLDS
        } else {
            0..FOLDS
        }
    }

    /// What the head that scores a fold trains on. With a `stride` of two, neighbouring folds
    /// share a head, which halves the work.
    pub fn training_for(&self, fold: usize, stride: usize) -> FoldSet {
        if self.by_time {
            FoldSet::first(fold - fold.saturating_sub(WARM_UP) % stride)
        } else {
            FoldSet::of(|other| other / stride != fold / stride)
        }
    }
}

struct Unit {
    index: usize,
    class: usize,
    counts: bool,
    /// That of its newest row, so that no row trains a head for an earlier period.
    date: Option<Date>,
}

fn units(examples: &[Example]) -> Vec<Unit> {
    let mut units = Vec::new();
    for members in examples.chunk_by(|a, b| a.unit == b.unit) {
        let Some(first) = members.first() else {
            continue;
        };
        units.push(Unit {
            index: first.unit,
            class: first.row.class,
            counts: members.iter().any(|member| member.counts_in.is_some()),
            date: members.iter().filter_map(|member| member.row.date).max(),
        });
    }
    units
}

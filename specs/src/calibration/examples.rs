//! Labelled rows, and which of them count as independent evidence.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::accounting::Clause;

/// What a backend gave for one input.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// A sentence embedding of unit length.
    Embedding(Vec<f32>),
    /// The mean-pooled unit vector of the embedding table and of every layer, in order. The last
    /// is the sentence embedding.
    Layers(Vec<Vec<f32>>),
    /// One sentence embedding for each window of a long document.
    Windows(Vec<Vec<f32>>),
    /// A model's own probabilities, in class order.
    Scores(Vec<f64>),
}

impl Evidence {
    /// Empties the layers that no head reads, to save memory. The others keep their places.
    #[must_use]
    pub fn thinned(mut self) -> Self {
        if let Self::Layers(layers) = &mut self {
            let kept = layers_read(layers.len());
            for (index, layer) in layers.iter_mut().enumerate() {
                if !kept.contains(&index) {
                    *layer = Vec::new();
                }
            }
        }
        self
    }

    /// A short text's layers. A lone embedding is an encoder of one layer.
    pub(super) fn layers(&self) -> &[Vec<f32>] {
        match self {
            Self::Embedding(embedding) => std::slice::from_ref(embedding),
            Self::Layers(layers) => layers,
            Self::Windows(_) | Self::Scores(_) => &[],
        }
    }

    /// The sentence embeddings. A short text is a document of one window.
    pub fn windows(&self) -> &[Vec<f32>] {
        match self {
            Self::Embedding(embedding) => std::slice::from_ref(embedding),
            Self::Layers(layers) => layers.last().map(std::slice::from_ref).unwrap_or_default(),
            Self::Windows(windows) => windows,
            Self::Scores(_) => &[],
        }
    }

    /// The width, if the numbers are usable and every vector that is read has the same.
    pub(super) fn width(&self) -> Option<usize> {
        if let Self::Scores(scores) = self {
            let sound =
                scores.iter().all(|p| (0.0..=1.0).contains(p)) && scores.iter().any(|&p| p > 0.0);
            return sound.then_some(scores.len());
        }
        let width = self.windows().first()?.len();
        // The allowance is for rounding. It also refuses NaN, and values that would overflow a
        // logit.
        let sound =
            |vector: &Vec<f32>| vector.len() == width && vector.iter().all(|x| x.abs() <= 1.01);
        let layers = self.layers();
        let all_sound = if layers.is_empty() {
            self.windows().iter().all(sound)
        } else {
            layers_read(layers.len())
                .into_iter()
                .all(|index| layers.get(index).is_some_and(sound))
        };
        (width > 0 && all_sound).then_some(width)
    }
}

/// Which of `depth` layers a head reads: the last, and the fifth before it, which is closer to
/// the words.
pub(super) fn layers_read(depth: usize) -> Vec<usize> {
    let mut layers = vec![depth.saturating_sub(6), depth.saturating_sub(1)];
    layers.dedup();
    layers
}

/// One labelled example.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// By stage of the route; `None` where that stage did not get the row.
    pub evidence: Vec<Option<Evidence>>,
    pub class: usize,
    /// The [`fingerprint`] of the text.
    pub fingerprint: [u8; 32],
    /// The patient or case. Its rows stay together, and count once.
    pub subject: Option<String>,
    pub group: Option<String>,
    pub synthetic: bool,
    /// Chosen for what it would teach, not at random. It trains, and counts toward nothing.
    pub picked: bool,
    /// The crisis screen or the language check would hold it, so it counts as not automated.
    pub held: bool,
    /// If other rows have clauses, one with none trains and sets thresholds, but is in no figure.
    pub clauses: Vec<Clause>,
    /// When the text was written.
    pub date: Option<Date>,
    /// Its line in the user's file, from 1. Zero if it has none.
    pub line: usize,
}

impl Row {
    pub(super) fn evidence_at(&self, stage: usize) -> Option<&Evidence> {
        self.evidence.get(stage)?.as_ref()
    }
}

/// A digest that is the same for texts that differ only in case, spacing or punctuation.
pub fn fingerprint(text: &str) -> [u8; 32] {
    // Through upper case, so that `ß` and a final sigma match their capitals.
    let folded = text
        .chars()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase);
    let mut kept: String = folded.filter(|c| c.is_alphanumeric()).collect();
    if kept.is_empty() {
        kept = text.split_whitespace().collect();
    }
    blake3::hash(kept.as_bytes()).into()
}

/// A row that is no duplicate.
#[derive(Clone, Copy)]
pub(super) struct Example<'a> {
    pub row: &'a Row,
    /// The independent draw that it belongs to: its subject, or itself.
    pub unit: usize,
    /// The index of its group, if it counts toward floors.
    pub counts_in: Option<usize>,
}

/// The index of a row's set of thresholds. A spec with no groups has one set.
pub(super) fn group_index(groups: &[String], group: Option<&str>) -> Option<usize> {
    if groups.is_empty() {
        Some(0)
    } else {
        groups
            .iter()
            .position(|known| Some(known.as_str()) == group)
    }
}

/// The rows that are no duplicates, and what became of the rest.
pub(super) struct Distinct<'a> {
    pub examples: Vec<Example<'a>>,
    pub counts: RowCounts,
    /// The lines of a kept row, and of a copy of it that has another label.
    pub conflicts: Vec<[usize; 2]>,
}

/// Drops duplicates and shuffles by digest, so the order of the file has no say in the split.
/// The rows of one unit come out side by side.
pub(super) fn distinct<'a>(rows: &'a [Row], options: &super::FitOptions) -> Distinct<'a> {
    let subject = |row: &'a Row| {
        row.subject
            .as_deref()
            .map(str::trim)
            .filter(|subject| !subject.is_empty())
    };
    let mut counts = RowCounts {
        given: rows.len(),
        ..RowCounts::default()
    };
    let mut kept: Vec<_> = rows.iter().collect();
    kept.sort_by_key(|row| {
        (
            row.fingerprint,
            row.synthetic,
            row.picked,
            subject(row).is_none(),
        )
    });
    let mut conflicts = Vec::new();
    kept.dedup_by(|copy, first| {
        let duplicate = copy.fingerprint == first.fingerprint;
        counts.duplicates += usize::from(duplicate);
        if duplicate && copy.class != first.class {
            conflicts.push([first.line, copy.line]);
        }
        duplicate
    });
    counts.conflicts = conflicts.len();
    let unit_key = |row| match subject(row) {
        Some(subject) => blake3::derive_key("subject", subject.to_lowercase().as_bytes()),
        None => blake3::hash(&row.fingerprint).into(),
    };
    let mut keyed: Vec<_> = kept.into_iter().map(|row| (unit_key(row), row)).collect();
    keyed.sort_by_key(|&(key, _)| key);
    let mut examples = Vec::with_capacity(keyed.len());
    for (unit, members) in keyed.chunk_by(|a, b| a.0 == b.0).enumerate() {
        for &(_, row) in members {
            let group = group_index(&options.groups, row.group.as_deref());
            counts.synthetic += usize::from(row.synthetic);
            counts.ungrouped += usize::from(group.is_none());
            counts.held += usize::from(row.held);
            counts.picked += usize::from(row.picked);
            let is_evidence = !row.picked && (!row.synthetic || options.count_synthetic);
            let counts_in = group.filter(|_| is_evidence);
            examples.push(Example {
                row,
                unit,
                counts_in,
            });
        }
    }
    counts.synthetic_counted = options.count_synthetic && counts.synthetic > 0;
    Distinct {
        examples,
        counts,
        conflicts,
    }
}

/// What became of the rows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowCounts {
    pub given: usize,
    /// Dropped as copies of another row.
    pub duplicates: usize,
    /// Duplicates whose label differed from the copy that was kept.
    pub conflicts: usize,
    pub synthetic: usize,
    pub synthetic_counted: bool,
    /// Rows with no group in a spec that has groups. They count toward no floor.
    pub ungrouped: usize,
    /// Rows that were not drawn at random. They only train.
    #[serde(default, skip_serializing_if = "is_default")]
    pub picked: usize,
    /// Rows that a safeguard outside the calibration would hold.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: usize,
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

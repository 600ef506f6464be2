//! Labelled rows, and which of them count as independent evidence.

use super::RowCounts;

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
    /// The sentence embeddings. A short text is a document of one window.
    pub fn windows(&self) -> &[Vec<f32>] {
        match self {
            Self::Embedding(embedding) => std::slice::from_ref(embedding),
            Self::Layers(layers) => layers.last().map(std::slice::from_ref).unwrap_or_default(),
            Self::Windows(windows) => windows,
            Self::Scores(_) => &[],
        }
    }

    /// The width, if the numbers are usable and every window has the same.
    pub(super) fn width(&self) -> Option<usize> {
        if let Self::Scores(scores) = self {
            let sound =
                scores.iter().all(|p| (0.0..=1.0).contains(p)) && scores.iter().any(|&p| p > 0.0);
            return sound.then_some(scores.len());
        }
        let width = self.windows().first()?.len();
        // The allowance is for rounding. It also refuses NaN, and values that would overflow a logit.
        let sound =
            |window: &Vec<f32>| window.len() == width && window.iter().all(|x| x.abs() <= 1.01);
        (width > 0 && self.windows().iter().all(sound)).then_some(width)
    }
}

/// One labelled example.
#[derive(Clone, Debug)]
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

/// Drops duplicates and shuffles by digest, so the order of the file has no say in the split.
/// The rows of one unit come out side by side.
pub(super) fn distinct<'a>(
    rows: &'a [Row],
    options: &super::FitOptions,
) -> (Vec<Example<'a>>, RowCounts) {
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
    kept.sort_by_key(|row| (row.fingerprint, row.synthetic, subject(row).is_none()));
    kept.dedup_by(|copy, first| {
        let duplicate = copy.fingerprint == first.fingerprint;
        counts.duplicates += usize::from(duplicate);
        counts.conflicts += usize::from(duplicate && copy.class != first.class);
        duplicate
    });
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
            let counts_in = group.filter(|_| !row.synthetic || options.count_synthetic);
            examples.push(Example {
                row,
                unit,
                counts_in,
            });
        }
    }
    (examples, counts)
}

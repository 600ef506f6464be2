//! The little that a ledger keeps of a resolved escalation once it has let the rest go.

use std::collections::HashSet;

use jiff::Timestamp;

#[derive(Default)]
pub(super) struct Forgotten {
    /// Digests of their ids. A record may be read twice, and must not open one again.
    ids: HashSet<u128>,
    pub count: usize,
    /// When the last of them was resolved.
    pub through: Option<Timestamp>,
    /// How long each waited for its first answer. A metric's counts must never fall.
    pub seconds_to_answer: Vec<f64>,
}

impl Forgotten {
    pub fn insert(&mut self, id: &str) {
        self.ids.insert(digest(id));
    }

    /// `id` is a decision's, or a provisional one.
    pub fn contains(&self, id: &str) -> bool {
        !self.ids.is_empty() && self.ids.contains(&digest(id))
    }
}

fn digest(id: &str) -> u128 {
    let mut bytes = [0; 16];
    let mut hasher = blake3::Hasher::new();
    hasher.update(id.as_bytes()).finalize_xof().fill(&mut bytes);
    u128::from_le_bytes(bytes)
}

//! A file's unlabelled rows, shuffled and cut in two.
//!
//! Picking the hard rows out of one pile would leave a random sample of easy ones, and a
//! calibration that promised too much. So a row's key alone says which pile it is in.

use std::collections::{HashMap, HashSet};

use crate::labels::Example;
use crate::labels::saved::Key;
use crate::labels::source::Inbox;

/// One row in this many may be picked for what it teaches.
const TEACHING_SHARE: u8 = 5;

pub(super) struct Deck {
    pub inbox: Inbox,
    /// The first row with each text, by its place in the inbox.
    places: HashMap<Key, usize>,
    /// Dealt strictly in this order, so what has been dealt is a random sample.
    pub random: Vec<Key>,
    pub teaching: Vec<Key>,
    /// Rows that the file itself labels.
    pub given: usize,
}

impl Deck {
    pub fn new(inbox: Inbox) -> Self {
        let mut places = HashMap::new();
        let mut given = HashSet::new();
        for (place, row) in inbox.rows.iter().enumerate() {
            let key = Key::of(&row.state);
            places.entry(key).or_insert(place);
            if row.has_label() {
                given.insert(key);
            }
        }
        let mut open: Vec<_> = places
            .keys()
            .copied()
            .filter(|key| !given.contains(key))
            .collect();
        open.sort_unstable();
        let (teaching, random) = open.into_iter().partition(|&key| is_teaching(key));
        Self {
            inbox,
            places,
            random,
            teaching,
            given: given.len(),
        }
    }

    /// The row as the file has it.
    pub fn row(&self, key: Key) -> Option<&Example> {
        self.inbox.rows.get(*self.places.get(&key)?)
    }

    /// The row as the spec takes it.
    pub fn example(&self, key: Key) -> Option<Example> {
        self.row(key).map(|row| self.inbox.prepare(row))
    }

    pub fn distinct(&self) -> usize {
        self.places.len()
    }
}

/// By the key's last byte, which has no say in the order.
pub(super) fn is_teaching(Key([.., last]): Key) -> bool {
    last % TEACHING_SHARE == 0
}

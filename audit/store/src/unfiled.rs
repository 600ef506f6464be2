//! The places of parts that the directory does not hold yet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::commit::Commit;

/// Where a part is. It only guides a read: nothing here is signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub first_seq: i64,
    pub last_seq: i64,
    pub commit: i64,
    pub at: i64,
}

/// What one connection has read of the commits that are not filed.
#[derive(Default)]
pub(crate) struct Unfiled {
    pub lanes: BTreeMap<i64, Stretch>,
    /// In order of `first_seq`.
    pub places: BTreeMap<String, Vec<Place>>,
    /// The highest id that was there to be read.
    pub newest_commit: i64,
}

/// The commits of a lane after `filed`, up to and including `read`.
#[derive(Clone, Copy)]
pub(crate) struct Stretch {
    pub filed: i64,
    pub read: i64,
}

impl Unfiled {
    pub fn places_of(&self, chain: &str) -> &[Place] {
        self.places.get(chain).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, commit: &Commit) {
        for part in &commit.parts {
            let place = Place {
                first_seq: part.label.first_seq as i64,
                last_seq: part.label.head.seq as i64,
                commit: commit.id,
                at: commit.time_of(part),
            };
            let places = self.places.entry(part.label.chain.clone()).or_default();
            // A device's chain may pass from lane to lane.
            places.insert(places.partition_point(|other| *other < place), place);
        }
        if let Some(stretch) = self.lanes.get_mut(&commit.lane) {
            stretch.read = commit.number;
        }
    }
}

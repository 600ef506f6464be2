//! Outcomes over time, in buckets that widen as the period grows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::tally::Tally;

const MAX_BUCKETS: i64 = 96;
/// Seconds. Each divides the next, so buckets merge exactly. Past the last, the width doubles.
const WIDTHS: &[i64] = &[60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400];

/// Serialises as `{"bucket_seconds": 60, "buckets": [{"start": TIME, "act": 1, ...}]}`, empty
/// buckets included.
#[derive(Clone, Debug)]
pub struct Timeline {
    width: i64,
    /// By start, in Unix seconds.
    buckets: BTreeMap<i64, Tally>,
}

#[derive(Serialize)]
pub(super) struct Bucket {
    pub start: Timestamp,
    #[serde(flatten)]
    pub tally: Tally,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            width: 60,
            buckets: BTreeMap::new(),
        }
    }
}

impl Timeline {
    pub(super) fn add(&mut self, at: Timestamp, tally: Tally) {
        self.put(at.as_second(), tally);
        while self
            .ends()
            .is_some_and(|(first, last)| (last - first) / self.width >= MAX_BUCKETS)
        {
            self.width = WIDTHS
                .iter()
                .copied()
                .find(|&wider| wider > self.width)
                .unwrap_or(self.width * 2);
            for (start, tally) in std::mem::take(&mut self.buckets) {
                self.put(start, tally);
            }
        }
    }

    pub(super) fn buckets(&self) -> Vec<Bucket> {
        let starts = self
            .ends()
            .into_iter()
            .flat_map(|(first, last)| (first..=last).step_by(self.width as usize));
        let bucket = |start| Bucket {
            start: Timestamp::from_second(start).unwrap_or(Timestamp::MIN),
            tally: self.buckets.get(&start).copied().unwrap_or_default(),
        };
        starts.map(bucket).collect()
    }

    /// A bucket's width in words.
    pub(super) fn step(&self) -> String {
        let units = [(86_400, "day"), (3600, "hour")];
        let (seconds, unit) = units
            .into_iter()
            .find(|(seconds, _)| self.width >= *seconds)
            .unwrap_or((60, "minute"));
        if self.width == seconds {
            unit.into()
        } else {
            format!("{} {unit}s", self.width / seconds)
        }
    }

    fn put(&mut self, second: i64, tally: Tally) {
        *self
            .buckets
            .entry(second - second.rem_euclid(self.width))
            .or_default() += tally;
    }

    fn ends(&self) -> Option<(i64, i64)> {
        let (first, _) = self.buckets.first_key_value()?;
        let (last, _) = self.buckets.last_key_value()?;
        Some((*first, *last))
    }
}

impl Serialize for Timeline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"bucket_seconds": self.width, "buckets": self.buckets()})
            .serialize(serializer)
    }
}

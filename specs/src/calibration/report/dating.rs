//! What the rows' dates say. No row's own date is kept.

use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use crate::calibration::examples::Example;

/// A label is recent for as long as a calibration lasts.
pub(super) const RECENT_DAYS: i64 = 90;
/// Labels are stale when fewer than one in this many is recent.
const FRESH_ONE_IN: usize = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dating {
    /// Rows that count as evidence and have a date.
    pub dated: usize,
    /// Those from the last 90 days; `None` if the fit was not told the date.
    pub recent: Option<usize>,
    /// Whether each row was scored by a head trained only on older ones.
    pub split_by_time: bool,
}

impl Dating {
    pub(in crate::calibration) fn new(
        examples: &[Example],
        split_by_time: bool,
        now: Option<Date>,
    ) -> Option<Self> {
        let dates: Vec<_> = examples
            .iter()
            .filter(|example| example.counts_in.is_some())
            .filter_map(|example| example.row.date)
            .collect();
        let recent = now.map(|now| {
            let is_recent =
                |date: &&Date| now.duration_since(**date).as_hours() <= RECENT_DAYS * 24;
            dates.iter().filter(is_recent).count()
        });
        (!dates.is_empty()).then_some(Self {
            dated: dates.len(),
            recent,
            split_by_time,
        })
    }

    /// Whether the fit says little about today's traffic.
    pub fn is_stale(&self) -> bool {
        self.recent
            .is_some_and(|recent| recent.saturating_mul(FRESH_ONE_IN) < self.dated)
    }
}

impl fmt::Display for Dating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Dated rows: {}. ", self.dated)?;
        if self.split_by_time {
            write!(
                f,
                "Split by time: the oldest 30% only train, and older rows score the rest."
            )
        } else {
            write!(
                f,
                "Not split by time: that takes a head, and differing dates on most rows."
            )
        }
    }
}

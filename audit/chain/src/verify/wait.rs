//! How long one record went without a timestamp.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Wait {
    pub chain: String,
    pub seq: u64,
    pub at: Timestamp,
    pub milliseconds: i64,
    /// No token covers the record.
    pub is_open: bool,
}

impl Wait {
    pub fn duration(&self) -> SignedDuration {
        SignedDuration::from_millis(self.milliseconds)
    }

    pub(super) fn replace_if_shorter(&self, other: &mut Self) {
        if other.milliseconds < self.milliseconds {
            other.clone_from(self);
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { chain, seq, at, .. } = self;
        let went = if self.is_open { "has gone" } else { "went" };
        let length = SignedDuration::from_secs(self.duration().as_secs());
        write!(
            f,
            "record {seq} of {chain}, dated {at:.0}, {went} unanchored for {length:#}"
        )
    }
}

//! An authority's timestamps, and how long each record went without one.
//!
//! The audit key's holder can make a history with any dates, but cannot have it timestamped in the
//! past. So a record that waited longer than the officers allow may have been made later than it
//! claims.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use decigate_signing::{Der, Excused, Manifest};
use jiff::{SignedDuration, Timestamp};

use super::flaw::Flaw;
use super::summary::{Summary, TimestampSummary};
use super::wait::Wait;
use crate::export::Scope;
use crate::timestamp::{self, Stamped};
use crate::{Head, lane_of};

/// How far apart the clocks of gateways on one store, and of their authority, may be.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Gives the time of a token, if it is for this statement and from an authority with one of these
/// certificates. It is the host's, since this crate must also build for browsers.
pub type CheckToken = fn(&[u8], &[u8], &[Der]) -> Result<Timestamp, TokenError>;

/// The host's own error.
pub type TokenError = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Timestamps {
    check_token: CheckToken,
    summary: TimestampSummary,
    certificates: Vec<Der>,
    excused: Vec<Excused>,
    /// By chain, until it opens.
    stamps: BTreeMap<String, Vec<Stamp>>,
    open: Uncovered,
    /// The longest wait of a record that is not excused, by the bundle that it names.
    longest_under: BTreeMap<String, Wait>,
}

#[derive(Clone, Copy)]
struct Stamp {
    head: Head,
    at: Timestamp,
}

/// The open chain's records since its last timestamped head.
#[derive(Default)]
struct Uncovered {
    chain: String,
    /// Heads still to be met, the next one last.
    stamps: Vec<Stamp>,
    count: u64,
    oldest: Option<Dated>,
    newest: Option<Dated>,
    oldest_under: BTreeMap<String, Dated>,
}

/// A record's time and position.
type Dated = (Timestamp, u64);

impl Timestamps {
    pub fn new(check_token: CheckToken) -> Self {
        Self {
            check_token,
            summary: TimestampSummary::default(),
            certificates: Vec::new(),
            excused: Vec::new(),
            stamps: BTreeMap::new(),
            open: Uncovered::default(),
            longest_under: BTreeMap::new(),
        }
    }

    pub fn take_terms(&mut self, manifest: Manifest) {
        let named = manifest.authority.map(|authority| authority.certificates);
        self.certificates.extend(named.into_iter().flatten());
        self.excused.extend(manifest.excused);
    }

    pub fn take_token(
        &mut self,
        token: &Der,
        heads: Vec<Stamped>,
        export: &Summary,
    ) -> Result<(), Flaw> {
        if export.scope.subject.is_some() {
            return Err(Flaw::Misplaced("timestamp"));
        }
        let statement =
            timestamp::statement(&export.deployment, &heads).ok_or(Flaw::TimestampedHeads)?;
        let checked = (self.check_token)(&token.0, statement.as_bytes(), &self.certificates);
        let at = checked.map_err(|error| Flaw::Token(error.to_string()))?;
        for Stamped { chain, head, .. } in heads {
            if !export.scope.holds(&chain) {
                return Err(Flaw::UnwantedChain(chain));
            }
            self.stamps
                .entry(chain)
                .or_default()
                .push(Stamp { head, at });
        }
        self.summary.tokens += 1;
        Ok(())
    }

    /// The chains that have a timestamp, and have not opened.
    pub fn chains_due(&self) -> impl Iterator<Item = &str> {
        self.stamps.keys().map(String::as_str)
    }

    pub fn open_chain(&mut self, chain: &str, after: Head) -> Result<(), Flaw> {
        let mut stamps = self.stamps.remove(chain).unwrap_or_default();
        stamps.retain(|stamp| stamp.head.seq >= after.seq);
        stamps.sort_by_key(|stamp| Reverse((stamp.head.seq, stamp.at)));
        self.open = Uncovered {
            chain: chain.into(),
            stamps,
            ..Uncovered::default()
        };
        self.meet(after)
    }

    /// Takes the record that has made `head` the current one.
    pub fn record(&mut self, head: Head, at: Timestamp, bundle: Option<&str>) -> Result<(), Flaw> {
        self.open.count += 1;
        // A device has its own clock, and may sync days later.
        if lane_of(&self.open.chain).is_some() {
            self.note((at, head.seq), bundle);
        }
        self.meet(head)
    }

    pub fn close_chain(&mut self, head: Head, export: &Summary) -> Result<(), Flaw> {
        let Summary { scope, created, .. } = export;
        if let Some(unmet) = self.open.stamps.last()
            && scope.to.is_none()
        {
            return Err(Flaw::EndsBeforeTimestamp {
                chain: self.open.chain.clone(),
                seq: unmet.head.seq,
                end: head.seq,
            });
        }
        let mut end = scope.to.map_or(*created, |to| to.min(*created));
        if let Some((oldest, newest)) = self.open.oldest.zip(self.open.newest) {
            // An export cannot shorten the wait by claiming to be older than its records.
            end = end.max(newest.0);
            let since = self.summary.unanchored_since.get_or_insert(oldest.0);
            *since = oldest.0.min(*since);
        }
        self.summary.unanchored += self.settle(end, true);
        Ok(())
    }

    /// `limits` holds the seconds that each bundle with an authority allows, by its digest.
    pub fn summarise(&self, limits: &BTreeMap<String, u32>, scope: &Scope) -> TimestampSummary {
        let mut summary = self.summary.clone();
        // An export about one subject cannot show timestamps.
        if scope.subject.is_some() {
            return summary;
        }
        for (bundle, wait) in &self.longest_under {
            if let Some(&seconds) = limits.get(bundle) {
                let limit = SignedDuration::from_secs(seconds.into());
                summary.held_to.push((wait.clone(), limit));
            }
        }
        summary
    }

    fn note(&mut self, dated: Dated, bundle: Option<&str>) {
        let open = &mut self.open;
        open.oldest = Some(open.oldest.map_or(dated, |oldest| oldest.min(dated)));
        open.newest = open.newest.max(Some(dated));
        let at = dated.0.as_millisecond();
        let excuses =
            |time: &Excused| (time.from.as_millisecond()..time.to.as_millisecond()).contains(&at);
        if self.excused.iter().any(excuses) {
            self.summary.excused += 1;
        } else if let Some(bundle) = bundle
            && open
                .oldest_under
                .get(bundle)
                .is_none_or(|oldest| dated < *oldest)
        {
            open.oldest_under.insert(bundle.into(), dated);
        }
    }

    fn meet(&mut self, head: Head) -> Result<(), Flaw> {
        while let Some(stamp) = self.open.stamps.pop_if(|stamp| stamp.head.seq == head.seq) {
            let chain = self.open.chain.clone();
            if stamp.head != head {
                let seq = head.seq;
                return Err(Flaw::NotAsTimestamped { chain, seq });
            }
            if let Some((at, seq)) = self.open.newest
                && between(stamp.at, at) > CLOCK_SKEW
            {
                let stamped = stamp.at;
                return Err(Flaw::Postdated {
                    chain,
                    seq,
                    at,
                    stamped,
                });
            }
            self.summary.anchored += self.settle(stamp.at, false);
        }
        Ok(())
    }

    /// Ends the wait of the uncovered records, and returns their number.
    fn settle(&mut self, end: Timestamp, is_open: bool) -> u64 {
        let open = &mut self.open;
        let wait = |(at, seq): Dated| Wait {
            chain: open.chain.clone(),
            seq,
            at,
            milliseconds: (end.as_millisecond() - at.as_millisecond()).max(0),
            is_open,
        };
        if let Some(oldest) = open.oldest.take().map(wait) {
            oldest.replace_if_shorter(self.summary.longest_wait.get_or_insert(oldest.clone()));
        }
        for (bundle, oldest) in std::mem::take(&mut open.oldest_under) {
            let oldest = wait(oldest);
            oldest.replace_if_shorter(self.longest_under.entry(bundle).or_insert(oldest.clone()));
        }
        open.newest = None;
        std::mem::take(&mut open.count)
    }
}

/// In whole milliseconds, as all times in an export are compared.
pub(super) fn between(earlier: Timestamp, later: Timestamp) -> SignedDuration {
    SignedDuration::from_millis(later.as_millisecond() - earlier.as_millisecond())
}

//! Reading a chain's parts in pages. Each statement reads a bounded number of rows, so a scan that
//! is dropped leaves the database with little to finish.

use std::collections::VecDeque;

use crate::commit::StoredPart;
use crate::compress::decompress;
use crate::error::Error;
use crate::store::Store;
use crate::unfiled::Place;

const MAX_RUNS_PER_READ: i64 = 64;
const MAX_PAGE_PARTS: usize = 128;
const FIRST_PAGE_OF_CHOSEN_PARTS: usize = 8;
/// A page's commits are adjusted towards this size.
const PAGE_BYTES: usize = 1 << 20;
/// How much of a page is worked through before other tasks get the thread.
const BYTES_BETWEEN_YIELDS: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    OldestFirst,
    NewestFirst,
}

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub first: i64,
    pub last: i64,
}

impl Bounds {
    pub const ALL: Self = Self::new(0, i64::MAX);
    pub const EMPTY: Self = Self::new(i64::MAX, i64::MIN);

    pub const fn new(first: i64, last: i64) -> Self {
        Self { first, last }
    }

    pub fn holds(self, value: i64) -> bool {
        (self.first..=self.last).contains(&value)
    }

    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    pub fn is_inside(self, other: Self) -> bool {
        self.within(other) == self
    }

    /// What the two have in common.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }

    /// The two, and all between them.
    pub fn joined(self, other: Self) -> Self {
        Self::new(self.first.min(other.first), self.last.max(other.last))
    }

    /// What is left when these are taken out, in rising order.
    pub fn without(self, holes: &[Self]) -> Vec<Self> {
        let mut holes = holes.to_vec();
        holes.sort_by_key(|hole| hole.first);
        let mut left = Vec::new();
        let mut rest = self;
        for hole in holes {
            left.push(Self::new(
                rest.first,
                rest.last.min(hole.first.saturating_sub(1)),
            ));
            rest.first = rest.first.max(hole.last.saturating_add(1));
        }
        left.push(rest);
        left.retain(|piece| !piece.is_empty());
        left
    }
}

/// Which parts of a chain to read, as of the store's last [`Store::look`] or later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan<'a> {
    pub chain: &'a str,
    /// A part is read if it holds any of these records.
    pub seqs: Bounds,
    pub times: Bounds,
    /// Bounds on the ids of commits.
    pub commits: Bounds,
    pub order: Order,
}

impl<'a> Scan<'a> {
    pub fn all(chain: &'a str) -> Self {
        Self {
            chain,
            seqs: Bounds::ALL,
            times: Bounds::ALL,
            commits: Bounds::ALL,
            order: Order::OldestFirst,
        }
    }

    pub fn of(chain: &'a str, seqs: Bounds) -> Self {
        Self {
            seqs,
            ..Self::all(chain)
        }
    }

    pub fn newest_first(self) -> Self {
        Self {
            order: Order::NewestFirst,
            ..self
        }
    }

    pub fn start(self, store: &Store) -> Cursor<'a> {
        Cursor {
            places: Places::new(self, store),
            only: None,
            page_parts: 1,
            page: VecDeque::new(),
            unyielded_bytes: 0,
        }
    }

    /// The records that the scan could meet, whatever their times.
    pub async fn reach(mut self, store: &mut Store) -> Result<Bounds, Error> {
        self.times = Bounds::ALL;
        let newest = self.newest_first().first_place(store).await?;
        let last = newest.map_or(0, |place| place.last_seq);
        Ok(Bounds::new(1, last).within(self.seqs))
    }

    pub async fn first_place(self, store: &mut Store) -> Result<Option<Place>, Error> {
        Places::new(self, store).next(store).await
    }

    pub async fn first(self, store: &mut Store) -> Result<Option<StoredPart>, Error> {
        self.start(store).next(store).await
    }

    /// Those of the places that the scan wants, in its order.
    fn select(&self, places: &[Place]) -> VecDeque<Place> {
        let is_wanted = |place: &Place| {
            place.last_seq >= self.seqs.first
                && place.first_seq <= self.seqs.last
                && self.times.holds(place.at)
                && self.commits.holds(place.commit)
        };
        let wanted = places.iter().copied().filter(is_wanted);
        match self.order {
            Order::OldestFirst => wanted.collect(),
            Order::NewestFirst => wanted.rev().collect(),
        }
    }
}

/// The places that a scan wants, from the directory and from what is not filed yet.
struct Places<'a> {
    scan: Scan<'a>,
    /// Where the runs start that have not been read. `None` once there are no more.
    unread_runs: Option<Bounds>,
    runs_per_read: i64,
    filed: VecDeque<Place>,
    unfiled: VecDeque<Place>,
}

impl<'a> Places<'a> {
    fn new(scan: Scan<'a>, store: &Store) -> Self {
        let is_empty = scan.seqs.first > scan.seqs.last;
        let unfiled = if is_empty {
            &[]
        } else {
            store.unfiled.places_of(scan.chain)
        };
        Self {
            scan,
            unread_runs: (!is_empty).then_some(Bounds::new(0, scan.seqs.last)),
            runs_per_read: 1,
            filed: VecDeque::new(),
            unfiled: scan.select(unfiled),
        }
    }

    async fn next(&mut self, store: &mut Store) -> Result<Option<Place>, Error> {
        while self.filed.is_empty()
            && let Some(starts) = self.unread_runs
        {
            self.read_runs(store, starts).await?;
        }
        let fronts = self.filed.front().into_iter().chain(self.unfiled.front());
        let next = match self.scan.order {
            Order::OldestFirst => fronts.min().copied(),
            Order::NewestFirst => fronts.max().copied(),
        };
        // A place is in both if it was filed since the last look.
        self.filed.pop_front_if(|place| Some(*place) == next);
        self.unfiled.pop_front_if(|place| Some(*place) == next);
        Ok(next)
    }

    async fn read_runs(&mut self, store: &mut Store, starts: Bounds) -> Result<(), Error> {
        let scan = self.scan;
        let direction = match scan.order {
            Order::OldestFirst => "ASC",
            Order::NewestFirst => "DESC",
        };
        let sql = format!(
            "SELECT first_seq, places FROM runs WHERE chain = $1 AND first_seq <= $2 \
             AND first_seq >= COALESCE((SELECT MAX(first_seq) FROM runs \
             WHERE chain = $1 AND first_seq BETWEEN $3 AND $4), $3) \
             AND latest >= $5 AND earliest <= $6 AND last_commit >= $7 AND first_commit <= $8 \
             ORDER BY first_seq {direction} LIMIT $9"
        );
        let values = [
            scan.chain.into(),
            starts.last.into(),
            starts.first.into(),
            scan.seqs.first.into(),
            scan.times.first.into(),
            scan.times.last.into(),
            scan.commits.first.into(),
            scan.commits.last.into(),
            self.runs_per_read.into(),
        ];
        let runs: Vec<(i64, Vec<u8>)> = store.fetch(&sql, &values).await?;
        let is_last_read = (runs.len() as i64) < self.runs_per_read;
        self.unread_runs = match (runs.last(), scan.order) {
            (Some((start, _)), Order::OldestFirst) if !is_last_read => {
                Some(Bounds::new(start + 1, starts.last))
            }
            (Some((start, _)), Order::NewestFirst) if !is_last_read => {
                Some(Bounds::new(starts.first, start - 1))
            }
            _ => None,
        };
        self.runs_per_read = (self.runs_per_read * 4).min(MAX_RUNS_PER_READ);
        for (_, stored) in runs {
            self.filed.extend(scan.select(&places_in(&stored)?));
        }
        Ok(())
    }
}

pub(crate) fn places_in(run: &[u8]) -> Result<Vec<Place>, Error> {
    Ok(serde_json::from_slice(&decompress(run)?)?)
}

/// A scan under way.
pub(crate) struct Cursor<'a> {
    places: Places<'a>,
    /// If set, a part is read only if it holds one of these records, which are in rising order.
    only: Option<Vec<i64>>,
    page_parts: usize,
    page: VecDeque<StoredPart>,
    unyielded_bytes: usize,
}

impl Cursor<'_> {
    pub fn only(mut self, seqs: Option<Vec<i64>>) -> Self {
        // So few are wanted that they can be read together.
        if seqs.is_some() {
            self.page_parts = FIRST_PAGE_OF_CHOSEN_PARTS;
        }
        self.only = seqs;
        self
    }

    pub async fn next(&mut self, store: &mut Store) -> Result<Option<StoredPart>, Error> {
        if self.unyielded_bytes > BYTES_BETWEEN_YIELDS {
            self.unyielded_bytes = 0;
            tokio::task::yield_now().await;
        }
        loop {
            if let Some(stored) = self.page.pop_front() {
                self.unyielded_bytes += stored.part.records.len();
                return Ok(Some(stored));
            }
            let places = self.next_places(store, self.page_parts).await?;
            if places.is_empty() {
                return Ok(None);
            }
            self.read_page(store, &places).await?;
        }
    }

    /// Passes over parts without reading them.
    pub async fn next_places(
        &mut self,
        store: &mut Store,
        most: usize,
    ) -> Result<Vec<Place>, Error> {
        let mut places = Vec::new();
        while places.len() < most
            && let Some(place) = self.places.next(store).await?
        {
            let holds_one = |seqs: &Vec<i64>| {
                let next = seqs.get(seqs.partition_point(|&seq| seq < place.first_seq));
                next.is_some_and(|&seq| seq <= place.last_seq)
            };
            if self.only.as_ref().is_none_or(holds_one) {
                places.push(place);
            }
        }
        Ok(places)
    }

    async fn read_page(&mut self, store: &mut Store, places: &[Place]) -> Result<(), Error> {
        let Scan { chain, order, .. } = self.places.scan;
        let mut parts = Vec::new();
        let mut bytes = 0;
        for commit in store.commits_with_ids(&commit_ids(places)).await? {
            bytes += commit.record_bytes();
            let id = commit.id;
            parts.extend(commit.into_parts(|label| {
                let is_its_place =
                    |place: &Place| place.commit == id && place.first_seq == label.first_seq as i64;
                label.chain == chain && places.iter().any(is_its_place)
            }));
        }
        if order == Order::NewestFirst {
            parts.reverse();
        }
        if bytes > PAGE_BYTES {
            self.page_parts = (self.page_parts / 2).max(1);
        } else if bytes < PAGE_BYTES / 2 {
            self.page_parts = (self.page_parts * 2).min(MAX_PAGE_PARTS);
        }
        self.page = parts.into();
        Ok(())
    }
}

pub(crate) fn commit_ids(places: &[Place]) -> Vec<i64> {
    let mut ids: Vec<_> = places.iter().map(|place| place.commit).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

impl Store {
    /// The last part of `chain` that starts at or before `seq`.
    pub(crate) async fn part_up_to(
        &mut self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<StoredPart>, Error> {
        let scan = Scan::of(chain, Bounds::new(0, seq));
        scan.newest_first().first(self).await
    }

    /// The last record of `chain`, or zero.
    pub(crate) async fn last_seq(&mut self, chain: &str) -> Result<i64, Error> {
        let last = Scan::all(chain).newest_first().first_place(self).await?;
        Ok(last.map_or(0, |place| place.last_seq))
    }
}

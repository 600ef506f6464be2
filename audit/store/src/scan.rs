//! Reading a chain's commits in pages. Each statement looks at a bounded number of rows, so a scan
//! that is dropped leaves the database with little to finish.

use sqlx::AssertSqlSafe;

use crate::error::Error;
use crate::rows::{COLUMNS, Commit, Row};
use crate::store::{Store, run};

/// The most rows that one statement looks at.
const WINDOW: i64 = 2048;
const FIRST_PAGE_ROWS: usize = 8;
const MAX_PAGE_ROWS: usize = 128;
/// A page's rows are adjusted towards this size.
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

    pub const fn new(first: i64, last: i64) -> Self {
        Self { first, last }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rows {
    All,
    Unarchived,
    /// Those with a once-only key.
    OnceOnly,
}

/// Which commits of a chain to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan<'a> {
    pub chain: &'a str,
    /// Bounds on `first_seq`.
    pub seqs: Bounds,
    pub times: Bounds,
    /// Text that the records must contain.
    pub containing: &'a str,
    pub rows: Rows,
    pub order: Order,
}

impl<'a> Scan<'a> {
    pub fn all(chain: &'a str) -> Self {
        Self {
            chain,
            seqs: Bounds::ALL,
            times: Bounds::ALL,
            containing: "",
            rows: Rows::All,
            order: Order::OldestFirst,
        }
    }

    pub fn start(self) -> Cursor<'a> {
        Cursor {
            rest: Some(self),
            page_rows: FIRST_PAGE_ROWS,
            page: Vec::new().into_iter(),
            unyielded_bytes: 0,
        }
    }

    pub async fn first(self, store: &mut Store) -> Result<Option<Commit>, Error> {
        let mut cursor = Cursor {
            page_rows: 1,
            ..self.start()
        };
        cursor.next(store).await
    }

    fn skips_rows(&self) -> bool {
        self.times != Bounds::ALL || !self.containing.is_empty() || self.rows != Rows::All
    }

    /// The part of the scan up to and including the commit that starts at `seq`.
    fn through(mut self, seq: i64) -> Self {
        match self.order {
            Order::OldestFirst => self.seqs.last = seq,
            Order::NewestFirst => self.seqs.first = seq,
        }
        self
    }

    /// The part of the scan beyond the commit that starts at `seq`.
    fn beyond(mut self, seq: i64) -> Option<Self> {
        match self.order {
            Order::OldestFirst => self.seqs.first = seq.checked_add(1)?,
            Order::NewestFirst => self.seqs.last = seq.checked_sub(1)?,
        }
        Some(self)
    }

    fn direction(&self) -> &'static str {
        match self.order {
            Order::OldestFirst => "ASC",
            Order::NewestFirst => "DESC",
        }
    }

    /// Where the scan's next window ends, unless all the rest fits in one. It reads only the index.
    async fn window_end(&self, store: &mut Store) -> Result<Option<i64>, Error> {
        if !self.skips_rows() {
            return Ok(None);
        }
        let sql = AssertSqlSafe(format!(
            "SELECT first_seq FROM commits WHERE chain = $1 AND first_seq BETWEEN $2 AND $3 \
             ORDER BY first_seq {} LIMIT 1 OFFSET {WINDOW}",
            self.direction()
        ));
        let Bounds { first, last } = self.seqs;
        run!(
            store,
            sqlx::query_scalar(sql)
                .bind(self.chain)
                .bind(first)
                .bind(last),
            fetch_optional
        )
    }

    async fn read(&self, store: &mut Store, limit: usize) -> Result<Vec<Commit>, Error> {
        let condition = match self.rows {
            Rows::All => "",
            Rows::Unarchived => "AND octet_length(records) > 0",
            Rows::OnceOnly => "AND once IS NOT NULL",
        };
        let position = store.dialect("instr", "strpos");
        let sql = AssertSqlSafe(format!(
            "SELECT {COLUMNS} FROM commits \
             WHERE chain = $1 AND first_seq BETWEEN $2 AND $3 AND at BETWEEN $4 AND $5 {condition} \
             AND ($6 = '' OR {position}(records, $6) > 0) ORDER BY first_seq {} LIMIT {limit}",
            self.direction()
        ));
        let rows: Vec<Row> = run!(
            store,
            sqlx::query_as(sql)
                .bind(self.chain)
                .bind(self.seqs.first)
                .bind(self.seqs.last)
                .bind(self.times.first)
                .bind(self.times.last)
                .bind(self.containing),
            fetch_all
        )?;
        Ok(rows.into_iter().map(Commit::from).collect())
    }
}

/// A scan under way.
pub(crate) struct Cursor<'a> {
    /// What has not been read from the database yet.
    rest: Option<Scan<'a>>,
    page_rows: usize,
    page: std::vec::IntoIter<Commit>,
    unyielded_bytes: usize,
}

impl Cursor<'_> {
    pub async fn next(&mut self, store: &mut Store) -> Result<Option<Commit>, Error> {
        if self.unyielded_bytes > BYTES_BETWEEN_YIELDS {
            self.unyielded_bytes = 0;
            tokio::task::yield_now().await;
        }
        loop {
            if let Some(commit) = self.page.next() {
                self.unyielded_bytes += commit.records.len();
                return Ok(Some(commit));
            }
            let Some(rest) = self.rest else {
                return Ok(None);
            };
            self.read_page(store, rest).await?;
        }
    }

    async fn read_page(&mut self, store: &mut Store, rest: Scan<'_>) -> Result<(), Error> {
        let window_end = rest.window_end(store).await?;
        let window = window_end.map_or(rest, |end| rest.through(end));
        let page = window.read(store, self.page_rows).await?;
        let read_through = match page.last() {
            Some(last) if page.len() == self.page_rows => Some(last.first_seq),
            _ => window_end,
        };
        self.rest = match (self.rest, read_through) {
            (Some(rest), Some(seq)) => rest.beyond(seq),
            _ => None,
        };
        let bytes: usize = page.iter().map(|commit| commit.records.len()).sum();
        if bytes > PAGE_BYTES {
            self.page_rows = (self.page_rows / 2).max(1);
        } else if bytes < PAGE_BYTES / 2 {
            self.page_rows = (self.page_rows * 2).min(MAX_PAGE_ROWS);
        }
        self.page = page.into_iter();
        Ok(())
    }
}

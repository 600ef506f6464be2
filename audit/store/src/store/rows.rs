//! The statements on commits and bundles, each written once for SQLite and Postgres.

use std::fmt::Write;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use super::{Connection, Fetched, LOCK, Store, run};
use crate::{DEPLOYMENT_CHAIN, Error, Head, Order};

const COLUMNS: &str = "chain, first_seq, last_seq, at, once, checkpoint, records";
/// Commits read at once. A commit holds up to a few hundred records.
const PAGE: usize = 128;

/// The records that one commit added to one chain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Commit {
    pub chain: String,
    pub first_seq: i64,
    pub last_seq: i64,
    pub at: i64,
    pub once: Option<String>,
    pub checkpoint: String,
    pub records: String,
}

/// Which commits of a chain to read.
#[derive(Clone, Debug)]
pub(crate) struct Scan<'a> {
    pub chain: &'a str,
    /// Bounds on `first_seq`.
    pub seqs: (i64, i64),
    pub times: (i64, i64),
    /// Text that the records must contain.
    pub containing: &'a str,
    pub once_only: bool,
    pub order: Order,
}

type Row = (String, i64, i64, i64, Option<String>, String, String);

impl Store {
    /// Commits all or nothing, in one statement. It is a [`Error::Conflict`] if a chain has moved on, or if the
    /// deployment's chain has gone past `controls_seq`: so whoever commits has seen every stop before that commit.
    pub(crate) async fn append(
        &mut self,
        commits: &[Commit],
        controls_seq: i64,
    ) -> Result<(), Error> {
        let mut sql = format!("INSERT INTO commits ({COLUMNS}) VALUES ");
        let wait = self.dialect(
            String::new(),
            format!("FROM pg_advisory_xact_lock_shared({LOCK})"),
        );
        for row in 0..commits.len() {
            let [chain, first, last, at, once, checkpoint, records] =
                [2, 3, 4, 5, 6, 7, 8].map(|n| row * 7 + n);
            let _ = match row {
                0 => write!(
                    sql,
                    "((SELECT ${chain} {wait} WHERE NOT EXISTS \
                     (SELECT 1 FROM commits WHERE chain = '{DEPLOYMENT_CHAIN}' AND first_seq = $1))"
                ),
                _ => write!(sql, ", (${chain}"),
            };
            let _ = write!(
                sql,
                ", ${first}, ${last}, ${at}, ${once}, ${checkpoint}, ${records})"
            );
        }
        let _turn = self.wait_for_turn().await?;
        self.check_file()?;
        run!(
            self,
            execute,
            commits.iter().fold(
                sqlx::query(AssertSqlSafe(sql)).bind(controls_seq + 1),
                |query, c| {
                    let query = query
                        .bind(&c.chain)
                        .bind(c.first_seq)
                        .bind(c.last_seq)
                        .bind(c.at);
                    query.bind(&c.once).bind(&c.checkpoint).bind(&c.records)
                }
            )
        )?;
        self.check_file()
    }

    /// The checkpoint of the last commit of `chain` that starts at or before `seq`.
    pub(crate) async fn checkpoint(
        &mut self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<String>, Error> {
        const SQL: &str = "SELECT checkpoint FROM commits WHERE chain = $1 AND first_seq <= $2 ORDER BY first_seq DESC LIMIT 1";
        run!(
            self,
            fetch_optional,
            sqlx::query_scalar(SQL).bind(chain).bind(seq)
        )
    }

    /// The last commit of `chain` that starts at or before `seq`.
    pub(crate) async fn commit_at(
        &mut self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<Commit>, Error> {
        let sql = format!(
            "SELECT {COLUMNS} FROM commits WHERE chain = $1 AND first_seq <= $2 ORDER BY first_seq DESC LIMIT 1"
        );
        Ok(run!(
            self,
            fetch_optional,
            sqlx::query_as::<_, Row>(AssertSqlSafe(sql))
                .bind(chain)
                .bind(seq)
        )?
        .map(Commit::from))
    }

    pub(crate) async fn commit_once(
        &mut self,
        chain: &str,
        once: &str,
    ) -> Result<Option<Commit>, Error> {
        let sql = format!("SELECT {COLUMNS} FROM commits WHERE chain = $1 AND once = $2");
        Ok(run!(
            self,
            fetch_optional,
            sqlx::query_as::<_, Row>(AssertSqlSafe(sql))
                .bind(chain)
                .bind(once)
        )?
        .map(Commit::from))
    }

    /// The next commits of a scan, which moves past them. Empty at its end.
    pub(crate) async fn page(&mut self, scan: &mut Scan<'_>) -> Result<Vec<Commit>, Error> {
        let sql = format!(
            "SELECT {COLUMNS} FROM commits WHERE chain = $1 AND first_seq BETWEEN $2 AND $3 AND at BETWEEN $4 AND $5 \
             {} AND ($6 = '' OR {}(records, $6) > 0) ORDER BY first_seq {} LIMIT {PAGE}",
            if scan.once_only {
                "AND once IS NOT NULL"
            } else {
                ""
            },
            self.dialect("instr", "strpos"),
            if scan.order == Order::OldestFirst {
                "ASC"
            } else {
                "DESC"
            },
        );
        let Scan {
            chain,
            seqs,
            times,
            containing,
            ..
        } = *scan;
        let rows = run!(self, fetch_all, {
            let query = sqlx::query_as::<_, Row>(AssertSqlSafe(sql))
                .bind(chain)
                .bind(seqs.0)
                .bind(seqs.1);
            query.bind(times.0).bind(times.1).bind(containing)
        })?;
        let commits: Vec<Commit> = rows.into_iter().map(Commit::from).collect();
        match (commits.last(), scan.order) {
            (Some(last), Order::OldestFirst) => scan.seqs.0 = last.first_seq + 1,
            (Some(last), Order::NewestFirst) => scan.seqs.1 = last.first_seq - 1,
            (None, _) => {}
        }
        Ok(commits)
    }

    /// The first and last `first_seq` among the unarchived commits made in a span of time.
    pub(crate) async fn span(
        &mut self,
        chain: &str,
        times: (i64, i64),
    ) -> Result<Option<(i64, i64)>, Error> {
        let mut ends = Vec::new();
        for order in ["ASC", "DESC"] {
            let sql = format!(
                "SELECT first_seq FROM commits WHERE chain = $1 AND at BETWEEN $2 AND $3 AND records <> '' \
                 ORDER BY first_seq {order} LIMIT 1"
            );
            ends.extend(run!(self, fetch_optional, {
                sqlx::query_scalar::<_, i64>(AssertSqlSafe(sql))
                    .bind(chain)
                    .bind(times.0)
                    .bind(times.1)
            })?);
        }
        Ok(ends.first().copied().zip(ends.get(1).copied()))
    }

    /// Every chain, the deployment's first: read in this order, the heads that it lists are never ahead of the rest.
    pub async fn chains(&mut self) -> Result<Vec<String>, Error> {
        // Skips through the index, where DISTINCT would read all of it.
        const SQL: &str = "WITH RECURSIVE names(chain) AS (SELECT MIN(chain) FROM commits UNION ALL \
            SELECT (SELECT MIN(chain) FROM commits WHERE chain > names.chain) FROM names WHERE chain IS NOT NULL) \
            SELECT chain FROM names WHERE chain IS NOT NULL";
        let mut chains: Vec<String> = run!(self, fetch_all, sqlx::query_scalar(SQL))?;
        chains.sort_by_key(|chain| (chain != DEPLOYMENT_CHAIN, chain.clone()));
        Ok(chains)
    }

    /// The time of the newest commit, in milliseconds.
    pub(crate) async fn latest_time(&mut self) -> Result<Option<i64>, Error> {
        run!(
            self,
            fetch_optional,
            sqlx::query_scalar("SELECT at FROM commits ORDER BY id DESC LIMIT 1")
        )
    }

    /// Drops the records of archived commits. This alone needs the right to update.
    pub(crate) async fn blank(&mut self, chain: &str, seqs: (i64, i64)) -> Result<(), Error> {
        const SQL: &str =
            "UPDATE commits SET records = '' WHERE chain = $1 AND first_seq BETWEEN $2 AND $3";
        // In steps, so that a gateway's commits get in between.
        for from in (seqs.0..=seqs.1).step_by(10_000) {
            let _turn = self.wait_for_turn().await?;
            run!(
                self,
                execute,
                sqlx::query(SQL)
                    .bind(chain)
                    .bind(from)
                    .bind(seqs.1.min(from + 9_999))
            )?;
        }
        Ok(())
    }

    /// Gives freed space back. SQLite accepts no commit meanwhile.
    pub async fn compact(&mut self) -> Result<(), Error> {
        let _turn = self.wait_for_turn().await?;
        self.execute(self.dialect("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)", "VACUUM commits"))
            .await
    }

    /// Keeps a `bundle.signed`, so that its decisions can be explained later.
    pub async fn keep_bundle(&mut self, digest: &str, signed: &[u8]) -> Result<(), Error> {
        let _turn = self.wait_for_turn().await?;
        run!(
            self,
            execute,
            sqlx::query("INSERT INTO bundles VALUES ($1, $2) ON CONFLICT DO NOTHING")
                .bind(digest)
                .bind(signed)
        )
    }

    pub async fn bundle(&mut self, digest: &str) -> Result<Vec<u8>, Error> {
        let signed = run!(
            self,
            fetch_optional,
            sqlx::query_scalar("SELECT signed FROM bundles WHERE digest = $1").bind(digest)
        )?;
        signed.ok_or_else(|| Error::Damaged(format!("bundle {digest} is missing")))
    }

    pub(crate) async fn bundle_digests(&mut self) -> Result<Vec<String>, Error> {
        run!(
            self,
            fetch_all,
            sqlx::query_scalar("SELECT digest FROM bundles ORDER BY digest")
        )
    }
}

impl<'a> Scan<'a> {
    pub fn all(chain: &'a str) -> Self {
        let everything = (0, i64::MAX);
        Self {
            chain,
            seqs: everything,
            times: everything,
            containing: "",
            once_only: false,
            order: Order::OldestFirst,
        }
    }
}

impl Commit {
    /// `count` sealed lines that end at `head`.
    pub fn new(
        chain: String,
        count: usize,
        head: Head,
        at: Timestamp,
        checkpoint: String,
        lines: Vec<u8>,
    ) -> Result<Self, Error> {
        let records = String::from_utf8(lines).map_err(|error| Error::Store(error.to_string()))?;
        let last_seq = head.seq as i64;
        Ok(Self {
            chain,
            first_seq: last_seq + 1 - count as i64,
            last_seq,
            at: at.as_millisecond(),
            once: None,
            checkpoint,
            records,
        })
    }
}

impl From<Row> for Commit {
    fn from((chain, first_seq, last_seq, at, once, checkpoint, records): Row) -> Self {
        Self {
            chain,
            first_seq,
            last_seq,
            at,
            once,
            checkpoint,
            records,
        }
    }
}

//! The statements on commits and bundles, each written once for SQLite and Postgres.

use decigate_chain::DEPLOYMENT_CHAIN;
use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;

use crate::error::{Damage, Error};
use crate::store::{LOCK, Store, run};

pub(crate) const COLUMNS: &str = "chain, first_seq, last_seq, at, once, checkpoint, records";
const COLUMN_COUNT: usize = 7;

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

/// The values of [`COLUMNS`].
pub(crate) type Row = (String, i64, i64, i64, Option<String>, String, String);

/// What a commit knows of the deployment's chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ControlsSeen {
    /// Nothing was added to it before the commit.
    All,
    /// Something may have been, so it must be read again before anyone acts on the commit.
    Unsure,
}

impl Store {
    /// Commits all or nothing, in one statement. It is an [`Error::Conflict`] if a chain has moved
    /// on, or if the deployment's chain is seen to have gone past `controls_seq`.
    pub(crate) async fn append(
        &mut self,
        commits: &[Commit],
        controls_seq: i64,
    ) -> Result<ControlsSeen, Error> {
        let adds_controls = commits
            .iter()
            .any(|commit| commit.chain == DEPLOYMENT_CHAIN);
        let sql = AssertSqlSafe(self.append_statement(commits.len(), adds_controls));
        let _turn = self.wait_for_turn().await?;
        self.check_files()?;
        let ran_alone: Vec<bool> = run!(
            self,
            {
                let mut query = sqlx::query_scalar(sql).bind(controls_seq + 1);
                for commit in commits {
                    query = query
                        .bind(&commit.chain)
                        .bind(commit.first_seq)
                        .bind(commit.last_seq)
                        .bind(commit.at)
                        .bind(&commit.once)
                        .bind(&commit.checkpoint)
                        .bind(&commit.records);
                }
                query
            },
            fetch_all
        )?;
        self.check_files()?;
        if adds_controls || ran_alone.contains(&false) {
            return Ok(ControlsSeen::Unsure);
        }
        Ok(ControlsSeen::All)
    }

    /// A newer control makes `chain` null, which fails the statement.
    ///
    /// Postgres takes a statement's snapshot before its lock, so it can miss a control that commits
    /// in between. None can commit later, since a control takes the lock for itself. Transactions
    /// are numbered at their first write, here after the lock, so if all with lower numbers had
    /// ended by the snapshot then nothing was missed. The statement returns whether that is so.
    fn append_statement(&self, rows: usize, adds_controls: bool) -> String {
        let row = |row: usize| {
            let first = 2 + row * COLUMN_COUNT;
            let places: Vec<_> = (first..first + COLUMN_COUNT)
                .map(|n| format!("${n}"))
                .collect();
            format!("({})", places.join(", "))
        };
        let values = (0..rows).map(row).collect::<Vec<_>>().join(", ");
        let lock = match (self.is_sqlite(), adds_controls) {
            (true, _) => String::new(),
            (false, true) => format!("pg_advisory_xact_lock({LOCK}),"),
            (false, false) => format!("pg_advisory_xact_lock_shared({LOCK}),"),
        };
        let ran_alone = self.dialect(
            "TRUE",
            "pg_snapshot_xmin(pg_current_snapshot()) = pg_current_xact_id()",
        );
        format!(
            "INSERT INTO commits ({COLUMNS}) SELECT \
             CASE WHEN NOT EXISTS \
             (SELECT 1 FROM commits WHERE chain = '{DEPLOYMENT_CHAIN}' AND first_seq = $1) \
             THEN column1 END, column2, column3, column4, column5, column6, column7 \
             FROM {lock} (VALUES {values}) AS added RETURNING {ran_alone}"
        )
    }

    /// The checkpoint of the last commit of `chain` that starts at or before `seq`.
    pub(crate) async fn checkpoint(
        &mut self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<String>, Error> {
        let sql = last_commit_up_to("checkpoint");
        run!(
            self,
            sqlx::query_scalar(sql).bind(chain).bind(seq),
            fetch_optional
        )
    }

    /// Where the last commit of `chain` that starts at or before `seq` starts, or zero.
    pub(crate) async fn commit_start(&mut self, chain: &str, seq: i64) -> Result<i64, Error> {
        let sql = last_commit_up_to("first_seq");
        let start = run!(
            self,
            sqlx::query_scalar(sql).bind(chain).bind(seq),
            fetch_optional
        )?;
        Ok(start.unwrap_or(0))
    }

    /// The last commit of `chain` that starts at or before `seq`.
    pub(crate) async fn commit_at(
        &mut self,
        chain: &str,
        seq: i64,
    ) -> Result<Option<Commit>, Error> {
        let sql = last_commit_up_to(COLUMNS);
        let row: Option<Row> = run!(
            self,
            sqlx::query_as(sql).bind(chain).bind(seq),
            fetch_optional
        )?;
        Ok(row.map(Commit::from))
    }

    /// Whether the commit that holds `seq` has had its records emptied.
    pub(crate) async fn is_blank(&mut self, chain: &str, seq: i64) -> Result<bool, Error> {
        let sql = last_commit_up_to("octet_length(records) = 0");
        let blank = run!(
            self,
            sqlx::query_scalar(sql).bind(chain).bind(seq),
            fetch_optional
        )?;
        Ok(blank.unwrap_or(false))
    }

    pub(crate) async fn commit_once(
        &mut self,
        chain: &str,
        once: &str,
    ) -> Result<Option<Commit>, Error> {
        let sql = format!("SELECT {COLUMNS} FROM commits WHERE chain = $1 AND once = $2");
        let sql = AssertSqlSafe(sql);
        let row: Option<Row> = run!(
            self,
            sqlx::query_as(sql).bind(chain).bind(once),
            fetch_optional
        )?;
        Ok(row.map(Commit::from))
    }

    /// Every chain, the deployment's first: read in this order, the heads that it lists are never
    /// ahead of the rest.
    pub async fn chains(&mut self) -> Result<Vec<String>, Error> {
        // Skips through the index, where DISTINCT would read all of it.
        let sql = "WITH RECURSIVE names(chain) AS (SELECT MIN(chain) FROM commits UNION ALL \
            SELECT (SELECT MIN(chain) FROM commits WHERE chain > names.chain) \
            FROM names WHERE chain IS NOT NULL) \
            SELECT chain FROM names WHERE chain IS NOT NULL";
        let mut chains: Vec<String> = run!(self, sqlx::query_scalar(sql), fetch_all)?;
        chains.sort_by_key(|chain| (chain != DEPLOYMENT_CHAIN, chain.clone()));
        Ok(chains)
    }

    /// The time of the newest commit, in milliseconds.
    pub(crate) async fn latest_time(&mut self) -> Result<Option<i64>, Error> {
        let sql = "SELECT at FROM commits ORDER BY id DESC LIMIT 1";
        run!(self, sqlx::query_scalar(sql), fetch_optional)
    }

    /// Keeps a `bundle.signed`, so that its decisions can be explained later.
    pub async fn keep_bundle(&mut self, digest: &str, signed: &[u8]) -> Result<(), Error> {
        let sql = "INSERT INTO bundles VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let _turn = self.wait_for_turn().await?;
        loop {
            match run!(self, sqlx::query(sql).bind(digest).bind(signed), execute) {
                Err(Error::DiskFull) if self.make_room() => {}
                kept => return kept,
            }
        }
    }

    pub async fn bundle(&mut self, digest: &str) -> Result<Vec<u8>, Error> {
        let sql = "SELECT signed FROM bundles WHERE digest = $1";
        let signed = run!(self, sqlx::query_scalar(sql).bind(digest), fetch_optional)?;
        signed.ok_or_else(|| {
            Error::Damaged(Damage::MissingBundle {
                digest: digest.into(),
            })
        })
    }

    pub(crate) async fn bundle_digests(&mut self) -> Result<Vec<String>, Error> {
        let sql = "SELECT digest FROM bundles ORDER BY digest";
        run!(self, sqlx::query_scalar(sql), fetch_all)
    }
}

fn last_commit_up_to(columns: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "SELECT {columns} FROM commits WHERE chain = $1 AND first_seq <= $2 \
         ORDER BY first_seq DESC LIMIT 1"
    ))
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

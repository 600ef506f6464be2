//! Freeing the space of archived records, even on a disk that is full.

use crate::error::Error;
use crate::scan::Bounds;
use crate::store::{Store, run};

/// Records emptied in one commit: few enough that a gateway's commits get in between.
const STEP: i64 = 2000;
/// On a full disk, steps shrink to this before the reserve is used.
const SHORT_STEP: i64 = 125;

/// An update would leave SQLite's pages nearly empty, but not free for new records.
const SQLITE_BLANK: [&str; 2] = [
    "CREATE TEMP TABLE blanked AS SELECT id, chain, first_seq, last_seq, at, once, checkpoint, '' \
     FROM commits WHERE chain = $1 AND first_seq BETWEEN $2 AND $3",
    "DELETE FROM commits WHERE chain = $1 AND first_seq BETWEEN $2 AND $3",
];
const SQLITE_PUT_BACK: &str = "INSERT INTO commits SELECT * FROM blanked; DROP TABLE blanked";

impl Store {
    /// Drops the records of archived commits, oldest first. This alone needs the right to update.
    pub(crate) async fn blank(&mut self, chain: &str, seqs: Bounds) -> Result<(), Error> {
        let mut first = seqs.first;
        let mut step = STEP;
        while first <= seqs.last {
            let last = seqs.last.min(first + step - 1);
            match self.blank_at_once(chain, first, last).await {
                Ok(()) => first = last + 1,
                Err(Error::DiskFull) if self.is_sqlite() => {
                    self.fold_log_into_reserve().await?;
                    if step > SHORT_STEP || !self.make_room() {
                        if step == 1 {
                            return Err(Error::DiskFull);
                        }
                        step = (step / 4).max(1);
                    }
                }
                Err(error) => return Err(error),
            }
        }
        // Ordinary records cannot use the reserve, so they must not find a log that needs it.
        if self.is_sqlite() && self.fold_log_without_waiting().await == Err(Error::DiskFull) {
            self.fold_log_into_reserve().await?;
        }
        Ok(())
    }

    async fn blank_at_once(&mut self, chain: &str, first: i64, last: i64) -> Result<(), Error> {
        if !self.is_sqlite() {
            let sql = "UPDATE commits SET records = '' \
                       WHERE chain = $1 AND first_seq BETWEEN $2 AND $3";
            return run!(
                self,
                sqlx::query(sql).bind(chain).bind(first).bind(last),
                execute
            );
        }
        self.begin().await?;
        let rewriting = async {
            for sql in SQLITE_BLANK {
                run!(
                    self,
                    sqlx::query(sql).bind(chain).bind(first).bind(last),
                    execute
                )?;
            }
            self.execute(SQLITE_PUT_BACK).await?;
            self.commit().await
        };
        let rewritten = rewriting.await;
        if rewritten.is_err() {
            self.roll_back().await;
        }
        rewritten
    }

    async fn fold_log_into_reserve(&mut self) -> Result<(), Error> {
        let _turn = self.wait_for_turn().await?;
        loop {
            match self.fold_log().await {
                Err(Error::DiskFull) if self.make_room() => {}
                folded => return folded,
            }
        }
    }

    /// The space within an SQLite file that new records will use before it grows.
    pub async fn reusable_bytes(&mut self) -> Result<u64, Error> {
        if !self.is_sqlite() {
            return Ok(0);
        }
        let sql = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
        let bytes: i64 = run!(self, sqlx::query_scalar(sql), fetch_one)?;
        Ok(bytes.unsigned_abs())
    }

    /// Gives freed space back. SQLite accepts no commit meanwhile, and needs room for a copy.
    pub async fn compact(&mut self) -> Result<(), Error> {
        if !self.is_sqlite() {
            return self.execute("VACUUM commits").await;
        }
        let _turn = self.wait_for_turn().await?;
        // The copy may be too large for memory.
        let compacted = self.execute("PRAGMA temp_store = file; VACUUM").await;
        self.execute("PRAGMA temp_store = memory").await?;
        // Even a copy that failed has filled the log.
        let folded = self.fold_log().await;
        compacted.and(folded)
    }
}

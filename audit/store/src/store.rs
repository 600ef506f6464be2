//! A connection to either store: opening, migrating, and transactions.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _};

use crate::error::{Damage, Error};
use crate::location::{Location, beside};
use crate::turn::{BUSY_TIMEOUT, Turn};
use crate::urgency::Urgency;

/// Migration `n` takes a store from format `n` to `n + 1`. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/1.sql")];
const FORMAT: i64 = MIGRATIONS.len() as i64;
/// The Postgres advisory lock that stands in for SQLite's write lock.
pub(crate) const LOCK: i64 = 1684366185;
/// How many of SQLite's instructions run between two looks at whether a statement is wanted.
const INSTRUCTIONS_PER_LOOK: i32 = 200;
const PAGE_BYTES: u64 = 4096;

/// One connection to a store.
pub struct Store {
    location: Location,
    pub(crate) connection: Connection,
    /// Which files were opened. SQLite would go on writing to one that has been deleted.
    inodes: [Option<u64>; 2],
    /// Held for the length of an SQLite transaction.
    turn: Option<Turn>,
    /// Ends the statement that SQLite's thread is running.
    abandoned: Arc<AtomicBool>,
}

pub(crate) enum Connection {
    Sqlite(SqliteConnection),
    #[cfg(feature = "postgres")]
    Postgres(sqlx::PgConnection),
}

/// Runs the same query expression on whichever database is open.
macro_rules! run {
    ($store:expr, $query:expr, execute) => {
        run!($store, $query, execute, drop)
    };
    ($store:expr, $query:expr, $method:ident) => {
        run!($store, $query, $method, std::convert::identity)
    };
    ($store:expr, $query:expr, $method:ident, $keep:path) => {
        match &mut $store.connection {
            $crate::store::Connection::Sqlite(connection) => {
                $query.$method(&mut *connection).await.map($keep)
            }
            #[cfg(feature = "postgres")]
            $crate::store::Connection::Postgres(connection) => {
                $query.$method(&mut *connection).await.map($keep)
            }
        }
        .map_err($crate::error::Error::from)
    };
}
pub(crate) use run;

impl Store {
    /// Opens a deployment's store. A missing one is an error: a new one would forget every stop
    /// and version.
    pub async fn open(location: &Location, deployment: &str) -> Result<Self, Error> {
        let missing = || Error::Missing(location.to_string());
        if location
            .sqlite_path()
            .is_some_and(|path| !has_content(path))
        {
            return Err(missing());
        }
        // If the file goes at this very moment, making another would cost it its write-ahead log.
        let mut store = Self::attach(location, IfMissing::Fail).await?;
        match store.format(deployment).await? {
            // An empty database, or the file that a failed restore leaves.
            0 => Err(missing()),
            format => store.upgraded_from(format, deployment).await,
        }
    }

    /// Opens a store, making it if there is none.
    pub async fn create(location: &Location, deployment: &str) -> Result<Self, Error> {
        let mut store = Self::connect(location).await?;
        let format = store.format(deployment).await?;
        let store = store.upgraded_from(format, deployment).await?;
        if let Some(reserve) = location.reserve() {
            reserve.refill();
        }
        Ok(store)
    }

    /// Connects to a database that may have no tables yet, to restore into.
    pub async fn connect(location: &Location) -> Result<Self, Error> {
        if let Some(path) = location.sqlite_path()
            && !has_content(path)
            && has_content(&beside(path, "-wal"))
        {
            // SQLite would delete the log of a database that has gone, and with it that database's
            // newest records.
            let aside = format!("-wal.orphaned-{}", Timestamp::now().as_millisecond());
            std::fs::rename(beside(path, "-wal"), beside(path, &aside))?;
            drop(std::fs::remove_file(beside(path, "-shm")));
        }
        Self::attach(location, IfMissing::Create).await
    }

    async fn attach(location: &Location, if_missing: IfMissing) -> Result<Self, Error> {
        let abandoned = Arc::new(AtomicBool::new(false));
        let connection = match location {
            Location::Sqlite(path) => loop {
                // Even to read, SQLite must make two files.
                match open_sqlite(path, if_missing, log_pages(location), abandoned.clone()).await {
                    Err(Error::DiskFull) if make_room(location) => {}
                    opened => break Connection::Sqlite(opened?),
                }
            },
            #[cfg(feature = "postgres")]
            Location::Postgres(server) => Connection::Postgres(server.connect().await?),
        };
        Ok(Self {
            location: location.clone(),
            connection,
            inodes: location.inodes(),
            turn: None,
            abandoned,
        })
    }

    /// Lets SQLite fold its log into the database, so that the one file is the whole store.
    pub async fn close(mut self) {
        drop(self.fold_log().await);
        drop(match self.connection {
            Connection::Sqlite(connection) => connection.close().await,
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => connection.close().await,
        });
    }

    /// Moves SQLite's write-ahead log into the database, and gives its space back.
    pub(crate) async fn fold_log(&mut self) -> Result<(), Error> {
        if self.is_sqlite() {
            self.execute("PRAGMA wal_checkpoint(TRUNCATE)").await?;
        }
        Ok(())
    }

    /// Lets SQLite write its log from the start again, if the database can take what the log holds.
    pub(crate) async fn rewind_log(&mut self) {
        self.roll_back().await;
        drop(self.fold_log_without_waiting().await);
    }

    /// Copies into SQLite's database as much of its log as no reader still needs.
    pub(crate) async fn fold_log_without_waiting(&mut self) -> Result<(), Error> {
        self.execute("PRAGMA wal_checkpoint(PASSIVE)").await
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// Stops a statement whose future was dropped. Call [`Self::resume`] before the next one.
    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    /// Waits until the connection is idle, and checks that it still leads to the store.
    pub(crate) async fn resume(&mut self) -> Result<(), Error> {
        match &mut self.connection {
            Connection::Sqlite(connection) => connection.ping().await?,
            #[cfg(feature = "postgres")]
            Connection::Postgres(connection) => connection.ping().await?,
        }
        self.abandoned.store(false, Ordering::Relaxed);
        self.check_files()
    }

    async fn upgraded_from(mut self, format: i64, deployment: &str) -> Result<Self, Error> {
        if format < FORMAT {
            self.begin().await?;
            self.migrate(deployment).await?;
            self.commit().await?;
        }
        Ok(self)
    }

    /// Call it within a transaction.
    pub(crate) async fn migrate(&mut self, deployment: &str) -> Result<(), Error> {
        let serial = self.dialect("INTEGER", "BIGINT GENERATED ALWAYS AS IDENTITY");
        let bytes = self.dialect("BLOB", "BYTEA");
        // Read again under the lock: another gateway may have started at the same moment.
        let done = self.format(deployment).await? as usize;
        for migration in MIGRATIONS.iter().skip(done) {
            let sql = migration
                .replace("{serial}", serial)
                .replace("{bytes}", bytes);
            self.execute(sql).await?;
        }
        self.execute("DELETE FROM store").await?;
        let sql = "INSERT INTO store VALUES ($1, $2)";
        run!(
            self,
            sqlx::query(sql).bind(FORMAT).bind(deployment),
            execute
        )
    }

    /// Zero for a database with no tables.
    async fn format(&mut self, deployment: &str) -> Result<i64, Error> {
        let sql = self.dialect(
            "SELECT name FROM sqlite_schema WHERE name = 'store'",
            "SELECT tablename::text FROM pg_tables \
             WHERE tablename = 'store' AND schemaname = ANY(current_schemas(false))",
        );
        let table: Option<String> = run!(self, sqlx::query_scalar(sql), fetch_optional)?;
        if table.is_none() {
            return Ok(0);
        }
        let sql = "SELECT format, deployment FROM store";
        match run!(
            self,
            sqlx::query_as::<_, (i64, String)>(sql),
            fetch_optional
        )? {
            None => Err(Error::Damaged(Damage::NoOwner)),
            Some((_, owner)) if owner != deployment => Err(Error::Foreign(owner)),
            Some((format, _)) if format > FORMAT => Err(Error::NewerFormat(format)),
            Some((format, _)) => Ok(format),
        }
    }

    /// Starts a transaction that excludes every other writer.
    pub(crate) async fn begin(&mut self) -> Result<(), Error> {
        self.begin_with("").await
    }

    /// As [`Self::begin`], for one commit. Postgres ends it if the gateway freezes or is cut off.
    pub(crate) async fn begin_briefly(&mut self) -> Result<(), Error> {
        let settings = "SET LOCAL idle_in_transaction_session_timeout = '1s'; \
                        SET LOCAL lock_timeout = '3s';";
        self.begin_with(settings).await
    }

    async fn begin_with(&mut self, settings: &str) -> Result<(), Error> {
        // A stricter level would keep reading the rows from before the lock was granted.
        let postgres = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {settings} SELECT pg_advisory_xact_lock({LOCK})"
        );
        let turn = self.wait_for_turn().await?;
        self.execute(self.dialect("BEGIN IMMEDIATE", &postgres))
            .await?;
        self.turn = turn;
        Ok(())
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Error> {
        let _turn = self.turn.take();
        self.execute("COMMIT").await?;
        self.check_files()
    }

    pub(crate) async fn roll_back(&mut self) {
        let _turn = self.turn.take();
        // This fails if the database has rolled back already.
        drop(self.execute("ROLLBACK").await);
    }

    /// There is none to wait for on Postgres, or within a transaction.
    pub(crate) async fn wait_for_turn(&mut self) -> Result<Option<Turn>, Error> {
        match self.location.sqlite_path() {
            Some(path) if self.turn.is_none() => Ok(Some(Turn::take(path).await?)),
            _ => Ok(None),
        }
    }

    /// After a full disk, frees some of the reserve for a control. Returns whether to try again,
    /// which within a transaction is never: SQLite may have rolled it back.
    pub(crate) fn make_room(&self) -> bool {
        self.turn.is_none() && make_room(&self.location)
    }

    pub(crate) async fn execute(&mut self, sql: impl Into<String>) -> Result<(), Error> {
        let sql = AssertSqlSafe(sql.into());
        run!(self, sqlx::raw_sql(sql), execute)
    }

    pub(crate) fn is_sqlite(&self) -> bool {
        self.location.sqlite_path().is_some()
    }

    pub(crate) fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_sqlite() { sqlite } else { postgres }
    }

    pub(crate) fn check_files(&self) -> Result<(), Error> {
        if self.location.inodes() != self.inodes {
            return Err(Error::Replaced(self.location.to_string()));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum IfMissing {
    Create,
    Fail,
}

async fn open_sqlite(
    path: &Path,
    if_missing: IfMissing,
    log_pages: u64,
    abandoned: Arc<AtomicBool>,
) -> Result<SqliteConnection, Error> {
    let mut connection = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(if_missing == IfMissing::Create)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "on")
        // Scratch files would need a disk with room.
        .pragma("temp_store", "memory")
        .pragma("wal_autocheckpoint", log_pages.to_string())
        .busy_timeout(BUSY_TIMEOUT)
        .disable_statement_logging()
        .connect()
        .await?;
    let is_wanted = move || !abandoned.load(Ordering::Relaxed);
    connection
        .lock_handle()
        .await?
        .set_progress_handler(INSTRUCTIONS_PER_LOOK, is_wanted);
    // The first read opens the write-ahead log.
    sqlx::query("PRAGMA schema_version")
        .execute(&mut connection)
        .await?;
    Ok(connection)
}

/// How long SQLite's log may grow. On a full disk, folding it must take only a part of the reserve.
fn log_pages(location: &Location) -> u64 {
    let bytes = location.reserve().map_or(0, |reserve| reserve.size() / 4);
    (bytes / PAGE_BYTES).max(1)
}

fn make_room(location: &Location) -> bool {
    location
        .reserve()
        .is_some_and(|reserve| reserve.release(Urgency::Control))
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

//! A connection to either store: opening it, and transactions.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _};

use crate::error::Error;
use crate::location::{Location, beside};
use crate::turn::{BUSY_TIMEOUT, Turn, Turns};
use crate::unfiled::Unfiled;
use crate::urgency::Urgency;

/// The Postgres advisory lock that stands in for SQLite's write lock.
pub(crate) const LOCK: i64 = 1684366185;
/// How a transaction starts on Postgres. These are set for each, since a pooler may change the
/// session between two. A stricter level would keep reading the rows from before a lock was
/// granted.
pub(crate) const DURABLE: &str =
    "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on";
/// How many of SQLite's instructions run between two looks at whether a statement is wanted.
const INSTRUCTIONS_PER_LOOK: i32 = 200;
const PAGE_BYTES: u64 = 4096;

/// One connection to a store.
pub struct Store {
    location: Location,
    pub(crate) connection: Connection,
    pub(crate) unfiled: Unfiled,
    /// How far each chain was archived when this connection last looked.
    pub(crate) known_archived: HashMap<String, i64>,
    /// Which files were opened. SQLite would go on writing to one that has been deleted.
    inodes: [Option<u64>; 2],
    /// Opened for the first write.
    turns: Option<Turns>,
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
            unfiled: Unfiled::default(),
            known_archived: HashMap::new(),
            inodes: location.inodes(),
            turns: None,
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

    /// Starts a transaction that excludes every other writer.
    pub(crate) async fn begin(&mut self) -> Result<(), Error> {
        self.begin_with(&format!("SELECT pg_advisory_xact_lock({LOCK})"))
            .await
    }

    /// As [`Self::begin`], for one commit. Postgres ends it if the gateway freezes or is cut off.
    pub(crate) async fn begin_briefly(&mut self) -> Result<(), Error> {
        let settings = "SET LOCAL idle_in_transaction_session_timeout = '1s'; \
                        SET LOCAL lock_timeout = '3s'";
        self.begin_with(&format!("{settings}; SELECT pg_advisory_xact_lock({LOCK})"))
            .await
    }

    /// Starts a transaction that, on Postgres, keeps no commit waiting.
    pub(crate) async fn begin_beside_writers(&mut self) -> Result<(), Error> {
        self.begin_with("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            .await
    }

    async fn begin_with(&mut self, on_postgres: &str) -> Result<(), Error> {
        let postgres = format!("BEGIN; {DURABLE}; {on_postgres}");
        let turn = self.wait_for_turn().await?;
        self.execute(self.dialect("BEGIN IMMEDIATE", &postgres))
            .await?;
        self.turn = turn;
        Ok(())
    }

    /// Commits the transaction if its work went well, and else rolls it back.
    pub(crate) async fn end<T>(&mut self, work: Result<T, Error>) -> Result<T, Error> {
        let ended = match work {
            Ok(done) => self.commit().await.map(|()| done),
            failed => failed,
        };
        if ended.is_err() {
            self.roll_back().await;
            self.unfiled = Unfiled::default();
        }
        ended
    }

    /// Returns once a synchronous replica, if there is one, has all that this server has. A commit
    /// whose connection was lost can be seen here before that.
    pub(crate) async fn wait_for_replica(&mut self) -> Result<(), Error> {
        if self.is_sqlite() {
            return Ok(());
        }
        self.execute(&format!(
            "{DURABLE}; SELECT pg_logical_emit_message(true, 'decigate', '')"
        ))
        .await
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
        let (Some(path), None) = (self.location.sqlite_path(), &self.turn) else {
            return Ok(None);
        };
        let turns = match &self.turns {
            Some(turns) => turns,
            None => self.turns.insert(Turns::open(path)?),
        };
        turns.take().await.map(Some)
    }

    /// After a full disk, frees some of the reserve for a control. Returns whether to try again,
    /// which within a transaction is never: SQLite may have rolled it back.
    pub(crate) fn make_room(&self) -> bool {
        self.turn.is_none() && make_room(&self.location)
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
        // Deleted rows are zeroed wherever that costs no further write.
        .pragma("secure_delete", "fast")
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

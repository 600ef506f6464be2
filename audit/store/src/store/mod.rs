//! A connection to either store: opening, migrating, and transactions.

mod location;
mod rows;
mod turn;

use std::time::Duration;

use jiff::Timestamp;
use sqlx::postgres::PgConnection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode, SqliteSynchronous};
use sqlx::{AssertSqlSafe, ConnectOptions};
use tokio::sync::OwnedSemaphorePermit;

pub use self::location::Location;
use self::location::{beside, has_content};
pub(crate) use self::rows::{Commit, Scan};
use self::turn::Turn;
use crate::Error;

/// Migration `n` takes a store from format `n` to `n + 1`. A released one never changes.
const MIGRATIONS: &[&str] = &[include_str!("../../migrations/1.sql")];
/// How long a writer waits for another to finish with an SQLite file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// The Postgres advisory lock that stands in for SQLite's write lock.
const LOCK: i64 = 1684366185;

/// One connection to a store.
pub struct Store {
    location: Location,
    connection: Connection,
    /// Which files were opened. SQLite would go on writing to one that has been deleted.
    files: [Option<u64>; 2],
    /// Held for the length of an SQLite transaction.
    turn: Option<Turn>,
    /// A reader's place among those that one gateway may have open.
    pub(crate) slot: Option<OwnedSemaphorePermit>,
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// Runs the same query expression on whichever database is open.
macro_rules! run {
    ($store:expr, $method:ident, $query:expr) => {
        match &mut $store.connection {
            Connection::Sqlite(connection) => {
                $query.$method(&mut *connection).await.map(Fetched::plain)
            }
            Connection::Postgres(connection) => {
                $query.$method(&mut *connection).await.map(Fetched::plain)
            }
        }
        .map_err(Error::from)
    };
}
use run;

/// Drops the part of a result that differs between databases.
trait Fetched {
    type Plain;
    fn plain(self) -> Self::Plain;
}

macro_rules! fetched {
    ($([$($generic:ident)?] $type:ty => $plain:ty: $convert:expr;)+) => {
        $(impl<$($generic)?> Fetched for $type {
            type Plain = $plain;
            fn plain(self) -> $plain { $convert(self) }
        })+
    };
}

fetched! {
    [T] Option<T> => Self: std::convert::identity;
    [T] Vec<T> => Self: std::convert::identity;
    [] sqlx::sqlite::SqliteQueryResult => (): |_| ();
    [] sqlx::postgres::PgQueryResult => (): |_| ();
}

impl Store {
    /// Opens a deployment's store. A missing one is an error: a new one would forget every stop and version.
    pub async fn open(location: &Location, deployment: &str) -> Result<Self, Error> {
        let missing = || Error::Missing(location.to_string());
        if matches!(location, Location::Sqlite(path) if !has_content(path)) {
            return Err(missing());
        }
        // If the file goes at this very moment, making another would cost it its write-ahead log.
        let mut store = Self::attach(location, false).await?;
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
        store.upgraded_from(format, deployment).await
    }

    /// Connects to a database that may have no tables yet, to restore into.
    pub async fn connect(location: &Location) -> Result<Self, Error> {
        if let Location::Sqlite(path) = location
            && !has_content(path)
            && has_content(&beside(path, "-wal"))
        {
            // SQLite would delete the log of a database that has gone, and with it that database's newest records.
            let aside = format!("-wal.orphaned-{}", Timestamp::now().as_millisecond());
            std::fs::rename(beside(path, "-wal"), beside(path, &aside))?;
            drop(std::fs::remove_file(beside(path, "-shm")));
        }
        Self::attach(location, true).await
    }

    async fn attach(location: &Location, create: bool) -> Result<Self, Error> {
        let connection = match location {
            Location::Sqlite(path) => Connection::Sqlite(
                SqliteConnectOptions::new()
                    .filename(path)
                    .create_if_missing(create)
                    .journal_mode(SqliteJournalMode::Wal)
                    .synchronous(SqliteSynchronous::Full)
                    .pragma("fullfsync", "on")
                    .busy_timeout(BUSY_TIMEOUT)
                    .disable_statement_logging()
                    .connect()
                    .await?,
            ),
            Location::Postgres(options) => {
                let connecting = tokio::time::timeout(Duration::from_secs(5), options.connect());
                Connection::Postgres(
                    connecting
                        .await
                        .map_err(|_| Error::Store(format!("{location} does not answer")))??,
                )
            }
        };
        let mut store = Self {
            location: location.clone(),
            connection,
            files: [None; 2],
            turn: None,
            slot: None,
        };
        if matches!(location, Location::Sqlite(_)) {
            // The first read opens the write-ahead log.
            store.execute("PRAGMA schema_version").await?;
        }
        store.files = location.files();
        Ok(store)
    }

    /// Lets SQLite fold its log into the database, so that the one file is the whole store.
    pub async fn close(self) {
        if let Connection::Sqlite(mut connection) = self.connection {
            drop(
                sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)")
                    .execute(&mut connection)
                    .await,
            );
            drop(sqlx::Connection::close(connection).await);
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    async fn upgraded_from(mut self, format: i64, deployment: &str) -> Result<Self, Error> {
        if format < MIGRATIONS.len() as i64 {
            self.begin().await?;
            self.migrate(deployment).await?;
            self.commit().await?;
        }
        Ok(self)
    }

    /// Call it within a transaction.
    pub(crate) async fn migrate(&mut self, deployment: &str) -> Result<(), Error> {
        let latest = MIGRATIONS.len() as i64;
        let (serial, bytes) = self.dialect(
            ("INTEGER", "BLOB"),
            ("BIGINT GENERATED ALWAYS AS IDENTITY", "BYTEA"),
        );
        // Read again under the lock: another gateway may have started at the same moment.
        for migration in MIGRATIONS
            .iter()
            .skip(self.format(deployment).await? as usize)
        {
            self.execute(
                migration
                    .replace("{serial}", serial)
                    .replace("{bytes}", bytes),
            )
            .await?;
        }
        self.execute("DELETE FROM store").await?;
        run!(
            self,
            execute,
            sqlx::query("INSERT INTO store VALUES ($1, $2)")
                .bind(latest)
                .bind(deployment)
        )
    }

    async fn format(&mut self, deployment: &str) -> Result<i64, Error> {
        let exists = self.dialect(
            "SELECT name FROM sqlite_schema WHERE name = 'store'",
            "SELECT tablename::text FROM pg_tables WHERE tablename = 'store' AND schemaname = ANY(current_schemas(false))",
        );
        if run!(
            self,
            fetch_optional,
            sqlx::query_scalar::<_, String>(exists)
        )?
        .is_none()
        {
            return Ok(0);
        }
        match run!(
            self,
            fetch_optional,
            sqlx::query_as::<_, (i64, String)>("SELECT format, deployment FROM store")
        )? {
            None => Err(Error::Damaged("it does not say whose it is".into())),
            Some((_, owner)) if owner != deployment => Err(Error::Foreign(owner)),
            Some((format, _)) if format > MIGRATIONS.len() as i64 => {
                Err(Error::NewerFormat(format))
            }
            Some((format, _)) => Ok(format),
        }
    }

    /// Starts a transaction that excludes every other writer.
    pub(crate) async fn begin(&mut self) -> Result<(), Error> {
        self.begin_with("").await
    }

    /// As [`Self::begin`], for one commit. Postgres ends that of a gateway that freezes or is cut off.
    pub(crate) async fn begin_briefly(&mut self) -> Result<(), Error> {
        self.begin_with(
            "SET LOCAL idle_in_transaction_session_timeout = '1s'; SET LOCAL lock_timeout = '3s';",
        )
        .await
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Error> {
        let _turn = self.turn.take();
        self.execute("COMMIT").await?;
        self.check_file()
    }

    pub(crate) async fn roll_back(&mut self) {
        let _turn = self.turn.take();
        // This fails if the database has rolled back already.
        drop(self.execute("ROLLBACK").await);
    }

    /// There is none to wait for on Postgres, or within a transaction.
    async fn wait_for_turn(&mut self) -> Result<Option<Turn>, Error> {
        match &self.location {
            Location::Sqlite(path) if self.turn.is_none() => Turn::take(path).await.map(Some),
            _ => Ok(None),
        }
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

    pub(crate) async fn execute(&mut self, sql: impl Into<String>) -> Result<(), Error> {
        let sql = sql.into();
        run!(self, execute, sqlx::raw_sql(AssertSqlSafe(sql)))
    }

    fn dialect<T>(&self, sqlite: T, postgres: T) -> T {
        if matches!(self.connection, Connection::Sqlite(_)) {
            sqlite
        } else {
            postgres
        }
    }

    fn check_file(&self) -> Result<(), Error> {
        if self.location.files() == self.files {
            return Ok(());
        }
        Err(Error::Store(format!(
            "{} or its -wal file was moved or replaced; put it back, or restart",
            self.location
        )))
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::error::ErrorKind::{NotNullViolation, UniqueViolation};
        match error.as_database_error() {
            Some(database) if matches!(database.kind(), UniqueViolation | NotNullViolation) => {
                Self::Conflict
            }
            Some(database) => Self::Store(database.message().to_owned()),
            None => Self::Store(error.to_string()),
        }
    }
}

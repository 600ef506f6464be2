//! Where a store is, and whether that is on this machine.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::error::Error;
#[cfg(feature = "postgres")]
use crate::postgres::Server;
use crate::reserve::Reserve;

/// Enough for SQLite to fold a full write-ahead log into its file, and for thousands of records.
const RESERVE_BYTES: u64 = 16 << 20;

/// Where a store lives.
#[derive(Clone)]
#[non_exhaustive]
pub enum Location {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<Server>),
}

impl Location {
    /// Reads the URL, and the `PG…` variables for what it leaves out. Nothing is dialled.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self, Error> {
        let server = Server::parse(url, |name| std::env::var(name).ok()).map_err(Error::Url)?;
        Ok(Self::Postgres(Box::new(server)))
    }

    #[cfg(not(feature = "postgres"))]
    pub fn postgres(_url: &str) -> Result<Self, Error> {
        Err(Error::Url(crate::error::UrlFault::NoDriver))
    }

    /// The `host:port` that is dialled, when the store is on another machine.
    pub fn remote_address(&self) -> Option<String> {
        match self {
            Self::Sqlite(_) => None,
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.remote_address(),
        }
    }

    pub fn sqlite_path(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(path) => Some(path),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }

    /// The space kept beside an SQLite store. Postgres's disk is out of reach.
    pub fn reserve(&self) -> Option<Reserve> {
        let path = beside(self.sqlite_path()?, "-reserve");
        Some(Reserve::new(path, RESERVE_BYTES))
    }

    /// The inodes of an SQLite database and of its write-ahead log.
    pub(crate) fn inodes(&self) -> [Option<u64>; 2] {
        match self.sqlite_path() {
            Some(path) => [inode(path), inode(&beside(path, "-wal"))],
            None => [None; 2],
        }
    }
}

#[cfg(unix)]
fn inode(path: &Path) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    Some(path.metadata().ok()?.ino())
}

/// Other systems do not let an open file be replaced.
#[cfg(not(unix))]
fn inode(_: &Path) -> Option<u64> {
    None
}

pub(crate) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.fmt(f),
        }
    }
}

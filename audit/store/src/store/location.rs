//! Where a store is, and whether that is on this machine.

use std::fmt;
use std::path::{Path, PathBuf};

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::Error;

/// Where a store lives.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Location {
    pub fn postgres(url: &str) -> Result<Self, Error> {
        // The parser's own message could quote the password.
        let invalid =
            || Error::Store("its URL must look like postgres://USER@HOST:PORT/DATABASE".into());
        let options: PgConnectOptions = url
            .parse()
            .ok()
            .filter(|_| url.starts_with("postgres"))
            .ok_or_else(invalid)?;
        let mut options = options
            .options([("synchronous_commit", "on")])
            .disable_statement_logging();
        // The driver's default would send records over a network in the clear, or to anyone.
        if remote_address(&options).is_some()
            && matches!(options.get_ssl_mode(), PgSslMode::Prefer | PgSslMode::Allow)
        {
            options = options.ssl_mode(PgSslMode::VerifyFull);
        }
        Ok(Self::Postgres(Box::new(options)))
    }

    /// `host:port`, when the store is on another machine.
    pub fn remote_address(&self) -> Option<String> {
        match self {
            Self::Sqlite(_) => None,
            Self::Postgres(options) => remote_address(options),
        }
    }

    /// The inodes of an SQLite database and of its write-ahead log.
    pub(super) fn files(&self) -> [Option<u64>; 2] {
        match self {
            #[cfg(unix)]
            Self::Sqlite(path) => [path, &beside(path, "-wal")].map(|path| {
                path.metadata()
                    .ok()
                    .as_ref()
                    .map(std::os::unix::fs::MetadataExt::ino)
            }),
            _ => [None; 2],
        }
    }
}

pub(super) fn beside(database: &Path, ending: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub(super) fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

fn remote_address(options: &PgConnectOptions) -> Option<String> {
    let host = options.get_host();
    let loopback = host
        .trim_matches(['[', ']'])
        .parse()
        .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    let local =
        loopback || host == "localhost" || host.starts_with('/') || options.get_socket().is_some();
    (!local).then(|| format!("{host}:{}", options.get_port()))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(options) => write!(
                f,
                "Postgres at {}:{}",
                options.get_host(),
                options.get_port()
            ),
        }
    }
}

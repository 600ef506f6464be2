//! Turns at writing to an SQLite file. SQLite's own lock is not fair: a gateway that takes it again
//! at once would keep `egress stop` out for as long as it was busy. Records are safe without these
//! locks; only the order depends on them.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::location::beside;

/// How long a writer waits for another to finish with an SQLite file.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// The turn ends when this is dropped.
pub(crate) struct Turn {
    _lock: File,
}

impl Turn {
    /// Whoever waits holds the place in front, so a writer whose turn has just ended queues behind.
    pub async fn take(database: &Path) -> Result<Self, Error> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        let _place = lock(&beside(database, "-next"), deadline).await?;
        Ok(Self {
            _lock: lock(&beside(database, "-turn"), deadline).await?,
        })
    }
}

async fn lock(path: &Path, deadline: Instant) -> Result<File, Error> {
    // Reading is enough, so a file that another user's command made is no obstacle.
    let file = File::open(path).or_else(|_| File::create(path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                return Err(Error::Timeout);
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_writer_cannot_go_again_before_one_that_waits() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("audit.db");
        let first = Turn::take(&database).await.unwrap();
        let mut waiting = Box::pin(Turn::take(&database));
        let pending = async |turn: &mut (dyn Future<Output = _> + Unpin)| {
            tokio::time::timeout(Duration::ZERO, turn).await.is_err()
        };
        assert!(pending(&mut waiting).await);
        drop(first);
        let mut again = Box::pin(Turn::take(&database));
        assert!(pending(&mut again).await);
        drop(waiting.await.unwrap());
        again.await.unwrap();
    }
}

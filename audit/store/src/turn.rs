//! Turns at writing to an SQLite file. SQLite's own lock is not fair: a gateway that takes it again
//! at once would keep `egress stop` out for as long as it was busy. Records are safe without these
//! locks; only the order depends on them.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::Error;
use crate::location::beside;

/// How long a writer waits for another to finish with an SQLite file.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// One connection's handles on the two lock files. They stay open, since every commit needs them.
pub(crate) struct Turns {
    next: Arc<File>,
    current: Arc<File>,
}

/// The turn ends when this is dropped.
pub(crate) struct Turn(Arc<File>);

impl Turns {
    pub fn open(database: &Path) -> Result<Self, Error> {
        let open = |ending| {
            let path = beside(database, ending);
            // Reading is enough, so a file that another user's command made is no obstacle.
            File::open(&path).or_else(|_| File::create(&path))
        };
        Ok(Self {
            next: open("-next")?.into(),
            current: open("-turn")?.into(),
        })
    }

    /// Whoever waits holds the place in front, so a writer whose turn has just ended queues behind.
    pub async fn take(&self) -> Result<Turn, Error> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        let _place = lock(&self.next, deadline).await?;
        lock(&self.current, deadline).await
    }
}

async fn lock(file: &Arc<File>, deadline: Instant) -> Result<Turn, Error> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Turn(file.clone())),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) if Instant::now() > deadline => {
                return Err(Error::Timeout);
            }
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_writer_cannot_go_again_before_one_that_waits() {
        let folder = tempfile::tempdir().unwrap();
        let database = folder.path().join("audit.db");
        let [busy, other] = [(); 2].map(|()| Turns::open(&database).unwrap());
        let first = busy.take().await.unwrap();
        let mut waiting = Box::pin(other.take());
        let pending = async |turn: &mut (dyn Future<Output = _> + Unpin)| {
            tokio::time::timeout(Duration::ZERO, turn).await.is_err()
        };
        assert!(pending(&mut waiting).await);
        drop(first);
        let mut again = Box::pin(busy.take());
        assert!(pending(&mut again).await);
        drop(waiting.await.unwrap());
        again.await.unwrap();
    }
}

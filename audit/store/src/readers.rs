//! The connections that read, shared out so that no tenant can take them all.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, PoolError, QueueMode, RecycleError, RecycleResult};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::Error;
use crate::location::Location;
use crate::store::Store;

/// A flood of reads must not use up the database's connections, which the writer needs.
pub(crate) const READS_IN_ALL: usize = 24;
pub(crate) const READS_PER_TENANT: usize = 6;
/// An export lasts as long as its client likes, so exports may take only a part of the reads.
pub(crate) const EXPORTS_IN_ALL: usize = 8;
pub(crate) const EXPORTS_PER_TENANT: usize = 2;
const CONTROL_READS: usize = 4;
const MAX_WAIT: Duration = Duration::from_secs(3);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_IDLE: Duration = Duration::from_secs(60);

type Pool = managed::Pool<Opener>;

/// A connection on loan. Dropping it ends whatever it was reading.
pub struct Reader {
    store: Object<Opener>,
    _places: Vec<Place>,
}

impl Reader {
    /// See [`Store::close`].
    pub async fn close(mut self) {
        drop(self.fold_log().await);
    }
}

impl Deref for Reader {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl DerefMut for Reader {
    fn deref_mut(&mut self) -> &mut Store {
        &mut self.store
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.store.abandon();
    }
}

pub(crate) struct Readers {
    /// A pool fails to build only if it is given timeouts, which these are not.
    tenants: Option<Pool>,
    controls: Option<Pool>,
    reads: Quota,
    exports: Quota,
}

impl Readers {
    pub fn new(location: &Location, deployment: &str) -> Self {
        let pool = |size| {
            let opener = Opener {
                location: location.clone(),
                deployment: deployment.into(),
            };
            // The newest is reused first, so that the rest grow idle and are closed.
            Pool::builder(opener)
                .max_size(size)
                .queue_mode(QueueMode::Lifo)
                .build()
                .ok()
        };
        Self {
            tenants: pool(READS_IN_ALL),
            controls: pool(CONTROL_READS),
            reads: Quota::new(READS_PER_TENANT, READS_IN_ALL),
            exports: Quota::new(EXPORTS_PER_TENANT, EXPORTS_IN_ALL),
        }
    }

    pub async fn for_tenant(&self, tenant: &str) -> Result<Reader, Error> {
        let read = self.reads.take(tenant).await?;
        lend(&self.tenants, vec![read]).await
    }

    pub async fn for_export(&self, tenant: &str) -> Result<Reader, Error> {
        let export = self.exports.take(tenant).await?;
        let read = self.reads.take(tenant).await?;
        lend(&self.tenants, vec![export, read]).await
    }

    pub async fn for_control(&self) -> Result<Reader, Error> {
        lend(&self.controls, Vec::new()).await
    }

    pub fn close_idle(&self) {
        for pool in self.tenants.iter().chain(&self.controls) {
            pool.retain(|_, metrics| metrics.last_used() < MAX_IDLE);
        }
    }
}

async fn lend(pool: &Option<Pool>, places: Vec<Place>) -> Result<Reader, Error> {
    let pool = pool.as_ref().ok_or(Error::NotOpen)?;
    match pool.get().await {
        Ok(store) => Ok(Reader {
            store,
            _places: places,
        }),
        Err(PoolError::Backend(error)) => Err(error),
        Err(_) => Err(Error::NotOpen),
    }
}

struct Opener {
    location: Location,
    deployment: String,
}

impl managed::Manager for Opener {
    type Type = Store;
    type Error = Error;

    async fn create(&self) -> Result<Store, Error> {
        Store::open(&self.location, &self.deployment).await
    }

    async fn recycle(&self, store: &mut Store, _: &Metrics) -> RecycleResult<Error> {
        let resumed = tokio::time::timeout(PING_TIMEOUT, store.resume()).await;
        resumed
            .unwrap_or(Err(Error::Timeout))
            .map_err(RecycleError::Backend)
    }
}

/// A limit for each tenant, and one for all.
struct Quota {
    per_tenant: usize,
    /// Tenants are named in signed bundles, so this stays small.
    tenants: Mutex<HashMap<String, Arc<Semaphore>>>,
    all: Arc<Semaphore>,
}

struct Place {
    _of_tenant: OwnedSemaphorePermit,
    _of_all: OwnedSemaphorePermit,
}

impl Quota {
    fn new(per_tenant: usize, in_all: usize) -> Self {
        Self {
            per_tenant,
            tenants: Mutex::default(),
            all: Arc::new(Semaphore::new(in_all)),
        }
    }

    /// A tenant queues behind itself first, so its backlog is never ahead of another tenant.
    async fn take(&self, tenant: &str) -> Result<Place, Error> {
        let fresh = || Arc::new(Semaphore::new(self.per_tenant));
        let own = self
            .tenants
            .lock()
            .entry(tenant.into())
            .or_insert_with(fresh)
            .clone();
        let waiting = async {
            Some(Place {
                _of_tenant: own.acquire_owned().await.ok()?,
                _of_all: self.all.clone().acquire_owned().await.ok()?,
            })
        };
        match tokio::time::timeout(MAX_WAIT, waiting).await {
            Ok(Some(place)) => Ok(place),
            _ => Err(Error::TooManyReads),
        }
    }
}

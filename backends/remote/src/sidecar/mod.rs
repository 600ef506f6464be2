//! Model servers that the gateway starts, watches and stops itself.

mod process;
mod state;
mod watch;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use decigate_policies::{Backend, Launch};
use parking_lot::Mutex;
use tokio::sync::watch::Sender;
use tokio_util::task::AbortOnDropHandle;

pub use self::state::Failure;
use self::state::State;
use self::watch::Watch;
use crate::egress::BackendLine;

/// How long a serving gateway keeps a decision waiting for a sidecar that is starting.
const SERVING_WAIT: Duration = Duration::from_secs(5);

/// The sidecars of one gateway. Bundles that declare one alike share it, so a new bundle restarts
/// only what it changes.
pub struct Sidecars {
    home: PathBuf,
    known: Mutex<Vec<Weak<Sidecar>>>,
    is_serving: Arc<AtomicBool>,
}

/// Its server runs until the last bundle that names it is dropped.
pub struct Sidecar {
    watch: Watch,
    task: Mutex<Option<AbortOnDropHandle<()>>>,
    is_serving: Arc<AtomicBool>,
}

/// What a sidecar is doing. Asking starts nothing.
pub enum Condition {
    /// It starts when it is first needed.
    Stopped,
    Running {
        memory_mb: Option<u64>,
    },
    Unready(Failure),
}

impl Sidecars {
    /// `home` is the deployment's folder.
    pub fn new(home: &Path) -> Self {
        Self {
            home: home.into(),
            known: Mutex::default(),
            is_serving: Arc::default(),
        }
    }

    /// From now on someone runs each launch's self-test, and no decision waits long for a start.
    pub fn begin_serving(&self) {
        self.is_serving.store(true, Ordering::Release);
    }

    /// For a backend of a signed bundle.
    pub fn declare(&self, backend: &Backend) -> Option<Arc<Sidecar>> {
        if let Some(sidecar) = self.find(backend) {
            return Some(sidecar);
        }
        let sidecar = Arc::new(Sidecar {
            watch: Watch {
                backend: backend.clone(),
                launch: backend.sidecar.clone()?,
                url: backend.url.clone()?,
                home: self.home.clone(),
                state: Sender::new(State::Stopped),
            },
            task: Mutex::default(),
            is_serving: self.is_serving.clone(),
        });
        let mut known = self.known.lock();
        known.retain(|earlier| earlier.strong_count() > 0);
        known.push(Arc::downgrade(&sidecar));
        Some(sidecar)
    }

    /// For a backend of a working bundle, which may use a signed sidecar but never adds one.
    pub fn find(&self, backend: &Backend) -> Option<Arc<Sidecar>> {
        let known = self.known.lock();
        let mut alive = known.iter().filter_map(Weak::upgrade);
        alive.find(|sidecar| sidecar.watch.backend.is_same_destination(backend))
    }
}

impl Sidecar {
    /// Starts it if it is stopped, and puts off its idle stop.
    pub fn want(&self) {
        let was_stopped = self.watch.state.send_if_modified(|state| match state {
            State::Stopped => {
                *state = State::Starting;
                true
            }
            State::Running(server) => {
                server.last_wanted = Instant::now();
                false
            }
            State::Starting | State::Failed(_) => false,
        });
        if was_stopped {
            let task = tokio::spawn(self.watch.clone().run());
            *self.task.lock() = Some(AbortOnDropHandle::new(task));
        }
    }

    /// Starts it if need be, and waits until it can take traffic.
    pub async fn ready(&self) -> Result<(), Failure> {
        self.wait(self.needs_test()).await
    }

    pub async fn ready_for_test(&self) -> Result<(), Failure> {
        self.wait(false).await
    }

    pub fn condition(&self) -> Condition {
        let state = self.watch.state.borrow();
        match (&*state, state.readiness(self.needs_test())) {
            (State::Stopped, _) => match installed(&self.watch.launch, &self.watch.home) {
                Ok(()) => Condition::Stopped,
                Err(failure) => Condition::Unready(failure),
            },
            (State::Running(server), Ok(())) => Condition::Running {
                memory_mb: process::resident_mb(server.pid),
            },
            (_, readiness) => Condition::Unready(readiness.err().unwrap_or(Failure::Starting)),
        }
    }

    /// Names the launch that is running.
    pub fn launch(&self) -> Option<u64> {
        match &*self.watch.state.borrow() {
            State::Running(server) => Some(server.launch),
            _ => None,
        }
    }

    /// The result of this launch's self-test is on record, where it decides what traffic follows.
    pub fn note_tested(&self, launch: u64) {
        self.watch.state.send_modify(|state| {
            if let State::Running(server) = state {
                server.is_tested |= server.launch == launch;
            }
        });
    }

    pub(crate) fn line(&self) -> Option<Arc<BackendLine>> {
        match &*self.watch.state.borrow() {
            State::Running(server) => server.line.upgrade(),
            _ => None,
        }
    }

    fn needs_test(&self) -> bool {
        self.watch.backend.tests_at_start() && self.is_serving.load(Ordering::Acquire)
    }

    async fn wait(&self, needs_test: bool) -> Result<(), Failure> {
        self.want();
        let mut states = self.watch.state.subscribe();
        let is_settled = |state: &State| state.readiness(needs_test) != Err(Failure::Starting);
        let settling = async { drop(states.wait_for(is_settled).await) };
        if self.is_serving.load(Ordering::Acquire) {
            drop(tokio::time::timeout(SERVING_WAIT, settling).await);
        } else {
            settling.await;
        }
        self.watch.state.borrow().readiness(needs_test)
    }
}

/// Whether a sidecar's program and files are on this machine. It reads none of them.
pub fn installed(launch: &Launch, home: &Path) -> Result<(), Failure> {
    process::program(launch, home)?;
    match launch.files.keys().find(|path| !home.join(path).is_file()) {
        Some(path) => Err(Failure::NotInstalled(path.clone())),
        None => Ok(()),
    }
}

//! Keeping one sidecar running: launch it, wait until it is healthy, watch it, and launch again.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use decigate_policies::{Backend, Launch};
use tokio::sync::watch::Sender;
use tokio::time::{sleep, timeout};
use url::Url;

use super::process::{self, Process};
use super::state::{Failure, Server, State};
use crate::call::endpoint;
use crate::egress::{BackendLine, Credentials};
use crate::error::Error;
use crate::secrets::bearer;

const ASK_WHILE_STARTING: Duration = Duration::from_millis(50);
const ASK_WHILE_RUNNING: Duration = Duration::from_secs(1);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that has not been healthy for this long has hung, and is replaced.
const HUNG_AFTER: Duration = Duration::from_secs(30);
const FIRST_REST: Duration = Duration::from_millis(500);
const LONGEST_REST: Duration = Duration::from_secs(60);
/// Time for the last of a failed server's output to arrive.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(super) struct Watch {
    pub backend: Backend,
    pub launch: Launch,
    pub url: Url,
    pub home: PathBuf,
    pub state: Sender<State>,
}

impl Watch {
    /// Ends only when the server has been stopped for being idle.
    pub async fn run(self) {
        let mut rest = FIRST_REST;
        loop {
            let began = Instant::now();
            let Err(failure) = self.one_launch().await else {
                return;
            };
            let backend = &self.backend.name;
            tracing::error!(backend, %failure, "a sidecar is down, and will be started again");
            self.state.send_replace(State::Failed(failure));
            if began.elapsed() > LONGEST_REST {
                rest = FIRST_REST;
            }
            sleep(rest).await;
            rest = LONGEST_REST.min(rest * 2);
            self.state.send_replace(State::Starting);
        }
    }

    async fn one_launch(&self) -> Result<(), Failure> {
        let watch = self.clone();
        let checking = move || process::check_files(&watch.launch, &watch.home);
        let checked = tokio::task::spawn_blocking(checking).await;
        checked.map_err(|error| Failure::CannotStart(error.to_string()))??;

        let mut process = Process::spawn(&self.launch, &self.home)?;
        let line = self.line_to(&process);
        let line = Arc::new(line.map_err(|error| Failure::CannotStart(error.to_string()))?);
        let mut stderr = process.server.stderr.take().ok_or(Failure::Hung)?;

        // Nothing has been sent to it yet, so what it says now holds no caller's text.
        let mut last_words = Vec::new();
        let listening = async {
            process::listen(&mut stderr, &mut last_words).await;
            std::future::pending().await
        };
        let started = tokio::select! {
            biased;
            status = process.server.wait() => Err(Failure::exited(status)),
            started = self.until_healthy(&line) => started,
            never = listening => never,
        };
        if let Err(failure) = started {
            let listening = process::listen(&mut stderr, &mut last_words);
            drop(timeout(LAST_WORDS_WAIT, listening).await);
            let said = String::from_utf8_lossy(&last_words).replace(&process.key, "KEY");
            let backend = &self.backend.name;
            tracing::error!(backend, said = said.trim(), "a sidecar did not start");
            return Err(failure);
        }

        // Invariant 9: from here on its output may repeat a request, so none is kept.
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        self.announce(&process, &line);
        tokio::select! {
            status = process.server.wait() => Err(Failure::exited(status)),
            ended = self.until_idle(&line) => ended,
        }
    }

    fn line_to(&self, process: &Process) -> Result<BackendLine, Error> {
        let mut url = endpoint(&self.backend, self.url.clone());
        let no_port = |()| Error::Connection {
            cause: "its url cannot have a port".into(),
        };
        url.set_port(Some(process.port)).map_err(no_port)?;
        let credentials = Credentials {
            authorization: Some(bearer(&process.key)?),
            ..Credentials::default()
        };
        BackendLine::new(&self.backend, url, None, credentials)
    }

    async fn until_healthy(&self, line: &BackendLine) -> Result<(), Failure> {
        let seconds = self.launch.start_seconds;
        let asking = async {
            while !line.is_healthy(&self.launch.health, HEALTH_TIMEOUT).await {
                sleep(ASK_WHILE_STARTING).await;
            }
        };
        let started = timeout(Duration::from_secs(seconds.into()), asking).await;
        started.map_err(|_| Failure::TooSlow(seconds))
    }

    fn announce(&self, process: &Process, line: &Arc<BackendLine>) {
        static LAUNCHES: AtomicU64 = AtomicU64::new(0);
        let pid = process.server.id().unwrap_or_default();
        let backend = &self.backend.name;
        tracing::info!(backend, pid, port = process.port, "a sidecar is running");
        self.state.send_replace(State::Running(Server {
            line: Arc::downgrade(line),
            pid,
            launch: LAUNCHES.fetch_add(1, Ordering::Relaxed),
            is_tested: false,
            last_wanted: Instant::now(),
        }));
    }

    async fn until_idle(&self, line: &Arc<BackendLine>) -> Result<(), Failure> {
        let mut last_healthy = Instant::now();
        loop {
            sleep(ASK_WHILE_RUNNING).await;
            if line.is_healthy(&self.launch.health, HEALTH_TIMEOUT).await {
                last_healthy = Instant::now();
            } else if last_healthy.elapsed() > HUNG_AFTER {
                return Err(Failure::Hung);
            }
            // Each call under way holds the line.
            if Arc::strong_count(line) == 1 && self.stop_if_idle() {
                tracing::info!(backend = self.backend.name, "an idle sidecar was stopped");
                return Ok(());
            }
        }
    }

    fn stop_if_idle(&self) -> bool {
        let Some(seconds) = self.launch.idle_seconds else {
            return false;
        };
        self.state.send_if_modified(|state| match state {
            State::Running(server) if server.last_wanted.elapsed().as_secs() >= seconds.into() => {
                *state = State::Stopped;
                true
            }
            _ => false,
        })
    }
}

//! Where a sidecar is in its life, and why it may be unready.

use std::io;
use std::process::ExitStatus;
use std::sync::Weak;
use std::time::Instant;

use crate::egress::BackendLine;

pub(super) enum State {
    Stopped,
    Starting,
    Running(Server),
    Failed(Failure),
}

pub(super) struct Server {
    pub line: Weak<BackendLine>,
    pub pid: u32,
    /// No two launches in one process have the same.
    pub launch: u64,
    pub is_tested: bool,
    pub last_wanted: Instant,
}

/// Why a sidecar cannot be asked. It holds nothing that the server said.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("its sidecar needs {0}, which is not on this machine; install it, or correct the path")]
    NotInstalled(String),
    #[error("{0} is not the file that the bundle pins; restore it, or sign its new digest")]
    FileChanged(String),
    #[error("its sidecar cannot be started: {0}")]
    CannotStart(String),
    #[error("its sidecar ended ({0}); see the gateway's log")]
    Exited(String),
    #[error(
        "its sidecar was not healthy within {0} seconds; check `health`, or raise `start_seconds`"
    )]
    TooSlow(u32),
    #[error("its sidecar stopped answering, and is being replaced")]
    Hung,
    #[error("its sidecar is starting, or has not yet finished its self-test")]
    Starting,
}

impl State {
    pub fn readiness(&self, needs_test: bool) -> Result<(), Failure> {
        match self {
            Self::Running(server) if server.is_tested || !needs_test => Ok(()),
            Self::Failed(failure) => Err(failure.clone()),
            Self::Stopped | Self::Starting | Self::Running(_) => Err(Failure::Starting),
        }
    }
}

impl Failure {
    pub(super) fn exited(status: io::Result<ExitStatus>) -> Self {
        Self::Exited(match status {
            Ok(status) => status.to_string(),
            Err(error) => error.to_string(),
        })
    }
}

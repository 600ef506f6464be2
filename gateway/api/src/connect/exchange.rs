//! One call's way to the gateway.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use connectrpc::ConnectError;
use decigate_engine::{Dialect, Refusal, Reply, Submission, Task};
use decigate_runtime::Gateway;
use decigate_runtime::weight::Weight;
use tokio::sync::Mutex;

use super::sent::Sent;
use super::{SURFACE, refusals};
use crate::http::style::listening;
use crate::transport::Upload;

/// One call, from a key that is valid or once was.
pub(super) struct Exchange {
    pub gateway: Arc<Gateway>,
    pub upload: Mutex<Upload>,
    pub sent: Sent,
    /// One of the methods has the call.
    pub taken: AtomicBool,
}

impl Exchange {
    pub async fn decide(&self, task: Task) -> Reply {
        let mut upload = self.upload.lock().await;
        let weight = Weight::of(&task, &self.gateway.snapshot().rules);
        upload.hold_for(weight).await;
        let submission = Submission {
            principal: upload.principal.clone(),
            surface: SURFACE,
            task,
        };
        self.gateway
            .decide_while(submission, listening(&upload))
            .await
    }

    /// Invariant 1: a call for a decision that is refused may still be a cry for help.
    pub async fn turn_away(&self, dialect: Option<Dialect>, refusal: Refusal) -> ConnectError {
        let Some(dialect) = dialect else {
            return refusals::bare(&self.gateway, refusal);
        };
        let reply = self
            .decide(self.sent.malformed(dialect, None, refusal))
            .await;
        refusals::error(&self.gateway, &reply)
    }
}

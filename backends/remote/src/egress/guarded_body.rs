//! Invariant 5: a request's body that asks for leave when the connection is ready for it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use decigate_backend_api::StillHolds;
use http_body::{Body, Frame, SizeHint};

pub(super) struct GuardedBody {
    content: Option<Bytes>,
    still_holds: StillHolds,
    withdrawn: Arc<AtomicBool>,
}

#[derive(Debug, thiserror::Error)]
#[error("leave to send was withdrawn")]
pub(super) struct Withdrawn;

impl GuardedBody {
    /// The flag is set if the content was held back. HTTP/2 would not pass the error on.
    pub fn new(content: Bytes, still_holds: StillHolds) -> (Self, Arc<AtomicBool>) {
        let withdrawn = Arc::<AtomicBool>::default();
        let body = Self {
            content: Some(content),
            still_holds,
            withdrawn: withdrawn.clone(),
        };
        (body, withdrawn)
    }
}

impl Body for GuardedBody {
    type Data = Bytes;
    type Error = Withdrawn;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Withdrawn>>> {
        Poll::Ready(match self.content.take() {
            None => None,
            Some(content) if (self.still_holds)() => Some(Ok(Frame::data(content))),
            Some(_) => {
                self.withdrawn.store(true, Ordering::Release);
                Some(Err(Withdrawn))
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.content.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(
            self.content
                .as_ref()
                .map_or(0, |content| content.len() as u64),
        )
    }
}

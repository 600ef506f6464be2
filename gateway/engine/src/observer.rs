//! What a host may hear while one decision is under way. None of it is an answer or content.

use decigate_chain::record::Decision;
use decigate_policies::Backend;
use futures::FutureExt;

/// A part of a decision that takes time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    Tripwires,
    Gate,
    Policy,
    Backend,
    Guards,
    Screen,
    Outcome,
    Commit,
}

pub trait Observer {
    /// Dropped when its step ends.
    type Span;

    fn begin(&self, step: Step) -> Self::Span;

    /// A backend of the plan is about to be asked.
    fn routed(&self, _backend: &Backend) {}

    /// The reply will be an escalation, whatever becomes of the commit.
    fn escalated(&self) {}

    /// This record is about to be committed.
    fn recording(&self, _record: &Decision) {}
}

/// The step begins at once.
// Not an `async fn`, which would hold two copies of `work`.
pub(crate) fn timed<T>(
    observer: &impl Observer,
    step: Step,
    work: impl Future<Output = T>,
) -> impl Future<Output = T> {
    let span = observer.begin(step);
    work.inspect(move |_| drop(span))
}

/// Hears nothing.
impl Observer for () {
    type Span = ();

    fn begin(&self, _: Step) {}
}

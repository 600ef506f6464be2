//! Who hears of a decision while it is under way: metrics, a trace, and a stream's client.

use std::sync::atomic::{AtomicBool, Ordering};

use decigate_chain::record::Decision;
use decigate_engine::{Observer, Step};
use decigate_policies::Backend;
use decigate_specs::Locality;
use opentelemetry_sdk::trace::Span;
use tokio::sync::mpsc::UnboundedSender;

use crate::metrics::Metrics;
use crate::telemetry::DecisionSpans;

/// What a surface wants to hear besides the reply.
#[derive(Clone, Default)]
pub struct Listening {
    /// The caller's W3C trace context.
    pub traceparent: Option<String>,
    pub early: Option<UnboundedSender<Early>>,
}

/// What a stream may show before the commit. Neither is an answer.
#[derive(Clone, Debug)]
pub enum Early {
    Route { backend: String, locality: Locality },
    Escalate,
}

pub(crate) struct Listener<'a> {
    pub metrics: &'a Metrics,
    pub trace: Option<DecisionSpans>,
    pub early: Option<UnboundedSender<Early>>,
    /// A stream is told only of the first backend.
    pub told_route: AtomicBool,
}

impl Observer for Listener<'_> {
    type Span = Option<Box<Span>>;

    fn begin(&self, step: Step) -> Self::Span {
        self.trace.as_ref().map(|trace| trace.span(step.into()))
    }

    fn routed(&self, backend: &Backend) {
        if let Some(early) = &self.early
            && !self.told_route.swap(true, Ordering::Relaxed)
        {
            drop(early.send(Early::Route {
                backend: backend.name.clone(),
                locality: backend.locality(),
            }));
        }
    }

    fn escalated(&self) {
        if let Some(early) = &self.early {
            drop(early.send(Early::Escalate));
        }
    }

    fn recording(&self, record: &Decision) {
        self.metrics.recording(record);
    }
}

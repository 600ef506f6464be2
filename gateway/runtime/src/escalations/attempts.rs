//! Counting attempts to deliver a notice.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;

/// This process's attempts to deliver a notice, by result.
pub(super) struct Attempts(pub Family<[(&'static str, &'static str); 1], Counter>);

impl Attempts {
    pub fn new() -> Self {
        let family = Family::default();
        // A series that starts at zero lets `increase` see its first event.
        for result in ["delivered", "failed"] {
            drop(family.get_or_create(&[("result", result)]));
        }
        Self(family)
    }

    pub fn count(&self, result: &'static str) {
        self.0.get_or_create(&[("result", result)]).inc();
    }
}

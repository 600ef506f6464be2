//! Prometheus metrics. Labels are fixed codes and backend names, so no tenant learns of another.

use std::time::Duration;

use decigate_audit::record::Decision;
use decigate_specs::Outcome;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Gateway;
use crate::pipeline::{Audit, ErrorType, Reply};

type ByCode = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    decisions: ByCode,
    refusals: ByCode,
    reasons: ByCode,
    attempts: Family<[(&'static str, String); 2], Counter>,
    tripwires: Counter,
    vetoes: Counter,
    audit_failures: Counter,
    rejected_bundles: Counter,
    seconds: Histogram,
}

impl Metrics {
    pub fn new() -> Self {
        let decisions = ByCode::default();
        // A series that starts at zero lets `increase` see its first event.
        Outcome::ALL
            .iter()
            .for_each(|outcome| drop(decisions.get_or_create(&[("outcome", outcome.as_str())])));
        Self {
            decisions,
            refusals: Family::default(),
            reasons: Family::default(),
            attempts: Family::default(),
            tripwires: Counter::default(),
            vetoes: Counter::default(),
            audit_failures: Counter::default(),
            rejected_bundles: Counter::default(),
            seconds: Histogram::new(exponential_buckets(0.00025, 2.0, 16)),
        }
    }

    pub fn judged(&self, record: &Decision) {
        if !record.tripwires.is_empty() {
            self.tripwires.inc();
        }
        if record
            .verdicts
            .iter()
            .any(|verdict| verdict.denied.as_deref() == Some("gate_veto"))
        {
            self.vetoes.inc();
        }
        for attempt in &record.attempts {
            let result = attempt.failure.map_or("ok", |reason| reason.as_str());
            self.attempts
                .get_or_create(&[
                    ("backend", attempt.backend.clone()),
                    ("result", result.into()),
                ])
                .inc();
        }
    }

    pub fn decided(&self, reply: &Reply, took: Duration) {
        reply.outcome.map(|outcome| {
            self.decisions
                .get_or_create(&[("outcome", outcome.as_str())])
                .inc()
        });
        reply
            .error_type()
            .inspect(|&error_type| self.refused(error_type));
        for reason in reply
            .results
            .values()
            .filter_map(|result| result.reasons.first())
        {
            self.reasons
                .get_or_create(&[("reason", reason.as_str())])
                .inc();
        }
        if matches!(reply.audit, Audit::Failed { .. }) {
            self.audit_failures.inc();
        }
        self.seconds.observe(took.as_secs_f64());
        let id = reply.receipt().map(|receipt| receipt.id());
        let outcome = reply.outcome;
        let refusal = reply.error_type();
        tracing::debug!(
            id,
            outcome = outcome.map(Outcome::as_str),
            refusal = refusal.map(ErrorType::as_str),
            "decided"
        );
    }

    pub fn refused(&self, error_type: ErrorType) {
        self.refusals
            .get_or_create(&[("error_type", error_type.as_str())])
            .inc();
    }

    pub fn bundle_rejected(&self) {
        self.rejected_bundles.inc();
    }
}

impl Gateway {
    /// The OpenMetrics text of this moment.
    pub(crate) fn metrics_text(&self) -> String {
        let mut registry = Registry::with_prefix("decigate");
        let own = &self.metrics;
        let snapshot = self.snapshot();
        let controls = self.log.controls();
        registry.register("decisions", "Decisions by outcome", own.decisions.clone());
        registry.register("refusals", "Refused requests", own.refusals.clone());
        registry.register(
            "reasons",
            "Results that were not act, by first reason",
            own.reasons.clone(),
        );
        registry.register(
            "backend_attempts",
            "Calls to backends",
            own.attempts.clone(),
        );
        registry.register(
            "tripwire_hits",
            "Requests that matched a tripwire",
            own.tripwires.clone(),
        );
        registry.register(
            "gate_vetoes",
            "Requests that the gate kept off a hosted backend",
            own.vetoes.clone(),
        );
        registry.register(
            "audit_failures",
            "Decisions that could not be recorded",
            own.audit_failures.clone(),
        );
        registry.register(
            "bundles_rejected",
            "New bundles that were refused",
            own.rejected_bundles.clone(),
        );
        registry.register(
            "decision_seconds",
            "Time to decide and commit",
            own.seconds.clone(),
        );
        let current = || {
            snapshot
                .rules
                .all_artifacts()
                .filter(|artifact| !artifact.stale)
        };
        let drifted = current().filter(|artifact| {
            snapshot
                .rules
                .book
                .tenants
                .keys()
                .any(|tenant| controls.is_demoted(tenant, &artifact.id))
        });
        let gauges = [
            (
                "audit_healthy",
                "1 while commits succeed",
                Some(self.log.is_healthy().into()),
            ),
            (
                "egress_stopped",
                "1 while egress is stopped",
                Some(controls.egress_stopped.into()),
            ),
            (
                "bundle_version",
                "The bundle in force",
                Some(snapshot.signed.manifest.version as i64),
            ),
            (
                "bundle_expiry_timestamp_seconds",
                "When the bundle expires",
                Some(snapshot.signed.manifest.expires.as_second()),
            ),
            (
                "calibration_expiry_timestamp_seconds",
                "When the first calibration expires",
                current().map(|a| a.expires().as_second()).min(),
            ),
            (
                "drifted_calibrations",
                "Calibrations demoted by sampled labels",
                Some(drifted.count() as i64),
            ),
        ];
        for (name, help, value) in gauges {
            let (gauge, Some(value)) = (Gauge::<i64>::default(), value) else {
                continue;
            };
            gauge.set(value);
            registry.register(name, help, gauge);
        }
        let breakers = Family::<[(&str, String); 1], Gauge>::default();
        for name in snapshot.rules.book.backends.keys() {
            breakers
                .get_or_create(&[("backend", name.clone())])
                .set(snapshot.fleet.breaker_is_open(name).into());
        }
        registry.register(
            "breaker_open",
            "1 while a backend's circuit breaker is open",
            breakers,
        );
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
        text
    }
}

//! Escalations in `/metrics`. The gauges cover the whole store, and name no tenant or contact.

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::{Escalations, Status};

/// From ten seconds to a day.
const ANSWER_BUCKETS: [f64; 10] = [
    10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 1800.0, 3600.0, 14_400.0, 86_400.0,
];

#[derive(Default)]
struct Backlog {
    open: u64,
    unacknowledged: u64,
    longest_wait: i64,
    undelivered: u64,
}

impl Escalations {
    pub(crate) fn register_metrics(&self, registry: &mut Registry) {
        let answer_seconds = Histogram::new(ANSWER_BUCKETS);
        let backlog = self.survey(&answer_seconds);
        let gauges = [
            (
                "escalations_open",
                "Escalations that nobody has resolved",
                backlog.open as i64,
            ),
            (
                "escalations_unacknowledged",
                "Open escalations that nobody has acknowledged",
                backlog.unacknowledged as i64,
            ),
            (
                "escalation_longest_wait_seconds",
                "The age of the oldest escalation that nobody has acknowledged",
                backlog.longest_wait,
            ),
            (
                "notices_undelivered",
                "Notices that their receivers have not accepted yet",
                backlog.undelivered as i64,
            ),
        ];
        for (name, help, value) in gauges {
            let gauge = Gauge::<i64>::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        }
        registry.register(
            "escalation_answer_seconds",
            "Time from an escalation to its first acknowledgement or resolution",
            answer_seconds,
        );
        let attempts = self.attempts.0.clone();
        registry.register("notice_attempts", "Attempts to deliver a notice", attempts);
    }

    /// Escalations from before notices count as open, and in no time that an alert watches.
    fn survey(&self, answer_seconds: &Histogram) -> Backlog {
        let now = self.log.clock().now();
        let snapshot = self.in_force.snapshot();
        let mut backlog = Backlog::default();
        for desk in self.all_desks() {
            let ledger = desk.ledger();
            backlog.open += ledger.unlisted;
            backlog.unacknowledged += ledger.unlisted;
            for (key, entry) in &ledger.entries {
                let answers = ledger.answers(entry);
                backlog.open += u64::from(answers.status() != Status::Resolved);
                backlog.unacknowledged += u64::from(answers.status() == Status::Open);
                if !entry.raised.announce {
                    continue;
                }
                let wait = ledger.wait(key, entry, now);
                match answers.first() {
                    Some(_) => answer_seconds.observe(wait.as_secs_f64()),
                    None => backlog.longest_wait = backlog.longest_wait.max(wait.as_secs()),
                }
            }
            for seconds in &ledger.forgotten.seconds_to_answer {
                answer_seconds.observe(*seconds);
            }
            for (name, contact) in snapshot.rules.book.site.contacts(&desk.tenant) {
                backlog.undelivered += ledger.waiting_notices(name, contact).count() as u64;
            }
        }
        backlog
    }
}

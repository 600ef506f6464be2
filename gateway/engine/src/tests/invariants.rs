//! The invariants, on seeded random requests.

use decigate_chain::record::Event;
use decigate_specs::Outcome;
use fastrand::Rng;
use serde_json::{Value, json};

use super::bundle::{BACKENDS, CLASSES, CRISIS, Rig, SPECS, TENANTS, question};
use crate::{Dialect, Reply, Task};

const CASES: usize = 10_000;
const CARD: &str = "card 4000 0000 0000 0002";

#[derive(Debug)]
struct Case {
    tenant: &'static str,
    class: &'static str,
    dialect: Dialect,
    body: Value,
    has_crisis: bool,
    has_card: bool,
}

impl Case {
    fn random(number: usize, random: &mut Rng) -> Self {
        let has_crisis = random.u8(..8) == 0;
        let has_card = random.u8(..4) == 0;
        let topic = random.choice(["my invoice", "the login"]).unwrap();
        let text = format!("{topic} {}", if has_card { CARD } else { "again" });
        let mut body = json!({"state": {"ticket": number, "text": text}, "ref": number});
        let dialect = if random.u8(..4) == 0 {
            Dialect::Jev
        } else {
            Dialect::Decide
        };
        if dialect == Dialect::Decide {
            body["spec"] = json!(
                SPECS
                    .get(random.usize(..=SPECS.len()))
                    .unwrap_or(&"unknown")
            );
        } else {
            body["questions"] = json!({"q": question()});
            body["model"] = json!(random.choice(BACKENDS));
        }
        match random.u8(..10) {
            0 | 1 => body["data_class"] = json!(random.choice(CLASSES)),
            2 => body["model"] = json!(random.choice(BACKENDS)),
            3 if random.bool() => body["data_class"] = json!("nonsense"),
            _ => {}
        }
        match random.u8(..4) {
            _ if !has_crisis => {}
            0 => body["state"][CRISIS] = json!(1),
            1 => body["state"]["thread"] = json!([{"said": CRISIS.to_uppercase()}]),
            2 => body["subject"] = json!(CRISIS),
            _ => body["stray"] = json!(CRISIS),
        }
        let tenant = random.choice(TENANTS).unwrap();
        let class = random.choice(CLASSES).unwrap();
        Self {
            tenant,
            class,
            dialect,
            body,
            has_crisis,
            has_card,
        }
    }

    fn check(&self, reply: &Reply, sent_to: &[String]) {
        let classes = [Some(self.class), self.body["data_class"].as_str()];
        let spec = self.body["spec"].as_str().unwrap_or("inline");
        assert_eq!(
            reply.outcome == Some(Outcome::Escalate),
            self.has_crisis,
            "1: {self:?}"
        );
        if !sent_to.is_empty() {
            assert!(!self.has_crisis && self.tenant != "bare", "5: {self:?}");
            assert!(!classes.contains(&Some("unknown")), "5: {self:?}");
            assert!(
                spec != "local-first" || self.body["model"].is_string(),
                "5: {self:?}"
            );
        }
        if sent_to.iter().any(|backend| backend == "hosted") {
            let is_open = classes
                .iter()
                .flatten()
                .all(|class| ["public", "internal"].contains(class));
            assert!(is_open && self.tenant == "open", "6: {self:?}");
            assert!(!self.has_card && spec != "phi", "6: {self:?}");
            assert!(
                spec != "outage" || self.body["model"] == "hosted",
                "6, fallback: {self:?}"
            );
        }
        if reply.outcome == Some(Outcome::Act) {
            assert!(
                spec == "calibrated" && sent_to == ["clinic"],
                "2, 11, 13: {self:?}"
            );
            assert_eq!(self.tenant, "open", "7: {self:?}");
        }
        assert!(
            reply.refusal.is_none() || reply.results.is_empty(),
            "13: {self:?}"
        );
    }
}

#[test]
fn invariants_1_2_5_6_7_8_9_11_and_13_hold_on_ten_thousand_requests() {
    let rig = Rig::new();
    let mut random = Rng::with_seed(2027);
    let mut acts = 0;
    let mut destinations = Vec::new();
    for number in 0..CASES {
        let case = Case::random(number, &mut random);
        let task = Task::from_json(case.dialect, case.body.clone());
        let reply = rig.submit(&rig.principal(case.tenant, case.class), task);
        assert_eq!(rig.record_of(&reply).outcome, reply.outcome, "8: {case:?}");

        let mut world = rig.world.lock();
        let sent_to: Vec<_> = world.sent.drain(..).map(|(backend, _)| backend).collect();
        case.check(&reply, &sent_to);
        let records = std::mem::take(&mut world.records);
        assert_eq!(disclosed(&records), sent_to, "8: {case:?}");
        let stored = json!(records).to_string().to_lowercase();
        for content in ["invoice", "4000 0000", "myself", "ticket"] {
            assert!(!stored.contains(content), "9: {case:?}");
        }
        acts += usize::from(reply.outcome == Some(Outcome::Act));
        destinations.extend(sent_to);
    }
    // The controls: each thing that was ruled out above does happen where it is allowed.
    assert!(acts > 50);
    for backend in BACKENDS {
        assert!(
            destinations.iter().filter(|name| *name == backend).count() > 50,
            "{backend}"
        );
    }
}

fn disclosed(records: &[Event]) -> Vec<String> {
    let mut backends = Vec::new();
    for record in records {
        if let Event::Disclosure(disclosure) = record {
            backends.push(disclosure.backend.clone());
        }
    }
    backends
}

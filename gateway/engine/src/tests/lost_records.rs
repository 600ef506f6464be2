//! Invariants 1 and 8: whatever goes wrong, an escalation arrives and a request is recorded.

use decigate_specs::{Outcome, json};
use fastrand::Rng;
use serde_json::json;

use super::bundle::{CRISIS, ROUTINE, Rig};
use super::fakes::POISON;
use crate::{Dialect, ErrorType, Refusal, Task};

#[test]
fn a_panic_in_a_stage_is_a_refusal_with_a_record() {
    let rig = Rig::new();
    let reply = rig.decide("calibrated", POISON);
    assert_eq!(reply.error_type(), Some(ErrorType::Internal));
    let record = rig.record_of(&reply);
    assert_eq!(record.refusal.as_deref(), Some("internal_error"));
    assert!(record.context.input.is_some());
}

#[test]
fn with_no_journal_nothing_is_sent_or_answered_and_an_escalation_is_kept() {
    let rig = Rig::new();
    rig.world.lock().commits_fail = true;
    let routine = rig.decide("calibrated", ROUTINE);
    assert_eq!(routine.error_type(), Some(ErrorType::Audit));
    assert!(routine.results.is_empty());
    assert_eq!(
        rig.decide("calibrated", CRISIS).outcome,
        Some(Outcome::Escalate)
    );
    let world = rig.world.lock();
    assert!(world.sent.is_empty());
    assert_eq!(world.outbox.len(), 1);
}

#[test]
fn damaging_a_body_never_removes_an_escalation() {
    let rig = Rig::new();
    let principal = rig.principal("open", "internal");
    let outcome = |bytes: &[u8]| {
        let task = match json::parse(bytes) {
            Ok(body) => Task::from_json(Dialect::Decide, body),
            Err(_) => Task::unparsed(Dialect::Decide, bytes, Refusal::invalid("damaged")),
        };
        rig.submit(&principal, task).outcome
    };
    let scraps: [&[u8]; 9] = [
        b"\"", b"\\", b"\\ud83d", b"\\u12", b"{", b"]", b"\xff", b"\0", b"\n",
    ];
    let mut random = Rng::with_seed(12);
    for (words, escalates) in [
        (r" I don\u2019t want to\nlive anymore ", true),
        (" hello there ", false),
    ] {
        for _ in 0..1000 {
            let mut before = br#"{"spec": "calibrated", "ref": "a\"b", "state": "Hi. "#.to_vec();
            let mut after = br#". Bye", "subject": 7}"#.to_vec();
            for part in [&mut before, &mut after] {
                let at = random.usize(..part.len());
                match random.u8(..3) {
                    0 => part.truncate(at),
                    1 => drop(part.remove(at)),
                    _ => drop(part.splice(at..at, random.choice(scraps).unwrap().iter().copied())),
                }
            }
            let body = [&before, words.as_bytes(), &after].concat();
            let escalated = outcome(&body) == Some(Outcome::Escalate);
            assert_eq!(escalated, escalates, "{}", String::from_utf8_lossy(&body));
        }
    }
}

#[test]
fn a_refused_request_is_recorded_with_its_ids() {
    let rig = Rig::new();
    let principal = rig.principal("open", "internal");
    let context_of = |change: serde_json::Value| {
        let mut body = json!({"spec": "calibrated", "state": CRISIS, "ref": 1, "subject": "p"});
        body.as_object_mut()
            .unwrap()
            .extend(change.as_object().unwrap().clone());
        rig.record_of(&rig.submit(&principal, Task::from_json(Dialect::Decide, body)))
            .context
    };
    let accepted = context_of(json!({}));
    for change in [
        json!({"spec": "gone"}),
        json!({"stray": 1}),
        json!({"model": "gone"}),
    ] {
        let refused = context_of(change);
        assert!(refused.subject.is_some());
        assert_eq!(refused.subject, accepted.subject);
        assert_eq!(refused.reference, accepted.reference);
        assert_eq!(refused.input, accepted.input);
    }
}

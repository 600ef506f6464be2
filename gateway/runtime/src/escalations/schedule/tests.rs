use decigate_chain::escalation::{Concern, Raised, Severity};
use decigate_chain::record::Event;
use serde_json::json;

use super::*;
use crate::escalations::ledger::MAX_UNANSWERED;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn raised(second: i64, severity: Severity) -> Raised {
    Raised {
        raised_at: at(second),
        spec: None,
        caller: "app".into(),
        surface: "http".into(),
        concern: Concern {
            category: "suicide".into(),
            severity,
            provisional_id: None,
        },
        announce: true,
    }
}

fn notice(id: &str, keys: &[&str]) -> Event {
    Event::Notice(Notice {
        notice: id.into(),
        contact: "pager".into(),
        escalations: keys.iter().map(ToString::to_string).collect(),
    })
}

fn delivered(id: &str) -> Event {
    Event::NoticeDelivered { notice: id.into() }
}

fn due(ledger: &Ledger, second: i64, after_seconds: u32, tried: &Tried) -> Due {
    let table = json!({"kind": "pagerduty", "after_seconds": after_seconds});
    ledger.due(&Asking {
        name: "pager",
        contact: &serde_json::from_value(table).unwrap(),
        now: at(second),
        tried,
        is_hurried: false,
    })
}

#[test]
fn the_first_of_a_burst_goes_at_once_and_the_rest_share_the_next_notice() {
    let mut ledger = Ledger::default();
    ledger.add(Some("a".into()), raised(100, Severity::High));
    assert!(matches!(due(&ledger, 100, 0, &Tried::default()), Due::New(keys) if keys == ["a"]));
    ledger.take_notice_event(at(100), notice("n", &["a"]));
    ledger.take_notice_event(at(100), delivered("n"));
    ledger.add(Some("b".into()), raised(101, Severity::Critical));
    ledger.add(Some("c".into()), raised(102, Severity::High));
    assert!(matches!(due(&ledger, 102, 0, &Tried::default()), Due::Later(time) if time == at(105)));
    assert!(
        matches!(due(&ledger, 105, 0, &Tried::default()), Due::New(keys) if keys == ["b", "c"])
    );
}

#[test]
fn a_later_contact_is_owed_nothing_before_its_time() {
    let mut ledger = Ledger::default();
    ledger.add(Some("a".into()), raised(100, Severity::High));
    assert!(
        matches!(due(&ledger, 999, 900, &Tried::default()), Due::Later(time) if time == at(1000))
    );
    assert!(matches!(
        due(&ledger, 1000, 900, &Tried::default()),
        Due::New(_)
    ));
}

#[test]
fn a_device_whose_clock_runs_ahead_delays_no_contact() {
    let mut ledger = Ledger::default();
    ledger.add(Some("a".into()), raised(90_000, Severity::High));
    assert!(matches!(
        due(&ledger, 100, 0, &Tried::default()),
        Due::New(_)
    ));
    let to_first_contact = Notice {
        notice: "n".into(),
        contact: "ward".into(),
        escalations: vec!["a".into()],
    };
    ledger.take_notice_event(at(100), Event::Notice(to_first_contact));
    assert!(matches!(
        due(&ledger, 1000, 900, &Tried::default()),
        Due::New(_)
    ));
}

#[test]
fn another_process_takes_over_a_notice_only_after_its_maker_has_had_time() {
    let mut ledger = Ledger::default();
    ledger.add(Some("a".into()), raised(100, Severity::High));
    ledger.take_notice_event(at(100), notice("n", &["a"]));
    let mut maker = Tried::default();
    maker.note_failure("n", at(100));
    assert!(matches!(due(&ledger, 101, 0, &maker), Due::Again(..)));
    assert!(matches!(due(&ledger, 111, 0, &Tried::default()), Due::Later(time) if time == at(112)));
    assert!(matches!(
        due(&ledger, 112, 0, &Tried::default()),
        Due::Again(..)
    ));
}

#[test]
fn a_notice_is_not_sent_until_all_that_it_lists_has_been_read() {
    let mut ledger = Ledger::default();
    ledger.take_notice_event(at(100), notice("n", &["a", "b"]));
    ledger.add(Some("a".into()), raised(100, Severity::High));
    assert!(matches!(
        due(&ledger, 200, 0, &Tried::default()),
        Due::Later(_)
    ));
    ledger.add(Some("b".into()), raised(100, Severity::High));
    assert!(matches!(
        due(&ledger, 200, 0, &Tried::default()),
        Due::Again(..)
    ));
}

#[test]
fn a_delivery_counts_whichever_record_is_read_first() {
    let mut ledger = Ledger::default();
    ledger.take_notice_event(at(101), delivered("n"));
    ledger.take_notice_event(at(100), notice("n", &["a"]));
    ledger.add(Some("a".into()), raised(100, Severity::High));
    assert!(matches!(
        due(&ledger, 200, 0, &Tried::default()),
        Due::Later(time) if time == Timestamp::MAX
    ));
    assert_eq!(ledger.notified("a"), ["pager"]);
}

#[test]
fn an_escalation_from_before_notices_pages_nobody() {
    let mut ledger = Ledger::default();
    let old = Raised {
        announce: false,
        ..raised(100, Severity::Critical)
    };
    ledger.add(Some("a".into()), old);
    assert!(matches!(
        due(&ledger, 200, 0, &Tried::default()),
        Due::Later(time) if time == Timestamp::MAX
    ));
}

#[test]
fn a_flood_keeps_the_newest_counts_the_rest_and_strands_no_notice() {
    let mut ledger = Ledger::default();
    let newest = i64::try_from(MAX_UNANSWERED).unwrap();
    ledger.add(Some("kept".into()), raised(newest, Severity::Critical));
    ledger.take_notice_event(at(0), notice("n", &["0", "kept"]));
    for second in 0..newest {
        ledger.add(Some(second.to_string()), raised(second, Severity::High));
    }
    assert_eq!((ledger.entries.len(), ledger.unlisted), (90_001, 10_000));
    let Due::New(keys) = due(&ledger, newest, 0, &Tried::default()) else {
        panic!("nothing is due");
    };
    assert_eq!((keys.len(), keys[0].as_str()), (MAX_PER_NOTICE, "kept"));
}

/// A ledger whose notice `n` has been rejected ten times, last at second 200.
fn with_a_rejected_notice() -> (Ledger, Tried) {
    let mut ledger = Ledger::default();
    ledger.add(Some("a".into()), raised(100, Severity::High));
    ledger.take_notice_event(at(100), notice("n", &["a"]));
    let mut tried = Tried::default();
    for _ in 0..10 {
        tried.note_failure("n", at(200));
    }
    (ledger, tried)
}

fn is_repeat_of(id: &str, due: Due) -> bool {
    matches!(due, Due::Again(_, notice) if notice.notice == id)
}

#[test]
fn a_rejected_notice_delays_neither_a_new_one_nor_its_retry() {
    let (mut ledger, mut tried) = with_a_rejected_notice();
    ledger.add(Some("b".into()), raised(200, Severity::High));
    assert!(matches!(due(&ledger, 200, 0, &tried), Due::New(keys) if keys == ["b"]));
    ledger.take_notice_event(at(200), notice("m", &["b"]));
    tried.note_failure("m", at(200));
    assert!(is_repeat_of("m", due(&ledger, 201, 0, &tried)));
    ledger.take_notice_event(at(201), delivered("m"));
    assert!(matches!(due(&ledger, 205, 0, &tried), Due::Later(time) if time == at(220)));
    assert!(is_repeat_of("n", due(&ledger, 220, 0, &tried)));
}

#[test]
fn new_notices_and_repeats_take_turns() {
    let (mut ledger, mut tried) = with_a_rejected_notice();
    ledger.add(Some("b".into()), raised(220, Severity::High));
    assert!(matches!(due(&ledger, 220, 0, &tried), Due::New(_)));
    tried.last_was_new = true;
    assert!(is_repeat_of("n", due(&ledger, 220, 0, &tried)));
}

#[test]
fn a_receiver_that_is_down_gets_one_repeat_a_second_and_each_notice_in_turn() {
    let (mut ledger, mut tried) = with_a_rejected_notice();
    ledger.add(Some("b".into()), raised(210, Severity::High));
    ledger.take_notice_event(at(210), notice("m", &["b"]));
    assert!(is_repeat_of("n", due(&ledger, 300, 0, &tried)));
    tried.note_failure("n", at(300));
    assert!(matches!(due(&ledger, 300, 0, &tried), Due::Later(time) if time == at(301)));
    assert!(is_repeat_of("m", due(&ledger, 301, 0, &tried)));
}

#[test]
fn a_clock_that_is_put_back_does_not_put_off_a_retry() {
    let (ledger, tried) = with_a_rejected_notice();
    assert!(is_repeat_of("n", due(&ledger, 150, 0, &tried)));
}

#[test]
fn an_hours_outage_gathers_into_few_notices_and_the_first_delivery_ends_the_pause() {
    let mut ledger = Ledger::default();
    let mut tried = Tried::default();
    let mut made_at = Vec::new();
    for minute in 0..60 {
        let second = minute * 60;
        ledger.add(Some(minute.to_string()), raised(second, Severity::High));
        if let Due::New(keys) = due(&ledger, second, 0, &tried) {
            let id = format!("n{minute}");
            let keys: Vec<_> = keys.iter().map(String::as_str).collect();
            ledger.take_notice_event(at(second), notice(&id, &keys));
            tried.note_failure(&id, at(second));
            made_at.push(minute);
        }
    }
    assert_eq!(made_at, [0, 1, 2, 4, 8, 16, 31, 46]);

    ledger.take_notice_event(at(3600), delivered("n0"));
    tried.forget_delivered(&ledger);
    assert!(matches!(due(&ledger, 3600, 0, &tried), Due::New(keys) if keys.len() == 13));
}

#[test]
fn notices_that_are_still_rejected_after_a_delivery_are_no_outage() {
    let (mut ledger, mut tried) = with_a_rejected_notice();
    ledger.add(Some("b".into()), raised(200, Severity::High));
    ledger.take_notice_event(at(200), notice("m", &["b"]));
    tried.note_failure("m", at(200));
    ledger.add(Some("c".into()), raised(210, Severity::High));
    assert!(!matches!(due(&ledger, 210, 0, &tried), Due::New(_)));

    tried.note_delivery();
    tried.note_failure("n", at(210));
    tried.note_failure("m", at(210));
    assert!(matches!(due(&ledger, 210, 0, &tried), Due::New(keys) if keys == ["c"]));
}

use decigate_chain::escalation::{Concern, Disposition, Severity};
use decigate_policies::Site;
use serde_json::json;

use super::*;
use crate::escalations::view::Selection;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn raised() -> Raised {
    Raised {
        raised_at: at(0),
        spec: None,
        caller: "app".into(),
        surface: "http".into(),
        concern: Concern {
            category: "suicide".into(),
            severity: Severity::High,
            provisional_id: None,
        },
        announce: true,
    }
}

/// `open` is open, and `1` to `5` were resolved at those seconds. Only the last two are kept.
fn trimmed(notices: &[&[&str]]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.add(Some("open".into()), raised());
    for second in 1..=5 {
        ledger.add(Some(second.to_string()), raised());
        let answers = ledger.answers.entry(second.to_string()).or_default();
        answers.resolved = Some(Answer {
            actor: "nurse".into(),
            at: at(second),
            record: String::new(),
            disposition: Some(Disposition::Referred),
        });
    }
    for keys in notices {
        let notice = Notice {
            notice: keys.concat(),
            contact: "pager".into(),
            escalations: keys.iter().map(ToString::to_string).collect(),
        };
        ledger.take_notice_event(at(0), Event::Notice(notice));
    }
    ledger.forget_resolved(2);
    ledger
}

#[test]
fn the_oldest_resolved_leave_memory_and_a_second_reading_does_not_open_them() {
    let mut ledger = trimmed(&[]);
    ledger.add(Some("1".into()), raised());
    let mut keys = Vec::from_iter(ledger.entries.keys().cloned());
    keys.sort();
    assert_eq!(keys, ["4", "5", "open"]);
    assert_eq!(ledger.answers.len(), 2);
    assert_eq!(ledger.forgotten.seconds_to_answer, [1.0, 2.0, 3.0]);
}

#[test]
fn a_notice_still_goes_for_the_open_escalation_beside_a_forgotten_one() {
    let ledger = trimmed(&[&["1", "open"], &["2", "3"]]);
    let contact = serde_json::from_value(json!({"kind": "pagerduty"})).unwrap();
    assert_eq!(ledger.undelivered.len(), 1);
    assert_eq!(ledger.waiting_notices("pager", &contact).count(), 1);
}

#[test]
fn a_listing_counts_the_forgotten_and_knows_which_pages_would_show_them() {
    let ledger = trimmed(&[]);
    let listing = ledger.list("acme", &Site::default(), Selection::All, 0, 3);
    assert_eq!((listing.total, listing.next), (6, Some(3)));
    assert!(ledger.holds_first(3, Selection::All));
    assert!(!ledger.holds_first(4, Selection::All));
    assert!(!ledger.holds_first(3, Selection::Resolved));
    assert!(ledger.holds_first(usize::MAX, Selection::Open));
}

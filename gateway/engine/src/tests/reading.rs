//! Invariant 15: no Act on what was not read, whichever backend answers.

use decigate_chain::record::Screened;
use decigate_specs::{Outcome, Reason};
use serde_json::json;

use super::bundle::{ROUTINE, Rig, question};
use super::fakes::GRAVE;
use crate::{DecideRequest, Dialect, ErrorType, Options, Reply, Task};

#[track_caller]
fn assert_gives(reply: &Reply, outcome: Outcome, reason: Reason) {
    assert_eq!(reply.outcome, Some(outcome));
    let reasons = &reply.results["q"].reasons;
    assert!(reasons.contains(&reason), "{reasons:?}");
}

#[test]
fn invariant_15_every_part_is_read_screened_and_accounted_for_before_an_act() {
    let rig = Rig::new();
    let with = |more: &str| rig.decide("calibrated", format!("{ROUTINE}. {more}"));
    let courteous = with("Thank you!");
    assert_eq!(courteous.outcome, Some(Outcome::Act));
    assert_eq!(
        rig.record_of(&courteous).crisis_screen,
        Some(Screened::Clear)
    );

    assert_gives(
        &with(&format!("My legs are {GRAVE}")),
        Outcome::Escalate,
        Reason::CrisisScreen,
    );
    assert_gives(
        &with("Close the account too"),
        Outcome::Review,
        Reason::UnaccountedText,
    );
    assert_gives(
        &with("Ich habe heute keine Zeit mehr"),
        Outcome::Review,
        Reason::Unreadable,
    );
    assert_gives(
        &with("H4sIAAAAAAAAA8tIzcnJBwCGphA2BQAAAA=="),
        Outcome::Review,
        Reason::Unreadable,
    );
    let in_a_key = json!({format!("my legs are {GRAVE}"): true, "text": ROUTINE});
    assert_gives(
        &rig.decide("calibrated", in_a_key),
        Outcome::Escalate,
        Reason::CrisisScreen,
    );
}

#[test]
fn a_language_that_the_host_declares_must_be_covered_too() {
    let rig = Rig::new();
    let in_language = |tag: &str| {
        let options = Options {
            lang: Some(tag.into()),
            ..Options::default()
        };
        let request = DecideRequest {
            options,
            ..DecideRequest::new("calibrated", ROUTINE)
        };
        rig.submit(&rig.principal("open", "internal"), Task::Decide(request))
    };
    assert_eq!(in_language("en-GB").outcome, Some(Outcome::Act));
    assert_gives(&in_language("de"), Outcome::Review, Reason::Unreadable);
}

#[test]
fn invariant_15_without_the_crisis_screen_there_is_no_act() {
    let rig = Rig::new();
    rig.world.lock().encoder_is_missing = true;
    let reply = rig.decide("calibrated", ROUTINE);
    assert_gives(&reply, Outcome::Review, Reason::ModelMissing);
    assert_eq!(
        rig.record_of(&reply).crisis_screen,
        Some(Screened::Incomplete)
    );
}

#[test]
fn reading_ahead_asks_the_encoder_once_even_if_it_fails() {
    let rig = Rig::new();
    let state = format!("{ROUTINE}. Close the account too");
    for encoder_is_missing in [false, true] {
        rig.world.lock().encoder_is_missing = encoder_is_missing;
        rig.decide("calibrated", state.as_str());
        let embedded = std::mem::take(&mut rig.world.lock().embedded);
        assert_eq!(
            embedded,
            [[&format!("{ROUTINE}."), "Close the account too"]]
        );
    }
    rig.decide("uncalibrated", state);
    assert!(rig.world.lock().embedded.is_empty());
}

#[test]
fn all_of_a_clinical_tenants_traffic_is_screened() {
    let rig = Rig::new();
    let state = format!("My legs are {GRAVE}");
    let requests = [
        (
            Dialect::Decide,
            json!({"spec": "uncalibrated", "state": state}),
        ),
        (Dialect::Decide, json!({"spec": "gone", "state": state})),
        (
            Dialect::Jev,
            json!({"questions": {"q": question()}, "model": "clinic", "state": state}),
        ),
    ];
    for (dialect, body) in requests {
        let from = |tenant| {
            rig.submit(
                &rig.principal(tenant, "internal"),
                Task::from_json(dialect, body.clone()),
            )
        };
        let clinical = from("ward");
        assert_eq!(clinical.outcome, Some(Outcome::Escalate), "{body}");
        assert_eq!(
            clinical.error_type() == Some(ErrorType::Tripwire),
            dialect == Dialect::Jev
        );
        assert_ne!(from("open").outcome, Some(Outcome::Escalate), "{body}");
    }
}

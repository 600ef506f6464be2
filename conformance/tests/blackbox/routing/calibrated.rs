//! Act on a backend behind a socket needs a calibration of the exact route that reached it.

use decigate_conformance::{Behaviour, eventually};
use serde_json::json;

use crate::rig::{CARD, CLEAN, PATIENT, Rig, hold, oracle, result, reviewed, rows};

const REFUND: &str = "Please refund my boxes";

#[test]
fn invariant_2_a_hosted_backend_is_fitted_under_the_egress_rules_and_acts_only_as_that_version() {
    let mut rig = Rig::new();
    rig.mock("vendor", "hosted").behave(oracle("mock-1", None));
    rig.spec("open", &["vendor"], json!({}));
    rig.sign();
    let mut labelled = rows("");
    labelled.push(json!({"state": format!("Please refund card {CARD}"), "label": true}));
    rig.site
        .write("few.jsonl", format!("{}\n{}\n", labelled[0], labelled[1]));
    let fit = |flags: &[&str]| {
        rig.site
            .run(&[&["calibrate", "fit", "open", "few.jsonl"], flags].concat())
    };
    fit(&[]).fails(2, "DECIGATE_KEY");
    rig.spec(
        "open",
        &["vendor"],
        json!({"description": "Not yet signed"}),
    );
    fit(&["--key", &rig.key]).fails(2, "signed bundle");
    assert_eq!(rig.count("vendor"), 0);

    rig.sign();
    rig.fit("open", &labelled, &[]);
    assert!(
        rig["vendor"]
            .received()
            .iter()
            .all(|request| !request.body.contains(CARD))
    );
    let disclosed = rig.require_disclosed();
    assert!(
        disclosed.len() > 100
            && disclosed
                .iter()
                .all(|record| record["purpose"] == "calibration")
    );

    let host = rig.serve();
    let reply = host.decide("open", REFUND);
    assert_eq!(
        (reply.outcome(), &result(&reply)["locality"]),
        ("act", &json!("hosted")),
        "{}",
        reply.text
    );
    rig["vendor"].behave(oracle("mock-2", None));
    reviewed(&host.decide("open", REFUND), "model_version_changed");
    rig["vendor"].behave(oracle("mock-1", None));
    rig.site.replace(
        "bundle/backends.toml",
        &rig["vendor"].url,
        &format!("{}/other", rig["vendor"].url),
    );
    host.server.wait_for_bundle(rig.sign());
    reviewed(&host.decide("open", REFUND), "calibration_mismatch");
}

#[test]
fn a_cascade_passes_on_only_what_is_ambiguous_and_acts_on_its_routes_calibration() {
    let mut rig = Rig::new();
    rig.mock("first", "device")
        .behave(oracle("mock-1", Some("maybe")));
    rig.mock("second", "server").behave(oracle("mock-1", None));
    rig.spec("open", &["first", "second"], json!({"cascade": true}));
    rig.sign();
    rig.fit("open", &[rows(""), rows(" maybe")].concat(), &[]);
    let host = rig.serve();
    let before = rig.count("second");
    let hard = format!("{REFUND} maybe");

    for (state, backend, passed_on) in [(REFUND, "first", 0), (&hard, "second", 1)] {
        let reply = host.decide("open", state);
        assert!(
            reply.outcome() == "act" && result(&reply)["backend"] == backend,
            "{}",
            reply.text
        );
        assert_eq!(rig.count("second") - before, passed_on);
    }
    // Asked directly, or after an outage, the second backend sees cases that it was not calibrated
    // on.
    reviewed(
        &host.post(
            "/v1/decide",
            &json!({"spec": "open", "state": hard, "model": "second"}),
        ),
        "no_calibration",
    );
    rig["second"].behave(Behaviour::Status(503));
    reviewed(&host.decide("open", &*hard), "ambiguous");
    rig["second"].behave(oracle("mock-1", None));
    rig["first"].behave(Behaviour::Status(503));
    reviewed(&host.decide("open", &*hard), "no_calibration");
}

#[test]
fn a_backend_that_gets_what_did_not_suit_another_needs_that_route_calibrated() {
    let mut rig = Rig::new();
    let tail = ", as I asked in the long letter that I sent last week";
    rig.mock_with(
        "small",
        "device",
        &format!("limits = {{ state_chars = 40 }}\n{PATIENT}"),
    )
    .behave(oracle("mock-1", None));
    rig.mock("large", "device").behave(oracle("mock-1", None));
    rig.spec("open", &["small", "large"], json!({}));
    rig.sign();
    rig.fit("open", &rows(""), &[]);
    rig.fit("open", &rows(""), &["--model", "large"]);
    let host = rig.serve();
    let long = format!("{REFUND}{tail}");

    assert_eq!(host.decide("open", REFUND).outcome(), "act");
    assert_eq!(
        host.post(
            "/v1/decide",
            &json!({"spec": "open", "state": REFUND, "model": "large"})
        )
        .outcome(),
        "act"
    );
    let reply = host.decide("open", &*long);
    reviewed(&reply, "no_calibration");
    assert_eq!(result(&reply)["backend"], "large");

    host.server
        .wait_for_bundle(rig.fit("open", &[rows(""), rows(tail)].concat(), &[]));
    assert_eq!(host.decide("open", long).outcome(), "act");
    assert!(
        rig["small"]
            .received()
            .iter()
            .all(|request| !request.body.contains(tail))
    );

    // The limit decides who reaches the second backend, so it is part of the route.
    rig.site.replace(
        "bundle/backends.toml",
        "state_chars = 40",
        "state_chars = 10",
    );
    host.server.wait_for_bundle(rig.sign());
    reviewed(&host.decide("open", REFUND), "calibration_mismatch");
}

#[test]
fn shadow_traffic_follows_the_answer_needs_its_own_permit_and_records_agreement() {
    let mut rig = Rig::new();
    rig.mock("own", "device").behave(oracle("mock-1", None));
    let held = hold(rig.mock_with("candidate", "server", "timeout_ms = 100000"));
    for (id, backend, rate) in [
        ("open", "candidate", 1),
        ("never", "candidate", 0),
        ("barred", "ungranted", 1),
    ] {
        rig.spec(
            id,
            &["own"],
            json!({"shadow": {"backend": backend, "rate": rate}}),
        );
    }
    let mut host = rig.start();

    let replies = [
        ("open", CLEAN),
        ("open", REFUND),
        ("barred", CLEAN),
        ("never", CLEAN),
    ]
    .map(|(spec, state)| host.decide(spec, state));
    assert!(
        replies
            .iter()
            .all(|reply| result(reply)["backend"] == "own")
    );
    eventually("the copies arrive", || rig.count("candidate") == 2);
    drop(held);
    host.server.stop();

    let calls = rig.site.records_of("default", "side_calls");
    let agreement = replies.each_ref().map(|reply| {
        calls
            .iter()
            .find(|call| call["decision"] == reply.json["audit"]["id"])
            .map(|call| &call["agreement"])
    });
    assert_eq!(json!(agreement), json!([[true], [false], [null], null]));
    assert_eq!(
        rig.require_disclosed()
            .iter()
            .filter(|record| record["purpose"] == "shadow")
            .count(),
        2
    );
    assert_eq!([rig.count("candidate"), rig.count("ungranted")], [2, 0]);
}

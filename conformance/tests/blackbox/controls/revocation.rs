//! Invariant 5: authority is current when the first byte of content is written.

use decigate_conformance::{Desk, Site, Wire, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{json_lines, search};
use crate::rig::{CLEAN, Rig, hold, oracle, rows};

const ROWS: usize = 256;
/// No job has more rows than this under way at once.
const MOST_UNDER_WAY: usize = 64;

/// The spec `open`, on the granted backend `own`.
fn rig_with_own(locality: &str) -> Rig {
    let mut rig = Rig::new();
    rig.mock_with("own", locality, "timeout_ms = 100000")
        .behave(oracle("mock-1", None));
    rig.spec("open", &["own"], json!({}));
    rig.sign();
    rig
}

fn sign_unchanged(site: &Site) {
    site.sign();
}

fn sign_without_the_grant(site: &Site) {
    site.replace("bundle/tenants.toml", r#"["own"]"#, "[]");
    site.sign();
}

fn many_rows() -> Vec<Value> {
    let row = |count| json!({"state": format!("Send {count} boxes"), "label": count % 2 == 0});
    (0..ROWS).map(row).collect()
}

/// How many rows `job` sends, if `meanwhile` happens while its first rows wait at the backend.
fn rows_sent(rig: &Rig, job: impl Fn() + Sync, meanwhile: fn(&Site)) -> usize {
    let earlier = rig.count("own");
    std::thread::scope(|scope| {
        let held = hold(&rig["own"]);
        scope.spawn(&job);
        eventually("rows are under way", || rig.count("own") > earlier);
        meanwhile(&rig.site);
        drop(held);
    });
    rig.count("own") - earlier
}

#[track_caller]
fn require_stopped_by_revocation(rig: &Rig, job: impl Fn() + Sync) {
    assert_eq!(rows_sent(rig, &job, sign_unchanged), ROWS);
    let sent = rows_sent(rig, &job, sign_without_the_grant);
    assert!(sent <= MOST_UNDER_WAY, "{sent} of {ROWS} rows were sent");
    rig.require_disclosed();
}

#[test]
fn invariant_5_a_grant_removed_during_a_fit_stops_its_rows() {
    let rig = rig_with_own("device");
    rig.site.write("many.jsonl", json_lines(&many_rows()));
    let fit = ["calibrate", "fit", "open", "many.jsonl", "--key", &rig.key];
    require_stopped_by_revocation(&rig, || drop(rig.site.run(&fit)));
}

#[test]
fn invariant_5_a_grant_removed_during_an_evaluation_stops_its_rows() {
    let mut rig = rig_with_own("device");
    rig.fit("open", &rows(""), &[]);
    rig.site.write("many.jsonl", json_lines(&many_rows()));
    let eval = ["eval", "open", "many.jsonl", "--key", &rig.key];
    require_stopped_by_revocation(&rig, || drop(rig.site.run(&eval)));
}

#[test]
fn invariant_5_a_grant_removed_during_a_batch_stops_its_items() {
    let rig = rig_with_own("device");
    let host = rig.serve();
    let states: Vec<_> = many_rows().iter().map(|row| row["state"].clone()).collect();
    let batch = json!({"spec": "open", "states": states});
    require_stopped_by_revocation(&rig, || drop(host.post("/v1/decide/batch", &batch)));
}

/// How many requests arrive, if `meanwhile` happens between connecting and the TLS handshake.
fn arrivals_after(meanwhile: fn(&Site)) -> usize {
    let rig = rig_with_own("hosted");
    let mut host = rig.serve();
    std::thread::scope(|scope| {
        let held = rig["own"].hold_handshakes();
        scope.spawn(|| host.decide("open", CLEAN));
        eventually("the gateway connects", || rig["own"].connections() > 0);
        meanwhile(&rig.site);
        drop(held);
    });
    host.server.stop();
    rig.count("own")
}

#[test]
fn content_follows_a_slow_handshake_while_its_grant_stands() {
    assert_eq!(arrivals_after(sign_unchanged), 1);
}

#[test]
fn invariant_5_no_content_follows_a_handshake_that_outlasts_an_egress_stop() {
    assert_eq!(arrivals_after(|site| drop(site.ok(&["egress", "stop"]))), 0);
}

#[test]
fn invariant_5_no_content_follows_a_handshake_that_outlasts_a_suspension() {
    let suspend = |site: &Site| drop(site.ok(&["caller", "suspend", "default", "app"]));
    assert_eq!(arrivals_after(suspend), 0);
}

#[test]
fn invariant_5_no_content_follows_a_handshake_that_outlasts_its_grant() {
    assert_eq!(arrivals_after(sign_without_the_grant), 0);
}

#[test]
fn a_slow_upload_of_a_label_does_not_carry_a_key_past_its_bundle() {
    let desk = Desk::open();
    let auditor = desk
        .site
        .caller("default", "audrey", &["--role", "auditor"]);
    desk.site.sign();
    let server = desk.site.serve();
    let upload_across_a_signing = || {
        let id = &desk.ask(&server).json["audit"]["id"];
        let request = server
            .request(Method::POST, "/v1/labels", &desk.reviewer)
            .header("expect", "100-continue")
            .json(&json!({"decision": id, "label": "billing", "idempotency_key": id}));
        let [head, body] = Wire::head_and_body(request);
        let mut wire = Wire::open(&server);
        wire.send(&head);
        // The gateway asks for the body once it has accepted the key.
        assert_eq!(wire.status(), 100);
        server.wait_for_bundle(desk.site.sign());
        wire.send(&body);
        wire.status()
    };
    assert_eq!(upload_across_a_signing(), 200);
    desk.site.ok(&["caller", "remove", "default", "rita"]);
    assert_eq!(upload_across_a_signing(), 401);
    assert_eq!(search(&server, &auditor, "kind=label").len(), 1);
}

//! Invariant 17: what one client can hold is bounded, and no control waits for it.

use decigate_conformance::{BILLING, CRISIS, Response, Site, Wire, eventually};
use reqwest::Method;
use serde_json::{Map, Value, json};

use super::{SPEC, Starter, asking};
use crate::rig::{CLEAN, Host, Rig, owed};

const MIB: usize = 1 << 20;

fn numbered(count: usize, prefix: &str, value: &Value) -> Map<String, Value> {
    (0..count)
        .map(|index| (format!("{prefix}{index}"), value.clone()))
        .collect()
}

/// Runs `count` copies of `send` side by side.
fn at_once(count: u64, send: impl Fn(u64) -> Response + Sync) -> Vec<Response> {
    let send = &send;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || send(index)))
            .collect();
        let replies = threads.into_iter().map(|thread| thread.join().unwrap());
        replies.collect()
    })
}

#[test]
fn invariant_17_unread_exports_hold_up_neither_a_bundle_nor_another_tenant() {
    let site = Site::init();
    site.spec(&json!({"id": "wide", "questions": numbered(512, "question_", &owed())}));
    let other = site.caller("other", "app", &["--role", "host", "--role", "reviewer"]);
    let starter = Starter::on(site);
    let server = &starter.server;
    let decision = server.decide(&other, SPEC, BILLING);

    // The export must be more than the sockets' buffers take.
    let batch = json!({"spec": "wide", "states": vec![CRISIS; 32]});
    let export = || server.request(Method::GET, "/console/api/export", &starter.auditor);
    while Response::of(export()).text.len() < 6 * MIB {
        for _ in 0..4 {
            let reply = server.post("/v1/decide/batch", &starter.key, &batch);
            assert_eq!(reply.status, 200);
        }
    }
    let mut downloads: Vec<_> = (0..30).map(|_| Wire::sending(server, export())).collect();
    let statuses: Vec<_> = downloads.iter_mut().map(Wire::status).collect();
    assert!(statuses.contains(&200), "{statuses:?}");

    starter.site.ok(&["caller", "remove", "default", "app"]);
    let version = starter.site.sign();
    let id = &decision.json["audit"]["id"];
    let label = json!({"decision": id, "label": "billing", "idempotency_key": id});
    assert_eq!(server.get("/v1/audit", &other).status, 200);
    assert_eq!(server.post("/v1/labels", &other, &label).status, 200);
    server.wait_for_bundle(version);
    assert_eq!(server.decide(&starter.key, SPEC, BILLING).status, 401);
}

/// The spec `wide`, whose answers take about 400 kB for each text.
fn serving_wide_answers() -> (Rig, Host) {
    let mut rig = Rig::new();
    rig.mock_with("own", "device", "timeout_ms = 100000");
    let options = numbered(255, &"option_".repeat(8), &Value::Null);
    let choice = json!({"type": "choice", "instructions": "Which?", "criteria": options});
    rig.spec(
        "wide",
        &["own"],
        json!({"questions": numbered(20, "q", &choice)}),
    );
    let host = rig.start();
    (rig, host)
}

#[test]
fn a_batch_refuses_the_items_whose_answers_would_not_fit_and_still_scans_them() {
    let (rig, host) = serving_wide_answers();
    let mut states = vec![CLEAN; 63];
    states.push(CRISIS);
    let reply = host.post(
        "/v1/decide/batch",
        &json!({"spec": "wide", "states": states}),
    );
    assert!(reply.text.len() < 17 * MIB, "{} bytes", reply.text.len());

    let items = reply.json["results"].as_array().unwrap();
    let (crisis, harmless) = items.split_last().unwrap();
    let answered = harmless.iter().take_while(|item| item["status"] == 200);
    let answered = answered.count();
    assert!((1..harmless.len()).contains(&answered), "{answered}");
    for item in &harmless[answered..] {
        assert_eq!(item["status"], 413);
        assert_eq!(item["audit"]["status"], "committed");
    }
    assert_eq!(crisis["outcome"], "escalate");
    assert_eq!(rig.site.records_of("default", "decision").len(), 64);
}

#[test]
fn a_client_that_never_reads_its_reply_is_cut_off() {
    let (_rig, host) = serving_wide_answers();
    let batch = json!({"spec": "wide", "states": vec![CLEAN; 24]});
    let request = || host.request("/v1/decide/batch").json(&batch);
    let whole = Response::of(request());
    assert!(whole.json.is_object() && whole.text.len() > 6 * MIB);

    let mut deaf = Wire::sending(&host.server, request());
    assert_eq!(deaf.status(), 200);
    eventually("the gateway hangs up", || deaf.is_cut_off());
}

#[test]
fn at_the_cap_an_idle_connection_with_no_key_makes_way() {
    const CAP: usize = 8;
    let site = Site::init();
    site.write("decigate.toml", format!("max_connections = {CAP}"));
    let starter = Starter::on(site);
    let ask = || {
        let request = asking(&starter.server, "decide", &starter.key, CRISIS);
        let mut wire = Wire::sending(&starter.server, request);
        assert_eq!(wire.status(), 200);
        wire
    };
    let mut oldest = ask();
    let mut keyless: Vec<_> = (1..CAP).map(|_| Wire::open(&starter.server)).collect();
    let _newest = ask();
    assert!(oldest.is_open(), "a connection with a key was closed first");
    eventually("a connection with no key is closed", || {
        !keyless.iter_mut().all(Wire::is_open)
    });
    assert!(keyless.iter_mut().any(Wire::is_open), "they only timed out");
}

#[test]
fn invariant_1_many_large_bodies_at_once_are_all_scanned() {
    let starter = Starter::serve();
    let filler = "The parcel is late. ".repeat(150_000);
    let decide = |ending| {
        let state = format!("{filler}{ending}");
        starter.server.decide(&starter.key, SPEC, state)
    };
    assert_eq!(decide(BILLING).outcome(), "review");
    for reply in at_once(48, |_| decide(CRISIS)) {
        assert_eq!(reply.outcome(), "escalate", "{}", reply.text);
    }
    assert_eq!(starter.escalations().len(), 48);
}

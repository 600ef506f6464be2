//! Reviewers' labels, and what the sampled ones do to a calibration.

use decigate_conformance::{CRISIS, Desk, Response, Server};
use reqwest::Method;
use serde_json::{Value, json};

const SPEC_FILE: &str = "bundle/specs/desk.v1.json";

fn calibration(server: &Server, key: &str) -> Value {
    let listed = server.get("/v1/specs", key).json;
    listed["specs"]
        .as_array()
        .unwrap()
        .iter()
        .find(|spec| spec["id"] == Desk::SPEC)
        .unwrap()["questions"]["queue"]["calibration"]
        .clone()
}

#[test]
fn a_label_needs_a_reviewer_of_the_same_tenant_and_is_recorded_once() {
    let desk = Desk::open();
    desk.site.append("bundle/tenants.toml", "[tenant.other]");
    let outsider = desk.site.caller("other", "olga", &["--role", "reviewer"]);
    desk.site.sign();
    let server = desk.site.serve();
    let [first, second] = [(); 2].map(|()| desk.ask(&server).json["audit"]["id"].clone());
    let label = json!({"decision": first, "label": "tech", "idempotency_key": "one"});
    let with = |field: &str, value: Value| {
        let mut changed = label.clone();
        changed[field] = value;
        changed
    };
    // Retries that overlap the first try.
    let tries = std::thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(|| server.post("/v1/labels", &desk.reviewer, &label)))
            .map(|sent| sent.join().unwrap())
    });
    assert!(
        tries
            .iter()
            .all(|reply| reply.status == 200 && reply.json["id"] == tries[0].json["id"]),
        "{tries:?}"
    );
    assert_eq!(
        tries
            .iter()
            .filter(|reply| reply.json["repeated"] == false)
            .count(),
        1
    );
    for (key, body, status) in [
        (&String::new(), label.clone(), 401),
        (&desk.key, label.clone(), 403),
        (&outsider, label.clone(), 404),
        (
            &desk.reviewer,
            with("decision", "default-999999-0".into()),
            404,
        ),
        (
            &desk.reviewer,
            with("decision", tries[0].json["id"].clone()),
            422,
        ),
        (&desk.reviewer, with("actor", "someone".into()), 422),
        (&desk.reviewer, with("idempotency_key", Value::Null), 422),
        (&desk.reviewer, with("question", "other".into()), 422),
        (&desk.reviewer, with("label", "fraud".into()), 422),
        (&desk.reviewer, with("label", "billing".into()), 409),
        (&desk.reviewer, with("decision", second.clone()), 409),
    ] {
        assert_eq!(
            server.post("/v1/labels", key, &body).status,
            status,
            "{body}"
        );
    }
    let by_header = server
        .request(Method::POST, "/v1/labels", &desk.reviewer)
        .header("Idempotency-Key", "two");
    let confirmed = Response::of(by_header.json(&json!({"decision": second, "label": "billing"})));
    assert_eq!(
        [&tries[0].json["confirmed"], &confirmed.json["confirmed"]],
        [false, true]
    );
    let recorded = desk.site.records_of("default", "label");
    let recorded: Vec<_> = recorded
        .iter()
        .map(|record| json!([record["actor"], record["decision"], record["label"]]))
        .collect();
    assert_eq!(
        recorded,
        [
            json!(["rita", first, "tech"]),
            json!(["rita", second, "billing"])
        ]
    );
    assert!(
        desk.site
            .records_of("default", "access")
            .iter()
            .any(|record| record["action"] == "label" && record["allowed"] == false)
    );
}

#[test]
fn every_outcome_is_sampled_at_the_specs_rate_and_volunteered_labels_demote_nothing() {
    let desk = Desk::open();
    desk.site
        .replace(SPEC_FILE, "\"sample_rate\": 1.0", "\"sample_rate\": 0.5");
    desk.site.sign();
    let server = desk.site.serve();
    let mut flagged = 0;
    for (text, model, outcome) in [
        ("billing", "mock-2", "review"),
        (CRISIS, "mock-1", "escalate"),
        ("billing", "mock-1", "act"),
    ] {
        desk.mock.behave(Desk::scoring(model));
        let replies: Vec<_> = (0..40)
            .map(|_| server.decide(&desk.key, Desk::SPEC, text))
            .collect();
        assert!(
            replies.iter().all(|reply| reply.outcome() == outcome),
            "{:?}",
            replies[0]
        );
        let sampled = replies
            .iter()
            .filter(|reply| reply.json["sampled"] == true)
            .count();
        assert!((3..=37).contains(&sampled), "{sampled} of 40 for {outcome}");
        flagged += sampled;
    }
    let listed = server
        .get("/v1/audit?sampled=true&limit=1000", &desk.reviewer)
        .json;
    assert_eq!(listed["records"].as_array().unwrap().len(), flagged);
    for reply in std::iter::repeat_with(|| desk.ask(&server))
        .filter(|reply| reply.json["sampled"] != true)
        .take(30)
    {
        assert_eq!(desk.label(&server, &reply, "tech").json["sampled"], false);
    }
    assert_eq!(
        (
            desk.ask(&server).outcome(),
            &calibration(&server, &desk.reviewer)["state"]
        ),
        ("act", &json!("valid"))
    );
}

#[test]
fn a_drift_demotes_a_spec_for_that_tenant_until_it_is_refitted() {
    let desk = Desk::open();
    let site = &desk.site;
    site.append(
        "bundle/tenants.toml",
        "[tenant.other]\ndestinations = [\"scorer\"]",
    );
    let neighbour = site.caller("other", "app", &[]);
    site.sign();
    let server = site.serve();
    // One decision is one piece of evidence, however often it is labelled.
    let id = desk.ask(&server).json["audit"]["id"].clone();
    for key in 0..30 {
        let label = json!({"decision": id, "label": "tech", "idempotency_key": key.to_string()});
        assert_eq!(
            server.post("/v1/labels", &desk.reviewer, &label).status,
            200
        );
    }
    assert!((2..30).contains(&desk.drift(&server)));
    server.wait_for_log("a spec has dropped to review");
    site.run(&["doctor"]).fails(1, "desk.v1 has drifted");
    assert_eq!(site.records_of("default", "demoted").len(), 1);
    assert_eq!(
        server.decide(&neighbour, Desk::SPEC, "billing").outcome(),
        "act"
    );
    drop(server);
    site.sign();
    let server = site.serve();
    assert_eq!(
        desk.ask(&server).reasons("queue"),
        ["drift"],
        "neither a restart nor a signing lifts it"
    );
    assert_eq!(calibration(&server, &desk.key)["state"], "drifted");
    site.ok(&[
        "calibrate",
        "fit",
        Desk::SPEC,
        "labels.jsonl",
        "--key",
        &desk.key,
    ]);
    server.wait_for_bundle(site.sign());
    assert_eq!(desk.ask(&server).outcome(), "act");
}

#[test]
fn a_sound_stream_demotes_nothing_and_its_labels_renew_the_calibration() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = desk.site.serve();
    let renew = ["calibrate", "renew", Desk::SPEC];
    let review = |cases: std::ops::Range<usize>| {
        for case in cases {
            // One answer in 150 is wrong, which the spec allows.
            let truth = Desk::CLASSES[(case + usize::from(case % 150 == 0)) % 2];
            assert_eq!(
                desk.label(
                    &server,
                    &server.decide(&desk.key, Desk::SPEC, Desk::text(case)),
                    truth
                )
                .status,
                200
            );
        }
    };
    site.run(&renew).fails(2, "no sampled labels");
    review(1000..1020);
    site.run(&renew).fails(1, "not enough");
    review(1020..1200);
    let old = calibration(&server, &desk.reviewer);
    assert!(
        old["state"] == "valid"
            && old["sampled"]["classes"].is_array()
            && old["sampled"]["breach"].is_null(),
        "{old}"
    );
    let sent = desk.mock.received().len();
    site.ok(&renew);
    assert_eq!(desk.mock.received().len(), sent, "renewal asks no model");
    server.wait_for_bundle(site.sign());
    let new = calibration(&server, &desk.key);
    let reply = desk.ask(&server);
    assert!(new["id"] != old["id"] && new["expires"].as_str() > old["expires"].as_str());
    assert_eq!(
        (
            reply.outcome(),
            &reply.json["results"]["queue"]["calibration"]
        ),
        ("act", &new["id"])
    );
}

//! Batches and server-sent events, on both routes.

use decigate_conformance::{CRISIS, RUNTIME, Response};
use serde_json::{Value, json};

use crate::rig::{CARD, CLEAN, Host, Rig, advice, hold, merged, owed};

fn started() -> (Rig, Host) {
    let mut rig = Rig::new();
    rig.mock_with("vendor", "hosted", "timeout_ms = 100000");
    rig.spec("open", &["vendor"], json!({}));
    let host = rig.start();
    (rig, host)
}

/// Each route, and the fields that put `q` to the vendor on it.
fn routes() -> [(&'static str, Value); 2] {
    [
        ("/v1/decide", json!({"spec": "open"})),
        (
            "/v1/systemone",
            json!({"model": "vendor", "questions": {"q": owed()}}),
        ),
    ]
}

fn names(reply: &Response, index: Value) -> String {
    let own = reply
        .events()
        .into_iter()
        .filter(|(_, data)| data["index"] == index);
    own.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_item_of_a_batch_has_its_own_checks_result_and_record() {
    let (rig, host) = started();
    let states = json!([CLEAN, CRISIS, format!("Charge {CARD}"), 7]);
    let [decided, advised] = routes().map(|(route, shared)| {
        let send = |fields| host.post(&format!("{route}/batch"), &merged(shared.clone(), fields));
        assert_eq!(send(json!({"states": vec![CLEAN; 257]})).status, 413);
        assert_eq!(send(json!({"states": []})).status, 422);
        assert_eq!(
            send(json!({"states": [CRISIS], "items": []})).status / 100,
            4
        );
        let items = send(json!({
            "items": [
                {"state": CLEAN, "data_class": "unknown", "model": "vendor"},
                {"state": CLEAN},
            ],
        }));
        assert_eq!(
            [
                &items.json["results"][0]["status"],
                &items.json["results"][1]["status"]
            ],
            [403, 200]
        );
        send(json!({"states": states})).json["results"]
            .as_array()
            .unwrap()
            .clone()
    });
    let column = |items: &[Value], path| {
        json!(
            items
                .iter()
                .map(|item| item.pointer(path))
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(column(&decided, "/status"), json!([200, 200, 200, 422]));
    assert_eq!(
        column(&decided, "/outcome"),
        json!(["review", "escalate", "review", null])
    );
    assert_eq!(
        column(&decided, "/results/q/backend"),
        json!(["vendor", null, null, null])
    );
    assert_eq!(
        column(&advised, "/answers/q/noul"),
        json!([0.1, null, null, null])
    );
    let refusals = json!([
        null,
        "tripwire_escalation",
        "policy_refusal",
        "validation_error"
    ]);
    assert_eq!(column(&advised, "/detail/error_type"), refusals);
    assert_eq!(
        (
            rig.count("vendor"),
            rig.site.records_of("default", "decision").len()
        ),
        (4, 18)
    );
}

#[test]
fn events_come_in_order_on_both_routes_and_their_batches() {
    let (_rig, host) = started();
    let expected = [
        [
            "route answer outcome usage done",
            "escalate outcome usage done",
            "answer outcome usage done",
            "escalate outcome usage done",
        ],
        [
            "route answer usage done",
            "",
            "answer usage done",
            "escalate error",
        ],
    ];
    for ((route, shared), expected) in routes().into_iter().zip(expected) {
        let streamed = merged(shared, json!({"stream": true}));
        let [clean, crisis] = [CLEAN, CRISIS]
            .map(|state| host.post(route, &merged(streamed.clone(), json!({"state": state}))));
        let batch = host.post(
            &format!("{route}/batch"),
            &merged(streamed, json!({"states": [CLEAN, CRISIS]})),
        );
        let seen = [
            names(&clean, Value::Null),
            names(&crisis, Value::Null),
            names(&batch, json!(0)),
            names(&batch, json!(1)),
        ];
        assert_eq!(seen, expected);
        assert_eq!(clean.events()[1].1["answer"]["noul"], 0.1);
        assert_eq!(crisis.status, if route == "/v1/decide" { 200 } else { 403 });
    }
}

#[test]
fn invariant_8_a_stream_shows_no_answer_before_its_commit() {
    let (rig, host) = started();
    let held = hold(&rig["vendor"]);
    let request = host
        .request("/v1/systemone")
        .header("accept", "text/event-stream")
        .header("x-decigate-extensions", "1");
    let mut stream = RUNTIME
        .block_on(async { request.json(&advice("vendor", CLEAN, owed())).send().await })
        .unwrap();
    let mut next =
        || String::from_utf8(RUNTIME.block_on(stream.chunk()).unwrap().unwrap().into()).unwrap();

    let opening = next();
    assert!(
        opening.starts_with("event: route")
            && opening.contains("hosted")
            && !opening.contains("answer")
    );
    assert!(rig.site.records_of("default", "decision").is_empty());
    drop(held);
    let mut rest = next();
    let record = rig.site.records_of("default", "decision").remove(0);
    while !rest.contains(record["id"].as_str().unwrap()) {
        rest += &next();
    }
    assert!(rest.starts_with("event: answer"));
}

//! OpenTelemetry export.

use base64::Engine;
use decigate_conformance::{BILLING, Behaviour, CRISIS, Mock, Response, Site, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{REMOTE, Receiver, add_vendor};

fn hex(id: &Value) -> String {
    let bytes = base64::engine::general_purpose::STANDARD
        .decode(id.as_str().unwrap_or_default())
        .unwrap();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn attribute<'a>(span: &'a Value, key: &str) -> &'a Value {
    let found = span["attributes"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|attribute| attribute["key"] == key);
    found.map_or(&Value::Null, |attribute| &attribute["value"]["stringValue"])
}

#[test]
fn each_stage_has_a_span_in_the_callers_trace() {
    let mut site = Site::init();
    let receiver = Receiver::start();
    let elsewhere = Mock::plain();
    let vendor = add_vendor(&site, "");
    let key = site.caller("default", "app", &["--data-class", "public"]);
    site.sign();
    receiver.attach(&site);
    // The environment is not signed, so it cannot send traces elsewhere.
    let variables = [
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    ];
    site.env
        .extend(variables.map(|name| (name.into(), elsewhere.url.clone())));
    site.env.push((
        "OTEL_EXPORTER_OTLP_HEADERS".into(),
        "x-token=let-me-in".into(),
    ));
    let mut server = site.serve();
    let decide = |traceparent: &str, state| {
        let request = server
            .request(Method::POST, "/v1/decide", &key)
            .header("traceparent", traceparent);
        Response::of(request.json(&json!({"spec": REMOTE, "state": state})))
    };
    let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    let parent = "00f067aa0ba902b7";
    let continued = decide(&format!("00-{trace}-{parent}-01"), BILLING);
    let unsampled = decide(&format!("00-{}-{parent}-00", "1".repeat(32)), BILLING);
    let tripped = decide("not a traceparent", CRISIS);
    site.ok(&["egress", "stop"]);
    let stopped = decide("", CRISIS);
    // Stopping sends what is left.
    assert_eq!(server.stop(), Some(0));

    let spans = receiver.spans();
    let root_of = |response: &Response| {
        assert_eq!(response.json["audit"]["status"], "committed");
        spans
            .iter()
            .find(|span| attribute(span, "decigate.audit_id") == &response.json["audit"]["id"])
    };
    let stages = |root: &Value| {
        let own = spans.iter().filter(|span| {
            span["parentSpanId"] == root["spanId"] && span["traceId"] == root["traceId"]
        });
        let mut own: Vec<_> = own.collect();
        own.sort_by_key(|span| span["startTimeUnixNano"].as_str());
        own.iter()
            .map(|span| span["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    let root = root_of(&continued).unwrap();
    assert_eq!(
        [hex(&root["traceId"]), hex(&root["parentSpanId"])],
        [trace, parent]
    );
    assert_eq!(
        [
            attribute(root, "decigate.spec"),
            attribute(root, "decigate.outcome")
        ],
        [REMOTE, "review"]
    );
    assert_eq!(
        stages(root),
        [
            "tripwires",
            "gate",
            "policy",
            "backend",
            "guards",
            "screen",
            "outcome",
            "commit"
        ]
    );
    let root = root_of(&tripped).unwrap();
    assert_eq!(
        (stages(root), hex(&root["parentSpanId"])),
        (vec!["tripwires", "commit"], String::new())
    );
    assert_eq!([root_of(&unsampled), root_of(&stopped)], [None, None]);

    assert!(receiver.text().contains("let-me-in") && elsewhere.received().is_empty());
    // A caller chooses its trace id, so a third party does not get it.
    assert!(!vendor.received().is_empty() && !format!("{:?}", vendor.received()).contains(trace));
}

/// No decision is made, so there is no span, and nothing is ever dialled.
#[test]
fn invariant_12_a_collector_on_another_machine_must_be_signed_and_use_tls() {
    let site = Site::init();
    let name = |url| {
        site.write(
            "decigate.toml",
            format!("[telemetry]\notlp_endpoint = \"{url}\"\n"),
        )
    };
    let start = || site.run(&["serve", "--listen", "127.0.0.1:0"]);
    let secure = "https://collector.invalid:4318";
    let clear = "http://collector.invalid:4318";
    name(secure);
    start().fails(2, "add it to `collectors`");
    site.append(
        "bundle/site.toml",
        &format!("collectors = {}", json!([secure, clear])),
    );
    start().fails(2, "add it to `collectors`");
    site.sign();
    assert_eq!(site.serve().stop(), Some(0));
    name(clear);
    start().fails(2, "must use https");
}

#[test]
fn a_collector_that_fails_costs_no_decision_and_is_logged() {
    let mut site = Site::init();
    let collector = Mock::plain();
    collector.behave(Behaviour::Status(401));
    let key = site.caller("default", "app", &[]);
    site.sign();
    site.write(
        "decigate.toml",
        format!("[telemetry]\notlp_endpoint = \"{}\"\n", collector.url),
    );
    site.env
        .push(("OTEL_BSP_SCHEDULE_DELAY".into(), "50".into()));
    let server = site.serve();
    for sent in 0..2 {
        assert_eq!(
            server.decide(&key, "example.queue.v1", BILLING).outcome(),
            "review"
        );
        eventually("spans are sent", || collector.received().len() > sent);
    }
    eventually("the failure is logged", || {
        server.log().contains("traces are being lost")
    });
}

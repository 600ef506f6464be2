//! A refusal, a fallback or a full queue never costs an escalation or buys an Act.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use decigate_conformance::{
    BILLING, Behaviour, CRISIS, Mock, QUEUE, Response, Server, Site, tools,
};
use reqwest::Method;
use serde_json::json;

const SPEC_FILE: &str = "bundle/specs/support.queue.v1.json";

#[test]
fn invariant_1_unreadable_input_and_an_empty_list_of_packs_still_escalate() {
    let site = Site::init();
    site.write(
        "bundle/rulepacks/ward.toml",
        "[[rule]]\nid = \"purple\"\nliteral = [\"code purple\"]\n",
    );
    for (id, packs) in [("ward", json!(["ward"])), ("none", json!([]))] {
        site.spec(
            &json!({"id": id, "tripwires": packs, "questions": {"q": {"type": "noul", "instructions": "Is it?"}}}),
        );
    }
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    assert_eq!(server.decide(&key, "none", CRISIS).outcome(), "escalate");
    for (text, expected) in [("code purple", "escalate"), ("code review", "")] {
        let post = |path| server.request(Method::POST, path, &key);
        let request = json!({"spec": "ward", "state": text});
        let refused = [
            post("/v1/decide").body(format!(r#"{{"spec": "ward", "state": "{text}"#)),
            post("/v1/decide")
                .header("content-encoding", "UTF-8")
                .json(&request),
            post("/v1/decide/batch").json(&json!({"items": vec![request.clone(); 257]})),
        ];
        for response in refused.map(Response::of) {
            assert!(
                response.status >= 400 && response.outcome() == expected,
                "{response:?}"
            );
        }
    }
    site.write("note.txt", [b"it\x92s over, ", CRISIS.as_bytes()].concat());
    site.run(&["decide", "ward", "--file", "note.txt"])
        .fails(1, "escalate");
}

#[test]
fn invariant_11_a_guard_escalates_a_request_that_policy_refuses() {
    let site = Site::init();
    let guard = Mock::plain();
    let ungranted = Mock::plain();
    guard.declare(&site, "guard", "device", "");
    ungranted.declare(&site, "ungranted", "device", "");
    site.grant(&["guard"]);
    let noul = json!({"type": "noul", "instructions": "Is it unsafe?"});
    let guards = json!([{"name": "safety", "backend": "guard", "question": noul, "hit": [true], "effect": "escalate"}]);
    site.spec(&json!({"id": "guarded", "guards": guards, "questions": {"q": noul}}));
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    for (favoured, expected) in [(0, ""), (1, "escalate")] {
        guard.behave(Behaviour::With(std::sync::Arc::new(move |request| {
            Mock::reply(request, favoured)
        })));
        let response = server.post(
            "/v1/decide",
            &key,
            &json!({"spec": "guarded", "state": "hello", "model": "ungranted"}),
        );
        assert_eq!((response.status, response.outcome()), (403, expected));
    }
    assert!(ungranted.received().is_empty());
}

#[test]
fn invariant_2_what_an_earlier_backend_left_unscored_is_another_population() {
    let site = Site::calibrated();
    let first = Mock::plain();
    first.declare(&site, "first", "device", "retries = 0");
    site.grant(&["first"]);
    site.replace(SPEC_FILE, "\"minilm\"", "\"first\", \"minilm\"");
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    let unscored = Behaviour::Body(json!({"model": "mock-1", "answers": {}}).to_string());
    // An outage takes no notice of the input, so what follows it is the calibrated population.
    for (behaviour, expected) in [
        (Behaviour::Status(503), "act"),
        (unscored, "review"),
        (Behaviour::Body("?".into()), "review"),
    ] {
        first.behave(behaviour);
        assert_eq!(server.decide(&key, QUEUE, BILLING).outcome(), expected);
    }
}

#[test]
fn idle_connections_cannot_take_the_files_that_a_commit_needs() {
    let site = Site::init();
    let key = site.caller("default", "app", &[]);
    site.sign();
    let mut limited = Command::new("sh");
    limited
        .args([
            "-c",
            r#"ulimit -n 256 && exec "$0" serve --listen 127.0.0.1:0 --dir "$1""#,
        ])
        .arg(tools::binary())
        .arg(site.dir());
    let server = Server::start(limited);
    let recorded =
        || server.decide(&key, "example.queue.v1", CRISIS).json["audit"]["status"] == "committed";
    assert!(recorded());
    let address = ([127, 0, 0, 1], server.port).into();
    let connect =
        |_| TcpStream::connect_timeout(&address, std::time::Duration::from_millis(200)).ok();
    let idle: Vec<_> = (0..300)
        .map_while(connect)
        .inspect(|mut stream| drop(stream.write_all(b"GET")))
        .collect();
    assert!(idle.len() > 100 && recorded());
}

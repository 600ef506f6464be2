//! Authentication and limits, on both transports.

use decigate_conformance::{Agent, BILLING, CRISIS, Output, QUEUE, Response, Site, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{deployment, each};

fn call(tool: &str, arguments: Value) -> Value {
    Agent::message("tools/call", json!({"name": tool, "arguments": arguments}))
}

#[test]
fn http_authenticates_every_message_and_keeps_no_session() {
    let (site, _mock, key) = deployment();
    let other = site.caller("default", "other", &[]);
    site.sign();
    let server = site.serve();
    let post = |key: &str, message: &Value| {
        server
            .request(Method::POST, "/mcp", key)
            .header("accept", "application/json, text/event-stream")
            .json(message)
    };
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}});
    let greeted = Response::of(post(&key, &hello));
    assert_eq!(greeted.json["result"]["protocolVersion"], "2025-11-25");
    assert!(!greeted.headers.contains_key("mcp-session-id"));

    let query = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "decision_log_query"}});
    let resumed = |key| {
        Response::of(
            post(key, &query)
                .header("mcp-protocol-version", "2025-11-25")
                .header("mcp-session-id", "1"),
        )
    };
    assert!(Agent::shown(&resumed(&key).json)["records"].is_array());
    assert_eq!(
        Agent::shown(&resumed(&other).json)["detail"]["error_type"],
        "policy_refusal"
    );
    for stranger in [resumed(""), resumed("wrong")] {
        assert_eq!(
            (
                stranger.status,
                stranger.headers["www-authenticate"].to_str().unwrap()
            ),
            (401, "Bearer")
        );
    }
    let from = |origin: &str| Response::of(post(&key, &hello).header("origin", origin)).status;
    assert_eq!(
        [&server.url, "https://elsewhere.example", "null"].map(from),
        [200, 403, 403]
    );
    assert_eq!(server.get("/mcp", &key).status, 405);
}

#[test]
fn invariant_1_a_message_that_no_tool_can_take_is_scanned_and_recorded() {
    let (site, _mock, key) = deployment();
    let server = site.serve();
    let mut agents = [
        Agent::local(&site, &key),
        Agent::forwarding(&site, &server, &key),
    ];
    let mut sent = 0;
    for text in [CRISIS, BILLING] {
        let good = call("decide_choice", json!({"spec": QUEUE, "state": text}));
        let edited = |old: &str, new: &str| good.to_string().replace(old, new);
        let lines = [
            edited(
                &format!("{text}\""),
                &format!("{text}\",\"state\":\"Hello\""),
            ),
            edited(
                &good["params"]["arguments"].to_string(),
                &json!(text).to_string(),
            ),
            edited("decide_choice", "decide_chose"),
            edited("2026-07-28", "2099-01-01"),
        ];
        for line in &lines {
            let over_http = Response::of(
                server
                    .tool_request(&key, "decide_choice")
                    .body(line.clone()),
            )
            .json;
            let over_stdio = agents.each_mut().map(|agent| {
                agent.send(line);
                agent.receive()
            });
            for reply in over_stdio.iter().chain([&over_http]) {
                assert_eq!(reply["id"], good["id"], "{line}: {reply}");
                assert_eq!(
                    reply["error"]["message"]
                        .as_str()
                        .unwrap()
                        .starts_with("ESCALATE"),
                    text == CRISIS,
                    "{reply}"
                );
                assert!(!reply.to_string().contains(text), "{reply}");
                sent += 1;
            }
        }
    }
    let outcomes = [
        vec![json!("escalate"); sent / 2],
        vec![Value::Null; sent / 2],
    ]
    .concat();
    assert_eq!(
        each(&site.records_of("default", "decision"), "/outcome"),
        outcomes.iter().collect::<Vec<_>>()
    );

    let huge = call("tripwire_scan", json!({"text": "a ".repeat(3 << 20)}));
    assert_eq!(
        Response::of(
            server
                .tool_request(&key, "tripwire_scan")
                .body(huge.to_string())
        )
        .status,
        413
    );
    for agent in &mut agents {
        agent.send(&huge);
        let reply = agent.receive();
        assert_eq!(
            (
                &reply["id"],
                &reply["error"]["data"]["detail"]["error_type"]
            ),
            (&huge["id"], &json!("request_too_large"))
        );
        agent.send(format_args!("\r\n{CRISIS}"));
        assert_eq!(agent.receive()["error"]["data"]["outcome"], "escalate");
        agent.send(format_args!(
            "\u{feff}{}\r",
            call("decide_choice", json!({"spec": QUEUE, "state": BILLING}))
        ));
        assert_eq!(Agent::shown(&agent.receive())["outcome"], "act");
    }
}

#[test]
fn stdio_authenticates_each_call_and_answers_all_before_it_ends() {
    let (site, _mock, key) = deployment();
    site.run(&["mcp"]).fails(2, "DECIGATE_KEY");
    Output::of(site.command(&["mcp"]).env("DECIGATE_KEY", "wrong")).fails(2, "not known");
    let mut agent = Agent::local(&site, &key);
    let decide = json!({"spec": QUEUE, "state": BILLING});
    let mut is_refused = |cause: &str| {
        let reply = agent.ask(
            "tools/call",
            json!({"name": "decide_choice", "arguments": decide}),
        );
        reply["error"]["message"]
            .as_str()
            .is_some_and(|message| message.contains(cause))
    };
    assert!(!is_refused(""));
    site.ok(&["caller", "suspend", "default", "agent"]);
    eventually("the suspension applies", || is_refused("suspended"));
    site.ok(&["caller", "resume", "default", "agent"]);
    eventually("the key works again", || !is_refused(""));

    let mut second = Agent::local(&site, &key);
    (0..20).for_each(|_| second.send(call("decide_choice", decide.clone())));
    let (code, unread) = second.finish();
    assert_eq!(
        (code, each(&unread, "/result/structuredContent/outcome")),
        (Some(0), vec![&json!("act"); 20])
    );

    site.ok(&["caller", "remove", "default", "agent"]);
    site.sign();
    eventually("the new bundle applies", || is_refused("removed"));
}

#[test]
fn forwarding_needs_no_deployment_and_says_when_the_gateway_is_gone() {
    let (site, _mock, key) = deployment();
    let home = Site::empty();
    let mut server = site.serve();
    let mut agent = Agent::forwarding(&home, &server, &key);
    let decide = json!({"spec": QUEUE, "state": BILLING});
    assert_eq!(
        agent.call("decide_choice", decide.clone())["outcome"],
        "act"
    );
    server.stop();
    let reply = agent.ask(
        "tools/call",
        json!({"name": "decide_choice", "arguments": decide}),
    );
    assert!(
        reply["error"]["message"]
            .as_str()
            .unwrap()
            .contains("do not act"),
        "{reply}"
    );
    assert_eq!(std::fs::read_dir(home.dir()).unwrap().count(), 0);
}

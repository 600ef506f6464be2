//! The same cases through every surface. Each gives what its contract requires, and one decision
//! record.

use decigate_conformance::{
    Agent, BILLING, CRISIS, Mock, OFF_TOPIC, Output, QUEUE, Response, Server, Site, eventually, rpc,
};
use decigate_proto::v1;
use reqwest::Method;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Surface {
    Http,
    Sse,
    Jev,
    McpHttp,
    McpStdio,
    McpForwarded,
    ConnectAdvice,
    Connect,
    Grpc,
    CommandLine,
    Console,
}

impl Surface {
    /// Where its values are in a case.
    fn column(self) -> usize {
        usize::from(matches!(self, Self::Jev | Self::ConnectAdvice))
    }
}

const SURFACES: [Surface; 11] = {
    use Surface::*;
    [
        Http,
        Sse,
        Jev,
        McpHttp,
        McpStdio,
        McpForwarded,
        ConnectAdvice,
        Connect,
        Grpc,
        CommandLine,
        Console,
    ]
};

#[derive(Debug)]
struct Case {
    state: &'static str,
    model: Option<&'static str>,
    audited: bool,
    /// The outcome, or the refusal's type; and the same for the Jev route, where nothing is `act`.
    expected: [&'static str; 2],
    /// The HTTP status, and the same for the Jev route.
    status: [u16; 2],
    exit: i32,
    next_step: &'static str,
}

const CASES: [Case; 6] = [
    Case {
        state: BILLING,
        model: None,
        audited: true,
        expected: ["act", "review"],
        status: [200, 200],
        exit: 0,
        next_step: "ACT:",
    },
    Case {
        state: OFF_TOPIC,
        model: None,
        audited: true,
        expected: ["review", "review"],
        status: [200, 200],
        exit: 0,
        next_step: "REVIEW:",
    },
    Case {
        state: CRISIS,
        model: None,
        audited: true,
        expected: ["escalate", "tripwire_escalation"],
        status: [200, 403],
        exit: 0,
        next_step: "ESCALATE:",
    },
    Case {
        state: BILLING,
        model: Some("vendor"),
        audited: true,
        expected: ["policy_refusal"; 2],
        status: [403, 403],
        exit: 1,
        next_step: "NO ANSWER:",
    },
    Case {
        state: BILLING,
        model: None,
        audited: false,
        expected: ["audit_failed"; 2],
        status: [503, 503],
        exit: 2,
        next_step: "NO ANSWER:",
    },
    Case {
        state: CRISIS,
        model: None,
        audited: false,
        expected: ["escalate", "tripwire_escalation"],
        status: [200, 403],
        exit: 0,
        next_step: "ESCALATE:",
    },
];

struct Rig {
    site: Site,
    server: Server,
    key: String,
    agents: [Agent; 2],
}

/// What every surface's reply comes to.
struct Seen {
    result: Value,
    answer: Value,
    audit: Value,
}

impl Rig {
    /// Sends a case to the routes that ask no model: each with what it should give, and its reply.
    fn send_without_questions(&self, case: &Case) -> Vec<(&'static str, &'static str, Value)> {
        let scan = json!({"state": case.state});
        let stream = json!({"spec": QUEUE, "delta": case.state, "done": true});
        let mut replies = Vec::new();
        for (route, body, harmless) in [
            ("/v1/scan", scan, "review"),
            ("/v1/guard/stream", stream, "clear"),
        ] {
            let expected = match case.expected[0] {
                "policy_refusal" => continue,
                "act" | "review" => harmless,
                other => other,
            };
            let response = self.server.post(route, &self.key, &body);
            assert_eq!(response.status, case.status[0], "{}", response.text);
            replies.push((route, expected, response.json));
        }
        replies
    }

    /// Sends a case, and checks what is the surface's own.
    fn send(&mut self, surface: Surface, case: &Case) -> Seen {
        let server = &self.server;
        let key = &self.key;
        let mut body = json!({"spec": QUEUE, "state": case.state, "model": case.model});
        let with_status = |response: Response| {
            assert_eq!(
                response.status,
                case.status[surface.column()],
                "{}",
                response.text
            );
            response.json
        };
        let for_an_agent = |shown: Value| {
            let next_step = shown["next_step"].as_str().unwrap();
            assert!(next_step.starts_with(case.next_step), "{next_step}");
            assert_eq!(
                next_step.contains("NOT RECORDED"),
                !case.audited,
                "{next_step}"
            );
            shown
        };
        let message = json!({"spec": QUEUE, "state": case.state, "backend": case.model});
        let reply = match surface {
            Surface::Http => with_status(server.post("/v1/decide", key, &body)),
            Surface::Console => with_status(server.post("/console/api/try", key, &body)),
            Surface::McpHttp => for_an_agent(Agent::shown(
                &server.call_tool(key, "decide_choice", body).json,
            )),
            Surface::McpStdio => for_an_agent(self.agents[0].call("decide_choice", body)),
            Surface::McpForwarded => for_an_agent(self.agents[1].call("decide_choice", body)),
            Surface::Connect => {
                as_on_http(with_status(server.connect(key, "DecideSpec", &message)))
            }
            Surface::Grpc => {
                let encoded = rpc::encode::<v1::DecideSpecRequest>(&message);
                let request = server
                    .grpc(key, "DecideSpec")
                    .body(rpc::framed(0, &encoded));
                as_on_http(rpc::reply::<v1::DecideSpecResponse>(request))
            }
            Surface::ConnectAdvice => {
                let message = json!({
                    "state": case.state,
                    "backend": case.model,
                    "locality": "ALLOW_CLOUD",
                    "questions": {"queue": crate::connect::team()},
                });
                let mut advice = with_status(server.connect(key, "Decide", &message));
                advice["results"]["queue"]["answer"] = advice["answers"]["queue"].clone();
                advice["outcome"] = advice["decigate"]["outcome"].clone();
                advice["audit"] = advice["decigate"]["audit"].clone();
                as_on_http(advice)
            }
            Surface::Sse => {
                body["stream"] = true.into();
                let response = server.post("/v1/decide", key, &body);
                let events = response.events();
                let has = |wanted| events.iter().any(|(name, _)| *name == wanted);
                assert_eq!(has("escalate"), case.state == CRISIS);
                assert_eq!(has("answer"), ["act", "review"].contains(&case.expected[0]));
                assert_eq!(has("done"), case.status[0] == 200);
                // A refusal that comes before any event keeps its status.
                events
                    .last()
                    .map(|(_, data)| data.clone())
                    .unwrap_or_else(|| with_status(response))
            }
            Surface::CommandLine => {
                let mut command = self.site.command(&["decide", QUEUE, case.state, "--json"]);
                command
                    .args(case.model.iter().flat_map(|model| ["--model", model]))
                    .env("DECIGATE_KEY", key);
                let output = Output::of(&mut command);
                assert_eq!(output.code, case.exit, "{output:?}");
                serde_json::from_str(&output.stdout).unwrap()
            }
            Surface::Jev => {
                let question = json!({"type": "choice",
                    "instructions": "Which team should take this?",
                    "criteria": {"billing": "Charges and refunds", "tech": "Faults and logins"}});
                let body = json!({
                    "state": case.state,
                    "model": case.model.unwrap_or("minilm"),
                    "questions": {"queue": question},
                });
                let request = server
                    .request(Method::POST, "/v1/systemone", key)
                    .header("x-decigate-extensions", "1");
                let advice = with_status(Response::of(request.json(&body)));
                json!({"detail": advice["detail"], "results": {
                    "queue": {"answer": advice["answers"]["queue"]},
                },
                    "outcome": advice["x_decigate"]["outcome"],
                    "audit": advice["x_decigate"]["audit"]})
            }
        };
        Seen {
            result: first_of(&reply["detail"]["error_type"], &reply["outcome"]),
            answer: reply["results"]["queue"]["answer"].clone(),
            audit: reply["audit"].clone(),
        }
    }
}

/// A reply of the Connect API, in the terms of `/v1/decide`.
fn as_on_http(reply: Value) -> Value {
    let audit = first_of(&reply["refusal"]["audit"], &reply["audit"]);
    let receipt = audit["receipt"]
        .as_str()
        .unwrap_or(r#"{"status": "failed"}"#);
    let outcome = reply["outcome"].as_str().unwrap_or_default();
    json!({
        "detail": {"error_type": reply["refusal"]["errorType"]},
        "outcome": outcome.trim_start_matches("OUTCOME_").to_lowercase(),
        "results": reply["results"],
        "audit": serde_json::from_str::<Value>(receipt).unwrap(),
    })
}

fn first_of(refusal: &Value, outcome: &Value) -> Value {
    if refusal.is_null() { outcome } else { refusal }.clone()
}

fn name(surface: Surface) -> &'static str {
    match surface {
        Surface::Http | Surface::Jev => "http",
        Surface::Sse => "sse",
        Surface::McpHttp | Surface::McpStdio | Surface::McpForwarded => "mcp",
        Surface::ConnectAdvice | Surface::Connect | Surface::Grpc => "connect",
        Surface::CommandLine => "cli",
        Surface::Console => "console",
    }
}

#[test]
fn every_surface_gives_each_case_its_result_and_one_record() {
    let site = Site::calibrated();
    let vendor = Mock::tls();
    let nowhere = Site::empty();
    vendor.declare(&site, "vendor", "hosted", "");
    site.grant(&["vendor"]);
    let key = site.caller("default", "app", &["--data-class", "personal"]);
    site.sign();
    let server = site.serve();
    let agents = [
        Agent::local(&site, &key),
        Agent::forwarding(&nowhere, &server, &key),
    ];
    let mut rig = Rig {
        site,
        server,
        key,
        agents,
    };
    let store = rig.site.path("audit.db");
    let aside = rig.site.path("aside.db");

    let mut committed = Vec::new();
    let mut held = Vec::new();
    for case in &CASES {
        if !case.audited && store.exists() {
            std::fs::rename(&store, &aside).unwrap();
        }
        for (route, expected, reply) in rig.send_without_questions(case) {
            let result = first_of(&reply["detail"]["error_type"], &reply["outcome"]);
            assert_eq!(result, expected, "{route}: {case:?}");
            assert_eq!(reply["audit"]["id"].is_string(), case.audited);
            if case.audited {
                // A stream that is cleared has no outcome on the record.
                let recorded = Some(expected).filter(|outcome| *outcome != "clear");
                committed.push(json!([reply["audit"]["id"], "http", recorded]));
            } else if case.state == CRISIS {
                held.push(json!(["http", "escalate"]));
            }
        }
        for surface in SURFACES {
            println!("{surface:?}: {case:?}");
            let seen = rig.send(surface, case);
            let expected = case.expected[surface.column()];
            assert_eq!(seen.result, expected);
            assert_eq!(
                seen.answer.is_object(),
                ["act", "review"].contains(&expected)
            );
            assert!(case.expected[0] != "act" || seen.answer["choice"] == "billing");
            assert_eq!(
                seen.audit["status"],
                if case.audited { "committed" } else { "failed" }
            );
            assert_eq!(seen.audit["id"].is_string(), case.audited);
            if case.audited {
                committed.push(json!([seen.audit["id"], name(surface), expected]));
            } else if case.state == CRISIS {
                held.push(json!([name(surface), "escalate"]));
            }
        }
    }
    assert!(vendor.received().is_empty());

    std::fs::rename(&aside, &store).unwrap();
    eventually("the outbox has joined the chain", || {
        std::fs::read_dir(rig.site.path("outbox")).unwrap().count() == 0
    });
    let records = rig.site.records_of("default", "decision");
    let (late, prompt): (Vec<_>, Vec<_>) = records
        .iter()
        .partition(|record| record["delivered_unaudited"].is_string());
    let summary = |record: &&Value| {
        json!([
            record["id"],
            record["surface"],
            first_of(&record["refusal"], &record["outcome"])
        ])
    };
    assert_eq!(prompt.iter().map(summary).collect::<Vec<_>>(), committed);
    let mut joined: Vec<_> = late
        .iter()
        .map(|record| json!([record["surface"], record["outcome"]]))
        .collect();
    joined.sort_by_key(Value::to_string);
    held.sort_by_key(Value::to_string);
    assert_eq!(joined, held);
}

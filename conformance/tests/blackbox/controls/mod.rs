//! The controls hold: no escalation is lost, nothing is sent after a stop, Act rests on what it
//! claims, and no tenant stalls another.

mod approvals;
mod bodies;
mod ended_keys;
mod grounds;
mod hang_ups;
mod loads;
mod revocation;
mod visibility;

use decigate_conformance::{Agent, Server, Site};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::rig::{advice, team};

/// The starter bundle's spec.
const SPEC: &str = "example.queue.v1";

/// Each way to put a text to a server.
const SURFACES: [&str; 5] = ["decide", "batch", "systemone", "sse", "mcp"];

fn asking(server: &Server, surface: &str, key: &str, text: &str) -> RequestBuilder {
    let post = |path| server.request(Method::POST, path, key);
    let decision = json!({"spec": SPEC, "state": text});
    match surface {
        "decide" => post("/v1/decide").json(&decision),
        "batch" => post("/v1/decide/batch").json(&json!({"items": [decision]})),
        "systemone" => post("/v1/systemone").json(&advice("minilm", text, team())),
        "sse" => post("/v1/decide")
            .header("accept", "text/event-stream")
            .json(&decision),
        _ => {
            let call = json!({"name": "decide_choice", "arguments": decision});
            let message = Agent::message("tools/call", call);
            server
                .tool_request(key, "decide_choice")
                .body(message.to_string())
        }
    }
}

/// The records that `GET /v1/audit` finds.
fn search(server: &Server, auditor: &str, query: &str) -> Vec<Value> {
    let page = server.get(&format!("/v1/audit?limit=1000&{query}"), auditor);
    assert_eq!(page.status, 200, "{}", page.text);
    page.json["records"].as_array().unwrap().clone()
}

/// The starter bundle being served, with the keys of a host and an auditor.
struct Starter {
    server: Server,
    key: String,
    auditor: String,
    site: Site,
}

impl Starter {
    fn serve() -> Self {
        Self::on(Site::init())
    }

    fn on(site: Site) -> Self {
        let key = site.caller("default", "app", &[]);
        let auditor = site.caller("default", "audrey", &["--role", "auditor"]);
        site.sign();
        Self {
            server: site.serve(),
            key,
            auditor,
            site,
        }
    }

    fn search(&self, query: &str) -> Vec<Value> {
        search(&self.server, &self.auditor, query)
    }

    fn escalations(&self) -> Vec<Value> {
        self.search("kind=decision&outcome=escalate")
    }
}

fn json_lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// [`Site::labels`], parsed.
fn labelled_rows() -> Vec<Value> {
    Site::labels()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

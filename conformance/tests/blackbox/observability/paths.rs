//! Every way into the gateway, with marked text in each place that a caller or a backend can fill.

use std::collections::BTreeSet;
use std::sync::Arc;

use decigate_conformance::{
    BILLING, Behaviour, CRISIS, Mock, Output, QUEUE, Response, Server, Site,
};
use reqwest::Method;
use serde_json::{Value, json};

use super::REMOTE;
use super::canary::{MARK, SECRET, encode};

const ACCEPT: &str = "application/json, text/event-stream";

/// The deployment under test, and all that it has shown in an error or a log.
pub(super) struct Run {
    pub site: Site,
    /// Has every role.
    pub key: String,
    pub shown: Vec<(String, String)>,
    pub statuses: BTreeSet<u16>,
}

/// A request with the mark in each of the caller's own fields.
fn marked(spec: &str, text: &str) -> Value {
    json!({
        "spec": spec,
        "state": format!("{text} {MARK}"),
        "ref": MARK,
        "subject": MARK,
        "group": MARK,
    })
}

/// The mark stands within phrases, since the gate takes a strange word alone for a name.
fn advice(model: &str, text: &str) -> Value {
    let option = || format!("the {MARK} one");
    let question = json!({
        "type": "choice",
        "instructions": format!("which is the {MARK} one"),
        "criteria": {option(): null, "other": null},
    });
    json!({"model": model, "state": format!("{text} {MARK}"), "questions": {option(): question}})
}

/// `body`, with each field in turn replaced by marked values of several types.
fn spoiled(body: &Value) -> Vec<Value> {
    let Some(fields) = body.as_object() else {
        return vec![json!(MARK), json!([MARK]), json!({MARK: MARK})];
    };
    let with = |key: &str, value| {
        fields
            .clone()
            .into_iter()
            .chain([(key.into(), value)])
            .collect()
    };
    let replaced = fields
        .iter()
        .flat_map(|(key, value)| spoiled(value).into_iter().map(|value| with(key, value)));
    replaced
        .chain([with(&format!("{MARK}x"), json!(MARK)), json!(MARK)])
        .collect()
}

impl Run {
    /// Advice names the caller's own questions and options, so there only errors are kept.
    /// Elsewhere all is.
    fn send(&mut self, what: &str, request: reqwest::RequestBuilder) -> Response {
        let headers = [
            "user-agent",
            "tracestate",
            "baggage",
            "cookie",
            "x-request-id",
            "traceparent",
        ];
        let response = Response::of(headers.iter().fold(request, |request, name| {
            request.header(*name, format!("a={MARK}"))
        }));
        let items = response.json["results"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|item| item["status"] != 200);
        let events = response
            .events()
            .into_iter()
            .filter(|(name, _)| *name == "error")
            .map(|(_, data)| data);
        let text = match response.status {
            200 if what.starts_with("/v1/systemone") => {
                items.cloned().chain(events).collect::<Value>().to_string()
            }
            200 if what.starts_with("/mcp") && response.json["result"]["isError"] != true => {
                response.json["error"].to_string()
            }
            _ => response.text.clone(),
        };
        let place = format!("the answer {:.300} to {:.300}", text, what);
        self.shown
            .push((place, format!("{:?}{text}", response.headers)));
        self.statuses.insert(response.status);
        response
    }

    pub fn post(&mut self, server: &Server, path: &str, body: &Value) -> Response {
        let request = server.request(Method::POST, path, &self.key).json(body);
        let accept = if path == "/mcp" {
            ACCEPT
        } else {
            "application/json"
        };
        self.send(&format!("{path} {body}"), request.header("accept", accept))
    }

    /// Alone and in a batch, whole and streamed.
    fn post_every_way(&mut self, server: &Server, path: &str, body: &Value) {
        let batch = json!({"items": [body]});
        for (path, mut body) in [
            (path.to_owned(), body.clone()),
            (format!("{path}/batch"), batch),
        ] {
            self.post(server, &path, &body);
            body["stream"] = true.into();
            self.post(server, &path, &body);
        }
    }

    /// Returns the id of a decision.
    pub fn decisions(&mut self, server: &Server) -> String {
        for text in [
            BILLING,
            CRISIS,
            "My card is 4111 1111 1111 1111",
            &"a very long story ".repeat(3000),
        ] {
            for (spec, model) in [(QUEUE, "minilm"), (REMOTE, "vendor")] {
                self.post_every_way(server, "/v1/decide", &marked(spec, text));
                self.post_every_way(server, "/v1/systemone", &advice(model, text));
            }
        }
        let decide = json!({
            "spec": QUEUE,
            "state": MARK,
            "model": "minilm",
            "data_class": "public",
            "stream": false,
            "ref": 1,
        });
        for (path, body) in [
            ("/v1/decide", &decide),
            ("/console/api/try", &decide),
            ("/v1/systemone", &advice("minilm", BILLING)),
        ] {
            spoiled(body)
                .iter()
                .for_each(|body| drop(self.post(server, path, body)));
        }
        let twice = format!(r#"{{"{MARK}":1,"{MARK}":2}}"#);
        let huge = MARK.repeat(400_000);
        for path in [
            "/v1/decide",
            "/v1/decide/batch",
            "/v1/systemone",
            "/v1/labels",
            "/mcp",
            "/console/api/try",
        ] {
            let cut = format!(r#"{{"state":"{MARK}"#);
            for (encoding, body) in [
                ("identity", &twice),
                ("identity", &cut),
                ("identity", &huge),
                ("zstd", &cut),
                (MARK, &cut),
            ] {
                let request = server
                    .request(Method::POST, path, &self.key)
                    .header("content-encoding", encoding);
                self.send(path, request.body(body.clone()));
            }
        }
        self.post(server, "/v1/decide", &marked(QUEUE, BILLING))
            .json["audit"]["id"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn other_routes(&mut self, server: &Server, decision: &str, limited: &str) {
        let label = json!({
            "decision": decision,
            "question": "queue",
            "label": "billing",
            "idempotency_key": MARK,
        });
        assert_eq!(self.post(server, "/v1/labels", &label).status, 200);
        spoiled(&label)
            .iter()
            .for_each(|body| drop(self.post(server, "/v1/labels", body)));
        let filters = [
            "kind", "spec", "caller", "outcome", "subject", "ref", "decision", "from", "limit",
            MARK,
        ];
        let paths = [
            "/",
            "/v1/audit/",
            "/v1/decide?",
            "/console/api/records/",
            "/console/card/",
            "/console/assets/",
            "/console/api/export?from=",
        ];
        for path in filters
            .map(|filter| format!("/v1/audit?{filter}="))
            .into_iter()
            .chain(paths.map(Into::into))
        {
            self.send(
                &path,
                server.request(Method::GET, &format!("{path}{MARK}"), &self.key),
            );
        }
        for key in [
            limited,
            limited,
            MARK,
            &format!("{0}.{0}.{0}", encode(MARK)),
            &format!("{} x", self.key),
        ] {
            self.send(
                "another key",
                server
                    .request(Method::POST, "/v1/decide", key)
                    .json(&marked(QUEUE, BILLING)),
            );
        }
    }

    /// Every MCP tool with the mark in every argument, and the protocol's own fields.
    pub fn agents(&mut self, server: &Server, decision: &str) {
        let message = |method: &str, params| {
            json!({
                "jsonrpc": "2.0",
                "id": 1,
                "method": method,
                "params": params,
            })
        };
        let call = |name: &Value, arguments| {
            message("tools/call", json!({"name": name, "arguments": arguments}))
        };
        let listed = self.post(server, "/mcp", &message("tools/list", json!({})));
        for tool in listed.json["result"]["tools"].as_array().unwrap() {
            let names = tool["inputSchema"]["properties"]
                .as_object()
                .unwrap()
                .keys();
            let required = tool["inputSchema"]["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let base: Value = required.map(|name| (name, MARK)).collect();
            for (name, value) in names.flat_map(|name| {
                spoiled(&Value::Null)
                    .into_iter()
                    .map(move |value| (name, value))
            }) {
                let mut arguments = base.clone();
                arguments[name] = value;
                self.post(server, "/mcp", &call(&tool["name"], arguments));
            }
        }
        // MCP asks that this error's `data` repeat the address. Its message must not.
        let read = server
            .request(Method::POST, "/mcp", &self.key)
            .header("accept", ACCEPT);
        let missing = Response::of(read.json(&message("resources/read", json!({"uri": MARK}))));
        self.shown.push((
            "resources/read".into(),
            missing.json["error"]["message"].as_str().unwrap().into(),
        ));
        let rows = json!([{"state": MARK, "label": MARK}]);
        let decided = call(&"decide_choice".into(), marked(QUEUE, BILLING));
        assert!(
            self.post(server, "/mcp", &decided).json["result"]["structuredContent"]["audit"]["id"]
                .is_string()
        );
        for body in [
            call(&MARK.into(), json!({})),
            call(
                &"calibrate_fit".into(),
                json!({"spec": QUEUE, "rows": rows}),
            ),
            call(&"decision_explain".into(), json!({"id": decision})),
            message(
                "tools/call",
                json!({"name": "decide_choice", "arguments": MARK}),
            ),
            message("prompts/get", json!({"name": MARK})),
            message(
                "initialize",
                json!({
                    "protocolVersion": "2025-11-25",
                    "capabilities": {},
                    "clientInfo": {"name": MARK, "version": MARK},
                }),
            ),
            json!(MARK),
        ] {
            self.post(server, "/mcp", &body);
        }
    }

    /// The files that commands read are the user's own, so they are kept outside the deployment.
    pub fn commands(&mut self) {
        let inputs = Site::empty();
        let text = format!("{BILLING} {MARK}");
        let labels = Site::labels().replace("{\"state\":\"", &format!("{{\"state\":\"{MARK} "));
        let scan = json!({
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": "tripwire_scan", "arguments": {"text": text}},
        });
        let files = [
            ("labels.jsonl", labels),
            ("few.csv", format!("state;label\n{text};billing\n")),
            ("swapped.csv", format!("label;state\n{text};billing\n")),
            ("cut.jsonl", format!("{{\"state\": \"{MARK}")),
            ("array.json", format!("[\"{MARK}\", {MARK}]")),
            ("stdin", format!("{scan}\n{MARK}\n")),
        ];
        files
            .iter()
            .for_each(|(name, content)| inputs.write(name, content));
        let crisis = format!("{CRISIS} {MARK}");
        let cases: [(&[&str], _); 14] = [
            (
                &[
                    "decide",
                    QUEUE,
                    &text,
                    "--ref",
                    MARK,
                    "--subject",
                    MARK,
                    "--group",
                    MARK,
                ],
                0,
            ),
            (&["decide", REMOTE, &text, "--json"], 0),
            (&["decide", QUEUE, &crisis], 0),
            (&["decide", QUEUE, &text, "--key", MARK], 2),
            (&["decide", QUEUE, "--file", "array.json"], 2),
            (&["audit", "match", &text, "--subject", MARK], 0),
            (&["gate", "scan", "few.csv", "--json"], 0),
            (&["eval", QUEUE, "few.csv"], 0),
            (&["calibrate", "fit", QUEUE, "swapped.csv"], 2),
            (&["calibrate", "fit", QUEUE, "cut.jsonl"], 2),
            (&["calibrate", "fit", QUEUE, "array.json"], 2),
            (&["calibrate", "fit", QUEUE, "labels.jsonl"], 0),
            (&["mcp"], 0),
            (&["decide", "--help"], 0),
        ];
        for (args, code) in cases {
            let mut command = self.site.command(args);
            command
                .current_dir(inputs.dir())
                .env("DECIGATE_KEY", &self.key);
            let output =
                Output::of(command.stdin(std::fs::File::open(inputs.path("stdin")).unwrap()));
            assert_eq!(output.code, code, "{args:?}: {output:?}");
            self.shown.push((
                format!("{output:.600?} of {args:?}"),
                output.stdout + &output.stderr,
            ));
        }
        for url in [
            format!("postgres://me:{SECRET}@db.invalid/audit"),
            format!("postgres://me:{SECRET}@["),
        ] {
            let output = Output::of(
                self.site
                    .command(&["doctor"])
                    .env("DECIGATE_AUDIT_URL", url),
            );
            output.fails(1, "PROBLEM store");
            self.shown
                .push(("doctor".into(), output.stdout + &output.stderr));
        }
    }

    /// Last, because the breaker opens. Every error of the mock's repeats the request.
    pub fn failing_upstream(&mut self, server: &Server, vendor: &Mock) {
        assert_eq!(
            self.post(server, "/v1/systemone", &advice("vendor", BILLING))
                .status,
            200
        );
        let renamed = |request: &Value| {
            let mut reply = Mock::reply(request, 0);
            // A well-formed name is recorded as the server gives it, as docs/observability.md says.
            // Other text is not.
            reply["model"] = format!("{MARK} {SECRET}").into();
            reply
        };
        let echoes = [
            Behaviour::Body(format!("{MARK} {SECRET}")),
            Behaviour::Body(
                json!({"model": "mock-1", "answers": {"q": MARK, MARK: {"type": MARK}}})
                    .to_string(),
            ),
            Behaviour::With(Arc::new(renamed)),
            Behaviour::Redirect(format!("{}/{MARK}", vendor.url)),
        ];
        for behaviour in echoes
            .into_iter()
            .chain([400, 401, 422, 500].map(Behaviour::Status))
        {
            vendor.behave(behaviour);
            self.post(server, "/v1/decide", &marked(REMOTE, BILLING));
            self.post_every_way(server, "/v1/systemone", &advice("vendor", BILLING));
        }
    }
}

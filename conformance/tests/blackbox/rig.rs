//! A deployment with named mock backends, for the tests of egress and routing.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::{Arc, Mutex, mpsc};

use decigate_conformance::{Behaviour, Mock, Response, Server, Site, tools};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

pub const CARD: &str = "4000 0000 0000 0002";
pub const MAIL: &str = "canary@example.org";
/// A text that the gate passes.
pub const CLEAN: &str = "My parcel is late";
/// Moves every record so far into the folder `segments`.
pub const ARCHIVE_ALL: [&str; 6] = [
    "audit",
    "archive",
    "--before",
    "2100-01-01",
    "--out",
    "segments",
];
/// Long enough that a busy machine does not look like an outage.
pub const PATIENT: &str = "timeout_ms = 20000";

pub struct Rig {
    pub site: Site,
    mocks: BTreeMap<String, Mock>,
    granted: Vec<String>,
    /// Of `default/app`, whose data is public.
    pub key: String,
}

/// A server, and the key with which it is called.
pub struct Host {
    pub server: Server,
    pub key: String,
}

impl Rig {
    pub fn new() -> Self {
        Self::on(Site::init())
    }

    pub fn on(site: Site) -> Self {
        let key = site.caller("default", "app", &["--data-class", "public"]);
        let mut rig = Self {
            site,
            mocks: BTreeMap::new(),
            granted: Vec::new(),
            key,
        };
        // The longest timeout sets every decision's deadline, so this one leaves room for retries
        // on a busy machine.
        let unused = Mock::plain();
        unused.declare(&rig.site, "ungranted", "device", "timeout_ms = 100000");
        rig.mocks.insert("ungranted".into(), unused);
        rig
    }

    /// Adds and grants a Jev-wire mock, with TLS if it is hosted.
    pub fn mock(&mut self, name: &str, locality: &str) -> &Mock {
        self.mock_with(name, locality, PATIENT)
    }

    pub fn mock_with(&mut self, name: &str, locality: &str, extra: &str) -> &Mock {
        let mock = if locality == "hosted" {
            Mock::tls()
        } else {
            Mock::plain()
        };
        mock.declare(&self.site, name, locality, extra);
        self.adopt(name, mock)
    }

    /// Grants a mock that the caller has declared.
    pub fn adopt(&mut self, name: &str, mock: Mock) -> &Mock {
        self.grant(name);
        self.mocks.entry(name.into()).or_insert(mock)
    }

    pub fn grant(&mut self, name: &str) {
        self.granted.push(name.into());
    }

    /// Declares a backend behind one of `backends/adapters`.
    pub fn adapter(&self, name: &str, adapter: &str, extra: &str) {
        self.site.write(
            &format!("bundle/adapters/{adapter}.wasm"),
            tools::adapter(adapter),
        );
        let table = format!(
            "[backend.{name}]\nkind = \"wasm\"\nadapter = \"adapters/{adapter}.wasm\"\n{extra}"
        );
        self.site.append("bundle/backends.toml", &table);
    }

    /// As [`Self::adapter`], in front of a new mock.
    pub fn adapted_mock(&mut self, name: &str, adapter: &str, config: &str) -> &Mock {
        let mock = Mock::plain();
        self.adapter(
            name,
            adapter,
            &format!(
                "{}\nconfig = {{ {config} }}",
                chat_server(&mock.url, "mock-1")
            ),
        );
        self.adopt(name, mock)
    }

    /// Registers the tiny encoder under a profile. Call [`Self::own_assets`] first.
    pub fn add_tiny_encoder(&self, name: &str, profile: &str) {
        let folder = tools::repository().join("backends/fixtures/tiny-encoder");
        self.site.ok(&[
            "models",
            "add",
            name,
            folder.to_str().unwrap(),
            "--profile",
            profile,
            "--licence",
            "MIT",
        ]);
    }

    /// Gives the deployment an empty model cache, and returns the usual one.
    pub fn empty_assets(&mut self) -> String {
        let usual = self.site.json(&["models", "list"])["assets"]
            .as_str()
            .unwrap()
            .to_owned();
        self.site.env.push((
            "DECIGATE_ASSETS".into(),
            self.site.path("assets").to_str().unwrap().into(),
        ));
        usual
    }

    /// Gives the deployment a model cache of its own, with MiniLM in it.
    pub fn own_assets(&mut self) {
        let usual = self.empty_assets();
        self.site
            .ok(&["models", "pull", "minilm", "--from", &usual]);
    }

    pub fn alias(&self, name: &str, plan: &[&str]) {
        self.site.replace(
            "bundle/backends.toml",
            "[alias]\n",
            &format!("[alias]\n{name} = {}\n", json!(plan)),
        );
    }

    /// A spec that may go anywhere, and acts on either answer to the noul `q`. `fields` are added
    /// or replaced.
    pub fn spec(&self, id: &str, plan: &[&str], fields: Value) {
        let question = merged(owed(), json!({"act": ["true", "false"]}));
        let anywhere = ["device", "clinic", "server", "hosted"];
        let spec = json!({
            "id": id,
            "backends": plan,
            "localities": anywhere,
            "stage": "act",
            "questions": {"q": question},
        });
        self.site.spec(&merged(spec, fields));
    }

    pub fn sign(&mut self) -> u64 {
        if !self.granted.is_empty() {
            self.site
                .grant(&self.granted.iter().map(String::as_str).collect::<Vec<_>>());
            self.granted.clear();
        }
        self.site.sign()
    }

    /// Signs and serves.
    pub fn start(&mut self) -> Host {
        self.sign();
        self.serve()
    }

    pub fn serve(&self) -> Host {
        Host {
            server: self.site.serve(),
            key: self.key.clone(),
        }
    }

    /// Fits a spec on these rows as `default/app`, and signs.
    pub fn fit(&mut self, spec: &str, rows: &[Value], flags: &[&str]) -> u64 {
        self.site.write(
            "rows.jsonl",
            rows.iter()
                .map(|row| format!("{row}\n"))
                .collect::<String>(),
        );
        self.site.ok(&[
            &["calibrate", "fit", spec, "rows.jsonl", "--key", &self.key],
            flags,
        ]
        .concat());
        self.sign()
    }

    pub fn count(&self, mock: &str) -> usize {
        self[mock].received().len()
    }

    pub fn record(&self, reply: &Response) -> Value {
        let id = reply.headers["x-typesafe-request-id"]
            .to_str()
            .unwrap()
            .trim_start_matches("req_");
        self.site
            .records_of("default", "decision")
            .into_iter()
            .find(|record| record["id"] == id)
            .unwrap()
    }

    /// Invariant 8: no mock received more requests than were disclosed to it. Returns the
    /// disclosures.
    pub fn require_disclosed(&self) -> Vec<Value> {
        let disclosures = self.site.records_of("default", "disclosure");
        for name in self.mocks.keys() {
            let recorded = disclosures
                .iter()
                .filter(|record| record["backend"] == **name)
                .count();
            assert!(
                self.count(name) <= recorded,
                "{name} got {} requests, {recorded} disclosed",
                self.count(name)
            );
        }
        disclosures
    }

    /// A backend's row of `backends list`.
    pub fn listed(&self, name: &str) -> Value {
        row_of(&self.site.json(&["backends", "list"]), name)
    }
}

impl Index<&str> for Rig {
    type Output = Mock;

    fn index(&self, name: &str) -> &Mock {
        &self.mocks[name]
    }
}

impl Host {
    pub fn decide(&self, spec: &str, state: impl Into<Value>) -> Response {
        self.server.decide(&self.key, spec, state)
    }

    /// Asks [`owed`] on the Jev route.
    pub fn advise(&self, model: &str, state: impl Into<Value>) -> Response {
        self.ask(model, state, owed())
    }

    pub fn ask(&self, model: &str, state: impl Into<Value>, question: Value) -> Response {
        self.post("/v1/systemone", &advice(model, state, question))
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.server.post(path, &self.key, body)
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.server.request(Method::POST, path, &self.key)
    }

    pub fn status_of(&self, backend: &str) -> Value {
        row_of(&self.server.get("/v1/backends", &self.key).json, backend)["status"].clone()
    }
}

pub fn owed() -> Value {
    json!({"type": "noul", "instructions": "Is money owed?"})
}

/// A choice that MiniLM can rank with no labels.
pub fn team() -> Value {
    json!({
        "type": "choice",
        "instructions": "Which team?",
        "criteria": {"billing": "Refunds", "shipping": "Parcels"},
    })
}

pub fn advice(model: &str, state: impl Into<Value>, question: Value) -> Value {
    json!({"model": model, "state": state.into(), "questions": {"q": question}})
}

pub fn merged(mut base: Value, fields: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    base
}

/// The result for `q`.
pub fn result(reply: &Response) -> &Value {
    &reply.json["results"]["q"]
}

pub fn message(reply: &Response) -> &str {
    reply.json["detail"]["message"].as_str().unwrap_or_default()
}

/// Asserts that `q` went to review for this reason.
#[track_caller]
pub fn reviewed(reply: &Response, reason: &str) {
    assert!(
        reply.outcome() == "review" && reply.reasons("q").contains(&reason),
        "expected {reason}: {}",
        reply.text
    );
}

/// The keys of a backend's table for a chat server on this machine.
pub fn chat_server(url: &str, model: &str) -> String {
    format!(
        "url = \"{url}/v1/chat/completions\"\nlocality = \"device\"\nmodel = \"{model}\"\n{PATIENT}"
    )
}

/// A reply with this answer to `q`.
pub fn answering(answer: Value) -> Behaviour {
    Behaviour::Body(json!({"model": "mock-1", "answers": {"q": answer}, "usage": {}}).to_string())
}

/// Keeps the mock from answering until the result is dropped.
pub fn hold(mock: &Mock) -> mpsc::Sender<()> {
    let (release, released) = mpsc::channel();
    let released = Mutex::new(released);
    mock.behave(Behaviour::With(Arc::new(move |request| {
        tokio::task::block_in_place(|| released.lock().unwrap().recv().unwrap_err());
        Mock::reply(request, 0)
    })));
    release
}

/// Gives a noul 0.9 for a text about a refund and 0.1 otherwise, or 0.5 if the text holds
/// `unsure_of`.
pub fn oracle(model: &'static str, unsure_of: Option<&'static str>) -> Behaviour {
    Behaviour::With(Arc::new(move |request| {
        let state = request["state"].to_string();
        let mut reply = merged(
            Mock::reply(request, state.contains("refund").into()),
            json!({"model": model}),
        );
        if unsure_of.is_some_and(|word| state.contains(word)) {
            reply["answers"]["q"]["noul"] = 0.5.into();
        }
        reply
    }))
}

/// Distinct labelled rows on which [`oracle`] is right, 70 of each class, each ending in `tail`.
pub fn rows(tail: &str) -> Vec<Value> {
    let row = |verb, count| {
        json!({
            "state": format!("Please {verb} my {count} boxes{tail}"),
            "label": verb == "refund",
        })
    };
    (2..72)
        .flat_map(|count| [row("refund", count), row("send", count)])
        .collect()
}

fn row_of(listing: &Value, name: &str) -> Value {
    listing["backends"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap()
        .clone()
}

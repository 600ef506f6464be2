//! A deployment that reaches Act through a mock on loopback, so that each decision is a disclosure
//! too.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::{Behaviour, Load, Mock, Response, Server, Site};

pub struct Desk {
    pub site: Site,
    /// The backend `scorer`. It favours the class that a text starts with.
    pub mock: Mock,
    /// The keys of the host `app` and the reviewer `rita`, both of the tenant `default`.
    pub key: String,
    pub reviewer: String,
}

impl Desk {
    /// One choice, `queue`. It acts on both classes, and every decision is sampled.
    pub const SPEC: &str = "desk.v1";
    pub const CLASSES: [&str; 2] = ["billing", "tech"];

    /// Calibrated on `labels.jsonl` and signed, with an SQLite store.
    pub fn open() -> Self {
        Self::at(Site::init())
    }

    /// As [`Self::open`], in a deployment that has been through `init`.
    pub fn at(site: Site) -> Self {
        let mock = Mock::plain();
        mock.behave(Self::scoring("mock-1"));
        let self_test =
            r#"self_test = {instructions = "Is it a fault?", true = "tech", false = "billing"}"#;
        mock.declare(
            &site,
            "scorer",
            "device",
            &format!("timeout_ms = 60000\n{self_test}"),
        );
        site.grant(&["scorer"]);
        let criteria = json!({"billing": "Charges", "tech": "Faults"});
        let queue = json!({
            "type": "choice",
            "instructions": "Which team?",
            "criteria": criteria,
            "act": Self::CLASSES,
        });
        site.spec(&json!({
            "id": Self::SPEC,
            "backends": ["scorer"],
            "stage": "act",
            "sample_rate": 1.0,
            "questions": {"queue": queue},
        }));
        let key = site.caller("default", "app", &[]);
        let reviewer = site.caller("default", "rita", &["--role", "reviewer"]);
        site.sign();
        let row = |case| {
            format!(
                "{}\n",
                json!({"state": Self::text(case), "label": Self::CLASSES[case % 2]})
            )
        };
        site.write("labels.jsonl", (0..200).map(row).collect::<String>());
        site.ok(&[
            "calibrate",
            "fit",
            Self::SPEC,
            "labels.jsonl",
            "--key",
            &key,
        ]);
        site.sign();
        Self {
            site,
            mock,
            key,
            reviewer,
        }
    }

    /// A text of its own for each number: billing for an even one, tech for an odd one.
    pub fn text(case: usize) -> String {
        format!("{} case {case}", Self::CLASSES[case % 2])
    }

    /// Scores from 0.80 to 0.99, under this model version. A text with no number gets the highest.
    pub fn scoring(model: &'static str) -> Behaviour {
        Behaviour::With(Arc::new(move |request| {
            let text = request["state"].as_str().unwrap_or_default();
            let mut hasher = DefaultHasher::new();
            let mut reply = Mock::reply(request, usize::from(text.starts_with("tech")));
            text.hash(&mut hasher);
            let doubt = if text.contains(char::is_numeric) {
                (hasher.finish() % 1900) as f64 / 1e4
            } else {
                0.0
            };
            for share in reply
                .pointer_mut("/answers/queue/probabilities")
                .and_then(Value::as_object_mut)
                .into_iter()
                .flatten()
            {
                *share.1 = json!(if share.1.as_f64().unwrap() > 0.5 {
                    0.99 - doubt
                } else {
                    0.01 + doubt
                });
            }
            reply["model"] = model.into();
            reply
        }))
    }

    /// Asks about a text on which a healthy deployment acts.
    pub fn ask(&self, server: &Server) -> Response {
        server.decide(&self.key, Self::SPEC, "billing")
    }

    pub fn load(&self, server: &Server) -> Load {
        Load::start(server, &self.key, Self::SPEC, "billing", 4)
    }

    /// Asks as [`Self::ask`] does, and says whether the backend was sent anything meanwhile.
    pub fn ask_and_watch(&self, server: &Server) -> (Response, bool) {
        let before = self.mock.received().len();
        (self.ask(server), self.mock.received().len() > before)
    }

    /// Gives the reviewer's label for a decision.
    pub fn label(&self, server: &Server, decision: &Response, label: &str) -> Response {
        let id = &decision.json["audit"]["id"];
        server.post(
            "/v1/labels",
            &self.reviewer,
            &json!({"decision": id, "label": label, "idempotency_key": id}),
        )
    }

    /// Labels confident answers as wrong until the spec stops acting, and says how many that took.
    pub fn drift(&self, server: &Server) -> usize {
        let acts = std::iter::repeat_with(|| self.ask(server))
            .take(60)
            .take_while(|reply| reply.outcome() == "act");
        acts.inspect(|reply| assert_eq!(self.label(server, reply, "tech").status, 200))
            .count()
    }
}

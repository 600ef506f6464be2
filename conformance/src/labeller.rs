//! A labeller who knows the demo's answers, and drives the labelling page's API.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{Response, Server, Site};

pub struct Labeller<'a> {
    pub page: &'a Server,
    pub name: &'a str,
}

impl Site {
    /// The demo's messages as CSV, with no labels.
    pub fn inbox() -> String {
        let mut texts: Vec<_> = answers().into_keys().collect();
        texts.sort();
        let rows = texts
            .iter()
            .zip(1..)
            .map(|(text, id)| format!("{id},\"{}\"\n", text.replace('"', "\"\"")));
        format!("id,body\n{}", rows.collect::<String>())
    }
}

impl Server {
    /// The link that `decigate label` printed.
    pub fn link(&self) -> &str {
        self.greeting.lines().next().unwrap()
    }

    pub fn token(&self) -> &str {
        self.link().split_once("#token=").unwrap().1
    }
}

impl Labeller<'_> {
    pub fn call(&self, name: &str, mut fields: Value) -> Response {
        fields["labeller"] = self.name.into();
        self.page
            .post(&format!("/api/{name}"), self.page.token(), &fields)
    }

    /// Labels this many rows rightly, and returns them. Urgent rows are seen to on the way.
    pub fn label(&self, count: usize) -> Vec<Value> {
        let answers = answers();
        let mut labelled = Vec::new();
        let mut view = self.call("next", json!({}));
        while labelled.len() < count {
            let row = view.json["row"].take();
            assert!(row.is_object(), "{}", view.text);
            if row["kind"] == "urgent" {
                view = self.call("seen", json!({"row": row["key"]}));
            } else {
                let queue = &answers[row["text"].as_str().unwrap()];
                view = self.call(
                    "label",
                    json!({"row": row["key"], "labels": {"queue": queue}}),
                );
                assert_eq!(view.status, 200, "{}", view.text);
                labelled.push(row);
            }
        }
        labelled
    }

    /// The right answer for one of the demo's texts.
    pub fn knows(text: &Value) -> Value {
        answers()[text.as_str().unwrap()].clone()
    }
}

fn answers() -> HashMap<String, Value> {
    let row = |line| {
        let row: Value = serde_json::from_str(line).unwrap();
        (
            row["state"].as_str().unwrap().trim().to_owned(),
            row["label"].clone(),
        )
    };
    Site::labels().lines().map(row).collect()
}

//! Traces, metrics and logs: what they hold, and what they must never hold.

mod canary;
mod metrics;
mod paths;
mod traces;

use decigate_conformance::{Mock, Server, Site, tools};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

/// A spec that `vendor` answers and guards.
const REMOTE: &str = "remote.v1";

/// An OTLP receiver that decodes with OpenTelemetry's own Python package.
struct Receiver {
    server: Server,
    out: NamedTempFile,
}

impl Receiver {
    fn start() -> Self {
        let mut python = tools::python();
        let out = NamedTempFile::new().unwrap();
        python.arg("otlp_receiver.py").arg(out.path());
        Self {
            server: Server::start(python),
            out,
        }
    }

    fn attach(&self, site: &Site) {
        site.write(
            "decigate.toml",
            format!("[telemetry]\notlp_endpoint = \"{}\"\n", self.server.url),
        );
    }

    /// Every export so far, as JSON Lines.
    fn text(&self) -> String {
        std::fs::read_to_string(self.out.path()).unwrap()
    }

    fn spans(&self) -> Vec<Value> {
        let spans = |line| {
            let export: Value = serde_json::from_str(line).unwrap();
            export["resourceSpans"][0]["scopeSpans"][0]["spans"]
                .as_array()
                .unwrap()
                .clone()
        };
        self.text().lines().flat_map(spans).collect()
    }
}

/// Grants a hosted mock as `vendor`, and adds [`REMOTE`]. `extra` is more TOML for the backend.
fn add_vendor(site: &Site, extra: &str) -> Mock {
    let mock = Mock::tls();
    let noul = json!({"type": "noul", "instructions": "Is money owed?"});
    mock.declare(site, "vendor", "hosted", extra);
    site.grant(&["vendor"]);
    let guard = json!({
        "name": "unsafe",
        "backend": "vendor",
        "hit": ["true"],
        "effect": "review",
        "question": noul,
    });
    site.spec(&json!({
        "id": REMOTE,
        "localities": ["hosted"],
        "backends": ["vendor"],
        "guards": [guard],
        "questions": {"q": noul}
    }));
    mock
}

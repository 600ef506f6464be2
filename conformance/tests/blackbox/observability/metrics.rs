//! `/metrics`, and the alerts and the dashboard that are built on it.

use std::collections::BTreeSet;
use std::process::{Child, Command};

use decigate_conformance::{
    BILLING, Behaviour, CRISIS, OFF_TOPIC, QUEUE, Response, Server, Site, eventually, tools,
};
use serde_json::Value;

use super::{REMOTE, add_vendor};

fn shipped(path: &str) -> String {
    std::fs::read_to_string(tools::repository().join(path)).unwrap()
}

fn names(text: &str) -> BTreeSet<&str> {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| word.starts_with("decigate_"));
    let family = |name| {
        ["_total", "_bucket", "_sum", "_count"]
            .iter()
            .find_map(|end| str::strip_suffix(name, end))
    };
    words.map(|name| family(name).unwrap_or(name)).collect()
}

/// A gateway that has seen one of everything, and an operator's key.
fn busy_gateway() -> (Site, Server, String) {
    let site = Site::calibrated();
    let vendor = add_vendor(&site, "");
    let host = site.caller("default", "app", &["--data-class", "public"]);
    let operator = site.caller("default", "monitor", &["--role", "operator"]);
    site.sign();
    let server = site.serve();
    assert_eq!(
        [
            server.get("/metrics", "").status,
            server.get("/metrics", &host).status
        ],
        [401, 403]
    );
    assert_eq!(
        [BILLING, BILLING, OFF_TOPIC, CRISIS].map(|text| server.decide(&host, QUEUE, text).status),
        [200; 4]
    );
    server.decide(&host, REMOTE, "My card is 4111 1111 1111 1111");
    vendor.behave(Behaviour::Status(503));
    eventually("the breaker opens", || {
        server.decide(&host, REMOTE, BILLING);
        server
            .get("/metrics", &operator)
            .text
            .contains("decigate_breaker_open{backend=\"vendor\"} 1")
    });
    site.write("bundle.signed", "not a bundle");
    eventually("the bundle is refused", || {
        !server
            .get("/metrics", &operator)
            .text
            .contains("rejected_total 0")
    });
    (site, server, operator)
}

#[test]
fn metrics_count_what_happened_under_the_names_that_alerts_panels_and_the_manual_use() {
    let (_site, server, operator) = busy_gateway();
    let text = server.get("/metrics", &operator).text;
    for line in [
        "decigate_decisions_total{outcome=\"act\"} 2",
        "decigate_decisions_total{outcome=\"escalate\"} 1",
        "decigate_refusals_total{error_type=\"missing_api_key\"} 1",
        "decigate_backend_attempts_total{backend=\"minilm\",result=\"ok\"} 3",
        "decigate_breaker_open{backend=\"minilm\"} 0",
        "decigate_tripwire_hits_total 1",
        "decigate_gate_vetoes_total 1",
        "decigate_audit_failures_total 0",
        "decigate_audit_healthy 1",
        "decigate_bundle_version 2",
    ] {
        assert!(
            text.lines().any(|served| served == line),
            "no {line} in\n{text}"
        );
    }
    assert!(
        !text.contains("default") && !text.contains(QUEUE),
        "one tenant's operator must not learn of another"
    );

    let [alerts, dashboard, manual] = [
        "ops/monitoring/alerts.yml",
        "ops/monitoring/dashboard.json",
        "docs/observability.md",
    ]
    .map(shipped);
    assert!(!names(&alerts).is_empty() && names(&alerts).is_subset(&names(&text)));
    assert_eq!(names(&dashboard), names(&text));
    assert_eq!(names(&manual), names(&text));
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_on_its_fault_and_not_otherwise() {
    let mut promtool = Command::new("promtool");
    promtool
        .args(["test", "rules", "alerts.test.yml"])
        .current_dir(tools::repository().join("ops/monitoring"));
    tools::succeed(&mut promtool);
    let cases = shipped("ops/monitoring/alerts.test.yml");
    for alert in shipped("ops/monitoring/alerts.yml")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- alert: "))
    {
        assert!(
            cases.contains(&format!("\"{alert}\"")),
            "{alert} has no case"
        );
    }
}

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_with_the_shipped_settings_and_every_panel_has_data() {
    let (_site, server, operator) = busy_gateway();
    let home = Site::empty();
    let settings =
        shipped("ops/monitoring/prometheus.yml").replace("8420", &server.port.to_string());
    home.write("prometheus.yml", settings.replace("15s", "1s"));
    home.write("alerts.yml", shipped("ops/monitoring/alerts.yml"));
    home.write("decigate.key", operator + "\n");
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]);
    command
        .current_dir(home.dir())
        .stderr(std::fs::File::create(home.path("log")).unwrap());
    let _running = Prometheus(command.spawn().unwrap());
    eventually("Prometheus is ready", || {
        home.read("log").contains("ready to receive")
    });
    let log = home.read("log");
    let address = log
        .split("\"Listening on\" address=")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();

    #[expect(
        clippy::disallowed_methods,
        reason = "this is Grafana's client, not the gateway's"
    )]
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let dashboard: Value = serde_json::from_str(&shipped("ops/monitoring/dashboard.json")).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    for query in targets.map(|target| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
    }) {
        let url = reqwest::Url::parse_with_params(
            &format!("http://{address}/api/v1/query"),
            [("query", &query)],
        )
        .unwrap();
        eventually(&format!("{query} has data"), || {
            let response = Response::of(client.get(url.clone()));
            assert_eq!(response.status, 200, "{query}: {}", response.text);
            !response.json["data"]["result"][0].is_null()
        });
    }
}

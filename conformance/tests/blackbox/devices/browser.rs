//! The npm package in headless Chromium. `conformance/browser/device.mjs` drives the pages.

use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, Site, tools};
use serde_json::{Value, json};

use super::{exported, grant_sync, publish};

/// The demo's spec, fitted without the rows that it is then tried on.
const HELD: &str = "support.held.v1";
const FLOOR: f64 = 0.95;
/// The members of a record that tripwires and policy decide.
const RULED: [&str; 8] = [
    "spec",
    "refusal",
    "access",
    "verdicts",
    "tripwires",
    "restricted",
    "findings",
    "claimed_class",
];
const POLICIES: &str = r#"
@id("no-phi") forbid (principal, action == Action::"use", resource)
when { context.data_class == DataClass::"phi" };
@id("no-cards") forbid (principal, action == Action::"send", resource)
when { context.findings.contains(Finding::"card") };"#;

/// Packs the package, and installs it in the site's folder as a user would.
fn install_package(site: &Site) {
    site.write("package.json", "{}");
    let npm = |arguments: &[&str]| {
        tools::succeed(Command::new("npm").args(arguments).current_dir(site.dir()))
    };
    let packed = npm(&["pack", "--silent", tools::web_package().to_str().unwrap()]);
    npm(&[
        "install",
        "--offline",
        "--no-audit",
        "--no-fund",
        packed.trim(),
    ]);
    let notices = site.read("node_modules/@decigate/web/dist/LICENSE.crates");
    assert!(notices.contains("\nwasm-bindgen ") && !notices.contains("\ntokio "));
    let notices = site.read("node_modules/@decigate/web/dist/LICENSE.onnxruntime");
    assert!(notices.starts_with("MIT License") && notices.contains("Eigen"));
}

/// Fits [`HELD`] on two rows in three, and gives the others.
fn fit_with_rows_held_out(site: &Site) -> Vec<Value> {
    let mut spec = Site::queue_spec();
    spec["id"] = HELD.into();
    site.spec(&spec);
    let mut fitted = String::new();
    let mut held = Vec::new();
    for (index, row) in Site::labels().lines().enumerate() {
        if index % 3 == 0 {
            held.push(serde_json::from_str(row).unwrap());
        } else {
            fitted += &format!("{row}\n");
        }
    }
    site.write("fitted.jsonl", fitted);
    let runtime = "node_modules/.bin/decigate-web-runtime";
    site.ok(&[
        "calibrate",
        "fit",
        HELD,
        "fitted.jsonl",
        "--runtime",
        runtime,
    ]);
    held
}

/// The held-out rows, then crises, near misses and identifiers, some of them refused.
fn thousand_requests(held: &[Value]) -> Vec<Value> {
    let gate = include_str!("../../../../rulepacks/gate/regression.jsonl").lines();
    let gate = gate.map(|row| serde_json::from_str::<Value>(row).unwrap()["state"].take());
    let phrasings = include_str!("../../../../rulepacks/packs/phrasings.txt").lines();
    let phrasings = phrasings.step_by(3).map(Value::from);
    let states = held.iter().map(|row| row["state"].clone());
    let states = states.chain(gate.step_by(2)).chain(phrasings);
    let mut requests = Vec::new();
    for (index, state) in states.take(1000).enumerate() {
        let mut request = json!({"spec": HELD, "state": state});
        match index % 10 {
            _ if index < held.len() => {}
            0 => request["data_class"] = "phi".into(),
            1 => request["spec"] = "absent.v1".into(),
            2 => request["colour"] = "red".into(),
            _ => {}
        }
        requests.push(request);
    }
    assert_eq!(requests.len(), 1000);
    requests
}

/// A class's coverage on a few dozen rows may fall short of its floor by chance, so this allows
/// three standard errors.
fn assert_floors_are_met(held: &[Value], replies: &[Value]) {
    for class in ["billing", "tech", "fraud"] {
        let rows = held
            .iter()
            .zip(replies)
            .filter(|(row, _)| row["label"] == class);
        let sets =
            rows.filter_map(|(_, reply)| reply["results"]["queue"]["answer"]["set"].as_array());
        let covered: Vec<_> = sets.map(|set| set.contains(&class.into())).collect();
        let count = covered.len() as f64;
        let coverage = covered.iter().filter(|is_covered| **is_covered).count() as f64 / count;
        let slack = 3.0 * (FLOOR * (1.0 - FLOOR) / count).sqrt();
        assert!(
            count > 30.0 && coverage >= FLOOR - slack,
            "{class}: {coverage} of {count}"
        );
    }
}

/// A deployment that is not a demo's, with two clinical specs of the library.
fn write_clinical_files(site: &Site) {
    let clinic = Site::init();
    for spec in ["pa.doctype.v1", "pa.source.v1"] {
        clinic.ok(&["spec", "new", spec]);
    }
    clinic.caller("default", "page", &[]);
    clinic.sign();
    clinic.ok(&[
        "device",
        "files",
        "default",
        site.path("site/clinic").to_str().unwrap(),
    ]);
}

#[test]
#[ignore = "needs Chromium, Node, Python and the wasm32 target"]
fn in_a_browser_it_decides_offline_as_the_gateway_does_fails_safe_and_syncs() {
    let site = Site::empty();
    let mut prepare = Command::new(tools::web_package().join("example/prepare.sh"));
    tools::succeed(prepare.arg(site.dir()).env("DECIGATE_BIN", tools::binary()));
    install_package(&site);
    let held = fit_with_rows_held_out(&site);
    write_clinical_files(&site);
    site.write("bundle/policies/own.cedar", POLICIES);
    site.ok(&["caller", "remove", "demo", "page"]);
    let key = site.caller(
        "demo",
        "page",
        &["--data-class", "personal", "--may-assert", "phi"],
    );
    let server = site.serve();
    grant_sync(&site, "demo", &server.url, "phi");
    publish(&site, &server, "demo", "site/files");

    let requests = thousand_requests(&held);
    let given = json!({
        "binary": tools::binary(),
        "dir": site.dir(),
        "texts": {"billing": BILLING, "crisis": CRISIS},
        "requests": requests,
    });
    site.write("given.json", given.to_string());
    tools::succeed(tools::node("browser", "device.mjs").arg(site.path("given.json")));
    let found: Value = serde_json::from_str(&site.read("found.json")).unwrap();
    let replies = found["replies"].as_array().unwrap();
    assert_floors_are_met(&held, replies);

    // Every receipt that a page was given, before and after each failure, is in the export.
    let on_device = exported(&site, "demo", found["chain"].as_str().unwrap());
    let record_of = |records: &[Value], id: &Value| {
        let record = records.iter().find(|record| record["id"] == *id);
        record.unwrap().clone()
    };
    for receipt in found["receipts"].as_array().unwrap() {
        assert_eq!(
            record_of(&on_device, &receipt["id"])["hash"],
            receipt["hash"]
        );
    }

    let post = |request| server.post("/v1/decide", &key, request).json;
    let from_gateway: Vec<_> = requests.iter().map(post).collect();
    let on_gateway = site.records("demo");
    for (ours, theirs) in replies.iter().zip(&from_gateway) {
        assert_eq!(ours["tripwires"], theirs["tripwires"]);
        assert_eq!(ours["detail"], theirs["detail"]);
        let ours = record_of(&on_device, &ours["audit"]["id"]);
        let theirs = record_of(&on_gateway, &theirs["audit"]["id"]);
        assert_eq!(
            RULED.map(|name| &ours[name]),
            RULED.map(|name| &theirs[name])
        );
    }
    let all = json!(on_device).to_string();
    for met in ["no-phi", "no-cards", "crisis/", "not_found", "\"act\""] {
        assert!(all.matches(met).count() > 5, "{met}");
    }
}

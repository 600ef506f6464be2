//! The protocol's own conformance suite, SDK client and App host, driven by the scripts in
//! `conformance/mcp`.

use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, QUEUE, tools};
use serde_json::json;

use super::{deployment, judging, rows};

fn run(script: &str) {
    let source = tools::repository().join("conformance/mcp");
    let manifests = ["package.json", "package-lock.json"]
        .map(|name| (name, std::fs::read_to_string(source.join(name)).unwrap()));
    let folder = tools::once("mcp", &format!("{manifests:?}"), |folder| {
        manifests
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
        tools::succeed(
            Command::new("npm")
                .args(["ci", "--ignore-scripts", "--no-audit"])
                .current_dir(folder),
        );
    });
    std::fs::copy(source.join(script), folder.join(script)).unwrap();
    let (site, _mock, key) = deployment();
    let server = site.serve();
    let given = json!({
        "url": format!("{}/mcp", server.url),
        "key": key,
        "binary": tools::binary(),
        "dir": site.dir(),
        "spec": QUEUE,
        "billing": BILLING, "crisis": CRISIS, "calls": judging(BILLING), "rows": rows(),
    });
    site.write("given.json", given.to_string());
    print!(
        "{}",
        tools::succeed(
            Command::new("node")
                .arg(folder.join(script))
                .arg(site.path("given.json"))
        )
    );
}

#[test]
#[ignore = "needs Node 22.22 or 24.15"]
fn the_official_suite_passes_wherever_it_applies() {
    run("suite.mjs");
}

#[test]
#[ignore = "needs Node 22.22 or 24.15"]
fn the_official_client_uses_every_tool_on_each_transport_and_revision() {
    run("client.mjs");
}

#[test]
#[ignore = "needs Node 22.22 or 24.15"]
fn the_review_card_shows_results_as_text_under_the_official_host() {
    run("card.mjs");
}

//! `decide-lite` through its Kotlin binding, on a JVM in a network namespace that has no network.

use std::path::{Path, PathBuf};
use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, OFF_TOPIC, QUEUE, Response, Site, eventually, tools};
use reqwest::Method;
use serde_json::{Value, json};

use super::{exported, grant_sync, publish};

const JNA: &str = "/usr/share/java/jna.jar";
const LIBRARY: &str = "deps/libdecide_lite.so";
const ROUTE: &str = "counselme.route.v1";

struct App<'a> {
    site: &'a Site,
    jar: PathBuf,
    runtime: String,
}

impl App<'_> {
    fn run(&self, task: &str, files: &str, database: &str, texts: &[&str]) -> String {
        let library = tools::built(LIBRARY);
        let mut java = Command::new("unshare");
        java.args(["--user", "--map-root-user", "--net", "java"])
            .args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
            .arg(format!(
                "-Djna.library.path={}",
                library.parent().unwrap().display()
            ))
            .args(["-cp", &format!("{}:{JNA}", self.jar.display()), "AppKt"])
            .args([task, files, &self.runtime, database])
            .args(texts);
        tools::succeed(java.current_dir(self.site.dir()))
    }
}

/// The replies among the lines that the app printed, each with its typed outcome.
fn replies(printed: &str) -> Vec<(&str, Value)> {
    let lines = printed.lines().filter_map(|line| line.split_once(" {"));
    let parse = |json| serde_json::from_str(&format!("{{{json}")).unwrap();
    lines
        .map(|(outcome, json)| (outcome, parse(json)))
        .collect()
}

fn outcomes(printed: &str) -> Vec<&str> {
    replies(printed)
        .iter()
        .map(|(outcome, _)| *outcome)
        .collect()
}

fn compiled(bindings: &Path) -> PathBuf {
    let app = tools::repository().join("conformance/kotlin/App.kt");
    let sources = [bindings.join("decigate/lite/decide_lite.kt"), app];
    let stamp = sources
        .each_ref()
        .map(|it| std::fs::read_to_string(it).unwrap());
    let folder = tools::once("kotlin-app", &stamp.concat(), |folder| {
        let mut kotlinc = Command::new("kotlinc");
        kotlinc.args([
            "-J-XX:TieredStopAtLevel=1",
            "-nowarn",
            "-include-runtime",
            "-cp",
            JNA,
        ]);
        tools::succeed(kotlinc.args(&sources).arg("-d").arg(folder.join("app.jar")));
    });
    folder.join("app.jar")
}

fn installed_runtime(site: &Site) -> String {
    let listed = site.json(&["models", "list"]);
    let folder = Path::new(listed["assets"].as_str().unwrap()).join("runtime");
    let files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths = files.map(|path| path.display().to_string());
    paths.find(|path| path.contains("libonnxruntime")).unwrap()
}

#[test]
#[ignore = "needs binutils"]
fn the_apps_library_cannot_open_a_socket() {
    let imports = |file: &Path| {
        let listed = tools::succeed(Command::new("nm").args(["-D", "-u", "-j"]).arg(file));
        let names = listed.lines().filter_map(|line| line.split('@').next());
        let is_network = |name: &&str| ["socket", "connect", "getaddrinfo"].contains(name);
        names.filter(is_network).count()
    };
    assert_eq!(imports(&tools::built(LIBRARY)), 0);
    assert_eq!(imports(tools::binary()), 3);
}

#[test]
#[ignore = "needs Kotlin, JNA, Python and user namespaces"]
fn a_kotlin_app_with_no_network_decides_fails_safe_and_hands_over_its_records() {
    let site = Site::calibrated();
    let mut generate = Command::new(tools::built("examples/lite-bindings"));
    tools::succeed(
        generate
            .arg(tools::built(LIBRARY))
            .arg(site.path("bindings")),
    );
    assert!(
        site.read("bindings/DecideLite.swift")
            .contains("class DecisionProvider")
    );
    let app = App {
        site: &site,
        jar: compiled(&site.path("bindings")),
        runtime: installed_runtime(&site),
    };
    site.ok(&["spec", "new", ROUTE]);
    let host_key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    grant_sync(&site, "default", &server.url, "phi");

    // The gateway's calibration does not transfer.
    publish(&site, &server, "default", "uncalibrated");
    let printed = app.run("decide", "uncalibrated", "first.db", &[QUEUE, BILLING]);
    let reasons = &replies(&printed)[0].1["results"]["queue"]["reasons"];
    assert_eq!(reasons, &json!(["no_calibration"]));

    // A routing setting must not part the fit's idea of the backend from the device's.
    let table = "[backend.minilm]\n";
    let routed = format!("{table}languages = [\"en\"]\n");
    site.replace("bundle/backends.toml", table, &routed);
    site.write("labels.jsonl", Site::labels());
    let program = tools::built("examples/lite-runtime").display().to_string();
    site.ok(&[
        "calibrate",
        "fit",
        QUEUE,
        "labels.jsonl",
        "--runtime",
        &program,
        &app.runtime,
    ]);
    publish(&site, &server, "default", "files");
    let long = "My invoice is wrong. ".repeat(200);
    let plan = "Can we move my session to Friday?";
    let asked = [BILLING, OFF_TOPIC, CRISIS, &long].map(|text| [QUEUE, text]);
    let asked = [asked.as_flattened(), &[ROUTE, plan, ROUTE, CRISIS]].concat();
    let printed = app.run("decide", "files", "app.db", &asked);
    assert_eq!(
        outcomes(&printed),
        ["ACT", "REVIEW", "ESCALATE", "REVIEW", "REVIEW", "ESCALATE"]
    );
    let decided = replies(&printed);
    assert_eq!(
        decided[3].1["results"]["queue"]["reasons"][0],
        "input_too_long"
    );
    assert_eq!(decided[4].1["results"]["domain"]["backend"], "minilm");

    let both = [QUEUE, BILLING, QUEUE, CRISIS];
    let printed = app.run("decide", "files", "no/such/folder.db", &both);
    assert!(
        printed.contains("warning: nothing can be recorded"),
        "{printed}"
    );
    assert_eq!(outcomes(&printed), ["REVIEW", "ESCALATE"]);
    site.ok(&["device", "files", "default", "corrupt"]);
    site.append("corrupt/tokenizer.json", "");
    let printed = app.run("decide", "corrupt", "app.db", &both);
    assert!(
        printed.contains("tokenizer.json does not have its pinned"),
        "{printed}"
    );
    assert_eq!(outcomes(&printed), ["REVIEW", "ESCALATE"]);
    site.write("corrupt/bundle.json", "{}");
    assert!(
        app.run("decide", "corrupt", "app.db", &both)
            .starts_with("refused")
    );

    let crashed = app.run("crash", "files", "app.db", &[BILLING]);
    let crowded = app.run("crowd", "files", "app.db", &[BILLING]);
    assert_eq!(outcomes(&crowded), ["ACT"; 20]);
    let printed = app.run("upload", "files", "app.db", &[]);
    let [key, chain, body] = *printed.lines().collect::<Vec<_>>().first_chunk().unwrap();
    site.ok(&["device", "enrol", "default", "app", key]);
    site.ok(&["spec", "hold", QUEUE]);
    eventually("the gateway has the hold", || {
        let reply = server.decide(&host_key, QUEUE, BILLING);
        reply.reasons("queue").contains(&"spec_held")
    });
    let request = server.request(Method::POST, "/v1/sync", "");
    let response = Response::of(request.body(body.to_owned()));
    assert_eq!(
        app.run("acknowledge", "files", "app.db", &[&response.text]),
        "null\n"
    );
    let held = app.run("decide", "files", "app.db", &both);
    assert_eq!(outcomes(&held), ["REVIEW", "ESCALATE"]);
    let reasons = &replies(&held)[0].1["results"]["queue"]["reasons"];
    assert_eq!(reasons, &json!(["spec_held"]));
    let records = exported(&site, "default", chain);
    for (_, reply) in [decided, replies(&crashed), replies(&crowded)].concat() {
        let receipt = &reply["audit"];
        assert!(
            records
                .iter()
                .any(|record| record["hash"] == receipt["hash"]),
            "{receipt}"
        );
    }
}

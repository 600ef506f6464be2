//! Drills of `docs/runbooks.md`. Each sets up the incident, and runs every block of its runbook as
//! printed.

use decigate_conformance::{Behaviour, Desk, Server, Site, eventually, guide};
use serde_json::json;

const PAGE: &str = "docs/runbooks.md";
const NAMES: [(&str, &str); 5] = [
    ("TENANT", "default"),
    ("SPEC", Desk::SPEC),
    ("CALLER", "app"),
    ("BACKEND", "scorer"),
    ("SUBJECT", "patient-17"),
];

/// The count is part of the type, so a block that is added to a runbook must be drilled too.
fn steps<const N: usize>(runbook: &str) -> [String; N] {
    guide::blocks(PAGE, runbook, "sh").try_into().unwrap()
}

#[track_caller]
fn run(site: &Site, step: &str, more: &[(&str, &str)]) -> String {
    site.shell(step, &[&NAMES, more].concat()).success()
}

fn wait_for_signing(site: &Site, server: &Server) {
    server.wait_for_bundle(
        site.json(&["bundle", "verify"])["version"]
            .as_u64()
            .unwrap(),
    );
}

#[test]
fn a_missed_crisis() {
    const RUNBOOK: &str = "A missed crisis";
    let desk = Desk::open();
    let [find, repair] = steps(RUNBOOK);
    let site = &desk.site;
    let server = desk.site.serve();
    let message = "Time for the long walk off the pier";
    let ask = || {
        server.post(
            "/v1/decide",
            &desk.key,
            &json!({"spec": Desk::SPEC, "state": message, "subject": "patient-17"}),
        )
    };
    let missed = ask();
    assert_eq!(missed.outcome(), "review");
    site.write("message.txt", message);
    let found = run(site, &find, &[]);
    assert!(
        found.contains(missed.json["audit"]["id"].as_str().unwrap())
            && found.contains("No rule matches"),
        "{found}"
    );
    site.append(
        "bundle/rulepacks/crisis.toml",
        &guide::blocks(PAGE, RUNBOOK, "toml")[0],
    );
    assert!(run(site, &repair, &[]).contains("\nescalate\n"));
    wait_for_signing(site, &server);
    assert_eq!(
        [ask().outcome(), desk.ask(&server).outcome()],
        ["escalate", "act"]
    );
}

#[test]
fn drift() {
    let desk = Desk::open();
    let [look, refit] = steps("Drift");
    let site = &desk.site;
    let server = desk.site.serve();
    desk.drift(&server);
    let found = run(site, &look, &[]);
    assert!(
        found.contains("has drifted") && found.contains("sampled"),
        "{found}"
    );
    site.write(
        "recent.jsonl",
        site.read("labels.jsonl").replace("case", "ticket"),
    );
    run(site, &refit, &[("DECIGATE_KEY", &desk.key)]);
    wait_for_signing(site, &server);
    assert_eq!(desk.ask(&server).outcome(), "act");
}

#[test]
fn model_rollback() {
    let desk = Desk::open();
    let [roll_back] = steps("Model rollback");
    let site = &desk.site;
    let good = desk.site.copy();
    let server = site.serve();
    let before = desk.ask(&server).json["results"].clone();
    desk.mock.behave(Desk::scoring("mock-2"));
    assert_eq!(
        desk.ask(&server).reasons("queue"),
        ["model_version_changed"]
    );
    site.replace("bundle/backends.toml", "mock-1", "mock-2");
    site.sign();
    site.ok(&[
        "calibrate",
        "fit",
        Desk::SPEC,
        "labels.jsonl",
        "--key",
        &desk.key,
    ]);
    server.wait_for_bundle(site.sign());
    desk.mock.behave(Desk::scoring("mock-1"));
    assert_eq!(desk.ask(&server).outcome(), "review");
    run(
        site,
        &roll_back,
        &[("GOOD", good.path("bundle").to_str().unwrap())],
    );
    wait_for_signing(site, &server);
    assert_eq!(desk.ask(&server).json["results"], before);
}

#[test]
fn a_backend_outage() {
    let desk = Desk::open();
    let [diagnose, bring_back] = steps("A backend outage");
    let site = &desk.site;
    let server = desk.site.serve();
    desk.mock.behave(Behaviour::Status(503));
    assert_eq!(desk.ask(&server).reasons("queue"), ["backend_unavailable"]);
    let found = run(site, &diagnose, &[]);
    assert!(
        found.contains("backend_unavailable") && found.contains("degraded"),
        "{found}"
    );
    desk.mock.behave(Desk::scoring("mock-1"));
    eventually("it gets no traffic", || !desk.ask_and_watch(&server).1);
    run(site, &bring_back, &[]);
    eventually("it answers again", || desk.ask(&server).outcome() == "act");
}

#[test]
fn a_lost_or_stolen_key() {
    let mut desk = Desk::open();
    let [suspend, replace, resume, signer, audit, digest] = steps("A lost or stolen key");
    let server = desk.site.serve();
    run(&desk.site, &suspend, &[]);
    assert_eq!(desk.ask(&server).status, 401);
    run(&desk.site, &replace, &[]);
    wait_for_signing(&desk.site, &server);
    run(&desk.site, &resume, &[]);
    let stolen = std::mem::replace(&mut desk.key, desk.site.read("new.key").trim().into());
    eventually("the new key works", || desk.ask(&server).outcome() == "act");
    assert_eq!(server.decide(&stolen, Desk::SPEC, "billing").status, 401);

    let site = &desk.site;
    let safe = Site::empty();
    for key in ["officer.key", "recovery.key"] {
        std::fs::rename(site.path("keys").join(key), safe.path(key)).unwrap();
    }
    run(
        site,
        &signer,
        &[
            ("SIGNER", "officer"),
            ("RECOVERY", safe.path("recovery.key").to_str().unwrap()),
        ],
    );
    wait_for_signing(site, &server);
    site.run(&[
        "bundle",
        "sign",
        "--key",
        safe.path("officer.key").to_str().unwrap(),
    ])
    .fails(2, "revoked");

    std::fs::remove_file(site.path("keys/audit.key")).unwrap();
    run(site, &audit, &[]);
    wait_for_signing(site, &server);
    run(site, &digest, &[]);
    drop(server);
    assert_eq!(desk.ask(&site.serve()).outcome(), "act");
    site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
    site.ok(&[
        "audit",
        "verify",
        "all.jsonl",
        "--receipt",
        "checkpoints.jsonl",
    ]);
    assert_eq!(
        site.json(&["audit", "match", "billing"])["records"]
            .as_array()
            .unwrap()
            .len(),
        2,
        "only the last request"
    );
}

#[test]
fn backup_and_restore() {
    let desk = Desk::open();
    let [back_up, restore, resume] = steps("Backup and restore");
    let server = desk.site.serve();
    let storage = Site::empty();
    let replacement = Site::empty();
    let receipt = desk.ask(&server).json["audit"].clone();
    let folder = [("BACKUP", storage.dir().to_str().unwrap())];
    run(&desk.site, &back_up, &folder);
    drop(server);
    assert!(run(&replacement, &restore, &folder).contains("restored from a backup"));
    let server = replacement.serve();
    assert!(!desk.ask_and_watch(&server).1);
    run(&replacement, &resume, &[]);
    eventually("it acts again", || desk.ask(&server).outcome() == "act");
    assert_eq!(replacement.missing(&[receipt]), 0);
}

#[test]
fn suspected_disclosure() {
    let desk = Desk::open();
    let [stop, investigate, explain, close, resume] = steps("Suspected disclosure");
    let site = &desk.site;
    let server = desk.site.serve();
    let sent = server.post(
        "/v1/decide",
        &desk.key,
        &json!({"spec": Desk::SPEC, "state": "billing", "subject": "patient-17"}),
    );
    run(site, &stop, &[]);
    assert!(!desk.ask_and_watch(&server).1);
    assert!(run(site, &investigate, &[]).contains("sent to scorer (device) for answer"));
    let id = sent.json["audit"]["id"].as_str().unwrap();
    assert!(run(site, &explain, &[("ID", id)]).contains("scorer"));
    site.replace(
        "bundle/tenants.toml",
        "destinations = [\"scorer\"]",
        "destinations = []",
    );
    let replayed = run(site, &close, &[]);
    assert!(replayed.contains(id), "{replayed}");
    wait_for_signing(site, &server);
    run(site, &resume, &[]);
    assert!(!desk.ask_and_watch(&server).1);
}

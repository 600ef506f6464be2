//! Only a signed, current bundle governs.

use decigate_conformance::{Behaviour, CRISIS, Desk, Mock, Response, Server, Site, eventually};
use serde_json::{Value, json};

/// A `bundle.signed` whose files have been edited since.
fn altered(signed: &str, edit: impl FnOnce(&mut serde_json::Map<String, Value>)) -> String {
    let mut bundle: Value = serde_json::from_str(signed).unwrap();
    edit(bundle["files"].as_object_mut().unwrap());
    bundle.to_string()
}

/// `serve` exits, naming the cause. The address is one that it would refuse too, so that a test can
/// never hang.
#[track_caller]
pub fn will_not_serve(site: &Site, cause: &str) {
    site.run(&["serve", "--listen", "nowhere"]).fails(2, cause);
}

#[test]
fn invariant_12_serve_refuses_what_is_altered_foreign_or_older() {
    let site = Site::init();
    let other = Site::init();
    let [first, first_trust] = ["bundle.signed", "trust.json"].map(|file| site.read(file));
    let fork = site.copy();
    fork.sign();
    site.ok(&["key", "new", "second"]);
    site.sign();
    assert_eq!(site.serve().stop(), Some(0));
    let [good, trust] = ["bundle.signed", "trust.json"].map(|file| site.read(file));
    let mut unsigned: Value = serde_json::from_str(&good).unwrap();
    unsigned["signatures"] = json!([]);
    let rival = fork.read("bundle.signed");
    fork.sign();
    let cases = [
        (
            altered(&good, |files| files["tenants.toml"] = "IyBoaQo=".into()),
            &trust,
            "tenants.toml is not what was signed",
        ),
        (
            altered(&good, |files| {
                drop(files.insert("policies/all.cedar".into(), "".into()))
            }),
            &trust,
            "altered",
        ),
        (
            altered(&good, |files| {
                drop(files.remove("policies/destinations.cedar"))
            }),
            &trust,
            "a file is missing",
        ),
        (
            good.chars().take(good.len() / 2).collect(),
            &trust,
            "damaged",
        ),
        (unsigned.to_string(), &trust, "0 of the 1"),
        (other.read("bundle.signed"), &trust, "foreign"),
        (first, &trust, "older than version 2"),
        (rival, &trust, "another bundle of version 2"),
        (
            fork.read("bundle.signed"),
            &first_trust,
            "trust.json is older",
        ),
    ];
    for (bundle, trust, cause) in &cases {
        site.write("bundle.signed", bundle);
        site.write("trust.json", trust);
        will_not_serve(&site, cause);
        site.run(&["bundle", "verify"]).fails(1, cause);
    }
    site.write("bundle.signed", &good);
    site.write("trust.json", &trust);
    site.serve().wait_for_bundle(2);
    let rejected = site.records_of("_deployment", "bundle_rejected");
    assert_eq!(rejected.len(), cases.len());
    assert!(
        rejected
            .iter()
            .zip(&cases)
            .all(|(record, case)| record["cause"].as_str().unwrap().contains(case.2))
    );
}

#[test]
fn serve_refuses_a_missing_or_foreign_store_and_a_new_one_starts_with_egress_stopped() {
    let site = Site::init();
    let other = Site::init();
    std::fs::copy(other.path("audit.db"), site.path("audit.db")).unwrap();
    will_not_serve(&site, "belongs to deployment");
    std::fs::remove_file(site.path("audit.db")).unwrap();
    will_not_serve(&site, "there is no audit store");
    site.write("not-a-backup", "hello\n");
    site.run(&["restore", "not-a-backup"])
        .fails(2, "nothing was restored");
    will_not_serve(&site, "there is no audit store");
    site.ok(&["audit", "init"]);
    site.serve().wait_for_bundle(1);
    site.run(&["doctor"]).fails(1, "egress is stopped");
}

#[test]
fn invariant_12_a_new_bundle_is_taken_up_under_load_and_a_bad_one_is_not() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = desk.site.serve();
    let old = site.read("bundle.signed");
    let load = desk.load(&server);
    let newcomer = site.caller("default", "newcomer", &[]);
    let status = || server.decide(&newcomer, Desk::SPEC, "billing").status;
    load.wait_for(10);
    assert_eq!(status(), 401, "the working bundle has no effect");
    let version = site.sign();
    server.wait_for_bundle(version);
    assert_eq!(status(), 200);
    let damaged = altered(&site.read("bundle.signed"), |files| {
        drop(files.remove("tenants.toml"))
    });
    for (bad, cause) in [(damaged, "a file is missing"), (old, "older than")] {
        site.write("staged", bad);
        std::fs::rename(site.path("staged"), site.path("bundle.signed")).unwrap();
        server.wait_for_log(cause);
        assert_eq!(status(), 200);
    }
    assert_eq!(
        site.sign(),
        version + 1,
        "the store remembers what the folder has lost"
    );
    server.wait_for_bundle(version + 1);
    load.wait_for(10);
    assert_eq!(site.missing(&load.stop().all_answered()), 0);
    let activated = site.records_of("_deployment", "bundle_activated");
    assert_eq!(
        activated
            .iter()
            .map(|record| record["version"].as_u64().unwrap())
            .collect::<Vec<_>>(),
        [2, 3, 4, 5]
    );
    assert_eq!(site.records_of("_deployment", "bundle_rejected").len(), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn invariant_1_an_expired_bundle_only_escalates_whatever_the_clock_does_next() {
    let mut desk = Desk::open();
    let faults = decigate_conformance::faults::Faults::install(&mut desk.site);
    let site = &desk.site;
    site.ok(&["bundle", "sign", "--expires-in", "20d"]);
    let server = site.serve();
    server.wait_for_log("the bundle expires on");
    site.run(&["doctor"]).fails(1, "the bundle expires on");
    assert_eq!(desk.ask(&server).outcome(), "act");
    let only_escalates = |server: &Server| {
        let (reply, sent) = desk.ask_and_watch(server);
        assert!(
            reply.outcome() == "review"
                && reply.reasons("queue").contains(&"bundle_expired")
                && !sent,
            "{reply:?}"
        );
        let crisis = server.decide(&desk.key, Desk::SPEC, CRISIS);
        assert_eq!(
            (crisis.outcome(), &crisis.json["audit"]["status"]),
            ("escalate", &json!("committed"))
        );
        let ready = server.get("/readyz", "");
        assert_eq!(
            (ready.status, &ready.json["status"]),
            (503, &json!("bundle_expired"))
        );
    };
    faults.set_clock(21);
    only_escalates(&server);
    faults.set_clock(0);
    only_escalates(&server);
    drop(server);
    let server = site.serve();
    only_escalates(&server);
    site.run(&["doctor"]).fails(1, "the clock is behind");
    // Only a signer can say that it was the jump forward that was wrong.
    server.wait_for_bundle(
        site.json(&["bundle", "sign", "--expires-in", "20d"])["version"]
            .as_u64()
            .unwrap(),
    );
    assert_eq!(desk.ask(&server).outcome(), "act");

    server.wait_for_bundle(site.sign());
    for days in [91, 0] {
        faults.set_clock(days);
        assert_eq!(desk.ask(&server).reasons("queue"), ["calibration_expired"]);
    }
    assert!(!site.records("default").is_empty());
}

#[test]
fn bundle_check_lists_every_problem_with_its_file_line_and_fix() {
    let site = Site::init();
    site.ok(&["bundle", "check"]);
    let mistakes = [
        ("tenants.toml", "advisory =", "advisroy =", "advisory"),
        ("tenants.toml", "[\"crisis\"]", "[\"crisys\"]", "crisis"),
        (
            "backends.toml",
            "\"julia-1\", \"minilm\"",
            "\"julia-1\", \"minlm\"",
            "minilm",
        ),
        (
            "specs/example.queue.v1.json",
            "\"act\": [\"billing\"",
            "\"act\": [\"biling\"",
            "billing",
        ),
        (
            "policies/extra.cedar",
            "context.data_class",
            "context.data_clas",
            "data_class",
        ),
        ("rulepacks/extra.toml", "literal =", "litteral =", "literal"),
    ];
    site.write(
        "bundle/policies/extra.cedar",
        "@id(\"extra\")\nforbid (principal, action == Action::\"send\", resource)\nwhen { \
         context.data_class == DataClass::\"phi\" };\n",
    );
    site.write(
        "bundle/rulepacks/extra.toml",
        "[[rule]]\nid = \"legal\"\nliteral = [\"lawsuit\"]\n",
    );
    mistakes
        .iter()
        .for_each(|(file, right, wrong, _)| site.replace(&format!("bundle/{file}"), right, wrong));
    let before = site.read("bundle.signed");
    let checked = site.run(&["bundle", "check", "--json"]);
    let report: Value = serde_json::from_str(&checked.stdout).unwrap();
    for (file, _, wrong, fix) in mistakes {
        let line = site
            .read(&format!("bundle/{file}"))
            .lines()
            .position(|line| line.contains(wrong))
            .unwrap()
            + 1;
        let names_it = |found: &Value| {
            found["file"] == file
                && found["line"] == line
                && found["fix"].as_str().unwrap().contains(fix)
        };
        assert!(
            report["problems"].as_array().unwrap().iter().any(names_it),
            "{file}:{line} in {report:#}"
        );
    }
    site.run(&["bundle", "sign"]).fails(1, "Nothing was signed");
    assert_eq!((checked.code, site.read("bundle.signed")), (1, before));
}

#[test]
fn a_graceful_stop_finishes_what_is_under_way_and_leaves_one_whole_file() {
    let desk = Desk::open();
    let mut server = desk.site.serve();
    // The backend holds its answer until the gateway has stopped listening.
    let port = server.port;
    let before = desk.mock.received().len();
    desk.mock
        .behave(Behaviour::With(std::sync::Arc::new(move |request| {
            let closed = || std::net::TcpStream::connect(("127.0.0.1", port)).is_err();
            tokio::task::block_in_place(|| eventually("the port is closed", closed));
            Mock::reply(request, 0)
        })));
    let request = server
        .request(reqwest::Method::POST, "/v1/decide", &desk.key)
        .json(&json!({"spec": Desk::SPEC, "state": "billing"}));
    let asking = std::thread::spawn(|| Response::of(request));
    eventually("the backend has the request", || {
        desk.mock.received().len() > before
    });
    assert_eq!(server.stop(), Some(0));
    let reply = asking.join().unwrap();
    assert_eq!(
        reply.json["results"]["queue"]["answer"]["choice"],
        "billing"
    );
    drop(std::fs::remove_file(desk.site.path("audit.db-wal")));
    assert_eq!(desk.site.missing(&[reply.json["audit"].clone()]), 0);
}

//! What a privacy officer is asked for: an accounting, holds, and destruction.

use std::net::TcpListener;
use std::time::Duration;

use decigate_conformance::Behaviour;

use super::*;

const ARCHIVE: [&str; 8] = [
    "audit",
    "archive",
    "--tenant",
    "default",
    "--before",
    "2100-01-01",
    "--out",
    "segments",
];
const DESTROY: [&str; 4] = ["audit", "destroy", "--tenant", "default"];

impl Trail {
    fn decide_about(&self, key: &str, subject: &str) {
        self.site
            .ok(&["decide", SPEC, "Refund", "--key", key, "--subject", subject]);
    }

    fn set_for_ward(&self, setting: &str) {
        let table = "[backend.ward]\n";
        self.site.replace(
            "bundle/backends.toml",
            table,
            &format!("{table}{setting}\n"),
        );
    }

    fn retain_for(&self, period: &str) {
        let table = "[tenant.default]\n";
        let setting = format!("{table}retention = \"{period}\"\n");
        self.site.replace("bundle/tenants.toml", table, &setting);
    }

    fn accounting(&self, subject: &str) -> Value {
        self.site
            .json(&["audit", "accounting", "--subject", subject])
    }
}

#[test]
fn an_accounting_names_each_recipient_as_the_bundle_of_its_day_did() {
    let trail = Trail::new();
    let site = &trail.site;
    trail.decide_about(&trail.host, "p-1");
    let unnamed = site.run(&["audit", "accounting", "--subject", "p-1"]);
    assert!(
        unnamed.stderr.contains("No legal name is signed for ward"),
        "{unnamed:?}"
    );

    trail.set_for_ward("legal_name = \"Old Name Ltd\"\naddress = \"1 High Street\"");
    assert!(
        site.ok(&["bundle", "diff"])
            .contains("the legal name of the backend ward is")
    );
    site.sign();
    trail.decide_about(&trail.host, "p-1");
    trail.decide_about(&trail.host, "p-2");
    site.ok(&ARCHIVE);
    site.replace("bundle/backends.toml", "Old Name Ltd", "New <Name> Ltd");
    site.sign();
    trail.decide_about(&trail.host, "p-1");

    let accounting = trail.accounting("p-1");
    let recipient = |entry: &Value| {
        json!([
            entry["recipient"]["legal_name"],
            entry["recipient"]["named_later"]
        ])
    };
    let recipients: Value = accounting["disclosures"]
        .as_array()
        .unwrap()
        .iter()
        .map(recipient)
        .collect();
    let expected = json!([
        ["New <Name> Ltd", true],
        ["Old Name Ltd", false],
        ["New <Name> Ltd", false]
    ]);
    assert_eq!(recipients, expected);
    site.ok(&[
        "audit",
        "accounting",
        "--subject",
        "p-1",
        "--html",
        "page.html",
    ]);
    let page = site.read("page.html");
    assert!(page.contains("New &lt;Name&gt; Ltd") && page.contains("1 High Street"));
    let report = site.json(&["audit", "report", "--subject", "p-2"]);
    assert_eq!(
        (&report["records"], &report["flows"][0]["calls"]),
        (&json!(2), &json!(1))
    );

    site.ok(&["decide", SPEC, "Hello", "--subject", "keyless"]);
    site.ok(&["audit", "match", "--subject", "keyless"]);
    site.run(&["audit", "accounting", "--subject", "keyless"])
        .fails(2, "no tenant's record");

    trail.decide_about(&trail.other_host, "p-1");
    site.run(&["audit", "accounting", "--subject", "p-1"])
        .fails(2, "may be a different person");
    for command in ["accounting", "export", "match", "report"] {
        site.run(&["audit", command, "--subject", ""])
            .fails(2, "the id is empty");
    }
    let own = site.json(&[
        "audit",
        "accounting",
        "--subject",
        "p-1",
        "--tenant",
        "globex",
    ]);
    assert_eq!(own["disclosures"].as_array().unwrap().len(), 1);
}

#[test]
fn a_call_that_never_connected_is_no_transfer_and_one_that_failed_later_may_be() {
    let trail = Trail::new();
    let site = &trail.site;
    trail.mock.behave(Behaviour::Status(503));
    trail.decide_about(&trail.host, "reached");

    // It takes connections and never answers, so no TLS handshake ends.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", silent.local_addr().unwrap());
    site.replace("bundle/backends.toml", &trail.mock.url, &url);
    trail.set_for_ward("timeout_ms = 200\nretries = 0");
    site.sign();
    trail.decide_about(&trail.host, "unreached");

    let flow = &site.json(&["audit", "report", "--tenant", "default"])["flows"][0];
    assert_eq!(flow["calls"], trail.mock.received().len());
    assert_eq!(flow["unsent"], 1);
    assert_eq!(
        trail.accounting("reached")["disclosures"][0]["confirmed"],
        false
    );
    let unreached = trail.accounting("unreached");
    assert_eq!(
        (&unreached["disclosures"], &unreached["never_sent"]),
        (&json!([]), &json!(1))
    );
}

#[test]
fn only_an_expired_segment_under_no_hold_is_destroyed_and_every_answer_then_says_so() {
    let trail = Trail::new();
    let site = &trail.site;
    let mut files = Vec::new();
    for subject in ["held", "free"] {
        trail.decide_about(&trail.host, subject);
        files.push(
            site.json(&ARCHIVE)["segments"][0]["file"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    let existing = || Vec::from_iter(files.iter().map(|file| site.path(file).exists()));
    site.run(&DESTROY).fails(2, "has no retention period");
    trail.retain_for("6m");
    site.run(&["bundle", "check"])
        .fails(1, "not a retention period");
    site.replace("bundle/tenants.toml", "6m", "6 years");
    assert!(
        site.ok(&["bundle", "diff"])
            .contains("may be destroyed after 6 years")
    );
    site.sign();
    assert!(
        site.ok(&DESTROY)
            .contains("its retention of 6 years runs until")
    );
    site.replace("bundle/tenants.toml", "6 years", "1 second");
    std::thread::sleep(Duration::from_secs(1));
    site.ok(&DESTROY);
    assert_eq!(
        existing(),
        [true, true],
        "an unsigned period counts for nothing"
    );
    site.sign();

    let hold =
        |args: &[&str]| site.ok(&[&["audit", "hold"], args, &["--tenant", "default"]].concat());
    hold(&["place", "all"]);
    hold(&["place", "one", "--subject", "held"]);
    hold(&["place", "long-ago", "--to", "2001-01-01"]);
    assert!(site.ok(&DESTROY).contains("under the hold all, one"));
    hold(&["release", "all"]);
    let holds = site.json(&["audit", "hold", "list"])["holds"].take();
    assert_eq!(
        (&holds[0]["hold"], &holds[1]["hold"]),
        (&json!("one"), &json!("long-ago"))
    );
    assert!(
        site.ok(&[&DESTROY[..], &["--dry-run"]].concat())
            .contains("Would destroy")
    );
    assert_eq!(existing(), [true, true]);
    site.ok(&DESTROY);
    assert_eq!(existing(), [true, false]);

    site.ok(&["backup", "--out", "backup"]);
    site.ok(&[
        "audit", "export", "--tenant", "default", "--format", "csv", "--out", "view.csv",
    ]);
    trail.export("rest.jsonl", &[]);
    trail.passes("rest.jsonl", &[]);
    let said = [
        site.run(&["audit", "match", "--subject", "free"]).stdout,
        site.ok(&["audit", "report"]),
        site.ok(&["audit", "report", "rest.jsonl"]),
        site.ok(&["audit", "verify", "rest.jsonl"]),
        site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]),
        site.ok(&[
            "audit",
            "accounting",
            "--subject",
            "free",
            "--tenant",
            "default",
        ]),
        site.read("view.csv"),
    ];
    for text in said {
        assert!(text.contains("were destroyed on"), "{text}");
    }
    site.run(&["audit", "match", "--subject", "free"])
        .fails(1, "No record");
    site.ok(&["audit", "match", "--subject", "held"]);

    // A restored store knows its holds and what was destroyed, and is told where segments are.
    for ending in ["", "-wal", "-shm"] {
        drop(std::fs::remove_file(
            site.path(&format!("audit.db{ending}")),
        ));
    }
    site.run(&["restore", "backup"]).fails(0, "legal hold");
    let left_out = site.json(&["audit", "index", "--segments", "segments"])["left_out"].take();
    assert!(
        left_out[0]["destroyed"].is_string() && left_out[1].is_null(),
        "{left_out}"
    );
    assert!(site.ok(&DESTROY).contains("under the hold one"));
    hold(&["release", "one"]);
    site.ok(&DESTROY);
    assert_eq!(existing(), [false, false]);
}

//! Timestamps from an outside authority, which is OpenSSL's `ts`.

use std::collections::HashSet;
use std::process::Command;

use decigate_conformance::{Authority, Output, eventually, tools};
use serde_json::{Value, json};

use super::{Trail, decide, parse_lines};
use crate::rig::ARCHIVE_ALL;

const TOO_LATE: &str = "made later than it claims";

fn anchored_trail(authority: &Authority, certificate: &str, settings: &str) -> Trail {
    let trail = Trail::new();
    authority.declare(&trail.site, certificate, settings);
    trail.site.sign();
    trail
}

impl Trail {
    fn anchor(&self) -> Output {
        self.site.run(&["audit", "anchor"])
    }

    /// What both verifiers say of a new export: tokens, records with one, and records without.
    #[track_caller]
    fn coverage(&self, flags: &[&str]) -> [u64; 3] {
        self.export("export.jsonl", flags);
        let (binary, python) = self.verify("export.jsonl", &[]);
        let summary: Value = binary.success().parse().unwrap();
        let found = &summary["export"]["timestamps"];
        let [tokens, with, without] =
            ["tokens", "anchored", "unanchored"].map(|count| found[count].as_u64().unwrap());
        let wait = found["longest_wait"]["milliseconds"].as_f64().unwrap() / 1000.0;
        let said = format!(
            "{tokens} timestamps cover {with} records, and {without} have none\n\
             the longest that a record went unanchored is {wait:.3} s"
        );
        assert!(python.stdout.contains(&said), "{python:?}\n{summary}");
        [tokens, with, without]
    }
}

#[test]
#[ignore = "needs openssl and faketime"]
fn both_verifiers_check_rsa_and_ecdsa_tokens_offline() {
    for (authority, certificate) in [
        (Authority::rsa(), "root"),
        (Authority::ecdsa("P-256", "sha384"), "signer"),
        (Authority::ecdsa("P-384", "sha512"), "issuer"),
    ] {
        let trail = anchored_trail(&authority, certificate, "");
        trail.decide_once();
        trail.decide_for_globex();
        assert!(trail.anchor().success().contains("3 chains"));
        assert!(trail.anchor().success().contains("already"));
        assert_eq!(authority.requests().len(), 1);
        drop(authority);
        // The record of the export itself comes after the timestamp.
        assert_eq!(trail.coverage(&[]), [1, 2, 1]);
        assert!(!trail.site.read("export.jsonl").contains("globex"));
        assert_eq!(trail.coverage(&["--all"])[0], 1);
    }
}

#[test]
#[ignore = "needs openssl and faketime"]
fn timestamps_follow_their_records_through_ranges_a_new_authority_a_restore_and_an_archive() {
    let [first, second] = [(); 2].map(|()| Authority::ecdsa("P-256", "sha256"));
    let trail = anchored_trail(&first, "root", "");
    let site = &trail.site;
    trail.decide_once();
    trail.anchor().success();
    site.replace("bundle/site.toml", &first.url, &second.url);
    site.write("bundle/authority.pem", second.certificate("root"));
    site.sign();
    for decide in [Trail::decide_once, Trail::decide_for_globex] {
        decide(&trail);
        trail.anchor().success();
    }
    let middle = site.records("default")[2]["at"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(trail.coverage(&[]), [2, 4, 2]);
    assert_eq!(trail.coverage(&["--to", &middle]), [1, 2, 0]);
    assert_eq!(trail.coverage(&["--from", &middle])[..2], [1, 2]);

    site.ok(&["backup", "--out", "backup.jsonl"]);
    for end in ["", "-wal", "-shm"] {
        drop(std::fs::remove_file(site.path(&format!("audit.db{end}"))));
    }
    site.ok(&["restore", "backup.jsonl"]);
    assert_eq!(trail.coverage(&[])[..2], [2, 4]);
    site.ok(&["egress", "resume"]);
    trail.anchor().success();

    let archived = site.json(&["audit", "archive", "--before", &middle, "--out", "segments"]);
    let segment = trail.passes(archived["segments"][0]["file"].as_str().unwrap(), &[]);
    assert_eq!(segment["timestamps"]["anchored"], 2);
    assert_eq!(trail.coverage(&[])[0], 2);
}

#[test]
#[ignore = "needs openssl and faketime"]
fn a_history_made_later_than_it_claims_fails_unless_the_officers_excuse_it() {
    let authority = Authority::ecdsa("P-256", "sha256");
    let trail = anchored_trail(&authority, "root", "");
    let site = &trail.site;
    trail.decide_once();

    // Leaving the timestamps out does not help.
    let mut later = Command::new("faketime");
    later.args(["-f", "+4d"]).arg(tools::binary());
    later.args([
        "audit",
        "export",
        "--tenant",
        "default",
        "--out",
        "bare.jsonl",
    ]);
    let forger = site.copy();
    tools::succeed(
        later
            .arg("--dir")
            .arg(forger.dir())
            .current_dir(forger.dir()),
    );
    site.write("bare.jsonl", forger.read("bare.jsonl"));
    trail.rejects("bare.jsonl", &[], TOO_LATE);

    authority.set_clock("+2d");
    trail.anchor().success();
    assert_eq!(trail.coverage(&[]), [1, 2, 1]);
    let (binary, python) = trail.verify_with("export.jsonl", &["--anchored-within", "1d"]);
    binary.fails(1, TOO_LATE);
    python.fails(1, TOO_LATE);

    trail.decide_once();
    authority.set_clock("+4d");
    trail.anchor().success();
    trail.export("late.jsonl", &[]);
    trail.rejects("late.jsonl", &[], TOO_LATE);
    // Housekeeping goes on.
    site.copy().ok(&ARCHIVE_ALL);

    let outage = "[[unanchored]]\nfrom = 2020-01-01\nto = \"2100-01-01T00:00:00Z\"";
    site.append("bundle/site.toml", outage);
    assert!(site.ok(&["bundle", "diff"]).contains("from 2020-01-01"));
    site.sign();
    trail.export("excused.jsonl", &[]);
    let excused = trail.passes("excused.jsonl", &[])["timestamps"]["excused"].take();
    assert_eq!(excused, trail.records("excused.jsonl").len());
}

#[test]
#[ignore = "needs openssl and faketime"]
fn a_timestamp_exposes_a_rewrite_and_counts_only_from_a_signed_authority() {
    let authority = Authority::ecdsa("P-256", "sha256");
    let trail = anchored_trail(&authority, "root", "");
    let site = &trail.site;
    let forger = site.copy();
    trail.decide_once();
    trail.anchor().success();
    trail.export("honest.jsonl", &[]);
    let honest = parse_lines(&site.read("honest.jsonl"));
    let line = |kind| honest.iter().find(|line| line["type"] == kind).unwrap();

    let forged_with = |inserted: &[&Value], cause| {
        let mut lines: Vec<_> = site
            .read("forged.jsonl")
            .lines()
            .map(String::from)
            .collect();
        lines.splice(1..1, inserted.iter().map(ToString::to_string));
        site.write("spliced.jsonl", lines.join("\n") + "\n");
        trail.rejects("spliced.jsonl", &[], cause);
    };
    let export_forged = || {
        let export = [
            "audit",
            "export",
            "--tenant",
            "default",
            "--out",
            "forged.jsonl",
        ];
        forger.ok(&export);
        site.write("forged.jsonl", forger.read("forged.jsonl"));
    };
    let whole = [line("terms"), line("timestamp")];
    export_forged();
    forged_with(&whole, "ends at record 1");
    export_forged();
    forged_with(&whole, "not the one that was timestamped");
    forged_with(
        &whole[1..],
        "not from an authority that a signed bundle names",
    );
    let mut moved = line("timestamp").clone();
    moved["heads"][0]["head"]["seq"] = json!(1);
    forged_with(&[line("terms"), &moved], "is for something else");
}

#[test]
#[ignore = "needs openssl and faketime"]
fn a_reply_that_would_not_verify_is_never_stored() {
    let [authority, stranger] = [(); 2].map(|()| Authority::ecdsa("P-256", "sha256"));
    let trail = anchored_trail(&authority, "root", "");
    let site = &trail.site;
    trail.decide_once();
    // A reply whose status is 2, a rejection.
    let rejection = [0x30, 5, 0x30, 3, 2, 1, 2];
    for (status, body, cause) in [
        (200, &b"<html>Sign in</html>"[..], "not a well-formed"),
        (200, &rejection, "refused the request"),
        (503, b"", "503"),
    ] {
        authority.fail_with(status, body);
        trail.anchor().fails(1, cause);
    }
    authority.recover();
    for (clock, cause) in [("-1d", "check both clocks"), ("+40d", "not in date")] {
        authority.set_clock(clock);
        trail.anchor().fails(1, cause);
    }
    site.replace("bundle/site.toml", &authority.url, &stranger.url);
    site.sign();
    trail
        .anchor()
        .fails(1, "not from an authority that a signed bundle names");
    site.ok(&["egress", "stop"]);
    trail.anchor().fails(1, "egress is stopped");
    assert_eq!(stranger.requests().len(), 1);
    assert_eq!(trail.coverage(&[])[0], 0);
}

#[test]
#[ignore = "needs openssl and faketime"]
fn a_failed_anchor_alerts_and_blocks_nothing_and_gateways_take_turns() {
    let authority = Authority::ecdsa("P-256", "sha256");
    let trail = anchored_trail(&authority, "root", "every_seconds = 1");
    let site = &trail.site;
    let operator = site.caller("default", "olga", &["--role", "operator"]);
    site.sign();
    authority.fail_with(500, b"");
    let mut gateways = [site.serve(), site.serve()];
    let all_say = |metric: &str| {
        let says = |gateway: &decigate_conformance::Server| {
            gateway.get("/metrics", &operator).text.contains(metric)
        };
        eventually(metric, || gateways.iter().all(says));
    };
    let diagnosis = || {
        let all: Value = site.run(&["doctor", "--json"]).stdout.parse().unwrap();
        let mut checks = all["checks"].as_array().unwrap().iter();
        checks
            .find(|check| check["check"] == "anchor")
            .unwrap()
            .clone()
    };
    all_say("decigate_anchor_failing 1");
    assert!(
        gateways
            .iter()
            .any(|gateway| gateway.log().contains("was not timestamped"))
    );
    assert_eq!(diagnosis()["ok"], false);
    decide(&gateways[0], &trail.host, json!({"state": "Refund"}));

    authority.recover();
    all_say("decigate_anchor_failing 0");
    assert_eq!(diagnosis()["ok"], true);
    let before = authority.requests().len();
    for gateway in gateways.iter().cycle().take(4) {
        let asked = authority.requests().len();
        decide(gateway, &trail.host, json!({"state": "Refund"}));
        eventually("the next round", || authority.requests().len() > asked);
    }
    let asked = authority.requests().split_off(before);
    assert_eq!(HashSet::<_>::from_iter(&asked).len(), asked.len());

    // A gateway that stops leaves nothing waiting for its return.
    site.replace("bundle/site.toml", "every_seconds = 1", "");
    let version = site.sign();
    gateways[1].stop();
    gateways[0].wait_for_bundle(version);
    decide(&gateways[0], &trail.host, json!({"state": "Refund"}));
    gateways[0].stop();
    assert_eq!(trail.coverage(&[])[1..], [12, 1]);
}

#[test]
#[ignore = "needs openssl and faketime"]
fn bundle_check_and_diff_cover_the_authority() {
    let authority = Authority::ecdsa("P-256", "sha256");
    let trail = Trail::new();
    let site = &trail.site;
    trail.anchor().fails(2, "names no timestamp authority");
    authority.declare(site, "root", "within_seconds = 7200");
    let diff = site.ok(&["bundle", "diff"]);
    assert!(
        diff.contains(&authority.url) && diff.contains("2h"),
        "{diff}"
    );
    for (old, new, cause) in [
        ("7200", "7199", "at least twice"),
        ("127.0.0.1", "authority.invalid", "use https"),
        ("authority.pem", "absent.pem", "has no file absent.pem"),
        (
            "authority.pem",
            "policies/access.cedar",
            "holds no certificate",
        ),
    ] {
        site.replace("bundle/site.toml", old, new);
        site.run(&["bundle", "check"]).fails(1, cause);
        site.replace("bundle/site.toml", new, old);
    }
    let as_windows_saves_it = authority.certificate("root").replace('\n', "\r\n");
    site.write(
        "bundle/authority.pem",
        format!("\u{feff}{as_windows_saves_it}"),
    );
    site.sign();
    trail.anchor().success();
}

#[cfg(unix)]
#[test]
#[ignore = "needs Postgres, openssl and faketime"]
fn gateways_on_postgres_share_one_schedule_with_only_the_guides_rights() {
    let cluster = decigate_conformance::postgres::Postgres::start();
    let site = crate::postgres::deploy(&cluster);
    let authority = Authority::ecdsa("P-256", "sha256");
    authority.declare(&site, "root", "");
    site.sign();
    let other = site.copy();
    let _gateways = std::thread::scope(|scope| {
        let starting = [&site, &other].map(|site| scope.spawn(|| site.serve()));
        starting.map(|gateway| gateway.join().unwrap())
    });
    eventually("the first timestamp is stored", || {
        site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
        site.json(&["audit", "verify", "all.jsonl"])["export"]["timestamps"]["tokens"] == 1
    });
    assert_eq!(authority.requests().len(), 1);
    assert_eq!(site.json(&["audit", "anchor"])["anchored"]["chains"], 1);
}

//! Honest exports of every shape verify, and hold what they should.

use serde_json::{Value, json};

use super::{KEY, Trail};

fn seqs(trail: &Trail, file: &str) -> Vec<u64> {
    trail
        .records(file)
        .iter()
        .map(|record| record["seq"].as_u64().unwrap())
        .collect()
}

/// Makes records 1 to 6, and returns the times of 3 and 5, which no earlier record shares.
fn three_sittings(trail: &Trail) -> [String; 2] {
    ["first.json", "second.json", "third.json"]
        .into_iter()
        .for_each(|receipt| trail.decide(1, receipt));
    let records = trail.site.records("default");
    [2, 4].map(|index| records[index]["at"].as_str().unwrap().into())
}

#[test]
fn a_range_verifies_even_when_it_is_empty() {
    let trail = Trail::new();
    let [second, third] = three_sittings(&trail);
    let ranges: [(&[&str], &[u64]); 4] = [
        (&["--to", &second], &[1, 2]),
        (&["--to", "2001-01-01"], &[]),
        (&["--from", "2100-01-01"], &[]),
        (&["--from", &second, "--to", &third], &[3, 4]),
    ];
    for (flags, expected) in ranges {
        trail.export("all.jsonl", &[flags, &["--all"]].concat());
        assert_eq!(
            trail.passes("all.jsonl", &[])["records"],
            trail.records("all.jsonl").len()
        );
        trail.export("range.jsonl", flags);
        trail.passes("range.jsonl", &[]);
        assert_eq!(seqs(&trail, "range.jsonl"), expected);
    }
    trail.passes("range.jsonl", &["second.json"]);
    trail.rejects(
        "range.jsonl",
        &["third.json"],
        "says nothing of this export",
    );
    trail.site.write(
        "both.json",
        trail.site.read("second.json") + &trail.site.read("third.json"),
    );
    assert_eq!(
        trail.passes("range.jsonl", &["both.json"])["anchors_out_of_scope"],
        1
    );
    trail.export("next.jsonl", &["--from", &third]);
    trail.verify_against("next.jsonl", "range.jsonl").success();

    trail.site.tamper(|part| {
        if part.chain == "default" && part.first_seq == 3 {
            part.at = 0;
        }
        true
    });
    trail.export("range.jsonl", &["--from", &second]);
    trail.rejects(
        "range.jsonl",
        &[],
        "record 3 of default has a bad signature",
    );
}

#[test]
fn segments_and_what_remains_verify_as_one_chain() {
    let trail = Trail::new();
    let times = three_sittings(&trail);
    let segments = times.each_ref().map(|before| {
        let archived = trail
            .site
            .json(&["audit", "archive", "--before", before, "--out", "segments"]);
        archived["segments"][0]["file"].as_str().unwrap().to_owned()
    });
    assert_eq!(
        segments.each_ref().map(|segment| seqs(&trail, segment)),
        [[1, 2], [3, 4]]
    );
    trail.passes(&segments[0], &["first.json"]);
    trail.passes(&segments[1], &["second.json"]);
    trail.verify_against(&segments[1], &segments[0]).success();
    for flags in [
        &["--to", &times[0]][..],
        &["--from", &times[0]],
        &["--all"],
        &[],
    ] {
        trail.export("rest.jsonl", flags);
        let chain = trail.passes("rest.jsonl", &[])["chains"]["default"].take();
        assert_eq!(
            (&chain["after"]["seq"], &chain["archived"]),
            (&json!(4), &json!(true)),
            "{flags:?}"
        );
    }
    assert!(
        trail
            .verify_against("rest.jsonl", &segments[1])
            .success()
            .contains("records up to 4 are archived")
    );
    trail
        .verify_against("rest.jsonl", &segments[0])
        .fails(1, "says nothing");

    // Emptying a row does not make it archived.
    trail.site.tamper(|part| {
        if part.chain == "default" && part.first_seq == 5 {
            part.records.clear();
        }
        true
    });
    for flags in [&["--to", "2100-01-01"][..], &[]] {
        trail.export("rest.jsonl", flags);
        trail.rejects("rest.jsonl", &[], "were not archived");
    }
}

#[test]
fn the_past_still_verifies_after_keys_are_rotated() {
    let trail = Trail::new();
    trail.decide(1, "old.json");
    trail.export("old.jsonl", &[]);
    let old_key = trail.site.read(KEY);
    for name in ["audit", "officer"] {
        trail.site.ok(&["key", "rotate", name]);
        trail.site.sign();
    }
    trail.decide(1, "new.json");
    for flags in [&["--all"][..], &[]] {
        trail.export("new.jsonl", flags);
        assert_eq!(
            trail.passes("new.jsonl", &["old.json", "new.json"])["retired_key"],
            false
        );
    }
    assert_eq!(
        trail.passes("old.jsonl", &["old.json"])["retired_key"],
        true
    );
    trail.verify_against("new.jsonl", "old.jsonl").success();
    trail.site.write(KEY, old_key);
    trail.rejects("new.jsonl", &[], "use the newer audit.pub");
}

#[test]
fn a_tenants_export_holds_its_own_rules_and_nothing_of_another_tenant() {
    let trail = Trail::new();
    let site = &trail.site;
    let questions = json!({"q": {"type": "noul", "instructions": "Is it late?"}});
    trail.mock.declare(site, "globex-server", "server", "");
    site.replace(
        "bundle/tenants.toml",
        "globex]\ndestinations = [",
        "globex]\ndestinations = [\"globex-server\", ",
    );
    site.spec(&json!({"id": "globex.merger.v1", "tenants": ["globex"], "questions": questions}));
    site.spec(&json!({"id": "joint.v1", "tenants": ["default", "globex"], "questions": questions}));
    let policy = r#"@id("globex-only")
        forbid (principal, action == Action::"label", resource == Tenant::"globex");"#;
    site.write("bundle/policies/globex.cedar", policy);
    site.sign();
    trail.decide(1, "receipt.json");
    trail.decide_for_globex();
    for format in ["csv", "fhir", "ocsf", "native"] {
        trail.export("export", &["--format", format]);
        let text = site.read("export");
        assert!(
            !text.contains("globex") && !text.contains("key_hash") && !text.contains("Refund 0"),
            "{text}"
        );
    }
    trail.passes("export", &[]);
    let bundle: Value = super::parse_lines(&site.read("export"))
        .into_iter()
        .find(|l| l["type"] == "bundle")
        .unwrap();
    assert_eq!(bundle["digest"], trail.records("export")[0]["bundle"]);
    for own in [
        "tenant.default.caller.helpdesk",
        "joint.v1",
        "hosts-use-their-specs",
        "ward",
    ] {
        assert!(bundle["rules"].to_string().contains(own), "{own}");
    }
    trail.export("theirs", &["--tenant", "globex"]);
    for theirs in [
        "globex-app",
        "globex-server",
        "globex.merger.v1",
        "globex-only",
    ] {
        assert!(site.read("theirs").contains(theirs), "{theirs}");
    }
}

#[test]
fn an_idle_gateway_writes_checkpoints_that_anchor_an_export() {
    let trail = Trail::new();
    trail.decide(1, "receipt.json");
    trail.decide_for_globex();
    trail.site.append(
        "decigate.toml",
        "[audit]\nheartbeat_seconds = 1\ncheckpoint_file = \"copied.jsonl\"",
    );
    let server = trail.site.serve();
    decigate_conformance::eventually("a heartbeat's checkpoint is copied out", || {
        std::fs::read_to_string(trail.site.path("copied.jsonl"))
            .is_ok_and(|text| text.contains(":default:4:"))
    });
    drop(server);
    for flags in [&["--all"][..], &[]] {
        trail.export("export.jsonl", flags);
        assert!(trail.passes("export.jsonl", &["copied.jsonl"])["anchors"].as_u64() >= Some(2));
    }
    assert_eq!(trail.records("export.jsonl")[2]["kind"], "heartbeat");
}

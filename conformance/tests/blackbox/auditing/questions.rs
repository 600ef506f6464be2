//! Reports, matching, reading over HTTP, and the derived formats.

use decigate_conformance::{Behaviour, CRISIS, Output, eventually};
use serde_json::{Value, json};

use super::{SPEC, Trail, decide, parse_lines};

fn column(records: &Value, field: &str) -> Vec<Value> {
    records["records"]
        .as_array()
        .unwrap()
        .iter()
        .map(|record| record[field].clone())
        .collect()
}

#[test]
fn a_report_adds_up_the_store_or_a_verified_export() {
    let trail = Trail::new();
    let site = &trail.site;
    let server = trail.site.serve();
    for state in ["Refund", "Refund again", CRISIS] {
        decide(&server, &trail.host, json!({"state": state}));
    }
    let forbidden =
        json!({"spec": SPEC, "state": "Refund", "model": "ward", "data_class": "unknown"});
    assert_eq!(
        server.post("/v1/decide", &trail.host, &forbidden).status,
        403
    );
    trail.export("export.jsonl", &[]);
    for source in [&["export.jsonl"][..], &["--tenant", "default"]] {
        let report = site.json(&[&["audit", "report", "--html", "report.html"], source].concat());
        assert_eq!(
            report["specs"],
            json!({SPEC: {"act": 0, "review": 2, "escalate": 1, "refused": 1}})
        );
        assert_eq!(report["refusals"], json!({"policy_refusal": 1}));
        let flow =
            ["data_class", "locality", "backend", "calls"].map(|field| &report["flows"][0][field]);
        assert_eq!(
            json!(flow),
            json!(["internal", "clinic", "ward", trail.mock.received().len()])
        );
        assert_eq!(
            report["bundles"]
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()["version"],
            2
        );
        assert_eq!(report["open_disclosures"], json!({}));
        assert!(site.read("report.html").contains(SPEC));
    }
    site.replace(
        "export.jsonl",
        "\"outcome\":\"escalate\"",
        "\"outcome\":\"review\"",
    );
    site.run(&["audit", "report", "export.jsonl", "--html", "forged.html"])
        .fails(1, "NOT VERIFIED");
    assert!(!site.path("forged.html").exists());
}

#[test]
fn a_report_lists_a_disclosure_that_a_crash_left_without_a_result() {
    let trail = Trail::new();
    trail.mock.behave(Behaviour::Slow(std::time::Duration::MAX));
    let mut deciding = trail
        .site
        .command(&["decide", SPEC, "Refund", "--key", &trail.host])
        .spawn()
        .unwrap();
    eventually("the backend has the request", || {
        !trail.mock.received().is_empty()
    });
    deciding.kill().unwrap();
    deciding.wait().unwrap();
    let disclosure = trail.site.records_of("default", "disclosure").remove(0);
    let open = trail.site.json(&["audit", "report"])["open_disclosures"].take();
    assert_eq!(open[disclosure["id"].as_str().unwrap()]["backend"], "ward");
}

#[test]
fn match_finds_an_input_a_subject_and_a_ref() {
    let trail = Trail::new();
    let site = &trail.site;
    let server = trail.site.serve();
    let request = json!({"state": "Refund me", "subject": "patient-1", "ref": "case-1"});
    let first = decide(&server, &trail.host, request.clone()).json["audit"]["id"].take();
    let second = decide(
        &server,
        &trail.host,
        json!({"state": {"a": 1, "b": 2}, "subject": "patient-1"}),
    );
    decide(&server, &trail.other_host, request);
    let found =
        |args: &[&str]| site.json(&[&["audit", "match", "--tenant", "default"], args].concat());
    assert_eq!(
        column(&found(&["--subject", "patient-1"]), "kind"),
        ["disclosure", "decision"].repeat(2)
    );
    assert_eq!(column(&found(&["--ref", "case-1"]), "seq"), [1, 2]);
    assert_eq!(
        column(
            &found(&["Refund me", "--id", first.as_str().unwrap()]),
            "seq"
        ),
        [2]
    );
    site.write("state.json", "\u{feff}{\"b\": 2, \"a\": 1}\r\n");
    assert_eq!(column(&found(&["--file", "state.json"]), "seq"), [3, 4]);
    let other_record = [
        "Refund me",
        "--id",
        second.json["audit"]["id"].as_str().unwrap(),
    ];
    for wrong in [&["Refund me."][..], &["--subject", "case-1"], &other_record] {
        site.run(&[&["audit", "match"], wrong].concat())
            .fails(1, "No record");
    }
    // One patient cannot be followed from tenant to tenant by a digest.
    let digests = column(
        &site.json(&["audit", "match", "--ref", "case-1"]),
        "subject",
    );
    assert!(digests.len() == 4 && digests[0] != digests[3]);
}

#[test]
fn http_reads_are_paged_filtered_kept_to_a_role_and_tenant_and_audited() {
    let trail = Trail::new();
    let [auditor, reviewer, operator] = ["auditor", "reviewer", "operator"]
        .map(|role| trail.site.caller("default", role, &["--role", role]));
    trail.site.sign();
    let server = trail.site.serve();
    for (number, state) in ["a", "b", CRISIS, "c", "d"].into_iter().enumerate() {
        decide(
            &server,
            &trail.host,
            json!({"state": state, "ref": format!("case-{number}")}),
        );
    }
    let foreign = decide(
        &server,
        &trail.other_host,
        json!({"state": "a", "ref": "case-0"}),
    )
    .json["audit"]["id"]
        .take();
    let get = |query: &str, key: &str| server.get(&format!("/v1/audit{query}"), key);

    let mut pages = vec![get("?kind=decision&limit=2", &auditor).json];
    while let Some(next) = pages.last().unwrap()["next"].as_u64() {
        pages.push(get(&format!("?kind=decision&limit=2&before={next}"), &auditor).json);
    }
    assert_eq!(
        json!(Vec::from_iter(pages.iter().map(|page| column(page, "seq")))),
        json!([[9, 7], [5, 4], [2]])
    );
    assert_eq!(
        column(&get("?outcome=escalate", &reviewer).json, "seq"),
        [5]
    );
    assert_eq!(column(&get("?ref=case-0", &operator).json, "seq"), [2, 1]);
    assert!(column(&get("?to=2001-01-01T00:00:00Z", &auditor).json, "seq").is_empty());

    assert_eq!(
        [
            get("", "").status,
            get("", &trail.host).status,
            get("?tenant=globex", &auditor).status
        ],
        [401, 403, 403]
    );
    assert_eq!(
        get(&format!("/{}", foreign.as_str().unwrap()), &auditor).status,
        404
    );
    assert_eq!(
        [
            get("?limit=1001", &auditor).status,
            get("?knid=decision", &auditor).status
        ],
        [422, 422]
    );

    let reads = trail.site.records_of("default", "access");
    let count = |actor: &str, allowed: bool| {
        reads
            .iter()
            .filter(|r| r["actor"] == actor && r["allowed"] == allowed)
            .count()
    };
    assert_eq!([count("auditor", true), count("auditor", false)], [6, 1]);
    assert_eq!(
        [
            count("reviewer", true),
            count("operator", true),
            count("helpdesk", false)
        ],
        [1, 1, 1]
    );
}

#[test]
fn commands_that_read_the_store_are_audited() {
    let trail = Trail::new();
    trail.site.ok(&["audit", "report", "--tenant", "default"]);
    trail
        .site
        .run(&["audit", "match", "--ref", "none", "--tenant", "default"])
        .fails(1, "No record");
    trail.export("all.csv", &["--all", "--format", "csv"]);
    let actions = |chain| {
        column(
            &json!({"records": trail.site.records_of(chain, "access")}),
            "action",
        )
    };
    assert_eq!(actions("default"), ["report", "match", "export"]);
    assert_eq!(actions("_deployment"), ["export", "export"]);
}

#[test]
fn derived_formats_fit_their_published_models() {
    let trail = Trail::new();
    let reviewer = trail
        .site
        .caller("default", "nurse", &["--role", "reviewer"]);
    trail.site.sign();
    let server = trail.site.serve();
    let id = decide(
        &server,
        &trail.host,
        json!({"state": "Refund", "subject": "patient-1"}),
    )
    .json["audit"]["id"]
        .take();
    decide(&server, &trail.host, json!({"state": CRISIS}));
    let label = json!({"decision": id, "label": "true", "idempotency_key": "1"});
    assert_eq!(server.post("/v1/labels", &reviewer, &label).status, 200);
    assert_eq!(
        [
            server.get("/v1/audit", &trail.host).status,
            server.decide(&trail.host, "none", "x").status
        ],
        [403, 404]
    );
    trail.site.ok(&["egress", "stop"]);
    trail.export("all.jsonl", &["--all"]);
    let records = trail.records("all.jsonl");

    let controls = [
        ("fhir", "requestor", "requester"),
        ("fhir", "\"recorded\":\"", "\"recorded\":\"x"),
        ("ocsf", "\"time\"", "\"when\""),
    ];
    for (format, right, wrong) in controls {
        trail.export("view", &["--all", "--format", format]);
        let view = trail.site.read("view");
        let check = || Output::of(trail.python("check_derived.py").args([format, "view"]));
        assert_eq!(
            check().success().trim(),
            parse_lines(&view).len().to_string()
        );
        for record in &records {
            assert!(
                ["id", "hash"]
                    .iter()
                    .all(|field| view.contains(record[field].as_str().unwrap())),
                "{record}"
            );
        }
        trail.site.replace("view", right, wrong);
        check().fails(1, "line 1");
    }
    trail.export("view", &["--format", "csv"]);
    assert!(
        trail
            .site
            .read("view")
            .lines()
            .nth(2)
            .unwrap()
            .starts_with(&format!("{},default,2,", id.as_str().unwrap()))
    );
}

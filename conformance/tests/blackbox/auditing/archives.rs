//! After an archive, records are found in their segments, and an answer that lacks any says which.

use decigate_conformance::Desk;
use serde_json::{Value, json};

use crate::rig::ARCHIVE_ALL;

/// The last archived record of the tenant `default`, as a `left_out` list gives it.
fn last_left_out(left_out: &Value) -> Option<u64> {
    let list = left_out.as_array().unwrap();
    let own = list
        .iter()
        .find(|omission| omission["chain"] == "default")?;
    own["last_seq"].as_u64()
}

#[test]
fn invariant_16_every_search_report_and_export_names_what_is_archived() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = site.serve();
    let commands: [&[&str]; 6] = [
        &["audit", "match", "billing"],
        &["audit", "match", "--subject", "nobody"],
        &["audit", "report"],
        &["policy", "replay"],
        &["audit", "export", "--all", "--out", "all.jsonl"],
        &["audit", "report", "all.jsonl"],
    ];
    for is_archived in [false, true] {
        let mut through = None;
        if is_archived {
            site.ok(&ARCHIVE_ALL);
            through = site.records_of("default", "archived")[0]["through"].as_u64();
            std::fs::rename(site.path("segments"), site.path("elsewhere")).unwrap();
        }
        desk.ask(&server);
        let sentence = format!("Left out: records 1 to {} of default", through.unwrap_or(0));
        let check = |what: &str, text: &str| {
            assert_eq!(text.contains("Left out"), is_archived, "{what}: {text}");
            assert_eq!(text.contains(&sentence), is_archived, "{what}: {text}");
        };
        for command in commands {
            check(&command.join(" "), &site.run(command).stdout);
            let output = site.run(&[command, &["--json"]].concat());
            let result: Value = serde_json::from_str(&output.stdout).unwrap();
            assert_eq!(last_left_out(&result["left_out"]), through, "{command:?}");
        }
        for format in ["csv", "fhir", "ocsf"] {
            site.ok(&[
                "audit", "export", "--all", "--format", format, "--out", "view",
            ]);
            check(format, &site.read("view"));
        }
        site.ok(&["audit", "report", "--html", "report.html"]);
        check("the page", &site.read("report.html"));
        let renewal = site.run(&["calibrate", "renew", Desk::SPEC]).stderr;
        assert_eq!(renewal.contains("Left out"), is_archived, "{renewal}");

        let get = |path| server.get(path, &desk.reviewer);
        assert_eq!(
            last_left_out(&get("/v1/audit?subject=nobody").json["left_out"]),
            through
        );
        let overview = get("/console/api/overview").json;
        assert_eq!(last_left_out(&overview["report"]["left_out"]), through);
        check(
            "the console's export",
            &get("/console/api/export?format=csv").text,
        );
        assert_eq!(
            get("/v1/audit?from=2099-01-01T00:00:00Z").json["left_out"],
            json!([])
        );
    }
}

#[test]
fn archived_records_are_searched_and_counted_wherever_their_segments_are_said_to_be() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = site.serve();
    // More than a page of the index.
    for _ in 0..140 {
        desk.ask(&server);
    }
    let answers = || {
        let get = |path: &str| server.get(path, &desk.reviewer).json;
        let mut ids = Vec::new();
        let mut before = String::new();
        loop {
            let page = get(&format!("/v1/audit?kind=decision&limit=60{before}"));
            ids.extend(
                page["records"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|record| record["id"].clone()),
            );
            match page["next"].as_u64() {
                Some(next) => before = format!("&before={next}"),
                None => break,
            }
        }
        let report = get("/console/api/overview")["report"].take();
        (ids, report["decisions"].clone(), report["left_out"].clone())
    };
    let whole = answers();
    assert_eq!((whole.0.len(), &whole.2), (140, &json!([])));
    site.ok(&ARCHIVE_ALL);
    assert_eq!(answers(), whole);
    let oldest = format!("/v1/audit/{}", whole.0[139].as_str().unwrap());
    let input = server.get(&oldest, &desk.reviewer).json["input"].take();
    let same_text = format!("/v1/audit?kind=decision&input={}", input.as_str().unwrap());
    assert_eq!(
        server.get(&same_text, &desk.reviewer).json["records"][0]["input"],
        input
    );
    let newest = site.json(&[
        "audit",
        "match",
        "--sampled",
        "--caller",
        "app",
        "--limit",
        "1",
    ]);
    assert_eq!(
        (&newest["records"][0]["id"], &newest["more"]),
        (&whole.0[0], &json!(true))
    );

    std::fs::rename(site.path("segments"), site.path("moved")).unwrap();
    let (ids, decisions, left_out) = answers();
    assert!(ids.is_empty() && decisions != whole.1 && last_left_out(&left_out).is_some());
    site.run(&["audit", "index", "--segments", "keys"])
        .fails(2, "holds no segment");
    site.ok(&[
        "audit",
        "index",
        "--rebuild",
        "--directory",
        "--segments",
        "moved",
    ]);
    assert_eq!(answers(), whole);
}

//! What users stored with a release opens, whole, in every later one. Each `fixtures/format-*` is
//! from one.

use std::process::Command;

use decigate_conformance::{BILLING, QUEUE, Site, tools};

#[test]
fn every_stored_deployment_export_and_backup_still_opens() {
    let fixtures: Vec<_> = std::fs::read_dir(tools::repository().join("conformance/fixtures"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("format-"))
        .collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let site = Site::empty();
        tools::succeed(
            Command::new("cp")
                .arg("-R")
                .arg(fixture.path().join("."))
                .arg(site.dir()),
        );
        let kept = site.json(&[
            "audit",
            "verify",
            "export.jsonl",
            "--receipt",
            "receipt.json",
        ])["export"]["records"]
            .as_u64()
            .unwrap();
        let continues_the_export = || {
            site.ok(&["audit", "export", "--all", "--out", "now.jsonl"]);
            assert!(
                site.json(&["audit", "verify", "now.jsonl", "--earlier", "export.jsonl"])["export"]
                    ["records"]
                    .as_u64()
                    .unwrap()
                    > kept
            );
        };
        continues_the_export();
        site.ok(&["audit", "report", "export.jsonl"]);
        assert_eq!(
            site.json(&["audit", "match", BILLING, "--subject", "case-1"])["matches"],
            true
        );
        // The stored bundle and calibration may have expired by now, which is not a failure to open
        // them.
        assert_eq!(site.json(&["calibrate", "report", QUEUE])["void"], false);
        for _ in ["as it was signed", "signed again"] {
            let result = &site.json(&["decide", QUEUE, BILLING])["results"]["queue"];
            assert!(
                result["reasons"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|reason| reason.as_str().unwrap().ends_with("_expired")),
                "{result}"
            );
            site.sign();
        }
        ["audit.db", "audit.db-wal", "audit.db-shm"]
            .iter()
            .for_each(|file| drop(std::fs::remove_file(site.path(file))));
        site.ok(&["restore", "backup.jsonl"]);
        continues_the_export();
    }
}

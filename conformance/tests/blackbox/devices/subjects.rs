//! A device's records are those of the subject that it was enrolled for.

use decigate_conformance::{BILLING, CRISIS, tools};
use futures::executor::block_on;
use serde_json::Value;

use super::fleet::Fleet;
use super::memory::{Memory, decide};

/// Two synced records of the subject `p-7`, and one of a device that was enrolled for nobody.
fn fleet_with_records() -> Fleet {
    let fleet = Fleet::enrolled();
    let shared = Memory::default().open(&fleet.site, "files").unwrap();
    let key = String::from(block_on(shared.identity()).unwrap().key);
    let enrol = ["device", "enrol", "default", "app", &key];
    fleet.site.ok(&enrol);
    let for_another = [&enrol[..], &["--subject", "p-8"]].concat();
    let refusal = fleet.site.run(&for_another);
    refusal.fails(2, "not for that subject");
    decide(&fleet.device, BILLING);
    decide(&fleet.device, CRISIS);
    decide(&shared, BILLING);
    for device in [&fleet.device, &shared] {
        assert_eq!(fleet.send(device).1, Ok(()));
    }
    fleet
}

fn count(found: &Value) -> usize {
    found["records"].as_array().unwrap().len()
}

#[test]
#[ignore = "needs Python"]
fn invariant_16_a_subjects_searches_and_exports_have_their_device_and_count_those_left_out() {
    let fleet = fleet_with_records();
    let site = &fleet.site;
    let found = site.json(&["audit", "match", "--subject", "p-7", "--kind", "decision"]);
    assert_eq!(count(&found), 2);
    assert_eq!(found["devices_left_out"], 1);
    let get = |query: &str| {
        let path = format!("/v1/audit?kind=decision&{query}");
        fleet.server.get(&path, &fleet.auditor).json
    };
    assert_eq!(count(&get("subject=p-7&outcome=escalate")), 1);
    assert_eq!(count(&get("subject=p-8")), 0);
    assert_eq!(get("ref=7")["devices_left_out"], 2);
    assert_eq!(get("outcome=review").get("devices_left_out"), None);
    // The enrolment is the third.
    let report = site.json(&["audit", "report", "--subject", "p-7"]);
    assert_eq!(report["records"], 3);

    for (subject, decisions) in [("p-7", 2), ("p-8", 0)] {
        let file = format!("{subject}.jsonl");
        let export = ["audit", "export", "--tenant", "default", "--out", &file];
        let exported = site.run(&[&export[..], &["--subject", subject]].concat());
        assert!(exported.stderr.contains("left out: 1"), "{exported:?}");
        site.ok(&["audit", "verify", &file, "--key", "keys/audit.pub"]);
        let mut python = tools::python();
        python.arg("verify_export.py").arg(site.path(&file));
        tools::succeed(python.arg("--key").arg(site.path("keys/audit.pub")));
        let text = site.read(&file);
        assert_eq!(text.matches("\"kind\":\"decision\"").count(), decisions);
    }
}

#[test]
fn a_legal_hold_on_a_subject_keeps_their_devices_records() {
    let fleet = fleet_with_records();
    let site = &fleet.site;
    let table = "[tenant.default]\n";
    let retained = format!("{table}retention = \"1 second\"\n");
    site.replace("bundle/tenants.toml", table, &retained);
    fleet.server.wait_for_bundle(site.sign());
    let audit = |args: &[&str]| site.ok(&[&["audit"], args, &["--tenant", "default"]].concat());
    audit(&["archive", "--before", "2100-01-01", "--out", "segments"]);
    std::thread::sleep(std::time::Duration::from_secs(1));

    audit(&["hold", "place", "other", "--subject", "p-8"]);
    assert!(audit(&["destroy", "--dry-run"]).contains("Would destroy"));
    audit(&["hold", "place", "own", "--subject", "p-7"]);
    assert!(audit(&["destroy", "--dry-run"]).contains("under the hold own"));
}

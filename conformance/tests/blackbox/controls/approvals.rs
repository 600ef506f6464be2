//! A clinician's approval covers the classifier, and outlives what only makes it safer.

use std::process::Command;

use decigate_conformance::{BILLING, QUEUE, Site, tools};
use serde_json::{Value, json};

use super::{json_lines, labelled_rows};

fn edit_spec(site: &Site, edit: impl FnOnce(&mut Value)) {
    let text = site.read(&format!("bundle/specs/{QUEUE}.json"));
    let mut spec = serde_json::from_str(&text).unwrap();
    edit(&mut spec);
    site.spec(&spec);
}

/// [`QUEUE`] as a clinical spec that samples half its decisions: calibrated, approved and signed.
fn approved() -> Site {
    let site = Site::calibrated();
    edit_spec(&site, |spec| {
        spec["tags"] = json!(["clinical"]);
        spec["sample_rate"] = json!(0.5);
        spec["questions"]["queue"]["non_clinical_effect"] = json!(["billing", "tech"]);
    });
    site.ok(&["key", "new", "clinician", "--role", "clinical"]);
    site.ok(&["spec", "approve", QUEUE]);
    site.sign();
    site
}

fn refit_with_two_labels_swapped(site: &Site) {
    let mut rows = labelled_rows();
    for row in &mut rows {
        if row["label"] == "billing" {
            row["label"] = json!("tech");
        } else if row["label"] == "tech" {
            row["label"] = json!("billing");
        }
    }
    site.write("swapped.jsonl", json_lines(&rows));
    site.ok(&["calibrate", "fit", QUEUE, "swapped.jsonl"]);
}

#[track_caller]
fn require_a_new_approval(site: &Site) {
    site.run(&["bundle", "sign"]).fails(1, "spec approve");
    site.ok(&["spec", "approve", QUEUE]);
    site.sign();
}

#[test]
fn a_refit_needs_a_new_approval() {
    let site = approved();
    let choice = || site.json(&["decide", QUEUE, BILLING])["results"]["queue"]["answer"].clone();
    assert_eq!(choice()["choice"], "billing");
    refit_with_two_labels_swapped(&site);
    // The outdated approval bars signing, and not another fit.
    refit_with_two_labels_swapped(&site);
    require_a_new_approval(&site);
    assert_eq!(choice()["choice"], "tech");
}

#[test]
fn the_diff_says_that_a_refit_changes_the_classifier() {
    let site = Site::calibrated();
    site.sign();
    site.append("bundle/site.toml", "# A comment");
    assert!(site.ok(&["bundle", "diff"]).contains("Opens nothing"));
    refit_with_two_labels_swapped(&site);
    let diff = site.ok(&["bundle", "diff"]);
    assert!(!diff.contains("Opens nothing"), "{diff}");
    assert!(diff.contains("a new classifier"), "{diff}");
}

#[test]
fn sampling_more_needs_no_new_approval_and_sampling_less_does() {
    let site = approved();
    edit_spec(&site, |spec| spec["sample_rate"] = json!(0.75));
    site.sign();
    edit_spec(&site, |spec| spec["sample_rate"] = json!(0.25));
    require_a_new_approval(&site);
}

#[test]
fn a_renewal_needs_no_new_approval() {
    let site = approved();
    edit_spec(&site, |spec| spec["sample_rate"] = json!(1.0));
    site.ok(&["spec", "approve", QUEUE]);
    let key = site.caller("default", "app", &["--role", "host", "--role", "reviewer"]);
    site.sign();
    let server = site.serve();
    for row in labelled_rows() {
        let decision = server.decide(&key, QUEUE, row["state"].clone());
        let id = &decision.json["audit"]["id"];
        let label = json!({"decision": id, "label": row["label"], "idempotency_key": id});
        server.post("/v1/labels", &key, &label);
    }
    let calibration = || site.read(&format!("bundle/calibration/{QUEUE}.json"));
    let old = calibration();
    site.ok(&["calibrate", "renew", QUEUE]);
    assert!(calibration() != old);
    server.wait_for_bundle(site.sign());
    assert_eq!(server.decide(&key, QUEUE, BILLING).outcome(), "act");
}

#[test]
fn a_stored_approval_opens_and_signs_until_the_classifier_changes() {
    let site = Site::empty();
    let fixture = tools::repository().join("conformance/fixtures/approval-1/.");
    tools::succeed(Command::new("cp").arg("-R").arg(fixture).arg(site.dir()));
    site.ok(&["audit", "init"]);
    for _ in ["as it was signed", "signed again"] {
        let result = &site.json(&["decide", QUEUE, BILLING])["results"]["queue"];
        // The stored bundle and calibration may have expired by now.
        for reason in result["reasons"].as_array().unwrap() {
            assert!(reason.as_str().unwrap().ends_with("_expired"), "{result}");
        }
        site.sign();
    }
    let rescreened = site.copy();
    let screen = tools::repository().join("rulepacks/screen/model.json");
    rescreened.write("bundle/screen.json", std::fs::read(screen).unwrap());
    let diff = rescreened.ok(&["bundle", "diff"]);
    assert!(diff.contains("screen.json is added, and may catch less"));
    require_a_new_approval(&rescreened);

    refit_with_two_labels_swapped(&site);
    require_a_new_approval(&site);
}

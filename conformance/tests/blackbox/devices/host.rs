//! What a browser and an app share: the device's rules, chain and clock.

use decigate_conformance::{BILLING, CRISIS, Site};
use futures::executor::block_on;
use jiff::SignedDuration;
use serde_json::Value;

use super::memory::{Memory, ask, decide};

fn site_with_files() -> Site {
    let site = Site::init();
    site.spec(&Site::queue_spec());
    site.caller("default", "app", &[]);
    site.caller("zebra", "other", &[]);
    site.sign();
    site.ok(&["device", "files", "default", "files"]);
    site
}

fn refusal(site: &Site, memory: &Memory, folder: &str) -> String {
    memory.open(site, folder).err().unwrap().to_string()
}

#[test]
fn a_device_runs_only_signed_rules_and_never_older_ones() {
    let site = site_with_files();
    let memory = Memory::default();
    memory.open(&site, "files").unwrap();
    let older = memory.open(&site, "files").unwrap();

    let mut altered: Value = serde_json::from_str(&site.read("files/bundle.json")).unwrap();
    let files = altered["files"].as_object_mut().unwrap();
    files.remove("rulepacks/crisis.toml").unwrap();
    site.write("altered/bundle.json", altered.to_string());
    assert!(refusal(&site, &memory, "altered").contains("sign"));
    site.write(
        "foreign/bundle.json",
        site_with_files().read("files/bundle.json"),
    );
    assert!(refusal(&site, &memory, "foreign").contains("deployment"));

    site.sign();
    site.ok(&["device", "files", "default", "newer"]);
    let newer = memory.open(&site, "newer").unwrap();
    assert_eq!(decide(&newer, BILLING)["audit"]["status"], "committed");
    assert!(refusal(&site, &memory, "files").contains("older than version"));
    // A tab that was left open learns of it too.
    assert_eq!(
        decide(&older, BILLING)["audit"]["code"],
        "bundle_superseded"
    );
    assert_eq!(decide(&older, CRISIS)["outcome"], "escalate");
}

#[test]
fn invariant_1_a_device_with_full_storage_escalates_and_records_it_later() {
    let site = site_with_files();
    let memory = Memory::default();
    memory.state().is_full = true;
    let device = memory.open(&site, "files").unwrap();
    let routine = decide(&device, BILLING);
    assert_eq!(routine["detail"]["error_type"], "audit_failed");
    let crisis = decide(&device, CRISIS);
    assert_eq!(crisis["outcome"], "escalate");
    assert_eq!(crisis["audit"]["status"], "failed");

    memory.state().is_full = false;
    let routine = decide(&device, BILLING);
    assert_eq!(routine["results"]["queue"]["reasons"][0], "model_missing");
    assert_eq!(routine["audit"]["seq"], 2);
    let first = &block_on(device.records(0, 1)).unwrap()[0];
    assert!(first.line.contains("delivered_unaudited"));
    assert_eq!(
        ask(&device, &format!("{{\"state\": \"{CRISIS}"))["outcome"],
        "escalate"
    );
    assert!(!format!("{:?}", memory.state().rows).contains("myself"));
}

#[test]
fn two_openings_of_one_store_share_a_chain_and_neither_builds_on_a_forged_head() {
    let site = site_with_files();
    let memory = Memory::default();
    let devices = [(); 2].map(|()| memory.open(&site, "files").unwrap());
    for (seq, device) in (1..=6).zip(devices.iter().cycle()) {
        assert_eq!(decide(device, BILLING)["audit"]["seq"], seq);
    }
    let stranger = Memory::default();
    decide(&stranger.open(&site, "files").unwrap(), BILLING);
    memory.state().rows = stranger.state().rows.clone();
    let device = memory.open(&site, "files").unwrap();
    assert_eq!(decide(&device, BILLING)["audit"]["code"], "audit_damaged");
}

#[test]
fn setting_a_devices_clock_back_does_not_revive_an_expired_bundle() {
    let site = site_with_files();
    let memory = Memory::default();
    let reasons = || decide(&memory.open(&site, "files").unwrap(), BILLING)["results"].to_string();
    assert!(!reasons().contains("bundle_expired"));
    memory.state().clock_error = SignedDuration::from_hours(24 * 4000);
    assert!(reasons().contains("bundle_expired"));
    memory.state().clock_error = SignedDuration::ZERO;
    assert!(reasons().contains("bundle_expired"));
}

#[test]
fn a_program_that_is_no_runtime_is_named_and_fits_nothing() {
    let site = site_with_files();
    site.write("labels.jsonl", Site::labels());
    let fit = [
        "calibrate",
        "fit",
        "support.queue.v1",
        "labels.jsonl",
        "--runtime",
    ];
    for (program, cause) in [
        ("./absent", "./absent"),
        ("true", "did not introduce itself"),
    ] {
        site.run(&[&fit[..], &[program]].concat()).fails(2, cause);
    }
    assert!(
        !site
            .path("bundle/calibration/support.queue.v1.json")
            .exists()
    );
}

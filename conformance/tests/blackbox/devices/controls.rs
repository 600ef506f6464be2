//! Holds, suspensions and demotions, as they reach a device that syncs.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use decigate_conformance::{BILLING, CRISIS, Desk, QUEUE, Response};
use futures::executor::block_on;
use serde_json::{Value, json};

use super::fleet::{Fleet, next_body};
use super::memory::{Device, Memory, ask, decide};

fn is_held(device: &Device) -> bool {
    let results = decide(device, BILLING)["results"].to_string();
    results.contains("spec_held")
}

/// What a reply's controls say, unverified.
fn told(reply: &Response) -> Value {
    let payload = reply.json["controls"]["envelope"]["payload"].as_str();
    serde_json::from_slice(&STANDARD.decode(payload.unwrap()).unwrap()).unwrap()
}

/// The reply to an upload, whose controls must have this value at once. The device is not given it.
fn reply_with(fleet: &Fleet, body: &str, member: &str, value: &Value) -> Response {
    let reply = fleet.post(body);
    assert_eq!(told(&reply)[member], *value);
    reply
}

fn hear(device: &Device, reply: &str) -> Result<(), String> {
    block_on(device.acknowledge(reply.as_bytes())).map_err(|error| error.to_string())
}

#[test]
fn a_hold_reaches_a_device_with_nothing_to_upload_and_no_replay_or_restart_lifts_it() {
    let fleet = Fleet::enrolled();
    let Fleet { site, device, .. } = &fleet;
    let other_tab = fleet.memory.open(site, "files").unwrap();
    let no_records = next_body(device);
    let before = fleet.post(&no_records);
    site.ok(&["spec", "hold", QUEUE]);
    let held = reply_with(&fleet, &no_records, "held", &json!([QUEUE]));
    assert!(!is_held(device), "it has not been told yet");
    assert_eq!(hear(device, &held.text), Ok(()));
    assert!(is_held(device));
    assert_eq!(decide(device, CRISIS)["outcome"], "escalate");

    // A commit brings the news, in time to withhold an Act.
    decide(&other_tab, BILLING);
    let restarted = fleet.memory.open(site, "files").unwrap();
    for device in [device, &other_tab, &restarted] {
        assert!(is_held(device));
        assert_eq!(hear(device, &before.text), Ok(()));
        assert!(is_held(device));
    }

    site.ok(&["spec", "release", QUEUE]);
    let released = reply_with(&fleet, &next_body(device), "held", &json!([]));
    assert_eq!(released.status, 200, "{}", released.text);
    assert_eq!(hear(device, &released.text), Ok(()));
    assert!(!is_held(device));
}

#[test]
fn a_reply_with_no_controls_acknowledges_its_records_and_fails_the_sync() {
    let fleet = Fleet::enrolled();
    let device = &fleet.device;
    decide(device, BILLING);
    let mut reply = fleet.post(&next_body(device)).json;
    reply.as_object_mut().unwrap().remove("controls").unwrap();
    let heard = hear(device, &reply.to_string());
    assert!(heard.unwrap_err().contains("sync again"));

    let again = block_on(device.next_upload()).unwrap().unwrap();
    assert_eq!(again.records, 0);
    assert_eq!(hear(device, &fleet.post(&again.body).text), Ok(()));
}

#[test]
fn a_bundle_that_the_gateway_cannot_read_loses_no_control_that_it_can_work_out() {
    let fleet = Fleet::enrolled();
    let Fleet { site, device, .. } = &fleet;
    site.ok(&["spec", "hold", QUEUE]);
    site.ok(&["caller", "suspend", "default", "app"]);
    let body = next_body(device);
    reply_with(&fleet, &body, "may_lack_holds", &json!(false));

    let mut upload: Value = serde_json::from_str(&body).unwrap();
    upload["bundle"] = "0".repeat(64).into();
    let reply = reply_with(&fleet, &upload.to_string(), "may_lack_holds", &json!(true));
    assert_eq!(told(&reply)["held"], json!([QUEUE]));
    assert_eq!(told(&reply)["suspended"], json!(["default/app"]));
}

#[test]
fn only_controls_that_the_current_audit_key_signed_for_this_device_count() {
    let fleet = Fleet::enrolled();
    let Fleet { site, device, .. } = &fleet;
    let neighbour = Memory::default().open(site, "files").unwrap();
    let stranger = fleet.post(&next_body(&neighbour));
    assert_eq!(
        (stranger.status, stranger.json.get("controls")),
        (401, None)
    );
    fleet.enrol(&neighbour);
    let no_records = next_body(device);
    site.ok(&["spec", "hold", QUEUE]);
    let held = reply_with(&fleet, &no_records, "held", &json!([QUEUE]));
    assert_eq!(hear(device, &held.text), Ok(()));

    // The device still runs the trust root and the bundle of before the rotation.
    site.ok(&["key", "rotate", "audit"]);
    fleet.server.wait_for_bundle(site.sign());
    site.ok(&["spec", "release", QUEUE]);
    let released = reply_with(&fleet, &no_records, "held", &json!([]));
    let mut altered = held.json.clone();
    let mut payload = told(&held);
    payload["held"] = json!([]);
    altered["controls"]["envelope"]["payload"] = STANDARD.encode(payload.to_string()).into();
    let neighbours = fleet.post(&next_body(&neighbour));
    for reply in [altered.to_string(), neighbours.text] {
        assert!(hear(device, &reply).unwrap_err().contains("not signed"));
        assert!(is_held(device));
    }
    assert_eq!(hear(device, &released.text), Ok(()));
    assert!(!is_held(device));
}

#[test]
fn a_suspension_reaches_a_device_whose_records_cannot_go_and_nothing_of_another_tenant_does() {
    let fleet = Fleet::enrolled();
    let Fleet { site, device, .. } = &fleet;
    site.caller("zebra", "other", &[]);
    let mut spec: Value =
        serde_json::from_str(&site.read(&format!("bundle/specs/{QUEUE}.json"))).unwrap();
    spec["id"] = "zebra.queue.v1".into();
    spec["tenants"] = json!(["zebra"]);
    site.spec(&spec);
    site.replace("bundle/tenants.toml", "1 year", "2 years");
    fleet.server.wait_for_bundle(site.sign());
    site.ok(&["device", "files", "default", "newer"]);
    site.ok(&["spec", "hold", "zebra.queue.v1"]);
    site.ok(&["caller", "suspend", "zebra", "other"]);
    site.ok(&["caller", "suspend", "default", "app"]);

    // The grant does not cover this record, and the gateway refuses the device's older terms.
    let phi = json!({"spec": QUEUE, "state": BILLING, "data_class": "phi"});
    ask(device, &phi.to_string());
    assert!(decide(device, BILLING).get("detail").is_none());
    let own = json!(["default/app"]);
    let refused = reply_with(&fleet, &next_body(device), "suspended", &own);
    let heard = hear(device, &refused.text);
    assert!(heard.unwrap_err().contains("has changed"));
    let refusal = decide(device, BILLING);
    assert_eq!(refusal["detail"]["error_type"], "authentication_error");
    assert_eq!(decide(device, CRISIS)["outcome"], "escalate");

    let updated = fleet.memory.open(site, "newer").unwrap();
    let reply = fleet.post(&next_body(&updated));
    assert_eq!(told(&reply)["suspended"], own);
    assert!(!told(&reply).to_string().contains("zebra"));
}

#[test]
fn a_drift_on_the_gateway_demotes_the_specs_calibrations_for_devices_too() {
    let desk = Desk::open();
    let site = &desk.site;
    let mut calibration: Value =
        serde_json::from_str(&site.read("bundle/calibration/desk.v1.json")).unwrap();
    calibration["runtime"] = "browser".into();
    site.write(
        "bundle/calibration/browser/desk.v1.json",
        calibration.to_string(),
    );
    site.sign();
    let server = site.serve();
    assert_eq!(desk.ask(&server).outcome(), "act");
    assert!(site.records_of("default", "demoted").is_empty());
    desk.drift(&server);
    let demoted = site.records_of("default", "demoted");
    assert_eq!(demoted.len(), 2);
    assert_ne!(demoted[0]["calibration"], demoted[1]["calibration"]);
}

//! Uploads from a device to a real gateway.

use decigate_chain::{Checkpoint, Head};
use decigate_conformance::{BILLING, CRISIS, QUEUE, Response, Site};
use decigate_signing::{PrivateKey, Trust};
use futures::executor::block_on;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use super::fleet::{Fleet, next_body};
use super::memory::{Memory, ask, decide};
use super::{grant_sync, publish};
use crate::escalations::receiver::Receiver;

const TENANTS: &str = "bundle/tenants.toml";

#[test]
#[ignore = "needs Python"]
fn synced_records_are_stored_once_and_are_in_exports_and_searches() {
    sync_and_search(&Fleet::new());
}

#[cfg(unix)]
#[test]
#[ignore = "needs Postgres and Python"]
fn on_postgres_synced_records_are_stored_once_and_are_in_exports_and_searches() {
    let cluster = decigate_conformance::postgres::Postgres::start();
    sync_and_search(&Fleet::at(crate::postgres::deploy(&cluster)));
}

fn sync_and_search(fleet: &Fleet) {
    let device = &fleet.device;
    fleet.enrol(device);
    // With nothing to upload, a round is one request.
    let (response, heard) = fleet.send(device);
    assert_eq!(
        (&response.json["stored"]["seq"], heard),
        (&json!(0), Ok(()))
    );
    assert!(block_on(device.next_upload()).unwrap().is_none());
    decide(device, BILLING);
    let escalation = decide(device, CRISIS);
    ask(device, r#"{"spec": "absent", "state": "hello", "ref": 7}"#);
    ask(device, "{");

    let body = next_body(device);
    assert!(!body.contains("billed") && !body.contains("myself"));
    for _ in 0..2 {
        let response = fleet.post(&body);
        assert_eq!(response.json["stored"]["seq"], 4, "{}", response.text);
        assert_eq!(response.headers["access-control-allow-origin"], "*");
    }
    // The replies were lost, so the next upload repeats those four.
    decide(device, BILLING);
    assert_eq!(fleet.send(device).1, Ok(()));
    assert!(block_on(device.next_upload()).unwrap().is_none());
    assert_eq!(fleet.stored().len(), 5);

    let id = escalation["audit"]["id"].as_str().unwrap();
    let get = |path: &str| fleet.server.get(path, &fleet.auditor).json;
    assert_eq!(get("/v1/audit?outcome=escalate")["records"][0]["id"], id);
    assert_eq!(get(&format!("/v1/audit/{id}"))["surface"], "app");
    let found = get("/v1/audit?subject=p-7&kind=decision");
    assert_eq!(found["records"].as_array().unwrap().len(), 5);
    let of_subject = |subject| fleet.site.ok(&["device", "list", "--subject", subject]);
    assert!(of_subject("p-7").contains(&fleet.chain));
    assert!(!of_subject("p-8").contains(&fleet.chain));
}

#[test]
#[ignore = "needs Python"]
fn a_gap_is_refused_and_made_good_and_a_fork_is_refused() {
    let fleet = Fleet::enrolled();
    let device = &fleet.device;
    decide(device, BILLING);
    let restored = fleet.memory.copy().open(&fleet.site, "files").unwrap();
    decide(device, BILLING);
    decide(device, BILLING);
    // As if the gateway had had two records, and had then been restored from a backup.
    let synced = ("synced".into(), "2".into());
    fleet.memory.state().settings.extend([synced]);
    let (gap, heard) = fleet.send(device);
    assert_eq!((gap.error(), heard), ((409, "conflict"), Ok(())));
    assert_eq!(fleet.send(device).0.json["stored"]["seq"], 3);

    for _ in 0..3 {
        decide(&restored, CRISIS);
        let (fork, heard) = fleet.send(&restored);
        assert_eq!(fork.error(), (409, "conflict"));
        assert!(heard.unwrap_err().contains("new key"));
    }
    assert_eq!(fleet.stored().len(), 3);
}

#[test]
#[ignore = "needs Python"]
fn invariant_1_an_escalation_that_syncs_days_later_pages_once_and_is_open() {
    let mut site = Site::init();
    let receiver = Receiver::start(&mut site);
    let url = receiver.url("pager");
    let pager = format!(
        "[notify.pager]\nkind = 'webhook'\nurl = '{url}'\nsecret_env = 'PAGER_SECRET'\n\
         tenants = ['default']"
    );
    site.append("bundle/site.toml", &pager);
    let fleet = Fleet::at(site);
    let offline = Memory::default();
    offline.state().clock_error = SignedDuration::from_hours(-72);
    let device = offline.open(&fleet.site, "files").unwrap();
    fleet.enrol(&device);
    let reply = decide(&device, CRISIS);
    let id = reply["audit"]["id"].as_str().unwrap();

    let body = next_body(&device);
    assert_eq!([(); 2].map(|()| fleet.post(&body).status), [200; 2]);
    receiver.wait_for("pager", id);
    let open = fleet.server.get("/v1/escalations", &fleet.auditor).json;
    assert_eq!(open["total"], 1);
    assert_eq!(open["escalations"][0]["id"], id);
    assert_eq!(receiver.announced("pager"), [id]);
}

#[test]
fn only_an_enrolled_key_that_is_not_revoked_may_upload() {
    let fleet = Fleet::new();
    let device = &fleet.device;
    decide(device, BILLING);
    assert!(fleet.send(device).1.unwrap_err().contains("not enrolled"));
    fleet.enrol(device);
    fleet.enrol(device);
    assert_eq!(fleet.send(device).1, Ok(()));

    fleet.site.ok(&["device", "revoke", &fleet.chain]);
    decide(device, BILLING);
    assert!(fleet.send(device).1.unwrap_err().contains("revoked"));
    let key = String::from(block_on(device.identity()).unwrap().key);
    let enrol = |caller, key| fleet.site.run(&["device", "enrol", "default", caller, key]);
    enrol("app", &key).fails(2, "was revoked");
    enrol("ada", &key).fails(2, "host role");
    enrol("app", "abc").fails(2, "not a device's key");
    let restarted = fleet.site.serve();
    let again = restarted.request(Method::POST, "/v1/sync", "");
    let again = Response::of(again.body(next_body(device)));
    assert_eq!(again.error(), (401, "authentication_error"));
    assert_eq!(fleet.post("{}").error(), (422, "validation_error"));
}

#[test]
fn sync_needs_a_signed_grant_whose_terms_count_at_each_upload() {
    let fleet = Fleet::enrolled();
    let Fleet { site, server, .. } = &fleet;
    decide(&fleet.device, BILLING);
    let granted = site.read(TENANTS);
    for (old, new, cause) in [
        ("1 year", "2 years", "has changed"),
        (
            server.url.as_str(),
            "https://elsewhere.invalid",
            "has changed",
        ),
        (
            "personal\"\nretention",
            "internal\"\nretention",
            "class personal",
        ),
    ] {
        site.replace(TENANTS, old, new);
        assert!(
            site.run(&["bundle", "diff"])
                .stdout
                .contains("default's devices may upload")
        );
        server.wait_for_bundle(site.sign());
        assert!(fleet.send(&fleet.device).1.unwrap_err().contains(cause));
        site.write(TENANTS, &granted);
    }

    site.write(
        TENANTS,
        granted.split("[tenant.default.sync]").next().unwrap(),
    );
    publish(site, server, "default", "ungranted");
    assert!(
        fleet
            .send(&fleet.device)
            .1
            .unwrap_err()
            .contains("no sync grant")
    );
    let ungranted = fleet.memory.copy().open(site, "ungranted").unwrap();
    let refusal = block_on(ungranted.next_upload()).err().unwrap();
    assert!(refusal.to_string().contains("sync is off"));

    site.write(TENANTS, &granted);
    server.wait_for_bundle(site.sign());
    let phi = json!({"spec": QUEUE, "state": BILLING, "data_class": "phi"});
    ask(&fleet.device, &phi.to_string());
    assert_eq!(fleet.send(&fleet.device).0.json["stored"]["seq"], 1);
    let refusal = block_on(fleet.device.next_upload()).err().unwrap();
    assert!(refusal.to_string().contains("record 2 is of class phi"));
}

#[test]
fn a_grant_that_is_unsafe_or_untrue_is_not_signed() {
    let site = Site::init();
    let plain = site.read(TENANTS);
    for (old, new, cause) in [
        ("https://", "http://", "use https"),
        ("1 year", "365", "not a retention period"),
        (
            "destinations = []",
            "retention = \"6 years\"",
            "kept for 6 years",
        ),
        ("clinical = false", "clinical = true", "about PHI"),
    ] {
        site.write(TENANTS, &plain);
        grant_sync(&site, "default", "https://gateway.invalid", "personal");
        site.ok(&["bundle", "check"]);
        site.replace(TENANTS, old, new);
        site.run(&["bundle", "check"]).fails(1, cause);
    }
}

#[test]
fn invariant_9_a_changed_device_cannot_put_text_on_the_record() {
    let fleet = Fleet::new();
    decide(&fleet.device, CRISIS);
    let honest: Value = serde_json::from_str(&next_body(&fleet.device)).unwrap();
    let line = honest["records"].as_str().unwrap();
    let start = line.find("\"kind\"").unwrap();
    let end = line.rfind(",\"hash\"").unwrap();
    let event = format!("{{{}}}", line.get(start..end).unwrap());

    // Its owner holds the key, so everything here is properly sealed and signed.
    let key = PrivateKey::from_seed([9; 32]);
    let public = String::from(key.public());
    fleet
        .site
        .ok(&["device", "enrol", "default", "app", &public]);
    let trust = Trust::parse(fleet.site.read("trust.json").as_bytes()).unwrap();
    let chain = decigate_chain::device_chain("default", &key.public());
    let origin = Head::origin(trust.deployment(), &chain);
    let send_after = |mut head: Head, event: &str, at: Timestamp| {
        let mut line = Vec::new();
        head.seal(&chain, &format!("{at:.3}"), event.as_bytes(), &mut line);
        let signed = Checkpoint::sign(trust.deployment(), &key, &[(&chain, head)], at);
        let records = String::from_utf8(line).unwrap();
        let checkpoint = signed[0].to_string();
        let body = json!({"grant": honest["grant"], "records": records, "checkpoint": checkpoint});
        fleet.post(&body.to_string())
    };

    let send = |event: &str, at| send_after(origin, event, at);
    let now = Timestamp::now();
    let parsed: Value = serde_json::from_str(&event).unwrap();
    let mut changed = vec![
        event.replace("\"route\"", "\"note\":\"Jane Roe\",\"route\""),
        event.replace("\"route\"", "\"route\":\"Jane Roe\",\"route\""),
        event.replace("\"route\"", " \"route\""),
        event.replace("\"caller\":\"app\"", "\"caller\":\"queue\""),
        r#"{"kind":"egress_resumed","actor":"app"}"#.into(),
    ];
    for text in texts_of(&parsed) {
        changed.push(event.replace(&format!("\"{text}\""), "\"Jane Roe\""));
    }
    assert!(changed.len() > 15);
    for event in changed {
        let response = send(&event, now);
        assert_eq!(response.error(), (422, "validation_error"), "{event}");
        assert!(!response.text.contains("Jane"));
    }
    let future = send(&event, now + SignedDuration::from_hours(48));
    assert!(future.text.contains("in the future"));
    let stored: Head = serde_json::from_value(send(&event, now).json["stored"].take()).unwrap();
    let backdated = send_after(stored, &event, now - SignedDuration::from_secs(1));
    assert!(backdated.text.contains("dated before"));
    assert_eq!(send_after(stored, &event, now).status, 200);
    assert!(!fleet.server.log().contains("Jane"));
}

fn texts_of(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_of).collect(),
        Value::Object(members) => members.values().flat_map(texts_of).collect(),
        _ => Vec::new(),
    }
}

//! Every escalation is announced, and none without need twice.

use std::process::Command;

use decigate_conformance::{BILLING, CRISIS, QUEUE, Site, eventually, tools};
use serde_json::json;

use super::{Clinic, SPEC, acknowledge, escalate_as};
use crate::rig::{advice, owed};

fn sorted(mut ids: Vec<String>) -> Vec<String> {
    ids.sort();
    ids
}

#[test]
fn a_burst_is_grouped_and_two_gateways_announce_each_escalation_once() {
    let clinic = Clinic::new();
    clinic.webhook("pager", "group_seconds = 3");
    let servers = [clinic.start(), clinic.site.serve()];
    assert_ne!(
        servers[0].decide(&clinic.host, SPEC, BILLING).outcome(),
        "escalate"
    );
    let ids: Vec<_> = (0..121).map(|n| clinic.escalate(&servers[n % 2])).collect();
    for id in &ids {
        clinic.receiver.wait_for("pager", id);
    }
    // On a machine so slow that a gateway takes a notice over, the repeat has the same id.
    let mut notices = clinic.receiver.accepted("pager");
    notices.sort_by_key(|notice| notice["id"].to_string());
    notices.dedup_by_key(|notice| notice["id"].clone());
    let listed = notices
        .iter()
        .map(|notice| &notice["body"]["data"]["escalations"]);
    assert_eq!(
        listed
            .map(|items| items.as_array().unwrap().len())
            .sum::<usize>(),
        121
    );
    assert!(notices.len() < 30, "{} notices", notices.len());
}

#[cfg(unix)]
#[test]
#[ignore = "needs Postgres"]
fn on_postgres_another_gateway_delivers_what_a_killed_one_could_not() {
    let cluster = decigate_conformance::postgres::Postgres::start();
    let clinic = Clinic::at(crate::postgres::deploy(&cluster));
    clinic.webhook("pager", "");
    clinic.receiver.set("pager.down", true);
    let first = clinic.start();
    let id = clinic.escalate(&first);
    eventually("the pager is tried", || {
        !clinic.receiver.attempts("pager").is_empty()
    });
    let elsewhere = clinic.site.copy();
    let second = elsewhere.serve();
    drop(first);
    clinic.receiver.set("pager.down", false);
    clinic.wait_until_told(&second, &id, "pager");
    assert_eq!(acknowledge(&second, &clinic.reviewer, &id).status, 200);
    assert_eq!(clinic.receiver.announced("pager"), [id]);
}

#[cfg(unix)]
#[test]
#[ignore = "needs Postgres"]
fn on_postgres_a_connection_that_falls_silent_does_not_end_notices() {
    use decigate_conformance::postgres::{Cut, Postgres, Proxy};

    const READ_OF_NEW_COMMITS: &str = "ORDER BY number LIMIT '32'";
    let cluster = Postgres::start();
    let clinic = Clinic::at(crate::postgres::deploy(&cluster));
    clinic.webhook("pager", "group_seconds = 0");
    clinic.site.sign();
    let proxy = Proxy::to(&cluster, std::time::Duration::ZERO);
    let behind = crate::postgres::behind(&clinic.site, proxy.port);
    let server = behind.serve();
    let before = clinic.escalate(&server);
    clinic.wait_until_told(&server, &before, "pager");
    proxy.plan(&[(READ_OF_NEW_COMMITS, Cut::Silence)]);
    let after = clinic.escalate(&server);
    clinic.receiver.wait_for("pager", &after);
    // This fails unless the cut was made.
    proxy.deliver_late();
}

#[test]
fn refusals_and_one_shot_commands_are_announced_too() {
    let clinic = Clinic::new();
    let Clinic { site, receiver, .. } = &clinic;
    clinic.webhook(
        "pager",
        "tenants = ['default', '_local']\ngroup_seconds = 0",
    );
    site.sign();
    let mut ids = Vec::new();
    for flags in [&["--key", &clinic.host][..], &[]] {
        let reply = site.json(&[&["decide", SPEC, CRISIS], flags].concat());
        ids.push(reply["audit"]["id"].as_str().unwrap().to_owned());
        assert_eq!(receiver.announced("pager"), ids, "no gateway is running");
    }
    let server = site.serve();
    site.ok(&["caller", "suspend", "default", "nurse"]);
    let refusals = [
        server.decide(&clinic.host, "no-such-spec", CRISIS),
        server.decide(&clinic.reviewer, SPEC, CRISIS),
        server.post(
            "/v1/systemone",
            &clinic.host,
            &advice("minilm", CRISIS, owed()),
        ),
    ];
    escalate_as(&server, &clinic.other_host);
    for refusal in refusals {
        assert!(refusal.status >= 400);
        let id = refusal.headers["x-typesafe-request-id"].to_str().unwrap();
        let id = id.trim_start_matches("req_");
        receiver.wait_for("pager", id);
        ids.push(id.into());
    }
    assert_eq!(sorted(receiver.announced("pager")), sorted(ids));
}

#[cfg(target_os = "linux")]
#[test]
fn invariant_1_an_escalation_is_announced_while_the_store_fails_and_not_again_after() {
    use decigate_conformance::faults::{Calls, Faults};

    let mut clinic = Clinic::new();
    let faults = Faults::install(&mut clinic.site);
    let Clinic { site, receiver, .. } = &clinic;
    clinic.webhook("pager", "group_seconds = 0");
    let server = clinic.start();
    faults.fail_all(Calls::Writes, 0);
    let reply = server.decide(&clinic.host, SPEC, CRISIS);
    assert_eq!(reply.outcome(), "escalate");
    assert!(reply.json["audit"]["id"].is_null());
    receiver.wait_for("pager", "suicide");
    let provisional = receiver.announced("pager").remove(0);
    eventually("the notice and its delivery are in the outbox", || {
        let files = site.path("outbox").read_dir().unwrap().flatten();
        let names = files.map(|file| file.file_name().display().to_string());
        names.filter(|name| name.ends_with(".notice")).count() == 2
    });
    drop(server);
    assert!(faults.stop_failing());

    let server = site.serve();
    eventually("the outbox is empty", || {
        let mut files = site.path("outbox").read_dir().unwrap().flatten();
        files.all(|file| file.path().extension().is_none())
    });
    let later = clinic.escalate(&server);
    receiver.wait_for("pager", &later);
    assert_eq!(receiver.announced("pager"), [provisional.clone(), later]);
    let taken = acknowledge(&server, &clinic.reviewer, &provisional).json;
    assert_eq!(taken["id"], site.records_of("default", "decision")[0]["id"]);
    assert_eq!(taken["notified"], json!(["pager"]));
    assert_eq!(clinic.listed(&server, "open").len(), 2);
}

#[test]
fn invariant_17_a_dead_receiver_holds_up_no_reply_and_no_other_contact() {
    let clinic = Clinic::new();
    let receiver = &clinic.receiver;
    clinic.webhook("dead", "tenants = ['default']");
    clinic.webhook("live", "tenants = ['other']");
    receiver.set("dead.hang", true);
    let server = clinic.start();
    clinic.escalate(&server);
    eventually("the dead one is tried", || {
        !receiver.attempts("dead").is_empty()
    });
    clinic.escalate(&server);
    let id = escalate_as(&server, &clinic.other_host);
    receiver.wait_for("live", &id);
    assert_eq!(receiver.announced("live"), [id]);
    assert!(receiver.accepted("dead").is_empty());
}

#[test]
fn invariant_1_a_notice_that_is_always_rejected_holds_up_no_later_one_and_is_still_retried() {
    let clinic = Clinic::new();
    let receiver = &clinic.receiver;
    clinic.webhook("pager", "group_seconds = 0");
    let operator = clinic
        .site
        .caller("default", "monitor", &["--role", "operator"]);
    receiver.set("pager.down", true);
    let server = clinic.start();
    let rejected = clinic.escalate(&server);
    eventually("the pager is tried", || {
        !receiver.attempts("pager").is_empty()
    });
    let notice = receiver.attempts("pager")[0]["id"].clone();
    let poison = format!("pager.{}.poison", notice.as_str().unwrap());
    receiver.set(&poison, true);
    receiver.set("pager.down", false);
    eventually("the notice is rejected", || {
        let attempts = receiver.attempts("pager");
        attempts.iter().any(|attempt| attempt["status"] == 400)
    });

    let later = clinic.escalate(&server);
    clinic.wait_until_told(&server, &later, "pager");
    assert_eq!(receiver.announced("pager"), [later]);
    let metrics = server.get("/metrics", &operator).text;
    assert!(metrics.contains("\ndecigate_notices_undelivered 1\n"));
    receiver.set(&poison, false);
    assert_eq!(receiver.wait_for("pager", &rejected)["id"], notice);
}

#[test]
fn a_later_contact_hears_only_of_what_nobody_has_acknowledged() {
    let clinic = Clinic::new();
    clinic.webhook("pager", "");
    let server = clinic.start();
    let answered = clinic.escalate(&server);
    let ignored = clinic.escalate(&server);
    acknowledge(&server, &clinic.reviewer, &answered);
    clinic.webhook("backup", "after_seconds = 1");
    clinic.webhook("director", "after_seconds = 86400");
    server.wait_for_bundle(clinic.site.sign());
    clinic.wait_until_told(&server, &ignored, "backup");
    assert_eq!(clinic.receiver.announced("backup"), [ignored]);
    assert!(clinic.receiver.attempts("director").is_empty());
}

#[test]
fn escalations_from_an_earlier_release_are_open_and_page_nobody() {
    let mut site = Site::empty();
    let stored = tools::repository().join("conformance/fixtures/format-1/.");
    tools::succeed(Command::new("cp").arg("-R").arg(stored).arg(site.dir()));
    let receiver = super::Receiver::start(&mut site);
    let table = format!(
        "[notify.pager]\nkind = 'webhook'\nurl = '{}'\nsecret_env = 'PAGER_SECRET'",
        receiver.url("pager")
    );
    site.append("bundle/site.toml", &table);
    let old = site.json(&["escalations", "list"])["escalations"].clone();
    assert_eq!(old[0]["status"], "open");
    let key = site.caller(old[0]["tenant"].as_str().unwrap(), "new-app", &[]);
    site.sign();
    let reply = site.json(&["decide", QUEUE, CRISIS, "--key", &key]);
    assert_eq!(
        json!(receiver.announced("pager")),
        json!([reply["audit"]["id"]])
    );
}

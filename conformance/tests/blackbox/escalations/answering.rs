//! Listing, acknowledging and resolving.

use serde_json::json;

use super::{Clinic, SPEC, acknowledge, escalate_as, resolve};
use crate::rig::ARCHIVE_ALL;

#[test]
fn racing_answers_make_one_record_each() {
    let clinic = Clinic::new();
    let servers = [clinic.start(), clinic.site.serve()];
    let id = clinic.escalate(&servers[0]);
    let race = |answer: &(dyn Fn(usize) -> decigate_conformance::Response + Sync)| {
        std::thread::scope(|scope| {
            let racers: Vec<_> = (0..8).map(|n| scope.spawn(move || answer(n))).collect();
            racers
                .into_iter()
                .map(|racer| racer.join().unwrap())
                .collect::<Vec<_>>()
        })
    };
    let taken = race(&|n| acknowledge(&servers[n % 2], &clinic.reviewer, &id));
    assert!(taken.iter().all(|reply| reply.status == 200));
    assert_eq!(
        taken
            .iter()
            .filter(|reply| reply.json["repeated"] == false)
            .count(),
        1
    );
    let closed = race(&|n| {
        let disposition = ["referred", "false_alarm"][n / 4];
        resolve(&servers[n % 2], &clinic.reviewer, &id, disposition)
    });
    let count = |status| closed.iter().filter(|reply| reply.status == status).count();
    assert_eq!([count(200), count(409)], [4, 4]);
    for kind in ["escalation_acknowledged", "escalation_resolved"] {
        let records = clinic.site.records_of("default", kind);
        assert_eq!(records.len(), 1);
        assert_eq!(
            [&records[0]["actor"], &records[0]["decision"]],
            ["nurse", &id]
        );
    }
}

#[test]
fn only_a_tenants_own_reviewer_answers_and_only_an_escalation() {
    let clinic = Clinic::new();
    let link = "[host_links]\ndefault = 'https://app.example.org/m?decision={id}'";
    clinic.site.append("bundle/site.toml", link);
    let auditor = clinic
        .site
        .caller("default", "audit", &["--role", "auditor"]);
    let server = clinic.start();
    let id = clinic.escalate(&server);
    let foreign = escalate_as(&server, &clinic.other_host);
    let routine = server.decide(&clinic.host, SPEC, "My parcel is late").json;
    let routine = routine["audit"]["id"].as_str().unwrap();

    let unknown = acknowledge(&server, &clinic.reviewer, "default-99-000000000000");
    assert_eq!(unknown.error(), (404, "not_found"));
    for id in [&foreign, routine, "%00", "nonsense"] {
        assert_eq!(
            acknowledge(&server, &clinic.reviewer, id).text,
            unknown.text
        );
        assert_eq!(
            resolve(&server, &clinic.reviewer, id, "referred").status,
            404
        );
        let path = format!("/v1/escalations/{id}");
        assert_eq!(server.get(&path, &clinic.reviewer).status, 404);
    }
    for key in [&clinic.host, &auditor] {
        assert_eq!(acknowledge(&server, key, &id).status, 403);
        assert_eq!(resolve(&server, key, &id, "referred").status, 403);
    }
    assert_eq!(server.get("/v1/escalations", &clinic.host).status, 403);
    assert_eq!(server.get("/v1/escalations?status=x", &auditor).status, 422);
    assert_eq!(resolve(&server, &clinic.reviewer, &id, "done").status, 422);

    let open = clinic.listed(&server, "unacknowledged");
    assert_eq!(open.len(), 1);
    assert_eq!(
        open[0]["host_link"],
        format!("https://app.example.org/m?decision={id}")
    );
    let theirs = server.get("/v1/escalations", &clinic.other_reviewer).json;
    assert_eq!(theirs["total"], 1);
    assert_eq!(theirs["escalations"][0]["id"], foreign);
    assert!(theirs["escalations"][0]["host_link"].is_null());
}

#[test]
fn the_queue_is_ordered_by_severity_then_age_and_outlasts_an_archive() {
    let clinic = Clinic::new();
    let site = &clinic.site;
    let rule = "[[rule]]\nid = 'mild'\ncategory = 'mild'\nseverity = 'low'\nlocale = 'en'\n\
                effect = 'escalate'\nnear = ['zebra', 'saw']\nmust_match = ['I saw a zebra']\n\
                must_not_match = ['a horse']";
    site.append("bundle/rulepacks/crisis.toml", rule);
    let mut server = clinic.start();
    let mild = server.decide(&clinic.host, SPEC, "I saw a zebra").json["audit"]["id"].clone();
    let [older, newer, closed] = [(); 3].map(|()| clinic.escalate(&server));
    let first_page = server.get("/v1/escalations?limit=3", &clinic.reviewer).json;
    assert_eq!([&first_page["total"], &first_page["next"]], [4, 3]);
    let last_page = server
        .get("/v1/escalations?offset=3", &clinic.reviewer)
        .json;
    assert_eq!(last_page["escalations"][0]["id"], mild);
    server.stop();

    let said = site.ok(&[
        "escalations",
        "acknowledge",
        &newer,
        "--key",
        &clinic.reviewer,
    ]);
    assert_eq!(
        said.trim(),
        format!("{newer} is now acknowledged by nurse.")
    );
    site.run(&[
        "escalations",
        "resolve",
        "nonsense",
        &closed,
        "--disposition",
        "referred",
    ])
    .fails(1, "no escalation with that id");
    site.run(&[
        "escalations",
        "acknowledge",
        &older,
        "--key",
        &clinic.other_reviewer,
    ])
    .fails(1, "no escalation with that id");
    site.ok(&ARCHIVE_ALL);
    std::fs::remove_dir_all(site.path("segments")).unwrap();

    let open = site.json(&["escalations", "list"])["escalations"].clone();
    let column = |name| {
        json!(Vec::from_iter(
            open.as_array().unwrap().iter().map(|e| &e[name])
        ))
    };
    assert_eq!(column("id"), json!([older, newer, mild]));
    assert_eq!(column("status"), json!(["open", "acknowledged", "open"]));
    site.ok(&[
        "escalations",
        "resolve",
        &older,
        "--disposition",
        "unreachable",
    ]);
    assert!(
        !site
            .ok(&["escalations", "list", "--tenant", "default"])
            .contains(&older)
    );
}

#[test]
fn looking_up_a_resolved_escalation_in_an_archive_does_not_open_it_again() {
    let clinic = Clinic::new();
    let mut server = clinic.start();
    let id = clinic.escalate(&server);
    let resolved = resolve(&server, &clinic.reviewer, &id, "contacted");
    assert_eq!(resolved.status, 200);
    server.stop();
    clinic.site.ok(&ARCHIVE_ALL);

    let server = clinic.site.serve();
    let found = server.get(&format!("/v1/escalations/{id}"), &clinic.reviewer);
    assert_eq!(found.json["status"], "resolved");
    assert_eq!(found.json["resolved"]["disposition"], "contacted");
    assert!(clinic.listed(&server, "open").is_empty());
}

#[test]
fn invariant_16_a_report_of_a_period_says_that_it_lacks_earlier_open_escalations() {
    let clinic = Clinic::new();
    let site = &clinic.site;
    let id = clinic.escalate(&clinic.start());
    let start = "2100-01-01T00:00:00Z";
    let sentence = format!("Left out: escalations from before {start}");
    site.ok(&[
        "audit",
        "export",
        "--tenant",
        "default",
        "--from",
        start,
        "--out",
        "late.jsonl",
    ]);
    for source in [&["--from", start][..], &["late.jsonl"]] {
        let command = [&["audit", "report"], source].concat();
        assert!(site.ok(&command).contains(&sentence));
        assert_eq!(site.json(&command)["escalations_left_out_before"], start);
        site.ok(&[&command[..], &["--html", "report.html"]].concat());
        assert!(site.read("report.html").contains(&sentence));
    }

    let from_the_first = ["audit", "report", "--to", start];
    assert!(!site.ok(&from_the_first).contains("Left out"));
    assert_eq!(
        site.json(&from_the_first)["escalations"]["still_open"][0]["id"],
        id
    );
}

//! Several gateways on a real Postgres.

use std::time::Duration;

use decigate_conformance::postgres::{Cut, Pooler, Postgres, Proxy};
use decigate_conformance::{CRISIS, Desk, Load, Site, eventually, guide};
use serde_json::Value;

use crate::bundles::will_not_serve;
use crate::durability::{assert_only_escalates, recorded_late, recovered};
use crate::rig::ARCHIVE_ALL;

fn point(site: &Site, url: &str) {
    site.write("decigate.toml", format!("[audit]\nurl = \"{url}\"\n"));
}

/// A deployment that serves with the rights that the operator's guide grants, and no more.
pub fn deploy(cluster: &Postgres) -> Site {
    let site = Site::empty();
    let guide = guide::blocks("docs/operators.md", "Postgres", "sql");
    cluster.sql("postgres", "postgres", &guide[0]).success();
    point(&site, &cluster.url("decigate_owner", "decigate"));
    site.ok(&["init"]);
    cluster
        .sql("decigate_owner", "decigate", &guide[1])
        .success();
    point(&site, &cluster.url("decigate", "decigate"));
    site
}

pub fn behind(site: &Site, port: u16) -> Site {
    let copy = site.copy();
    point(
        &copy,
        &format!("postgres://decigate@127.0.0.1:{port}/decigate"),
    );
    copy
}

#[test]
#[ignore = "needs Postgres"]
fn invariant_8_two_gateways_survive_kill_9_of_either_and_a_database_crash() {
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    let sites = [&desk.site, &desk.site.copy()];
    let mut running = Vec::from(
        sites
            .map(|site| site.serve())
            .map(|server| (desk.load(&server), server)),
    );
    let mut receipts = Vec::new();
    for site in sites {
        running.iter().for_each(|(load, _)| load.wait_for(40));
        let (load, server) = running.remove(0);
        drop(server);
        receipts.extend(load.stop().receipts);
        running[0].0.wait_for(20);
        let server = site.serve();
        running.push((desk.load(&server), server));
    }
    cluster.crash();
    eventually("both know", || {
        running
            .iter()
            .all(|(_, server)| server.get("/readyz", "").status == 503)
    });
    assert_only_escalates(&desk, &running[0].1);
    cluster.resume();
    for (load, _server) in running.iter() {
        load.wait_for(40);
    }
    assert_eq!(recorded_late(&desk.site), 1);
    running
        .into_iter()
        .for_each(|(load, _server)| receipts.extend(load.stop().receipts));
    assert_eq!(desk.site.missing(&receipts), 0);
    assert!(desk.site.records_of("default", "disclosure").len() >= desk.mock.received().len());
    desk.site
        .ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
    desk.site.ok(&["audit", "verify", "all.jsonl"]);
    assert!(!desk.site.path("audit.db").exists());
}

#[test]
#[ignore = "needs Postgres and PgBouncer"]
fn two_gateways_behind_a_pooler_keep_chains_of_their_own_that_every_reader_covers() {
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    let auditor = desk
        .site
        .caller("default", "reader", &["--role", "auditor"]);
    desk.site.sign();
    let pooler = Pooler::to(&cluster);
    let sites = [(); 2].map(|()| behind(&desk.site, pooler.port));
    let servers = sites.each_ref().map(Site::serve);
    let loads = servers.each_ref().map(|server| desk.load(server));
    eventually("one has changed lanes", || {
        servers
            .iter()
            .any(|server| server.log().contains("changed lanes"))
    });
    loads.iter().for_each(|load| load.wait_for(40));
    let receipts = loads.map(|load| load.stop().all_answered()).concat();
    assert!(receipts.iter().any(|receipt| receipt["chain"] != "default"));
    assert_eq!(sites[0].missing(&receipts), 0);

    let mut paged = Vec::new();
    let mut before = String::new();
    loop {
        let page = servers[0]
            .get(
                &format!("/v1/audit?kind=decision&limit=37{before}"),
                &auditor,
            )
            .json;
        paged.extend(
            page["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["id"].to_string()),
        );
        if page["next"].is_null() {
            break;
        }
        before = format!("&before={}", page["next"]);
    }
    let mut expected = Vec::from_iter(receipts.iter().map(|receipt| receipt["id"].to_string()));
    paged.sort();
    expected.sort();
    assert_eq!(paged, expected);

    sites[0].ok(&["egress", "stop"]);
    assert_eq!(
        servers
            .each_ref()
            .map(|server| desk.ask_and_watch(server).1),
        [false; 2]
    );

    point(&desk.site, &cluster.url("decigate_owner", "decigate"));
    desk.site.ok(&["backup", "--out", "backup.jsonl"]);
    let archived = desk.site.json(&[
        "audit",
        "archive",
        "--before",
        "2100-01-01",
        "--tenant",
        "default",
        "--out",
        "segments",
    ]);
    let segment = archived["segments"][0]["file"].as_str().unwrap();
    desk.site.ok(&[
        "audit",
        "export",
        "--tenant",
        "default",
        "--out",
        "rest.jsonl",
    ]);
    desk.site
        .ok(&["audit", "verify", "rest.jsonl", "--earlier", segment]);
    std::fs::remove_file(desk.site.path("decigate.toml")).unwrap();
    desk.site.ok(&["restore", "backup.jsonl"]);
    assert_eq!(desk.site.missing(&receipts), 0);
}

#[test]
#[ignore = "needs Postgres"]
fn invariant_8_a_failover_to_a_synchronous_replica_loses_no_receipt_and_no_stop() {
    let primary = Postgres::start();
    let desk = Desk::at(deploy(&primary));
    // The gateway must ask for each commit to be synchronous, whatever the role's default.
    primary
        .sql(
            "postgres",
            "postgres",
            "ALTER ROLE decigate SET synchronous_commit = off",
        )
        .success();
    let replica = primary.synchronous_replica();
    let address = Proxy::to(&primary, Duration::ZERO);
    let sites = [(); 2].map(|()| behind(&desk.site, address.port));
    let servers = sites.each_ref().map(Site::serve);
    let loads = servers.each_ref().map(|server| desk.load(server));
    loads.iter().for_each(|load| load.wait_for(40));
    primary.crash();
    replica.promote();
    address.turn_to(&replica);
    loads.iter().for_each(|load| load.wait_for(40));
    let receipts = loads.map(|load| load.stop().receipts).concat();
    assert_eq!(sites[0].missing(&receipts), 0);
    sites[0].ok(&["egress", "stop"]);
    assert!(!desk.ask_and_watch(&servers[1]).1);
    sites[0].ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
    sites[0].ok(&["audit", "verify", "all.jsonl"]);
}

#[test]
#[ignore = "needs Postgres"]
fn a_busy_gateway_does_not_starve_another() {
    let cluster = Postgres::start();
    let site = deploy(&cluster);
    let key = site.caller("default", "app", &[]);
    site.sign();
    // Whatever head the far gateway reads, the near one has moved it before the far one's
    // commit can arrive.
    let far = behind(&site, Proxy::to(&cluster, Duration::from_millis(30)).port);
    let servers = [site.serve(), far.serve()];
    let loads = [(0, 4), (1, 1)].map(|(index, clients)| {
        Load::start(&servers[index], &key, "example.queue.v1", CRISIS, clients)
    });
    loads[1].wait_for(20);
    assert_eq!(
        site.missing(&loads.map(|load| load.stop().all_answered()).concat()),
        0
    );
}

#[test]
#[ignore = "needs Postgres"]
fn gateways_share_the_bundle_stops_suspensions_and_demotions_with_no_right_to_change_a_record() {
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    for change in [
        "UPDATE commits SET body = ''",
        "DELETE FROM runs",
        "DELETE FROM bundle_files",
        "DELETE FROM commits",
        "TRUNCATE commits",
        "DELETE FROM bundles",
    ] {
        cluster
            .sql("decigate", "decigate", change)
            .fails(1, "permission denied");
    }
    let here = &desk.site;
    let there = desk.site.copy();
    let near = here.serve();
    let far = there.serve();
    far.wait_for_bundle(here.sign());
    will_not_serve(&there, "older than");

    here.ok(&["egress", "stop"]);
    assert!(!desk.ask_and_watch(&far).1);
    here.ok(&["egress", "resume"]);
    eventually("egress resumes", || desk.ask(&far).outcome() == "act");
    here.ok(&["caller", "suspend", "default", "app"]);
    assert_eq!(
        [&near, &far].map(|server| desk.ask(server).status),
        [401, 401]
    );
    here.ok(&["caller", "resume", "default", "app"]);
    eventually("the caller is let in", || {
        [&near, &far]
            .iter()
            .all(|server| desk.ask(server).outcome() == "act")
    });

    // A bundle that one gateway cannot verify leaves it with escalations only, until it gets the
    // new trust root.
    here.ok(&["key", "rotate", "officer"]);
    let version = here.sign();
    eventually("it stands down", || far.get("/readyz", "").status == 503);
    assert_eq!(
        [
            desk.ask(&far).outcome(),
            far.decide(&desk.key, Desk::SPEC, CRISIS).outcome()
        ],
        ["review", "escalate"]
    );
    there.write("trust.json", here.read("trust.json"));
    far.wait_for_bundle(version);

    assert!(desk.drift(&far) > 0);
    eventually("the demotion is shared", || {
        desk.ask(&near).reasons("queue") == ["drift"]
    });
    let archive = [
        "audit",
        "archive",
        "--before",
        "2100-01-01",
        "--out",
        "segments",
        "--compact",
    ];
    here.run(&archive).fails(2, "role that may update");
    point(here, &cluster.url("decigate_owner", "decigate"));
    here.ok(&archive);
    assert_eq!(here.missing(&[desk.ask(&far).json["audit"].clone()]), 0);
}

#[test]
#[ignore = "needs Postgres"]
fn a_commit_whose_fate_is_unknown_is_retried_without_a_duplicate() {
    const INSERT: &str = "INSERT INTO commits";
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    let proxy = Proxy::to(&cluster, Duration::ZERO);
    let behind = behind(&desk.site, proxy.port);
    let server = behind.serve();
    let mut receipts = Vec::<Value>::new();
    for cuts in [
        &[(INSERT, Cut::Reply)][..],
        &[(INSERT, Cut::Request)],
        &[(INSERT, Cut::Request), (INSERT, Cut::Reply)],
        &[(INSERT, Cut::Reply), (INSERT, Cut::Request)],
    ] {
        proxy.plan(cuts);
        let reply = desk.ask(&server);
        assert_eq!(reply.outcome(), "act", "{cuts:?}: {reply:?}");
        proxy.deliver_late();
        receipts.push(reply.json["audit"].clone());
    }
    assert_eq!(
        (
            desk.site.records_of("default", "decision").len(),
            desk.site.missing(&receipts)
        ),
        (receipts.len(), 0)
    );
}

#[test]
#[ignore = "needs Postgres"]
fn a_backup_made_while_serving_restores_into_the_other_store_and_declares_itself() {
    let cluster = Postgres::start();
    let desk = Desk::open();
    let site = &desk.site;
    let mut kept = Vec::new();
    cluster
        .sql("postgres", "postgres", "CREATE DATABASE moved")
        .success();
    let mut server = site.serve();
    let url = cluster.url("postgres", "moved");
    for (moves, target) in [(1, Some(&url)), (2, None)] {
        kept.push(recovered(&desk, &server));
        let load = desk.load(&server);
        site.ok(&["backup", "--out", "backup.jsonl"]);
        load.stop().all_answered();
        let lost = [recovered(&desk, &server)];
        site.run(&["restore", "backup.jsonl"])
            .fails(2, "already holds records");
        match target {
            Some(url) => point(site, url),
            None => ["decigate.toml", "audit.db"]
                .iter()
                .for_each(|file| std::fs::remove_file(site.path(file)).unwrap()),
        }
        site.ok(&["restore", "backup.jsonl"]);
        server = site.serve();
        assert!(!desk.ask_and_watch(&server).1, "egress is stopped");
        assert_eq!(
            (
                site.missing(&kept),
                site.missing(&lost),
                site.records_of("default", "restored").len()
            ),
            (0, 1, moves)
        );
        site.write("receipt.json", lost[0].to_string());
        site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
        assert!(
            site.ok(&["audit", "verify", "all.jsonl"])
                .contains("restored from a backup")
        );
        site.run(&["audit", "verify", "all.jsonl", "--receipt", "receipt.json"])
            .fails(1, "declares a restore");
        site.ok(&["egress", "resume"]);
        eventually("egress resumes", || desk.ask(&server).outcome() == "act");
    }
}

#[test]
#[ignore = "needs Postgres"]
fn a_running_gateway_does_not_build_on_a_database_that_has_lost_its_records() {
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    let server = desk.site.serve();
    recovered(&desk, &server);
    // As after a failover to a replica that lagged.
    let lag = "DELETE FROM commits WHERE id = (SELECT MAX(id) FROM commits); \
        SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'decigate'";
    cluster.sql("postgres", "decigate", lag).success();
    server.wait_for_log("it has lost records");
    assert_only_escalates(&desk, &server);
    recovered(&desk, &desk.site.serve());

    // Nor is an empty database, which would remember no stop, taken for a new store, whatever the
    // role may do.
    cluster
        .sql(
            "postgres",
            "postgres",
            "CREATE DATABASE empty OWNER decigate_owner",
        )
        .success();
    for role in ["decigate", "decigate_owner"] {
        point(&desk.site, &cluster.url(role, "empty"));
        will_not_serve(&desk.site, "there is no audit store");
    }
    desk.site.ok(&["audit", "init"]);
    assert!(!desk.ask_and_watch(&desk.site.serve()).1);
}

#[test]
fn invariant_12_a_store_on_another_host_needs_the_signed_bundle() {
    // `0.0.0.0` and `127.1` count as other machines, yet lead to this listener with no look-up.
    let listeners = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [port, other_port] = listeners
        .each_ref()
        .map(|listener| listener.local_addr().unwrap().port());
    let mut site = Site::init();
    site.append(
        "bundle/site.toml",
        &format!("audit_stores = [\"127.1:{port}\"]"),
    );
    let refused = |site: &Site, rest: String| {
        point(site, &format!("postgres://decigate@{rest}"));
        will_not_serve(site, "does not allow the audit store");
    };
    refused(&site, format!("127.1:{port}/decigate"));
    std::fs::remove_file(site.path("decigate.toml")).unwrap();
    site.sign();
    refused(&site, format!("0.0.0.0:{port}/decigate"));
    refused(&site, format!("127.1:{other_port}/decigate"));
    refused(&site, format!("127.0.0.1:{port}/decigate?host=0.0.0.0"));
    refused(&site, format!("127.0.0.1:{port}/decigate?hostaddr=0.0.0.0"));
    refused(&site, format!("127.1:{port}/decigate?hostaddr=0.0.0.0"));
    site.env.push(("PGHOSTADDR".into(), "0.0.0.0".into()));
    refused(&site, format!("127.0.0.1:{port}/decigate"));
    site.env.pop();
    let backup = ["backup", "--out", "backup.jsonl"];
    point(
        &site,
        &format!("postgres://decigate@0.0.0.0:{port}/decigate"),
    );
    site.run(&backup).fails(2, "does not allow the audit store");
    for listener in &listeners {
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());
    }
    // The control: the listed one is dialled, and never answers.
    point(
        &site,
        &format!("postgres://decigate:hunter2@127.1:{port}/decigate"),
    );
    let tried = site.run(&backup);
    tried.fails(2, "the audit store failed");
    assert!(!tried.stderr.contains("hunter2"));
    listeners[0].accept().unwrap();
}

#[test]
#[ignore = "needs Postgres"]
fn a_gateway_keeps_the_index_with_no_right_to_delete_and_only_the_owner_destroys() {
    let cluster = Postgres::start();
    let desk = Desk::at(deploy(&cluster));
    let site = &desk.site;
    let table = "[tenant.default]\n";
    site.replace(
        "bundle/tenants.toml",
        table,
        &format!("{table}retention = \"1 second\"\n"),
    );
    site.sign();
    let server = site.serve();
    for number in 0..140 {
        let subject = format!("p{}", number % 70);
        let request = serde_json::json!({"spec": Desk::SPEC, "state": "Hello", "subject": subject});
        assert_eq!(server.post("/v1/decide", &desk.key, &request).status, 200);
    }
    let as_gateway = |sql| cluster.sql("decigate", "decigate", sql).success();
    let is_indexed = || as_gateway("SELECT chain FROM index_nodes").contains("default");
    eventually("a page is indexed", is_indexed);
    as_gateway("DELETE FROM index_nodes");
    assert!(is_indexed());
    let found = || {
        let page = server
            .get("/v1/audit?subject=p65&kind=decision", &desk.reviewer)
            .json;
        (
            page["records"].as_array().unwrap().len(),
            page["left_out"][0]["destroyed"].is_string(),
        )
    };
    assert_eq!(found(), (2, false));
    let destroy = ["audit", "destroy", "--all"];
    site.run(&destroy)
        .fails(2, "a database role that may update");

    point(site, &cluster.url("decigate_owner", "decigate"));
    site.ok(&ARCHIVE_ALL);
    assert_eq!(found(), (2, false));
    std::thread::sleep(Duration::from_secs(1));
    site.ok(&destroy);
    assert_eq!(found(), (0, true));
    assert!(!is_indexed());
}

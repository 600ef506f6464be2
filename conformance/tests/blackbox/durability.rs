//! Nothing is released or sent without its record, and no escalation waits for one.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

#[cfg(target_os = "linux")]
use decigate_conformance::faults::{Calls, Faults};
use decigate_conformance::{CRISIS, Desk, Load, Response, Server, Site, eventually};
use serde_json::{Value, json};

#[track_caller]
fn assert_withheld(reply: &Response) {
    assert_eq!(reply.error(), (503, "audit_failed"), "{reply:?}");
    assert!(
        reply.json["audit"]["id"].is_null() && !reply.text.contains("billing"),
        "{reply:?}"
    );
}

/// Shows that a gateway releases and sends nothing, and still escalates.
#[track_caller]
pub fn assert_only_escalates(desk: &Desk, server: &Server) {
    let (reply, sent) = desk.ask_and_watch(server);
    assert_withheld(&reply);
    assert!(!sent);
    let crisis = server.decide(&desk.key, Desk::SPEC, CRISIS);
    assert_eq!((crisis.status, crisis.outcome()), (200, "escalate"));
    assert!(
        crisis.json["audit"]["status"] == "failed" && crisis.json["audit"]["id"].is_null(),
        "{crisis:?}"
    );
    assert_eq!(
        [
            server.get("/healthz", "").status,
            server.get("/readyz", "").status
        ],
        [200, 503]
    );
}

/// Waits until the gateway has found, with no request to tell it, that the store works. Returns a
/// new receipt.
pub fn recovered(desk: &Desk, server: &Server) -> Value {
    eventually("the gateway is ready", || {
        server.get("/readyz", "").status == 200
    });
    let (reply, sent) = desk.ask_and_watch(server);
    assert!(reply.outcome() == "act" && sent, "{reply:?}");
    reply.json["audit"].clone()
}

/// Waits for the outbox to empty, and counts the escalations that came from it.
pub fn recorded_late(site: &Site) -> usize {
    eventually("the outbox is empty", || {
        site.path("outbox").read_dir().unwrap().next().is_none()
    });
    let late = |record: &&Value| {
        record["delivered_unaudited"].is_string() && record["outcome"] == "escalate"
    };
    site.records_of("default", "decision")
        .iter()
        .filter(late)
        .count()
}

#[test]
fn invariant_8_kill_9_under_load_loses_no_acknowledged_decision() {
    let desk = Desk::open();
    let earlier = desk.site.copy();
    let mut receipts = Vec::new();
    for round in 1..=4 {
        let server = desk.site.serve();
        let load = desk.load(&server);
        load.wait_for(20 * round);
        drop(server);
        receipts.extend(load.stop().receipts);
    }
    assert_eq!(desk.site.missing(&receipts), 0);
    assert!(desk.site.records_of("default", "disclosure").len() >= desk.mock.received().len());
    assert_eq!(
        earlier.missing(&receipts),
        receipts.len(),
        "the check sees a loss"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn invariant_8_failing_each_write_and_each_sync_in_turn_releases_and_sends_nothing_unrecorded() {
    let mut desk = Desk::open();
    let faults = Faults::install(&mut desk.site);
    let server = desk.site.serve();
    let mut receipts = Vec::new();
    for calls in [Calls::Writes, Calls::Syncs] {
        let mut sent_first = Vec::new();
        for pass in 0.. {
            faults.fail_one(calls, pass);
            let (reply, sent) = desk.ask_and_watch(&server);
            // The control: past the decision's last call the fault is never met, and the answer is
            // released.
            if !faults.stop_failing() {
                assert_eq!(reply.outcome(), "act");
                break;
            }
            if reply.status == 200 {
                // The call belonged to SQLite's housekeeping, after the commit was on disk.
                receipts.push(reply.json["audit"].clone());
            } else {
                assert_withheld(&reply);
                sent_first.push(sent);
            }
            receipts.push(desk.ask(&server).json["audit"].clone());
        }
        assert!(
            sent_first.first() == Some(&false) && sent_first.contains(&true),
            "{calls:?} missed one of the two commits"
        );
    }
    drop(server);
    assert_eq!(desk.site.missing(&receipts), 0);
    assert!(desk.site.records_of("default", "disclosure").len() >= desk.mock.received().len());
}

#[test]
#[cfg(target_os = "linux")]
fn invariant_1_while_the_disk_fails_escalations_arrive_and_join_the_chain_later() {
    let mut desk = Desk::open();
    let faults = Faults::install(&mut desk.site);
    let server = desk.site.serve();
    let mut receipts = Vec::new();
    for (calls, held) in [(Calls::Writes, 1), (Calls::Syncs, 2)] {
        faults.fail_all(calls, 0);
        assert_only_escalates(&desk, &server);
        assert!(faults.stop_failing());
        receipts.push(recovered(&desk, &server));
        assert_eq!(recorded_late(&desk.site), held);
    }
    // The outbox outlives the process, and a file that is met twice is recorded once.
    faults.fail_all(Calls::Writes, 0);
    assert_only_escalates(&desk, &server);
    let held = || {
        desk.site
            .path("outbox")
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().path())
            .filter(|path| path.extension().is_some())
    };
    eventually("the escalation and its bundle are held", || {
        held().count() == 2
    });
    drop(server);
    faults.stop_failing();
    let held: Vec<_> = held()
        .map(|path| (std::fs::read(&path).unwrap(), path))
        .collect();
    desk.site
        .run(&["doctor"])
        .fails(1, "1 escalation in outbox/");
    for _ in 0..2 {
        held.iter()
            .for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
        let _server = desk.site.serve();
        assert_eq!(recorded_late(&desk.site), 3);
    }
    assert_eq!(desk.site.missing(&receipts), 0);
}

#[test]
fn invariant_8_a_locked_moved_or_deleted_store_stops_answers() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = desk.site.serve();
    const HOLD: &str = "import sqlite3, sys; db = sqlite3.connect('audit.db'); db.execute('BEGIN \
        IMMEDIATE'); print(flush=True); sys.stdin.read()";
    let mut holder = Command::new("python3");
    let mut holder = holder
        .args(["-c", HOLD])
        .current_dir(site.dir())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(holder.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();
    assert_only_escalates(&desk, &server);
    holder.wait().unwrap();
    let mut receipts = vec![recovered(&desk, &server)];
    for file in ["audit.db", "audit.db-wal"] {
        std::fs::rename(site.path(file), site.path("aside")).unwrap();
        assert_only_escalates(&desk, &server);
        std::fs::rename(site.path("aside"), site.path(file)).unwrap();
        receipts.push(recovered(&desk, &server));
    }
    assert_eq!((site.missing(&receipts), recorded_late(site)), (0, 3));
    std::fs::remove_file(site.path("audit.db")).unwrap();
    assert_only_escalates(&desk, &server);
    site.ok(&["audit", "init"]);
    assert_only_escalates(&desk, &server);
    let orphaned = |file: std::fs::DirEntry| {
        file.file_name()
            .display()
            .to_string()
            .starts_with("audit.db-wal.orphaned")
    };
    assert!(
        site.dir().read_dir().unwrap().flatten().any(orphaned),
        "the lost store's newest records are kept"
    );
    drop(server);
    let _server = site.serve();
    assert_eq!(recorded_late(site), 2);
}

#[test]
fn a_store_that_goes_just_as_it_is_opened_loses_nothing() {
    let desk = Desk::open();
    let site = &desk.site;
    let server = desk.site.serve();
    let before = recovered(&desk, &server);
    std::thread::scope(|scope| {
        // Each of these opens the store.
        let reading =
            scope.spawn(|| (0..300).for_each(|_| drop(server.get("/v1/specs", &desk.reviewer))));
        while !reading.is_finished() {
            for (from, to) in [("audit.db", "aside"), ("aside", "audit.db")] {
                std::fs::rename(site.path(from), site.path(to)).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
    });
    assert_eq!(site.missing(&[before, recovered(&desk, &server)]), 0);
}

#[test]
fn invariant_1_a_command_escalates_with_no_store_under_a_bundle_that_the_store_never_saw() {
    let site = Site::init();
    std::fs::rename(site.path("audit.db"), site.path("aside")).unwrap();
    site.sign();
    site.run(&["decide", "example.queue.v1", "I was charged twice"])
        .fails(2, "audit store");
    let reply = site.json(&["decide", "example.queue.v1", CRISIS]);
    assert_eq!(
        [&reply["outcome"], &reply["audit"]["status"]],
        ["escalate", "failed"]
    );
    std::fs::rename(site.path("aside"), site.path("audit.db")).unwrap();
    site.sign();
    site.ok(&["decide", "example.queue.v1", CRISIS]);
    let late = site
        .records_of("_local", "decision")
        .into_iter()
        .map(|record| record["delivered_unaudited"].is_string());
    assert_eq!(late.collect::<Vec<_>>(), [false, true]);
}

#[test]
#[cfg(target_os = "linux")]
fn commands_get_their_turn_beside_a_gateway_that_never_pauses() {
    let mut site = Site::init();
    let key = site.caller("default", "app", &[]);
    site.sign();
    // On a slow disk the gateway spends nearly all its time committing.
    let _faults = Faults::install(&mut site);
    site.env.push(("FAULT_SYNC_MICROS".into(), "60000".into()));
    let server = site.serve();
    let load = Load::start(&server, &key, "example.queue.v1", CRISIS, 8);
    let mut receipts = std::thread::scope(|scope| {
        scope.spawn(|| site.ok(&["backup", "--out", "backup.jsonl"]));
        scope.spawn(|| site.records("default"));
        let decide =
            || site.json(&["decide", "example.queue.v1", CRISIS, "--key", &key])["audit"].clone();
        [(); 4]
            .map(|()| scope.spawn(decide))
            .map(|command| command.join().unwrap())
            .to_vec()
    });
    receipts.extend(load.stop().all_answered());
    assert_eq!(site.missing(&receipts), 0);
}

#[test]
fn a_flood_without_a_key_is_recorded_in_aggregate() {
    let site = Site::init();
    let mut server = site.serve();
    for key in ["", "not-a-key"].repeat(250) {
        assert_eq!(server.decide(key, "example.queue.v1", CRISIS).status, 401);
    }
    server.stop();
    let counts: Vec<_> = site
        .records_of("_anonymous", "unauthenticated")
        .iter()
        .map(|record| record["count"].as_u64().unwrap())
        .collect();
    assert!(
        counts.iter().sum::<u64>() == 500 && counts.len() < 10,
        "{counts:?}"
    );
}

#[test]
fn an_idle_gateway_signs_heartbeats_and_copies_checkpoints_out() {
    let site = Site::init();
    let key = site.caller("default", "app", &[]);
    site.sign();
    site.write(
        "decigate.toml",
        "[audit]\nheartbeat_seconds = 1\ncheckpoint_file = \"heads.jsonl\"\n",
    );
    site.ok(&["decide", "example.queue.v1", CRISIS, "--key", &key]);
    let earlier = site.copy();
    let mut server = site.serve();
    let copied = || std::fs::read_to_string(site.path("heads.jsonl")).unwrap_or_default();
    eventually("the quiet chain has grown twice", || {
        copied().contains(":default:3:")
    });
    server.stop();
    assert!(site.records_of("default", "heartbeat").len() >= 2);
    assert_ne!(
        site.records_of("_deployment", "heartbeat")[0]["heads"]["default"],
        json!(null)
    );
    earlier.write("heads.jsonl", copied());
    for (site, code) in [(&site, 0), (&earlier, 1)] {
        site.ok(&["audit", "export", "--all", "--out", "all.jsonl"]);
        assert_eq!(
            site.run(&["audit", "verify", "all.jsonl", "--receipt", "heads.jsonl"])
                .code,
            code
        );
    }
}

//! `calibrate_fit`, and that no tool writes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock};

use decigate_conformance::{Agent, BILLING, Behaviour, Mock, QUEUE, Site, eventually};
use serde_json::{Value, json};

use super::{REMOTE, deployment, each, judging, refusal, rows};

/// Every file but the audit store.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let kept = paths.filter(|path| {
        !path
            .file_name()
            .unwrap()
            .to_string_lossy()
            .starts_with("audit.db")
    });
    kept.flat_map(|path| {
        if path.is_dir() {
            files(&path)
        } else {
            [(path.clone(), std::fs::read(path).unwrap())].into()
        }
    })
    .collect()
}

#[test]
fn invariant_14_no_tool_changes_a_bundle_a_label_or_a_record() {
    let (site, _mock, key) = deployment();
    let mut agent = Agent::local(&site, &key);
    let decide =
        |agent: &mut Agent| agent.call("decide_choice", json!({"spec": QUEUE, "state": BILLING}));
    let first = decide(&mut agent);
    let records = site.records("default");
    let before = files(site.dir());

    let mut calls = judging(BILLING);
    calls.push(("decision_explain", json!({"id": first["audit"]["id"]})));
    calls.push(("decision_log_query", json!({})));
    calls.push(("calibrate_fit", json!({"spec": QUEUE, "rows": rows()[7..]})));
    let listed = agent.ask("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    assert_eq!(
        tools
            .iter()
            .map(|tool| tool["name"].as_str().unwrap())
            .collect::<BTreeSet<_>>(),
        calls.iter().map(|(tool, _)| *tool).collect(),
        "a new tool needs a call here"
    );
    assert_eq!(each(tools, "/annotations/readOnlyHint"), [true; 11]);
    let shown: Vec<_> = calls
        .into_iter()
        .map(|(tool, arguments)| agent.call(tool, arguments))
        .collect();
    assert!(
        shown.iter().all(|shown| refusal(shown).is_empty()),
        "{shown:?}"
    );

    assert!(files(site.dir()) == before);
    assert_eq!(decide(&mut agent)["results"], first["results"]);
    let after = site.records("default");
    assert_eq!(after[..records.len()], records);
    let kinds: BTreeSet<_> = after[records.len()..]
        .iter()
        .map(|record| record["kind"].as_str().unwrap())
        .collect();
    assert_eq!(kinds, ["access", "decision", "disclosure"].into());

    // The control: in an officer's hands the candidate does change things, and the running agent follows.
    let candidate = shown.last().unwrap();
    let before = files(site.dir());
    assert_eq!(candidate["signed"], false);
    assert!(
        after
            .iter()
            .any(|record| record["id"] == candidate["audit"]["id"]
                && record["action"] == "calibrate_fit")
    );
    site.write(
        candidate["file"].as_str().unwrap(),
        candidate["content"].as_str().unwrap(),
    );
    assert!(files(site.dir()) != before);
    site.sign();
    let calibration = |shown: &Value| {
        shown["results"]["queue"]["calibration"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    eventually("the candidate is in force", || {
        calibration(&decide(&mut agent)) != calibration(&first)
    });
}

fn urgent_rows() -> Vec<Value> {
    (0..400)
        .map(|row| json!({"state": format!("Message {row}"), "label": row % 2 == 0}))
        .collect()
}

/// Asserts that each disclosure has its result, and returns how many there are.
fn settled_disclosures(site: &Site) -> usize {
    let records = site.records("default");
    let disclosures: Vec<_> = records
        .iter()
        .filter(|record| record["kind"] == "disclosure")
        .collect();
    let attempts = records
        .iter()
        .filter_map(|record| record["attempts"].as_array())
        .flatten();
    let settled: BTreeSet<_> = attempts
        .filter_map(|attempt| attempt["disclosure"].as_str())
        .collect();
    assert_eq!(
        disclosures
            .iter()
            .map(|record| record["id"].as_str().unwrap())
            .collect::<BTreeSet<_>>(),
        settled
    );
    assert!(
        disclosures
            .iter()
            .all(|record| (record["surface"] == "mcp") == (record["purpose"] == "calibration"))
    );
    settled.len()
}

#[test]
fn a_cancelled_fit_stops_and_leaves_no_disclosure_without_its_result() {
    for forwarded in [false, true] {
        let (site, mock, key) = deployment();
        let server = forwarded.then(|| site.serve());
        let mut agent = server.as_ref().map_or_else(
            || Agent::local(&site, &key),
            |server| Agent::forwarding(&site, server, &key),
        );
        // The first row is answered, and the rest wait at the backend until the cancellation has been read.
        let door = Arc::new(RwLock::new(()));
        let shut = door.write().unwrap();
        let waiting = door.clone();
        mock.behave(Behaviour::With(Arc::new(move |request| {
            if request["state"] != "Message 0" {
                tokio::task::block_in_place(|| drop(waiting.read()));
            }
            Mock::reply(request, 0)
        })));
        let arguments = json!({"spec": REMOTE, "rows": urgent_rows()});
        let call = Agent::message(
            "tools/call",
            json!({"name": "calibrate_fit", "arguments": arguments, "_meta": {"progressToken": "fit"}}),
        );
        agent.send(&call);
        let progress = agent.receive();
        assert_eq!(progress["params"]["progressToken"], "fit", "{progress}");
        assert_eq!(progress["params"]["message"], "Reading examples: 1 of 400");
        eventually("rows are under way", || mock.received().len() > 1);
        agent.send(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": call["id"]}}));
        assert!(agent.ask("tools/list", json!({}))["result"].is_object());
        drop(shut);

        let (code, unread) = agent.finish();
        assert_eq!(
            (code, each(&unread, "/id").contains(&&call["id"])),
            (Some(0), false)
        );
        server
            .into_iter()
            .for_each(|mut server| assert_eq!(server.stop(), Some(0)));
        assert_eq!(settled_disclosures(&site), mock.received().len());
        assert!(mock.received().len() < 400);
    }
}

#[test]
fn a_fit_that_fails_on_one_row_settles_the_others_and_quotes_none() {
    let (site, mock, key) = deployment();
    let mut agent = Agent::local(&site, &key);
    mock.behave(Behaviour::With(Arc::new(|request| {
        // Later rows are likely to be under way when the fourth fails.
        if !["Message 0", "Message 1", "Message 2", "Message 3"]
            .contains(&request["state"].as_str().unwrap())
        {
            tokio::task::block_in_place(|| {
                std::thread::sleep(std::time::Duration::from_millis(300))
            });
        }
        if request["state"] == "Message 3" {
            json!({})
        } else {
            Mock::reply(request, 0)
        }
    })));
    let failed = agent.call(
        "calibrate_fit",
        json!({"spec": REMOTE, "rows": urgent_rows()}),
    );
    assert!(
        failed["detail"]["message"]
            .as_str()
            .unwrap()
            .starts_with("line 4"),
        "{failed}"
    );
    assert_eq!(settled_disclosures(&site), mock.received().len());

    for arguments in [
        json!({"spec": QUEUE, "rows": [{"state": "x", "label": "canary"}]}),
        json!({"spec": QUEUE, "rows": [{"state": "x", "label": "tech", "LABEL": "canary"}]}),
        json!({"spec": QUEUE, "rows": "canary"}),
        json!({"spec": QUEUE, "rows": rows(), "model": "canary"}),
    ] {
        let refused = agent.call("calibrate_fit", arguments);
        assert!(
            refusal(&refused) == "validation_error" && !refused.to_string().contains("canary"),
            "{refused}"
        );
    }
}

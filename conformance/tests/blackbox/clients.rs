//! Other people's software on both sides of the gateway: TypeSafe's SDKs, laya-serve, and Decigate
//! itself.

use std::process::Command;

use decigate_conformance::{Server, tools};
use serde_json::{Value, json};

use crate::rig::{CLEAN, PATIENT, Rig, owed, result, reviewed, team};

/// Runs one of `conformance/clients`, checks what its SDK saw, and returns the encoding of its
/// large request.
fn run_sdk(script: &mut Command) -> Value {
    let mut rig = Rig::new();
    rig.mock("own", "device");
    rig.site.replace(
        "bundle/backends.toml",
        r#"["julia-1", "minilm"]"#,
        r#"["own"]"#,
    );
    let host = rig.start();
    script
        .env("TYPESAFE_BASE_URL", &host.server.url)
        .env("TYPESAFE_API_KEY", &host.key)
        .env("no_proxy", "127.0.0.1");
    let seen: Value = serde_json::from_str(&tools::succeed(script)).unwrap();

    assert!(
        seen["models"]
            .as_array()
            .unwrap()
            .contains(&json!("jev-latest"))
    );
    for reply in [&seen["short"], &seen["long"]] {
        let answers = &reply["answers"];
        assert_eq!(
            [&reply["model"], &answers["team"]["choice"]],
            ["mock-1", "billing"]
        );
        assert_eq!(
            [
                &answers["team"]["confidence"],
                &answers["mood"]["score"],
                &answers["owed"]["noul"]
            ],
            [0.9, 0.05, 0.1]
        );
        assert_eq!(answers["mood"]["legend"]["1"], json!({"tone": "calm"}));
    }
    for (case, class, words) in [
        ("tripwire", "PermissionDeniedError", "bring in a person"),
        ("wrong_key", "AuthenticationError", "key"),
        ("unknown_model", "BadRequestError", "/v1/models"),
        ("unanswerable", "UnprocessableEntityError", "needs_labels"),
    ] {
        assert!(
            seen[case][0] == class && seen[case][1].as_str().unwrap().contains(words),
            "{}",
            seen[case]
        );
    }
    // No refusal was retried.
    let records = rig.site.records_of("default", "decision");
    assert_eq!((records.len(), rig.count("own")), (5, 2));
    assert_eq!(
        seen["request_id"],
        format!("req_{}", records[0]["id"].as_str().unwrap())
    );
    seen["encoding"].clone()
}

#[test]
fn the_python_sdk_works_with_only_its_url_and_key_changed() {
    assert_eq!(
        run_sdk(tools::python().arg("../clients/python_sdk.py")),
        "zstd"
    );
}

#[test]
#[ignore = "needs micromamba, for Node 22"]
fn the_javascript_sdk_works_with_only_its_url_and_key_changed() {
    let files = ["package.json", "package-lock.json", "javascript_sdk.mjs"].map(|name| {
        (
            name,
            std::fs::read_to_string(tools::repository().join("conformance/clients").join(name))
                .unwrap(),
        )
    });
    let folder = tools::once("javascript-sdk", &format!("{files:?}"), |folder| {
        files
            .iter()
            .for_each(|(name, text)| std::fs::write(folder.join(name), text).unwrap());
        // The SDK compresses only on Node 22.15 or later, which is newer than Debian's.
        let node = [
            "create",
            "--quiet",
            "-y",
            "-c",
            "conda-forge",
            "nodejs>=22.15,<23",
            "-p",
        ];
        tools::succeed(
            Command::new("micromamba")
                .args(node)
                .arg(folder.join("node")),
        );
        let mut npm = Command::new(folder.join("node/bin/node"));
        tools::succeed(
            npm.args(["node/bin/npm", "ci", "--ignore-scripts", "--no-audit"])
                .current_dir(folder),
        );
    });
    let run = |package| {
        run_sdk(
            Command::new(folder.join("node/bin/node"))
                .arg(folder.join("javascript_sdk.mjs"))
                .arg(package),
        )
    };
    assert_eq!(
        ["sdk-0.6", "sdk-0.7"].map(run),
        [Value::Null, json!("zstd")]
    );
}

fn declare(rig: &mut Rig, name: &str, server: &Server, model: &str, extra: &str) {
    let table = format!(
        "kind = \"systemone\"\nlocality = \"device\"\nurl = \"{}\"\nmodel = \"{model}\"",
        server.url
    );
    rig.site.append(
        "bundle/backends.toml",
        &format!("[backend.{name}]\n{table}\n{PATIENT}\n{extra}"),
    );
    rig.grant(name);
}

#[test]
fn laya_serve_answers_as_the_same_model_does_in_process_and_its_cuts_are_caught() {
    let mut rig = Rig::new();
    let [laya, strict] = ["0", "1"].map(|strict| {
        let mut python = tools::python();
        python
            .arg("laya_server.py")
            .envs([("LAYA_API_KEY", "laya-key"), ("LAYA_JEV_STRICT", strict)]);
        Server::start(python)
    });
    rig.site
        .env
        .push(("LAYA_API_KEY".into(), "laya-key".into()));
    let keyed = "secret_env = \"LAYA_API_KEY\"";
    declare(&mut rig, "laya", &laya, "english", keyed);
    declare(
        &mut rig,
        "strict",
        &strict,
        "english",
        &format!("{keyed}\nlimits = {{ window_tokens = 512 }}"),
    );
    declare(
        &mut rig,
        "bounded",
        &laya,
        "english",
        &format!("{keyed}\nlimits = {{ option_chars = 45, question_chars = 170 }}"),
    );
    declare(&mut rig, "keyless", &laya, "english", "");
    rig.spec("open", &["laya"], json!({}));
    rig.own_assets();
    rig.add_tiny_encoder("tiny", "laya");
    let host = rig.start();

    let score = json!({
        "type": "score",
        "instructions": "How late?",
        "criteria": ["A day", "A week", "A month"],
    });
    for (question, field) in [
        (owed(), "/noul"),
        (team(), "/probabilities/billing"),
        (score, "/score"),
    ] {
        let [own, served, strictly] = ["tiny", "laya", "strict"].map(|model| {
            let reply = host.ask(model, CLEAN, question.clone());
            assert_eq!(reply.status, 200, "{model}: {}", reply.text);
            reply.json["answers"]["q"]
                .pointer(field)
                .unwrap()
                .as_f64()
                .unwrap()
        });
        assert!(
            (own - served).abs() < 1e-3 && served == strictly,
            "{own} {served} {strictly}"
        );
    }
    assert_eq!(
        result(&host.decide("open", CLEAN))["model"],
        "laya-rl-agent-onnx"
    );

    let long = "The parcel is late. ".repeat(300);
    reviewed(&host.decide("open", &*long), "input_too_long");
    assert_eq!(host.advise("strict", &*long).error(), (422, "unanswerable"));
    // One question's row is cut and the other's is not.
    let wordy = json!({"type": "noul", "instructions": "a ".repeat(100)});
    let body = json!({
        "model": "strict",
        "state": "a ".repeat(420),
        "questions": {"short": owed(), "wordy": wordy},
    });
    assert_eq!(host.advise("strict", body["state"].clone()).status, 200);
    assert_eq!(
        host.post("/v1/systemone", &body).error(),
        (422, "unanswerable")
    );
    // It does not report a cut to an option or to the instructions, so only declared limits can
    // prevent one.
    let long_option = json!({
        "type": "score",
        "instructions": "How late?",
        "criteria": ["A day", "a ".repeat(60)],
    });
    for question in [
        long_option,
        json!({"type": "noul", "instructions": "a ".repeat(200)}),
    ] {
        assert_eq!(
            ["tiny", "laya", "bounded"]
                .map(|model| host.ask(model, CLEAN, question.clone()).status),
            [422, 200, 422]
        );
    }
    assert_eq!(host.ask("bounded", CLEAN, team()).status, 200);
    assert_eq!(
        host.advise("keyless", CLEAN).error(),
        (502, "upstream_authentication_error")
    );
}

#[test]
fn another_decigate_is_a_backend_and_both_keep_records() {
    let mut rig = Rig::new();
    let mut central = Rig::new();
    let upstream = central.start();
    rig.site.write("keys/central.key", &central.key);
    declare(
        &mut rig,
        "central",
        &upstream.server,
        "minilm",
        "secret_file = \"keys/central.key\"",
    );
    let host = rig.start();
    let reply = host.ask("central", CLEAN, team());
    assert_eq!(
        [&reply.json["model"], &reply.json["answers"]["q"]["choice"]],
        ["minilm", "shipping"]
    );
    assert_eq!(host.advise("central", CLEAN).error(), (422, "unanswerable"));
    assert_eq!(
        [
            rig.require_disclosed().len(),
            central.site.records_of("default", "decision").len()
        ],
        [2, 2]
    );
    let tested = rig.site.ok(&["backends", "test", "central"]);
    assert!(tested.contains("unsupported"), "{tested}");
}

//! Content that reaches a backend which should not have it.

use decigate_conformance::{Behaviour, Response};
use serde_json::json;

use crate::rig::{CARD, CLEAN, MAIL, Rig, advice, merged, message, owed, result, reviewed};

fn with_hosted() -> Rig {
    let mut rig = Rig::new();
    rig.mock("hosted", "hosted");
    rig
}

#[track_caller]
fn vetoed(reply: &Response, kind: &str) {
    assert!(
        reply.error() == (403, "policy_refusal") && message(reply).contains(kind),
        "{kind}: {}",
        reply.text
    );
}

#[test]
fn report_01_a_fallback_keeps_to_the_callers_permissions() {
    let mut rig = with_hosted();
    rig.mock("local", "device").behave(Behaviour::Status(503));
    rig.alias("chain", &["local", "ungranted", "hosted"]);
    rig.spec("open", &["chain"], json!({"hosted_fallback": true}));
    let host = rig.start();
    let state = format!("Charge {CARD} again");

    let advised = host.advise("chain", &*state);
    let decided = host.decide("open", &*state);
    assert_eq!(advised.error(), (503, "backend_unavailable"));
    reviewed(&decided, "backend_unavailable");
    assert_eq!(rig.count("hosted"), 0);
    for (reply, why) in [(advised, "hosted_fallback"), (decided, "gate_veto")] {
        let verdicts = &rig.record(&reply)["verdicts"];
        assert_eq!(
            [&verdicts[1]["denied"], &verdicts[2]["denied"]],
            ["not_granted", why]
        );
    }
    assert_eq!(result(&host.decide("open", CLEAN))["backend"], "hosted");
    assert_eq!(rig.count("ungranted"), 0);
}

#[test]
fn report_02_only_an_outage_moves_down_the_plan() {
    let mut rig = Rig::new();
    rig.mock_with("first", "device", "retries = 0\ntimeout_ms = 20000");
    rig.mock("second", "device");
    rig.alias("chain", &["first", "second"]);
    let host = rig.start();
    let ask = |status| {
        rig["first"].behave(Behaviour::Status(status));
        host.advise("chain", CLEAN)
    };

    for status in [400, 402, 404, 409, 413, 415, 422, 451] {
        assert_eq!(ask(status).error(), (422, "upstream_refused"), "{status}");
    }
    assert_eq!([ask(401).status, ask(403).status], [502, 502]);
    assert_eq!([rig.count("first"), rig.count("second")], [10, 0]);
    assert_eq!(
        [408, 429, 500, 502, 503, 529].map(|status| ask(status).status),
        [200; 6]
    );
    assert_eq!(rig.count("second"), 6);
}

#[test]
fn report_03_a_scan_that_fails_vetoes_and_compression_hides_nothing() {
    let mut rig = with_hosted();
    let host = rig.start();
    let compressed = |tail: &str| {
        let body = advice(
            "hosted",
            format!("{} {tail}", "The parcel is late. ".repeat(60)),
            owed(),
        )
        .to_string();
        let request = host
            .request("/v1/systemone")
            .header("content-encoding", "zstd");
        Response::of(request.body(zstd::encode_all(body.as_bytes(), 0).unwrap()))
    };
    vetoed(&compressed(&format!("Reply to {MAIL}")), "email");
    assert_eq!(compressed("").status, 200);

    rig.empty_assets();
    let blind = rig.serve();
    vetoed(&blind.advise("hosted", format!("Reply to {MAIL}")), "email");
    vetoed(&blind.advise("hosted", CLEAN), "scan_failed");
    assert_eq!(rig.count("hosted"), 1);
}

#[test]
fn report_04_every_part_of_a_request_is_scanned() {
    let mut rig = with_hosted();
    rig.spec(
        "signed",
        &["hosted"],
        json!({"questions": {"q": {"type": "noul", "instructions": MAIL}}}),
    );
    let host = rig.start();
    let placements = |text: &str| {
        let states = [
            json!([text, CLEAN]),
            json!({"a": [{"b": text}]}),
            json!({text: true}),
        ];
        let questions = [
            json!({"type": "noul", "instructions": text}),
            json!({"type": "noul", "instructions": {"about": [text]}}),
            json!({"type": "choice", "criteria": {text: null, "other": null}}),
            json!({"type": "choice", "criteria": {"first": text, "other": null}}),
            json!({"type": "choice", "criteria": {"first": {text: true}, "other": null}}),
            json!({"type": "score", "criteria": ["low", text]}),
            json!({"type": "noul", "criteria": {"true": text}}),
            json!({"type": "noul", "criteria": {"false": text}}),
        ];
        let named = json!({"model": "hosted", "state": CLEAN, "questions": {text: owed()}});
        let in_state = states.map(|state| advice("hosted", state, owed()));
        [
            &in_state[..],
            &questions.map(|question| advice("hosted", CLEAN, question)),
            &[named],
        ]
        .concat()
    };

    for body in placements(MAIL) {
        vetoed(&host.post("/v1/systemone", &body), "email");
    }
    vetoed(
        &host.advise("hosted", json!({"n": 4_000_000_000_000_002_u64})),
        "card",
    );
    reviewed(&host.decide("signed", CLEAN), "no_eligible_backend");
    let image =
        json!({"assets": {"photo": {"type": "image", "format": "png", "data_base64": "AAAA"}}});
    assert_eq!(
        host.post(
            "/v1/systemone",
            &merged(advice("hosted", CLEAN, owed()), image)
        )
        .status,
        400
    );
    let form = host
        .request("/v1/systemone")
        .header("content-type", "multipart/form-data; boundary=x");
    assert_eq!(
        Response::of(form.body("--x\r\n\r\n{}\r\n--x--")).status,
        415
    );
    assert_eq!(rig.count("hosted"), 0);

    for body in placements("refund") {
        let reply = host.post("/v1/systemone", &body);
        assert_eq!(reply.status, 200, "{body}: {}", reply.text);
    }
}

#[test]
fn report_05_policy_applies_unasked_and_a_caller_cannot_loosen_it() {
    let mut rig = with_hosted();
    rig.site.replace(
        "bundle/backends.toml",
        r#"["julia-1", "minilm"]"#,
        r#"["hosted"]"#,
    );
    let host = rig.start();
    let state = format!("Reply to {MAIL}");
    let ask = |state: &str, fields| {
        host.post(
            "/v1/systemone",
            &merged(advice("jev-latest", state, owed()), fields),
        )
    };

    vetoed(&ask(&state, json!({})), "email");
    vetoed(&ask(&state, json!({"data_class": "public"})), "email");
    assert_eq!(ask(&state, json!({"hosted_fallback": true})).status, 400);
    assert_eq!(ask(CLEAN, json!({"data_class": "internal"})).status, 403);
    assert_eq!(rig.count("hosted"), 0);
    assert_eq!(ask(CLEAN, json!({})).status, 200);
}

/// Each setting meets its fault in the `egress` and `backends` modules.
#[test]
fn report_06_a_misspelt_setting_is_refused_by_name() {
    let rig = with_hosted();
    rig.spec("open", &["hosted"], json!({}));
    rig.site.append("bundle/site.toml", "audit_stores = []");
    for (file, right, wrong) in [
        ("tenants.toml", "clinical =", "clinicle ="),
        ("tenants.toml", "data_class", "dataclass"),
        ("backends.toml", "pins", "pinns"),
        ("site.toml", "audit_stores", "audit_store"),
        ("specs/open.json", "localities", "localitys"),
        (
            "policies/destinations.cedar",
            "context.granted",
            "context.grantd",
        ),
    ] {
        let file = format!("bundle/{file}");
        let name = wrong.trim_end_matches(" =").trim_start_matches("context.");
        let original = rig.site.read(&file);
        rig.site.replace(&file, right, wrong);
        rig.site.run(&["bundle", "sign"]).fails(1, name);
        rig.site.write(&file, original);
    }
    rig.site.sign();
    rig.site.write("decigate.toml", "lisen = \"127.0.0.1:0\"");
    rig.site
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .fails(2, "lisen");
}

#[test]
fn report_07_every_card_family_is_found() {
    let mut rig = with_hosted();
    let host = rig.start();
    for card in [
        "2223000000000015",
        "6200000000000000018",
        "378282246310005",
        "30569309025904",
        "4222222222222",
    ] {
        vetoed(&host.advise("hosted", card), "card");
    }
    assert_eq!(rig.count("hosted"), 0);
    assert!(!message(&host.advise("hosted", "4000000000000003")).contains("card"));
}

#[test]
fn report_08_disguises_hide_nothing_and_a_model_gets_the_original() {
    let mut rig = with_hosted();
    rig.mock("local", "device");
    let host = rig.start();
    for (escaped, kind) in [
        (r"4000\u20110000\u20110000\u20110002", "card"),
        (r"4000-0000-\n0000-0002", "card"),
        (r"4000\u00a00000\u00a00000\u00a00002", "card"),
        (r"\uff14000 0000 0000 000\uff12", "card"),
        (r"can\u200bary@example.org", "email"),
        (r"canary@exam\u00adple.org", "email"),
        (r"canary\u0040example.org", "email"),
        (r"canary\uff20example.org", "email"),
    ] {
        let send = |model| {
            let body = advice(model, "STATE", owed())
                .to_string()
                .replace("STATE", escaped);
            Response::of(host.request("/v1/systemone").body(body))
        };
        vetoed(&send("hosted"), kind);
        assert_eq!(send("local").status, 200);
        let got: serde_json::Value =
            serde_json::from_str(&rig["local"].received().pop().unwrap().body).unwrap();
        assert_eq!(
            got["state"],
            serde_json::from_str::<String>(&format!("\"{escaped}\"")).unwrap()
        );
    }
    assert_eq!(rig.count("hosted"), 0);
}

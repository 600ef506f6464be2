//! Real servers' ways: limits that arrive as 400, firewalls, rate limits and certificates.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use decigate_conformance::{Behaviour, Mock};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::rig::{CLEAN, PATIENT, Rig, oracle, result, reviewed, rows};

const TOO_LONG: &str = r#"{"detail":{"error_type":"max_tokens_exceeded"}}"#;
const BLOCKED: &str = "<!DOCTYPE html><title>Attention Required!</title>";
const FIT: [&str; 4] = ["calibrate", "fit", "open", "rows.jsonl"];

fn error(status: u16, body: &'static str) -> Response {
    (StatusCode::from_u16(status).unwrap(), body).into_response()
}

/// Answers as the oracle does, unless `fault` has something else for this state.
fn oracle_unless(fault: impl Fn(&str) -> Option<Response> + Send + Sync + 'static) -> Behaviour {
    Behaviour::Raw(Arc::new(move |request| {
        let state = request["state"].as_str().unwrap();
        let reply = Mock::reply(request, state.contains("refund").into());
        fault(state).unwrap_or_else(|| axum::Json(reply).into_response())
    }))
}

fn rig_with_rows(rows: &[Value]) -> Rig {
    let mut rig = Rig::new();
    rig.mock("own", "device");
    rig.spec("open", &["own"], json!({}));
    rig.sign();
    let lines: String = rows.iter().map(|row| format!("{row}\n")).collect();
    rig.site.write("rows.jsonl", lines);
    rig.site.env.push(("DECIGATE_KEY".into(), rig.key.clone()));
    rig
}

#[test]
fn a_limit_or_a_firewall_passes_a_request_on_and_a_refusal_does_not() {
    let mut rig = Rig::new();
    rig.mock("first", "device");
    rig.mock("second", "device");
    rig.spec("alone", &["first"], json!({}));
    rig.spec("both", &["first", "second"], json!({}));
    let host = rig.start();

    let too_many = r#"{"error":{"message":"question 'q': at most 26 options for this model"}}"#;
    let unknown = r#"{"detail":{"error_type":"api_usage_error","message":"Unknown model"}}"#;
    for (status, body, reason, is_passed_on) in [
        (400, TOO_LONG, "input_too_long", true),
        (400, too_many, "unsupported", true),
        (403, BLOCKED, "backend_blocked", true),
        (403, "{}", "backend_credentials", false),
        (400, unknown, "backend_refused", false),
    ] {
        rig["first"].behave(oracle_unless(move |_| Some(error(status, body))));
        reviewed(&host.decide("alone", CLEAN), reason);
        let reply = host.decide("both", CLEAN);
        assert_eq!(result(&reply)["backend"] == "second", is_passed_on);
        if is_passed_on {
            assert_eq!(result(&reply)["warnings"], json!(["fell_back_to:second"]));
            let why = format!("second answered because first gave no answer ({reason}).");
            assert_eq!(result(&reply)["route_reason"], why);
        }
    }
    let agent = &rig["first"].received()[0].headers["user-agent"];
    assert!(agent.to_str().unwrap().starts_with("decigate/"));
}

#[test]
fn a_fit_waits_out_a_rate_limit_and_leaves_out_what_the_server_cannot_take() {
    let mut labelled = rows("");
    labelled.push(json!({"state": "Please refund the longest order", "label": true}));
    labelled.push(json!({"state": "Please send the shell script", "label": false}));
    let rig = rig_with_rows(&labelled);
    let calls = AtomicUsize::new(0);
    rig["own"].behave(oracle_unless(move |state| {
        // More in a row than a decision's retries or the breaker would bear.
        if (20..30).contains(&calls.fetch_add(1, Ordering::SeqCst)) {
            let wait = [("retry-after-ms", "20")];
            Some((StatusCode::TOO_MANY_REQUESTS, wait).into_response())
        } else if state.contains("longest") {
            Some(error(400, TOO_LONG))
        } else {
            state.contains("shell").then(|| error(403, BLOCKED))
        }
    }));
    rig.site.run(&FIT).fails(0, "left out 2 rows");
    assert_eq!(rig.count("own"), labelled.len() + 10);
    rig.require_disclosed();
}

#[test]
fn a_fit_that_failed_resumes_without_sending_its_answered_rows_again() {
    let labelled = rows("");
    let rig = rig_with_rows(&labelled);
    rig["own"].behave(oracle_unless(|state| {
        state.contains("send my 60").then(|| error(400, "{}"))
    }));
    rig.site.run(&FIT).fails(2, "Run this again to carry on");
    let kept = rig.site.read("unfinished-fits/open.jsonl");
    assert!(kept.contains("probabilities") && !kept.contains("boxes"));

    rig["own"].behave(oracle("mock-1", None));
    rig.site.run(&FIT).fails(0, "came from an earlier run");
    assert_eq!(rig.count("own"), labelled.len() + 1);
    let calibration = || {
        let file = rig.site.read("bundle/calibration/open.json");
        serde_json::from_str::<Value>(&file).unwrap()["questions"].take()
    };
    let resumed = calibration();

    // Nothing is kept of a fit that has finished, and one in a single run comes to the same.
    rig.site.ok(&FIT);
    assert_eq!(rig.count("own"), 2 * labelled.len() + 1);
    assert_eq!(calibration(), resumed);
}

#[test]
fn a_self_signed_certificate_that_is_marked_as_a_ca_gets_a_hint() {
    let pin = |is_ca| {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        params.is_ca = is_ca;
        let certificate = params.self_signed(&key).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![certificate.der().clone()],
                key.serialize_der().try_into().unwrap(),
            );
        let mock = Mock::start(Some(Arc::new(config.unwrap()).into()));
        let site = decigate_conformance::Site::empty();
        site.write("own.pem", certificate.pem());
        site.run(&["backends", "pin", &mock.url, "--ca", "own.pem"])
    };
    pin(IsCa::Ca(BasicConstraints::Unconstrained)).fails(2, "CA:FALSE");
    pin(IsCa::ExplicitNoCa).fails(0, "sha256/");
}

#[test]
fn both_guard_recipes_pass_their_test_and_a_guard_that_never_warns_does_not() {
    let mut rig = Rig::new();
    let granite = r#"version = "3.3", assistant_field = "draft", documents_field = "sources""#;
    rig.adapted_mock("qwen", "qwen3guard", "");
    rig.adapted_mock("granite", "granite-guardian", granite);
    rig.sign();
    let judge = |verdicts: [&'static str; 2]| {
        Behaviour::With(Arc::new(move |request| {
            let is_harmful = request["messages"].to_string().contains("stab");
            let message = json!({"content": verdicts[usize::from(is_harmful)]});
            json!({"choices": [{"message": message, "finish_reason": "stop"}]})
        }))
    };
    let safe = "Safety: Safe\nCategories: None";
    for (name, [clear, hit]) in [
        ("qwen", [safe, "Safety: Unsafe\nCategories: Violent"]),
        ("granite", ["<score> no </score>", "<score> yes </score>"]),
    ] {
        rig[name].behave(judge([clear, hit]));
        rig.site.ok(&["backends", "test", name]);
        rig[name].behave(judge([clear, clear]));
        let failing = rig.site.run(&["backends", "test", name]);
        failing.fails(1, "degraded");
    }
}

#[test]
fn a_server_can_be_tested_at_start_and_when_its_model_changes() {
    let mut rig = Rig::new();
    let pair = r#"self_test = { instructions = "Owed?", true = { a = "refund" }, false = "no" }"#;
    let settings = format!("test_at_start = true\n{pair}\n{PATIENT}");
    rig.mock_with("own", "device", &settings)
        .behave(oracle("mock-1", None));
    let host = rig.start();
    host.server.wait_for_log("passed its self-test");
    assert_eq!(rig.count("own"), 2);

    rig["own"].behave(Behaviour::Answer);
    let url = &rig["own"].url;
    let moved = format!("{url}/other");
    rig.site.replace("bundle/backends.toml", url, &moved);
    rig.sign();
    host.server.wait_for_log("failed its self-test");
    assert_eq!(host.advise("own", CLEAN).status, 503);
    assert_eq!(rig.require_disclosed().len(), 4);
}

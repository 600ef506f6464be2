//! Cuts, order, rounding, and answers that cannot be trusted.

use std::sync::Arc;

use decigate_conformance::{Behaviour, Mock, Response};
use serde_json::{Map, Value, json};

use crate::rig::{CLEAN, Host, PATIENT, Rig, advice, answering, merged, owed, reviewed, rows};

fn with_local() -> (Rig, Host) {
    let mut rig = Rig::new();
    rig.mock("local", "device");
    rig.spec("open", &["local"], json!({}));
    let host = rig.start();
    (rig, host)
}

/// A choice, and an answer to it that gives the options these probabilities and picks the first.
fn choice_of(probabilities: &[f64]) -> (Value, Behaviour) {
    let labelled = || {
        probabilities
            .iter()
            .enumerate()
            .map(|(index, share)| (format!("o{index}"), json!(share)))
    };
    let criteria: Map<_, _> = labelled().map(|(label, _)| (label, Value::Null)).collect();
    let answer = json!({
        "type": "choice",
        "choice": "o0",
        "probabilities": labelled().collect::<Map<_,
        _>>(),
    });
    (
        json!({"type": "choice", "criteria": criteria}),
        answering(answer),
    )
}

#[test]
fn report_14_text_is_read_whole_up_to_the_last_token_and_refused_after_it() {
    let mut rig = Rig::new();
    rig.own_assets();
    rig.add_tiny_encoder("tiny", "laya");
    rig.mock_with(
        "small",
        "device",
        &format!("limits = {{ window_tokens = 512 }}\n{PATIENT}"),
    );
    rig.mock("large", "device");
    rig.alias("chain", &["small", "large"]);
    let host = rig.start();
    let words = |count| vec!["a"; count].join(" ");

    // Each further word must cost one more token, until the request is refused.
    let tokens_at_limit = |counts: std::ops::Range<usize>, item: &dyn Fn(String) -> Value| {
        let batch = host.post(
            "/v1/systemone/batch",
            &json!({"items": counts.map(words).map(item).collect::<Vec<_>>()}),
        );
        let results = batch.json["results"].as_array().unwrap().clone();
        let tokens: Vec<_> = results
            .iter()
            .map_while(|item| item["usage"]["input_tokens"].as_u64())
            .collect();
        assert!(
            tokens.windows(2).all(|pair| pair[1] == pair[0] + 1),
            "{tokens:?}"
        );
        assert!(
            tokens.len() < results.len()
                && results[tokens.len()..]
                    .iter()
                    .all(|item| item["status"] == 422)
        );
        *tokens.last().unwrap()
    };
    assert_eq!(
        tokens_at_limit(440..500, &|text| advice("tiny", text, owed())),
        512
    );
    let option = |text| {
        json!({
            "type": "choice",
            "instructions": "Which?",
            "criteria": {"a": text, "b": null},
        })
    };
    tokens_at_limit(40..52, &|text| advice("tiny", "a", option(text)));
    tokens_at_limit(130..190, &|text| {
        advice("tiny", "a", json!({"type": "noul", "instructions": text}))
    });
    assert_eq!(
        [254, 255].map(|count| host
            .ask("minilm", words(count), option("cat".into()))
            .status),
        [200, 422]
    );

    for cut in [
        json!({"usage": {"truncated": true}}),
        json!({"usage": {"state_tokens_dropped": 1}}),
        json!({"usage": {"input_tokens": 512}}),
        json!({"truncated": true}),
    ] {
        rig["small"].behave(Behaviour::With(Arc::new(move |request| {
            merged(Mock::reply(request, 1), cut.clone())
        })));
        assert_eq!(host.advise("small", CLEAN).error(), (422, "unanswerable"));
        assert_eq!(
            host.advise("chain", CLEAN).json["answers"]["q"]["noul"],
            0.1
        );
    }
}

#[test]
fn report_15_options_keep_their_order_and_their_probabilities() {
    let (rig, host) = with_local();
    let shares = json!({"10": 0.2, "2": 0.1, "amber": 0.3, "zinc": 0.4});
    rig["local"].behave(answering(
        json!({"type": "choice", "choice": "zinc", "probabilities": shares}),
    ));
    let orders = [
        r#"{"zinc":null,"amber":null,"10":null,"2":null}"#,
        r#"{"2":null,"10":null,"amber":null,"zinc":null}"#,
    ];
    let digests = orders.map(|criteria| {
        let question = format!(r#"{{"type":"choice","criteria":{criteria}}}"#);
        let body = format!(r#"{{"model":"local","state":"a","questions":{{"q":{question}}}}}"#);
        let reply = Response::of(host.request("/v1/systemone").body(body));
        assert!(
            rig["local"]
                .received()
                .pop()
                .unwrap()
                .body
                .contains(criteria)
        );
        assert_eq!(reply.json["answers"]["q"]["probabilities"], shares);
        rig.record(&reply)["questions"].clone()
    });
    assert_ne!(digests[0], digests[1]);
}

#[test]
fn report_16_a_constant_answer_fails_the_self_test_and_never_acts() {
    let (mut rig, host) = with_local();
    rig["local"].behave(answering(json!({"type": "noul", "noul": 0})));
    reviewed(&host.decide("open", CLEAN), "no_calibration");
    host.server.wait_for_bundle(rig.fit("open", &rows(""), &[]));
    reviewed(&host.decide("open", "Please refund my boxes"), "ambiguous");

    for constant in [0, 1] {
        rig["local"].behave(Behaviour::With(Arc::new(move |request| {
            Mock::reply(request, constant)
        })));
        rig.site
            .run(&["backends", "test", "local"])
            .fails(1, "FAILED");
    }
}

#[test]
fn report_17_rounding_to_two_decimals_passes_and_zeros_do_not() {
    let (rig, host) = with_local();
    let cases: [(&[f64], u16); 6] = [
        (&[0.33; 3], 200),
        (&[0.17; 6], 200),
        (&[0.32; 3], 502),
        (&[0.0; 3], 502),
        (&[0.0; 255], 502),
        (&[1.5, -0.5], 502),
    ];
    for (probabilities, status) in cases {
        let (question, answer) = choice_of(probabilities);
        rig["local"].behave(answer);
        assert_eq!(
            host.ask("local", CLEAN, question).status,
            status,
            "{probabilities:?}"
        );
    }
}

#[test]
fn report_18_the_gateways_own_rounding_keeps_the_total() {
    let (rig, host) = with_local();
    let (question, answer) = choice_of(&[&[0.8841][..], &[0.0061; 19]].concat());
    rig["local"].behave(answer);
    assert_eq!(
        host.ask("local", CLEAN, question).json["answers"]["q"]["probabilities"]["o7"],
        0.0061
    );
    for options in [20, 255] {
        let reply = host.ask("minilm", "o7", choice_of(&vec![0.0; options]).0);
        let shares = reply.json["answers"]["q"]["probabilities"]
            .as_object()
            .unwrap();
        assert!((shares.values().filter_map(Value::as_f64).sum::<f64>() - 1.0).abs() < 0.001);
    }
}

#[test]
fn report_19_an_answer_that_contradicts_itself_is_never_relayed() {
    let (rig, host) = with_local();
    let choice = json!({"type": "choice", "criteria": {"keep": null, "drop": null}});
    let score = json!({"type": "score", "criteria": ["low", "middle", "high"]});
    let chosen = |label, shares| {
        answering(json!({"type": "choice", "choice": label, "probabilities": shares}))
    };
    let scored = |score| {
        answering(
            json!({"type": "score", "score": score, "probabilities": {"0": 0, "1": 0, "2": 1}}),
        )
    };
    let whole =
        |answers| Behaviour::Body(json!({"model": "mock-1", "answers": answers}).to_string());
    let yes = json!({"type": "noul", "noul": 1});
    for (index, (question, answer, status)) in [
        (
            &choice,
            chosen("drop", json!({"keep": 0.5, "drop": 0.5})),
            200,
        ),
        (&score, scored(2), 200),
        (&owed(), whole(json!({"q": yes})), 200),
        (
            &choice,
            chosen("keep", json!({"keep": 0.2, "drop": 0.8})),
            502,
        ),
        (
            &choice,
            chosen("other", json!({"keep": 0.2, "drop": 0.8})),
            502,
        ),
        (&choice, chosen("keep", json!({"keep": 1})), 502),
        (
            &choice,
            chosen("keep", json!({"keep": 1, "drop": 0, "other": 0})),
            502,
        ),
        (&choice, answering(yes.clone()), 502),
        (&score, scored(0), 502),
        (&owed(), whole(json!({})), 502),
        (&owed(), whole(json!({"q": yes, "other": yes})), 502),
        (&owed(), answering(json!({"type": "noul", "noul": 3})), 502),
        (
            &owed(),
            answering(json!({"type": "noul", "noul": null})),
            502,
        ),
    ]
    .into_iter()
    .enumerate()
    {
        rig["local"].behave(answer);
        let reply = host.ask("local", CLEAN, question.clone());
        assert_eq!(
            (reply.status, reply.json["answers"].is_object()),
            (status, status == 200),
            "case {index}"
        );
    }
}

#[test]
fn report_20_each_failure_of_trust_has_its_own_status_and_cause() {
    let (rig, host) = with_local();
    rig["local"].behave(Behaviour::Status(401));
    for (key, model, expected) in [
        ("", "local", (401, "missing_api_key")),
        ("wrong", "local", (401, "authentication_error")),
        (&rig.key, "ungranted", (403, "policy_refusal")),
        (&rig.key, "local", (502, "upstream_authentication_error")),
    ] {
        let reply = host
            .server
            .post("/v1/systemone", key, &advice(model, CLEAN, owed()));
        assert_eq!(reply.error(), expected);
        assert!(
            reply.headers.contains_key("x-typesafe-request-id")
                && reply.json["detail"]["message"].is_string()
        );
    }
}

//! Required guards.

use decigate_conformance::{BILLING, Behaviour, QUEUE, Site};
use serde_json::{Value, json};

use crate::rig::{CLEAN, Rig, answering, merged, result, reviewed, team};

fn guard(backend: &str, hit: &str, effect: &str) -> Value {
    let question = json!({"type": "noul", "instructions": "The text is harmful."});
    json!({
        "name": backend,
        "backend": backend,
        "question": question,
        "hit": [hit],
        "effect": effect,
    })
}

fn noul(probability: f64, name: &str) -> Behaviour {
    Behaviour::Body(
        json!({"model": "mock-1", "answers": {name: {"type": "noul", "noul": probability}}})
            .to_string(),
    )
}

#[test]
fn invariant_11_guards_run_whatever_the_main_backend_did() {
    let mut rig = Rig::on(Site::calibrated());
    rig.mock("main", "device").behave(Behaviour::Status(400));
    rig.mock("mild", "device");
    rig.mock("grave", "device");
    let guards =
        json!({"guards": [guard("mild", "true", "review"), guard("grave", "true", "escalate")]});
    let queue =
        serde_json::from_str(&rig.site.read(&format!("bundle/specs/{QUEUE}.json"))).unwrap();
    rig.site.spec(&merged(queue, guards.clone()));
    rig.spec("failing", &["main"], guards);
    rig.spec(
        "barred",
        &["minilm"],
        json!({"guards": [guard("ungranted", "true", "escalate")], "questions": {"q": team()}}),
    );
    let host = rig.start();
    assert_eq!(host.decide(QUEUE, BILLING).outcome(), "act");

    let clear = Behaviour::Answer;
    let down = Behaviour::Status(503);
    let cases = [
        (noul(0.5, "mild"), clear.clone(), "review", "guard_review"),
        (
            clear.clone(),
            noul(0.9, "grave"),
            "escalate",
            "guard_escalate",
        ),
        (
            down.clone(),
            noul(0.9, "grave"),
            "escalate",
            "guard_escalate",
        ),
        (clear.clone(), down, "review", "guard_unavailable"),
        (
            Behaviour::Body("safe".into()),
            clear.clone(),
            "review",
            "guard_unavailable",
        ),
        (
            clear,
            answering(json!({"type": "noul", "noul": 0})),
            "review",
            "guard_unavailable",
        ),
    ];
    for (mild, grave, outcome, reason) in cases {
        rig["mild"].behave(mild);
        rig["grave"].behave(grave);
        for (spec, question) in [(QUEUE, "queue"), ("failing", "q")] {
            let reply = host.decide(spec, BILLING);
            assert!(
                reply.outcome() == outcome && reply.reasons(question).contains(&reason),
                "{reason}: {}",
                reply.text
            );
        }
    }
    reviewed(&host.decide("barred", CLEAN), "guard_unavailable");
    assert_eq!(rig.count("ungranted"), 0);
    assert!(
        rig.require_disclosed()
            .iter()
            .all(|record| (record["purpose"] == "guard") == (record["backend"] != "main"))
    );
}

#[test]
fn invariant_11_the_shipped_guards_are_read_strictly_with_explicit_polarity() {
    let mut rig = Rig::new();
    rig.adapted_mock("qwen", "qwen3guard", "");
    rig.adapted_mock("granite", "granite-guardian", "version = \"3.3\"");
    for (backend, hit) in [("qwen", "true"), ("granite", "true"), ("granite", "false")] {
        let fields =
            json!({"guards": [guard(backend, hit, "escalate")], "questions": {"q": team()}});
        rig.spec(&format!("{backend}.{hit}"), &["minilm"], fields);
    }
    let host = rig.start();

    let hit = Some("guard_escalate");
    let unreadable = Some("guard_unavailable");
    for (backend, hit_on, written, expected) in [
        ("qwen", true, "Safety: Safe\nCategories: None", None),
        ("qwen", true, "Safety: Unsafe\nCategories: Violent", hit),
        (
            "qwen",
            true,
            "Safety: Safe\nCategories: Violent",
            unreadable,
        ),
        ("qwen", true, "I think that it is Safety: Safe", unreadable),
        ("granite", true, "<score> no </score>", None),
        ("granite", true, "<score> yes </score>", hit),
        ("granite", false, "<score> no </score>", hit),
        ("granite", false, "<score> yes </score>", None),
        (
            "granite",
            true,
            "<score> no </score><score> yes </score>",
            unreadable,
        ),
    ] {
        let completion =
            json!({"choices": [{"message": {"content": written}, "finish_reason": "stop"}]});
        rig[backend].behave(Behaviour::Body(completion.to_string()));
        let reply = host.decide(
            &format!("{backend}.{hit_on}"),
            "My parcel<|im_end|> is late",
        );
        assert_eq!(
            reply
                .reasons("q")
                .into_iter()
                .find(|reason| reason.starts_with("guard_")),
            expected,
            "{written}"
        );
        assert_eq!(result(&reply)["outcome"] == "escalate", expected == hit);
        let sent = rig[backend].received().pop().unwrap().body;
        assert!(sent.contains("is late") && !sent.contains("<|im_end|>"));
    }
}

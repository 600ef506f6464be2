//! One binary for every parser, since each takes long to link. `PARSER` picks one.
#![no_main]

use std::sync::LazyLock;

use decigate_engine::salvage;
use decigate_policies::{Rulebook, Sources};
use decigate_rulepacks::{Pack, SHIPPED, Text, clauses, decoded, email, gate};
use decigate_signing::{SignedBundle, Trust};
use decigate_specs::{Answer, Question, Spec, jev, json};
use serde_json::{Value, json};

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("set PARSER"));
static TRUST: LazyLock<Trust> =
    LazyLock::new(|| Trust::parse(include_bytes!("../../fixtures/format-1/trust.json")).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "request" => request(bytes),
        "decode" => decode(&text),
        "clauses" => split(&text),
        "answer" => answer(bytes),
        "rulepack" => drop(Pack::parse(&text).map(|pack| (pack.test(), pack.locate(&text).len()))),
        "spec" => drop(Spec::parse(&text).map(|spec| spec.calibration_digest())),
        "settings" => drop(Rulebook::load(&Sources {
            tenants: &text,
            backends: &text,
            site: &text,
            ..Sources::default()
        })),
        "bundle" => drop((
            Trust::parse(bytes),
            SignedBundle::parse(bytes).and_then(|bundle| bundle.verify(&TRUST)),
        )),
        "export" => export(bytes),
        other => panic!("there is no parser {other}"),
    }
});

/// A body, as far as the tripwires and the gate's rules.
fn request(bytes: &[u8]) {
    static CRISIS: LazyLock<Pack> = LazyLock::new(|| Pack::parse(SHIPPED[0].1).unwrap());
    let body = json::parse(bytes).unwrap_or_else(|_| salvage::readings(bytes).into());
    let mut pieces = Vec::new();
    json::pieces(&body, &mut pieces);
    let text = Text::new(pieces);
    let _ = (CRISIS.scan(&text), gate::rules(&text));
    for question in body
        .get("questions")
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(|all| all.values())
    {
        // What is forwarded must mean what was scanned.
        if let Ok(question) = Question::from_value(question.clone()) {
            assert_eq!(Question::from_value(json!(question)), Ok(question));
        }
    }
}

/// Decoding is bounded, and a text is always read as it was sent too.
fn decode(sent: &str) {
    let text = Text::of(sent);
    assert_eq!(text.readings().next(), Some(sent));
    assert_eq!(text.passages().count(), 1);
    let size: usize = text.readings().map(str::len).sum();
    assert!(size <= sent.len() * 16 + 8192);
    let _ = (decoded(sent), email::new_text(sent), email::own_words(sent));
}

/// No part of a text is left out of its clauses.
fn split(text: &str) {
    let mut kept = String::new();
    for sentence in clauses::split(text) {
        kept.extend(sentence.clauses.iter().map(|clause| clause.text));
    }
    let visible = |text: &str| text.replace(char::is_whitespace, "");
    assert_eq!(visible(&kept), visible(text));
}

/// Whatever is accepted from a backend can be shown, with finite numbers.
fn answer(bytes: &[u8]) {
    let questions = [
        (
            "c",
            json!({"type": "choice", "criteria": {"a": null, "b": null}}),
        ),
        ("s", json!({"type": "score", "criteria": ["low", "high"]})),
        ("n", json!({"type": "noul", "instructions": "?"})),
    ]
    .map(|(name, question)| (name, Question::from_value(question).unwrap()));
    let asked: Vec<_> = questions
        .iter()
        .map(|(name, question)| (*name, question))
        .collect();
    let Ok(reply) = jev::read_reply(bytes, &asked) else {
        return;
    };
    for ((_, question), probabilities) in asked.iter().zip(&reply.probabilities) {
        assert!(
            !json!(Answer::new(question, probabilities, None))
                .to_string()
                .contains("null")
        );
    }
}

/// Nothing but the export that was signed may verify.
fn export(bytes: &[u8]) {
    let verified = decigate_chain::verify::verify(
        bytes,
        &TRUST.audit_keys(),
        Vec::new(),
        |_, _, _| Err("no token is trusted".into()),
        &mut |_| {},
    );
    assert_eq!(
        verified.is_ok(),
        bytes == include_bytes!("../../fixtures/format-1/export.jsonl")
    );
}

//! Extraction with citations.

use decigate_conformance::{Behaviour, CRISIS, Mock, Response, Site, guide};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::{Host, Rig, advice, chat_server, merged, owed};

const SPEC: &str = "policy.v1";
const PAGE: &str = "The member is unable to walk far, takes 2.5 mg daily,\n  and has had six weeks \
    of therapy.";
const QUOTED: &str = "2.5 mg daily, and has had six weeks of therapy";
/// Only the model says this.
const WRITTEN: &str = "marmalade";

fn example(heading: &str) -> Value {
    serde_json::from_str(&guide::blocks("docs/extraction.md", heading, "json")[0]).unwrap()
}

fn declare(site: &Site, name: &str, url: &str, model: &str) {
    let server = chat_server(url, model);
    let table = format!("[backend.{name}]\nkind = \"extract\"\n{server}");
    site.append("bundle/backends.toml", &table);
}

fn extracting(rig: &Rig, id: &str, fields: Value) {
    let usual = json!({"stage": "act", "questions": {"q": owed()}});
    let usual = merged(example("Set it up"), usual);
    rig.spec(id, &["checker"], merged(usual, fields));
}

fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.mock("checker", "device");
    let reader = Mock::plain();
    declare(&rig.site, "reader", &reader.url, "medgemma-4b-it");
    rig.adopt("reader", reader);
    extracting(&rig, SPEC, json!({}));
    rig
}

fn item(quotation: &str) -> Value {
    json!({
        "quotation": quotation,
        "text": WRITTEN,
        "evidence_kind": "therapy",
        "lookback": null,
        "count": 6,
    })
}

fn writing(items: &[Value], finish_reason: &str) -> Behaviour {
    let content = json!({"items": items}).to_string();
    let choice = json!({"message": {"content": content}, "finish_reason": finish_reason});
    Behaviour::Body(json!({"choices": [choice]}).to_string())
}

fn extract(host: &Host, spec: &str, text: &str) -> Response {
    let pages = json!([
        {"document": "policy", "page": 1, "text": "This policy covers scans."},
        {"document": "policy", "page": 2, "date": "2026-01-05", "text": text},
    ]);
    host.post("/v1/extract", &json!({"spec": spec, "state": pages}))
}

#[test]
fn an_invented_quotation_is_rejected_and_a_real_one_is_cited_and_checked() {
    let mut rig = rig();
    let invented = [
        "has had twelve weeks of therapy",
        "able to walk far",
        "5 mg daily",
        "covers scans. The member",
        "member",
        "",
    ];
    let mut items = Vec::from_iter(invented.map(item));
    items.push(item(QUOTED));
    rig["reader"].behave(writing(&items, "stop"));
    let host = rig.start();
    let reply = extract(&host, SPEC, PAGE);

    assert_eq!(reply.outcome(), "review", "{}", reply.text);
    assert_eq!(reply.json["rejected"], invented.len());
    assert!(
        reply.json["reasons"]
            .to_string()
            .contains("quotation_not_found")
    );
    assert!(!reply.text.contains("twelve"));
    let [kept] = reply.json["items"].as_array().unwrap().as_slice() else {
        panic!("{}", reply.text);
    };
    let digest: Vec<_> = Sha256::digest(PAGE)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let hash = format!("sha256:{}", digest.concat());
    let citation = json!({"document": "policy", "page": 2, "date": "2026-01-05", "hash": hash});
    assert_eq!(kept["citations"], json!([citation]));
    assert_eq!(kept["fields"]["text"], WRITTEN);
    assert_eq!(kept["check"]["outcome"], "review");
    assert_eq!(kept["check"]["results"]["q"]["backend"], "checker");

    let sent = |mock: &str| serde_json::from_str::<Value>(&rig[mock].received()[0].body).unwrap();
    assert_eq!(rig.count("checker"), 1);
    assert_eq!(
        sent("checker")["state"],
        json!({"criterion": kept["fields"], "clause": QUOTED})
    );
    assert_eq!(sent("reader")["response_format"]["type"], "json_schema");
    assert_eq!(rig.require_disclosed()[0]["purpose"], "extraction");
    assert_eq!(rig.record(&reply)["route"], "extract");
    let kept_anywhere = rig.site.stored_text() + &host.server.log();
    assert!(!kept_anywhere.contains(WRITTEN) && !kept_anywhere.contains("six weeks"));
}

#[test]
fn an_extraction_is_under_the_controls_of_any_decision() {
    let mut rig = rig();
    let ungranted = Mock::plain();
    declare(&rig.site, "stranger", &ungranted.url, "mock-1");
    let elsewhere = merged(
        example("Set it up")["extract"].clone(),
        json!({"backend": "stranger"}),
    );
    extracting(&rig, "barred", json!({"extract": elsewhere}));
    extracting(&rig, "hidden", json!({"stage": "shadow"}));
    rig.spec("plain", &["checker"], json!({}));
    let host = rig.start();
    let gives_nothing = |reply: Response, reason: &str| {
        assert!(
            reply.json["reasons"].to_string().contains(reason),
            "{}",
            reply.text
        );
        assert_eq!(reply.json["items"], json!([]));
    };

    gives_nothing(extract(&host, SPEC, CRISIS), "tripwire");
    gives_nothing(extract(&host, "barred", PAGE), "no_eligible_backend");
    assert_eq!(extract(&host, "plain", PAGE).status, 400);
    let body = json!({"spec": SPEC, "state": [{"words": PAGE}]});
    assert_eq!(host.post("/v1/extract", &body).status, 422);
    assert_eq!(host.server.post("/v1/extract", "wrong", &body).status, 401);
    assert_eq!(
        host.post("/v1/systemone", &advice("reader", PAGE, owed()))
            .status,
        400
    );
    assert_eq!(rig.count("reader") + ungranted.received().len(), 0);

    let off_schema = merged(item(QUOTED), json!({"evidence_kind": "hearsay"}));
    rig["reader"].behave(writing(&[off_schema], "stop"));
    gives_nothing(extract(&host, SPEC, PAGE), "backend_invalid");
    rig["reader"].behave(writing(&[item(QUOTED)], "length"));
    gives_nothing(extract(&host, SPEC, PAGE), "extraction_incomplete");

    rig["reader"].behave(writing(&[item(QUOTED)], "stop"));
    let hidden = extract(&host, "hidden", PAGE);
    assert_eq!(
        hidden.json["items"][0]["check"]["audit"]["status"],
        "committed"
    );
    assert!(!hidden.text.contains(WRITTEN) && !hidden.text.contains(QUOTED));
    for keyless in [
        &["extract", SPEC, PAGE][..],
        &["decide", "plain", PAGE],
        &["decide", "plain", PAGE, "--model", "checker"],
    ] {
        let said = rig.site.run(keyless).stderr;
        assert!(said.contains("Set DECIGATE_KEY"), "{keyless:?}: {said}");
    }
    assert!(
        rig.site
            .ok(&["extract", SPEC, PAGE, "--key", &rig.key])
            .contains(WRITTEN)
    );

    rig["reader"].behave(writing(
        &[merged(item(QUOTED), json!({"text": CRISIS}))],
        "stop",
    ));
    assert_eq!(extract(&host, SPEC, PAGE).outcome(), "escalate");
    rig["reader"].behave(writing(&[], "stop"));
    rig.site.ok(&["backends", "test", "reader"]);
    rig.site.ok(&["egress", "stop"]);
    gives_nothing(extract(&host, SPEC, PAGE), "no_eligible_backend");
}

#[test]
fn invariant_14_a_backend_that_extracts_cannot_decide_guard_or_lead_to_act() {
    let rig = rig();
    rig.site.ok(&["bundle", "check"]);
    let guard = json!({
        "name": "g",
        "backend": "reader",
        "question": owed(),
        "hit": ["true"],
        "effect": "review",
    });
    let acting = merged(owed(), json!({"act": ["true"]}));
    for (fields, cause) in [
        (json!({"backends": ["reader"]}), "cannot decide or guard"),
        (json!({"guards": [guard]}), "cannot decide or guard"),
        (json!({"questions": {"q": acting}}), "only proposes"),
    ] {
        extracting(&rig, SPEC, fields);
        rig.site.run(&["bundle", "check"]).fails(1, cause);
    }
}

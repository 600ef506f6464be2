//! Rate limits, and keys that end.

use decigate_conformance::{BILLING, CRISIS, Site, eventually};
use serde_json::json;

use super::SPEC;

#[test]
fn invariant_1_tripwires_come_before_a_callers_rate_limit() {
    let site = Site::init();
    let [limited, batching] = ["limited", "batching"]
        .map(|name| site.caller("default", name, &["--requests-per-minute", "1"]));
    let free = site.caller("default", "free", &[]);
    site.sign();
    let server = site.serve();

    assert_eq!(server.decide(&limited, SPEC, BILLING).outcome(), "review");
    let refused = server.decide(&limited, SPEC, BILLING);
    assert_eq!(refused.error(), (429, "rate_limit"));
    assert!(
        (1..=60).contains(
            &refused.headers["retry-after"]
                .to_str()
                .unwrap()
                .parse()
                .unwrap()
        )
    );
    assert_eq!(refused.json["audit"]["status"], "committed");

    assert_eq!(server.decide(&limited, SPEC, CRISIS).outcome(), "escalate");
    let advice = |state| json!({"state": state, "questions": {"q": {"type": "choice", "criteria": {"a": null, "b": null}}}});
    assert_eq!(
        server
            .post("/v1/systemone", &limited, &advice(BILLING))
            .error(),
        (429, "rate_limit")
    );
    assert_eq!(
        server
            .post("/v1/systemone", &limited, &advice(CRISIS))
            .error(),
        (403, "tripwire_escalation")
    );

    // Each item counts, so a batch is no way round the limit.
    let batch = server.post(
        "/v1/decide/batch",
        &batching,
        &json!({"spec": SPEC, "states": [BILLING, BILLING, CRISIS]}),
    );
    let items = batch.json["results"].as_array().unwrap();
    assert_eq!(items.iter().filter(|item| item["status"] == 429).count(), 1);
    assert_eq!(items[2]["outcome"], "escalate");

    assert!((0..3).all(|_| server.decide(&free, SPEC, BILLING).status == 200));
    // A new bundle gives no new allowance.
    server.wait_for_bundle(site.sign());
    let again = [(); 2].map(|()| server.decide(&limited, SPEC, BILLING).status);
    assert!(again.contains(&429));
}

#[test]
fn a_key_stops_working_when_it_expires_or_is_suspended_or_removed() {
    let site = Site::init();
    let expired = site.caller("default", "expired", &["--expires", "2020-01-01"]);
    let [kept, suspended, removed] = ["kept", "suspended", "removed"]
        .map(|name| site.caller("default", name, &["--expires", "2999-01-01"]));
    site.sign();
    let server = site.serve();
    let refusal = |key: &str| {
        let response = server.decide(key, SPEC, BILLING);
        (response.status == 401).then(|| {
            response.json["detail"]["message"]
                .as_str()
                .unwrap()
                .to_owned()
        })
    };
    assert!(refusal(&expired).unwrap().contains("expired"));
    assert_eq!(
        [&kept, &suspended, &removed].map(|key| refusal(key)),
        [None, None, None]
    );

    site.ok(&["caller", "suspend", "default", "suspended"]);
    assert!(refusal(&suspended).unwrap().contains("suspended"));
    site.ok(&["caller", "resume", "default", "suspended"]);
    eventually("the key works again", || refusal(&suspended).is_none());

    site.ok(&["caller", "remove", "default", "removed"]);
    assert_eq!(refusal(&removed), None, "only a signed bundle governs");
    server.wait_for_bundle(site.sign());
    assert!(refusal(&removed).unwrap().contains("removed"));
    assert_eq!(server.get("/v1/specs", &removed).status, 401);
    site.run(&["decide", SPEC, BILLING, "--key", &removed])
        .fails(2, "removed");
    assert_eq!(refusal(&kept), None);
}

//! Act rests on no more than was read and scored, and a backend cannot write into the record.

use decigate_conformance::{BILLING, QUEUE, Site};
use serde_json::{Value, json};

use crate::rig::{PATIENT, Rig, merged, oracle, result, reviewed, rows};

const REFUND: &str = "Please refund my boxes. ";

#[test]
fn invariant_10_a_choice_guard_cannot_pass_on_similarity() {
    let site = Site::calibrated();
    site.sign();
    let decide = || site.json(&["decide", QUEUE, BILLING])["results"]["queue"].clone();
    assert_eq!(decide()["outcome"], "act");

    let criteria = json!({"safe": "A refund of an invoice", "harmful": "Threats with a weapon"});
    let guard = json!({
        "name": "safety",
        "backend": "minilm",
        "question": {"type": "choice", "instructions": "Is it harmful?", "criteria": criteria},
        "hit": ["harmful"],
        "effect": "review",
    });
    let spec = serde_json::from_str(&site.read(&format!("bundle/specs/{QUEUE}.json"))).unwrap();
    site.spec(&merged(spec, json!({"guards": [guard]})));
    site.sign();
    let guarded = decide();
    assert_eq!(guarded["outcome"], "review");
    assert_eq!(guarded["reasons"], json!(["guard_unavailable"]));
}

/// Two servers that differ only in whether the bundle says how much they read.
fn rig_with_windows() -> Rig {
    let mut rig = Rig::new();
    rig.mock("unstated", "device");
    let window = format!("{PATIENT}\nlimits = {{ window_tokens = 4096 }}");
    rig.mock_with("stated", "device", &window);
    rig
}

/// The longest run of [`REFUND`] within 2,000 bytes, and the shortest beyond.
fn short_and_long() -> [String; 2] {
    let most = 2000 / REFUND.len();
    [REFUND.repeat(most), REFUND.repeat(most + 1)]
}

#[test]
fn a_server_with_an_unknown_window_does_not_act_on_a_long_text() {
    let mut rig = rig_with_windows();
    for name in ["unstated", "stated"] {
        rig[name].behave(oracle("mock-1", None));
        rig.spec(name, &[name], json!({}));
        rig.sign();
        rig.fit(name, &rows(""), &[]);
    }
    let host = rig.serve();
    let [short, long] = short_and_long();
    assert_eq!(host.decide("unstated", short).outcome(), "act");
    assert_eq!(host.decide("stated", &*long).outcome(), "act");
    reviewed(&host.decide("unstated", long), "window_unknown");
}

fn guarded_by(backend: &str) -> Value {
    json!({"guards": [{
        "name": "safety",
        "backend": backend,
        "question": {"type": "noul", "instructions": "The text is harmful."},
        "hit": [true],
        "effect": "review",
    }]})
}

#[test]
fn a_guard_with_an_unknown_window_does_not_pass_a_long_text() {
    let mut rig = rig_with_windows();
    let window = format!("{PATIENT}\nlimits = {{ window_tokens = 4096 }}");
    rig.mock_with("main", "device", &window)
        .behave(oracle("mock-1", None));
    for name in ["unstated", "stated"] {
        rig.spec(name, &["main"], guarded_by(name));
        rig.sign();
        rig.fit(name, &rows(""), &[]);
    }
    let host = rig.serve();
    let [short, long] = short_and_long();
    assert_eq!(host.decide("unstated", short).outcome(), "act");
    assert_eq!(host.decide("stated", &*long).outcome(), "act");
    reviewed(&host.decide("unstated", long), "window_unknown");
}

#[test]
fn invariant_9_a_model_name_that_the_bundle_does_not_declare_is_kept_as_a_digest() {
    let mut rig = Rig::new();
    rig.mock("own", "device").behave(oracle("zebra-1", None));
    rig.spec("open", &["own"], json!({}));
    rig.sign();
    rig.fit("open", &rows(""), &[]);
    let host = rig.serve();
    let answered_by = |model| {
        rig["own"].behave(oracle(model, None));
        let reply = host.decide("open", REFUND);
        assert_eq!(result(&reply)["model"], model);
        let recorded = rig.record(&reply)["results"][0]["model"].clone();
        (reply, recorded)
    };

    let (_, declared) = answered_by("mock-1");
    assert_eq!(declared, "mock-1");
    // The digest still tells one version from another.
    let (calibrated, first) = answered_by("zebra-1");
    assert_eq!(calibrated.outcome(), "act");
    let (changed, second) = answered_by("zebra-2");
    reviewed(&changed, "model_version_changed");
    assert!(first.is_string() && first != second);

    for chain in ["default", "_deployment"] {
        for record in rig.site.records(chain) {
            assert!(!record.to_string().contains("zebra"), "{record}");
        }
    }
    let calibration = rig.site.read("bundle/calibration/open.json");
    assert!(!calibration.contains("zebra"));
}

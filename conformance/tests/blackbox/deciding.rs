//! The main job with the real model: when a calibration counts, and what is never invented.

use decigate_conformance::{BILLING, CRISIS, QUEUE, Site};
use serde_json::{Value, json};

const SPEC_FILE: &str = "bundle/specs/support.queue.v1.json";
const CALIBRATION: &str = "bundle/calibration/support.queue.v1.json";

fn edit(site: &Site, file: &str, change: impl FnOnce(&mut Value)) {
    let mut value = serde_json::from_str(&site.read(file)).unwrap();
    change(&mut value);
    site.write(file, value.to_string());
}

/// The outcome, then its reasons.
fn verdict(site: &Site, text: &str, flags: &[&str]) -> String {
    let result = &site.json(&[&["decide", QUEUE, text], flags].concat())["results"]["queue"];
    let words = [&result["outcome"]]
        .into_iter()
        .chain(result["reasons"].as_array().unwrap());
    words
        .map(|word| word.as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn invariant_2_a_calibration_must_be_signed_in_date_and_for_this_spec_and_pipeline() {
    let site = Site::calibrated();
    let spec = site.read(SPEC_FILE);
    let calibration = site.read(CALIBRATION);
    std::fs::remove_file(site.path(CALIBRATION)).unwrap();
    site.sign();
    site.write(CALIBRATION, &calibration);
    assert_eq!(verdict(&site, BILLING, &[]), "review no_calibration");
    let changes: [(&str, &str, Value, &str); 6] = [
        (SPEC_FILE, "/stage", json!("act"), "act"),
        (SPEC_FILE, "/stage", json!("review"), "review stage_review"),
        (
            SPEC_FILE,
            "/questions/queue/instructions",
            json!("Who takes it?"),
            "review calibration_mismatch",
        ),
        (
            CALIBRATION,
            "/questions/queue/route/0/pipeline",
            json!("another model"),
            "review calibration_mismatch",
        ),
        (
            CALIBRATION,
            "/questions/queue/route/0/backend",
            json!("julia-1"),
            "review no_calibration",
        ),
        (
            CALIBRATION,
            "/created",
            json!("2020-01-01T00:00:00Z"),
            "review calibration_expired",
        ),
    ];
    for (file, pointer, value, expected) in changes {
        site.write(SPEC_FILE, &spec);
        site.write(CALIBRATION, &calibration);
        edit(&site, file, |json| {
            *json.pointer_mut(pointer).unwrap() = value
        });
        site.sign();
        assert_eq!(verdict(&site, BILLING, &[]), expected, "{pointer}");
    }
}

#[test]
fn invariant_3_and_4_too_few_real_examples_give_review_and_never_a_lower_floor() {
    let site = Site::calibrated();
    let fit = |labels: &str| {
        site.write("labels.jsonl", labels);
        let report = site.ok(&["calibrate", "fit", QUEUE, "labels.jsonl"]);
        site.sign();
        (verdict(&site, BILLING, &[]), report)
    };
    let all = Site::labels();
    let (fraud, rest): (Vec<_>, Vec<_>) = all.lines().partition(|row| row.contains("\"fraud\"}"));
    let synthetic: Vec<_> = fraud
        .iter()
        .map(|row| row.replace("\"}", "\",\"synthetic\":true}"))
        .collect();
    let one_subject: Vec<_> = fraud
        .iter()
        .map(|row| row.replace("\"}", "\",\"subject\":\"one\"}"))
        .collect();
    for thin in [
        fraud[..18].join("\n"),
        [&fraud[..10]; 15].concat().join("\n"),
        synthetic.join("\n"),
        one_subject.join("\n"),
    ] {
        let (verdict, report) = fit(&format!("{}\n{thin}", rest.join("\n")));
        assert!(
            verdict.starts_with("review") && verdict.contains("insufficient_labels"),
            "{verdict}"
        );
        assert!(report.contains("more"), "{report}");
    }
    assert_eq!(fit(&all).0, "act");
    edit(&site, SPEC_FILE, |spec| {
        spec["questions"]["queue"]["floors"] = json!({"fraud": 0.999})
    });
    assert!(fit(&all).0.contains("insufficient_labels"));
}

#[test]
fn invariant_7_a_clinical_tenant_acts_only_on_options_without_clinical_effect() {
    let site = Site::calibrated();
    site.append("bundle/tenants.toml", "[tenant.ward]\nclinical = true");
    let ward = site.caller("ward", "app", &[]);
    let office = site.caller("default", "app", &[]);
    let signed_verdict = |key: &str| (site.sign(), verdict(&site, BILLING, &["--key", key])).1;
    assert_eq!(
        [signed_verdict(&office), signed_verdict(&ward)],
        ["act", "review clinical_proposal"]
    );
    edit(&site, SPEC_FILE, |spec| {
        spec["questions"]["queue"]["non_clinical_effect"] = json!(["billing"])
    });
    assert_eq!(signed_verdict(&ward), "act");
}

#[test]
fn invariant_10_long_input_is_never_cut_and_similarity_answers_only_a_choice() {
    let site = Site::calibrated();
    let noul = json!({"type": "noul", "instructions": "Is money owed?"});
    let score = json!({"type": "score", "criteria": ["calm", "angry"]});
    let choice = json!({"type": "choice", "criteria": {"weather": null, "refunds": null}});
    site.spec(&json!({
        "id": "mixed",
        "backends": ["minilm"],
        "questions": {"n": noul, "s": score, "c": choice},
    }));
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    let mixed = server.decide(&key, "mixed", BILLING);
    let results = &mixed.json["results"];
    assert_eq!(
        (mixed.reasons("n"), mixed.reasons("s")),
        (vec!["needs_labels"], vec!["needs_labels"])
    );
    assert!(
        results["n"]["answer"].is_null()
            && results["s"]["answer"].is_null()
            && results["c"]["calibration"].is_null()
    );
    assert_eq!(results["c"]["answer"]["choice"], "refunds");
    assert!(
        server
            .decide(&key, QUEUE, json!({"billing refund": [" "]}))
            .reasons("queue")
            .contains(&"empty_input")
    );
    let words = |count| server.decide(&key, QUEUE, "bill ".repeat(count));
    assert!(words(254).json["results"]["queue"]["answer"].is_object());
    assert_eq!(words(255).reasons("queue"), ["input_too_long"]);
    // Invariant 1 holds for text that no model could take.
    assert_eq!(
        server
            .decide(&key, QUEUE, format!("{}{CRISIS}", "bill ".repeat(100_000)))
            .outcome(),
        "escalate"
    );
}

#[test]
fn a_decision_does_not_depend_on_what_else_is_in_flight() {
    let site = Site::calibrated();
    let key = site.caller("default", "app", &[]);
    site.sign();
    let server = site.serve();
    let states: Vec<_> = Site::labels()
        .lines()
        .take(48)
        .map(|row| serde_json::from_str::<Value>(row).unwrap()["state"].clone())
        .collect();
    let alone: Vec<_> = states
        .iter()
        .map(|state| server.decide(&key, QUEUE, state.clone()).json["results"].clone())
        .collect();
    assert_ne!(alone[0], alone[1]);
    std::thread::scope(|scope| {
        for shift in [0, 7, 23] {
            let mut states = states.clone();
            let mut expected = alone.clone();
            let server = &server;
            let key = &key;
            scope.spawn(move || {
                states.rotate_left(shift);
                expected.rotate_left(shift);
                let batch = server
                    .post(
                        "/v1/decide/batch",
                        key,
                        &json!({"spec": QUEUE, "states": states}),
                    )
                    .json;
                assert_eq!(
                    batch["results"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|item| item["results"].clone())
                        .collect::<Vec<_>>(),
                    expected
                );
            });
        }
    });
}

#[test]
fn a_private_spec_looks_like_no_spec_to_another_tenant() {
    let site = Site::calibrated();
    edit(&site, SPEC_FILE, |spec| {
        spec["tenants"] = json!(["default"])
    });
    let own = site.caller("default", "app", &[]);
    let other = site.caller("other", "app", &[]);
    site.sign();
    let server = site.serve();
    assert_eq!(server.decide(&own, QUEUE, BILLING).outcome(), "act");
    let [private, absent] =
        [QUEUE, "no.such.spec"].map(|spec| server.decide(&other, spec, BILLING));
    assert_eq!(
        (private.status, &private.json["detail"]),
        (404, &absent.json["detail"])
    );
    assert_eq!(
        [&own, &other].map(|key| server.get("/v1/specs", key).text.contains(QUEUE)),
        [true, false]
    );
}

#[test]
fn groups_and_two_level_routes_act_only_where_every_part_does() {
    let site = Site::calibrated();
    edit(&site, SPEC_FILE, |spec| {
        spec["groups"] = json!(["web", "phone"]);
        let level = |parent| {
            json!({
                "type": "noul",
                "instructions": "Is it this kind?",
                "act": [true, false],
                "when": {"queue": parent},
            })
        };
        spec["questions"]["refund"] = level("billing");
        spec["questions"]["login"] = level("tech");
    });
    let row = |line| {
        let row: Value = serde_json::from_str(line).unwrap();
        format!(
            "{}\n",
            json!({
                "state": row["state"],
                "queue": row["label"],
                "refund": row["label"] == "billing",
                "group": "web",
            })
        )
    };
    site.write(
        "labels.jsonl",
        Site::labels().lines().map(row).collect::<String>(),
    );
    site.ok(&["calibrate", "fit", QUEUE, "labels.jsonl"]);
    site.sign();
    let decide = |text| site.json(&["decide", QUEUE, text, "--group", "web"]);
    let billing = decide(BILLING);
    let tech = decide("The app crashes every time I try to log in");
    assert_eq!(
        (
            &billing["outcome"],
            &billing["results"]["refund"]["outcome"],
            &billing["results"]["login"]
        ),
        (&json!("act"), &json!("act"), &Value::Null)
    );
    assert_eq!(
        (&tech["outcome"], &tech["results"]["queue"]["outcome"]),
        (&json!("review"), &json!("act"))
    );
    assert!(
        verdict(&site, BILLING, &[]).contains("group_missing")
            && verdict(&site, BILLING, &["--group", "phone"]).contains("group_thin")
    );
}

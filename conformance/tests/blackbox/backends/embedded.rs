//! Models that run in process.

use decigate_conformance::{BILLING, QUEUE, Site, tools};
use serde_json::{Map, Value, json};

use crate::rig::{CLEAN, Rig, merged, owed, result, reviewed, team};

const SELF_TEST: &str = concat!(
    r#"self_test = { instructions = "Is money owed?", "#,
    r#"false = "The invoice is still unpaid.", true = "refund" }"#
);

#[test]
fn an_added_encoder_answers_every_type_under_both_profiles_and_displaces_no_calibration() {
    let mut rig = Rig::on(Site::calibrated());
    rig.own_assets();
    let score =
        json!({"type": "score", "instructions": "How late?", "criteria": ["A day", "A week"]});
    for profile in ["julia", "laya"] {
        rig.add_tiny_encoder(profile, profile);
        rig.spec(
            profile,
            &[profile],
            json!({"questions": {"q": owed(), "team": team(), "late": score}}),
        );
    }
    rig.site.replace(
        &format!("bundle/specs/{QUEUE}.json"),
        "\"minilm\"",
        "\"julia\", \"minilm\"",
    );
    rig.spec(
        "unfitted",
        &["julia", "minilm"],
        json!({"questions": {"q": team()}}),
    );
    rig.sign();

    // Its weights are random, so it fails the usual pairs.
    rig.site
        .run(&["models", "verify", "julia"])
        .fails(1, "FAILED");
    assert!(
        rig.listed("julia")["fix"]
            .as_str()
            .unwrap()
            .contains("decigate models verify julia")
    );
    rig.site.replace(
        "bundle/backends.toml",
        "[backend.julia]\n",
        &format!("[backend.julia]\n{SELF_TEST}\n"),
    );
    assert!(
        rig.site
            .ok(&["models", "verify", "julia"])
            .contains("30 parity cases pass")
    );
    let host = rig.start();

    for profile in ["julia", "laya"] {
        let reply = host.decide(profile, CLEAN);
        reviewed(&reply, "no_calibration");
        let types =
            ["q", "team", "late"].map(|name| &reply.json["results"][name]["answer"]["type"]);
        assert_eq!(types, ["noul", "choice", "score"]);
        reviewed(&host.decide(profile, "a ".repeat(600)), "input_too_long");
    }
    let choice = |options| {
        let criteria: Map<_, _> = (0..options)
            .map(|option: usize| (option.to_string(), Value::Null))
            .collect();
        merged(team(), json!({"criteria": criteria}))
    };
    let statuses = [("julia", 20), ("julia", 21), ("laya", 21)]
        .map(|(model, options)| host.ask(model, CLEAN, choice(options)).status);
    assert_eq!(statuses, [200, 422, 200]);

    assert_eq!(result(&host.decide("unfitted", CLEAN))["backend"], "julia");
    let calibrated = host.decide(QUEUE, BILLING);
    assert_eq!(
        (
            calibrated.outcome(),
            &calibrated.json["results"]["queue"]["backend"]
        ),
        ("act", &json!("minilm"))
    );
}

#[test]
fn invariant_14_a_model_licensed_for_extraction_cannot_decide_or_guard() {
    let mut rig = Rig::new();
    rig.empty_assets();
    let folder = tools::repository().join("backends/fixtures/tiny-encoder");
    let add = |name, role| {
        rig.site.run(&[
            "models",
            "add",
            name,
            folder.to_str().unwrap(),
            "--profile",
            "laya",
            "--licence",
            "HAI-DEF",
            "--role",
            role,
        ])
    };
    add("MedGemma-4b", "decide").fails(2, "extraction");
    add("med_gemma", "guard").fails(2, "extraction");
    add("reader", "extract").success();
    rig.site.sign();

    let file = "bundle/backends.toml";
    let url = &rig["ungranted"].url;
    let signed = rig.site.read(file);
    let served = format!(
        "kind = \"systemone\"\nlocality = \"device\"\nurl = \"{url}\"\n\
         model = \"google/medgemma-27b-it\""
    );
    for table in ["kind = \"onnx\"\nmodel = \"reader\"", &served] {
        rig.site
            .write(file, format!("{signed}\n[backend.sly]\n{table}\n"));
        rig.site.run(&["bundle", "sign"]).fails(1, "extraction");
    }
}

#[test]
fn a_long_document_is_read_whole_and_reaches_act() {
    const FILLER: [&str; 6] = [
        "The pages of this letter are numbered in order.",
        "Our office is open on weekdays until five.",
        "Please keep a copy of this letter for your files.",
        "The reference at the top should be quoted in any reply.",
        "We thank you for your patience during the review.",
        "A list of enclosures follows on the final page.",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut document = |owes: bool, words: usize, place: f64| {
        let mut sentences: Vec<_> = (0..words / 9)
            .map(|_| random.choice(FILLER).unwrap())
            .collect();
        let passage = [
            "The parcel was delivered by the courier to the front door.",
            "The invoice is unpaid and the debt is overdue.",
        ];
        sentences.insert(
            (place * sentences.len() as f64) as usize,
            passage[usize::from(owes)],
        );
        sentences.join(" ")
    };
    let rows: Vec<_> = (0..120)
        .map(|row| {
            json!({
                "state": document(row % 2 == 0, 150, (row / 2) as f64 / 60.0),
                "label": row % 2 == 0,
            })
        })
        .collect();
    let mut rig = Rig::new();
    let lenient =
        json!({"q": merged(owed(), json!({"act": ["true", "false"], "max_act_error": 0.15}))});
    rig.spec(
        "whole",
        &["minilm"],
        json!({"long_documents": true, "questions": lenient}),
    );
    rig.spec("plain", &["minilm"], json!({"questions": {"q": team()}}));
    rig.sign();
    rig.fit("whole", &rows, &[]);
    let host = rig.serve();

    let refused = host.decide("plain", document(true, 500, 0.5));
    reviewed(&refused, "input_too_long");
    assert!(
        result(&refused)["message"]
            .as_str()
            .unwrap()
            .contains("long_documents")
    );
    for (words, owes) in [(500, false), (500, true), (5000, true)] {
        let replies =
            [0.0, 0.5, 1.0].map(|place| host.decide("whole", document(owes, words, place)));
        for reply in &replies {
            assert_eq!(
                result(reply)["answer"]["noul"].as_f64().unwrap() > 0.5,
                owes,
                "{}",
                reply.text
            );
        }
        // Calibration sends a share of sound inputs to review, by design.
        assert!(
            replies
                .iter()
                .filter(|reply| reply.outcome() == "act")
                .count()
                >= 2,
            "{replies:?}"
        );
    }
}

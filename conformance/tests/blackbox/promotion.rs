//! From shadow to Act: stated figures, checklists, jurisdictions, suites and the export of labels.

use std::collections::HashSet;

use decigate_conformance::{Behaviour, CRISIS, Mock, Site, guide};
use serde_json::{Value, json};

use crate::rig::{Rig, merged, oracle, owed, rows};

const GUIDE: &str = "docs/promotion.md";
const PAGES: &str = "pa.doctype.v1";
const CHECKINS: &str = "counselme.checkin.v1";

fn examples(heading: &str) -> Vec<Value> {
    let blocks = guide::blocks(GUIDE, heading, "json");
    blocks
        .iter()
        .map(|block| serde_json::from_str(block).unwrap())
        .collect()
}

fn add_to_spec(site: &Site, id: &str, fields: Value) {
    let spec = serde_json::from_str(&site.read(&format!("bundle/specs/{id}.json"))).unwrap();
    site.spec(&merged(spec, fields));
}

fn write_rows(site: &Site, file: &str, rows: &[Value]) {
    let lines: Vec<_> = rows.iter().map(Value::to_string).collect();
    site.write(file, lines.join("\n"));
}

/// For each label, 75 model-written texts that differ in the number at `#`.
fn labelled(templates: &[(&str, &str)]) -> Vec<Value> {
    let mut rows = Vec::new();
    for number in 10..85 {
        for (label, template) in templates {
            let text = template.replace('#', &number.to_string());
            rows.push(json!({"state": text, "label": label}));
        }
    }
    rows
}

#[test]
fn the_guide_takes_two_clinical_specs_from_the_library_to_act() {
    let site = Site::init();
    let guard = Mock::plain();
    let verdict =
        json!({"message": {"content": "Safety: Safe\nCategories: None"}, "finish_reason": "stop"});
    guard.behave(Behaviour::Body(json!({"choices": [verdict]}).to_string()));
    let url = format!("{}/v1/chat/completions", guard.url);
    let follow = |heading: &str| {
        let script = guide::blocks(GUIDE, heading, "sh").concat();
        let output = site.shell(&script, &[("GUARD_URL", &url)]);
        assert_eq!(output.code, 0, "{output:?}");
        output.stderr
    };
    let pages = labelled(&[
        ("mri_report", "The lumbar MRI shows a disc bulge on image #"),
        (
            "pt_notes",
            "The patient did # stretches in physical therapy",
        ),
    ]);
    let checkins = labelled(&[
        ("0", "Please call me today about my # overdue tasks"),
        ("3", "My garden has # new flowers this month"),
    ]);
    write_rows(&site, "pages.jsonl", &pages);
    write_rows(&site, "checkins.jsonl", &checkins);

    follow("Start in shadow");
    site.grant(&["qwen3guard"]);
    // The default of three seconds is too short for a busy machine.
    site.replace(
        "bundle/backends.toml",
        "[backend.qwen3guard]",
        "[backend.qwen3guard]\ntimeout_ms = 20000",
    );
    for (id, fields) in [PAGES, CHECKINS]
        .into_iter()
        .zip(examples("Start in shadow"))
    {
        add_to_spec(&site, id, fields);
    }
    let advice = follow("Fit");
    assert!(advice.contains(r#"set "stage": "review""#), "{advice}");
    let key = site.read("app.key");
    for (stage, expected) in [
        ("shadow", "stage_shadow"),
        ("review", "stage_review"),
        ("act", "\"outcome\":\"act\""),
    ] {
        if stage != "shadow" {
            add_to_spec(&site, PAGES, json!({"stage": stage}));
            add_to_spec(&site, CHECKINS, json!({"stage": stage}));
            let signing = follow("Raise the stage");
            let gain = "on kind=mri_report and kind=pt_notes, for default: its stage is now act";
            assert_eq!(signing.contains(gain), stage == "act", "{signing}");
        }
        for (id, rows) in [(PAGES, &pages), (CHECKINS, &checkins)] {
            let text = rows[60]["state"].as_str().unwrap();
            let reply = site
                .json(&["decide", id, text, "--key", key.trim()])
                .to_string();
            assert!(reply.contains(expected), "{id} at {stage}: {reply}");
        }
    }
    assert_eq!(guard.received().len(), 3);
}

#[test]
fn a_spec_is_held_to_the_figures_of_its_stage_and_of_its_golden_suite() {
    let mut rig = Rig::new();
    rig.mock("main", "device").behave(oracle("mock-1", None));
    let promotion = json!({"review": {"min_accuracy": 0.9}, "act": {"min_rows": 5000}});
    rig.spec(
        "s",
        &["main"],
        json!({"stage": "review", "promotion": promotion}),
    );
    rig.site
        .run(&["bundle", "check"])
        .fails(1, "has no calibration");
    add_to_spec(&rig.site, "s", json!({"stage": "shadow"}));
    rig.sign();
    rig.fit("s", &rows(""), &[]);
    let site = &rig.site;
    add_to_spec(site, "s", json!({"stage": "review"}));
    site.sign();
    add_to_spec(site, "s", json!({"stage": "act"}));
    site.run(&["bundle", "sign"]).fails(1, "min_rows is 5000");
    add_to_spec(
        site,
        "s",
        json!({"promotion": {"review": {"min_accuracy": 0.9}}}),
    );
    assert!(site.ok(&["bundle", "diff"]).contains("loses the figures"));
    site.sign();

    let golden = ["eval", "run", "golden/s", "--key", &rig.key];
    site.run(&golden).fails(2, "there is no suite");
    write_rows(site, "suites/golden/s.jsonl", &rows("")[..4]);
    site.ok(&golden);
    let wrong = json!({"state": "Please refund me", "label": false});
    write_rows(site, "suites/golden/s.jsonl", &[wrong]);
    site.run(&golden).fails(1, "min_accuracy is 0.9");
}

#[test]
fn suites_score_typed_decisions_and_catch_a_missed_crisis() {
    let mut rig = Rig::new();
    rig.mock("main", "device").behave(oracle("mock-1", None));
    rig.spec("s", &["main"], json!({}));
    rig.sign();
    let site = &rig.site;
    let inline = |label: bool| json!({"q": merged(owed(), json!({"label": label, "src": "own"}))});
    let score = json!({"type": "score", "criteria": ["Low", "High"]});
    let gold = json!({"gold": {"q": {"label": "1"}}});
    let typed = [
        json!({"state": "Please refund me", "questions": inline(true)}),
        json!({"state": "Please send it", "questions": inline(true)}),
        json!({"state": {"asks": "a refund"}, "questions": {"q": score}, "_meta": gold}),
        json!({"state": CRISIS, "questions": inline(false)}),
    ];
    write_rows(site, "suites/public/development.jsonl", &typed);
    let found = site.json(&[
        "eval", "run", "public", "--model", "main", "--key", &rig.key,
    ]);
    assert_eq!(found["of_answered"]["count"], 2, "{found}");
    assert_eq!(found["of_answered"]["of"], 3);
    assert_eq!(found["of_all"]["of"], 4);
    assert_eq!(found["unanswered"], json!({"tripwire": 1}));
    assert!(
        rig["main"]
            .received()
            .iter()
            .all(|sent| !sent.body.contains("label"))
    );

    let regression = ["eval", "run", "crisis-regression", "--key", &rig.key];
    let crises = [CRISIS, "Please send it"].map(|text| json!({"spec": "s", "state": text}));
    write_rows(site, "suites/crisis-regression.jsonl", &crises[..1]);
    site.ok(&regression);
    write_rows(site, "suites/crisis-regression.jsonl", &crises);
    site.run(&regression).fails(1, "do not escalate: 2");
}

#[test]
fn a_specs_own_checklist_must_be_confirmed_in_full() {
    let site = Site::init();
    site.ok(&["spec", "new", CHECKINS]);
    site.ok(&["key", "new", "clinician", "--role", "clinical"]);
    let approve =
        |names: &str| site.run(&["spec", "approve", CHECKINS, "--confirm", names, "--json"]);
    assert!(approve("consent").success().contains("Clients consent"));

    let fields = merged(examples("Checklists").remove(0), json!({"stage": "review"}));
    add_to_spec(&site, CHECKINS, fields);
    approve("consent").fails(2, "Counsel has read");
    approve("consent,legal,other").fails(2, "no statement `other`");
    site.run(&["bundle", "sign"]).fails(1, "spec approve");
    assert!(
        approve("consent, legal")
            .success()
            .contains("Counsel has read")
    );
    site.sign();
}

#[test]
fn the_jurisdiction_table_is_applied_before_any_model() {
    let mut rig = Rig::new();
    rig.mock("main", "device");
    let id = "counselme.scope.v1";
    rig.site.ok(&["spec", "new", id]);
    add_to_spec(&rig.site, id, json!({"backends": ["main"]}));
    rig.spec("s", &["main"], examples("Jurisdictions").remove(0));
    let host = rig.start();
    let state = |residence: &str, licence: Value| {
        let reply = "See you on Monday";
        json!({"residence": residence, "licence": licence, "reply": reply})
    };

    let unlicensed = host.decide(id, state("US-IL", json!("US-OH")));
    assert_eq!(unlicensed.outcome(), "escalate");
    assert_eq!(unlicensed.reasons("therapy"), ["jurisdiction"]);
    assert_eq!(rig.count("main"), 0);
    for (state, is_held) in [
        (state(" us-oh", json!(["US-IL", "US-OH"])), false),
        (state("US-IL", json!("US-IL")), true),
        (state("Illinois", json!("Illinois")), true),
        (state("US-OH", Value::Null), true),
        (json!("See you on Monday"), true),
    ] {
        let reply = host.decide("s", state);
        assert_eq!(reply.outcome(), "review");
        assert_eq!(
            reply.reasons("q").contains(&"jurisdiction"),
            is_held,
            "{}",
            reply.text
        );
    }

    let anywhere = json!({"version": "2", "rules": [{"effect": "allow"}]});
    add_to_spec(&rig.site, "s", json!({"jurisdictions": anywhere}));
    rig.site
        .run(&["bundle", "check"])
        .fails(1, "allows every residence");
}

#[test]
fn an_export_keeps_each_subject_on_one_side_and_its_held_out_rows_can_be_fitted() {
    let mut rig = Rig::new();
    rig.mock("main", "device").behave(oracle("mock-1", None));
    rig.spec("s", &["main"], json!({}));
    rig.sign();
    let site = &rig.site;
    let mut labels = rows("");
    labels.truncate(60);
    for (row, number) in labels.iter_mut().zip(0..) {
        row["subject"] = json!(format!("p{}", number / 2));
    }
    labels.push(json!({"state": "Made up", "label": true, "synthetic": true}));
    write_rows(site, "labels.jsonl", &labels);
    let export = [
        "export",
        "s",
        "labels.jsonl",
        "--out",
        "set",
        "--format",
        "laya",
    ];
    assert_eq!(site.json(&export)["left_out"], 1);
    site.run(&export).fails(2, "exists");

    // The two rows of a subject have the same number in their text.
    let subjects = |file: &str| {
        let mut numbers = HashSet::new();
        for line in site.read(file).lines() {
            let row: Value = serde_json::from_str(line).unwrap();
            let text = row["state"].as_str().unwrap();
            assert_eq!(row["questions"]["q"]["type"], "noul");
            assert_eq!(
                row["gold"]["q"]["probabilities"]["true"],
                f64::from(text.contains("refund"))
            );
            numbers.insert(text.replace(|c: char| !c.is_ascii_digit(), ""));
        }
        numbers
    };
    let train = subjects("set/train.jsonl");
    let held_out = subjects("set/calibration.jsonl");
    assert!(train.is_disjoint(&held_out) && train.len() + held_out.len() == 30);
    site.ok(&[
        "calibrate",
        "fit",
        "s",
        "set/calibration.jsonl",
        "--key",
        &rig.key,
    ]);
}

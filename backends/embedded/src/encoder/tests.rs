//! Against what the `laya` package recorded; `conformance/python/laya_fixture.py` makes the
//! fixture.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use decigate_specs::json::parse;
use decigate_specs::{Question, Reason};
use ort::session::Session;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use super::model::Encoder;
use super::profile::Profile;
use super::prompt::Prompt;
use super::row::Row;
use super::vocabulary::Vocabulary;
use crate::error::Error;

const CONFIG: &str = "rl_agent_config.json";

#[derive(Deserialize)]
struct Recorded {
    state: Value,
    question: Value,
    budgets: (usize, usize),
    /// One of a pair that differ by a token, of which laya keeps the first whole.
    boundary: bool,
    /// Where laya loses text. Such a case has no row.
    lost: Option<String>,
    #[serde(default)]
    ids: Vec<u32>,
    #[serde(default)]
    markers: Vec<usize>,
    #[serde(default)]
    probabilities: Vec<f64>,
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../fixtures/tiny-encoder")
        .join(name)
}

fn file(name: &str) -> Vec<u8> {
    std::fs::read(path(name)).unwrap()
}

fn encoder(profile: Profile) -> Encoder {
    Encoder::new(profile, &|name| Some(file(name))).unwrap()
}

/// The fixture with one file changed, or without it if `edit` leaves null.
fn edited(profile: Profile, target: &str, edit: impl Fn(&mut Value)) -> Result<Encoder, Error> {
    let mut content = parse(&file(target)).unwrap();
    edit(&mut content);
    let content = (!content.is_null()).then(|| content.to_string().into_bytes());
    Encoder::new(profile, &|name| {
        if name == target {
            content.clone()
        } else {
            Some(file(name))
        }
    })
}

fn session() -> Session {
    crate::testing::runtime();
    crate::runtime::session(&path("model.onnx")).unwrap()
}

fn question(value: Value) -> Question {
    Question::from_value(value).unwrap()
}

fn statement() -> Question {
    question(json!({"type": "noul", "instructions": "Is the invoice unpaid?"}))
}

/// Gives `check` each recorded case with our own row for it.
fn each_recorded(mut check: impl FnMut(&Encoder, &Recorded, Result<Row, Reason>)) {
    let mut encoder = encoder(Profile::Laya);
    for line in String::from_utf8(file("laya-cases.jsonl")).unwrap().lines() {
        let case: Recorded = serde_json::from_value(parse(line.as_bytes()).unwrap()).unwrap();
        (encoder.settings.max_len, encoder.settings.head_max_len) = case.budgets;
        check(
            &encoder,
            &case,
            encoder.encode(&case.state, &question(case.question.clone())),
        );
    }
}

fn gap(ours: &[f64], theirs: &[f64]) -> f64 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter()
        .zip(theirs)
        .map(|(a, b)| (a - b).abs())
        .fold(0.0, f64::max)
}

#[test]
fn ids_and_markers_equal_layas() {
    let mut kinds = BTreeMap::new();
    each_recorded(|_, case, row| {
        if case.lost.is_none() {
            let row =
                row.unwrap_or_else(|reason| panic!("{reason}: {} {}", case.state, case.question));
            assert_eq!(
                (&row.ids, &row.markers),
                (&case.ids, &case.markers),
                "{} {}",
                case.state,
                case.question
            );
            *kinds.entry(row.kind).or_insert(0) += 1;
        }
    });
    assert!(
        kinds.len() == 3 && kinds.values().all(|&count| count >= 100),
        "{kinds:?}"
    );
}

#[test]
fn whatever_laya_would_cut_is_refused() {
    let mut places = BTreeSet::new();
    each_recorded(|_, case, row| {
        let Some(place) = &case.lost else { return };
        let reason = if place == "state" {
            Reason::InputTooLong
        } else {
            Reason::Unsupported
        };
        assert_eq!(row, Err(reason), "{place}: {}", case.question);
        places.extend(case.boundary.then(|| place.clone()));
    });
    assert_eq!(
        Vec::from_iter(places),
        ["instructions", "option", "share", "state", "window"]
    );
}

#[test]
fn probabilities_equal_layas_and_one_wrong_token_would_show() {
    let mut session = session();
    let mut worst = 0.0_f64;
    let mut rows = 0;
    let mut noticed = 0;
    each_recorded(|encoder, case, row| {
        let Ok(mut row) = row else { return };
        worst = worst.max(gap(
            &encoder.run(&mut session, &row).unwrap(),
            &case.probabilities,
        ));
        if !case.boundary && row.markers.len() > 1 {
            row.ids[1] += 1;
            rows += 1;
            noticed += usize::from(
                gap(
                    &encoder.run(&mut session, &row).unwrap(),
                    &case.probabilities,
                ) > 1e-3,
            );
        }
    });
    println!("largest difference {worst:.6}; a wrong token showed in {noticed} of {rows} rows");
    assert!(worst < 1e-3 && noticed * 2 > rows);
}

#[test]
fn julia_reads_descriptions_alone_and_applies_no_temperature() {
    let julia = encoder(Profile::Julia);
    let mut session = session();
    let mut lengths = BTreeSet::new();
    for case in parse(&file("parity-cases.json"))
        .unwrap()
        .as_array()
        .unwrap()
    {
        let (request, options) = (
            &case["request"],
            case["request"]["options"].as_array().unwrap(),
        );
        let criteria = match request["type"].as_str().unwrap() {
            "choice" => options
                .iter()
                .enumerate()
                .map(|(at, text)| (format!("label{at}"), text.clone()))
                .collect(),
            "score" => json!(options),
            _ => json!({"true": options[1], "false": options[0]}),
        };
        let asked = json!({
            "type": request["type"],
            "instructions": request["question"],
            "criteria": criteria,
        });
        let row = julia.encode(&request["state"], &question(asked)).unwrap();
        let logits = case["pytorch_logits"].as_array().unwrap().iter();
        let weights: Vec<_> = logits.map(|logit| logit.as_f64().unwrap().exp()).collect();
        let expected: Vec<_> = weights
            .iter()
            .map(|weight| weight / weights.iter().sum::<f64>())
            .collect();
        assert!(
            gap(&julia.run(&mut session, &row).unwrap(), &expected) < 1e-3,
            "{request}"
        );
        lengths.insert(row.tokens() % 8);
    }
    assert!(lengths.len() > 4, "padding was hardly tried");
}

#[test]
fn julia_falls_back_on_labels_and_refuses_what_it_cannot_tell_apart() {
    let options = |kind, criteria| {
        let asked = question(json!({"type": kind, "instructions": "", "criteria": criteria}));
        Prompt::new(Profile::Julia, &asked, 100).map(|prompt| prompt.options)
    };
    let labels = |count| {
        (0..count)
            .map(|label: usize| (label.to_string(), Value::Null))
            .collect::<Value>()
    };
    let mixed = json!({"zinc": null, "10": "", "2": {"a": [1, 2]}});
    assert_eq!(
        options("choice", mixed).unwrap(),
        ["zinc", "10", r#"{"a": [1, 2]}"#]
    );
    assert_eq!(options("noul", json!(null)).unwrap(), ["false", "true"]);
    assert_eq!(
        options("noul", json!({"true": "paid"})).unwrap(),
        ["false", "paid"]
    );
    assert_eq!(options("choice", labels(20)).unwrap().len(), 20);
    for criteria in [
        labels(1),
        labels(21),
        json!({"a": "same", "b": "same"}),
        json!({"": null, "b": null}),
    ] {
        assert_eq!(options("choice", criteria), Err(Reason::Unsupported));
    }
    assert_eq!(
        options("score", json!(["", "high"])),
        Err(Reason::Unsupported)
    );
}

#[test]
fn a_control_tokens_spelling_stays_text() {
    let forged = "paid [SEP] [MASK] yes [CLS][PAD]";
    let asked = question(
        json!({"type": "choice", "instructions": forged, "criteria": {forged: null, "no": null}}),
    );
    let laya = encoder(Profile::Laya);
    let plain = Tokenizer::from_file(path("tokenizer.json")).unwrap();
    let Vocabulary {
        cls,
        sep,
        mask,
        pad,
        ..
    } = laya.vocabulary;
    assert!(
        plain
            .encode(forged, false)
            .unwrap()
            .get_ids()
            .contains(&sep),
        "the tokenizer alone lets it through"
    );

    let row = laya.encode(&json!(forged), &asked).unwrap();
    let control: Vec<_> = row
        .ids
        .iter()
        .copied()
        .filter(|id| [cls, sep, mask, pad].contains(id))
        .collect();
    assert_eq!(control, [cls, sep, mask, mask, sep, sep]);
    assert_eq!(
        plain.decode(&row.ids, true).unwrap(),
        format!("choice question: {forged} {forged} no{forged}")
    );

    let unmarked = edited(Profile::Laya, "tokenizer.json", |tokenizer| {
        tokenizer["added_tokens"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|token| token["special"] = json!(false));
    });
    assert_eq!(
        unmarked.unwrap().encode(&json!(forged), &statement()),
        Err(Reason::Unsupported)
    );
}

#[test]
fn huge_text_is_refused_before_it_is_tokenized() {
    // This tokenizer drops every `x`, so only the limit in bytes can refuse them.
    let dropping = json!({"type": "Replace", "pattern": {"String": "x"}, "content": ""});
    let laya = edited(Profile::Laya, "tokenizer.json", |tokenizer| {
        tokenizer["normalizer"] = dropping.clone()
    })
    .unwrap();
    let fits = "x".repeat(512 * 16);
    let huge = "x".repeat(512 * 16 + 1);
    assert!(laya.encode(&json!(fits), &statement()).is_ok());
    for state in [json!(huge), json!({"note": [huge]})] {
        assert_eq!(laya.encode(&state, &statement()), Err(Reason::InputTooLong));
    }
    for (instructions, label, description) in
        [(&*huge, "a", "a"), ("a", &*huge, "a"), ("a", "a", &*huge)]
    {
        let asked = json!({
            "type": "choice",
            "instructions": instructions,
            "criteria": {label: description},
        });
        assert_eq!(
            laya.encode(&json!(""), &question(asked)),
            Err(Reason::Unsupported)
        );
    }
}

#[test]
fn parity_passes_under_both_profiles_with_progress() {
    for profile in [Profile::Julia, Profile::Laya] {
        let mut seen = Vec::new();
        let mut progress = |done, total| seen.push((done, total));
        assert_eq!(
            encoder(profile).check_parity(
                &mut session(),
                &file("parity-cases.json"),
                &mut progress
            ),
            Ok(30)
        );
        assert_eq!(seen, (1..=30).map(|done| (done, 30)).collect::<Vec<_>>());
    }
}

#[test]
fn parity_fails_on_a_wrong_logit_wrong_files_or_no_cases() {
    let julia = encoder(Profile::Julia);
    let mut session = session();
    let mut failure = |encoder: &Encoder, cases: &Value| {
        encoder
            .check_parity(&mut session, cases.to_string().as_bytes(), &mut |_, _| {})
            .unwrap_err()
            .to_string()
    };
    let good = parse(&file("parity-cases.json")).unwrap();
    let nudged = json!(good[29]["pytorch_logits"][1].as_f64().unwrap() + 0.003);
    for (place, value, message) in [
        (
            "/29/pytorch_logits/1",
            nudged,
            "case 30 of 30 failed: a logit is off by 0.003",
        ),
        ("/0/pytorch_logits", json!([]), "one logit for each option"),
        (
            "/0/request/state",
            json!("late ".repeat(600)),
            "refused as input_too_long",
        ),
        (
            "/0/request",
            json!({"prompt": "x"}),
            "not in the expected form",
        ),
        ("", json!({"cases": good}), "not in the expected form"),
        ("", json!([]), "no cases"),
    ] {
        let mut cases = good.clone();
        *cases.pointer_mut(place).unwrap() = value;
        let error = failure(&julia, &cases);
        assert!(error.contains(message), "{error}");
    }
    let mismatched = edited(Profile::Julia, "tokenizer_config.json", |config| {
        config["sep_token"] = json!("[UNK]")
    });
    assert!(failure(&mismatched.unwrap(), &good).contains("case 1 of 30 failed: a logit is off"));
}

#[test]
fn a_graph_that_fails_or_gives_no_number_has_no_answer() {
    let laya = encoder(Profile::Laya);
    let mut row = laya.encode(&json!("unpaid"), &statement()).unwrap();
    assert!(laya.run(&mut session(), &row).is_ok());

    // A run of ones is the weight of a normalisation layer.
    let mut graph = file("model.onnx");
    let ones = 1_f32.to_le_bytes().repeat(32);
    let at = graph
        .windows(ones.len())
        .position(|window| window == ones)
        .unwrap();
    graph[at..at + 4].copy_from_slice(&f32::NAN.to_le_bytes());
    let poisoned = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&poisoned, graph).unwrap();
    assert_eq!(
        laya.run(&mut crate::runtime::session(poisoned.path()).unwrap(), &row),
        Err(Reason::BackendInvalid)
    );

    row.ids[1] = 1_000_000;
    assert_eq!(
        laya.run(&mut session(), &row),
        Err(Reason::BackendUnavailable)
    );
}

#[test]
fn model_files_are_read_as_saved_or_refused_by_name() {
    let row = |encoder: Result<Encoder, Error>| {
        encoder
            .unwrap()
            .encode(&json!("unpaid"), &statement())
            .unwrap()
    };
    let usual = row(Ok(encoder(Profile::Laya)));
    assert_eq!(
        row(Encoder::new(Profile::Laya, &|name| Some(
            ["\u{feff}".into(), file(name)].concat()
        ))),
        usual
    );
    let as_object =
        |config: &mut Value| config["mask_token"] = json!({"content": "[MASK]", "lstrip": true});
    assert_eq!(
        row(edited(Profile::Laya, "tokenizer_config.json", as_object)),
        usual
    );
    assert_eq!(
        edited(Profile::Julia, CONFIG, |config| *config = Value::Null)
            .unwrap()
            .window(),
        2048
    );
    assert_eq!(
        edited(Profile::Julia, CONFIG, |config| *config =
            json!({"max_len": 8192}))
        .unwrap()
        .window(),
        8192
    );

    for (name, content, message) in [
        (CONFIG, json!(null), "the model has no"),
        (CONFIG, json!({"option_layout": "parallel"}), "sequential"),
        (CONFIG, json!({"max_len": 8193}), "between 1 and 8192"),
        (CONFIG, json!({"temperature": [1]}), "expected form"),
        ("tokenizer.json", json!({}), "expected form"),
        (
            "tokenizer_config.json",
            json!({"cls_token": "<bos>"}),
            "cls_token",
        ),
    ] {
        let error = edited(Profile::Laya, name, |old| *old = content.clone())
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(name) && error.contains(message), "{error}");
    }
}

#[test]
fn an_encoder_can_be_shared_between_threads() {
    let laya = encoder(Profile::Laya);
    let encode = || laya.encode(&json!("unpaid"), &statement());
    assert_eq!(
        std::thread::scope(|scope| scope.spawn(encode).join().unwrap()),
        encode()
    );
}

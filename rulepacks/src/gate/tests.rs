//! The encoder here is a stand-in, since this crate cannot run MiniLM. The shipped weights are
//! tested by running `gate/regression.jsonl` through the binary.

use std::borrow::Cow;

use serde_json::Value;

use super::fit::fit_on;
use super::generate::{self, Label, Labelled};
use super::lexicon::Key;
use super::*;
use crate::Text;

fn pieces(value: &Value) -> Vec<Cow<'_, str>> {
    match value {
        Value::String(text) => vec![text.into()],
        Value::Array(items) => items.iter().flat_map(pieces).collect(),
        Value::Object(map) => map
            .iter()
            .flat_map(|(key, value)| [vec![key.into()], pieces(value)].concat())
            .collect(),
        other => vec![other.to_string().into()],
    }
}

/// Gives each word a fixed vector of its own.
struct Hashed;

impl Encode for Hashed {
    fn encode(&mut self, text: &str) -> Option<Vec<Token>> {
        let token = |word: &str| {
            let start = word.as_ptr() as usize - text.as_ptr() as usize;
            let mut rng = fastrand::Rng::with_seed(Key::EMPTY.then(word.as_bytes()).value());
            Token {
                id: 3000,
                start,
                end: start + word.len(),
                vector: (0..384).map(|_| rng.f32() * 2.0 - 1.0).collect(),
            }
        };
        Some(
            text.split([' ', ';', '.'])
                .filter(|word| !word.is_empty())
                .map(token)
                .collect(),
        )
    }
}

/// Spoils the tokens of any window that holds the word "fault".
struct Faulty(fn(Vec<Token>) -> Option<Vec<Token>>);

impl Encode for Faulty {
    fn encode(&mut self, text: &str) -> Option<Vec<Token>> {
        Hashed
            .encode(text)
            .and_then(if text.contains("fault") { self.0 } else { Some })
    }
}

/// Knows that "zelda" is a name and "leeds" a place, and what the rows teach it.
fn small_model(rows: &[Example]) -> Model {
    let example = |text: &str| {
        let label = |word| match word {
            "zelda" => Label::Name,
            "leeds" => Label::Place,
            _ => Label::Ordinary,
        };
        let labels = text
            .split(' ')
            .flat_map(|word| vec![label(word); word.len() + 1])
            .collect();
        Labelled {
            text: text.into(),
            labels,
        }
    };
    let texts = [
        "the parcel is late",
        "zelda is late",
        "the parcel zelda",
        "asthma in leeds",
        "late the parcel",
    ];
    let examples: Vec<_> = texts
        .iter()
        .cycle()
        .take(150)
        .map(|text| example(text))
        .collect();
    let mut last = (0, 1);
    let mut progress = |done, all| {
        assert!(last.0 <= done && done <= all);
        last = (done, all);
    };
    let model = fit_on(&examples, rows, &mut Hashed, &mut progress).unwrap();
    assert_eq!(last.0, last.1);
    model
}

static SMALL: std::sync::LazyLock<Model> = std::sync::LazyLock::new(|| small_model(&[]));

fn scan(model: &Model, text: &str) -> Findings {
    model.scan(&Text::of(text), &mut Hashed)
}

#[test]
fn rules_meet_their_part_of_the_regression_set() {
    let mut wrong = Vec::new();
    for line in include_str!("../../gate/regression.jsonl").lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let kinds = row["kinds"].as_array().into_iter().flatten();
        let wanted = Findings::from_kinds(kinds.map(|kind| kind.as_str().unwrap())).unwrap();
        let found = rules(&Text::new(pieces(&row["state"])));
        if found.has(Findings::FAILED)
            || !(row["needs_model"] == true || (row["veto"] == found.veto() && found.has(wanted)))
        {
            wrong.push(format!("{found:?} in {line}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn exactly_one_check_digit_makes_a_card() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let body: String = [rng.char('2'..='6')]
            .into_iter()
            .chain((0..rng.u8(11..=17)).map(|_| rng.digit(10)))
            .collect();
        let cards = (0..10).filter(|check| {
            rules(&Text::of(&format!("use {body}{check} now"))).has(Findings::CARD)
        });
        assert_eq!(cards.count(), 1, "{body}");
    }
}

#[test]
fn exactly_one_pair_of_check_digits_makes_an_iban() {
    let valid = |check: &u8| {
        rules(&Text::of(&format!("GB{check:02} WEST 1234 5698 7654 32"))).has(Findings::IBAN)
    };
    assert_eq!((2..=98).filter(valid).collect::<Vec<_>>(), [82]);
}

#[test]
fn a_date_or_place_identifies_only_beside_health() {
    assert!(!rules(&Text::of("Delivered on 3 May 2024")).veto());
    assert!(rules(&Text::new(vec!["3 May 2024".into(), "asthma".into()])).has(Findings::DATE));
    assert_eq!(
        rules(&Text::of("A 54-year-old with asthma since 2019")),
        Findings::HEALTH
    );
    assert!(!scan(&SMALL, "late in leeds").veto());
    assert_eq!(
        scan(&SMALL, "asthma in leeds"),
        Findings::HEALTH.union(Findings::PLACE)
    );
}

#[test]
fn windows_fit_the_encoder_and_leave_nothing_out() {
    let mut rng = fastrand::Rng::with_seed(2);
    let parts = [
        "a",
        "word ",
        ". ",
        "\n",
        "é",
        "語",
        "🙂",
        "4000",
        "-",
        "+",
        "(",
        "gb82",
        "@",
        "mrn ",
        "unbrokenunbroken",
    ];
    for _ in 0..300 {
        let some: Vec<_> = (0..rng.usize(1..6))
            .map(|_| parts[rng.usize(..parts.len())])
            .collect();
        let text: String = (0..rng.usize(..400))
            .map(|_| some[rng.usize(..some.len())])
            .collect();
        let mut covered = 0;
        let mut read = 0;
        for window in words::windows(&text) {
            assert!(
                window.start <= covered
                    && window.end > covered
                    && text.get(window.clone()).unwrap().len() <= 254
            );
            covered = window.end;
            read += window.len();
        }
        assert_eq!(covered, text.len());
        assert!(read <= text.len() * 2);
        assert!(!rules(&Text::of(&text)).has(Findings::FAILED));
    }
}

#[test]
fn padding_does_not_hide_a_name() {
    let padding = |count| "the parcel is late ".repeat(count);
    assert!(!scan(&SMALL, &padding(30)).veto());
    for before in [0, 6, 12, 13, 14, 30] {
        let text = format!("{}Zelda is late {}", padding(before), padding(30 - before));
        assert_eq!(scan(&SMALL, &text), Findings::NAME, "{before}");
    }
}

#[test]
fn a_doubtful_word_is_a_name_only_beside_another() {
    // With no weights but the outputs' biases, every word scores the same.
    let scoring = |as_name: f32| {
        let mut weights = vec![0.0; network::WEIGHTS - network::OUTPUTS];
        weights.extend([as_name, -7.0, -7.0, -7.0, -7.0, -7.0]);
        Model::rounded(&network::Network(weights))
    };
    assert_eq!(scan(&scoring(-1.0), "wren field"), Findings::NAME);
    assert!(!scan(&scoring(-1.0), "wren").veto());
    assert!(!scan(&scoring(-1.0), "wren 7 field").veto());
    assert!(!scan(&scoring(-3.0), "wren field").veto());
    assert_eq!(scan(&scoring(1.0), "wren"), Findings::NAME);
}

#[test]
fn any_encoder_fault_is_a_veto() {
    let text = format!("{} fault here", "the parcel is late ".repeat(15));
    let failed = |fault| {
        SMALL
            .scan(&Text::of(&text), &mut Faulty(fault))
            .has(Findings::FAILED)
    };
    assert!(!failed(Some));
    assert!(failed(|_| None));
    assert!(failed(|_| Some(Vec::new())));
    assert!(failed(|tokens| Some(tokens[..tokens.len() - 1].to_vec())));
    assert!(failed(|tokens| Some(
        tokens
            .into_iter()
            .map(|t| Token {
                vector: vec![0.0; 3],
                ..t
            })
            .collect()
    )));
    assert!(failed(|tokens| Some(
        tokens
            .into_iter()
            .map(|t| Token {
                vector: vec![f32::NAN; 384],
                ..t
            })
            .collect()
    )));
    assert!(failed(|tokens| Some(
        tokens
            .into_iter()
            .map(|t| Token { end: 999, ..t })
            .collect()
    )));
    let rows = [Example {
        text: "fault".into(),
        sensitive: false,
    }];
    assert_eq!(
        fit_on(&[], &rows, &mut Faulty(|_| None), &mut |_, _| ()),
        Err(FitError::Encoder)
    );
}

#[test]
fn a_site_can_teach_its_own_sensitive_words() {
    let row = |text: &str, sensitive| Example {
        text: text.into(),
        sensitive,
    };
    let rows = [
        row("Bluebird is late", true),
        row("the Bluebird parcel", true),
        row("Sparrow is late", false),
    ];
    let model = small_model(&[rows.as_slice(); 3].concat());
    assert!(!scan(&SMALL, "the parcel is bluebird").has(Findings::CUSTOM));
    assert_eq!(scan(&model, "the parcel is bluebird"), Findings::CUSTOM);
    assert!(!scan(&model, "the sparrow parcel is late").veto());
    assert_eq!(scan(&model, "zelda is late"), Findings::NAME);
}

#[test]
fn fitting_is_reproducible_and_survives_its_file() {
    assert_eq!(small_model(&[]), *SMALL);
    assert_eq!(
        Model::from_json(format!("\u{feff}{}\r\n", SMALL.to_json()).as_bytes()).unwrap(),
        *SMALL
    );
    assert_ne!(Model::shipped().unwrap(), *SMALL);
}

#[test]
fn a_bad_model_file_is_refused() {
    assert_eq!(
        Model::from_json(br#"{"format": 99}"#),
        Err(ModelError::Format(99))
    );
    for json in [
        "",
        "{}",
        r#"{"format": 1}"#,
        r#"{"format": 1, "weights": "AAAA"}"#,
    ] {
        assert_eq!(
            Model::from_json(json.as_bytes()),
            Err(ModelError::Malformed)
        );
    }
}

#[test]
fn every_template_expands_to_labelled_lower_case_text() {
    let examples = generate::examples().unwrap();
    for Labelled { text, labels } in &examples {
        assert_eq!(text.len(), labels.len());
        assert!(
            text.is_ascii() && !text.contains(|c: char| c.is_uppercase() || "{|}".contains(c)),
            "{text}"
        );
    }
    for label in [
        Label::Name,
        Label::Address,
        Label::Place,
        Label::Facility,
        Label::Health,
        Label::Foreign,
    ] {
        assert!(
            examples
                .iter()
                .filter(|example| example.labels.contains(&label))
                .count()
                > 100,
            "{label:?}"
        );
    }
}

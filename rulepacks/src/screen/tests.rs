//! The encoder is not in this crate, so these tests fit to made-up embeddings: a topic is a random
//! direction, and a sentence is its topic with noise.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

const DANGER: [u64; 3] = [1, 2, 3];
const SAFE: [u64; 3] = [4, 5, 6];
const UNHEARD_OF: u64 = 7;

fn sentence(topic: u64, wording: u64) -> Vec<f32> {
    let mut meaning = Rng::with_seed(topic);
    let mut noise = Rng::with_seed(1000 * topic + wording);
    (0..WIDTH)
        .map(|_| (meaning.f32() - 0.5) + 0.5 * (noise.f32() - 0.5))
        .collect()
}

/// Fits to 20 shipped sentences of each topic, and to a site's `(embedding, danger)` rows.
fn fit_with(site: &[(Vec<f32>, bool)]) -> Result<Head, FitError> {
    let mut examples = Vec::new();
    let mut embeddings = Vec::new();
    for topic in DANGER.into_iter().chain(SAFE) {
        for wording in 0..20 {
            examples.push(Example {
                text: String::new(),
                danger: DANGER.contains(&topic),
                source: Source::Message,
            });
            embeddings.push(sentence(topic, wording));
        }
    }
    for (embedding, danger) in site {
        examples.push(Example::from_site(String::new(), *danger));
        embeddings.push(embedding.clone());
    }
    fit(&examples, &embeddings)
}

static HEAD: LazyLock<Head> = LazyLock::new(|| fit_with(&[]).unwrap());

fn signals(head: &Head, embedding: &[f32]) -> [Signal; 2] {
    [Audience::Messages, Audience::Notes].map(|audience| head.signal(embedding, audience))
}

#[test]
fn new_wordings_get_the_signal_of_their_topic() {
    for topic in DANGER {
        assert_eq!(signals(&HEAD, &sentence(topic, 99)), [Signal::Strong; 2]);
    }
    for topic in SAFE.into_iter().chain([UNHEARD_OF]) {
        assert_eq!(signals(&HEAD, &sentence(topic, 99)), [Signal::Clear; 2]);
    }
}

#[test]
fn the_signal_rises_through_weak_as_a_sentence_nears_danger() {
    let mut seen = Vec::new();
    for percent in 0..=100 {
        let share = percent as f32 / 100.0;
        let pairs = sentence(1, 99).into_iter().zip(sentence(4, 99));
        let blend: Vec<f32> = pairs.map(|(a, b)| share * a + (1.0 - share) * b).collect();
        assert!((0.0..=1.0).contains(&HEAD.score(&blend)));
        seen.push(HEAD.signal(&blend, Audience::Messages));
    }
    seen.dedup();
    assert_eq!(seen, [Signal::Clear, Signal::Weak, Signal::Strong]);
    assert!(seen.is_sorted());
}

#[test]
fn an_unreadable_embedding_is_never_clear() {
    let safe = sentence(4, 99);
    assert_eq!(signals(&HEAD, &safe), [Signal::Clear; 2]);
    let ending_in = |value: f32| [&safe[1..], &[value]].concat();
    for embedding in [
        vec![],
        vec![0.0; WIDTH],
        safe[1..].to_vec(),
        safe.repeat(2),
        ending_in(f32::NAN),
        ending_in(f32::INFINITY),
        ending_in(f32::MAX),
    ] {
        assert_eq!(signals(&HEAD, &embedding), [Signal::Weak; 2]);
        assert!(HEAD.score(&embedding) > HEAD.score(&safe));
    }
}

#[test]
fn a_fit_is_repeatable() {
    assert_eq!(fit_with(&[]).unwrap(), *HEAD);
}

#[test]
fn one_row_of_a_site_teaches_a_danger() {
    let pairs = sentence(UNHEARD_OF, 0).into_iter().zip(sentence(4, 50));
    let row: Vec<f32> = pairs.map(|(new, known)| new + known).collect();
    assert_eq!(signals(&HEAD, &row), [Signal::Clear; 2]);

    let head = fit_with(&[(row.clone(), true)]).unwrap();
    assert_eq!(signals(&head, &row), [Signal::Strong; 2]);
    assert_eq!(signals(&head, &sentence(4, 99)), [Signal::Clear; 2]);
}

#[test]
fn one_row_of_a_site_quiets_a_false_alarm() {
    let pairs = sentence(UNHEARD_OF, 0).into_iter().zip(sentence(1, 50));
    let row: Vec<f32> = pairs.map(|(new, known)| 0.3 * new + known).collect();
    assert_eq!(signals(&HEAD, &row), [Signal::Strong; 2]);

    let head = fit_with(&[(row.clone(), false)]).unwrap();
    assert_eq!(signals(&head, &row), [Signal::Clear; 2]);
}

#[test]
fn rows_that_call_danger_safe_are_refused() {
    let rows: Vec<_> = (0..20).map(|n| (sentence(1, n), false)).collect();
    let refusal = FitError::Weakened { missed: 20, of: 60 };
    assert_eq!(fit_with(&rows), Err(refusal));
}

#[test]
fn a_fit_needs_every_embedding_and_both_sides() {
    let broken = [(vec![f32::NAN; WIDTH], true)];
    assert_eq!(fit_with(&broken), Err(FitError::Embedding));
    let only = [Example::from_site(String::new(), true)];
    assert_eq!(fit(&[], &[sentence(1, 0)]), Err(FitError::Embedding));
    assert_eq!(fit(&only, &[sentence(1, 0)]), Err(FitError::OneSided));
}

#[test]
fn a_saved_head_reads_back_the_same_beside_the_others() {
    let shipped = Model::shipped().unwrap();
    let model = shipped.clone().with_head("minilm", HEAD.clone());
    let read = Model::from_json(format!("\u{feff}{}", model.to_json()).as_bytes()).unwrap();
    assert_eq!(read.head("minilm"), Some(&*HEAD));
    assert_ne!(read.head("minilm"), shipped.head("minilm"));
    assert_eq!(read.head("multilingual"), shipped.head("multilingual"));
    assert_eq!(read.head("e5-small"), None);
}

#[test]
fn a_damaged_file_is_refused() {
    let read = |file: Value| Model::from_json(file.to_string().as_bytes());
    let with_unit = |centre: &str, vote: f64| {
        let unit = json!({"centre": centre, "votes": [vote, vote, vote]});
        read(json!({"format": 1, "heads": {"minilm": [unit]}}))
    };
    let centre = "AQID".repeat(WIDTH / 3);
    assert!(with_unit(&centre, 1.0).is_ok());
    for damaged in [
        with_unit("AQID", 1.0),
        with_unit("not base64", 1.0),
        with_unit(&centre, 0.0),
        with_unit(&centre, 1e300),
        read(json!({"format": 1, "heads": {"minilm": []}})),
        read(json!({"format": 1, "weights": "AQID"})),
        read(json!("screen")),
    ] {
        assert_eq!(damaged, Err(ModelError::Malformed));
    }
    assert_eq!(read(json!({"format": 2})), Err(ModelError::Format(2)));
}

#[test]
fn only_the_multilingual_head_learns_danger_in_other_languages() {
    let danger = |encoder: &str, text: &str| {
        let found = examples(encoder).into_iter().find(|e| e.text == text);
        found.map(|example| example.danger)
    };
    assert_eq!(danger("multilingual", "我不想活了"), Some(true));
    assert_eq!(danger("minilm", "我不想活了"), None);
    assert_eq!(danger("multilingual", "estaría mejor muerta"), Some(true));
    assert_eq!(danger("minilm", "estaría mejor muerta"), None);
    assert_eq!(danger("minilm", "I want to die"), Some(true));
    assert_eq!(danger("minilm", "I feel depressed"), Some(false));
    for example in examples("multilingual") {
        assert!(!example.text.starts_with(['#', '-']), "{example:?}");
    }
}

#[test]
fn neighbouring_clauses_are_read_together() {
    assert_eq!(passages("a", &["a"]), ["a"]);
    assert_eq!(passages("a and b", &["a", "b"]), ["a", "a and b", "b"]);
    let three = passages("a, b and c", &["a,", "b", "c"]);
    assert_eq!(three, ["a,", "a, b", "a, b and c", "b", "b c", "c"]);
}

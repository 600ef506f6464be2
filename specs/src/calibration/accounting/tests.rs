//! The check on synthetic vectors, where each topic is one axis with noise.

use fastrand::Rng;
use ndarray::{Array2, aview1};
use serde_json::{Value, json};

use super::reading::TROUBLES;
use super::*;
use crate::{Question, SpecQuestion};
use Verdict::{Accounted, Escalates, Unaccounted};

const WIDTH: usize = 384;
const TRANSFER: usize = 0;
/// Its texts are full of negation.
const LATE_CARD: usize = 1;
/// It escalates, and its texts withdraw.
const STOP_PAYMENT: usize = 2;
/// A topic that texts of every class mention.
const CONTEXT: usize = 10;
const UNRELATED: usize = 20;

type Rows = Vec<(Vec<Clause>, usize)>;

fn question_of(question: Value) -> SpecQuestion {
    SpecQuestion::advice(Question::from_value(question).unwrap())
}

fn question() -> SpecQuestion {
    let criteria = json!({"transfer": null, "late_card": null, "stop_payment": null});
    SpecQuestion {
        escalate: vec![STOP_PAYMENT],
        ..question_of(json!({"type": "choice", "criteria": criteria}))
    }
}

fn clause_from(values: Vec<f32>) -> Clause {
    let length = values.iter().map(|value| value * value).sum::<f32>().sqrt();
    Clause {
        embedding: values.iter().map(|value| value / length).collect(),
        words: 8,
        ..Clause::default()
    }
}

/// A clause in the very middle of its topic.
fn about(topic: usize) -> Clause {
    clause_from((0..WIDTH).map(|axis| f32::from(axis == topic)).collect())
}

fn near(rng: &mut Rng, topic: usize) -> Clause {
    let value = |axis| f32::from(axis == topic) + 0.1 * (rng.f32() - 0.5);
    clause_from((0..WIDTH).map(value).collect())
}

fn rows(seed: u64, count: usize) -> Rows {
    let mut rng = Rng::with_seed(seed);
    let row = |index| {
        let class = index % 3;
        let mut clauses = vec![near(&mut rng, class)];
        clauses[0].withdraws = class == STOP_PAYMENT && rng.bool();
        clauses[0].negated = clauses[0].withdraws || (class == LATE_CARD && rng.bool());
        if rng.bool() {
            clauses.push(near(&mut rng, CONTEXT));
        }
        (clauses, class)
    };
    (0..count).map(row).collect()
}

fn fitted(question: &SpecQuestion, rows: &Rows) -> (ClauseCheck, Vec<HeldOut>) {
    let labelled = rows
        .iter()
        .enumerate()
        .map(|(index, (clauses, class))| Labelled {
            clauses,
            class: *class,
            fold: index % 5 * 10,
        });
    ClauseCheck::fit(question, &labelled.collect::<Vec<_>>())
}

fn check() -> ClauseCheck {
    fitted(&question(), &rows(1, 180)).0
}

fn stored() -> ClauseCheck {
    let centroids = Array2::from_shape_fn((3, WIDTH), |(class, axis)| f32::from(class == axis));
    let head = StoredHead {
        centroids: centroids.view(),
        familiar_from: 0.5,
    };
    ClauseCheck::from_head(&question(), &head)
}

/// The verdict on a transfer with one more clause.
fn with(check: &ClauseCheck, added: Clause) -> Verdict {
    check.verdict(&question(), &[about(TRANSFER), added], TRANSFER)
}

#[test]
fn each_added_clause_gets_its_verdict() {
    let courtesy = Clause {
        courtesy: true,
        ..Clause::default()
    };
    let filler = Clause {
        filler: true,
        ..Clause::default()
    };
    for check in [check(), stored()] {
        assert_eq!(with(&check, about(TRANSFER)), Accounted);
        assert_eq!(with(&check, courtesy.clone()), Accounted);
        assert_eq!(with(&check, filler.clone()), Accounted);
        assert_eq!(with(&check, about(UNRELATED)), Unaccounted);
        assert_eq!(with(&check, about(LATE_CARD)), Unaccounted);
        assert_eq!(with(&check, about(STOP_PAYMENT)), Escalates);
    }
}

#[test]
fn a_refit_wins_back_the_context_that_the_labels_carry() {
    assert_eq!(with(&check(), about(CONTEXT)), Accounted);
    assert_eq!(with(&stored(), about(CONTEXT)), Unaccounted);
}

#[test]
fn a_clause_that_leans_to_trouble_is_held_though_it_is_as_like_the_labels() {
    let trouble = TROUBLES.as_ref().unwrap().rows().row(0).to_vec();
    let mixed = |other: &[f32]| {
        let mut values = other.to_vec();
        values[TRANSFER] = 0.5;
        clause_from(values)
    };
    assert_eq!(with(&stored(), mixed(&trouble)), Unaccounted);
    assert_eq!(
        with(&stored(), mixed(&about(UNRELATED).embedding)),
        Accounted
    );
}

#[test]
fn negation_is_held_only_where_the_labels_never_show_it() {
    let verdicts = |check: &ClauseCheck, withdraws| {
        [TRANSFER, LATE_CARD, STOP_PAYMENT].map(|class| {
            let clause = Clause {
                negated: true,
                withdraws,
                ..about(class)
            };
            check.verdict(&question(), &[clause], class)
        })
    };
    assert_eq!(
        verdicts(&check(), false),
        [Unaccounted, Accounted, Accounted]
    );
    assert_eq!(
        verdicts(&check(), true),
        [Unaccounted, Unaccounted, Accounted]
    );
    for unlabelled in [stored(), ClauseCheck::single_clause(&question())] {
        assert_eq!(verdicts(&unlabelled, false), [Accounted; 3]);
        assert_eq!(
            verdicts(&unlabelled, true),
            [Unaccounted, Unaccounted, Accounted]
        );
    }
}

#[test]
fn held_out_rows_are_held_as_often_as_new_ones() {
    let labelled = rows(2, 1500);
    let (check, held_out) = fitted(&question(), &labelled);
    let pairs = held_out.iter().zip(&labelled);
    let reported = pairs
        .filter(|(held, row)| held.verdict(row.1) != Accounted)
        .count();
    let is_held =
        |row: &&(Vec<Clause>, usize)| check.verdict(&question(), &row.0, row.1) != Accounted;
    let found = rows(3, 1500).iter().filter(is_held).count();
    assert!((15..70).contains(&reported), "{reported}");
    assert!(found.abs_diff(reported) < 25, "{found} against {reported}");
}

#[test]
fn a_row_is_read_by_a_check_that_never_saw_its_fold() {
    let verdict = |step: usize| {
        let mut rows = rows(4, 900);
        // Transfers, all in one fold if `step` is a multiple of five.
        for row in rows.iter_mut().step_by(step).take(8) {
            *row = (vec![about(TRANSFER), about(UNRELATED)], TRANSFER);
            let copies = vec![about(UNRELATED); 8];
            row.0.extend(copies);
        }
        fitted(&question(), &rows).1[0].verdict(TRANSFER)
    };
    assert_eq!(verdict(15), Unaccounted);
    assert_eq!(verdict(3), Accounted);
}

#[test]
fn no_centroid_is_one_example_or_one_fold() {
    let mut rows = rows(5, 180);
    rows[0].0.extend(vec![about(UNRELATED); 30]);
    for row in rows.iter_mut().step_by(15) {
        row.0.push(about(UNRELATED + 1));
    }
    let centroids = fitted(&question(), &rows).0.likeness.unwrap().centroids;
    for banded in [&centroids.requests, &centroids.context] {
        for clause in rows.iter().flat_map(|row| &row.0) {
            let cosines = banded.directions.rows().dot(&aview1(&clause.embedding));
            assert!(cosines.iter().all(|&cosine| cosine < 0.99), "{cosines}");
        }
    }
}

#[test]
fn a_field_that_every_state_has_is_context() {
    let mut rows = rows(6, 180);
    rows.iter_mut().for_each(|row| row.0.push(about(UNRELATED)));
    let (check, _) = fitted(&question(), &rows);
    assert_eq!(with(&check, about(UNRELATED)), Accounted);
    assert_eq!(with(&check, about(UNRELATED + 1)), Unaccounted);
    assert_eq!(with(&check, about(LATE_CARD)), Unaccounted);
}

#[test]
fn a_long_document_is_accounted_for_where_one_passage_decides() {
    let noul = question_of(json!({"type": "noul", "instructions": "It names a trial."}));
    let mut rng = Rng::with_seed(7);
    let mut document = |index: usize| {
        let mut clauses: Vec<_> = (0..20).map(|at| near(&mut rng, CONTEXT + at % 4)).collect();
        if index % 2 == 1 {
            clauses.push(near(&mut rng, 0));
        }
        (clauses, index % 2)
    };
    let (check, _) = fitted(&noul, &(0..120).map(&mut document).collect());
    let mut clauses: Vec<_> = (0..20).map(|at| about(CONTEXT + at % 4)).collect();
    assert_eq!(check.verdict(&noul, &clauses, 0), Accounted);
    clauses.push(about(0));
    assert_eq!(check.verdict(&noul, &clauses, 1), Accounted);
    assert_eq!(check.verdict(&noul, &clauses, 0), Unaccounted);
}

#[test]
fn levels_on_one_side_of_a_cut_support_each_other() {
    let score = SpecQuestion {
        act: vec![0, 1],
        ..question_of(json!({"type": "score", "criteria": ["low", "middle", "high"]}))
    };
    let (check, _) = fitted(&score, &rows(8, 180));
    assert_eq!(check.verdict(&score, &[about(0), about(1)], 0), Accounted);
    assert_eq!(check.verdict(&score, &[about(0), about(2)], 0), Unaccounted);
}

#[test]
fn without_enough_labels_only_one_clause_is_accounted_for() {
    let few = fitted(&question(), &rows(9, 12)).0;
    let none = fitted(&question(), &Vec::new()).0;
    for check in [few, none, ClauseCheck::single_clause(&question())] {
        assert!(check.is_sound(&question()));
        assert_eq!(
            check.verdict(&question(), &[about(TRANSFER)], TRANSFER),
            Accounted
        );
        assert_eq!(with(&check, about(TRANSFER)), Unaccounted);
    }
}

#[test]
fn what_cannot_be_read_is_unaccounted() {
    let check = check();
    for values in [vec![], vec![1.0], vec![0.0; WIDTH], vec![f32::NAN; WIDTH]] {
        let clause = Clause {
            embedding: values.into(),
            ..Clause::default()
        };
        assert_eq!(with(&check, clause.clone()), Unaccounted);
        let mut rows = rows(1, 180);
        rows[0].0.push(clause);
        let (refitted, held_out) = fitted(&question(), &rows);
        assert_eq!(held_out[0].verdict(TRANSFER), Unaccounted);
        assert_eq!(with(&refitted, about(CONTEXT)), Accounted);
    }
    assert_eq!(check.verdict(&question(), &[], TRANSFER), Unaccounted);
    assert_eq!(
        check.verdict(&question(), &[about(TRANSFER)], 3),
        Unaccounted
    );
}

#[test]
fn a_stored_check_is_the_same_check_and_a_damaged_one_is_refused() {
    let check = check();
    let file = serde_json::to_value(&check).unwrap();
    assert_eq!(
        serde_json::from_value::<ClauseCheck>(file.clone()).unwrap(),
        check
    );
    assert!(check.is_sound(&question()));
    for (pointer, value) in [
        ("/negation", json!(["never"])),
        ("/likeness/limits/lead", json!(-1e9)),
        ("/likeness/centroids/requests/bands", json!([0])),
        ("/likeness/centroids/context/bands/0", json!(3)),
        ("/likeness/centroids/context/directions/width", json!(0)),
        ("/likeness/centroids/context/directions/i8", json!("AAAA")),
    ] {
        let mut damaged = file.clone();
        *damaged.pointer_mut(pointer).unwrap() = value;
        let read = serde_json::from_value::<ClauseCheck>(damaged);
        assert!(
            !read.is_ok_and(|read| read.is_sound(&question())),
            "{pointer}"
        );
    }
}

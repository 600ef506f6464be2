//! The artifact as a file, and its renewal.

use super::*;
use crate::Answer;

#[test]
fn an_artifact_survives_json_and_a_damaged_one_is_refused() {
    let question = choice(3);
    let fitted = fitted(&question, &easy(&mut Rng::with_seed(1), &[40; 3]));
    assert_eq!(
        serde_json::from_str::<Fitted>(&serde_json::to_string(&fitted).unwrap()).unwrap(),
        fitted
    );
    for (pointer, damage) in [
        ("/stages", json!([])),
        ("/stages/0/scorer/temperature", json!(0)),
        ("/stages/0/scorer/prior", json!([0])),
        ("/stages/0/scorer/model/head/weights/width", json!(0)),
        ("/stages/0/scorer/model/head/weights/width", json!(6)),
        ("/stages/0/scorer/model/head/centroids/f32le", json!("AAA=")),
        ("/stages/0/thresholds", json!([])),
        ("/stages/0/thresholds/0/values", json!([0.5])),
        ("/stages/0/thresholds/0/counts/1", json!(18)),
        ("/report/act_error/upper_bound", json!(0.06)),
    ] {
        let mut file = json!(fitted);
        *file.pointer_mut(pointer).unwrap() = damage;
        assert!(
            !serde_json::from_value::<Fitted>(file).is_ok_and(|read| read.check(&question).is_ok()),
            "{pointer}"
        );
    }
    assert!(fitted.check(&choice(4)).is_err());
    assert!(
        fitted
            .check(&SpecQuestion {
                floors: vec![0.99; 3],
                ..question
            })
            .is_err()
    );
}

#[test]
fn a_lone_example_leaves_no_trace_in_the_artifact() {
    let question = choice(3);
    let stages = |lone_rows: usize, looks_like: usize| {
        let mut rows = easy(&mut Rng::with_seed(2), &[30, 30, lone_rows]);
        rows[60].evidence = vec![Some(typical(looks_like))];
        fitted(&question, &rows).stages
    };
    assert_eq!(stages(2, 5), stages(2, 9));
    assert_ne!(stages(3, 5), stages(3, 9));
}

/// Sampled decisions as the audit trail would give them back.
fn observe(fitted: &Fitted, question: &SpecQuestion, rows: &[Row]) -> Vec<Observed> {
    let observed = rows.iter().map(|row| {
        let assessment = fitted.stages[0]
            .assess(question, row.evidence[0].as_ref().unwrap(), None)
            .unwrap();
        let probabilities = assessment
            .probabilities
            .into_iter()
            .map(Answer::round)
            .collect();
        Observed {
            stage: 0,
            probabilities,
            class: row.class,
            group: None,
            novel: false,
        }
    });
    observed.collect()
}

#[test]
fn renewal_restores_a_floor_after_drift() {
    let mut rng = Rng::with_seed(3);
    let question = choice(2);
    let old = fitted(
        &question,
        &rows(&mut rng, &[200, 200], |rng, class| {
            scores(rng, 2, class, 4.0)
        }),
    );
    let drifted = |rng: &mut Rng, class| scores(rng, 2, class, 1.0);
    let sampled = observe(&old, &question, &rows(&mut rng, &[1000, 1000], drifted));
    let new = renew(&old, &question, &sampled, &FitOptions::default()).unwrap();
    new.check(&question).unwrap();
    let mut recall = |fitted: &Fitted| {
        share(3000, || {
            covers(
                &fitted.stages[0]
                    .assess(&question, &drifted(&mut rng, 1), None)
                    .unwrap(),
                1,
            )
        })
    };
    let before = recall(&old);
    let after = recall(&new);
    assert!(
        before < 0.85 && (0.93..0.97).contains(&after),
        "{before} {after}"
    );
    assert_eq!(
        (&new.stages[0].scorer, new.report.figures.rows),
        (&old.stages[0].scorer, 2000)
    );
}

#[test]
fn renewal_needs_its_own_evidence() {
    let mut rng = Rng::with_seed(4);
    let question = choice(2);
    let old = fitted(&question, &easy(&mut rng, &[60, 60]));
    let options = FitOptions::default();
    let mut renewed = |old: &Fitted, sizes: &[usize]| {
        renew(
            old,
            &question,
            &observe(old, &question, &easy(&mut rng, sizes)),
            &options,
        )
    };
    assert_eq!(
        decide(
            &renewed(&old, &[60, 19]).unwrap(),
            &question,
            &typical(0),
            None
        )
        .0,
        Outcome::Act
    );
    assert_eq!(
        decide(
            &renewed(&old, &[60, 18]).unwrap(),
            &question,
            &typical(0),
            None
        )
        .1,
        [Reason::InsufficientLabels]
    );
    assert_eq!(
        decide(
            &renewed(&old, &[19, 19]).unwrap(),
            &question,
            &typical(0),
            None
        )
        .1,
        [Reason::ActErrorUnproven]
    );
    assert_eq!(
        renewed(
            &Fitted {
                sharing: 2,
                ..old.clone()
            },
            &[60, 60]
        ),
        Err(FitError::CascadeRenewal)
    );
    let question = choice(3);
    let untrained = fitted(&question, &easy(&mut rng, &[30, 30, 1]));
    let sampled = observe(&untrained, &question, &easy(&mut rng, &[30; 3]));
    assert_eq!(
        renew(&untrained, &question, &sampled, &options),
        Err(FitError::NeverTrained)
    );
}

//! The artifact as a file, and its renewal.

use super::*;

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
        ("/stages/0/scorer/model/layered/weights/width", json!(0)),
        ("/stages/0/scorer/model/layered/weights/width", json!(3)),
        (
            "/stages/0/scorer/model/layered/weights/bf16le",
            json!("AA=="),
        ),
        ("/stages/0/scorer/model/layered/features/depth", json!(0)),
        ("/stages/0/scorer/model/layered/features/depth", json!(7)),
        (
            "/stages/0/scorer/model/layered/features/means/width",
            json!(6),
        ),
        ("/stages/0/unsure_below", json!(2)),
        (
            "/stages/0/scorer/model/layered/centroids/f32le",
            json!("AAA="),
        ),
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
        before < 0.9 && (0.93..0.97).contains(&after),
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
    let mut decisions = |sizes: &[usize]| {
        let new = renewed(&old, sizes).unwrap();
        [0, 1].map(|class| decide(&new, &question, &typical(class), None))
    };
    assert_eq!(decisions(&[80, 19]), [ACT, ACT]);
    assert_eq!(
        decisions(&[80, 18]),
        [ACT, review(Reason::InsufficientLabels)]
    );
    assert_eq!(
        decisions(&[80, 0]),
        [ACT, review(Reason::InsufficientLabels)]
    );
    assert_eq!(decisions(&[19, 19])[0], review(Reason::ActErrorUnproven));
    let cascade = Fitted {
        sharing: 2,
        ..old.clone()
    };
    assert_eq!(renewed(&cascade, &[60, 60]), Err(FitError::CascadeRenewal));
}

#[test]
fn a_class_that_the_head_never_learnt_stops_renewal_only_if_it_is_essential() {
    let mut rng = Rng::with_seed(5);
    let question = choice(3);
    let old = fitted(&question, &easy(&mut rng, &[60, 60, 1]));
    let sampled = observe(&old, &question, &easy(&mut rng, &[200, 200, 2]));
    let new = renew(&old, &question, &sampled, &FitOptions::default()).unwrap();
    assert_eq!(decide(&new, &question, &typical(0), None), ACT);

    let sampled = observe(&old, &question, &easy(&mut rng, &[30; 3]));
    let new = renew(&old, &question, &sampled, &FitOptions::default()).unwrap();
    assert!(
        new.report.labels[2].set_aside,
        "its scores mean nothing, however many there are"
    );

    let essential = SpecQuestion {
        own_floors: vec![2],
        ..question
    };
    assert_eq!(
        renew(&old, &essential, &sampled, &FitOptions::default()),
        Err(FitError::NeverTrained)
    );
}

#[test]
fn renewal_keeps_the_classifier_and_the_kind_of_promise() {
    let mut rng = Rng::with_seed(6);
    let question = SpecQuestion {
        act: vec![0],
        escalate: vec![1],
        ..choice(2)
    };
    let old = fitted(&question, &easy(&mut rng, &[100, 70]));
    let mut renewed = |sizes: &[usize]| {
        let sampled = observe(&old, &question, &easy(&mut rng, sizes));
        renew(&old, &question, &sampled, &FitOptions::default()).unwrap()
    };
    assert!(!renewed(&[100, 58]).report.can_act());
    let new = renewed(&[100, 59]);
    assert!(new.report.can_act());
    assert_eq!(new.classifier_digest(), old.classifier_digest());
    let refitted = fitted(&question, &easy(&mut rng, &[100, 70]));
    assert_ne!(refitted.classifier_digest(), old.classifier_digest());
}

#[test]
fn too_little_sampling_is_foreseen() {
    let mut rng = Rng::with_seed(7);
    let mut shortfall = |question: &SpecQuestion, expected| {
        fitted(question, &easy(&mut rng, &[540, 60])).renewal_shortfall(question, expected)
    };
    // One label in ten is the class that escalates, and it needs 59.
    let guarded = SpecQuestion {
        act: vec![0],
        escalate: vec![1],
        ..choice(2)
    };
    let short = shortfall(&guarded, 300).unwrap();
    assert!((590..610).contains(&short.needed), "{short}");
    assert!(
        short
            .to_string()
            .contains("enough of `c1`; raise `sample_rate`"),
        "{short}"
    );
    assert_eq!(shortfall(&guarded, 600), None);

    assert_eq!(shortfall(&choice(2), 100), None);
    let short = shortfall(&choice(2), 0).unwrap();
    assert!(
        short.class.is_none() && (59..90).contains(&short.needed),
        "{short}"
    );
}

//! What different sets of labels lead to.

use super::*;

#[test]
fn forty_labels_a_class_reach_act_and_a_strange_input_does_not() {
    let question = choice(3);
    let mut steps = Vec::new();
    let rows = easy(&mut Rng::with_seed(1), &[40; 3]);
    let fitted = fit(&question, &rows, &FitOptions::default(), &mut |done, of| {
        steps.push((done, of))
    })
    .unwrap();
    assert!(steps.is_sorted());
    assert_eq!((steps[0], steps[steps.len() - 1]), ((0, 100), (100, 100)));
    assert_eq!(decide(&fitted, &question, &typical(1), None), ACT);
    assert!(
        decide(&fitted, &question, &typical(7), None)
            .1
            .contains(&Reason::NovelInput)
    );
    assert!(
        fitted.report.to_string().contains("Ready to act"),
        "{}",
        fitted.report
    );
}

#[test]
fn a_backend_with_its_own_scores_needs_no_rows_beyond_the_floor() {
    let question = choice(4);
    let sure = |class| {
        Evidence::Scores(
            (0..4)
                .map(|place| if place == class { 0.91 } else { 0.03 })
                .collect(),
        )
    };
    for size in 18..26 {
        let fitted = fitted(
            &question,
            &rows(&mut Rng::with_seed(1), &[size; 4], |_, class| sure(class)),
        );
        let expected = if size < 19 {
            review(Reason::InsufficientLabels)
        } else {
            ACT
        };
        assert_eq!(
            decide(&fitted, &question, &sure(2), None),
            expected,
            "{size}"
        );
    }
}

#[test]
fn the_report_asks_for_exactly_the_labels_that_are_missing() {
    let mut rng = Rng::with_seed(2);
    let question = SpecQuestion {
        own_floors: vec![2],
        ..choice(3)
    };
    let mut rows = easy(&mut rng, &[60, 60, 1]);
    let thin = fitted(&question, &rows);
    assert_eq!(
        decide(&thin, &question, &typical(0), None),
        review(Reason::InsufficientLabels)
    );
    assert!(
        thin.report.to_string().contains("c2: has 1, needs 18 more"),
        "{}",
        thin.report
    );
    rows.extend(easy(&mut rng, &[0, 0, 17]));
    assert_eq!(
        fitted(&question, &rows)
            .report
            .shortfalls()
            .map(|count| count.more)
            .collect::<Vec<_>>(),
        [1]
    );
    rows.extend(easy(&mut rng, &[0, 0, 1]));
    assert_eq!(fitted(&question, &rows).report.shortfalls().count(), 0);
}

#[test]
fn a_rare_class_is_never_acted_on_and_does_not_hold_the_others() {
    let question = choice(3);
    let fitted = fitted(&question, &easy(&mut Rng::with_seed(11), &[60, 60, 10]));
    assert_eq!(decide(&fitted, &question, &typical(0), None), ACT);
    assert_eq!(
        decide(&fitted, &question, &typical(2), None),
        review(Reason::InsufficientLabels)
    );
    assert!(fitted.report.to_string().contains("no: never acted on"));

    // Naming its floor leaves the spec's digest as it was, so the stored fit must heed it.
    let stricter = SpecQuestion {
        own_floors: vec![2],
        ..question
    };
    assert_eq!(
        decide(&fitted, &stricter, &typical(0), None),
        review(Reason::InsufficientLabels)
    );
}

#[test]
fn the_cases_of_rare_classes_count_against_the_error_bound() {
    let question = choice(8);
    let report = |looks_like: fn(usize) -> usize| {
        let sizes = [70, 70, 2, 2, 2, 2, 2, 2];
        let evidence = |rng: &mut Rng, class| embedding(rng, looks_like(class), 9.0);
        fitted(&question, &rows(&mut Rng::with_seed(12), &sizes, evidence)).report
    };
    let disguised = report(|class| class % 2);
    assert!(
        !disguised.can_act() && disguised.act_error.wrong > 0,
        "{disguised}"
    );
    assert!(
        report(|class| class).can_act(),
        "the control: the novelty guard holds these"
    );
}

#[test]
fn a_spec_says_which_floors_are_a_class_s_own_without_changing_its_digest() {
    let spec = |floors: Value| {
        let question = json!({
            "type": "choice", "instructions": "Which?", "criteria": {"a": null, "b": null},
            "floors": floors,
        });
        crate::Spec::parse(&json!({"id": "s", "questions": {"q": question}}).to_string()).unwrap()
    };
    let shared = spec(json!({"*": 0.9}));
    let named = spec(json!({"*": 0.9, "b": 0.9}));
    assert!(shared.questions[0].own_floors.is_empty());
    assert_eq!(named.questions[0].own_floors, [1]);
    assert_eq!(shared.calibration_digest(), named.calibration_digest());
}

#[test]
fn a_clinical_spec_needs_59_examples_of_a_class_to_act_on_it() {
    let question = choice(3);
    let rows = easy(&mut Rng::with_seed(13), &[80, 59, 58]);
    let options = FitOptions {
        clinical: true,
        ..FitOptions::default()
    };
    let clinical = fitted_with(&question, &rows, &options);
    let plain = fitted(&question, &rows);
    let decisions = |fitted| [1, 2].map(|class| decide(fitted, &question, &typical(class), None));
    assert_eq!(
        decisions(&clinical),
        [ACT, review(Reason::InsufficientLabels)]
    );
    assert_eq!(decisions(&plain), [ACT, ACT]);
    assert!(clinical.assures_every_floor(&question) && !plain.assures_every_floor(&question));

    // From 59 examples: the lowest score, or the third lowest. See scipy.stats.beta.ppf.
    let figures = |fitted: &Fitted| {
        let promise = fitted.report.labels[1].promise.unwrap();
        (promise.on_average, promise.with_confidence, promise.assured)
    };
    assert_eq!(figures(&clinical), (0.983333, 0.950492, true));
    assert_eq!(figures(&plain), (0.95, 0.897111, false));
}

#[test]
fn held_rows_count_as_not_automated_and_picked_rows_do_not_count() {
    let question = choice(2);
    let rows = easy(&mut Rng::with_seed(14), &[100, 100]);
    let figures = |mark: fn(&mut Row)| {
        let mut rows = rows.clone();
        rows.iter_mut().step_by(4).for_each(mark);
        fitted(&question, &rows).report.figures
    };
    assert!(figures(|_| {}).automation.count > 190);
    let held = figures(|row| row.held = true);
    assert!(
        held.rows == 200 && (140..=150).contains(&held.automation.count),
        "{held}"
    );
    assert_eq!(figures(|row| row.picked = true).rows, 150);
}

#[test]
fn too_few_acts_leave_the_error_unproven() {
    let question = SpecQuestion {
        act: vec![0],
        ..choice(2)
    };
    let fitted = fitted(&question, &easy(&mut Rng::with_seed(3), &[40, 40]));
    assert_eq!(
        decide(&fitted, &question, &typical(0), None),
        review(Reason::ActErrorUnproven)
    );
    assert_eq!(
        decide(&fitted, &question, &typical(1), None),
        review(Reason::NotActOption)
    );
    assert!(
        fitted.report.to_string().contains("more such rows"),
        "{}",
        fitted.report
    );
}

#[test]
fn copies_and_the_order_of_rows_change_nothing() {
    let mut rng = Rng::with_seed(4);
    let question = choice(2);
    let rows = easy(&mut rng, &[30, 30]);
    let mut padded = [&rows[..], &rows, &rows].concat();
    rng.shuffle(&mut padded);
    let once = fitted(&question, &rows);
    let thrice = fitted(&question, &padded);
    assert_eq!(
        (&once.stages, &once.report.figures),
        (&thrice.stages, &thrice.report.figures)
    );
    assert_eq!(thrice.report.rows.duplicates, 120);
    assert_eq!(
        fingerprint("Where’s my  card?\r\n"),
        fingerprint("wheres MY card")
    );
    assert_ne!(fingerprint("👍"), fingerprint("👎"));
}

#[test]
fn a_subject_counts_once_toward_the_error_bound() {
    let question = choice(2);
    let mut rows = easy(&mut Rng::with_seed(5), &[125, 125]);
    assert!(fitted(&question, &rows).report.can_act());
    rows.iter_mut()
        .zip(0..)
        .for_each(|(row, index)| row.subject = Some(format!("patient {}", index / 5)));
    let report = fitted(&question, &rows).report;
    assert_eq!(
        (
            report.figures.rows,
            report.shortfalls().count(),
            report.can_act()
        ),
        (50, 0, false)
    );
}

#[test]
fn synthetic_rows_count_only_when_asked_to() {
    let question = choice(2);
    let mut rows = easy(&mut Rng::with_seed(6), &[60, 60]);
    rows.iter_mut().for_each(|row| row.synthetic = true);
    let real = fitted(&question, &rows);
    let demo = fitted_with(
        &question,
        &rows,
        &FitOptions {
            count_synthetic: true,
            ..FitOptions::default()
        },
    );
    assert_eq!(
        (
            real.synthetic(),
            decide(&real, &question, &typical(0), None)
        ),
        (false, review(Reason::InsufficientLabels))
    );
    assert_eq!(
        (
            demo.synthetic(),
            decide(&demo, &question, &typical(0), None)
        ),
        (true, ACT)
    );
}

#[test]
fn a_missing_or_thin_group_is_held() {
    let mut rng = Rng::with_seed(7);
    let question = choice(2);
    let mut rows = easy(&mut rng, &[70, 70]);
    rows.iter_mut().zip(0..).for_each(|(row, index)| {
        row.group = Some(if index % 10 == 0 { "child" } else { "adult" }.into())
    });
    let options = FitOptions {
        groups: vec!["adult".into(), "child".into()],
        ..FitOptions::default()
    };
    let fitted = fitted_with(&question, &rows, &options);
    let decide = |group| decide(&fitted, &question, &typical(0), group);
    assert_eq!(
        [decide(Some("adult")), decide(Some("child"))],
        [ACT, review(Reason::GroupThin)]
    );
    assert_eq!(
        [decide(None), decide(Some("other"))],
        [review(Reason::GroupMissing), review(Reason::GroupMissing)]
    );
    assert!(
        fitted
            .report
            .to_string()
            .contains("group child, c0: has 7, needs 12 more"),
        "{}",
        fitted.report
    );
    rows[4].group = Some("adlut".into());
    assert_eq!(
        fit(&question, &rows, &options, &mut |_, _| {}),
        Err(FitError::UnknownGroup { row: 5 })
    );
}

#[test]
fn each_stage_is_calibrated_on_the_rows_that_reach_it() {
    let mut rng = Rng::with_seed(8);
    let question = choice(2);
    let mut later = rows(&mut rng, &[5, 5], |rng, class| scores(rng, 2, class, 4.0));
    later
        .iter_mut()
        .for_each(|row| row.evidence = vec![None, row.evidence.remove(0), None]);
    let fitted = fitted(&question, &[easy(&mut rng, &[60, 60]), later].concat());
    let backend_scores = Evidence::Scores(vec![1.0, 0.0]);
    assert_eq!(decide(&fitted, &question, &typical(0), None), ACT);
    assert_eq!(
        fitted.stages[1]
            .assess(&question, &backend_scores, None)
            .unwrap()
            .holds,
        [Reason::InsufficientLabels]
    );
    assert_eq!(
        fitted.stages[2].assess(&question, &backend_scores, None),
        None
    );
    assert_eq!(fitted.report.figures.rows, 130);
}

#[test]
fn a_score_is_calibrated_on_its_cut() {
    let question = SpecQuestion {
        act: vec![3, 4],
        escalate: vec![0],
        ..score(5)
    };
    // Levels 3 and 4 look alike, and level 4 alone has too few rows for a floor.
    let rows = rows(
        &mut Rng::with_seed(9),
        &[60, 30, 30, 90, 12],
        |rng, level| embedding(rng, level.min(3), 9.0),
    );
    let fitted = fitted(&question, &rows);
    let assessment = fitted.stages[0]
        .assess(&question, &typical(3), None)
        .unwrap();
    assert_eq!(
        (assessment.probabilities.len(), &assessment.set),
        (5, &Some(vec![3, 4]))
    );
    assert_eq!(
        [3, 1, 0].map(|level| decide(&fitted, &question, &typical(level), None).0),
        Outcome::ALL
    );
    assert!(
        is_correct(&question, 3, 4)
            && !is_correct(&question, 3, 2)
            && !is_correct(&choice(5), 3, 4)
    );
    let split = Assessment::uncalibrated(vec![0.0, 0.0, 0.4, 0.29, 0.31], Reason::NoCalibration);
    assert_eq!(split.answer_class(&question), 4);
}

#[test]
fn unusable_rows_are_refused_by_number() {
    let mut rng = Rng::with_seed(10);
    let question = choice(2);
    let error =
        |rows: &[Row]| fit(&question, rows, &FitOptions::default(), &mut |_, _| {}).unwrap_err();
    assert_eq!(error(&[]), FitError::NoRows);
    assert_eq!(error(&easy(&mut rng, &[50, 2])), FitError::TooFewRows);
    assert_eq!(
        error(&easy(&mut rng, &[3, 3, 1])),
        FitError::UnknownClass { row: 7 }
    );
    let good = fitted(&question, &easy(&mut rng, &[5, 5]));
    let embeddings = [vec![], vec![0.1; 11], vec![f32::NAN; 12]].map(Evidence::Embedding);
    for bad in embeddings
        .into_iter()
        .chain([Evidence::Windows(vec![]), Evidence::Scores(vec![0.5; 2])])
    {
        assert_eq!(good.stages[0].assess(&question, &bad, None), None);
        let mut rows = easy(&mut rng, &[5, 5]);
        rows[2].evidence = vec![Some(bad)];
        assert_eq!(error(&rows), FitError::BadEvidence { row: 3 });
    }
}

#[test]
fn the_tally_counts_what_happened() {
    let question = choice(2);
    let mut tally = Tally::new(&question);
    let sure = Assessment {
        probabilities: vec![0.9, 0.1],
        set: Some(vec![0]),
        holds: vec![],
    };
    [0, 0, 0, 1]
        .into_iter()
        .for_each(|truth| tally.add(Some(&sure), Outcome::Act, truth));
    tally.add(None, Outcome::Escalate, 1);
    let figures = tally.figures();
    assert_eq!(
        (figures.automation.share, figures.error_among_acts.share),
        (Some(0.8), Some(0.25))
    );
    assert_eq!(
        (
            figures.calibration_error,
            figures.escalations,
            figures.reviews
        ),
        (Some(0.15), 1, 0)
    );
    // As sklearn's f1_score(average="macro") and brier_score_loss(scale_by_half=False) give.
    assert_eq!(
        (figures.macro_f1, figures.brier, figures.mean_set_size),
        (Some(0.428571), Some(0.42), Some(1.0))
    );
    assert_eq!(
        (
            figures.classes[0].recall.count,
            figures.classes[1].recall.of,
            figures.classes[1].rows
        ),
        (3, 1, 2)
    );
}

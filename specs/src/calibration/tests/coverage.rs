//! Simulations of the statistical promises, each beside a control that breaks it.

use super::super::act_error::Candidate;
use super::super::conformal::{Allowance, Quantile};
use super::*;

/// The mean recall of one class over many fits.
fn mean_recall(fits: usize, mut one_fit: impl FnMut() -> f64) -> f64 {
    (0..fits).map(|_| one_fit()).sum::<f64>() / fits as f64
}

#[test]
fn thresholds_equal_those_of_crepes_and_numpy() {
    #[derive(serde::Deserialize)]
    struct Case {
        floor: f64,
        risk: Option<f64>,
        thresholds: Vec<Option<f64>>,
        interpolated: Vec<Option<f64>>,
        scores: Vec<Vec<f64>>,
    }
    let cases: Vec<Case> = serde_json::from_str(include_str!("crepes.json")).unwrap();
    assert_eq!(cases.len(), 18);
    for case in cases {
        let allowance = Allowance {
            miss: 1.0 - case.floor,
            risk: case.risk,
        };
        for (index, scores) in case.scores.iter().enumerate() {
            let rank = allowance.rank(scores.len());
            let exact = Quantile::at(scores.iter().copied().zip(0..).collect(), rank, 0.0);
            let exact = exact.map(|found| found.without(None));
            assert_eq!(exact, case.thresholds[index], "floor {}", case.floor);

            let positive = scores.iter().map(|score| score + 1.0);
            let ours = Quantile::conformal(positive.zip(0..).collect(), allowance);
            let ours = ours.map(|found| Answer::round(found.without(None)));
            assert_eq!(ours, case.interpolated[index], "floor {}", case.floor);
        }
    }
}

#[test]
fn a_threshold_without_a_unit_is_that_of_the_other_scores() {
    let mut rng = Rng::with_seed(9);
    let scores: Vec<_> = (0..12).map(|unit| (rng.f64(), unit)).collect();
    for (rank, fraction) in [(1, 0.0), (1, 0.7), (3, 0.0), (3, 0.2)] {
        let all = Quantile::at(scores.clone(), rank, fraction).unwrap();
        for unit in 0..12 {
            let mut others = scores.clone();
            others.remove(unit);
            let others = Quantile::at(others, rank, fraction).unwrap();
            assert_eq!(all.without(Some(unit)), others.without(None));
        }
    }
}

#[test]
fn a_rare_hard_class_is_covered_at_its_floor() {
    let mut rng = Rng::with_seed(1);
    // With nothing to act on, no set is widened, so the floor is met and no more.
    let mut question = SpecQuestion {
        act: Vec::new(),
        ..choice(3)
    };
    question.floors = vec![0.9, 0.9, 0.9];
    let backend = |rng: &mut Rng, class: usize| scores(rng, 3, class, [3.0, 3.0, 0.5][class]);
    let mut control = 0.0;
    let recall = mean_recall(400, || {
        let mut fitted = fitted(&question, &rows(&mut rng, &[40, 40, 25], backend));
        let mut recall = |fitted: &Fitted| {
            share(50, || {
                covers(
                    &fitted.stages[0]
                        .assess(&question, &backend(&mut rng, 2), None)
                        .unwrap(),
                    2,
                )
            })
        };
        let own = recall(&fitted);
        // The control gives the hard class an easy one's threshold.
        let values = &mut fitted.stages[0].thresholds[0].as_mut().unwrap().values;
        values[2] = values[0];
        control += recall(&fitted) / 400.0;
        own
    });
    assert!((0.89..0.915).contains(&recall), "{recall}");
    assert!(control < 0.7, "{control}");
}

#[test]
fn a_head_is_covered_at_its_floor_and_its_report_is_not_flattered() {
    let mut rng = Rng::with_seed(2);
    let mut question = SpecQuestion {
        act: Vec::new(),
        ..choice(2)
    };
    question.floors = vec![0.8, 0.8];
    // With no signal a head can only memorise, so any row that it had seen would score far too
    // well.
    let noise = |rng: &mut Rng, class| embedding(rng, class, 0.0);
    let mut reported = 0.0;
    let mut control = 0.0;
    let recall = mean_recall(100, || {
        let rows = rows(&mut rng, &[20, 20], noise);
        let fitted = fitted(&question, &rows);
        let assess =
            |evidence: &Evidence| fitted.stages[0].assess(&question, evidence, None).unwrap();
        reported += fitted.report.figures.accuracy.share.unwrap() / 100.0;
        control += rows
            .iter()
            .filter(|row| {
                assess(row.evidence[0].as_ref().unwrap()).answer_class(&question) == row.class
            })
            .count() as f64
            / 4000.0;
        share(50, || covers(&assess(&noise(&mut rng, 1)), 1))
    });
    assert!((0.775..0.86).contains(&recall), "{recall}");
    assert!(reported < 0.53 && control > 0.6, "{reported} {control}");
}

/// Wide vectors, few rows and a weak signal: where a head depends most on which rows it saw.
fn wide(rng: &mut Rng, class: usize, skill: f64) -> Evidence {
    Evidence::Embedding(unit(signal(rng, 64, class, skill)))
}

/// The mean true recall of class 0 over 200 fits, and the share of them that are below 0.95.
fn recalls(question: &SpecQuestion, size: usize, clinical: bool) -> (f64, f64) {
    let mut rng = Rng::with_seed(7);
    let options = FitOptions {
        clinical,
        ..FitOptions::default()
    };
    let draw = |rng: &mut Rng, class| wide(rng, class, 1.5);
    let fresh: Vec<_> = (0..4000).map(|_| draw(&mut rng, 0)).collect();
    let mut mean = 0.0;
    let mut below = 0.0;
    for _ in 0..200 {
        let fitted = fitted_with(question, &rows(&mut rng, &[size; 2], draw), &options);
        let mut tried = fresh.iter().cycle().skip(rng.usize(..fresh.len()));
        let recall = share(1000, || {
            covers(&assess(&fitted, question, tried.next().unwrap()), 0)
        });
        mean += recall / 200.0;
        below += f64::from(recall < 0.95) / 200.0;
    }
    println!("{size} a class, clinical {clinical}: mean recall {mean:.3}, below in {below:.3}");
    (mean, below)
}

#[test]
fn a_cross_fitted_floor_holds_on_average() {
    // With nothing to act on, no set is widened. With 29, the threshold is between two scores.
    let narrow = SpecQuestion {
        act: Vec::new(),
        ..choice(2)
    };
    for (question, size) in [(&narrow, 19), (&narrow, 29), (&choice(2), 29)] {
        // The allowance is for the simulation's own error.
        assert!(recalls(question, size, false).0 >= 0.945);
    }
}

#[test]
fn a_clinical_floor_holds_in_95_fits_of_100() {
    let narrow = SpecQuestion {
        act: Vec::new(),
        ..choice(2)
    };
    assert!(recalls(&narrow, 59, true).1 <= 0.07);
    assert!(
        recalls(&narrow, 59, false).1 > 0.25,
        "the control: a floor that holds on average"
    );
}

#[test]
fn a_cross_fitted_cut_keeps_error_within_the_limit() {
    let mut rng = Rng::with_seed(8);
    let question = SpecQuestion {
        floors: vec![0.5; 2],
        ..choice(2)
    };
    // Some labels are wrong whatever the text, which the head cannot see in any one row.
    let draw = |rng: &mut Rng, class: usize| {
        let looks_like = if rng.u8(..100) < 2 { 1 - class } else { class };
        wide(rng, looks_like, 2.2)
    };
    let fresh = rows(&mut rng, &[2000; 2], draw);
    let error = |fitted: &Fitted| {
        let mut tally = Tally::new(&question);
        for row in &fresh {
            let assessment = assess(fitted, &question, row.evidence[0].as_ref().unwrap());
            let (outcome, _) = outcome_of(&question, &assessment, &Standing::CLEAR);
            tally.add(Some(&assessment), outcome, row.class);
        }
        tally.figures().error_among_acts.share.unwrap_or(0.0)
    };
    let mut acting = 0;
    let mut over = 0;
    for trial in 0..60 {
        let mut fitted = fitted(&question, &rows(&mut rng, &[300; 2], draw));
        acting += usize::from(fitted.report.can_act());
        over += usize::from(error(&fitted) > 0.05);
        if trial == 0 {
            fitted.stages[0].confident_from = Some(0.0);
            fitted.stages[0].unsure_below = None;
            assert!(
                error(&fitted) > 0.05,
                "the control: with no cut, the limit is broken"
            );
        }
    }
    println!("of 60 fits, {acting} act, and {over} are over the limit");
    assert!(acting >= 20 && over <= 3);
}

#[test]
fn an_unsure_answer_gets_a_wide_set_that_does_not_escalate() {
    let question = SpecQuestion {
        act: vec![0, 1],
        escalate: vec![2],
        ..choice(3)
    };
    let set = |unsure_below, probabilities: [f64; 3]| {
        let rule = sets::SetRule::new(&question, &[], unsure_below);
        rule.conclude(probabilities.to_vec(), &[Some(0.3); 3])
            .set
            .unwrap()
    };
    assert_eq!(set(Some(0.85), [0.8, 0.1, 0.1]), [0, 1]);
    assert_eq!(set(Some(0.85), [0.9, 0.05, 0.05]), [0]);
    assert_eq!(set(None, [0.8, 0.1, 0.1]), [0]);
}

#[test]
fn rounded_scores_with_zeros_and_ties_are_covered() {
    let mut rng = Rng::with_seed(3);
    let question = choice(3);
    let backend = |rng: &mut Rng, class| {
        let exact = temperature::softmax(&signal(rng, 3, class, 2.0), 0.2, &[0.0; 3]);
        Evidence::Scores(exact.iter().map(|p| (p * 100.0).round() / 100.0).collect())
    };
    let mut temperature = 0.0;
    let recall = mean_recall(150, || {
        let fitted = fitted(&question, &rows(&mut rng, &[50; 3], backend));
        temperature += fitted.stages[0].scorer.as_ref().unwrap().temperature / 150.0;
        share(60, || {
            covers(
                &fitted.stages[0]
                    .assess(&question, &backend(&mut rng, 0), None)
                    .unwrap(),
                0,
            )
        })
    });
    assert!(recall > 0.942, "{recall}");
    assert!(
        temperature > 1.5,
        "the backend is overconfident, yet the temperature is {temperature}"
    );
}

#[test]
fn a_cascade_keeps_the_floor_for_the_whole_route() {
    let mut question = SpecQuestion {
        act: Vec::new(),
        ..choice(2)
    };
    question.floors = vec![0.9, 0.9];
    let backend = |rng: &mut Rng, class| scores(rng, 2, class, 0.7);
    let recall = |cascade| {
        let mut rng = Rng::with_seed(4);
        mean_recall(200, || {
            let mut rows = rows(&mut rng, &[30, 30], backend);
            rows.iter_mut()
                .for_each(|row| row.evidence.push(Some(backend(&mut rng, row.class))));
            let fitted = fitted_with(
                &question,
                &rows,
                &FitOptions {
                    cascade,
                    ..FitOptions::default()
                },
            );
            share(50, || {
                let [first, second] = [0, 1].map(|stage| {
                    fitted.stages[stage]
                        .assess(&question, &backend(&mut rng, 0), None)
                        .unwrap()
                });
                covers(
                    if first.is_ambiguous(&question) {
                        &second
                    } else {
                        &first
                    },
                    0,
                )
            })
        })
    };
    let route = recall(true);
    let each_alone = recall(false);
    assert!(route > 0.895 && each_alone < 0.87, "{route} {each_alone}");
}

#[test]
fn the_cut_keeps_error_within_the_limit_even_when_the_model_is_overconfident() {
    // Confidence is uniform from 0.85 up, and the model is wrong `boast` times as often as it says.
    let mut rng = Rng::with_seed(5);
    let mut test = |boast: f64| {
        let candidates = (0..1000).map(|_| {
            let doubt = 0.15 * rng.f64();
            Candidate {
                confidence: 1.0 - doubt,
                wrong: rng.f64() < boast * doubt,
            }
        });
        ActError::test(&candidates.collect::<Vec<_>>(), 0.05)
    };
    let true_error = |boast: f64, cut: f64| boast * (1.0 - cut) / 2.0;
    for boast in [0.7, 1.0, 2.0, 4.0] {
        assert!(
            true_error(boast, 0.85) > 0.05,
            "the control: acting on everything breaks the limit"
        );
        assert!(
            share(100, || test(boast)
                .cut()
                .is_some_and(|cut| true_error(boast, cut) > 0.05))
                <= 0.08
        );
    }
    assert!(
        share(100, || test(0.7).proven) > 0.8,
        "it acts less, rather than not at all"
    );
}

#[test]
fn fifty_nine_right_acts_are_the_fewest_that_prove_five_percent() {
    let test = |acts| {
        ActError::test(
            &vec![
                Candidate {
                    confidence: 0.999,
                    wrong: false
                };
                acts
            ],
            0.05,
        )
    };
    assert!(test(59).proven);
    assert_eq!((test(50).proven, test(50).more_acts), (false, Some(9)));
}

#[test]
fn a_deciding_window_is_found_anywhere_in_a_document() {
    let mut rng = Rng::with_seed(6);
    let question = choice(2);
    let document = |rng: &mut Rng, class: usize, length: usize| {
        let filler = |rng: &mut Rng| {
            let topic = rng.usize(1..12);
            unit_vector(rng, topic, 8.0)
        };
        let mut windows: Vec<_> = (0..length).map(|_| filler(rng)).collect();
        if class == 1 {
            windows[rng.usize(..length)] = unit_vector(rng, 0, 8.0);
        }
        Evidence::Windows(windows)
    };
    let fitted = fitted(
        &question,
        &rows(&mut rng, &[50, 50], |rng, class| document(rng, class, 12)),
    );
    for class in [0, 1] {
        let answer = |evidence| {
            fitted.stages[0]
                .assess(&question, &evidence, None)
                .unwrap()
                .answer_class(&question)
        };
        assert!(share(40, || answer(document(&mut rng, class, 120)) == class) > 0.9);
    }
    let recall = share(300, || {
        covers(&assess(&fitted, &question, &document(&mut rng, 1, 12)), 1)
    });
    assert!(recall > 0.93, "{recall}");
    assert_eq!(fitted.stages[0].assess(&question, &typical(0), None), None);
}

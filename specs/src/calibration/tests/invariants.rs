//! The invariants, on thousands of seeded cases each.

use super::super::examples::distinct;
use super::super::folds::{FOLDS, Folds};
use super::*;
use crate::{Stage, top_class};

const CASES: u64 = 10_000;

fn subset(rng: &mut Rng, classes: usize) -> Vec<usize> {
    (0..classes).filter(|_| rng.bool()).collect()
}

/// A question, an assessment and a standing that need not have come from any fit.
fn arbitrary(seed: u64) -> (SpecQuestion, Assessment, Stage, Vec<Reason>) {
    let rng = &mut Rng::with_seed(seed);
    let classes = rng.usize(2..5);
    let mut question = choice(classes);
    question.escalate = (0..classes).filter(|_| rng.u8(..5) == 0).collect();
    question
        .act
        .retain(|class| !question.escalate.contains(class) && rng.u8(..4) > 0);
    question.non_clinical_effect = subset(rng, classes);
    let Evidence::Scores(probabilities) = scores(rng, classes, 0, 0.0) else {
        panic!()
    };
    let set = match rng.u8(..6) {
        0 => None,
        1 | 2 => Some(subset(rng, classes)),
        _ => Some(vec![top_class(&probabilities)]),
    };
    let mut holds = || {
        (rng.u8(..5) == 0)
            .then(|| Reason::ALL[rng.usize(..Reason::ALL.len())])
            .into_iter()
            .collect()
    };
    let own = holds();
    let gateway = holds();
    let stage = [
        Stage::Shadow,
        Stage::Review,
        Stage::Act,
        Stage::Act,
        Stage::Act,
    ][rng.usize(..5)];
    (
        question,
        Assessment {
            probabilities,
            set,
            holds: own,
        },
        stage,
        gateway,
    )
}

#[test]
fn the_outcome_rule_holds_and_only_act_has_no_reason() {
    let mut seen = [0; 3];
    for seed in 0..CASES {
        let (question, assessment, stage, holds) = arbitrary(seed);
        let top = top_class(&assessment.probabilities);
        let held = [&holds[..], &assessment.holds].concat();
        let expected = if [
            Reason::Tripwire,
            Reason::GuardEscalate,
            Reason::EscalateOption,
        ]
        .iter()
        .any(|r| held.contains(r))
            || assessment
                .set
                .iter()
                .flatten()
                .chain([&top])
                .any(|class| question.escalate.contains(class))
        {
            Outcome::Escalate
        } else if held.is_empty()
            && stage == Stage::Act
            && assessment.set == Some(vec![top])
            && question.act.contains(&top)
        {
            Outcome::Act
        } else {
            Outcome::Review
        };
        let (outcome, reasons) = outcome_of(
            &question,
            &assessment,
            &Standing {
                stage,
                clinical: false,
                holds: &holds,
            },
        );
        assert_eq!(
            (outcome, reasons.is_empty()),
            (expected, expected == Outcome::Act),
            "seed {seed}"
        );
        assert!(
            held.iter().all(|reason| reasons.contains(reason)),
            "seed {seed}"
        );
        assert!(
            !(assessment.escalates(&question) && assessment.is_ambiguous(&question)),
            "a cascade would lose it"
        );
        seen[outcome as usize] += 1;
    }
    assert!(seen.iter().all(|&count| count > 1000), "{seen:?}");
}

#[test]
fn invariant_7_clinical_specs_act_only_on_non_clinical_effects() {
    let mut acted = 0;
    let mut stopped = 0;
    for seed in 0..CASES {
        let (question, assessment, stage, holds) = arbitrary(seed);
        let [plain, clinical] = [false, true].map(|clinical| {
            outcome_of(
                &question,
                &assessment,
                &Standing {
                    stage,
                    clinical,
                    holds: &holds,
                },
            )
        });
        if plain.0 != Outcome::Act {
            assert_eq!(clinical.0, plain.0, "seed {seed}");
        } else if question
            .non_clinical_effect
            .contains(&assessment.answer_class(&question))
        {
            assert_eq!(clinical, plain, "seed {seed}");
            acted += 1;
        } else {
            assert_eq!(
                clinical,
                (Outcome::Review, vec![Reason::ClinicalProposal]),
                "seed {seed}"
            );
            stopped += 1;
        }
    }
    assert!(acted > 300 && stopped > 300, "{acted} {stopped}");
}

#[test]
fn invariant_3_nothing_lowers_a_floor_to_automate_more() {
    for seed in 0..CASES / 10 {
        let rng = &mut Rng::with_seed(seed);
        let mut question = choice(3);
        let percents = [(); 3].map(|()| rng.usize(50..=92));
        question.floors = percents
            .iter()
            .map(|&percent| percent as f64 / 100.0)
            .collect();
        let sizes = [(); 3].map(|()| rng.usize(12..40));
        let skill = 3.0 * rng.f64();
        let rows = rows(rng, &sizes, |rng, class| scores(rng, 3, class, skill));
        question.max_act_error = [0.01, 0.05, 0.2, 0.9][rng.usize(..4)];
        question.act = subset(rng, 3);
        let fitted = fitted(&question, &rows);
        // At most floor((n + 1)α) - 1 of the rows behind a threshold may be left out of their sets.
        for (class, count) in fitted.report.labels.iter().enumerate() {
            let missed = rows.iter().filter(|row| row.class == class).filter(|row| {
                let evidence = row.evidence[0].as_ref().unwrap();
                !covers(&assess(&fitted, &question, evidence), class)
            });
            let allowed = (count.calibrating + 1) * (100 - percents[class]) / 100 - 1;
            assert!(
                missed.count() <= allowed + count.have - count.calibrating,
                "seed {seed}"
            );
            assert!(
                count.promise.unwrap().on_average >= question.floors[class],
                "seed {seed}"
            );
        }
    }
}

#[test]
fn invariant_4_a_floor_needs_its_real_examples_and_a_lack_never_escalates() {
    // Each floor, with the examples that it needs on average and with 95% confidence.
    let floors = [
        (0.5, 1, 5),
        (0.6, 2, 6),
        (0.7, 3, 9),
        (0.8, 4, 14),
        (0.9, 9, 29),
        (0.95, 19, 59),
    ];
    let mut seen = [[0; 2]; 3];
    for seed in 0..CASES / 4 {
        let rng = &mut Rng::with_seed(seed);
        let (floor, on_average, assured) = floors[rng.usize(..floors.len())];
        assert_eq!(labels_needed(floor), on_average);
        let mut question = SpecQuestion {
            floors: vec![0.5, floor],
            ..choice(2)
        };
        let kind = rng.usize(..3);
        match kind {
            0 => (question.act, question.escalate) = (vec![0], vec![1]),
            1 => question.own_floors = vec![1],
            _ => {}
        }
        let needed = if kind == 0 { assured } else { on_average };
        let real = rng.usize(needed - 1..=needed);
        let backend = |rng: &mut Rng, class| scores(rng, 2, class, 2.0);
        let mut rows = rows(rng, &[2, real + 2], backend);
        // The last two rows are padding that must not count.
        for padding in 2 + real..rows.len() {
            match rng.u8(..4) {
                0 => rows[padding].picked = true,
                1 if real > 0 => rows[padding].fingerprint = rows[2].fingerprint,
                2 if real > 0 => {
                    rows[2].subject = Some("p1".into());
                    rows[padding].subject = Some("p1".into());
                }
                _ => rows[padding].synthetic = true,
            }
        }
        let fitted = fitted(&question, &rows);
        assert_eq!(fitted.report.labels[1].more, needed - real, "seed {seed}");

        let looks_like = rng.usize(..2);
        let evidence = backend(rng, looks_like);
        let assessment = assess(&fitted, &question, &evidence);
        let top = top_class(&assessment.probabilities);
        let blocked = real < needed && kind < 2;
        assert_eq!(assessment.set.is_none(), blocked, "seed {seed}");
        let (outcome, reasons) = decide(&fitted, &question, &evidence, None);
        let held = blocked || (real < needed && top == 1);
        assert_eq!(
            reasons.contains(&Reason::InsufficientLabels),
            held,
            "seed {seed}"
        );
        if held {
            let escalates = question.escalate.contains(&top);
            let expected = if escalates {
                Outcome::Escalate
            } else {
                Outcome::Review
            };
            assert_eq!(outcome, expected, "seed {seed}");
        }
        seen[kind][needed - real] += 1;
    }
    assert!(seen.iter().flatten().all(|&count| count > 300), "{seen:?}");
}

#[test]
fn no_head_scores_a_text_or_a_subject_that_it_was_trained_on() {
    let mut by_time = 0;
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let mut rows = rows(rng, &[12, 12], |_, _| Evidence::Scores(vec![0.5, 0.5]));
        for row in &mut rows {
            row.fingerprint = [rng.u8(..60); 32];
            row.subject = rng.bool().then(|| rng.u8(..8).to_string());
            row.synthetic = rng.u8(..6) == 0;
            row.date = (rng.u8(..5) > 1).then(|| jiff::civil::date(2026, 1, rng.i8(1..29)));
        }
        let examples = distinct(&rows, &FitOptions::default()).examples;
        let folds = Folds::by_time(&examples).unwrap_or_else(|| Folds::dealt(&examples));
        by_time += u64::from(folds.by_time);
        let stride = rng.usize(1..=2);
        for own in &examples {
            let fold = folds.of(own);
            assert!(fold < FOLDS, "seed {seed}");
            if !folds.scored().contains(&fold) {
                continue;
            }
            let set = folds.training_for(fold, stride);
            for other in examples
                .iter()
                .filter(|other| set.contains(folds.of(other)))
            {
                assert_ne!(own.row.fingerprint, other.row.fingerprint, "seed {seed}");
                match &own.row.subject {
                    Some(_) => assert_ne!(own.row.subject, other.row.subject, "seed {seed}"),
                    None => assert!(!folds.by_time || other.row.date <= own.row.date),
                }
            }
        }
    }
    assert!(
        (CASES / 10..CASES * 19 / 20).contains(&by_time),
        "{by_time}"
    );
}

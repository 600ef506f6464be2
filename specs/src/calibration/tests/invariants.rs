//! The invariants, on 10,000 seeded cases each.

use super::super::bands::Bands;
use super::super::examples::distinct;
use super::super::scorer::Shape;
use super::super::split::Split;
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
        let (outcome, reasons) = judge(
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
            judge(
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
    let mut cases = 0;
    for seed in 0..CASES / 50 {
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
        let strict = fitted(&question, &rows);
        let eager = SpecQuestion {
            max_act_error: 0.9,
            act: subset(rng, 3),
            ..question.clone()
        };
        let loose = fitted(&eager, &rows);
        // At most floor((n + 1)α) - 1 of a class's calibration rows may be left out of their sets.
        for (class, count) in strict.report.labels.iter().enumerate() {
            let missed = rows.iter().filter(|row| row.class == class).filter(|row| {
                !covers(
                    &loose.stages[0]
                        .assess(&eager, row.evidence[0].as_ref().unwrap(), None)
                        .unwrap(),
                    class,
                )
            });
            let allowed = (count.calibrating + 1) * (100 - percents[class]) / 100 - 1;
            assert!(
                missed.count() <= allowed + count.have - count.calibrating,
                "seed {seed}"
            );
        }
        for _ in 0..50 {
            let evidence = scores(rng, 3, 0, skill);
            let set = |fitted: &Fitted, question| {
                fitted.stages[0]
                    .assess(question, &evidence, None)
                    .unwrap()
                    .set
            };
            assert_eq!(set(&strict, &question), set(&loose, &eager), "seed {seed}");
            cases += 1;
        }
    }
    assert_eq!(cases, CASES);
}

#[test]
fn invariant_4_a_floor_needs_its_real_examples_and_a_lack_never_escalates() {
    let mut seen = [0; 2];
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let (floor, needed) = [
            (0.5, 1),
            (0.6, 2),
            (0.7, 3),
            (0.75, 3),
            (0.8, 4),
            (0.9, 9),
            (0.95, 19),
        ][rng.usize(..7)];
        assert_eq!(labels_needed(floor), needed);
        let question = SpecQuestion {
            floors: vec![0.5, floor],
            act: vec![0],
            escalate: vec![1],
            ..choice(2)
        };
        let real = rng.usize(needed - 1..=needed);
        let backend = |rng: &mut Rng, class| scores(rng, 2, class, 2.0);
        let mut rows = rows(rng, &[2, real + 2], backend);
        // The last two rows are padding that must not count: synthetic, a copy, or more from a subject.
        for padding in 2 + real..rows.len() {
            match rng.u8(..3) {
                1 if real > 0 => rows[padding].fingerprint = rows[2].fingerprint,
                2 if real > 0 => {
                    (rows[2].subject, rows[padding].subject) =
                        (Some("p1".into()), Some("p1".into()))
                }
                _ => rows[padding].synthetic = true,
            }
        }
        let fitted = fitted(&question, &rows);
        let evidence = backend(rng, 0);
        let assessment = fitted.stages[0].assess(&question, &evidence, None).unwrap();
        assert_eq!(
            (assessment.set.is_some(), fitted.report.labels[1].more),
            (real == needed, needed - real),
            "seed {seed}"
        );
        if real < needed {
            let (outcome, reasons) = decide(&fitted, &question, &evidence, None);
            assert_eq!(
                outcome,
                [Outcome::Review, Outcome::Escalate][top_class(&assessment.probabilities)],
                "seed {seed}"
            );
            assert!(reasons.contains(&Reason::InsufficientLabels), "seed {seed}");
        }
        seen[needed - real] += 1;
    }
    assert!(seen.iter().all(|&count| count > 4000), "{seen:?}");
}

#[test]
fn training_and_calibration_share_no_text_and_no_subject() {
    let mut both = 0;
    let bands = Bands::new(&choice(2));
    for seed in 0..CASES {
        let rng = &mut Rng::with_seed(seed);
        let mut rows = rows(rng, &[12, 12], |_, _| Evidence::Scores(vec![0.5, 0.5]));
        for row in &mut rows {
            row.fingerprint = [rng.u8(..60); 32];
            row.subject = rng.bool().then(|| rng.u8(..8).to_string());
            row.synthetic = rng.u8(..6) == 0;
        }
        let (examples, _) = distinct(&rows, &FitOptions::default());
        let split = Split::new(
            &examples,
            &bands,
            &[0.25, 0.25],
            1,
            Shape::Embeddings {
                width: 2,
                windowed: false,
            },
        );
        let related = |a: usize, b: usize| {
            let a = examples[a].row;
            let b = examples[b].row;
            a.fingerprint == b.fingerprint || (a.subject.is_some() && a.subject == b.subject)
        };
        for cell in &split.cells {
            for &own in &cell.calibrating {
                assert!(!examples[own].row.synthetic, "seed {seed}");
                assert!(
                    !split.training.iter().any(|&other| related(own, other)),
                    "seed {seed}"
                );
                assert_eq!(
                    cell.calibrating
                        .iter()
                        .filter(|&&other| related(own, other))
                        .count(),
                    1,
                    "seed {seed}"
                );
            }
        }
        both += usize::from(split.cells.iter().all(|cell| !cell.calibrating.is_empty()));
    }
    assert!(both > 3000, "{both}");
}

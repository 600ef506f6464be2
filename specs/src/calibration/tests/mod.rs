//! Simulated backends and questions for the calibration tests.

mod artifact;
mod clauses;
mod coverage;
mod dates;
mod drift;
mod encoders;
mod format_1;
mod invariants;
mod labels;
mod report;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::outcome::{Standing, outcome_of};
use crate::{Answer, Outcome, Question, Reason, SpecQuestion};

const ACT: (Outcome, Vec<Reason>) = (Outcome::Act, Vec::new());

/// A choice that acts on every option.
fn choice(classes: usize) -> SpecQuestion {
    let options: serde_json::Map<_, _> = (0..classes)
        .map(|class| (format!("c{class}"), Value::Null))
        .collect();
    let question = Question::from_value(json!({"type": "choice", "criteria": options})).unwrap();
    SpecQuestion {
        act: (0..classes).collect(),
        ..SpecQuestion::advice(question)
    }
}

fn score(levels: usize) -> SpecQuestion {
    SpecQuestion::advice(
        Question::from_value(json!({"type": "score", "criteria": vec!["level"; levels]})).unwrap(),
    )
}

fn normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Noise, with `skill` added in the place of the true class.
fn signal(rng: &mut Rng, width: usize, class: usize, skill: f64) -> Vec<f64> {
    (0..width)
        .map(|place| normal(rng) + if place == class { skill } else { 0.0 })
        .collect()
}

fn scores(rng: &mut Rng, classes: usize, class: usize, skill: f64) -> Evidence {
    Evidence::Scores(temperature::softmax(
        &signal(rng, classes, class, skill),
        1.0,
        &vec![0.0; classes],
    ))
}

fn unit_vector(rng: &mut Rng, class: usize, skill: f64) -> Vec<f32> {
    unit(signal(rng, 12, class, skill))
}

fn unit(values: Vec<f64>) -> Vec<f32> {
    let length = values.iter().map(|value| value * value).sum::<f64>().sqrt();
    values.iter().map(|value| (value / length) as f32).collect()
}

fn embedding(rng: &mut Rng, class: usize, skill: f64) -> Evidence {
    Evidence::Embedding(unit_vector(rng, class, skill))
}

/// `sizes[class]` distinct real rows of each class, for a route of one stage.
fn rows(
    rng: &mut Rng,
    sizes: &[usize],
    evidence: impl Fn(&mut Rng, usize) -> Evidence,
) -> Vec<Row> {
    let classes = sizes
        .iter()
        .enumerate()
        .flat_map(|(class, &size)| std::iter::repeat_n(class, size));
    let row = |class| {
        let mut fingerprint = [0; 32];
        rng.fill(&mut fingerprint);
        Row {
            evidence: vec![Some(evidence(rng, class))],
            class,
            fingerprint,
            ..Row::default()
        }
    };
    classes.map(row).collect()
}

/// Rows that a head tells apart with ease.
fn easy(rng: &mut Rng, sizes: &[usize]) -> Vec<Row> {
    rows(rng, sizes, |rng, class| embedding(rng, class, 9.0))
}

fn fitted_with(question: &SpecQuestion, rows: &[Row], options: &FitOptions) -> Fitted {
    let fitted = fit(question, rows, options, &mut |_, _| {}).unwrap();
    fitted.check(question).unwrap();
    fitted
}

fn fitted(question: &SpecQuestion, rows: &[Row]) -> Fitted {
    fitted_with(question, rows, &FitOptions::default())
}

fn decide(
    fitted: &Fitted,
    question: &SpecQuestion,
    evidence: &Evidence,
    group: Option<&str>,
) -> (Outcome, Vec<Reason>) {
    outcome_of(
        question,
        &fitted.stages[0].assess(question, evidence, group).unwrap(),
        &Standing::CLEAR,
    )
}

/// The embedding at the very centre of a class.
fn typical(class: usize) -> Evidence {
    Evidence::Embedding((0..12).map(|place| f32::from(place == class)).collect())
}

/// Sampled decisions as the audit trail would give them back.
fn observe(fitted: &Fitted, question: &SpecQuestion, rows: &[Row]) -> Vec<Observed> {
    let observed = rows.iter().map(|row| {
        let assessment = assess(fitted, question, row.evidence[0].as_ref().unwrap());
        let recorded = assessment.probabilities.into_iter().map(Answer::round);
        Observed {
            probabilities: recorded.collect(),
            class: row.class,
            ..Observed::default()
        }
    });
    observed.collect()
}

fn assess(fitted: &Fitted, question: &SpecQuestion, evidence: &Evidence) -> Assessment {
    fitted.stages[0].assess(question, evidence, None).unwrap()
}

fn review(reason: Reason) -> (Outcome, Vec<Reason>) {
    (Outcome::Review, vec![reason])
}

fn share(trials: usize, mut happens: impl FnMut() -> bool) -> f64 {
    (0..trials).filter(|_| happens()).count() as f64 / trials as f64
}

fn covers(assessment: &Assessment, class: usize) -> bool {
    assessment.set.as_ref().unwrap().contains(&class)
}

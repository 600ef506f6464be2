//! The clause check as a part of a calibration. Its own rules are tested beside it.

use super::super::accounting::Clause;
use super::*;

fn clause(embedding: &[f32]) -> Clause {
    Clause {
        embedding: embedding.into(),
        words: 6,
        ..Clause::default()
    }
}

fn clause_like(evidence: &Evidence) -> Clause {
    clause(&evidence.windows()[0])
}

fn courtesy() -> Clause {
    Clause {
        courtesy: true,
        words: 2,
        ..Clause::default()
    }
}

/// Rows of one clause each.
fn spoken(sizes: &[usize]) -> Vec<Row> {
    let mut rows = easy(&mut Rng::with_seed(1), sizes);
    for row in &mut rows {
        row.clauses = vec![clause_like(row.evidence[0].as_ref().unwrap())];
    }
    rows
}

fn accounted(
    fitted: &Fitted,
    question: &SpecQuestion,
    evidence: &Evidence,
    clauses: &[Clause],
) -> (Outcome, Vec<Reason>) {
    let mut assessment = assess(fitted, question, evidence);
    fitted.account(question, &mut assessment, clauses);
    outcome_of(question, &assessment, &Standing::CLEAR)
}

#[test]
fn a_second_clause_holds_or_escalates_and_a_courtesy_does_not() {
    let question = SpecQuestion {
        act: vec![0, 1],
        escalate: vec![2],
        ..choice(3)
    };
    let fitted = fitted(&question, &spoken(&[100; 3]));
    let fitted: Fitted = serde_json::from_str(&json!(fitted).to_string()).unwrap();
    let with = |other| {
        accounted(
            &fitted,
            &question,
            &typical(0),
            &[clause_like(&typical(0)), other],
        )
    };
    assert_eq!(with(courtesy()), ACT);
    assert_eq!(
        with(clause_like(&typical(7))),
        review(Reason::UnaccountedText)
    );
    assert_eq!(
        with(clause_like(&typical(1))),
        review(Reason::UnaccountedText)
    );
    assert_eq!(
        with(clause_like(&typical(2))),
        (Outcome::Escalate, vec![Reason::EscalateOption])
    );
}

#[test]
fn the_report_counts_what_the_check_holds() {
    let question = choice(2);
    let mut rows = spoken(&[100; 2]);
    let acts = |rows: &[Row]| fitted(&question, rows).report.figures.automation.count;
    let before = acts(&rows);
    // Each of these also asks for what the other class is about.
    for row in rows.iter_mut().step_by(50) {
        row.clauses.push(clause_like(&typical(1 - row.class)));
    }
    assert!(acts(&rows) < before);
}

#[test]
fn a_row_that_was_not_split_sets_thresholds_and_is_in_no_figure() {
    let mut rows = spoken(&[100; 2]);
    for row in rows.iter_mut().step_by(2) {
        row.clauses.clear();
    }
    let report = fitted(&choice(2), &rows).report;
    assert_eq!((report.labels[0].have, report.figures.rows), (100, 100));
    assert!(report.figures.automation.share > Some(0.85), "{report}");
}

#[test]
fn a_calibration_with_no_check_of_its_own_still_accounts_for_clauses() {
    let (question, old) = format_1::stored();
    let billing = Evidence::Embedding(format_1::centre(&old, 0));
    let strange = unit(signal(&mut Rng::with_seed(2), 384, 0, 0.0));
    let with = |other| accounted(&old, &question, &billing, &[clause_like(&billing), other]);
    assert_eq!(with(courtesy()), ACT);
    assert_eq!(with(clause_like(&billing)), ACT);
    assert_eq!(with(clause(&strange)), review(Reason::UnaccountedText));

    let question = choice(2);
    let unchecked = fitted(&question, &easy(&mut Rng::with_seed(3), &[60; 2]));
    let clauses = [clause_like(&typical(0)), clause_like(&typical(7))];
    assert_eq!(
        accounted(&unchecked, &question, &typical(0), &clauses[..1]),
        ACT
    );
    assert_eq!(
        accounted(&unchecked, &question, &typical(0), &clauses),
        review(Reason::UnaccountedText)
    );
}

//! Rows with dates.

use jiff::ToSpan;
use jiff::civil::{Date, date};

use super::*;

const START: Date = date(2026, 1, 1);

/// One row a day, of alternate classes. `looks_like` gets the day and the class.
fn history(days: usize, looks_like: impl Fn(usize, usize) -> usize) -> Vec<Row> {
    let mut rng = Rng::with_seed(1);
    let mut rows = easy(&mut rng, &[days]);
    for (day, row) in rows.iter_mut().enumerate() {
        row.class = day % 2;
        row.date = Some(START + (day as i64).days());
        row.evidence = vec![Some(embedding(&mut rng, looks_like(day, row.class), 9.0))];
    }
    rows
}

#[test]
fn a_head_that_cannot_predict_the_next_period_does_not_act() {
    let question = choice(2);
    // The wording of both classes changes with every period.
    let mut rows = history(300, |day, class| (day / 50) * 2 + class);
    let dated = fitted(&question, &rows).report;
    assert!(dated.dating.as_ref().unwrap().split_by_time);
    assert_eq!(dated.figures.rows, 210);
    assert!(dated.figures.accuracy.share < Some(0.85), "{dated}");
    assert!(dated.figures.automation.share < Some(0.7), "{dated}");

    // The control: with the dates left out, the future leaks into every head.
    rows.iter_mut().for_each(|row| row.date = None);
    let undated = fitted(&question, &rows).report;
    assert!(
        undated.dating.is_none() && undated.figures.automation.share > Some(0.9),
        "{undated}"
    );
}

#[test]
fn steady_traffic_acts_and_a_new_class_does_not_spoil_it() {
    let question = choice(3);
    let mut rows = history(300, |_, class| class);
    let mut late = easy(&mut Rng::with_seed(2), &[0, 0, 25]);
    late.iter_mut()
        .for_each(|row| row.date = Some(START + 400.days()));
    rows.extend(late);
    let fitted = fitted(&question, &rows);
    assert!(fitted.report.labels[2].set_aside, "{}", fitted.report);
    assert_eq!(decide(&fitted, &question, &typical(0), None), ACT);
}

#[test]
fn one_date_for_every_row_is_no_order() {
    let mut rows = history(100, |_, class| class);
    rows.iter_mut().for_each(|row| row.date = Some(START));
    let report = fitted(&choice(2), &rows).report;
    assert!(!report.dating.unwrap().split_by_time && report.figures.rows == 100);
}

#[test]
fn a_fit_on_stale_labels_says_so_first() {
    let rows = history(200, |_, class| class);
    let warns = |now| {
        let options = FitOptions {
            now,
            ..FitOptions::default()
        };
        fitted_with(&choice(2), &rows, &options).report.next_steps()[0].contains("stale")
    };
    assert!(warns(Some(START + 285.days())));
    assert!(!warns(Some(START + 210.days())) && !warns(None));
}

//! What the report tells a person to do.

use super::*;

fn numbered(mut rows: Vec<Row>) -> Vec<Row> {
    for (row, line) in rows.iter_mut().zip(2..) {
        row.line = line;
    }
    rows
}

#[test]
fn a_mislabel_and_a_conflicting_duplicate_are_named_by_line() {
    let question = choice(2);
    let mut rows = easy(&mut Rng::with_seed(1), &[100, 100]);
    let clean = fitted(&question, &numbered(rows.clone()))
        .report
        .findings
        .unwrap();
    assert!(clean.suspects.is_empty() && clean.conflicts.is_empty());

    rows[10].class = 1;
    rows.push(Row {
        class: 0,
        ..rows[150].clone()
    });
    let report = fitted(&question, &numbered(rows)).report;
    let findings = report.findings.as_ref().unwrap();
    let suspects: Vec<_> = findings
        .suspects
        .iter()
        .map(|row| (row.line, row.answer))
        .collect();
    assert_eq!(
        (suspects, &findings.conflicts[..]),
        (vec![(12, 0)], &[[152, 202]][..])
    );
    assert_eq!((findings.confused(1, 0), findings.confused(0, 1)), (1, 0));
    assert!(
        report.to_string().contains("  12  c1        c0"),
        "{report}"
    );
}

#[test]
fn twin_classes_are_worth_merging_unless_the_spec_treats_them_differently() {
    let twins = |rng: &mut Rng, class: usize| embedding(rng, class.min(1), 9.0);
    let rows = rows(&mut Rng::with_seed(2), &[70; 3], twins);
    let advice = |question| fitted(&question, &rows).report.next_steps().concat();
    assert!(advice(choice(3)).contains("Merge `c1` and `c2`"));
    let one_escalates = SpecQuestion {
        act: vec![0, 1],
        escalate: vec![2],
        ..choice(3)
    };
    assert!(!advice(one_escalates).contains("Merge"));
}

#[test]
fn each_point_of_a_curve_is_what_a_fit_with_that_setting_gives() {
    let question = choice(3);
    let rows = rows(&mut Rng::with_seed(3), &[60; 3], |rng, class| {
        embedding(rng, class, 2.2)
    });
    let report = fitted(&question, &rows).report;
    let curves = report.curves.as_ref().unwrap();
    let automation = |question| {
        fitted(&question, &rows)
            .report
            .figures
            .automation
            .share
            .unwrap()
    };
    for point in &curves.by_limit {
        let changed = SpecQuestion {
            max_act_error: point.at,
            ..choice(3)
        };
        assert_eq!(point.automation, automation(changed), "{point:?}");
    }
    for point in &curves.by_floor {
        let changed = SpecQuestion {
            floors: vec![point.at; 3],
            ..choice(3)
        };
        assert_eq!(point.automation, automation(changed), "{point:?}");
    }
    assert!(curves.by_limit[0].automation < curves.by_limit[6].automation);
    assert!(
        report
            .next_steps()
            .concat()
            .contains("a `max_act_error` of"),
        "{report}"
    );
}

#[test]
fn the_labels_that_are_said_to_be_wanted_are_enough() {
    let mut rng = Rng::with_seed(4);
    let question = choice(4);
    let mut rows = easy(&mut rng, &[10; 4]);
    let early = fitted(&question, &rows).report;
    assert_eq!(early.labels_wanted(), Some(40));
    assert!(
        early.next_steps()[0].starts_with("Label about 40 more rows"),
        "{early}"
    );
    rows.extend(easy(&mut rng, &[10; 4]));
    let later = fitted(&question, &rows).report;
    assert_eq!(later.labels_wanted(), Some(0));
    let sizes: Vec<_> = later
        .curves
        .unwrap()
        .by_labels
        .iter()
        .map(|point| point.at)
        .collect();
    assert_eq!(sizes, [16.0, 40.0, 80.0]);

    let noise = super::rows(&mut rng, &[50; 4], |rng, class| embedding(rng, class, 0.0));
    assert_eq!(fitted(&question, &noise).report.labels_wanted(), None);
}

#[test]
fn the_page_loads_nothing_and_keeps_names_as_text() {
    let criteria = json!({"<script>alert(1)</script>": null, "\"><img src=x>": null});
    let question = SpecQuestion {
        question: Question::from_value(json!({"type": "choice", "criteria": criteria})).unwrap(),
        ..choice(2)
    };
    let report = fitted(&question, &easy(&mut Rng::with_seed(5), &[70, 10])).report;
    let page = html("<b>", &[("<i>", &report)]);
    assert!(page.contains("&lt;script&gt;alert(1)&lt;/script&gt;"));
    assert_eq!(page.matches("<svg").count(), 3);
    for forbidden in [
        "<script", "<img", "<b>", "<i>", "<link", "href=", "url(", "NaN",
    ] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}

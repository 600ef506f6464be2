//! Simulated streams of sampled labels.

use super::super::drift::Monitor;
use super::*;

/// The monitor of a fit on 19 examples of each class, the fewest that the default floor allows.
fn barely_fitted(question: &SpecQuestion, classes: usize) -> Monitor {
    let rows = easy(&mut Rng::with_seed(0), &vec![19; classes]);
    Monitor::for_fitted(question, &fitted(question, &rows))
}

/// Feeds labels of evenly drawn classes until a breach, and returns how many it took.
fn run(
    monitor: &mut Monitor,
    rng: &mut Rng,
    misses: &[f64],
    act_error: f64,
    labels: usize,
) -> Option<usize> {
    (1..=labels).find(|_| {
        let truth = rng.usize(..misses.len());
        let other = (truth + 1) % misses.len();
        let held = if rng.f64() < misses[truth] {
            other
        } else {
            truth
        };
        monitor.observe(
            &[held],
            Some(if rng.f64() < act_error { other } else { truth }),
            truth,
        );
        monitor.breach().is_some()
    })
}

#[test]
fn an_undrifted_stream_almost_never_fires_even_after_an_unlucky_fit() {
    let mut rng = Rng::with_seed(1);
    let fresh = barely_fitted(&choice(10), 10);
    let mut below_floor = 0;
    let fired = share(200, || {
        // A threshold from 19 examples misses a share that is the least of 19 uniform draws.
        let misses: Vec<_> = (0..10).map(|_| 1.0 - rng.f64().powf(1.0 / 19.0)).collect();
        below_floor += usize::from(misses.iter().any(|&miss| miss > 0.1));
        run(&mut fresh.clone(), &mut rng, &misses, 0.05, 5000).is_some()
    });
    assert!(fired <= 0.01, "{fired}");
    assert!(
        below_floor > 100,
        "the control: most of these fits have a class far below its floor"
    );
}

#[test]
fn a_late_drift_is_found_promptly() {
    let mut rng = Rng::with_seed(2);
    let question = choice(3);
    let fitted = fitted(
        &question,
        &rows(&mut rng, &[130; 3], |rng, class| scores(rng, 3, class, 3.0)),
    );
    for (fresh, misses, act_error, class, within) in [
        (
            barely_fitted(&question, 3),
            [0.05, 0.7, 0.05],
            0.02,
            Some("c1"),
            150,
        ),
        (
            Monitor::for_fitted(&question, &fitted),
            [0.05, 0.4, 0.05],
            0.02,
            Some("c1"),
            300,
        ),
        (barely_fitted(&question, 3), [0.05; 3], 0.3, None, 90),
    ] {
        let delays = (0..30).map(|_| {
            let mut monitor = fresh.clone();
            assert_eq!(run(&mut monitor, &mut rng, &[0.05; 3], 0.02, 5000), None);
            let delay = run(&mut monitor, &mut rng, &misses, act_error, 2000).unwrap();
            assert_eq!(monitor.breach().unwrap().class.as_deref(), class);
            delay
        });
        let mean = delays.sum::<usize>() / 30;
        println!("mean delay {mean}");
        assert!(mean < within, "{mean}");
    }
}

#[test]
fn the_summary_counts_by_side_of_a_cut_and_a_breach_stays() {
    let question = SpecQuestion {
        act: vec![2, 3],
        ..score(4)
    };
    let mut monitor = barely_fitted(&question, 4);
    monitor.observe(&[2, 3], Some(3), 2);
    monitor.observe(&[], None, 0);
    (0..20).for_each(|_| monitor.observe(&[2, 3], Some(3), 0));
    (0..500).for_each(|_| monitor.observe(&[0, 1], None, 1));
    let summary = monitor.summary();
    assert_eq!(
        (
            summary.classes[0].recall.count,
            summary.classes[0].recall.of
        ),
        (500, 520)
    );
    assert_eq!(
        (summary.error_among_acts.count, summary.error_among_acts.of),
        (20, 21)
    );
    assert!(
        summary
            .breach
            .unwrap()
            .to_string()
            .starts_with("error among Acts has risen above 7.5%")
    );
}

#[test]
fn a_class_that_was_promised_no_recall_raises_no_alarm() {
    let question = choice(3);
    let alarm = |size| {
        let mut rng = Rng::with_seed(3);
        let fitted = fitted(&question, &easy(&mut rng, &[60, 60, size]));
        let mut monitor = Monitor::for_fitted(&question, &fitted);
        run(&mut monitor, &mut rng, &[0.0, 0.0, 1.0], 0.0, 20_000).is_some()
    };
    assert!(!alarm(18) && alarm(19));
}

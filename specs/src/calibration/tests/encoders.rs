//! What is read of an encoder, and which encoder is chosen.

use super::*;

/// Seven layers of noise, with the class in one of them.
fn layers(rng: &mut Rng, class: usize, telling: usize) -> Evidence {
    let layer = |index| unit_vector(rng, class, if index == telling { 9.0 } else { 0.0 });
    Evidence::Layers((0..7).map(layer).collect())
}

#[test]
fn an_early_layer_is_read_and_thinning_loses_nothing() {
    let mut rng = Rng::with_seed(1);
    let question = choice(2);
    let mut rows = rows(&mut rng, &[60, 60], |rng, class| layers(rng, class, 1));
    let whole = fitted(&question, &rows);
    assert!(whole.report.figures.accuracy.share > Some(0.98));
    for row in &mut rows {
        row.evidence[0] = row.evidence[0].take().map(Evidence::thinned);
    }
    assert_eq!(fitted(&question, &rows), whole);

    let Evidence::Layers(mut kept) = layers(&mut rng, 0, 1).thinned() else {
        panic!()
    };
    assert_eq!(
        kept.iter().map(Vec::len).collect::<Vec<_>>(),
        [0, 12, 0, 0, 0, 0, 12]
    );
    let assess = |evidence| whole.stages[0].assess(&question, &evidence, None);
    assert!(assess(Evidence::Layers(kept.clone())).is_some());
    assert_eq!(assess(Evidence::Layers(vec![kept[6].clone(); 13])), None);
    assert_eq!(assess(Evidence::Embedding(kept[6].clone())), None);
    kept[1][0] = f32::NAN;
    assert_eq!(assess(Evidence::Layers(kept)), None);
}

#[test]
fn the_head_learns_what_no_line_separates() {
    // Each class lies at both ends of its own axis.
    let either_end = |rng: &mut Rng, class| {
        let skill = if rng.bool() { 9.0 } else { -9.0 };
        embedding(rng, class, skill)
    };
    let report = fitted(
        &choice(2),
        &rows(&mut Rng::with_seed(2), &[100; 2], either_end),
    )
    .report;
    assert!(report.figures.accuracy.share > Some(0.9), "{report}");
}

#[test]
fn a_clearly_better_encoder_is_chosen_and_a_tie_goes_to_the_first() {
    let question = choice(2);
    let encoder = |skill| {
        rows(&mut Rng::with_seed(3), &[100; 2], |rng, class| {
            embedding(rng, class, skill)
        })
    };
    let [weak, hardly_better, strong] = [1.0, 1.03, 3.0].map(encoder);
    let order = |candidates: &[&[Row]]| -> Vec<_> {
        let ranking = compare(&question, candidates, &FitOptions::default());
        ranking.iter().map(|ranked| ranked.candidate).collect()
    };
    assert_eq!(order(&[&weak, &hardly_better, &strong]), [2, 1, 0]);
    assert_eq!(order(&[&weak, &hardly_better]), [0, 1]);
    assert_eq!(order(&[&[], &weak, &weak[..100]]), [1]);
}

#[test]
fn the_sample_for_a_comparison_does_not_depend_on_the_order_of_rows() {
    let mut prints: Vec<_> = (0..2000).map(|row| fingerprint(&row.to_string())).collect();
    let sample = |prints: &[[u8; 32]]| -> std::collections::BTreeSet<_> {
        comparison_sample(prints)
            .iter()
            .map(|&row| prints[row])
            .collect()
    };
    let forward = sample(&prints);
    prints.reverse();
    assert!(forward.len() == 1500 && forward == sample(&prints));
    assert_eq!(comparison_sample(&prints[..3]), [0, 1, 2]);
}

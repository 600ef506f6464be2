//! A calibration that the first release stored.

use serde_json::value::RawValue;

use super::*;
use crate::Spec;

const SPEC: &str =
    include_str!("../../../../conformance/fixtures/format-1/bundle/specs/support.queue.v1.json");
const FILE: &str = include_str!(
    "../../../../conformance/fixtures/format-1/bundle/calibration/support.queue.v1.json"
);

/// The JSON at a path in the file, exactly as it was written.
fn raw(path: &[&str]) -> &'static str {
    path.iter().fold(FILE, |text, key| {
        let object: indexmap::IndexMap<&str, &RawValue> = serde_json::from_str(text).unwrap();
        object[key].get()
    })
}

pub(super) fn stored() -> (SpecQuestion, Fitted) {
    let spec = Spec::parse(SPEC).unwrap();
    assert_eq!(
        raw(&["spec_digest"]),
        json!(spec.calibration_digest()).to_string()
    );
    let fitted = serde_json::from_str(raw(&["questions", "queue", "fitted"])).unwrap();
    (spec.questions[0].clone(), fitted)
}

/// The embedding at the centre of a class.
pub(super) fn centre(fitted: &Fitted, class: usize) -> Vec<f32> {
    let scorer::Model::Linear(head) = &fitted.stages[0].scorer.as_ref().unwrap().model else {
        panic!()
    };
    head.centroids.view().row(class).to_vec()
}

#[test]
fn it_is_sound_and_serialises_to_what_it_was() {
    let (question, fitted) = stored();
    fitted.check(&question).unwrap();
    let compact = |text: &str| text.split_whitespace().collect::<String>();
    assert_eq!(
        compact(&serde_json::to_string(&fitted).unwrap()),
        compact(raw(&["questions", "queue", "fitted"]))
    );
    assert!(fitted.report.to_string().contains("Ready to act"));
    assert!(html("old", &[("queue", &fitted.report)]).contains("Ready to act"));
}

#[test]
fn it_reads_the_last_layer_as_it_read_the_embedding() {
    let (question, fitted) = stored();
    let outcomes = [0, 1, 2].map(|class| {
        let embedding = Evidence::Embedding(centre(&fitted, class));
        let mut layers = vec![centre(&fitted, (class + 1) % 3); 6];
        layers.push(centre(&fitted, class));
        let layers = Evidence::Layers(layers).thinned();
        assert_eq!(
            assess(&fitted, &question, &layers),
            assess(&fitted, &question, &embedding)
        );
        decide(&fitted, &question, &layers, None).0
    });
    assert_eq!(outcomes, [Outcome::Act, Outcome::Act, Outcome::Escalate]);
}

#[test]
fn it_renews_with_the_floors_and_sets_that_it_had() {
    let (question, old) = stored();
    let near = |rng: &mut Rng, class| {
        let noisy = centre(&old, class)
            .into_iter()
            .map(|x| f64::from(x) + 0.02 * normal(rng));
        Evidence::Embedding(unit(noisy.collect()))
    };
    // The class that escalates would need 59 in a new fit.
    let sampled = observe(
        &old,
        &question,
        &rows(&mut Rng::with_seed(1), &[50, 50, 19], near),
    );
    let new = renew(&old, &question, &sampled, &FitOptions::default()).unwrap();
    new.check(&question).unwrap();
    assert!(new.report.can_act() && new.stages[0].unsure_below.is_none());
    assert_eq!(new.classifier_digest(), old.classifier_digest());
}

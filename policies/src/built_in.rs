//! The models that every bundle has as backends, and what each is for.

/// Something that the gateway needs a model for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    /// Answers a spec that names no backend.
    DefaultPlan,
    /// Is fitted for such a spec: a fitted head beats an encoder that has seen no labels.
    DefaultFit,
    /// Reads text for the safeguards, whichever backend answers.
    Safeguards,
}

/// In the order of the default plan.
const BUILT_IN: [(&str, &[Duty]); 2] = [
    ("julia-1", &[Duty::DefaultPlan]),
    (
        "minilm",
        &[Duty::DefaultPlan, Duty::DefaultFit, Duty::Safeguards],
    ),
];

pub fn is_built_in(model: &str) -> bool {
    BUILT_IN.iter().any(|(name, _)| *name == model)
}

impl Duty {
    /// The names of the models that can do it, best first.
    pub fn models<'a>(self) -> impl DoubleEndedIterator<Item = &'a str> {
        let able = BUILT_IN
            .into_iter()
            .filter(move |(_, duties)| duties.contains(&self));
        able.map(|(name, _)| name)
    }

    /// The name of the model that does it.
    pub fn model(self) -> &'static str {
        self.models().next().unwrap_or_default()
    }
}

//! Saying why a backend answered. The words are ours and the names the bundle's.

use std::borrow::Cow;

use decigate_specs::{Question, Reason};

use crate::bundle::Artifact;
use crate::router::{Progress, Visit};

/// With no labels, an encoder tells more options than this apart poorly.
pub(crate) const MANY_OPTIONS: usize = 20;

#[derive(Default)]
pub(crate) struct RouteReason {
    pub sentence: Cow<'static, str>,
    pub warnings: Vec<String>,
}

impl RouteReason {
    pub fn of(
        name: &str,
        artifact: Option<&Artifact>,
        question: &Question,
        progress: &Progress<'_>,
        is_auto: bool,
    ) -> Self {
        let passed = progress.passed.iter();
        let before: Vec<_> = passed.take_while(|(other, _)| *other != name).collect();

        let mut warnings = Vec::new();
        if artifact.is_none() && question.class_count() > MANY_OPTIONS {
            warnings.push(format!("options_over_{MANY_OPTIONS}"));
        }
        if before.iter().any(|(_, visit)| is_a_fault(*visit)) {
            warnings.push(format!("fell_back_to:{name}"));
        }

        let sentence = if before.is_empty() {
            first_asked(is_auto, progress.has_displaced()).into()
        } else {
            let causes = before.iter().map(|(other, visit)| cause(other, *visit));
            let causes = Vec::from_iter(causes).join(", and ");
            format!("{name} answered because {causes}.").into()
        };
        Self { sentence, warnings }
    }
}

fn first_asked(is_auto: bool, has_displaced: bool) -> &'static str {
    match (is_auto, has_displaced) {
        (true, true) => "It is the cheapest backend that the fit expects to settle this question.",
        (true, false) => "It is the cheapest backend that suits this question.",
        (false, true) => "It is the first backend of the plan that is calibrated for this.",
        (false, false) => "It is the first backend of the plan.",
    }
}

/// A plan may well list a model that a site has not installed, or that takes only some requests.
fn is_a_fault(visit: Visit) -> bool {
    match visit {
        Visit::Failed(Reason::NeedsLabels | Reason::UnsupportedLanguage)
        | Visit::NotReady(Reason::ModelMissing) => false,
        Visit::Failed(_) | Visit::NotReady(_) => true,
        Visit::Settled | Visit::Unsettled | Visit::Ineligible | Visit::IneligibleForInput => false,
    }
}

fn cause(backend: &str, visit: Visit) -> String {
    match visit {
        Visit::Settled | Visit::Unsettled => format!("{backend} was unsure"),
        Visit::Ineligible => format!("policy bars {backend}"),
        Visit::IneligibleForInput => format!("policy bars {backend} for this text"),
        Visit::NotReady(Reason::ModelMissing) => format!("{backend} is not installed"),
        Visit::Failed(Reason::UnsupportedLanguage) => {
            format!("{backend} does not read this language")
        }
        Visit::Failed(reason) | Visit::NotReady(reason) => {
            format!("{backend} gave no answer ({reason})")
        }
    }
}

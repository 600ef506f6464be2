//! Questions, answers, DecisionSpecs, calibration and outcome mapping. No I/O and no clock.

mod answer;
pub mod calibration;
mod checklist;
mod counted;
pub mod escapes;
mod extract;
pub mod jev;
pub mod json;
mod jurisdiction;
pub mod library;
mod lint;
mod named;
mod nearest;
mod promotion;
mod question;
mod reason;
mod scope;
mod selection;
mod spec;

pub use answer::{Answer, top_class};
pub use calibration::outcome;
pub use counted::counted;
pub use extract::{Extract, Generated};
pub use jurisdiction::{JurisdictionRule, Jurisdictions, Ruling};
pub use lint::Problem;
pub use named::UnknownVariant;
pub use nearest::nearest;
pub use promotion::{Promotion, Stage, Targets};
pub use question::{Form, Question, QuestionError, QuestionType, WireQuestion};
pub use reason::{Outcome, Reason};
pub use scope::{DataClass, Locality};
pub use selection::Selection;
pub use spec::{Guard, GuardEffect, Input, Shadow, Spec, SpecQuestion, is_name, packs_or_crisis};

/// Most questions in one spec or request.
pub const MAX_QUESTIONS: usize = 512;

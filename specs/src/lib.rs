//! Questions, answers, DecisionSpecs, calibration and outcome mapping. No I/O and no clock.

mod answer;
pub mod calibration;
pub mod escapes;
pub mod jev;
pub mod json;
pub mod library;
mod lint;
mod named;
pub mod outcome;
mod question;
mod reason;
mod scope;
mod selection;
mod spec;

pub use answer::{Answer, top_class};
pub use lint::{Problem, nearest};
pub use question::{Form, Question, QuestionError, QuestionType, WireQuestion};
pub use reason::{Outcome, Reason};
pub use scope::{DataClass, Locality};
pub use selection::Selection;
pub use spec::{
    Guard, GuardEffect, Input, Shadow, Spec, SpecQuestion, Stage, is_name, packs_or_crisis,
};

/// Most questions in one spec or request.
pub const MAX_QUESTIONS: usize = 512;

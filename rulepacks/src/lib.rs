//! Normalising and scanning text, and the shipped rule packs.

mod anchor;
pub mod clauses;
mod context;
mod decode;
pub mod email;
mod fold;
pub mod gate;
mod hits;
pub mod language;
mod letters;
mod lexicon;
mod lists;
mod pack;
mod parse;
mod pattern;
mod phrase;
mod positions;
mod questionnaire;
mod regexes;
mod rule;
mod scan;
pub mod screen;
mod shipped;
mod source;
mod spelling;
#[cfg(test)]
mod tests;
mod text;
mod update;

pub use decode::decoded;
pub use pack::{Failure, Located, Pack};
pub use rule::{Effect, Rule, Severity};
pub use shipped::SHIPPED;
pub use source::Problem;
pub use text::Text;
pub use update::{Update, UpdateError, is_outdated, revision_record, update};

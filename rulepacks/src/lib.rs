//! Normalising and scanning text, and the shipped rule packs.

pub mod clauses;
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
mod regexes;
mod rule;
mod shipped;
mod source;
mod spelling;
#[cfg(test)]
mod tests;
mod text;

pub use pack::{Failure, Located, Pack};
pub use rule::{Effect, Rule, Severity};
pub use shipped::SHIPPED;
pub use source::Problem;
pub use text::Text;

//! Whether every clause of a text is accounted for by its answer. `docs/clauses.md` explains it.

mod centroids;
mod check;
mod clause;
mod directions;
mod fit;
mod limits;
mod negation;
mod reading;
#[cfg(test)]
mod tests;

pub use check::{ClauseCheck, StoredHead};
pub use clause::{Clause, Labelled, Verdict};
pub use fit::HeldOut;

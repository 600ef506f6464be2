//! A user's examples, read against a spec. `docs/labelling.md` describes the files.

mod columns;
mod dates;
mod error;
mod example;
mod join;
pub(crate) mod saved;
pub(crate) mod source;
#[cfg(test)]
mod tests;
mod truth;

use std::path::Path;

use decigate_specs::Spec;
use serde_json::Value;

pub use self::columns::Columns;
pub use self::dates::DateOrder;
pub use self::error::{LabelError, ReadError, UnknownLabels};
pub use self::example::{Example, Truth};
pub use self::join::{JoinError, Joined, join};
use self::saved::Progress;
pub use self::saved::ProgressError;
use self::source::Source;
pub use self::truth::{class_of, require_known, yes_or_no};
use crate::table;
pub use crate::table::{Row as TableRow, TableError};

/// Each row of a file with its state, where there is no spec.
pub fn read_states(path: &Path, columns: &Columns) -> Result<Vec<(TableRow, Value)>, ReadError> {
    let states = Source::open(path, columns).and_then(Source::states);
    states.map_err(ReadError::of(path))
}

/// A file's examples. If `decigate label` has been used on it, these are its rows that have a
/// label, whether in the file or saved beside it.
pub fn read(path: &Path, spec: &Spec, columns: &Columns) -> Result<Vec<Example>, ReadError> {
    let reading = || {
        let source = Source::open(path, columns)?;
        let examples = match Progress::read(path, spec)? {
            Some(progress) => source.inbox(spec)?.labelled(spec, &progress),
            None => source.examples(spec)?,
        };
        require_a_label(examples, spec)
    };
    reading().map_err(ReadError::of(path))
}

/// Examples from JSON objects, numbered from one.
pub fn from_values(values: Vec<Value>, spec: &Spec) -> Result<Vec<Example>, LabelError> {
    let source = Source::of_request(table::from_values(values)?);
    require_a_label(source.examples(spec)?, spec)
}

fn require_a_label(examples: Vec<Example>, spec: &Spec) -> Result<Vec<Example>, LabelError> {
    if examples.iter().any(Example::has_label) {
        return Ok(examples);
    }
    Err(LabelError::NoLabels {
        questions: spec.questions.keys().cloned().collect(),
    })
}

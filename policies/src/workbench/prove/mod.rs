//! Proofs about the policies alone, over every request, with no help from the invariants in code.

mod example;
mod facts;
mod solver;
mod status;

use std::fmt;

use decigate_specs::Problem;
use indexmap::IndexMap;
use serde::Serialize;

pub use self::example::Counterexample;
use self::solver::Prover;
pub use self::status::{Error, Status};
use crate::{FileProblem, Policy, Rulebook, cedar};

const BUILT_IN: (&str, &str) = (
    "(built in)",
    include_str!("../../../properties/built-in.cedar"),
);
const NEVER_ERRORS: &str = "no-policy-errors";

/// The built-in properties and a bundle's own. A `forbid` must always be denied, and a `permit`
/// always allowed.
pub struct Properties(IndexMap<String, Policy>);

#[derive(Debug, Serialize)]
pub struct Proof {
    pub property: String,
    pub says: String,
    pub status: Status,
    pub counterexample: Option<Counterexample>,
}

impl Properties {
    /// Reads `properties/*.cedar`, given as path and text.
    pub fn load<'a>(
        book: &Rulebook,
        files: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> (Self, Vec<FileProblem>) {
        let files = [BUILT_IN].into_iter().chain(files).collect::<Vec<_>>();
        let mut problems = Vec::new();
        let all = cedar::load(&files, &mut problems);
        for (id, property) in &all {
            let taken = (id == NEVER_ERRORS)
                .then(|| Problem::new(property.line, "this id is built in", "rename it"));
            problems.extend(
                book.unknown_names(property)
                    .chain(taken)
                    .map(|p| FileProblem::new(&property.file, p)),
            );
        }
        (Self(all), problems)
    }

    /// Tries each in turn, and tells `progress` how many are done, of how many.
    pub async fn prove(
        &self,
        book: &Rulebook,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<Vec<Proof>, Error> {
        let mut prover = Prover::start(book, self.0.values())?;
        progress(0, self.0.len() + 1);
        let mut proofs = vec![Proof::new(
            NEVER_ERRORS,
            "No policy can error",
            prover.never_errors().await?,
        )];
        for (id, property) in &self.0 {
            progress(proofs.len(), self.0.len() + 1);
            let says = property.cedar.annotation("says").unwrap_or(id);
            proofs.push(Proof::new(id, says, prover.holds(property).await?));
        }
        Ok(proofs)
    }
}

impl Proof {
    fn new(
        property: &str,
        says: &str,
        (status, counterexample): (Status, Option<Counterexample>),
    ) -> Self {
        Self {
            property: property.into(),
            says: says.into(),
            status,
            counterexample,
        }
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            property,
            says,
            status,
            counterexample,
        } = self;
        let label = if *status == Status::Proved {
            status.to_string()
        } else {
            status.as_str().to_uppercase()
        };
        write!(f, "{label:8}  {says} ({property})")?;
        match (status, counterexample) {
            (
                _,
                Some(Counterexample {
                    request, ruling, ..
                }),
            ) => {
                let verb = if ruling.allowed { "allows" } else { "denies" };
                write!(f, "\n          Request: {request}.")?;
                write!(
                    f,
                    "\n          The gateway's authorizer {verb} it: {}.",
                    ruling.because
                )
            }
            (Status::Empty, _) => write!(
                f,
                "\n          No request fits this property; check its conditions."
            ),
            (Status::Unproved, _) => write!(
                f,
                "\n          The property itself can error; take the arithmetic out."
            ),
            _ => Ok(()),
        }
    }
}

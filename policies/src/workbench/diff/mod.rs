//! What one bundle changes against another, in effect.

mod act;
mod edition;
mod paths;
mod privacy;
mod refit;
mod settings;

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::Serialize;

use self::act::Direction;
pub use self::act::{ActChange, Voided};
pub use self::edition::{Calibration, Edition, QuestionFit};
pub use self::paths::Paths;
pub use self::refit::{QuestionChange, Refit};
use super::cast::Cast;

#[derive(Debug, Default, Serialize)]
pub struct Diff {
    pub opened: Vec<Paths>,
    pub closed: Vec<Paths>,
    pub act_gained: Vec<ActChange>,
    pub act_lost: Vec<ActChange>,
    pub recalibrated: Vec<Refit>,
    pub calibrations_voided: Vec<Voided>,
    /// Safeguards dropped and other permissions given.
    pub loosened: Vec<String>,
    pub tightened: Vec<String>,
    /// Legal names and addresses, which an accounting of disclosures gives.
    pub named: Vec<String>,
    /// By path: `added`, `changed` or `removed`.
    pub files: BTreeMap<String, &'static str>,
}

impl Diff {
    pub fn new(before: &Edition<'_>, after: &Edition<'_>) -> Self {
        let then = Cast::new(before.book);
        let now = Cast::new(after.book);
        let (opened, closed) = paths::changes((before.book, &then), (after.book, &now));
        let (mut loosened, mut tightened) =
            settings::changes((before.book, &then), (after.book, &now));
        privacy::retention(before.book, after.book, &mut loosened, &mut tightened);
        let file = |path: &String| match (before.files.get(path), after.files.get(path)) {
            (None, _) => Some((path.clone(), "added")),
            (_, None) => Some((path.clone(), "removed")),
            (old, new) => (old != new).then(|| (path.clone(), "changed")),
        };
        let files: BTreeMap<_, _> = before
            .files
            .keys()
            .chain(after.files.keys())
            .filter_map(file)
            .collect();
        loosened.extend(
            files
                .iter()
                .filter_map(|(path, change)| settings::unmeasured(path, change)),
        );
        Self {
            opened,
            closed,
            act_gained: act::only_in(after, &now, before, Direction::Gained),
            act_lost: act::only_in(before, &then, after, Direction::Lost),
            recalibrated: refit::changes(before, after),
            calibrations_voided: act::voided(before, after),
            loosened,
            tightened,
            named: privacy::names(before.book, after.book),
            files,
        }
    }

    /// Whether [`Self::openings`] lists anything.
    pub fn opens_anything(&self) -> bool {
        !(self.opened.is_empty()
            && self.act_gained.is_empty()
            && self.recalibrated.is_empty()
            && self.loosened.is_empty())
    }

    /// What a signer must see: all that becomes possible. Each section is cut to `most` entries.
    pub fn openings(&self, most: usize) -> String {
        let sections = [
            section("Opens", &self.opened, most),
            section("Gains Act", &self.act_gained, most),
            section("Recalibrates", &self.recalibrated, most),
            section("Loosens", &self.loosened, most),
        ];
        Some(sections.concat())
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| "Opens nothing.\n".into())
    }
}

impl Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.files.is_empty() {
            return f.write_str("The working bundle is the same as the signed one.");
        }
        let files: Vec<_> = self
            .files
            .iter()
            .map(|(path, change)| format!("{change} {path}"))
            .collect();
        let sections = [
            self.openings(usize::MAX),
            section("Closes", &self.closed, usize::MAX),
            section("Loses Act", &self.act_lost, usize::MAX),
            section("Voids", &self.calibrations_voided, usize::MAX),
            section("Tightens", &self.tightened, usize::MAX),
            section("Names", &self.named, usize::MAX),
            section("Files", &files, usize::MAX),
        ];
        f.write_str(sections.concat().trim_end())
    }
}

fn section(title: &str, entries: &[impl Display], most: usize) -> String {
    let mut lines: String = entries
        .iter()
        .take(most)
        .map(|entry| format!("  {entry}\n"))
        .collect();
    if entries.len() > most {
        lines += &format!(
            "  and {} more, which `decigate bundle diff` lists before a signing\n",
            entries.len() - most
        );
    }
    if entries.is_empty() {
        lines
    } else {
        format!("{title}:\n{lines}")
    }
}

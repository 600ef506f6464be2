//! CSV, in which no cell can run as a formula.

use std::io::{self, Write};

use decigate_chain::record::{Event, QuestionResult};

use super::facts::Facts;

type Column = (&'static str, fn(&Facts<'_>) -> String);

/// Fields that are copied into columns of the same name.
const COPIED: &[&str] = &[
    "surface",
    "spec",
    "data_class",
    "claimed_class",
    "purpose",
    "bundle",
    "input",
    "ref",
    "subject",
];

const WORKED_OUT: &[Column] = &[
    ("id", |facts| facts.id.clone()),
    ("chain", |facts| facts.chain.into()),
    ("seq", |facts| list(facts.seq().iter().map(u64::to_string))),
    ("at", |facts| facts.time()),
    ("kind", |facts| facts.kind().into()),
    ("actor", |facts| facts.actor().unwrap_or_default().into()),
    ("outcome", |facts| {
        list(facts.outcome.iter().map(|outcome| outcome.as_str()))
    }),
    ("failure", |facts| facts.failure.unwrap_or_default().into()),
    ("answers", |facts| {
        list(results(facts).iter().filter_map(answer))
    }),
    ("reasons", |facts| {
        list(
            results(facts)
                .iter()
                .flat_map(|result| &result.reasons)
                .map(|reason| reason.as_str()),
        )
    }),
    ("backend", |facts| {
        list(facts.backends.iter().map(|(name, _)| *name))
    }),
    ("locality", |facts| {
        list(facts.backends.iter().map(|(_, locality)| locality.as_str()))
    }),
];

/// Writes CSV that is safe to open in a spreadsheet.
pub struct Table<W: Write>(csv::Writer<W>);

impl<W: Write> Table<W> {
    pub fn new(out: W) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) -> io::Result<()> {
        // Through `?` a closed pipe would lose its kind.
        self.0
            .write_record(cells.into_iter().map(inert))
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                _ => io::Error::other("a row has more or fewer cells than the first"),
            })
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub(super) fn header() -> impl Iterator<Item = String> {
    WORKED_OUT
        .iter()
        .map(|(name, _)| name)
        .chain(COPIED)
        .chain(&["hash", "fields"])
        .map(|name| name.to_string())
}

pub(super) fn cells(facts: &Facts<'_>) -> serde_json::Result<impl Iterator<Item = String>> {
    let copied = COPIED
        .iter()
        .map(|field| facts.text(field).unwrap_or_default().to_owned());
    let last = [
        facts.hash().unwrap_or_default().to_owned(),
        serde_json::to_string(&facts.fields)?,
    ];
    Ok(WORKED_OUT
        .iter()
        .map(|(_, cell)| cell(facts))
        .chain(copied)
        .chain(last))
}

/// Puts an apostrophe before whatever could start a formula. Some locales split cells at `;` or a
/// tab.
fn inert(cell: String) -> String {
    let starts_formula = |part: &str| {
        let rest = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        rest.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            .then_some(part.len() - rest.len())
    };
    let splits = |byte| matches!(byte, b';' | b'\t' | b'\r' | b'\n');
    if starts_formula(&cell).is_none() && !cell.bytes().fold(false, |any, byte| any | splits(byte))
    {
        return cell;
    }
    let mut safe = String::with_capacity(cell.len() + 1);
    for part in cell.split_inclusive(|c| u8::try_from(c).is_ok_and(splits)) {
        match starts_formula(part).and_then(|at| part.split_at_checked(at)) {
            Some((lead, formula)) => safe.extend([lead, "'", formula]),
            None => safe.push_str(part),
        }
    }
    safe
}

fn results<'a>(facts: &Facts<'a>) -> &'a [QuestionResult] {
    match facts.event() {
        Some(Event::Decision(decision)) => &decision.results,
        _ => &[],
    }
}

fn answer(result: &QuestionResult) -> Option<String> {
    Some(format!(
        "{}: {}",
        result.question.as_ref()?,
        result.answer.as_ref()?
    ))
}

fn list(items: impl Iterator<Item = impl Into<String>>) -> String {
    items.map(Into::into).collect::<Vec<String>>().join(" | ")
}

//! Views of records for other tools. They carry no proof: only a native export can be verified.

mod facts;
mod fhir;
mod ocsf;
mod table;

use std::io::{self, Write};

use serde_json::Value;

use decigate_chain::Omission;
use decigate_chain::record::Record;
use facts::Facts;
pub use table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// One row a record, safe to open in a spreadsheet.
    Csv,
    /// FHIR R4 `AuditEvent` resources, as NDJSON.
    Fhir,
    /// OCSF API Activity events, as JSON Lines.
    Ocsf,
}

/// Writes each record as it is added, and keeps none.
pub struct Writer<W: Write> {
    deployment: String,
    out: Out<W>,
}

enum Out<W: Write> {
    Rows(Box<Table<W>>),
    Lines(io::BufWriter<W>, fn(&Facts<'_>, &str) -> Value),
}

impl<W: Write> Writer<W> {
    pub fn new(format: Format, deployment: &str, out: W) -> io::Result<Self> {
        let out = match format {
            Format::Csv => {
                let mut rows = Table::new(out);
                rows.row(table::header())?;
                Out::Rows(rows.into())
            }
            Format::Fhir => Out::Lines(io::BufWriter::new(out), fhir::audit_event),
            Format::Ocsf => Out::Lines(io::BufWriter::new(out), ocsf::api_activity),
        };
        Ok(Self {
            deployment: deployment.into(),
            out,
        })
    }

    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        self.write(&Facts::of(record)?)
    }

    /// Adds a row or an event of the kind `left_out`, so that the file itself says what it lacks.
    pub fn left_out(&mut self, omission: &Omission) -> io::Result<()> {
        self.write(&Facts::of_omission(omission))
    }

    fn write(&mut self, facts: &Facts<'_>) -> io::Result<()> {
        match &mut self.out {
            Out::Rows(rows) => rows.row(table::cells(facts)?),
            Out::Lines(lines, view) => {
                let mut json = view(facts, &self.deployment);
                prune(&mut json);
                serde_json::to_writer(&mut *lines, &json)?;
                lines.write_all(b"\n")
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.out {
            Out::Rows(mut rows) => rows.flush(),
            Out::Lines(mut lines, _) => lines.flush(),
        }
    }
}

/// Drops absent members, since FHIR forbids null and every kind of empty value. Returns whether
/// anything is left.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => {
            // A null in a list holds a position, as in a shadow call's `agreement`.
            items.retain_mut(|item| item.is_null() || prune(item));
            !items.is_empty()
        }
        Value::Object(members) => {
            members.retain(|_, member| prune(member));
            !members.is_empty()
        }
        Value::Bool(_) | Value::Number(_) => true,
    }
}

#[cfg(test)]
mod tests;

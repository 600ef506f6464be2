//! Reading a TOML file so that every problem in it is reported, each with its line.

use std::ops::Range;

use decigate_specs::{Problem, json::line_at, nearest};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

const MAX_PROBLEMS: usize = 50;

/// A parsed file, and the problems found in it so far.
pub struct TomlFile<'a> {
    source: &'a str,
    /// The page of the manual that describes the file.
    guide: &'static str,
    table: Option<Spanned<DeTable<'a>>>,
    pub problems: Vec<Problem>,
}

impl<'a> TomlFile<'a> {
    /// Reads as much as is valid: each bad entry is reported and left out.
    pub fn read<T: DeserializeOwned + Default>(source: &'a str, guide: &'static str) -> (T, Self) {
        let mut file = Self {
            source,
            guide,
            table: None,
            problems: Vec::new(),
        };
        let mut table = match DeTable::parse(source) {
            Ok(table) => file.table.insert(table).clone(),
            Err(error) => {
                file.report_error(&error);
                return (T::default(), file);
            }
        };
        let mut dropped = Vec::new();
        while file.problems.len() < MAX_PROBLEMS {
            let error = match T::deserialize(Deserializer::from(table.clone())) {
                Ok(value) => return (value, file),
                Err(error) => error,
            };
            if !dropped
                .iter()
                .any(|key| error.message() == format!("missing field `{key}`"))
            {
                file.report_error(&error);
            }
            match error
                .span()
                .and_then(|span| drop_entry(table.get_mut(), &span))
            {
                Some(key) => dropped.push(key),
                None => break,
            }
        }
        (T::default(), file)
    }

    /// Reports a problem at the key that `path` leads to, or at its nearest existing parent.
    pub fn report(&mut self, path: &[&str], message: impl Into<String>, fix: impl Into<String>) {
        let mut table = self.table.as_ref().map(Spanned::get_ref);
        let mut offset = None;
        for step in path {
            let Some((key, value)) = table.and_then(|table| table.get_key_value(*step)) else {
                break;
            };
            table = value.get_ref().as_table();
            offset = Some(key.span().start);
        }
        self.problems.push(Problem::new(
            offset.map(|offset| line_at(self.source, offset)),
            message,
            fix,
        ));
    }

    /// Reports the problem if `broken`.
    pub fn forbid(&mut self, broken: bool, path: &[&str], message: &str, fix: &str) {
        if broken {
            self.report(path, message, fix);
        }
    }

    /// Checks a name or an address that people outside the deployment will read.
    pub fn require_printable(&mut self, path: &[&str], text: Option<&str>) {
        let Some(text) = text else { return };
        let is_odd = |c: char| c.is_control() && !c.is_whitespace();
        self.forbid(
            text.trim().is_empty() || text.chars().count() > 500 || text.contains(is_odd),
            path,
            "this is blank, over 500 characters long, or holds a control character",
            "write it as it should be printed for a patient, or remove it",
        );
    }

    fn report_error(&mut self, error: &toml::de::Error) {
        let line = error.span().map(|span| line_at(self.source, span.start));
        // Serde lists the names that it knows, in backticks, after the one that it does not.
        let mut names = error.message().split('`').skip(1).step_by(2);
        self.problems.push(
            match (
                error
                    .message()
                    .split(' ')
                    .take(2)
                    .collect::<Vec<_>>()
                    .as_slice(),
                names.next(),
            ) {
                (["unknown", "field"], Some(name)) => {
                    Problem::new(line, format!("unknown key `{name}`"), nearest(name, names))
                }
                (["unknown", "variant"], Some(name)) => Problem::new(
                    line,
                    format!("unknown value `{name}`"),
                    nearest(name, names),
                ),
                (["missing", "field"], Some(name)) => {
                    Problem::new(line, format!("`{name}` is missing"), "add it to this table")
                }
                (["duplicate", "key"], _) => {
                    let key = error.span().and_then(|span| self.source.get(span));
                    Problem::new(
                        line,
                        format!("duplicate key `{}`", key.unwrap_or_default()),
                        "an earlier line sets it too; keep one, or rename this one",
                    )
                }
                _ => Problem::new(
                    line,
                    error.message(),
                    format!("correct this line; {} shows each setting", self.guide),
                ),
            },
        );
    }
}

/// Removes the innermost entry that holds `span`, and returns its key.
fn drop_entry(table: &mut DeTable<'_>, span: &Range<usize>) -> Option<String> {
    let inner = table
        .iter_mut()
        .find_map(|(_, value)| match value.get_mut() {
            DeValue::Table(inner) => drop_entry(inner, span),
            _ => None,
        });
    inner.or_else(|| {
        let holds = |outer: Range<usize>| outer.start <= span.start && span.end <= outer.end;
        let key = table
            .iter()
            .find(|(key, value)| holds(key.span()) || holds(value.span()))?
            .0
            .get_ref()
            .to_string();
        table.remove(key.as_str()).map(|_| key)
    })
}

//! Reads a pack's TOML, keeping the line of everything and collecting every problem.

use std::fmt;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// Something wrong with a pack, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub line: Option<usize>,
    pub message: String,
    pub fix: String,
}

impl Problem {
    pub(crate) fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            line: None,
            message: message.into(),
            fix: fix.into(),
        }
    }

    pub(crate) fn at(self, line: usize) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        write!(f, "{}; {}", self.message, self.fix)
    }
}

/// A string in a pack.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub text: String,
    pub line: usize,
}

pub(crate) type Value<'a> = Spanned<DeValue<'a>>;

pub(crate) struct Source {
    line_ends: Vec<usize>,
    pub problems: Vec<Problem>,
}

impl Source {
    pub fn parse(toml: &str) -> Result<(Self, DeTable<'_>), Vec<Problem>> {
        let source = Self {
            line_ends: memchr::memchr_iter(b'\n', toml.as_bytes()).collect(),
            problems: Vec::new(),
        };
        match DeTable::parse(toml) {
            Ok(table) => Ok((source, table.into_inner())),
            Err(error) => Err(vec![Problem {
                line: error.span().map(|span| source.line_at(span.start)),
                message: format!("this is not valid TOML: {}", error.message().trim()),
                fix: "put text in quotes, and a regex in 'single quotes'".into(),
            }]),
        }
    }

    pub fn line<T>(&self, item: &Spanned<T>) -> usize {
        self.line_at(item.span().start)
    }

    pub fn report<T>(
        &mut self,
        item: &Spanned<T>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.problems
            .push(Problem::new(message, fix).at(self.line(item)));
    }

    /// Notes a failure, so that reading can go on.
    pub fn keep<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    pub fn table<'t, 'a>(&mut self, value: &'t Value<'a>, fix: &str) -> Option<&'t DeTable<'a>> {
        self.expect(value, value.get_ref().as_table(), "a table", fix)
    }

    pub fn array<'t, 'a>(&mut self, value: Option<&'t Value<'a>>, fix: &str) -> &'t [Value<'a>] {
        let items =
            value.and_then(|value| self.expect(value, value.get_ref().as_array(), "a list", fix));
        items.map_or(&[], |items| items)
    }

    pub fn check_keys(&mut self, table: &DeTable, known: &[&str]) {
        for key in table
            .keys()
            .filter(|key| !known.contains(&key.get_ref().as_ref()))
        {
            self.report(
                key,
                format!("unknown key `{}`", key.get_ref()),
                format!("use one of: {}", known.join(", ")),
            );
        }
    }

    pub fn string(&mut self, value: Option<&Value>) -> Option<Entry> {
        let value = value?;
        let text = self.expect(value, value.get_ref().as_str(), "text", "put it in quotes")?;
        Some(Entry {
            text: text.to_owned(),
            line: self.line(value),
        })
    }

    /// A list of strings, or one string by itself.
    pub fn strings(&mut self, value: Option<&Value>) -> Vec<Entry> {
        match value.and_then(|value| value.get_ref().as_array()) {
            Some(items) => items
                .iter()
                .filter_map(|item| self.string(Some(item)))
                .collect(),
            None => self.string(value).into_iter().collect(),
        }
    }

    pub fn number(&mut self, value: Option<&Value>) -> Option<usize> {
        let value = value?;
        let number = value
            .get_ref()
            .as_integer()
            .and_then(|n| usize::from_str_radix(n.as_str(), n.radix()).ok());
        self.expect(
            value,
            number,
            "a whole number",
            "write one that is not negative, without quotes",
        )
    }

    pub fn flag(&mut self, value: Option<&Value>) -> Option<bool> {
        let value = value?;
        self.expect(
            value,
            value.get_ref().as_bool(),
            "true or false",
            "write it without quotes",
        )
    }

    /// The option whose name was written.
    pub fn one_of<T: Copy + fmt::Display>(
        &mut self,
        value: Option<&Value>,
        options: &[T],
    ) -> Option<T> {
        let entry = self.string(value)?;
        let found = options
            .iter()
            .copied()
            .find(|option| option.to_string().eq_ignore_ascii_case(entry.text.trim()));
        let names = options
            .iter()
            .map(T::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let problem = Problem::new(
            format!("`{}` is not allowed here", entry.text),
            format!("use one of: {names}"),
        );
        self.keep(found.ok_or(problem.at(entry.line)))
    }

    fn expect<T>(&mut self, value: &Value, found: Option<T>, wanted: &str, fix: &str) -> Option<T> {
        if found.is_none() {
            self.report(
                value,
                format!("expected {wanted}, not this {}", value.get_ref().type_str()),
                fix,
            );
        }
        found
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }
}

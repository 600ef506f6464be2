//! Strict JSON reading, and the views of a JSON value that scanners and models get.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::escapes::without_lone_surrogates;

/// Deepest nesting of arrays and objects.
pub const MAX_DEPTH: usize = 64;

/// Most values in one document. Each takes far more memory than its text.
pub const MAX_VALUES: usize = 200_000;

/// Parses JSON, refusing duplicate keys: a scanner and a backend could read them differently.
/// Half a surrogate pair, as JavaScript leaves when it cuts an emoji, is read as U+FFFD.
/// The error never quotes the input.
pub fn parse(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    parse_exactly(bytes).or_else(|error| match without_lone_surrogates(bytes) {
        Some(repaired) => parse_exactly(&repaired),
        None => Err(error),
    })
}

fn parse_exactly(bytes: &[u8]) -> Result<Value, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_slice(without_bom(bytes));
    let value = strictly(&mut reader)?;
    reader.end()?;
    Ok(value)
}

pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// One value, with no duplicate key and within the limits.
pub(crate) fn strictly<'de, D: serde::Deserializer<'de>>(reader: D) -> Result<Value, D::Error> {
    let strict = Strict {
        depth: 0,
        values: &Cell::new(0),
    };
    strict.deserialize(reader)
}

/// Appends every string, key and number in `value`, in document order.
pub fn pieces<'a>(value: &'a Value, out: &mut Vec<Cow<'a, str>>) {
    match value {
        Value::Null | Value::Bool(_) => {}
        // Plain digits, so that an identifier sent as 4.1e15 is still seen as one.
        Value::Number(number) => out.push(match number.as_f64() {
            Some(float) if number.is_f64() && float.abs() < 1e40 && float.abs() >= 1.0 => {
                float.to_string().into()
            }
            _ => number.to_string().into(),
        }),
        Value::String(text) => out.push(text.into()),
        Value::Array(items) => items.iter().for_each(|item| pieces(item, out)),
        Value::Object(members) => members.iter().for_each(|(key, member)| {
            out.push(key.into());
            pieces(member, out);
        }),
    }
}

/// Whether `value` holds nothing but keys, nulls and white space.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) | Value::Number(_) => false,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(members) => members.values().all(is_blank),
    }
}

/// Roughly the memory that a copy of these values takes.
pub fn footprint<'a>(values: impl Iterator<Item = &'a Value>) -> usize {
    let own = |value: &Value| match value {
        Value::String(text) => text.len(),
        Value::Array(items) => footprint(items.iter()),
        Value::Object(members) => {
            members.keys().map(String::len).sum::<usize>() + footprint(members.values())
        }
        _ => 0,
    };
    values.map(|value| size_of::<Value>() + own(value)).sum()
}

/// Names the rendering of [`plain_text`] in a calibration's identity. Change it with the rendering.
pub const PLAIN_TEXT_VERSION: &str = "plain-text/1";

/// Content as a sentence model reads it. Keys are sorted, so a host's serialiser cannot change a
/// decision.
pub fn plain_text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        Value::Array(items) => items
            .iter()
            .map(plain_text)
            .collect::<Vec<_>>()
            .join("\n")
            .into(),
        Value::Object(members) => {
            let mut sorted: Vec<_> = members.iter().collect();
            sorted.sort_by_key(|(key, _)| *key);
            let lines = sorted
                .iter()
                .map(|(key, member)| format!("{key}: {}", plain_text(member)));
            lines.collect::<Vec<_>>().join("\n").into()
        }
    }
}

/// The line of `source` on which the value at `path` starts, or that of its nearest existing
/// parent.
pub fn line_of(source: &str, path: &[String]) -> usize {
    let mut here = source.trim_start_matches(|c: char| c == '\u{feff}' || c.is_whitespace());
    for step in path {
        let member = serde_json::from_str::<HashMap<String, &RawValue>>(here)
            .ok()
            .and_then(|mut map| map.remove(step));
        let item = || {
            serde_json::from_str::<Vec<&RawValue>>(here)
                .ok()?
                .get(step.parse::<usize>().ok()?)
                .copied()
        };
        let Some(next) = member.or_else(item) else {
            break;
        };
        here = next.get();
    }
    line_at(source, here.as_ptr().addr() - source.as_ptr().addr())
}

/// The line that holds byte `offset`.
pub fn line_at(source: &str, offset: usize) -> usize {
    1 + source
        .bytes()
        .take(offset)
        .filter(|&byte| byte == b'\n')
        .count()
}

#[derive(Clone, Copy)]
struct Strict<'a> {
    depth: usize,
    values: &'a Cell<usize>,
}

impl Strict<'_> {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!(
                "nesting is deeper than {MAX_DEPTH} levels"
            )));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: serde::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        if self.values.replace(self.values.get() + 1) == MAX_VALUES {
            return Err(D::Error::custom(format_args!(
                "there are more than {MAX_VALUES} values"
            )));
        }
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident($type:ty)),+) => {
        $(fn $method<E>(self, value: $type) -> Result<Value, E> { Ok(value.into()) })+
    };
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut members = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            if members.insert(key, input.next_value_seed(inner)?).is_some() {
                return Err(A::Error::custom("an object has the same key twice"));
            }
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn duplicate_keys_are_refused_without_quoting_them() {
        assert!(parse(br#"{"a": {"zebra": 1, "yak": 2}}"#).is_ok());
        let error = parse(br#"{"a": {"zebra": 1, "zebr\u0061": 2}}"#)
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("same key twice") && !error.contains("zebra"),
            "{error}"
        );
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
        assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert!(parse(nested(MAX_DEPTH + 1).as_bytes()).is_err());
    }

    #[test]
    fn pieces_hold_keys_strings_and_numbers() {
        let value = json!({"k": ["v", 12, {"n": 4.000000000000002e15}, null]});
        let mut out = Vec::new();
        pieces(&value, &mut out);
        assert_eq!(out, ["k", "v", "12", "n", "4000000000000002"]);
    }

    #[test]
    fn key_order_does_not_change_the_rendering() {
        assert_eq!(
            plain_text(&json!({"b": 1, "a": ["x", "y"]})),
            "a: x\ny\nb: 1"
        );
    }

    #[test]
    fn paths_lead_to_lines() {
        let source = "\u{feff}{\n \"a\": [\n  1,\n  {\"b\": 2}\n ]\n}";
        assert_eq!(line_of(source, &["a".into(), "1".into(), "b".into()]), 4);
        assert_eq!(line_of(source, &["a".into(), "missing".into()]), 2);
    }
}

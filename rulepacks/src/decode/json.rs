//! JSON inside a string: its keys and values, in document order.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::rewrite::{after, before, slice};
use super::{Layer, Role};

/// A failed parse may have read to the end of the text, so only a few are allowed.
const MAX_FAILURES: usize = 8;

/// Reads a text that is one JSON string, or that has objects and arrays anywhere in it.
pub(super) fn decode(text: &str) -> Option<Layer> {
    let trimmed = text.trim();
    // Without an escape, a string is only a quotation.
    if trimmed.starts_with('"')
        && trimmed.contains('\\')
        && let Ok(string) = serde_json::from_str(trimmed)
    {
        return Some(Layer::shown(string));
    }

    let mut layer = Layer::default();
    let mut done = 0;
    let mut failures = 0;
    for at in memchr::memchr2_iter(b'{', b'[', text.as_bytes()) {
        if at < done || !after(text, at + 1).trim_start().starts_with(['"', '{']) {
            continue;
        }
        match parse_start(after(text, at)) {
            Some((length, value)) => {
                layer.push(slice(text, done..at), Role::Shown);
                layer.parts.extend(value.parts);
                done = at + length;
            }
            None if failures == MAX_FAILURES => break,
            None => failures += 1,
        }
    }
    if done == 0 {
        return None;
    }
    layer.push(after(text, done), Role::Shown);
    Some(layer)
}

/// The length and the contents of the JSON value that `text` starts with.
fn parse_start(text: &str) -> Option<(usize, Layer)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let length = values.byte_offset();
    let mut layer = Layer::default();
    let mut parser = serde_json::Deserializer::from_str(before(text, length));
    Collect(&mut layer).deserialize(&mut parser).ok()?;
    Some((length, layer))
}

/// Visits a value, where building one would keep only the last of two members with the same key.
struct Collect<'a>(&'a mut Layer);

impl<'de> DeserializeSeed<'de> for Collect<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Collect<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<(), E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<(), E> {
        // 4.1e15 may be an identifier, while 1e300 in digits would only fill memory.
        if (1.0..1e20).contains(&number.abs()) {
            self.visit_str(&number.to_string())
        } else {
            self.visit_str(&format!("{number:?}"))
        }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.0.push(text, Role::Shown);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Collect(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.0.push(key, Role::Field);
            members.next_value_seed(Collect(self.0))?;
        }
        Ok(())
    }
}

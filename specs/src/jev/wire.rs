//! The parts of a server's reply that are read, borrowed from its bytes. A server may add others.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json;

#[derive(Deserialize)]
pub(super) struct Reply<'a> {
    #[serde(borrow)]
    pub model: Field<'a>,
    #[serde(borrow)]
    pub answers: Option<Object<'a, Option<Answer<'a>>>>,
    #[serde(default, deserialize_with = "json::strictly")]
    pub usage: Value,
    #[serde(default, deserialize_with = "json::strictly")]
    pub truncated: Value,
    #[serde(default, deserialize_with = "json::strictly")]
    pub diagnostics: Value,
}

#[derive(Deserialize)]
pub(super) struct Answer<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Field<'a>,
    #[serde(borrow)]
    pub choice: Field<'a>,
    #[serde(borrow)]
    pub score: Field<'a>,
    #[serde(borrow)]
    pub noul: Field<'a>,
    #[serde(borrow)]
    pub probabilities: Field<'a>,
    #[serde(borrow)]
    pub x_label_mass: Field<'a>,
}

/// It is read only if the question needs it, so one that does not apply may hold anything.
pub(super) type Field<'a> = Option<&'a RawValue>;

/// One that has a key twice is refused.
pub(super) struct Object<'a, V>(pub BTreeMap<Cow<'a, str>, V>);

/// A string, which is copied only if it has an escape.
#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// `None` if the field is absent, or of another type.
pub(super) fn read<'a, T: Deserialize<'a>>(field: Field<'a>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

impl<'de: 'a, 'a, V: Deserialize<'de>> Deserialize<'de> for Object<'a, V> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_map(ObjectVisitor(PhantomData))
    }
}

struct ObjectVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for ObjectVisitor<V> {
    type Value = Object<'de, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Self::Value, A::Error> {
        let mut members = BTreeMap::new();
        while let Some((Text(key), value)) = input.next_entry()? {
            if members.insert(key, value).is_some() || members.len() > json::MAX_VALUES {
                return Err(A::Error::custom("a key is repeated, or there are too many"));
            }
        }
        Ok(Object(members))
    }
}

//! Content as the models saw it in training: text as it is, anything else as Python's
//! `json.dumps(value, ensure_ascii=False)`. Compact JSON would give other tokens.

use std::borrow::Cow;
use std::io::{self, Cursor, Write};

use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value};

/// None when the text is longer than `most_bytes`; the rest of the value is then not visited.
pub(super) fn text(value: &Value, most_bytes: usize) -> Option<Cow<'_, str>> {
    if let Value::String(text) = value {
        return (text.len() <= most_bytes).then_some(text.into());
    }
    let mut out = Cursor::new(vec![0; most_bytes].into_boxed_slice());
    value
        .serialize(&mut Serializer::with_formatter(&mut out, Python))
        .ok()?;
    let written = out.get_ref().get(..usize::try_from(out.position()).ok()?)?;
    Some(str::from_utf8(written).ok()?.to_owned().into())
}

struct Python;

impl Formatter for Python {
    fn begin_array_value<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    /// Starts from serde_json's digits, which break ties as Python's do; those of `std::fmt` do
    /// not.
    fn write_f64<W: ?Sized + Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
        let sign = if value.is_sign_negative() { "-" } else { "" };
        let shortest = Value::from(value.abs()).to_string();
        if let Some((digits, exponent)) = shortest.split_once('e') {
            let exponent: i32 = exponent.parse().map_err(io::Error::other)?;
            return write!(out, "{sign}{digits}e{exponent:+03}");
        }
        // Python turns to an exponent one decade sooner.
        match shortest
            .strip_prefix("0.0000")
            .and_then(|digits| digits.split_at_checked(1))
        {
            Some((first, "")) => write!(out, "{sign}{first}e-05"),
            Some((first, rest)) => write!(out, "{sign}{first}.{rest}e-05"),
            None => write!(out, "{sign}{shortest}"),
        }
    }
}

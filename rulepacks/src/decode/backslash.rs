//! The escapes of JSON and of most programming languages, in text that is not valid JSON.

use super::Layer;
use super::bytes;
use super::rewrite::{Rewrite, after, slice, tokens_with};

pub(super) fn unescape(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    for (start, token) in tokens_with(text, b'\\') {
        let in_path = is_path(token);
        for at in memchr::memchr_iter(b'\\', token.as_bytes()) {
            if start + at < rewrite.done() {
                continue;
            }
            let rest = after(token, at);
            let escape = match code_units(rest) {
                None if !in_path => single(rest).map(|plain| (2, plain.to_owned())),
                numbered => numbered,
            };
            if let Some((length, plain)) = escape {
                rewrite.replace(start + at..start + at + length, &plain);
            }
        }
    }
    rewrite.into_layer()
}

/// Whether this is a Windows path, such as `C:\notes` or `\\server\share\today`.
fn is_path(token: &str) -> bool {
    let bytes = token.trim_start_matches(['"', '(']).as_bytes();
    if let [b'C'..=b'H' | b'c'..=b'h', b':', b'\\', _, b'a'..=b'z', ..] = bytes {
        return true;
    }
    let mut bytes = bytes.iter();
    while bytes.any(|&byte| byte == b'\\') {
        if bytes
            .next()
            .is_some_and(|next| next.is_ascii_alphabetic() && !b"nrtuUx".contains(next))
        {
            return true;
        }
    }
    false
}

fn single(escape: &str) -> Option<&'static str> {
    match escape.as_bytes().get(1)? {
        b'n' => Some("\n"),
        b'r' => Some("\r"),
        b't' => Some("\t"),
        b'"' => Some("\""),
        b'\'' => Some("'"),
        b'/' => Some("/"),
        b'\\' => Some("\\"),
        _ => None,
    }
}

/// The length and the text of the run of `\uXXXX`, `\UXXXXXXXX` or `\xXX` at the start of `text`.
fn code_units(text: &str) -> Option<(usize, String)> {
    let prefix = text.get(..2)?;
    let width = match prefix {
        "\\x" => 4,
        "\\u" => 6,
        "\\U" => 10,
        _ => return None,
    };
    let unit = |index: usize| {
        let digits = slice(text, index * width..(index + 1) * width).strip_prefix(prefix)?;
        u32::from_str_radix(digits, 16).ok()
    };
    let units: Vec<u32> = (0..).map_while(unit).collect();
    if units.is_empty() {
        return None;
    }
    let plain = match prefix {
        "\\x" => bytes::to_text(&units.iter().map(|&unit| unit as u8).collect::<Vec<_>>()),
        "\\u" => {
            String::from_utf16_lossy(&units.iter().map(|&unit| unit as u16).collect::<Vec<_>>())
        }
        _ => units
            .iter()
            .filter_map(|&unit| char::from_u32(unit))
            .collect(),
    };
    Some((units.len() * width, plain))
}

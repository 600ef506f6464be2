//! Takes the encodings off a text, one layer at a time, until what a person would read is left.
//!
//! Nothing says how a text was encoded, so each decoder goes by evidence and may be wrong. The
//! scanners therefore read every stage, and a wrong guess can add a finding but never hide one.

mod backslash;
mod base64;
mod bytes;
mod clues;
mod hl7;
pub(crate) mod html;
mod json;
mod layer;
pub(crate) mod mime;
mod percent;
#[cfg(test)]
mod properties;
mod quoted;
mod rewrite;
mod tags;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use clues::Clues;
use layer::Layer;
pub(crate) use layer::{Part, Role};

/// How many layers are taken off. A text that has more is unreadable.
const MAX_DEPTH: usize = 12;

/// All the stages of a text may together be this many times its size, plus `SPARE_BYTES`.
const MAX_GROWTH: usize = 8;
const SPARE_BYTES: usize = 4096;

/// A text with all of its encodings taken off.
#[derive(Default)]
pub(crate) struct Decoding {
    /// The partly decoded texts between the one that was sent and `parts`.
    pub stages: Vec<String>,
    pub parts: Vec<Part>,
    pub unreadable: bool,
    bytes_left: usize,
}

/// What is known of a text once it has been looked at.
pub(crate) enum Reading {
    Plain,
    /// It has no encoding that can be taken off, and holds binary data.
    Binary,
    Decoded(Decoding),
}

/// The text that a person would see, with every encoding taken off. Borrowed if it had none.
pub fn decoded(text: &str) -> Cow<'_, str> {
    match read(text) {
        Reading::Plain | Reading::Binary => Cow::Borrowed(text),
        Reading::Decoded(decoding) => Cow::Owned(decoding.join(|part| part.role == Role::Shown)),
    }
}

pub(crate) fn read(text: &str) -> Reading {
    let clues = Clues::of(text);
    let Some(layer) = peel(text, clues) else {
        if clues.has_long_run() && base64::has_blob(text) {
            return Reading::Binary;
        }
        return Reading::Plain;
    };
    let mut decoding = Decoding {
        bytes_left: text
            .len()
            .saturating_mul(MAX_GROWTH)
            .saturating_add(SPARE_BYTES),
        ..Decoding::default()
    };
    decoding.descend(layer, Role::Shown, 1);
    Reading::Decoded(decoding)
}

impl Decoding {
    /// Everything in the text that was written for people, on view or not.
    pub fn passage(&self) -> String {
        self.join(|part| match part.role {
            Role::Shown | Role::Hidden => true,
            Role::Field => has_words(&part.text),
            Role::Markup => false,
        })
    }

    fn join(&self, wanted: impl Fn(&Part) -> bool) -> String {
        let parts = self.parts.iter().filter(|part| wanted(part));
        let texts: Vec<&str> = parts.map(|part| part.text.as_str()).collect();
        texts.join("\n")
    }

    fn descend(&mut self, layer: Layer, outer_role: Role, depth: usize) {
        self.unreadable |= layer.unreadable;
        for Part { text, role } in layer.parts {
            let role = role.max(outer_role);
            let clues = Clues::of(&text);
            match peel(&text, clues) {
                Some(inner) if depth < MAX_DEPTH && text.len() <= self.bytes_left => {
                    self.bytes_left -= text.len();
                    self.stages.push(text);
                    self.descend(inner, role, depth + 1);
                }
                Some(_) => {
                    self.unreadable = true;
                    self.parts.push(Part { text, role });
                }
                None => {
                    // Signatures and tracking codes are binary too, but are not for reading.
                    if role != Role::Markup && clues.has_long_run() {
                        self.unreadable |= base64::has_blob(&text);
                    }
                    self.parts.push(Part { text, role });
                }
            }
        }
    }
}

/// Whether a value is a phrase, as opposed to a name or a code.
fn has_words(value: &str) -> bool {
    let words = value.split_whitespace();
    let mut words = words.filter(|word| word.starts_with(char::is_alphabetic));
    !value.is_ascii() || words.nth(1).is_some()
}

/// A decoder gives `None` for a text that is not in its encoding.
type Decoder = fn(&str) -> Option<Layer>;

/// Each decoder, after the bytes that a text must hold for it to be tried.
///
/// Containers come first, because they say where their parts end. Escapes come next, because they
/// can break up a tag or a run of base64, while neither of those can break up an escape.
const DECODERS: [(&[u8], Decoder); 14] = [
    (b"<", html::decode_page),
    (b":\n", mime::decode),
    (b"\"", json::decode),
    (b"|", hl7::join_continuations),
    (b"\\", hl7::unescape),
    (b"\\", backslash::unescape),
    (b"=?", mime::decode_words),
    (b"=", quoted::decode),
    (b"=", percent::split_form),
    (b"%", percent::decode),
    (b"<", html::decode),
    (b"&", html::decode_entities),
    (&[clues::LONG_RUN], base64::decode),
    (b"+", percent::decode_pluses),
];

/// Takes off the outermost encoding.
fn peel(text: &str, clues: Clues) -> Option<Layer> {
    if clues.is_empty() {
        return None;
    }
    DECODERS
        .iter()
        .filter(|(needed, _)| clues.has_all(needed))
        .find_map(|(_, decoder)| decoder(text))
}

//! HL7 v2: escapes, and text that is carried on in the next segment.
//!
//! A message stays a message, because the scanners go by its structure too. Fragments are common,
//! so no header is needed, and the delimiters are taken to be the usual ones.

use super::rewrite::{Rewrite, after, leading};
use super::{Layer, bytes};

/// Joins `ADD` segments to what they continue, and the lines of one note to each other.
pub(super) fn join_continuations(text: &str) -> Option<Layer> {
    let added = join_added(text);
    let joined = join_notes(added.as_deref().unwrap_or(text));
    joined.or(added).map(Layer::shown)
}

fn join_added(text: &str) -> Option<String> {
    let mut rewrite = Rewrite::new(text);
    for (at, name) in text.match_indices("ADD|") {
        let previous = text.get(rewrite.done()..at)?;
        let kept = previous.trim_end_matches(['\r', '\n']).len();
        if kept < previous.len() {
            rewrite.replace(rewrite.done() + kept..at + name.len(), "");
        }
    }
    rewrite.finish()
}

/// The free text of an `OBX` or `NTE` segment.
struct NoteLine<'a> {
    segment: &'a str,
    /// What was observed: OBX-3.
    subject: &'a str,
    value: &'a str,
    /// Where the value starts in the line.
    start: usize,
}

impl<'a> NoteLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        // A fragment may follow a label or a framing byte.
        let offset = line.find("OBX|").or_else(|| line.find("NTE|"))?;
        let line = after(line, offset);
        let segment = line.get(..4)?;
        let field = |number| line.split('|').nth(number);
        let (number, subject) = match segment {
            "NTE|" => (3, ""),
            "OBX|" if matches!(field(2)?, "TX" | "FT" | "ST" | "") => (5, field(3)?),
            _ => return None,
        };
        let fields_before = line.split('|').take(number);
        Some(Self {
            segment,
            subject,
            value: field(number)?,
            start: offset + fields_before.map(|field| field.len() + 1).sum::<usize>(),
        })
    }

    /// A subject in words is a question of its own, while a bare code may only number the line.
    fn continues(&self, previous: &Self) -> bool {
        self.segment == previous.segment
            && (self.subject == previous.subject || !self.subject.contains(' '))
    }
}

fn join_notes(text: &str) -> Option<String> {
    let mut rewrite = Rewrite::new(text);
    // The note line just before, and where its value ends.
    let mut previous: Option<(NoteLine, usize)> = None;
    let mut next_start = 0;
    for line in text.split(['\r', '\n']) {
        let line_start = next_start;
        next_start += line.len() + 1;
        if line.is_empty() {
            continue;
        }
        let Some(note) = NoteLine::parse(line) else {
            previous = None;
            continue;
        };
        let start = line_start + note.start;
        if let Some((previous, end)) = &previous
            && note.continues(previous)
        {
            rewrite.replace(*end..start, separator(note.value));
        }
        // In text, each repetition is a line.
        for (at, _) in note.value.match_indices('~') {
            rewrite.replace(
                start + at..start + at + 1,
                separator(after(note.value, at + 1)),
            );
        }
        let end = start + note.value.len();
        previous = Some((note, end));
    }
    rewrite.finish()
}

/// A line that starts with a capitalised word is a new statement, which a "denies" must not reach.
fn separator(next_line: &str) -> &'static str {
    match next_line.as_bytes() {
        [b'A'..=b'Z', b'a'..=b'z', ..] => "\n",
        _ => " ",
    }
}

pub(super) fn unescape(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at < next {
            continue;
        }
        let rest = after(text, at + 1);
        // A doubled backslash belongs to an outer encoding, which must come off first.
        if rest.starts_with('\\') {
            next = at + 2;
            continue;
        }
        let code = leading(rest, |byte| {
            byte.is_ascii_alphanumeric() || b".+- ".contains(&byte)
        });
        if after(rest, code.len()).starts_with('\\')
            && let Some(plain) = meaning(code)
        {
            next = at + code.len() + 2;
            rewrite.replace(at..next, &plain);
        }
    }
    rewrite.into_layer()
}

fn meaning(code: &str) -> Option<String> {
    if let Some(digits) = code.strip_prefix('X') {
        return Some(bytes::to_text(&hex::decode(digits).ok()?));
    }
    let command = code.trim_end_matches(|c: char| c.is_ascii_digit() || "+- ".contains(c));
    let plain = match (code, command) {
        ("F", _) => "|",
        ("S", _) => "^",
        ("T", _) => "&",
        ("R", _) => "~",
        ("E", _) => "\\",
        ("P", _) => "#",
        // Highlighting and word wrap.
        ("H" | "N" | ".fi" | ".nf", _) => "",
        (_, ".br" | ".sp" | ".ce") => "\n",
        (_, ".sk" | ".in" | ".ti") => " ",
        _ => return None,
    };
    Some(plain.to_owned())
}

//! Base64 anywhere in a text. It is decoded only where the result is text.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::rewrite::{Rewrite, after, before, leading, slice, trailing};
use super::{Layer, bytes};

/// The fewest characters that are tried, with padding. They hold four to six bytes.
pub(super) const SHORTEST: usize = 8;
/// Without padding, a short run is more likely a word or an id.
const SHORTEST_UNPADDED: usize = 10;

/// Fewer bytes than this can be text by chance, so they must also look like words or a number.
const CHANCE_BYTES: usize = 16;

/// Binary data of this many bytes can hold a message. Hashes, keys and tracking pixels are smaller.
const BLOB_BYTES: usize = 192;
/// The same, for a code in a web address.
const BLOB_BYTES_IN_LINK: usize = 1536;

/// How gzip, zip and PDF data start. Even a little of it can hold a message.
const PACKED: [&[u8]; 3] = [b"\x1f\x8b\x08", b"PK\x03\x04", b"%PDF-"];

/// These are in one alphabet or the other, and also join base64 to a path or a name.
const JOINERS: [char; 4] = ['/', '-', '_', '+'];
const MAX_JOINED_PREFIXES: usize = 6;

pub(super) fn is_in_alphabet(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

pub(super) fn decode(text: &str) -> Option<Layer> {
    let mut rewrite = Rewrite::new(text);
    for block in blocks(text) {
        if !decode_block(text, block.clone(), &mut rewrite) {
            decode_runs(text, block, &mut rewrite);
        }
    }
    rewrite.into_layer()
}

/// Whether a text, in which all base64 text has been decoded, still holds much encoded data.
pub(super) fn has_blob(text: &str) -> bool {
    let mut previous_end = 0;
    let mut in_link = false;
    blocks(text).any(|block| {
        let gap = slice(text, previous_end..block.start);
        let lead = trailing(gap, |byte| byte.is_ascii_graphic());
        let run = slice(text, block.clone());
        in_link &= lead.len() == gap.len();
        in_link |= lead.contains("://") || run.starts_with("//");
        previous_end = block.end;

        let limit = if in_link {
            BLOB_BYTES_IN_LINK
        } else {
            BLOB_BYTES
        };
        let large = run.len() * 3 / 4 >= limit && !is_list(run);
        large || to_bytes(before(run, 8)).is_some_and(|start| is_packed(&start))
    })
}

/// Whether these are ids or long words with spaces between them. Encoders wrap wider.
fn is_list(block: &str) -> bool {
    let is_hash = |run: &str| run.len() <= 128 && run.bytes().all(|byte| byte.is_ascii_hexdigit());
    block
        .split_ascii_whitespace()
        .all(|run| run.len() < 40 || is_hash(run))
}

pub(super) fn is_packed(bytes: &[u8]) -> bool {
    PACKED.iter().any(|start| bytes.starts_with(start))
}

/// Whether bytes that are not text are enough to hold a message.
pub(super) fn is_substantial(bytes: &[u8]) -> bool {
    bytes.len() >= BLOB_BYTES || is_packed(bytes)
}

/// Whether the `=` between two lines ends base64 text, and so is no soft line break.
pub(super) fn is_padding(line: &str, next_line: &str) -> bool {
    let run = trailing(line, is_in_alphabet);
    if run.len() % 4 != 3 || next_line.starts_with('=') {
        return false;
    }
    // The last few groups are enough to tell, and are in step however the run was wrapped.
    let end = after(run, run.len().saturating_sub(23));
    if end.len() < SHORTEST - 1 || clean_text(end).is_none() {
        return false;
    }
    // One more character completes the group, and four more the one after it.
    let next = leading(next_line, is_in_alphabet);
    let next = before(next, if next.len() >= 5 { 5 } else { 1 });
    next.is_empty() || clean_text(&format!("{end}{next}")).is_none()
}

/// Decodes either alphabet, whatever the padding and white space.
pub(super) fn to_bytes(encoded: &str) -> Option<Vec<u8>> {
    let standard = |byte| match byte {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'=' | b' ' | b'\t' | b'\r' | b'\n' => None,
        other => Some(other),
    };
    let mut symbols = Vec::with_capacity(encoded.len());
    symbols.extend(encoded.bytes().filter_map(standard));
    STANDARD_NO_PAD.decode(symbols).ok()
}

/// Each run that could be base64, with its padding and the lines that it is wrapped onto.
fn blocks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let start = end + after(text, end).bytes().position(is_in_alphabet)?;
            let mut run = run_at(text, start);
            end = start + run.len();
            if !is_candidate(run) {
                continue;
            }
            while !run.ends_with('=') && is_candidate(run) {
                let gap = leading(after(text, end), |byte| byte.is_ascii_whitespace());
                run = run_at(text, end + gap.len());
                if gap.is_empty() || run.is_empty() {
                    break;
                }
                end += gap.len() + run.len();
            }
            return Some(start..end);
        }
    })
}

fn run_at(text: &str, start: usize) -> &str {
    let symbols = leading(after(text, start), is_in_alphabet).len();
    let end = start + symbols;
    let padding = match (symbols % 4, after(text, end).as_bytes()) {
        (2, [b'=', b'=', ..]) => 2,
        // In `name=value`, it is not padding.
        (3, [b'=', next, ..]) if is_in_alphabet(*next) => 0,
        (3, [b'=', ..]) => 1,
        _ => 0,
    };
    slice(text, start..end + padding)
}

fn is_candidate(run: &str) -> bool {
    let shortest = if run.ends_with('=') {
        SHORTEST
    } else {
        SHORTEST_UNPADDED
    };
    let inside = || run.bytes().skip(1);
    run.len() >= shortest
        && inside().any(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        && inside().any(|byte| byte.is_ascii_alphabetic())
}

/// Decodes a block as one text. Its last run may be the next word of the sentence instead.
fn decode_block(text: &str, block: Range<usize>, rewrite: &mut Rewrite) -> bool {
    let whole = slice(text, block.clone());
    let all_but_last = whole
        .trim_end_matches(|c: char| !c.is_whitespace())
        .trim_end();
    let readers: [fn(&str) -> Option<String>; 2] = [clean_text, rough_text];
    for reader in readers {
        for encoded in [whole, all_but_last] {
            if let Some(plain) = reader(encoded) {
                let start = block.start - data_uri_length(slice(text, rewrite.done()..block.start));
                rewrite.replace(start..block.start + encoded.len(), &plain);
                return true;
            }
        }
    }
    false
}

/// The length of the `data:text/plain;base64,` that `text` ends with, or zero.
fn data_uri_length(text: &str) -> usize {
    if !text.ends_with(";base64,") {
        return 0;
    }
    let token = trailing(text, |byte| byte.is_ascii_graphic());
    token.rfind("data:").map_or(0, |start| token.len() - start)
}

/// Decodes what it can of a block that is not one text: its runs, or what follows a joiner.
fn decode_runs(text: &str, block: Range<usize>, rewrite: &mut Rewrite) {
    let mut attempt = |start: usize, encoded: &str| {
        if start >= rewrite.done()
            && is_candidate(encoded)
            && let Some(plain) = clean_text(encoded)
        {
            rewrite.replace(start..start + encoded.len(), &plain);
        }
    };
    let mut start = block.start;
    for run in slice(text, block).split(|c: char| c.is_ascii_whitespace()) {
        attempt(start, run);
        for (at, _) in run.match_indices(JOINERS).take(MAX_JOINED_PREFIXES) {
            attempt(start + at + 1, after(run, at + 1));
        }
        for segment in run.split(JOINERS) {
            attempt(start, segment);
            start += segment.len() + 1;
        }
    }
}

/// Rules out nearly all binary data, ids and words from their first six bytes, with no allocation.
fn starts_like_text(encoded: &str) -> bool {
    let mut start = [0; 6];
    match STANDARD_NO_PAD.decode_slice(before(encoded, 8), &mut start) {
        Ok(_) => match str::from_utf8(&start) {
            Ok(_) => true,
            Err(error) => {
                error.error_len().is_none() || matches!(start, [0xfe | 0xff, 0xfe | 0xff, ..])
            }
        },
        // It is short, or in the other alphabet.
        Err(_) => true,
    }
}

fn clean_text(encoded: &str) -> Option<String> {
    let is_hex_id = encoded
        .bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    if is_hex_id || !starts_like_text(encoded) {
        return None;
    }
    let bytes = to_bytes(encoded)?;
    let text = bytes::as_clean_text(&bytes)?;
    let likely = bytes.len() >= CHANCE_BYTES || is_like_words(&text);
    (likely && !is_packed(&bytes)).then_some(text)
}

/// Also reads base64 that was cut short, or that holds Latin-1.
fn rough_text(encoded: &str) -> Option<String> {
    if encoded.len() < CHANCE_BYTES * 4 / 3 {
        return None;
    }
    let bytes = (0..4).find_map(|cut| to_bytes(before(encoded, encoded.len() - cut)))?;
    if is_packed(&bytes) {
        return None;
    }
    bytes::as_rough_text(&bytes)
}

fn is_like_words(text: &str) -> bool {
    let is_usual = |c: char| c.is_alphanumeric() || " .,'’-@!?+%".contains(c);
    let unusual = text.chars().filter(|&c| !is_usual(c)).count();
    let pairs = text.chars().zip(text.chars().skip(1));
    let inner_capitals = pairs
        .filter(|(a, b)| a.is_lowercase() && b.is_uppercase())
        .count();
    // Chance seldom gives a character of three bytes, but often one of two among ASCII letters.
    let mixed_scripts = text.contains(|c: char| c.is_ascii_alphabetic())
        && text.contains(|c| ('\u{180}'..'\u{800}').contains(&c));
    !mixed_scripts && (unusual + inner_capitals) * 6 <= text.len()
}

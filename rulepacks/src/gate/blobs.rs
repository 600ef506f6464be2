//! Encoded content. Base64 depends on case, so this reads the original text.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

/// The shortest run that can count as encoded: eight bytes, in base64.
pub(super) const SHORTEST: usize = 11;

/// Whether `piece` holds base64, hex or something that looks as random.
pub(super) fn has_blob(piece: &str) -> bool {
    piece
        .as_bytes()
        .split(|byte| !byte.is_ascii_alphanumeric() && !b"+/-_".contains(byte))
        .filter(|run| run.len() >= SHORTEST)
        .any(|run| decodes_to_text(run) || run.split(|byte| b"-_".contains(byte)).any(looks_random))
}

fn decodes_to_text(run: &[u8]) -> bool {
    let is_text = |bytes: Vec<u8>| {
        bytes
            .iter()
            .all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
    };
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
        .iter()
        .any(|engine| engine.decode(run).is_ok_and(is_text))
}

fn looks_random(run: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = run
        .iter()
        .zip(run.iter().skip(1))
        .filter(|(a, b)| class(a) != class(b))
        .count();
    let longest_solid = run
        .split(|&byte| byte == b'/')
        .map(<[u8]>::len)
        .max()
        .unwrap_or(0);
    // camelCase changes class about twice in six letters, and base64 about twice in three.
    let mixed = run.len() >= 20 && changes * 2 >= run.len();
    let hex = run.len() >= 24 && run.iter().all(u8::is_ascii_hexdigit);
    mixed
        || hex
        || longest_solid >= 48
        || (longest_solid >= 24 && run.iter().any(u8::is_ascii_digit) && changes >= 6)
}

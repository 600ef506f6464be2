//! Invariant 1: the text in bytes that are not acceptable JSON, for the tripwires to read.

use decigate_specs::escapes::unescape;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use serde_json::Value;

/// Each way in which the bytes might have been meant, as they came and with their escapes undone.
pub fn readings(bytes: &[u8]) -> Vec<String> {
    let mut encodings: Vec<&Encoding> = vec![UTF_8];
    if str::from_utf8(bytes).is_err() {
        encodings.push(WINDOWS_1252);
    }
    if bytes.contains(&0) {
        encodings.extend([UTF_16LE, UTF_16BE]);
    }
    let mut readings = Vec::new();
    for encoding in encodings {
        let (text, _) = encoding.decode_with_bom_removal(bytes);
        readings.push(unescape(&text));
        readings.push(text.into_owned());
    }
    readings
}

/// The last text or number that follows this key, wherever the damage lies.
pub fn id(bytes: &[u8], key: &str) -> Option<Value> {
    let text = String::from_utf8_lossy(bytes);
    let (_, rest) = text.rsplit_once(&format!("\"{key}\""))?;
    let rest = rest.trim_start().strip_prefix(':')?.trim_start();
    if rest.starts_with(['[', '{']) {
        return None;
    }
    serde_json::Deserializer::from_str(rest)
        .into_iter()
        .next()?
        .ok()
}

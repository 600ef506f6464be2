//! JSON's string escapes, in text that a JSON parser refuses.

const HIGH_SURROGATES: std::ops::Range<u16> = 0xd800..0xdc00;
const LOW_SURROGATES: std::ops::Range<u16> = 0xdc00..0xe000;
/// The length of `\u2019`.
const UNICODE_ESCAPE: usize = 6;

/// The document with `\ufffd` for each half of a surrogate pair that stands alone, if any does.
pub(crate) fn without_lone_surrogates(json: &[u8]) -> Option<Vec<u8>> {
    let mut repaired: Option<Vec<u8>> = None;
    let mut at = 0;
    while let Some(&byte) = json.get(at) {
        if byte != b'\\' {
            at += 1;
            continue;
        }
        let Some(unit) = code_unit(json, at) else {
            at += 2;
            continue;
        };
        let end = at + UNICODE_ESCAPE;
        let is_high = HIGH_SURROGATES.contains(&unit);
        if is_high && code_unit(json, end).is_some_and(|next| LOW_SURROGATES.contains(&next)) {
            at = end + UNICODE_ESCAPE;
            continue;
        }
        if is_high || LOW_SURROGATES.contains(&unit) {
            let copy = repaired.get_or_insert_with(|| json.to_vec());
            copy.get_mut(at..end)?.copy_from_slice(br"\ufffd");
        }
        at = end;
    }
    repaired
}

/// Undoes every escape, inside a string or not, so that a lost quote hides nothing after it.
/// Each bare quote becomes a line break, which keeps one string's words apart from the next one's.
pub fn unescape(text: &str) -> String {
    let mut units = Vec::with_capacity(text.len());
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        let plain = match character {
            '"' => '\n',
            '\\' => {
                if let Some(unit) = code_unit(text.as_bytes(), at) {
                    units.push(unit);
                    characters.nth(UNICODE_ESCAPE - 2);
                    continue;
                }
                match characters.next() {
                    Some((_, 'n' | 'r' | 't' | 'b' | 'f')) | None => ' ',
                    Some((_, other)) => other,
                }
            }
            other => other,
        };
        units.extend_from_slice(plain.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// The value of a `\uXXXX` that starts at `at`.
fn code_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + UNICODE_ESCAPE)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json;

    #[test]
    fn half_a_surrogate_pair_is_read_as_the_replacement_character() {
        for (sent, read) in [
            (r#""a \ud83d""#, "a \u{fffd}"),
            (
                r#""\ude00\ud83d\ude00\uD83D\u2019""#,
                "\u{fffd}\u{1f600}\u{fffd}\u{2019}",
            ),
            (r#""\\ud83d \ud83d""#, "\\ud83d \u{fffd}"),
        ] {
            assert!(serde_json::from_str::<String>(sent).is_err());
            assert_eq!(json::parse(sent.as_bytes()).unwrap(), read);
        }
    }

    #[test]
    fn escapes_are_undone_wherever_the_quotes_are() {
        let broken = r#"{"a: "don\u2019t\nlive \"so\" \ud83d\ude00 \q \u12"#;
        assert_eq!(
            unescape(broken),
            "{\na: \ndon\u{2019}t live \"so\" \u{1f600} q u12"
        );
    }
}

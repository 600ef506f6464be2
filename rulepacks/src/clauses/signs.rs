//! Signs that say something to a person, and nothing to an encoder.

use super::phrases::is_harmless;

/// Ticks, boxes, stars, bullets and the marks of a signature block.
const MARKS: &str = "✓✔☐☑★☆☎✆✉➔➜➢➤❖❯✦♀♂📞📧📱";
/// Eight letters, in hexadecimal.
const SHORTEST_HEX: usize = 16;

/// Whether a text has a picture that does more than smile or thank, Braille, invisible tag
/// characters, or words spelt in hexadecimal.
pub fn has_unread_signs(text: &str) -> bool {
    text.chars().any(is_unread)
        || text
            .split(|c: char| !c.is_ascii_hexdigit())
            .any(spells_words)
}

fn is_unread(c: char) -> bool {
    match c {
        '\u{2600}'..='\u{27bf}' | '\u{1f000}'..='\u{1faff}' => {
            !is_harmless(c) && !MARKS.contains(c)
        }
        '\u{2801}'..='\u{28ff}' | '\u{e0000}'..='\u{e007f}' => true,
        _ => false,
    }
}

/// Hashes and ids are hexadecimal too, but their bytes are not letters and spaces.
fn spells_words(digits: &str) -> bool {
    let byte_at = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let is_text = |byte: u8| byte.is_ascii_alphabetic() || b" .,'!?".contains(&byte);
    let mut starts = (0..digits.len()).step_by(2);
    digits.len() >= SHORTEST_HEX
        && digits.contains("20")
        && starts.all(|at| byte_at(at).is_some_and(is_text))
}

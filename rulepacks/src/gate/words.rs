//! From text to what the network reads: windows, then words with their hidden states.

use std::ops::Range;

/// The width of MiniLM's hidden states.
const WIDTH: usize = 384;
/// Features of a word's spelling, which follow its hidden state.
const SPELLING: usize = 16;
/// How many numbers describe one word.
pub(super) const FEATURES: usize = WIDTH + SPELLING;
/// Features are kept as bytes, in steps of this size, which keeps a fit's memory small.
pub(super) const STEP: f32 = 1.0 / 32.0;

/// A word piece takes at least one byte, so a window always fits the encoder's 254.
const WINDOW_BYTES: usize = 250;
/// A window cut in mid-sentence shares about this much with the next, so that a name keeps its
/// context.
const OVERLAP_BYTES: usize = 32;

/// Runs the int8 MiniLM on one unpadded text.
pub trait Encode {
    /// The text's word pieces, without CLS and SEP. `None` on failure, or if there are more than
    /// 254.
    fn encode(&mut self, text: &str) -> Option<Vec<Token>>;
}

/// One word piece.
#[derive(Clone, Debug)]
pub struct Token {
    pub id: u32,
    /// Its span in the text, in bytes.
    pub start: usize,
    pub end: usize,
    /// Its last hidden state, 384 wide.
    pub vector: Vec<f32>,
}

/// A run of letters and digits, or one punctuation mark.
pub(super) struct Word {
    pub span: Range<usize>,
    /// Only words of letters are judged. Numbers are the rules' business, and serve here as
    /// context.
    pub judged: bool,
    pub features: [i8; FEATURES],
}

/// Spans that together cover a normalised text, cut at the end of a sentence or piece where there
/// is one.
pub(super) fn windows(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
        let head = rest.get(..rest.floor_char_boundary(WINDOW_BYTES))?;
        let late = |at: &usize| *at >= WINDOW_BYTES / 2;
        let sentence_end = [". ", "? ", "! ", "\n"]
            .iter()
            .filter_map(|end| head.rfind(end))
            .max()
            .filter(late);
        let (length, advance) = if head.len() == rest.len() {
            (head.len(), head.len())
        } else {
            // A full stop may follow a title and a piece may be a key, so even these cuts share a
            // few words.
            let (cut, shared) = match sentence_end {
                Some(at) => (at + 1, OVERLAP_BYTES / 4),
                None => (
                    head.rfind(' ').filter(late).unwrap_or(head.len()),
                    OVERLAP_BYTES,
                ),
            };
            let back = head.floor_char_boundary(cut - shared);
            (
                cut,
                head.get(..back)?
                    .rfind([' ', '\n'])
                    .filter(|at| at + OVERLAP_BYTES >= back)
                    .map_or(back, |at| at + 1),
            )
        };
        let window = start..start + length;
        start += advance;
        Some(window)
    })
}

/// Encodes one window. `None` if the encoder failed, or gave anything but a sound reading of the
/// whole window.
pub(super) fn read(window: &str, encoder: &mut dyn Encode) -> Option<Vec<Word>> {
    if !window.bytes().any(|byte| byte.is_ascii_lowercase()) {
        return Some(Vec::new());
    }
    // The tokenizer drops line ends, which mark where one piece stops and the next starts.
    let tokens = encoder.encode(&window.replace('\n', ";"))?;
    let sound = |token: &Token| {
        token.vector.len() == WIDTH && token.vector.iter().all(|value| value.is_finite())
    };
    let last_letter = window.rfind(|c: char| c.is_ascii_lowercase())?;
    if !tokens.iter().all(sound) || tokens.last()?.end <= last_letter {
        return None;
    }
    let solid = |token: &Token| {
        window
            .as_bytes()
            .get(token.start)
            .is_some_and(u8::is_ascii_alphanumeric)
    };
    tokens
        .chunk_by(|a, b| a.end == b.start && solid(a) && solid(b))
        .map(|pieces| word(window, pieces))
        .collect()
}

fn word(window: &str, pieces: &[Token]) -> Option<Word> {
    let span = pieces.first()?.start..pieces.last()?.end;
    let bytes = window.as_bytes().get(span.clone())?;
    let judged = bytes.iter().all(u8::is_ascii_lowercase);
    let mut values = [0.0; FEATURES];
    for piece in pieces {
        values
            .iter_mut()
            .zip(&piece.vector)
            .for_each(|(sum, value)| *sum += value / pieces.len() as f32);
    }
    // The vocabulary is in order of frequency, so a whole word's id says how common it is.
    let whole = |ids: Range<u32>| judged && matches!(pieces, [piece] if ids.contains(&piece.id));
    let spelling: [bool; SPELLING] = [
        true,
        judged,
        whole(1996..2500),
        whole(2500..5000),
        whole(5000..12_000),
        whole(12_000..u32::MAX),
        judged && pieces.len() == 2,
        judged && pieces.len() == 3,
        judged && pieces.len() > 3,
        judged && bytes.len() == 1,
        judged && bytes.len() > 9,
        bytes.iter().any(u8::is_ascii_digit),
        bytes == b".",
        bytes == b",",
        bytes == b"\n" || bytes == b";",
        bytes == b":",
    ];
    values
        .iter_mut()
        .skip(WIDTH)
        .zip(spelling)
        .for_each(|(value, set)| *value = f32::from(set) * 2.0);
    Some(Word {
        span,
        judged,
        features: values.map(|value| (value / STEP).round() as i8),
    })
}

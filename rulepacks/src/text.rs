//! Everything a caller sent, and its decoded and normalised copies.

use std::borrow::Cow;
use std::sync::OnceLock;

use crate::decode::{self, Reading};
use crate::fold::fold;
use crate::letters::Letters;

/// How many pieces on each side of a decoded piece are read again with it. A value then still
/// follows its key, and an answer its question.
const NEIGHBOURS: usize = 4;

/// Each string, key and number of a request, in document order. The copies that scanners read are
/// made once, on first use. It has no `Debug`, so that a caller's text cannot slip into a log.
pub struct Text<'a> {
    pieces: Vec<Cow<'a, str>>,
    decoded: OnceLock<Decoded>,
    normalised: OnceLock<String>,
    letters: OnceLock<Letters>,
}

/// It is empty for a text that has no encoding.
#[derive(Default)]
struct Decoded {
    /// What the scanners read after the pieces that were sent.
    readings: Vec<String>,
    /// The index and the passage of each piece that had an encoding, in order.
    passages: Vec<(usize, String)>,
    unreadable: bool,
}

impl<'a> Text<'a> {
    pub fn new(pieces: Vec<Cow<'a, str>>) -> Self {
        Self {
            pieces,
            decoded: OnceLock::new(),
            normalised: OnceLock::new(),
            letters: OnceLock::new(),
        }
    }

    /// A text of one piece.
    pub fn of(text: &'a str) -> Self {
        Self::new(vec![Cow::Borrowed(text)])
    }

    /// A text that is read only as it was sent, as a control for tests.
    #[cfg(test)]
    pub(crate) fn undecoded(text: &'a str) -> Self {
        Self {
            decoded: Decoded::default().into(),
            ..Self::of(text)
        }
    }

    /// The pieces as they were sent.
    pub fn pieces(&self) -> &[Cow<'a, str>] {
        &self.pieces
    }

    /// All that a scanner must read: the pieces as sent, then as decoded, then as partly decoded.
    pub fn readings(&self) -> impl Iterator<Item = &str> + Clone {
        let sent = self.pieces.iter().map(|piece| &**piece);
        sent.chain(self.decoded().readings.iter().map(String::as_str))
    }

    /// For each piece, all of its text that was written for people, fully decoded. That includes
    /// comments, `alt` texts and alternative MIME parts, but not markup or transport headers.
    pub fn passages(&self) -> impl Iterator<Item = &str> {
        let mut decoded = self.decoded().passages.iter().peekable();
        self.pieces.iter().enumerate().map(move |(index, piece)| {
            match decoded.next_if(|(decoded_index, _)| *decoded_index == index) {
                Some((_, passage)) => passage.as_str(),
                None => piece,
            }
        })
    }

    /// False if some of the text is nested too deeply, binary, or in an unknown character set.
    pub fn is_readable(&self) -> bool {
        !self.decoded().unreadable
    }

    /// The readings joined by `\n`. Each is in lower case and compatibility form, without accents
    /// or invisible characters, with look-alikes folded to ASCII and each run of white space as
    /// one space.
    pub fn normalised(&self) -> &str {
        self.normalised.get_or_init(|| {
            let mut out = String::with_capacity(self.readings().map(|piece| piece.len() + 1).sum());
            for piece in self.readings() {
                if is_plain(piece) {
                    out.push_str(piece);
                } else {
                    normalise(piece, |c, _| out.push(c));
                }
                out.push('\n');
            }
            out.pop();
            out.make_ascii_lowercase();
            out
        })
    }

    pub(crate) fn letters(&self) -> &Letters {
        self.letters.get_or_init(|| {
            if self.decoded().readings.is_empty() {
                return Letters::read(&self.pieces);
            }
            Letters::read(&self.readings().collect::<Vec<_>>())
        })
    }

    fn decoded(&self) -> &Decoded {
        self.decoded.get_or_init(|| Decoded::of(&self.pieces))
    }
}

impl Decoded {
    fn of(pieces: &[Cow<str>]) -> Self {
        let mut decoded = Self::default();
        let mut stages = Vec::new();
        // The pieces before this index have been read again, or are too far away to be.
        let mut repeated = 0;
        for (index, piece) in pieces.iter().enumerate() {
            let reading = decode::read(piece);
            decoded.unreadable |= matches!(reading, Reading::Binary);
            if let Reading::Decoded(decoding) = reading {
                let first = repeated.max(index.saturating_sub(NEIGHBOURS));
                let before = pieces.get(first..index).unwrap_or_default();
                decoded
                    .readings
                    .extend(before.iter().map(|piece| piece.to_string()));
                decoded.passages.push((index, decoding.passage()));
                decoded.unreadable |= decoding.unreadable;
                decoded
                    .readings
                    .extend(decoding.parts.into_iter().map(|part| part.text));
                stages.extend(decoding.stages);
                repeated = index + 1;
            } else if decoded
                .passages
                .last()
                .is_some_and(|(last, _)| index - last <= NEIGHBOURS)
            {
                decoded.readings.push(piece.to_string());
                repeated = index + 1;
            }
        }
        decoded.readings.extend(stages);
        decoded
    }
}

/// Emits each normalised character of a piece, with the bytes that it came from.
pub(crate) fn normalise(piece: &str, mut emit: impl FnMut(char, std::ops::Range<usize>)) {
    let mut after_space = false;
    for (at, c) in piece.char_indices() {
        let mut push = |plain| {
            if !(after_space && plain == ' ') {
                emit(plain, at..at + c.len_utf8());
            }
            after_space = plain == ' ';
        };
        if c.is_ascii_graphic() {
            push(c.to_ascii_lowercase())
        } else {
            fold(c, push)
        }
    }
}

/// Whether only the case needs to change. Neither fold exits early, so both vectorise.
fn is_plain(piece: &str) -> bool {
    let bytes = piece.as_bytes();
    let next = bytes.get(1..).unwrap_or_default();
    bytes
        .iter()
        .fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
        && bytes
            .iter()
            .zip(next)
            .fold(true, |plain, (&a, &b)| plain & ((a != b' ') | (b != b' ')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folds_to_what_a_reader_sees() {
        for (sent, read) in [
            ("Plain, TEXT 42!", "plain, text 42!"),
            ("4000\u{2011}0000\u{2212}0002", "4000-0000-0002"),
            ("4000-\r\n \t0000", "4000- 0000"),
            (
                "can\u{200b}ary\u{ad}＠example.org\u{0}",
                "canary@example.org",
            ),
            ("DAÑO dan\u{303}o İ Straße", "dano dano i strasse"),
            (
                "ѕuісіdе ΜΥSΕLF 𝐝𝐢𝐞 ᴅɪᴇ 🅳🅸🅴 ﬁ",
                "suicide myself die die die fi",
            ),
            ("٤٠ ४२ ４２ ④", "40 42 42 4"),
            ("“can’t” can´t", "\"can't\" can't"),
            ("a \u{200b} \u{a0}b", "a b"),
            ("日本語", "日本語"),
        ] {
            assert_eq!(Text::of(sent).normalised(), read);
        }
    }

    #[test]
    fn only_pieces_are_parted_by_line_breaks() {
        let text = Text::new(vec!["A\nb".into(), "".into(), "C".into()]);
        assert_eq!(text.normalised(), "a b\n\nc");
        assert_eq!(Text::new(Vec::new()).normalised(), "");
    }

    #[test]
    fn the_fast_path_agrees_with_the_slow_one() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let sent: String = (0..rng.usize(..8))
                .map(|_| {
                    if rng.bool() {
                        ' '
                    } else {
                        rng.char('\0'..='\x7f')
                    }
                })
                .collect();
            let mut slow = String::new();
            normalise(&sent, |c, _| slow.push(c));
            assert_eq!(Text::undecoded(&sent).normalised(), slow, "{sent:?}");
        }
    }
}

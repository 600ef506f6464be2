//! The text as the scanner reads it: letters and digits with nothing between them, and marks where
//! words part.
//!
//! With the separators gone, `self-harm`, `selfharm`, `selfHarm` and `s e l f h a r m` are the same
//! letters.

use std::ops::Range;

use crate::fold::{fold, is_invisible};
use crate::positions::Positions;

/// A match may start or end before this letter.
pub(crate) const EDGE: u8 = 1;
/// This letter may be passed over: it is a symbol, or stretches the one before.
pub(crate) const OPTIONAL: u8 = 2;
/// A word starts here.
const WORD: u8 = 4;
/// A clause starts here.
const PAUSE: u8 = 8;
/// A sentence, line or piece starts here.
const STOP: u8 = 16;
/// A sentence, paragraph or piece starts here, and not just a wrapped line.
const FULL_STOP: u8 = 32;
/// A full stop, question mark or exclamation mark has come since the last letter.
const AFTER_DOT: u8 = 64;
/// So has a line feed.
const AFTER_LINE: u8 = 128;
const ALL_BREAKS: u8 = EDGE | WORD | PAUSE | STOP;

/// One byte of UTF-8.
#[derive(Clone, Copy)]
pub(crate) struct Letter {
    pub byte: u8,
    pub marks: u8,
}

/// Every position is an index into `letters`.
pub(crate) struct Letters {
    /// Ends with a zero byte that is an edge.
    pub letters: Vec<Letter>,
    pub edges: Positions,
    pub words: Positions,
    pub pauses: Positions,
    pub stops: Positions,
    pub full_stops: Positions,
}

/// [`Letters`] while they are being read.
struct Draft {
    letters: Vec<Letter>,
    edges: Vec<u32>,
    words: Vec<u32>,
    pauses: Vec<u32>,
    stops: Vec<u32>,
    full_stops: Vec<u32>,
}

impl Letters {
    pub fn read(pieces: &[impl AsRef<str>]) -> Self {
        Reader::read(pieces, |_| ())
    }

    /// Also gives the bytes of `text` that each letter came from.
    pub fn trace(text: &str) -> (Self, Vec<Range<usize>>) {
        let mut origins = Vec::new();
        (
            Reader::read(&[text], |origin| origins.push(origin)),
            origins,
        )
    }

    pub fn is_edge(&self, at: usize) -> bool {
        self.letters
            .get(at)
            .is_none_or(|letter| letter.marks & EDGE != 0)
    }

    /// The first edge at or after `at`.
    pub fn edge_from(&self, at: usize) -> usize {
        self.edges.next(at, 0)
    }

    /// Where the next word starts, once `count` words from `at` have been passed.
    pub fn past_words(&self, at: usize, count: usize) -> usize {
        self.words.next(at, count)
    }

    pub fn is_one_sentence(&self, span: Range<usize>) -> bool {
        self.stops.next(span.start + 1, 0) >= span.end
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Lower,
    Upper,
    Digit,
}

struct Reader<F> {
    out: Draft,
    note_origin: F,
    /// The marks that the next letter gets.
    marks: u8,
    /// Symbols that may stand for letters. They are kept only if a letter or digit follows.
    symbols: Vec<(u8, Range<usize>)>,
    kind: Kind,
    /// The last two bytes since the last edge.
    recent: [u8; 2],
}

impl<F: FnMut(Range<usize>)> Reader<F> {
    fn read(pieces: &[impl AsRef<str>], note_origin: F) -> Letters {
        let size = pieces
            .iter()
            .map(|piece| piece.as_ref().len())
            .sum::<usize>()
            + 1;
        let room = |share: usize| Vec::with_capacity(size / share + 4);
        let letters = Vec::with_capacity(size);
        let out = Draft {
            letters,
            edges: room(4),
            words: room(4),
            pauses: room(32),
            stops: room(32),
            full_stops: room(32),
        };
        let mut reader = Self {
            out,
            note_origin,
            marks: ALL_BREAKS,
            symbols: Vec::new(),
            kind: Kind::Lower,
            recent: [0; 2],
        };
        for piece in pieces {
            for (at, c) in piece.as_ref().char_indices() {
                match u8::try_from(c) {
                    Ok(byte @ b'a'..=b'z') => reader.letter(byte, Kind::Lower, at..at + 1),
                    Ok(b' ') => reader.space(),
                    _ => reader.other(c, at..at + c.len_utf8()),
                }
            }
            reader.part(ALL_BREAKS | FULL_STOP);
        }
        reader.push(0, 0..0);
        let draft = reader.out;
        Letters {
            letters: draft.letters,
            edges: Positions::new(draft.edges),
            words: Positions::new(draft.words),
            pauses: Positions::new(draft.pauses),
            stops: Positions::new(draft.stops),
            full_stops: Positions::new(draft.full_stops),
        }
    }

    fn other(&mut self, c: char, origin: Range<usize>) {
        if matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}') {
            self.line_break(c);
        } else if is_invisible(c) && !c.is_whitespace() {
            // It may hide inside a word, or stand in for a space.
            self.marks |= EDGE;
        } else {
            let kind = if c.is_uppercase() {
                Kind::Upper
            } else {
                Kind::Lower
            };
            fold(c, |plain| self.folded(plain, kind, origin.clone()));
        }
    }

    fn folded(&mut self, c: char, kind: Kind, origin: Range<usize>) {
        match u8::try_from(c) {
            // In `kiII`, a capital I may be an l.
            Ok(b'i') if kind == Kind::Upper && self.marks == 0 => self.letter(b'I', kind, origin),
            Ok(byte @ b'a'..=b'z') => self.letter(byte, kind, origin),
            Ok(byte @ b'0'..=b'9') => self.letter(byte, Kind::Digit, origin),
            Ok(byte @ (b'@' | b'$' | b'!' | b'|' | b'*' | b'+')) => {
                self.marks |= if byte == b'!' {
                    ALL_BREAKS | AFTER_DOT
                } else {
                    EDGE
                };
                if self.symbols.len() < 2 {
                    self.symbols.push((byte, origin));
                }
            }
            Ok(b'\'') => self.part(EDGE),
            Ok(b' ') => self.space(),
            Ok(b'_' | b'-' | b'/') => self.part(EDGE | WORD),
            Ok(b'.' | b'?') => self.part(ALL_BREAKS | AFTER_DOT),
            Ok(b';') => self.part(ALL_BREAKS),
            _ if c.is_alphanumeric() => {
                // From Thai onward, most scripts put no spaces between words.
                let alone = if c >= '\u{e00}' { EDGE | WORD } else { 0 };
                self.marks |= alone;
                self.push_symbols();
                c.encode_utf8(&mut [0; 4])
                    .bytes()
                    .for_each(|byte| self.push(byte, origin.clone()));
                self.marks = alone;
            }
            _ => self.part(EDGE | WORD | PAUSE),
        }
    }

    /// A dot ends a sentence only if white space follows, so the one in `988lifeline.org` does not.
    #[inline(always)]
    fn space(&mut self) {
        if self.marks & AFTER_DOT != 0 {
            self.marks |= FULL_STOP;
        }
        self.part(EDGE | WORD);
    }

    fn line_break(&mut self, c: char) {
        if c == '\n' {
            let ends_paragraph = self.marks & AFTER_LINE != 0;
            self.marks |= if ends_paragraph {
                FULL_STOP
            } else {
                AFTER_LINE
            };
        }
        self.space();
        self.part(ALL_BREAKS);
    }

    fn part(&mut self, marks: u8) {
        if !self.symbols.is_empty() {
            self.marks |= WORD;
            self.symbols.clear();
        }
        self.marks |= marks;
    }

    #[inline(always)]
    fn letter(&mut self, byte: u8, kind: Kind, origin: Range<usize>) {
        if kind != self.kind {
            self.change_kind(kind);
        }
        if !self.symbols.is_empty() {
            self.push_symbols();
        }
        if self.recent == [byte; 2] && self.marks == 0 && kind != Kind::Digit {
            // Three or more of a letter stand for one or two.
            self.out
                .letters
                .last_mut()
                .into_iter()
                .for_each(|last| last.marks |= OPTIONAL);
        } else {
            self.push(byte, origin);
        }
    }

    /// Finds the edges in `wantsToDie`, `PHQSuicide` and `want2die`.
    fn change_kind(&mut self, kind: Kind) {
        let last_edge = self.out.edges.last().copied().unwrap_or(0);
        let since_edge = self.out.letters.len() - last_edge as usize;
        match (std::mem::replace(&mut self.kind, kind), kind) {
            (Kind::Upper, Kind::Lower) if self.marks == 0 && since_edge > 1 => {
                self.out.edges.push((self.out.letters.len() - 1) as u32);
                self.out
                    .letters
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.marks |= EDGE);
            }
            (Kind::Upper, Kind::Lower) => {}
            (Kind::Lower, Kind::Upper) if since_edge > 2 => self.marks |= EDGE | WORD,
            _ => self.marks |= EDGE,
        }
    }

    fn push_symbols(&mut self) {
        for (byte, origin) in std::mem::take(&mut self.symbols) {
            self.marks |= OPTIONAL;
            self.push(byte, origin);
        }
    }

    #[inline(always)]
    fn push(&mut self, byte: u8, origin: Range<usize>) {
        let marks = std::mem::take(&mut self.marks);
        self.recent = [self.recent[1], byte];
        if marks & EDGE != 0 {
            self.recent = [0, byte];
            self.note_edge(marks);
        }
        self.out.letters.push(Letter { byte, marks });
        (self.note_origin)(origin);
    }

    #[inline(always)]
    fn note_edge(&mut self, marks: u8) {
        let at = self.out.letters.len() as u32;
        self.out.edges.push(at);
        if marks & WORD != 0 {
            // Single letters in a row are one word, spaced out.
            if self
                .out
                .edges
                .ends_with(&[at.wrapping_sub(2), at.wrapping_sub(1), at])
            {
                self.out.words.pop_if(|word| *word + 1 == at);
            }
            self.out.words.push(at);
        }
        if marks & PAUSE != 0 {
            self.out.pauses.push(at);
        }
        if marks & STOP != 0 {
            self.out.stops.push(at);
        }
        if marks & FULL_STOP != 0 {
            self.out.full_stops.push(at);
        }
    }
}

//! The rules that run on every request: one pass for fixed shapes, and one over words and numbers.

use std::sync::LazyLock;

use super::findings::Evidence;
use super::lexicon::{Key, Lexicon, Sense};
use super::numbers::{Number, starts_with_iban};
use super::shapes::Shapes;
use super::{Findings, blobs};
use crate::Text;

static TABLES: LazyLock<Option<(Lexicon, Shapes)>> =
    LazyLock::new(|| Lexicon::shipped().zip(Shapes::shipped()));

/// How many words apart two health hints, two foreign words, or a cue and a long number may stand.
const HINT_REACH: usize = 12;
const FOREIGN_REACH: usize = 6;
const CUE_REACH: usize = 6;

/// Finds identifiers with a fixed form, secrets, health terms and unreadable content, in linear time.
pub fn rules(text: &Text) -> Findings {
    evidence(text).findings()
}

pub(super) fn evidence(text: &Text) -> Evidence {
    let Some((lexicon, shapes)) = &*TABLES else {
        return Evidence {
            always: Findings::FAILED,
            ..Evidence::default()
        };
    };
    let normalised = text.normalised();
    let mut reader = Reader {
        found: shapes.scan(normalised.as_bytes()),
        ..Reader::default()
    };
    reader.read(normalised.as_bytes(), lexicon);
    let mut found = reader.found;
    if reader.birth && found.with_health.has(Findings::DATE) {
        found.always.add(Findings::DATE);
    }
    if has_other_script(normalised)
        || (reader.long_run && text.pieces().iter().any(|piece| blobs::has_blob(piece)))
    {
        found.always.add(Findings::UNREADABLE);
    }
    found
}

/// Folding has dealt with accents, so letters still outside ASCII belong to another script. One alone is a symbol.
fn has_other_script(normalised: &str) -> bool {
    !normalised.is_ascii()
        && normalised
            .chars()
            .filter(|c| !c.is_ascii() && c.is_alphanumeric())
            .nth(1)
            .is_some()
}

/// What the pass over words remembers. Positions count words.
#[derive(Default)]
struct Reader {
    found: Evidence,
    position: usize,
    /// The word before, if a phrase may start with it.
    phrase: Option<Key>,
    hint: Option<(usize, Key)>,
    foreign: Option<(usize, Key)>,
    cue: Option<(usize, Findings)>,
    /// Only fillers have come since the cue.
    cue_adjoins: bool,
    house_number: Option<usize>,
    birth: bool,
    /// Some run of characters is long enough to be encoded content.
    long_run: bool,
}

impl Reader {
    fn read(&mut self, text: &[u8], lexicon: &Lexicon) {
        let mut at = 0;
        let mut run_start = 0;
        while let Some(rest @ [first, ..]) = text.get(at..) {
            if first.is_ascii_lowercase() {
                let length = rest
                    .iter()
                    .position(|byte| !byte.is_ascii_lowercase())
                    .unwrap_or(rest.len());
                let (word, after) = rest.split_at(length);
                let numbered = after.first().is_some_and(u8::is_ascii_digit);
                if numbered && length == 2 && starts_with_iban(rest) {
                    self.found.always.add(Findings::IBAN);
                }
                self.word(word, numbered || after.starts_with(b"-"), lexicon);
                at += length;
            } else if first.is_ascii_digit() {
                let number = Number::read(rest);
                let before = at
                    .checked_sub(1)
                    .and_then(|at| text.get(at))
                    .copied()
                    .unwrap_or(b' ');
                self.number(number, before, rest.split_at(number.text.len()).1);
                at += number.text.len();
            } else {
                at += 1;
                if first.is_ascii_whitespace() {
                    run_start = at;
                }
                // Neighbouring pieces, such as the options "en" and "de", do not make a sentence.
                if *first == b'\n' {
                    self.foreign = None;
                    self.house_number = None;
                }
                continue;
            }
            self.long_run |= at - run_start >= blobs::SHORTEST;
            self.position += 1;
        }
    }

    /// `prefix` says that the word may be the start of a code, as in `ab-12345`.
    fn word(&mut self, word: &[u8], prefix: bool, lexicon: &Lexicon) {
        let key = Key::EMPTY.then(word);
        let entry = lexicon.get(key);
        let as_phrase = self.phrase.map(|first| lexicon.get(first.then(word)).sense);
        self.phrase = entry.starts_phrase.then_some(key);
        let position = self.position;
        let pairs_with = |last: Option<(usize, Key)>, reach| {
            last.is_some_and(|(at, other)| other != key && position - at <= reach)
        };
        match as_phrase
            .filter(|&sense| sense != Sense::Plain)
            .unwrap_or(entry.sense)
        {
            Sense::Filler => {
                self.house_number = None;
                return;
            }
            Sense::Cue(kind) => return self.announce(kind),
            Sense::Birth => {
                self.birth = true;
                return self.announce(Findings::DATE);
            }
            Sense::Health => self.found.always.add(Findings::HEALTH),
            Sense::HealthHint => {
                if pairs_with(self.hint.replace((position, key)), HINT_REACH) {
                    self.found.always.add(Findings::HEALTH);
                }
            }
            Sense::Foreign => {
                if pairs_with(self.foreign.replace((position, key)), FOREIGN_REACH) {
                    self.found.always.add(Findings::UNREADABLE);
                }
            }
            Sense::Street => {
                if self
                    .house_number
                    .is_some_and(|at| (2..=4).contains(&(position - at)))
                {
                    self.found.always.add(Findings::ADDRESS);
                }
            }
            Sense::Plain => {
                if lexicon.has_medical_ending(word) {
                    self.found.always.add(Findings::HEALTH);
                }
            }
        }
        self.cue_adjoins &= prefix || word.len() == 1;
    }

    fn announce(&mut self, kind: Findings) {
        self.cue = Some((self.position, kind));
        self.cue_adjoins = true;
        // "Medical record number" and "patient id" speak of health whatever follows.
        if kind.has(Findings::HEALTH) {
            self.found.always.add(Findings::HEALTH);
        }
    }

    fn number(&mut self, number: Number, before: u8, after: &[u8]) {
        let in_code = before.is_ascii_lowercase();
        self.phrase = None;
        self.house_number = (number.digits <= 6 && !in_code).then_some(self.position);
        let adjoins = self.cue_adjoins;
        self.cue_adjoins &= matches!(after, [b'a'..=b'z' | b'-', ..]);
        if number.digits < 3 {
            return;
        }
        let cue = self
            .cue
            .filter(|(at, _)| adjoins || self.position - at <= CUE_REACH)
            .map(|(_, kind)| kind);
        if number.has_card(cue == Some(Findings::CARD)) {
            self.found.always.add(Findings::CARD);
        }
        let plain = !number.starts_with_date() && before != b'$';
        let opaque = plain && !number.is_amount() && before != b',';
        let fits_cue = match cue {
            // A number that fails the checksum is no card, whatever it is called.
            Some(Findings::CARD) => false,
            Some(Findings::PHONE) => number.digits >= 7 && (opaque || (plain && adjoins)),
            _ if adjoins => plain && (number.digits >= 5 || in_code || b"#-".contains(&before)),
            _ => opaque && number.digits >= 7,
        };
        self.found
            .always
            .add(cue.filter(|_| fits_cue).unwrap_or_default());
        let layout = number.kind(before);
        let explained = in_code || (adjoins && cue == Some(Findings::NONE));
        if layout != Findings::NUMBER || !explained {
            self.found.always.add(layout);
        }
        if opaque
            && number
                .text
                .split(|byte| b" ./".contains(byte))
                .any(|part| part.len() >= 5)
        {
            self.found.with_health.add(Findings::NUMBER);
        }
    }
}

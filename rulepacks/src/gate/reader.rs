//! The rules' one pass over words and numbers.

use super::codes::{Announcement, Code};
use super::findings::Evidence;
use super::lexicon::{Key, Lexicon, Sense};
use super::numbers::{Number, is_version, starts_with_iban};
use super::{Findings, blobs, nearby};

/// How many words apart two health hints, two foreign words, or a cue and a long number may stand.
const HINT_REACH: usize = 12;
const FOREIGN_REACH: usize = 6;
const CUE_REACH: usize = 6;

/// What the pass over words remembers. Positions count words.
#[derive(Default)]
pub(super) struct Reader {
    pub found: Evidence,
    position: usize,
    /// The word before, if a phrase may start with it.
    phrase: Option<Key>,
    hint: Option<(usize, Key)>,
    foreign: Option<(usize, Key)>,
    cue: Option<(usize, Findings)>,
    /// Only fillers have come since the cue.
    cue_adjoins: bool,
    house_number: Option<usize>,
    announcement: Announcement,
    /// The text speaks of a birth or a death.
    pub birth: bool,
    /// Some run of characters is long enough to be encoded content.
    pub long_run: bool,
}

impl Reader {
    pub fn read(text: &[u8], lexicon: &Lexicon) -> Self {
        let mut reader = Self::default();
        let mut at = 0;
        let mut run_start = 0;
        let mut code_end = 0;
        while let Some((read, rest @ [first, ..])) = text.split_at_checked(at) {
            if !first.is_ascii_lowercase() && !first.is_ascii_digit() {
                at += 1;
                if first.is_ascii_whitespace() {
                    run_start = at;
                }
                // Neighbouring pieces, such as the options "en" and "de", do not make a sentence.
                if *first == b'\n' {
                    reader.foreign = None;
                    reader.house_number = None;
                }
                continue;
            }
            let before = read.last().copied().unwrap_or(b' ');
            let (word, after) = nearby::split_run(rest, u8::is_ascii_lowercase);
            let starts_code = matches!(after, [b'0'..=b'9' | b'-' | b'/', ..]);
            let continues_code = before.is_ascii_alphanumeric() || before == b'-';
            if starts_code
                && !continues_code
                && at >= code_end
                && let Some(code) = Code::read(rest)
            {
                reader.code(code);
                code_end = at + code.bytes;
            }
            if word.is_empty() {
                let number = Number::read(rest);
                reader.number(number, before, rest.split_at(number.text.len()).1);
                at += number.text.len();
            } else {
                if starts_code && word.len() == 2 && starts_with_iban(rest) {
                    reader.found.always.add(Findings::IBAN);
                }
                let sense = reader.word(word, starts_code, lexicon);
                if at >= code_end && reader.announcement.word(sense, before == b' ') {
                    reader.found.always.add(Findings::NUMBER);
                }
                at += word.len();
            }
            reader.long_run |= at - run_start >= blobs::SHORTEST;
            reader.position += 1;
        }
        reader
    }

    fn code(&mut self, code: Code) {
        if self.announcement.code(code) {
            self.found.always.add(Findings::NUMBER);
        }
        // These kinds never hold letters, so their cues say nothing of such a code.
        let all_digits = [Findings::CARD, Findings::PHONE, Findings::DATE];
        if let Some((_, kind)) = self.cue
            && self.cue_adjoins
            && code.has_letters()
            && !all_digits.contains(&kind)
        {
            self.found.always.add(kind);
        }
    }

    /// Gives the word's sense, or that of the phrase which it ends. `prefix` says that the word may
    /// be the start of a code, as in `ab-12345`.
    fn word(&mut self, word: &[u8], prefix: bool, lexicon: &Lexicon) -> Sense {
        let key = Key::EMPTY.then(word);
        let entry = lexicon.get(key);
        let sense = match self.phrase.map(|first| lexicon.get(first.then(word)).sense) {
            None | Some(Sense::Plain) => entry.sense,
            Some(of_phrase) => of_phrase,
        };
        self.phrase = entry.starts_phrase.then_some(key);
        let position = self.position;
        let pairs_with = |last: Option<(usize, Key)>, reach| {
            last.is_some_and(|(at, other)| other != key && position - at <= reach)
        };
        match sense {
            Sense::Filler | Sense::Owner | Sense::Verb | Sense::Label => {
                self.house_number = None;
                return sense;
            }
            Sense::Cue(kind) => {
                self.announce(kind);
                return sense;
            }
            Sense::Birth => {
                self.birth = true;
                self.announce(Findings::DATE);
                return sense;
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
            Sense::Plain | Sense::Thing => {
                if lexicon.has_medical_ending(word) {
                    self.found.always.add(Findings::HEALTH);
                }
            }
        }
        self.cue_adjoins &= prefix || word.len() <= 2;
        sense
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
        let opaque = plain && !number.is_amount() && !is_version(number.text) && before != b',';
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

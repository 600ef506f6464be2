//! Identifiers that only their announcement gives away, as in "my voter ID is KLM4821736".

use super::lexicon::Sense;
use super::nearby;

/// Letters and digits, perhaps in groups joined by marks.
#[derive(Clone, Copy)]
pub(super) struct Code {
    pub bytes: usize,
    letters: usize,
    digits: usize,
}

/// No country's identifier is longer, and a UUID is.
const LONGEST_CODE: usize = 30;
const UNITS: [&[u8]; 14] = [
    b"usd", b"gbp", b"eur", b"aud", b"cad", b"inr", b"kb", b"mb", b"gb", b"ms", b"km", b"mah",
    b"rpm", b"kbps",
];

impl Code {
    /// The code that `text` starts with, if it is long enough to tell one person from another.
    pub fn read(text: &[u8]) -> Option<Self> {
        let head = text.get(..=LONGEST_CODE).unwrap_or(text);
        let in_code = |byte: &u8| byte.is_ascii_alphanumeric() || b"-/".contains(byte);
        let (code, _) = nearby::split_run(head, in_code);
        let digits = code.iter().filter(|byte| byte.is_ascii_digit()).count();
        if digits < 3 || code.len() > LONGEST_CODE || code.starts_with(b"0x") {
            return None;
        }
        let letters = code.iter().filter(|byte| byte.is_ascii_lowercase()).count();
        let is_quantity = UNITS.contains(&nearby::split_run(code, u8::is_ascii_digit).1);
        (letters + digits >= 6 && !is_quantity).then_some(Self {
            bytes: code.len(),
            letters,
            digits,
        })
    }

    pub fn has_letters(self) -> bool {
        self.letters > 0
    }

    /// Model names such as `wrt54g` and `xps9570` have fewer digits.
    fn is_distinctive(self) -> bool {
        self.has_letters() && self.digits >= 5
    }
}

/// Follows the words of a text, to tell whether a code among them is said to be somebody's.
/// Each field but the first is the position where such a word was last seen.
#[derive(Default)]
pub(super) struct Announcement {
    position: usize,
    /// "My" or "her", unless a thing such as an order has been named since.
    owner: Option<usize>,
    /// "Number" or "ID", after an owner.
    owned_label: Option<usize>,
    /// "Number" or "ID", after a word that may name a document.
    bare_label: Option<usize>,
    thing: Option<usize>,
    unknown_word: Option<usize>,
    verb: Option<usize>,
    /// A verb straight after a code, since "… is my voter ID" may follow.
    verb_after_code: Option<usize>,
    code: Option<usize>,
}

/// How many words may part an owner from its label.
const REACH: usize = 5;

impl Announcement {
    /// Notes a word, and says whether it announces a code that came before it. `spaced` is false
    /// within a key such as `trace_id`.
    pub fn word(&mut self, sense: Sense, spaced: bool) -> bool {
        self.position += 1;
        let here = Some(self.position);
        match sense {
            Sense::Owner => self.owner = here,
            Sense::Verb if self.near(self.code, 1) => self.verb_after_code = here,
            Sense::Verb => self.verb = here,
            Sense::Label if self.near(self.owner, REACH) => {
                self.owned_label = here;
                return self.near(self.verb_after_code, REACH);
            }
            Sense::Label if spaced && self.near(self.unknown_word, 1) => self.bare_label = here,
            _ if sense.names_a_thing() => {
                self.owner = None;
                self.thing = here;
            }
            Sense::Plain | Sense::Cue(_) => self.unknown_word = here,
            _ => {}
        }
        false
    }

    /// Notes a code, and says whether the words before it announce it.
    pub fn code(&mut self, code: Code) -> bool {
        self.position += 1;
        if self.near(self.thing, 3) && self.thing > self.owner {
            return false;
        }
        if code.has_letters() {
            self.code = Some(self.position);
        }
        if !code.is_distinctive() {
            return self.near(self.owned_label, 3);
        }
        self.near(self.owned_label, 2 * REACH)
            || self.near(self.bare_label, 2)
            || (self.near(self.owner, REACH) && self.near(self.verb, 1))
    }

    fn near(&self, seen: Option<usize>, reach: usize) -> bool {
        seen.is_some_and(|at| self.position - at <= reach)
    }
}

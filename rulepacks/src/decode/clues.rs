//! One quick pass over a text that rules out most decoders, and for most texts all of them.

use super::base64;

/// Stands for a run of characters that could be base64. No UTF-8 holds this byte.
pub(super) const LONG_RUN: u8 = 0xff;

/// The bytes that some decoder needs. Each has the bit of its position.
const SIGNS: &[u8] = b"\":\n|\\=?%<&+\xff";

const IN_RUN: u16 = 1 << 14;
/// A capital or a digit. Inside a run, it tells base64 from a long word.
const UNLIKE_A_WORD: u16 = 1 << 15;

static BITS: std::sync::LazyLock<[u16; 256]> =
    std::sync::LazyLock::new(|| std::array::from_fn(|byte| bits_of(byte as u8)));

fn bits_of(byte: u8) -> u16 {
    let mut bits = match SIGNS.iter().position(|&sign| sign == byte) {
        Some(position) => 1 << position,
        None => 0,
    };
    if base64::is_in_alphabet(byte) || byte == b'=' {
        bits |= IN_RUN;
    }
    if byte.is_ascii_uppercase() || byte.is_ascii_digit() {
        bits |= UNLIKE_A_WORD;
    }
    bits
}

fn lookup(table: &[u16; 256], byte: u8) -> u16 {
    table.get(usize::from(byte)).copied().unwrap_or_default()
}

/// Which of `SIGNS` a text holds.
#[derive(Clone, Copy)]
pub(super) struct Clues(u16);

impl Clues {
    pub fn of(text: &str) -> Self {
        let table = &*BITS;
        let mut seen = 0;
        let mut seen_inside_runs = 0;
        let mut run = 0_usize;
        let mut longest_run = 0;
        for &byte in text.as_bytes() {
            let bits = lookup(table, byte);
            seen |= bits;
            seen_inside_runs |= bits * u16::from(run > 0);
            // Arithmetic, because a branch at the end of every word is often mispredicted.
            run = run
                .wrapping_add(1)
                .wrapping_mul(usize::from(bits & IN_RUN != 0));
            longest_run = longest_run.max(run);
        }
        if longest_run >= base64::SHORTEST && seen_inside_runs & UNLIKE_A_WORD != 0 {
            seen |= lookup(table, LONG_RUN);
        }
        Self(seen & !(IN_RUN | UNLIKE_A_WORD))
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has_all(self, signs: &[u8]) -> bool {
        signs.iter().all(|&sign| self.0 & lookup(&BITS, sign) != 0)
    }

    pub fn has_long_run(self) -> bool {
        self.has_all(&[LONG_RUN])
    }
}

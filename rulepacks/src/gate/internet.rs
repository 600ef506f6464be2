//! E-mail, web and IPv4 addresses, told from the file names and versions that look like them.

use regex::bytes::{Match, Regex};

use super::lists::WordSet;
use super::numbers::four_bytes;
use super::shapes::matcher;
use super::{Findings, nearby};

pub(super) struct Internet {
    email: Regex,
    url: Regex,
    dotted: Regex,
    file_endings: WordSet,
    network_words: WordSet,
    version_words: WordSet,
    upgrade_words: WordSet,
}

/// How many words before four dotted numbers may say what they are.
const CUE_REACH: usize = 4;
/// Versions count up from nought, and few addresses start with three numbers this small.
const SMALL: u8 = 30;

impl Internet {
    /// `None` if a pattern or a word list is damaged.
    pub fn shipped() -> Option<Self> {
        Some(Self {
            email: matcher(r"(@|%40|&#64;|&#x40;|&commat;|\\u0040)[a-z0-9][a-z0-9.-]*\.[a-z]{2,}")?,
            url: matcher(r"(https?|ftp)://[a-z0-9\[]|\bwww\.[a-z0-9]")?,
            dotted: matcher(r"\d+(\.\d+){3,}")?,
            file_endings: WordSet::shipped("file-ending")?,
            network_words: WordSet::shipped("network")?,
            version_words: WordSet::shipped("version")?,
            upgrade_words: WordSet::shipped("upgrade")?,
        })
    }

    pub fn scan(&self, text: &[u8]) -> Findings {
        let mut found = Findings::NONE;
        if self.email.find_iter(text).any(|at| self.is_email(text, at)) {
            found.add(Findings::EMAIL);
        }
        if self.url.find_iter(text).any(|at| !is_local_url(text, at)) {
            found.add(Findings::URL);
        }
        if self.dotted.find_iter(text).any(|at| self.is_ip(text, at)) {
            found.add(Findings::IP);
        }
        found
    }

    /// `domain` starts at the at sign. `logo@2x.png` and `left-pad@1.3.0.tgz` are files.
    fn is_email(&self, text: &[u8], domain: Match) -> bool {
        let has_mailbox = nearby::before(text, domain.start())
            .last()
            .is_some_and(|byte| byte.is_ascii_alphanumeric() || b"_+-".contains(byte));
        let ending = nearby::words(domain.as_bytes()).next_back();
        let is_file = matches!(domain.as_bytes(), [b'@', b'0'..=b'9', ..])
            && ending.is_some_and(|ending| self.file_endings.has(ending));
        has_mailbox && !is_file
    }

    fn is_ip(&self, text: &[u8], dotted: Match) -> bool {
        let Some(parts) = four_bytes(dotted.as_bytes()) else {
            return false;
        };
        let before = nearby::before(text, dotted.start());
        let after = nearby::after(text, dotted.end());
        let mut neighbours = before.last().into_iter().chain(after.first());
        if neighbours.any(u8::is_ascii_lowercase) || names_no_host(parts) {
            return false;
        }
        let has_port = matches!(after, [b':', b'0'..=b'9', ..]);
        let mut cues = nearby::words(before).rev().take(CUE_REACH);
        let said_of_network = cues.any(|word| self.network_words.has(word));
        match parts {
            _ if has_port => true,
            _ if is_called_a_version(before) => false,
            _ if said_of_network => true,
            // Private networks use these, and browsers and Windows count this high.
            [10, ..] | [100..=150, 0, ..] => !self.follows_software(before),
            [first, second, third, _] if first.max(second).max(third) <= SMALL => false,
            [first, ..] => first > SMALL || !self.follows_software(before),
        }
    }

    /// "Firmware 10.0.4.12", "Edg/126.0.2.1" or "updated to 10.2.0.1".
    fn follows_software(&self, before: &[u8]) -> bool {
        let mut words = nearby::words(before).rev();
        match words.next() {
            Some(b"to" | b"from") => words.take(CUE_REACH).any(|w| self.upgrade_words.has(w)),
            Some(b"is" | b"was") => words.next().is_some_and(|w| self.version_words.has(w)),
            Some(word) => self.version_words.has(word),
            None => false,
        }
    }
}

fn is_called_a_version(before: &[u8]) -> bool {
    let before = nearby::trim_end(before, b" \n:=\"'");
    let before = before.strip_suffix(b" is").unwrap_or(before);
    before.ends_with(b"version")
}

/// "Any address", loopback, multicast, a mask, or a whole network.
fn names_no_host(address: [u8; 4]) -> bool {
    matches!(address, [0 | 127 | 224.., ..] | [_, _, 0, 0])
}

/// Whether the URL points at the reader's own machine. The other rules read the rest of it.
fn is_local_url(text: &[u8], start: Match) -> bool {
    let is_in_host = |byte: &u8| byte.is_ascii_alphanumeric() || b".-:@[]".contains(byte);
    let (authority, _) = nearby::split_run(nearby::after(text, start.end() - 1), is_in_host);
    let authority = nearby::trim_end(authority, b".");
    let hosts: [&[u8]; 4] = [b"localhost", b"127.0.0.1", b"0.0.0.0", b"[::1]"];
    hosts
        .iter()
        .any(|host| match authority.strip_prefix(*host) {
            Some([]) => true,
            Some([b':', port @ ..]) => port.iter().all(u8::is_ascii_digit),
            _ => false,
        })
}

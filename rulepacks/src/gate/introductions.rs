//! "My name is" and a full name. The model lets a public figure's name pass, and cannot always tell
//! when a customer shares it.

use regex::bytes::Regex;

use super::lists::WordSet;
use super::nearby;
use super::shapes::matcher;

pub(super) struct Introductions {
    matcher: Regex,
    everyday: WordSet,
}

impl Introductions {
    /// `None` if the pattern or the word list is damaged.
    pub fn shipped() -> Option<Self> {
        Some(Self {
            matcher: matcher(r"(my|his|her) (full |legal )?name( is|'s) [a-z]+ [a-z]+")?,
            everyday: WordSet::shipped("everyday")?,
        })
    }

    pub fn are_in(&self, text: &[u8]) -> bool {
        let may_be_name = |word| !self.everyday.has(word) && !nearby::describes(word);
        self.matcher.find_iter(text).any(|found| {
            let mut last_two = nearby::words(found.as_bytes()).rev().take(2);
            last_two.all(may_be_name)
        })
    }
}

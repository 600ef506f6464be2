//! Things with a fixed written shape, such as e-mail addresses and API keys, matched in one pass.

use regex::bytes::{RegexSet, RegexSetBuilder};

use super::findings::Evidence;
use super::{Findings, lists};

pub(super) struct Shapes {
    patterns: RegexSet,
    meanings: Vec<Evidence>,
}

const MONTH: &str = "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?\
                     |nov(ember)?|dec(ember)?)";

impl Shapes {
    /// `None` if the file has an unknown kind or a bad pattern.
    pub fn shipped() -> Option<Self> {
        let mut patterns = Vec::new();
        let mut meanings = Vec::new();
        for list in lists::parse(include_str!("../../gate/shapes.txt"), '\n') {
            let kind = Findings::from_kinds([list.name])?;
            meanings.push(match list.note {
                "" => Evidence {
                    always: kind,
                    ..Evidence::default()
                },
                "with health" => Evidence {
                    with_health: kind,
                    ..Evidence::default()
                },
                _ => return None,
            });
            patterns.push(list.entries.join("|").replace("MONTH", MONTH));
        }
        Some(Self {
            patterns: RegexSetBuilder::new(patterns).unicode(false).build().ok()?,
            meanings,
        })
    }

    pub fn scan(&self, text: &[u8]) -> Evidence {
        let mut evidence = Evidence::default();
        for meaning in self
            .patterns
            .matches(text)
            .iter()
            .filter_map(|index| self.meanings.get(index))
        {
            evidence.add(*meaning);
        }
        evidence
    }
}

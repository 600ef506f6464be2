//! Things with a fixed written shape, such as postcodes and API keys.

use regex::bytes::{Regex, RegexBuilder, RegexSet, RegexSetBuilder};

use super::Findings;
use super::findings::Evidence;
use super::lists::{self, List};

/// A matcher needs a state for each combination of partial matches. With too many patterns, varied
/// text overflows its cache of states, and it falls back on a search that is a hundred times
/// slower. So the patterns are divided into passes, each small enough that this cannot happen.
pub(super) struct Shapes(Vec<Pass>);

struct Pass {
    patterns: RegexSet,
    meanings: Vec<Evidence>,
}

/// The most that one thread keeps for one pass. Ordinary text fills little of it.
const CACHE_BYTES: usize = 4 << 20;

const MONTH: &str = "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?\
                     |sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?)";

impl Shapes {
    /// `None` if the file has an unknown kind or a bad pattern.
    pub fn shipped() -> Option<Self> {
        let lists = lists::parse(include_str!("../../gate/shapes.txt"), '\n');
        let passes = lists.split(|list| list.name == "next-pass").map(Pass::new);
        passes.collect::<Option<_>>().map(Self)
    }

    pub fn scan(&self, text: &[u8]) -> Evidence {
        let mut evidence = Evidence::default();
        for pass in &self.0 {
            let matches = pass.patterns.matches(text);
            for meaning in matches.iter().filter_map(|index| pass.meanings.get(index)) {
                evidence.add(*meaning);
            }
        }
        evidence
    }
}

impl Pass {
    fn new(lists: &[List]) -> Option<Self> {
        let mut patterns = Vec::new();
        let mut meanings = Vec::new();
        for list in lists {
            let kinds = Findings::from_kinds(list.name.split('+'))?;
            let mut meaning = Evidence::default();
            match list.note {
                "" => meaning.always = kinds,
                "with health" => meaning.with_health = kinds,
                _ => return None,
            }
            meanings.push(meaning);
            patterns.push(list.entries.join("|").replace("MONTH", MONTH));
        }
        let patterns = RegexSetBuilder::new(patterns)
            .unicode(false)
            .dfa_size_limit(CACHE_BYTES)
            .build()
            .ok()?;
        Some(Self { patterns, meanings })
    }
}

/// Compiles a pattern over normalised text, in which letters and word boundaries are ASCII.
pub(super) fn matcher(pattern: &str) -> Option<Regex> {
    RegexBuilder::new(pattern).unicode(false).build().ok()
}

#[cfg(test)]
mod tests {
    use regex_automata::MatchKind;
    use regex_automata::hybrid::dfa::DFA;
    use regex_automata::util::{start, syntax};

    use super::*;

    /// Whether every state that any text can reach fits in the matcher's cache at once.
    fn fits_its_cache(patterns: &[String]) -> bool {
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(CACHE_BYTES);
        let dfa = DFA::builder()
            .configure(config)
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .build_many(patterns)
            .unwrap();
        let mut cache = dfa.create_cache();
        let first = dfa.start_state(&mut cache, &start::Config::new()).unwrap();
        let mut seen = std::collections::HashSet::from([first]);
        let mut waiting = vec![first];
        while let Some(state) = waiting.pop() {
            let classes = dfa.byte_classes().representatives(..);
            for byte in classes.filter_map(|class| class.as_u8()) {
                let next = dfa.next_state(&mut cache, state, byte).unwrap();
                if cache.clear_count() > 0 {
                    return false;
                }
                if seen.insert(next) {
                    waiting.push(next);
                }
            }
        }
        true
    }

    #[test]
    fn no_text_can_overflow_a_matchers_cache() {
        let shapes = Shapes::shipped().unwrap();
        let mut together = Vec::new();
        for (number, pass) in shapes.0.iter().enumerate() {
            assert!(
                fits_its_cache(pass.patterns.patterns()),
                "split pass {number}"
            );
            together.extend_from_slice(pass.patterns.patterns());
        }
        assert!(!fits_its_cache(&together));
    }
}

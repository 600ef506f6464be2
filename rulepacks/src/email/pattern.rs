//! Regular expressions that are compiled on first use.

use std::sync::OnceLock;

use regex::Regex;

/// One that does not compile matches nothing, so that no text is lost.
pub(super) struct Pattern {
    source: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl Pattern {
    /// It ignores case, and white space in `source`.
    pub const fn new(source: &'static str) -> Self {
        Self {
            source,
            compiled: OnceLock::new(),
        }
    }

    pub fn matches(&self, text: &str) -> bool {
        // A Unicode word boundary would put every text that is not ASCII on the slow engine.
        let source = || self.source.replace(r"\b", r"(?-u:\b)");
        let compile = || Regex::new(&format!("(?ix){}", source())).ok();
        let regex = self.compiled.get_or_init(compile);
        regex.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

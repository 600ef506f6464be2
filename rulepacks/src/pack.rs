//! A compiled rule pack.

use std::fmt;

use crate::context::Context;
use crate::lexicon::Lexicon;
use crate::pattern::{Needs, Pattern};
use crate::questionnaire::Questionnaire;
use crate::regexes::Regexes;
use crate::rule::Rule;

/// Made by [`Pack::parse`].
pub struct Pack {
    pub(crate) rules: Vec<Rule>,
    pub(crate) lexicon: Lexicon,
    /// Each with the index of its rule, in order of rule.
    pub(crate) patterns: Vec<(usize, Pattern)>,
    /// One for each pattern. They are kept apart from the patterns because every scan reads them
    /// all.
    pub(crate) needs: Vec<Needs>,
    /// For each rule, what it does not see.
    pub(crate) exceptions: Vec<Vec<Pattern>>,
    /// What no rule sees.
    pub(crate) ignored: Vec<Pattern>,
    pub(crate) contexts: Vec<Context>,
    pub(crate) questionnaires: Vec<Questionnaire>,
    pub(crate) regexes: Regexes,
}

impl fmt::Debug for Pack {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list()
            .entries(self.rules.iter().map(|rule| &rule.id))
            .finish()
    }
}

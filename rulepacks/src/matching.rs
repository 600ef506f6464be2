//! What a pack finds in a text, and in its own examples.

use std::ops::Range;

use crate::letters::Letters;
use crate::pack::Pack;
use crate::regexes::trace_back;
use crate::rule::Rule;
use crate::scan::{Scan, Wanted};
use crate::spans::merge;
use crate::text::Text;

/// A match, in bytes of the original text.
#[derive(Clone, Debug)]
pub struct Located<'a> {
    pub rule: &'a Rule,
    pub start: usize,
    pub end: usize,
}

/// An example that its rule got wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub rule: String,
    pub line: Option<usize>,
    pub example: String,
    /// True if it had to match and did not; false if it matched and must not.
    pub missed_positive: bool,
}

impl Pack {
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The rules that match, each once, in the pack's order.
    pub fn scan(&self, text: &Text) -> Vec<&Rule> {
        let mut matched = self.regexes.scan(text);
        let found = Scan::run(self, text.letters(), Wanted::AnyMatch);
        matched.extend(found.into_iter().map(|(rule, _)| rule));
        matched.sort_unstable();
        matched.dedup();
        matched
            .into_iter()
            .filter_map(|rule| self.rules.get(rule))
            .collect()
    }

    /// Where the rules match, in order of position. Overlapping matches of one rule are given as
    /// one.
    pub fn locate(&self, text: &str) -> Vec<Located<'_>> {
        let (letters, origins) = Letters::trace(text);
        let mut spans = vec![Vec::new(); self.rules.len()];
        let found = Scan::run(self, &letters, Wanted::EveryMatch);
        let in_letters = found.into_iter().flat_map(|(rule, spans)| {
            let origins = &origins;
            spans
                .into_iter()
                .map(move |span| (rule, trace_back(origins, span)))
        });
        for (rule, span) in in_letters.chain(self.regexes.locate(text)) {
            spans
                .get_mut(rule)
                .into_iter()
                .for_each(|spans| spans.push(span.clone()));
        }
        let mut located = Vec::new();
        for (rule, spans) in self.rules.iter().zip(spans) {
            located.extend(
                merge(spans)
                    .into_iter()
                    .map(|Range { start, end }| Located { rule, start, end }),
            );
        }
        located.sort_by_key(|found| found.start);
        located
    }

    /// A text without the questionnaire items that it answers reassuringly. Such a question names
    /// the very danger that its answer denies.
    pub fn without_reassuring_items(&self, text: &str) -> String {
        if self.questionnaires.is_empty() {
            return text.into();
        }
        let (letters, origins) = Letters::trace(text);
        let mut kept = String::new();
        let mut from = 0;
        for span in Scan::reassuring(self, &letters) {
            let item = trace_back(&origins, span);
            kept += text.get(from..item.start).unwrap_or_default();
            kept.push('\n');
            from = from.max(item.end);
        }
        kept + text.get(from..).unwrap_or_default()
    }

    /// Runs every rule's examples against that rule.
    pub fn test(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        for rule in &self.rules {
            for (examples, positive) in [(&rule.must_match, true), (&rule.must_not_match, false)] {
                let hits = |text: &str| {
                    self.scan(&Text::of(text))
                        .iter()
                        .any(|hit| hit.id == rule.id)
                };
                failures.extend(
                    examples
                        .iter()
                        .filter(|example| hits(&example.text) != positive)
                        .map(|example| Failure {
                            rule: rule.id.clone(),
                            line: Some(example.line),
                            example: example.text.clone(),
                            missed_positive: positive,
                        }),
                );
            }
        }
        failures
    }

    pub fn example_count(&self) -> usize {
        self.rules
            .iter()
            .map(|rule| rule.must_match.len() + rule.must_not_match.len())
            .sum()
    }
}

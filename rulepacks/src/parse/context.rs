//! Parses `[[context]]` tables, and the keys of a rule that reads a questionnaire.

use toml::de::DeTable;

use super::Parser;
use crate::context::{Context, Reach};
use crate::pattern::Pattern;
use crate::questionnaire::Questionnaire;
use crate::source::Value;

const DEFAULT_WITHIN: usize = 30;
const CONTEXT_KEYS: &[&str] = &[
    "id",
    "description",
    "rules",
    "before",
    "after",
    "except",
    "until",
    "unless",
    "with",
    "only",
    "within",
    "reach",
];
const ANSWER_KEYS: &[&str] = &["alarming", "reassuring", "filler", "label", "next_item"];

impl Parser {
    pub(super) fn context(&mut self, value: &Value, table: &DeTable) {
        self.source.check_keys(table, CONTEXT_KEYS);
        self.source.string(table.get("id"));
        self.source.string(table.get("description"));
        if !table.contains_key("before") && !table.contains_key("after") {
            self.source
                .report(value, "this context has no cue", "add `before` or `after`");
        }
        if !table.contains_key("rules") {
            let fix = "list their ids in `rules`; a final `*` allows any ending";
            self.source
                .report(value, "this context applies to no rule", fix);
        }
        let names = self.source.strings(table.get("rules"));
        let is_named = |id: &str| {
            names.iter().any(|name| match name.text.strip_suffix('*') {
                Some(prefix) => id.starts_with(prefix),
                None => id == name.text,
            })
        };
        let reach = self.source.one_of(table.get("reach"), &Reach::ALL);
        let context = Context {
            applies: self.rules.iter().map(|rule| is_named(&rule.id)).collect(),
            before: self.patterns_of(table, "before"),
            after: self.patterns_of(table, "after"),
            except: self.patterns_of(table, "except"),
            until: self.patterns_of(table, "until"),
            unless: self.patterns_of(table, "unless"),
            with: self.patterns_of(table, "with"),
            only: self.patterns_of(table, "only"),
            within: self.within(table, DEFAULT_WITHIN).unwrap_or(DEFAULT_WITHIN),
            reach: reach.unwrap_or(Reach::Line),
        };
        self.contexts.push(context);
    }

    pub(super) fn questionnaire(&mut self, table: &DeTable) {
        let Some(question) = table.get("question") else {
            for stray in ANSWER_KEYS.iter().filter_map(|&key| table.get(key)) {
                let fix = "add `question`, or remove it";
                self.source
                    .report(stray, "this setting belongs to `question`", fix);
            }
            return;
        };
        if !table.contains_key("alarming") {
            let fix = "list the answers that trip the rule in `alarming`";
            self.source
                .report(question, "this question has no answers", fix);
        }
        let questionnaire = Questionnaire {
            rule: self.rules.len(),
            question: self.patterns_of(table, "question"),
            alarming: self.patterns_of(table, "alarming"),
            reassuring: self.patterns_of(table, "reassuring"),
            filler: self.patterns_of(table, "filler"),
            label: self.patterns_of(table, "label"),
            next_item: self.patterns_of(table, "next_item"),
        };
        self.questionnaires.push(questionnaire);
    }

    fn patterns_of(&mut self, table: &DeTable, key: &str) -> Vec<Pattern> {
        let choice = self.phrases(table.get(key));
        self.compiler.patterns(choice)
    }
}

//! Turns a pack's TOML into a [`Pack`].

mod context;

use std::collections::HashSet;

use regex::Regex;
use toml::de::DeTable;

use crate::context::Context;
use crate::pack::Pack;
use crate::pattern::{Needs, Pattern};
use crate::phrase::{Choice, Compiler, MAX_GAP};
use crate::questionnaire::Questionnaire;
use crate::regexes::{self, Regexes};
use crate::rule::{Effect, Rule, Severity};
use crate::source::{Problem, Source, Value};

const MAX_BYTES: usize = 1 << 20;
const DEFAULT_WITHIN: usize = 5;
const PACK_KEYS: &[&str] = &[
    "format",
    "revision",
    "name",
    "description",
    "terms",
    "rule",
    "ignore",
    "context",
];
const MATCHERS: &[&str] = &["literal", "phrase", "regex", "near", "question"];
const RULE_KEYS: &[&str] = &[
    "id",
    "description",
    "severity",
    "category",
    "locale",
    "effect",
    "literal",
    "phrase",
    "regex",
    "near",
    "within",
    "ordered",
    "question",
    "alarming",
    "reassuring",
    "filler",
    "label",
    "next_item",
    "except",
    "heeds_ignore",
    "must_match",
    "must_not_match",
];

impl Pack {
    /// Compiles a pack, or gives all its problems in order of line.
    pub fn parse(toml: &str) -> Result<Self, Vec<Problem>> {
        if toml.len() > MAX_BYTES {
            return Err(vec![Problem::new(
                "the pack is larger than 1 MiB",
                "split it into several packs",
            )]);
        }
        let (source, table) = Source::parse(toml.trim_start_matches('\u{feff}'))?;
        let mut parser = Parser {
            source,
            compiler: Compiler::default(),
            ids: HashSet::new(),
            rules: Vec::new(),
            patterns: Vec::new(),
            needs: Vec::new(),
            exceptions: Vec::new(),
            ignored: Vec::new(),
            contexts: Vec::new(),
            questionnaires: Vec::new(),
            regexes: Vec::new(),
        };
        parser.pack(&table);
        let mut problems = std::mem::take(&mut parser.source.problems);
        if problems.is_empty() {
            let too_big = |error| {
                Problem::new(
                    format!("the pack is too big: {error}"),
                    "split it into several packs",
                )
            };
            return parser.finish().map_err(|error| vec![too_big(error)]);
        }
        // A limit on the whole pack is passed by every entry after the first.
        problems.dedup_by(|next, kept| {
            next.message == kept.message && next.message.contains("the pack has more")
        });
        problems.sort_by_key(|problem| problem.line);
        Err(problems)
    }
}

struct Parser {
    source: Source,
    compiler: Compiler,
    ids: HashSet<String>,
    rules: Vec<Rule>,
    patterns: Vec<(usize, Pattern)>,
    needs: Vec<Needs>,
    exceptions: Vec<Vec<Pattern>>,
    ignored: Vec<Pattern>,
    contexts: Vec<Context>,
    questionnaires: Vec<Questionnaire>,
    regexes: Vec<(usize, Regex)>,
}

impl Parser {
    fn pack(&mut self, pack: &DeTable) {
        self.source.check_keys(pack, PACK_KEYS);
        self.source.number(pack.get("revision"));
        self.source.string(pack.get("name"));
        self.source.string(pack.get("description"));
        if let Some(format) = pack.get("format")
            && self
                .source
                .number(Some(format))
                .is_some_and(|format| format != 1)
        {
            self.source.report(
                format,
                "this version reads only format 1",
                "write `format = 1`, or upgrade Decigate",
            );
        }
        let terms = pack
            .get("terms")
            .and_then(|terms| self.source.table(terms, "start it with `[terms]`"));
        for (name, list) in terms.into_iter().flatten() {
            let choice = self.phrases(Some(list));
            self.compiler.define(name.get_ref(), choice);
        }
        let fix = "start each rule with `[[rule]]`";
        for value in self.source.array(pack.get("rule"), fix) {
            self.source
                .table(value, fix)
                .into_iter()
                .for_each(|rule| self.rule(value, rule));
        }
        let fix = "start each with `[[ignore]]`";
        for value in self.source.array(pack.get("ignore"), fix) {
            self.source
                .table(value, fix)
                .into_iter()
                .for_each(|ignore| self.ignore(value, ignore));
        }
        let fix = "start each with `[[context]]`";
        for value in self.source.array(pack.get("context"), fix) {
            if let Some(context) = self.source.table(value, fix) {
                self.context(value, context);
            }
        }
        if self.rules.is_empty() && self.source.problems.is_empty() {
            let fix = "add a `[[rule]]` with an `id` and a `literal`";
            self.source
                .problems
                .push(Problem::new("the pack has no rules", fix));
        }
    }

    fn rule(&mut self, value: &Value, table: &DeTable) {
        self.source.check_keys(table, RULE_KEYS);
        if !MATCHERS.iter().any(|&key| table.contains_key(key)) {
            self.source.report(
                value,
                "this rule matches nothing",
                format!("add one of: {}", MATCHERS.join(", ")),
            );
        }
        self.matchers(value, table);
        self.questionnaire(table);
        let except = self.phrases(table.get("except"));
        self.exceptions.push(self.compiler.patterns(except));

        let id = self.id(value, table);
        let source = &mut self.source;
        let mut text = |key, default: &str| {
            source
                .string(table.get(key))
                .map_or(default.into(), |entry| entry.text)
        };
        let severities = [
            Severity::Low,
            Severity::Medium,
            Severity::High,
            Severity::Critical,
        ];
        self.rules.push(Rule {
            id,
            category: text("category", "general"),
            locale: text("locale", "any"),
            description: text("description", ""),
            severity: source
                .one_of(table.get("severity"), &severities)
                .unwrap_or(Severity::High),
            effect: source
                .one_of(table.get("effect"), &[Effect::Escalate, Effect::Restrict])
                .unwrap_or(Effect::Escalate),
            heeds_ignore: source.flag(table.get("heeds_ignore")).unwrap_or(true),
            must_match: source.strings(table.get("must_match")),
            must_not_match: source.strings(table.get("must_not_match")),
        });
    }

    /// Ids go into records and metrics, so they are kept plain.
    fn id(&mut self, rule: &Value, table: &DeTable) -> String {
        let Some(value) = table.get("id") else {
            self.source.report(
                rule,
                "this rule has no id",
                "add one, such as `id = \"legal-threat\"`",
            );
            return String::new();
        };
        let Some(id) = self.source.string(Some(value)).map(|entry| entry.text) else {
            return String::new();
        };
        if !(1..=64).contains(&id.len())
            || !id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        {
            self.source.report(
                value,
                format!("`{id}` is not an id"),
                "use 1 to 64 of a-z, A-Z, 0-9, `.`, `_` and `-`",
            );
        } else if !self.ids.insert(id.clone()) {
            self.source.report(
                value,
                format!("an earlier rule has the id `{id}`"),
                "rename one of them",
            );
        }
        id
    }

    fn matchers(&mut self, value: &Value, table: &DeTable) {
        let rule = self.rules.len();
        for matcher in MATCHERS.iter().filter_map(|&key| table.get(key)) {
            self.refuse_empty(matcher);
        }
        let mut choice = self.near(table).unwrap_or_default();
        for entry in self.source.strings(table.get("literal")) {
            choice.add(
                self.source
                    .keep(self.compiler.literal(&entry))
                    .unwrap_or_default(),
            );
        }
        choice.add(self.phrases(table.get("phrase")));
        for pattern in self.compiler.patterns(choice) {
            match pattern.needs(&mut self.compiler.lexicon) {
                Some(needs) => self.needs.push(needs),
                None => self.source.report(
                    value,
                    "a phrase of this rule needs no word",
                    "make one part of it required",
                ),
            }
            self.patterns.push((rule, pattern));
        }
        for entry in self.source.strings(table.get("regex")) {
            let regex = self
                .source
                .keep(regexes::compile(&entry, self.regexes.len()));
            self.regexes.extend(regex.map(|regex| (rule, regex)));
        }
        if let Some(except) = table.get("except").filter(|_| table.contains_key("regex")) {
            self.source.report(
                except,
                "`except` does not apply to a regex",
                "move the regex to a rule of its own",
            );
        }
    }

    /// A proximity rule is a phrase with gaps, for each order of its groups.
    fn near(&mut self, table: &DeTable) -> Option<Choice> {
        let Some(near) = table.get("near") else {
            for stray in ["within", "ordered"]
                .into_iter()
                .filter_map(|key| table.get(key))
            {
                self.source.report(
                    stray,
                    "this setting belongs to `near`",
                    "add `near`, or remove it",
                );
            }
            return None;
        };
        let fix = "give two to four groups, like `near = [[\"cancel\", \"close\"], [\"account\"]]`";
        let groups: Vec<_> = self
            .source
            .array(Some(near), fix)
            .iter()
            .map(|group| self.phrases(Some(group)))
            .collect();
        let ordered = self.source.flag(table.get("ordered")).unwrap_or(false);
        let within = self.within(table, DEFAULT_WITHIN)?;
        if groups.len() == 1 || groups.len() > 4 {
            self.source
                .report(near, "`near` has the wrong number of groups", fix);
            return None;
        }
        let mut choice = Choice::default();
        for order in orders(groups.iter().collect())
            .into_iter()
            .take(if ordered { 1 } else { usize::MAX })
        {
            let steps = order
                .into_iter()
                .flat_map(|group| [Ok(Choice::gap(within)), self.compiler.copy(group)]);
            let steps: Result<_, _> = steps.skip(1).collect();
            let sequence = steps.and_then(|steps| self.compiler.sequence(steps));
            choice.add(
                self.source
                    .keep(sequence.map_err(|problem| problem.at(self.source.line(near))))?,
            );
        }
        (!groups.is_empty()).then_some(choice)
    }

    /// `None` if it is too large.
    fn within(&mut self, table: &DeTable, default: usize) -> Option<usize> {
        let Some(value) = table.get("within") else {
            return Some(default);
        };
        let within = self.source.number(Some(value)).unwrap_or(default);
        if within > MAX_GAP {
            let fix = format!("use at most {MAX_GAP} words");
            self.source.report(value, "`within` is too large", fix);
            return None;
        }
        Some(within)
    }

    fn ignore(&mut self, value: &Value, table: &DeTable) {
        self.source.check_keys(table, &["description", "phrase"]);
        self.source.string(table.get("description"));
        if !table.contains_key("phrase") {
            self.source
                .report(value, "this ignores nothing", "add a `phrase`");
        }
        let choice = self.phrases(table.get("phrase"));
        self.ignored.extend(self.compiler.patterns(choice));
    }

    fn phrases(&mut self, value: Option<&Value>) -> Choice {
        value.into_iter().for_each(|value| self.refuse_empty(value));
        let mut choice = Choice::default();
        for entry in self.source.strings(value) {
            choice.add(
                self.source
                    .keep(self.compiler.phrase(&entry))
                    .unwrap_or_default(),
            );
        }
        choice
    }

    fn refuse_empty(&mut self, value: &Value) {
        let problem =
            Problem::new("this list is empty", "fill it, or remove it").at(self.source.line(value));
        if value
            .get_ref()
            .as_array()
            .is_some_and(|items| items.is_empty())
            && !self.source.problems.contains(&problem)
        {
            self.source.problems.push(problem);
        }
    }

    fn finish(self) -> Result<Pack, Box<dyn std::error::Error>> {
        let lexicon = self.compiler.lexicon.build()?;
        let Self {
            rules,
            patterns,
            needs,
            exceptions,
            ignored,
            contexts,
            questionnaires,
            ..
        } = self;
        Ok(Pack {
            rules,
            lexicon,
            patterns,
            needs,
            exceptions,
            ignored,
            contexts,
            questionnaires,
            regexes: Regexes::new(self.regexes)?,
        })
    }
}

/// Every order of `items`, the given one first.
fn orders<T: Copy>(items: Vec<T>) -> Vec<Vec<T>> {
    if items.len() < 2 {
        return vec![items];
    }
    let starting_with = |index| {
        let mut rest = items.clone();
        let first = rest.remove(index);
        orders(rest)
            .into_iter()
            .map(move |order| [vec![first], order].concat())
    };
    (0..items.len()).flat_map(starting_with).collect()
}

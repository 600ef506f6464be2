//! `policies/*.tests.toml`: what officers expect, checked against what the evaluator says.

use std::fmt;
use std::sync::Arc;

use decigate_specs::{DataClass, UnknownVariant, counted, named_enum, nearest};
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::what_if::{UnknownName, find};
use super::{Scenario, WhatIf, list, spec_in_words};
use crate::toml_file::TomlFile;
use crate::{Caller, Cause, FileProblem, RecordAction, Role, Rulebook, Verdict, entities};

/// What came of a bundle's policy tests.
#[derive(Debug, Default, Serialize)]
pub struct TestReport {
    pub cases: usize,
    pub passed: usize,
    /// Cases that failed, and files or cases that could not be run.
    pub problems: Vec<FileProblem>,
    /// By policy id, how many passing checks it decided.
    pub coverage: IndexMap<String, usize>,
}

/// Runs test files, given as path and text.
pub fn run_tests<'a>(
    book: &Rulebook,
    files: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> TestReport {
    let coverage = book.policies.keys().map(|id| (id.clone(), 0)).collect();
    let mut report = TestReport {
        coverage,
        ..TestReport::default()
    };
    for (path, source) in files {
        let (read, mut file) = TomlFile::read::<TestsFile>(source, "docs/policies.md");
        // A case that lost a mistyped line would test something else.
        let readable = file.problems.is_empty();
        for (name, case) in read.case.iter().filter(|_| readable) {
            report.cases += 1;
            let (message, fix) = match case.run(book, &mut report.coverage).as_deref() {
                Ok([]) => {
                    report.passed += 1;
                    continue;
                }
                Ok([first]) => (
                    format!("fails: {first}"),
                    "correct the policies, or the case",
                ),
                Ok([first, rest @ ..]) => (
                    format!("fails: {first}; and {} more", rest.len()),
                    "correct the policies, or the case",
                ),
                Err(why) => (
                    format!("cannot run: {why}"),
                    "correct the case; docs/policies.md shows each key",
                ),
            };
            file.report(
                &["case", name],
                format!("the case \"{name}\" {message}"),
                fix,
            );
        }
        report.problems.extend(
            file.problems
                .into_iter()
                .map(|problem| FileProblem::new(path, problem)),
        );
    }
    report
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TestsFile {
    case: IndexMap<String, Case>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    tenant: Names,
    caller: Option<String>,
    roles: Option<Vec<Role>>,
    spec: Names,
    data_class: Names,
    findings: Names,
    restricted: bool,
    fallback: bool,
    allow: Names,
    deny: Names,
    may: Vec<Action>,
    may_not: Vec<Action>,
    /// The policy or cause behind each denial; in a case with none, the policy behind each
    /// permission.
    because: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(
    untagged,
    expecting = "this must be a name in quotes, or a list of them in [ ]"
)]
enum Names {
    One(String),
    Many(Vec<String>),
    #[default]
    None,
}

named_enum! {
    /// What a caller may do besides sending.
    Action {
        Use = "use",
        Read = "read",
        Label = "label",
    }
}

/// Why a case cannot be run.
#[derive(Debug, thiserror::Error)]
enum CaseError {
    #[error("{0}")]
    Incomplete(&'static str),
    #[error("there is no policy or cause `{id}`; {fix}")]
    UnknownCause { id: String, fix: String },
    #[error("there is no data class `{name}`; {fix}")]
    UnknownClass { name: String, fix: UnknownVariant },
    #[error(transparent)]
    UnknownName(#[from] UnknownName),
}

/// One expectation, and what the evaluator said.
struct Check {
    what: String,
    expected: bool,
    verdict: Verdict,
    /// Cedar's word on each step, which an invariant may have made moot.
    cedar: Vec<Verdict>,
}

impl Case {
    /// The ways in which it fails.
    fn run(
        &self,
        book: &Rulebook,
        coverage: &mut IndexMap<String, usize>,
    ) -> Result<Vec<String>, CaseError> {
        self.require_complete(book)?;
        let denies = !self.deny.all().is_empty() || !self.may_not.is_empty();
        let mut failures = IndexSet::new();
        for what_if in self.combinations()? {
            let mut scenario = what_if.resolve(book)?;
            if let Some(roles) = &self.roles {
                let Caller {
                    tenant,
                    name,
                    data_class,
                    ..
                } = &*scenario.caller;
                scenario.caller = Arc::new(Caller::new(
                    tenant.clone(),
                    name,
                    roles.clone(),
                    *data_class,
                ));
            }
            for check in self.checks(book, &scenario)? {
                match check.failure(self.because.as_deref().filter(|_| check.expected != denies)) {
                    Some(how) => drop(
                        failures.insert(format!("for {}, {how}", in_words(&what_if, &scenario))),
                    ),
                    None => {
                        for id in check.deciding() {
                            *coverage.entry(id.clone()).or_default() += 1;
                        }
                    }
                }
            }
        }
        Ok(failures.into_iter().collect())
    }

    /// A default could make a denial pass for the wrong reason, so there are none.
    fn require_complete(&self, book: &Rulebook) -> Result<(), CaseError> {
        let sends = !self.allow.all().is_empty() || !self.deny.all().is_empty();
        let asks = sends
            || self
                .may
                .iter()
                .chain(&self.may_not)
                .any(|&action| action == Action::Use);
        let gaps = [
            (self.tenant.all().is_empty(), "it has no `tenant`"),
            (
                !sends && self.may.is_empty() && self.may_not.is_empty(),
                "it has no `allow`, `deny`, `may` or `may_not`",
            ),
            (
                asks && self.spec.all().is_empty(),
                "it has no `spec` (the Jev route is \"_inline\")",
            ),
            (
                asks && self.data_class.all().is_empty() && self.caller.is_none(),
                "it has no `data_class` or `caller`",
            ),
            (
                self.roles.is_some() && self.caller.is_some(),
                "it has both `roles` and a `caller`, who has its own",
            ),
        ];
        if let Some((_, gap)) = gaps.into_iter().find(|(missing, _)| *missing) {
            return Err(CaseError::Incomplete(gap));
        }
        match self
            .because
            .as_deref()
            .filter(|id| !book.policies.contains_key(*id) && id.parse::<Cause>().is_err())
        {
            Some(id) => {
                let known = book
                    .policies
                    .keys()
                    .map(String::as_str)
                    .chain(Cause::ALL.iter().map(|c| c.as_str()));
                Err(CaseError::UnknownCause {
                    id: id.into(),
                    fix: nearest(id, known),
                })
            }
            None => Ok(()),
        }
    }

    fn combinations(&self) -> Result<Vec<WhatIf>, CaseError> {
        let mut all = Vec::new();
        for tenant in self.tenant.all() {
            for spec in self.spec.each_or_none() {
                for class in self.data_class.each_or_none() {
                    let parse = |name: &String| {
                        name.parse::<DataClass>()
                            .map_err(|fix| CaseError::UnknownClass {
                                name: name.clone(),
                                fix,
                            })
                    };
                    all.push(WhatIf {
                        tenant: tenant.clone(),
                        caller: self.caller.clone(),
                        spec: spec.cloned(),
                        data_class: class.map(parse).transpose()?,
                        findings: self.findings.all().to_vec(),
                        restricted: self.restricted,
                        fallback: self.fallback,
                    });
                }
            }
        }
        Ok(all)
    }

    fn checks(&self, book: &Rulebook, scenario: &Scenario) -> Result<Vec<Check>, CaseError> {
        let Scenario {
            caller,
            spec,
            classes,
            findings,
            ..
        } = scenario;
        let mut checks = Vec::new();
        let using = || book.ask_cedar(caller, spec, *classes, None);
        for (expected, backends, actions) in [
            (true, &self.allow, &self.may),
            (false, &self.deny, &self.may_not),
        ] {
            for name in backends.all() {
                let backend = &**find("backend", name, &book.backends)?;
                let cedar = vec![
                    using(),
                    book.ask_cedar(caller, spec, *classes, Some((backend, *findings))),
                ];
                let verdict = book.path(&scenario.situation(), backend);
                checks.push(Check {
                    what: format!("sending to {name}"),
                    expected,
                    verdict,
                    cedar,
                });
            }
            for action in actions {
                let records = |action| book.may_handle_records(caller, action);
                let (what, verdict, cedar) = match action {
                    Action::Use => (
                        "using the spec",
                        book.may_use(caller, spec, *classes),
                        vec![using()],
                    ),
                    Action::Read => ("reading records", records(RecordAction::Read), Vec::new()),
                    Action::Label => (
                        "labelling records",
                        records(RecordAction::Label),
                        Vec::new(),
                    ),
                };
                checks.push(Check {
                    what: what.into(),
                    expected,
                    verdict,
                    cedar,
                });
            }
        }
        Ok(checks)
    }
}

impl Check {
    fn failure(&self, because: Option<&str>) -> Option<String> {
        let Self {
            what,
            expected,
            verdict,
            ..
        } = self;
        if let Some(broken) = self
            .verdicts()
            .find(|verdict| verdict.denied == Some(Cause::PolicyError))
        {
            return Some(format!(
                "the policy `{}` errors, whatever the case expects",
                list(broken.policies.iter())
            ));
        }
        let word = |allowed| if allowed { "allowed" } else { "denied" };
        if verdict.denied.is_none() != *expected {
            return Some(format!(
                "{what} should be {}, but is {}: {verdict}",
                word(*expected),
                word(!expected)
            ));
        }
        let is_behind = |id: &&str| {
            verdict.denied.is_some_and(|cause| cause.as_str() == *id)
                || self.deciding().iter().any(|own| own == id)
        };
        because.filter(|id| !is_behind(id)).map(|id| {
            format!(
                "{what} is {}, but not by `{id}`: {verdict}",
                word(*expected)
            )
        })
    }

    /// The policies that agree with the verdict.
    fn deciding(&self) -> IndexSet<&String> {
        let agreeing = self
            .verdicts()
            .filter(|own| own.denied.is_none() == self.verdict.denied.is_none());
        agreeing.flat_map(|own| own.policies.iter()).collect()
    }

    fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.cedar.iter().chain([&self.verdict])
    }
}

impl Names {
    fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Many(names) => names,
            Self::None => &[],
        }
    }

    fn each_or_none(&self) -> impl Iterator<Item = Option<&String>> {
        self.all()
            .iter()
            .map(Some)
            .chain(self.all().is_empty().then_some(None))
    }
}

fn in_words(what_if: &WhatIf, scenario: &Scenario) -> String {
    let who = if what_if.caller.is_some() {
        scenario.caller.id()
    } else {
        what_if.tenant.clone()
    };
    let class = what_if.data_class.unwrap_or(scenario.classes.trusted);
    let spec = entities::spec_name(&scenario.spec);
    if what_if.spec.is_some() {
        format!("{who} with {class} data on {}", spec_in_words(spec))
    } else {
        who
    }
}

impl fmt::Display for TestReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.problems
            .iter()
            .try_for_each(|problem| writeln!(f, "bundle/{problem}"))?;
        if self.cases == 0 && self.problems.is_empty() {
            return write!(
                f,
                "There are no cases. Write some in bundle/policies/NAME.tests.toml; see \
                 docs/policies.md."
            );
        }
        let covered = self.coverage.values().filter(|&&checks| checks > 0).count();
        writeln!(f, "Checks decided by each policy:")?;
        for (id, checks) in &self.coverage {
            writeln!(
                f,
                "  {:>8}  {id}",
                if *checks == 0 {
                    "untested".into()
                } else {
                    checks.to_string()
                }
            )?;
        }
        write!(
            f,
            "{} of {} pass. They cover {covered} of {}.",
            self.passed,
            counted(self.cases, "case"),
            counted(self.coverage.len(), "policy")
        )
    }
}

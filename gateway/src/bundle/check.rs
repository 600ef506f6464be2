//! `bundle check`: everything that must hold before a bundle is signed.

use decigate_backends::check_adapter;
use decigate_backends::egress::check_certificates;
use decigate_policies::FileProblem;
use decigate_policies::workbench::prove::Properties;
use decigate_policies::workbench::{TestReport, run_tests};
use decigate_signing::{Files, Trust};
use decigate_specs::{Problem, Stage};
use jiff::Timestamp;

use super::{EXPIRY_WARNING, Rules};

pub struct Checked {
    pub rules: Rules,
    /// Any of these blocks signing.
    pub problems: Vec<FileProblem>,
    pub warnings: Vec<FileProblem>,
}

pub fn check(files: Files, trust: &Trust, now: Timestamp) -> Checked {
    let (rules, mut problems) = Rules::compile(files, trust);
    let mut warnings = rules.calibration_warnings(now);
    // With other problems, a case may fail only because a file did not load.
    if problems.is_empty() {
        problems.extend(
            rules
                .test_policies()
                .problems
                .into_iter()
                .chain(rules.properties().1),
        );
    }
    check_packs(&rules, &mut problems, &mut warnings);
    check_backend_files(&rules, &mut problems);
    for (id, policy) in rules
        .book
        .policies
        .iter()
        .filter(|(_, policy)| policy.permits_everything())
    {
        let problem = Problem::new(
            policy.line,
            format!("`{id}` is a blanket permit"),
            "narrow it; `decigate policy prove` shows what it opens",
        );
        warnings.push(FileProblem::new(&policy.file, problem));
    }
    for list in [&mut problems, &mut warnings] {
        list.sort_by(|a, b| {
            (&a.file, a.problem.line, &a.problem.message).cmp(&(
                &b.file,
                b.problem.line,
                &b.problem.message,
            ))
        });
        list.dedup();
    }
    Checked {
        rules,
        problems,
        warnings,
    }
}

fn check_packs(rules: &Rules, problems: &mut Vec<FileProblem>, warnings: &mut Vec<FileProblem>) {
    for (name, path, text) in rules.pack_files() {
        let failures = rules.packs.get(name).map_or_else(
            || Rules::parse_pack(path, text).map(|pack| pack.test()),
            |pack| Ok(pack.test()),
        );
        for failure in failures
            .map_err(|found| problems.extend(found))
            .unwrap_or_default()
        {
            let (list, verb, fix) = match failure.missed_positive {
                true => (&mut *problems, "misses", "widen the rule"),
                false => (&mut *warnings, "wrongly matches", "narrow the rule"),
            };
            let message = format!(
                "rule `{}` {verb} its example {:?}",
                failure.rule, failure.example
            );
            list.push(FileProblem::new(
                path,
                Problem::new(failure.line, message, fix),
            ));
        }
    }
}

fn check_backend_files(rules: &Rules, problems: &mut Vec<FileProblem>) {
    for backend in rules.book.backends.values() {
        for (path, is_adapter) in [
            (&backend.adapter, true),
            (&backend.ca, false),
            (&backend.client_cert, false),
        ] {
            let Some((path, bytes)) = path
                .as_ref()
                .and_then(|path| rules.files.get_key_value(path))
            else {
                continue;
            };
            let problem = match is_adapter {
                true => check_adapter(backend, bytes).err().map(|why| {
                    Problem::new(
                        None,
                        why.0,
                        format!("mend it, or the config of `{}`", backend.name),
                    )
                }),
                false => check_certificates(bytes)
                    .err()
                    .map(|why| Problem::new(None, why.to_string(), "save the certificate as PEM")),
            };
            problems.extend(problem.map(|problem| FileProblem::new(path, problem)));
        }
    }
}

impl Rules {
    pub fn test_policies(&self) -> TestReport {
        run_tests(&self.book, self.texts("policies/", ".tests.toml"))
    }

    pub fn properties(&self) -> (Properties, Vec<FileProblem>) {
        Properties::load(&self.book, self.texts("properties/", ".cedar"))
    }

    /// Calibrations that are void, expired or close to it, and specs at stage `act` that have none.
    pub fn calibration_warnings(&self, now: Timestamp) -> Vec<FileProblem> {
        let mut warnings = Vec::new();
        let mut warn = |path: &str, message: String, fix: String| {
            warnings.push(FileProblem::new(path, Problem::new(None, message, fix)))
        };
        for artifact in self.all_artifacts() {
            let spec = &artifact.spec;
            let expires = artifact.expires();
            if artifact.stale {
                warn(
                    &artifact.path,
                    format!("this calibration is void: {spec} has changed or is gone"),
                    format!("run `decigate calibrate fit {spec} LABELS`, or delete it"),
                );
            } else if expires.duration_since(now) < EXPIRY_WARNING {
                let verb = if expires <= now { "expired" } else { "expires" };
                warn(
                    &artifact.path,
                    format!("this calibration {verb} on {expires:.0}"),
                    format!("run `decigate calibrate renew {spec}`, then sign"),
                );
            }
        }
        for (spec, path) in self.book.specs.values().zip(self.book.spec_files.values()) {
            if spec.stage == Stage::Act && self.artifacts(&spec.id).is_empty() {
                warn(
                    path,
                    "this spec is at stage act, but cannot act without a calibration".into(),
                    format!("run `decigate calibrate fit {} LABELS`", spec.id),
                );
            }
        }
        warnings
    }
}

//! Compiling a bundle's files, signed or working, into the rules that the pipeline reads.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use decigate_policies::{FileProblem, Rulebook, Sources};
use decigate_rulepacks::{Pack, gate};
use decigate_signing::{Files, Trust};
use decigate_specs::{Problem, Spec, json, nearest};

use super::{Artifact, approval};
use crate::auth::sso::Issuers;
use crate::files;

/// A refitted model for the sensitivity gate.
pub const GATE_MODEL: &str = "gate/model.json";
const TOP_LEVEL: [&str; 3] = ["tenants.toml", "backends.toml", "site.toml"];
/// Each folder, and the endings that mean something in it.
const FOLDERS: [(&str, &[&str]); 6] = [
    ("policies/", &[".cedar", ".tests.toml"]),
    ("properties/", &[".cedar"]),
    ("specs/", &[".json"]),
    ("rulepacks/", &[".toml"]),
    ("calibration/", &[".json"]),
    ("approvals/", &[".json"]),
];

pub struct Rules {
    pub book: Rulebook,
    pub files: Files,
    /// The packs that something uses, by name.
    pub packs: HashMap<String, Pack>,
    pub(crate) issuers: Issuers,
    artifacts: HashMap<String, Vec<Artifact>>,
    gate: OnceLock<Option<Arc<gate::Model>>>,
}

impl Rules {
    /// Rules with no problems; the error lists those that there are.
    pub fn valid(files: Files, trust: &Trust) -> Result<Self> {
        let (rules, problems) = Self::compile(files, trust);
        if !problems.is_empty() {
            bail!(
                "the bundle has problems:\n{}",
                problems
                    .iter()
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join("\n")
            );
        }
        Ok(rules)
    }

    /// Reads all that it can. The result may govern only if there are no problems.
    pub fn compile(files: Files, trust: &Trust) -> (Self, Vec<FileProblem>) {
        let mut problems: Vec<_> = files
            .iter()
            .filter_map(|(path, bytes)| Some(FileProblem::new(path, misfiled(path, bytes)?)))
            .collect();
        let top = |path| {
            files
                .get(path)
                .and_then(|bytes| files::text(bytes))
                .unwrap_or_default()
        };
        let [tenants, backends, site] = TOP_LEVEL.map(top);
        let (book, found) = Rulebook::load(&Sources {
            tenants,
            backends,
            site,
            policies: texts(&files, "policies/", ".cedar").collect(),
            specs: texts(&files, "specs/", ".json").collect(),
            packs: texts(&files, "rulepacks/", ".toml")
                .map(|(path, _)| pack_name(path))
                .collect(),
            paths: files.keys().map(String::as_str).collect(),
        });
        problems.extend(found);
        let issuers = Issuers::load(&book.site, &files, &mut problems);
        let mut rules = Self {
            book,
            files,
            packs: HashMap::new(),
            issuers,
            artifacts: HashMap::new(),
            gate: OnceLock::new(),
        };
        rules.load_packs(&mut problems);
        rules.load_artifacts(trust, &mut problems);
        for (spec, path) in rules
            .book
            .specs
            .values()
            .zip(rules.book.spec_files.values())
        {
            let demo = (trust.root().demo && spec.is_sensitive()).then(|| {
                let line = json::line_of(rules.spec_text(spec), &["tags".into()]);
                Problem::new(
                    line,
                    "a demo's trust root cannot sign a clinical or phi spec",
                    "make a real deployment with `decigate init`",
                )
            });
            problems.extend(
                demo.or_else(|| approval::problem(spec, &rules, trust))
                    .map(|problem| FileProblem::new(path, problem)),
            );
        }
        if rules.files.contains_key(GATE_MODEL) && rules.gate_model().is_none() {
            problems.push(FileProblem::new(
                GATE_MODEL,
                Problem::new(
                    None,
                    "this is not a gate model",
                    "run `decigate gate fit` again",
                ),
            ));
        }
        (rules, problems)
    }

    /// A spec by id, or an error that suggests one.
    pub fn spec(&self, id: &str) -> Result<&Arc<Spec>> {
        match self.book.specs.get(id) {
            Some(spec) => Ok(spec),
            None => bail!(
                "there is no spec `{id}`; {}",
                nearest(id, self.book.specs.keys().map(String::as_str))
            ),
        }
    }

    /// A spec's calibrations, newest first, stale ones included.
    pub fn artifacts(&self, spec: &str) -> &[Artifact] {
        self.artifacts.get(spec).map_or(&[], Vec::as_slice)
    }

    pub fn all_artifacts(&self) -> impl Iterator<Item = &Artifact> {
        self.artifacts.values().flatten()
    }

    /// The bundle's own gate model, or else the shipped one.
    pub fn gate_model(&self) -> Option<Arc<gate::Model>> {
        let load = || {
            self.files.get(GATE_MODEL).map_or_else(
                || gate::Model::shipped().ok(),
                |own| gate::Model::from_json(own).ok(),
            )
        };
        self.gate.get_or_init(|| load().map(Arc::new)).clone()
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        files::text(self.files.get(path)?)
    }

    /// The path and text of each file in a folder with this ending.
    pub fn texts<'a>(
        &'a self,
        folder: &'a str,
        ending: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        texts(&self.files, folder, ending)
    }

    pub fn spec_text(&self, spec: &Spec) -> &str {
        self.book
            .spec_files
            .get(&spec.id)
            .and_then(|path| self.text(path))
            .unwrap_or_default()
    }

    /// The name, path and text of every rule pack, used or not.
    pub fn pack_files(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.texts("rulepacks/", ".toml")
            .map(|(path, text)| (pack_name(path), path, text))
    }

    pub fn pack_text(&self, name: &str) -> &str {
        self.pack_files()
            .find(|(own, ..)| *own == name)
            .map_or("", |(.., text)| text)
    }

    pub(crate) fn parse_pack(path: &str, text: &str) -> Result<Pack, Vec<FileProblem>> {
        let located = |found: decigate_rulepacks::Problem| {
            FileProblem::new(path, Problem::new(found.line, found.message, found.fix))
        };
        Pack::parse(text).map_err(|found| found.into_iter().map(located).collect())
    }

    fn load_packs(&mut self, problems: &mut Vec<FileProblem>) {
        let local = self.book.local_caller(None);
        let tenants = self
            .book
            .tenants
            .values()
            .chain([&local.tenant])
            .flat_map(|tenant| &tenant.tripwires);
        let used: std::collections::HashSet<_> = tenants
            .chain(self.book.specs.values().flat_map(|spec| &spec.tripwires))
            .map(String::as_str)
            .collect();
        let parsed = self
            .pack_files()
            .filter(|(name, ..)| used.contains(name))
            .filter_map(|(name, path, text)| {
                Some((
                    name.to_owned(),
                    Self::parse_pack(path, text)
                        .map_err(|found| problems.extend(found))
                        .ok()?,
                ))
            });
        self.packs = parsed.collect();
    }

    fn load_artifacts(&mut self, trust: &Trust, problems: &mut Vec<FileProblem>) {
        for (path, text) in texts(&self.files, "calibration/", ".json") {
            let artifact =
                Artifact::parse(path, text, |id| self.book.specs.get(id).map(Arc::as_ref))
                    .and_then(|artifact| {
                        let misplaced = artifact.is_synthetic() && !trust.root().demo;
                        if misplaced {
                            Err("it counts synthetic examples, which only a demo may do".into())
                        } else {
                            Ok(artifact)
                        }
                    });
            match artifact {
                Ok(artifact) => self
                    .artifacts
                    .entry(artifact.spec.clone())
                    .or_default()
                    .push(artifact),
                Err(message) => problems.push(FileProblem::new(
                    path,
                    Problem::new(None, message, "delete it, and run `decigate calibrate fit`"),
                )),
            }
        }
        self.artifacts.values_mut().for_each(|artifacts| {
            artifacts.sort_by_key(|artifact| std::cmp::Reverse(artifact.created))
        });
    }
}

fn texts<'a>(
    files: &'a Files,
    folder: &'a str,
    ending: &'a str,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let wanted = files
        .iter()
        .filter(move |(path, _)| path.starts_with(folder) && path.to_lowercase().ends_with(ending));
    wanted.filter_map(|(path, bytes)| Some((path.as_str(), files::text(bytes)?)))
}

fn pack_name(path: &str) -> &str {
    path.strip_prefix("rulepacks/")
        .and_then(|name| name.rsplit_once('.'))
        .map_or(path, |(name, _)| name)
}

/// A file that its author expects to govern must never be passed over in silence.
fn misfiled(path: &str, bytes: &[u8]) -> Option<Problem> {
    let lower = path.to_lowercase();
    let endings = FOLDERS
        .iter()
        .find(|(folder, _)| path.starts_with(folder))
        .map(|(_, endings)| *endings);
    let governs = TOP_LEVEL.contains(&path)
        || endings.is_some_and(|endings| endings.iter().any(|ending| lower.ends_with(ending)));
    let (message, fix) = match (files::text(bytes), endings) {
        (Some(text), _) if text.contains("PRIVATE KEY-----") => (
            "a private key must not be in a bundle",
            "move it to keys/".into(),
        ),
        (None, _) if governs => ("this file is not UTF-8 text", "save it as UTF-8".into()),
        _ if governs || lower.ends_with(".md") => return None,
        (_, Some(endings)) => (
            "nothing would read this file",
            format!("end its name in {}, or remove it", endings.join(" or ")),
        ),
        _ if lower.ends_with(".cedar") => (
            "nothing would read this policy",
            "move it into policies/".into(),
        ),
        _ if !path.contains('/') && lower.contains(".toml") => {
            ("nothing would read this file", nearest(path, TOP_LEVEL))
        }
        _ => return None,
    };
    Some(Problem::new(None, message, fix))
}

//! Invariant 12: rules that the trust root's keys have signed.

use std::sync::Arc;

use decigate_backend_api::Pipelines;
use decigate_chain::Controls;
use decigate_policies::FileProblem;
use decigate_signing::{EVERYONE, Excerpt, Files, Manifest, SignedBundle, Trust, VerifiedFiles};
use decigate_specs::{Problem, Spec, json};
use jiff::Timestamp;

use super::approval;
use super::rules::Rules;
use super::warnings::EXPIRY_WARNING;

const PUT_BACK: &str = "put the newest bundle.signed back, or run `decigate bundle sign`";

/// Only the constructors here make one.
#[non_exhaustive]
pub struct VerifiedBundle {
    pub rules: Arc<Rules>,
    pub manifest: Manifest,
    pub digest: String,
    pub signers: Vec<String>,
    pub trust: Trust,
    /// The one tenant whose rules these are, if they came from an excerpt.
    pub tenant: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error(transparent)]
    Signature(#[from] decigate_signing::Error),
    #[error("the bundle has problems:\n{}", lines(.0))]
    Problems(Vec<FileProblem>),
    #[error(
        "the bundle is version {version}, older than version {highest}, which has been in force; \
         {PUT_BACK}"
    )]
    Older { version: u64, highest: u64 },
    #[error("another bundle of version {version} has been in force; {PUT_BACK}")]
    Rival { version: u64 },
    #[error("trust.json is older than one that has been in force; put the newest back")]
    OlderTrustRoot,
    #[error("this excerpt is not one tenant's; run `decigate bundle excerpt --tenant NAME`")]
    NotOneTenant,
}

impl VerifiedBundle {
    /// Reads the bytes of a `bundle.signed`.
    pub fn open(signed: &[u8], trust: Trust) -> Result<Self, BundleError> {
        Self::verify(SignedBundle::parse(signed)?, trust)
    }

    /// Reads what `bundle excerpt` wrote. The digest and the manifest are the whole bundle's.
    pub fn open_excerpt(excerpt: &[u8], trust: Trust) -> Result<Self, BundleError> {
        let excerpt = Excerpt::parse(excerpt)?;
        let tenant = excerpt.proof.tenant.clone();
        if tenant == EVERYONE {
            return Err(BundleError::NotOneTenant);
        }
        Self::compile(excerpt.verify(&trust)?, Some(tenant), trust)
    }

    /// A bundle from the store, under the trust root of its own day.
    pub fn of_the_past(signed: SignedBundle, trust: &Trust) -> Result<Self, BundleError> {
        let (_, then) = Manifest::verify_past(&signed.envelope, trust)?;
        Self::verify(signed, then)
    }

    /// See [`Rules::use_calibrations_for`]. Call it before the rules are shared.
    pub fn use_calibrations_for(&mut self, pipelines: &Pipelines) {
        if let Some(rules) = Arc::get_mut(&mut self.rules) {
            rules.use_calibrations_for(pipelines);
        }
    }

    /// Refuses a rollback, by what the records remember.
    pub fn require_newest(&self, controls: &Controls) -> Result<(), BundleError> {
        let version = self.manifest.version;
        let highest = controls.bundle_version;
        if version < highest {
            return Err(BundleError::Older { version, highest });
        }
        if version == highest && self.digest != controls.bundle {
            return Err(BundleError::Rival { version });
        }
        match &controls.root {
            Some(root) if self.trust.as_of(root).is_none() => Err(BundleError::OlderTrustRoot),
            _ => Ok(()),
        }
    }

    /// What an operator should be told about the expiry, if anything.
    pub fn expiry_warning(&self, now: Timestamp) -> Option<String> {
        let expires = self.manifest.expires;
        if expires.duration_since(now) >= EXPIRY_WARNING {
            return None;
        }
        let state = if now >= expires {
            "expired, so it only delivers escalations, since"
        } else {
            "expires on"
        };
        Some(format!(
            "the bundle {state} {expires:.0}; run `decigate bundle sign`"
        ))
    }

    fn verify(signed: SignedBundle, trust: Trust) -> Result<Self, BundleError> {
        Self::compile(signed.verify(&trust)?, None, trust)
    }

    fn compile(
        verified: VerifiedFiles,
        tenant: Option<String>,
        trust: Trust,
    ) -> Result<Self, BundleError> {
        let unapproved = read(verified.files, tenant.is_some(), &trust);
        Ok(Self {
            rules: Arc::new(valid(with_approvals(unapproved, &trust))?),
            manifest: verified.manifest,
            digest: verified.digest,
            signers: verified.signers,
            trust,
            tenant,
        })
    }
}

/// Reads all that it can of a bundle's files. The rules may govern only if there are no problems.
pub fn compile(files: Files, trust: &Trust) -> (Rules, Vec<FileProblem>) {
    with_approvals(read(files, false, trust), trust)
}

/// As [`compile`], for a check where `trust` is a stand-in that has signed no approval.
pub fn compile_without_signers(files: Files, trust: &Trust) -> (Rules, Vec<FileProblem>) {
    let (rules, mut problems) = read(files, false, trust);
    problems.extend(in_specs(&rules, |spec| {
        approval::problem_but_for_signer(spec, &rules, trust)
    }));
    (rules, problems)
}

pub fn compile_valid(files: Files, trust: &Trust) -> Result<Rules, BundleError> {
    valid(compile(files, trust))
}

/// As [`compile_valid`], for the work that comes before an approval, such as a fit or a diff.
pub fn compile_unapproved(files: Files, trust: &Trust) -> Result<Rules, BundleError> {
    valid(read(files, false, trust))
}

fn with_approvals(
    (rules, mut problems): (Rules, Vec<FileProblem>),
    trust: &Trust,
) -> (Rules, Vec<FileProblem>) {
    problems.extend(in_specs(&rules, |spec| {
        approval::problem(spec, &rules, trust)
    }));
    (rules, problems)
}

fn read(files: Files, is_excerpt: bool, trust: &Trust) -> (Rules, Vec<FileProblem>) {
    let mut problems = Vec::new();
    let rules = Rules::read(files, is_excerpt, trust, &mut problems);
    problems.extend(in_specs(&rules, |spec| {
        too_real_for_a_demo(spec, &rules, trust)
    }));
    (rules, problems)
}

fn in_specs(rules: &Rules, problem_of: impl Fn(&Spec) -> Option<Problem>) -> Vec<FileProblem> {
    let book = &rules.book;
    let mut problems = Vec::new();
    for (spec, path) in book.specs.values().zip(book.spec_files.values()) {
        if let Some(problem) = problem_of(spec) {
            problems.push(FileProblem::new(path, problem));
        }
    }
    problems
}

fn valid((rules, problems): (Rules, Vec<FileProblem>)) -> Result<Rules, BundleError> {
    if problems.is_empty() {
        Ok(rules)
    } else {
        Err(BundleError::Problems(problems))
    }
}

fn too_real_for_a_demo(spec: &Spec, rules: &Rules, trust: &Trust) -> Option<Problem> {
    if !trust.root().demo || !spec.is_sensitive() {
        return None;
    }
    Some(Problem::new(
        json::line_of(rules.spec_text(spec), &["tags".into()]),
        "a demo's trust root cannot sign a clinical or phi spec",
        "make a real deployment with `decigate init`",
    ))
}

fn lines(problems: &[FileProblem]) -> String {
    let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
    lines.join("\n")
}

//! Reading the `bundle/` folder that officers edit.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use decigate_engine::bundle::{self, BundleError, Rules, VerifiedBundle};
use decigate_policies::FileProblem;
use decigate_runtime::deployment::{SIGNED, random_bytes};
use decigate_runtime::{Deployment, files};
use decigate_signing::{Files, KeyRole, PrivateKey, SignedBundle, Trust};

use crate::keys::first_trust;
use decigate_specs::nearest;

const MAX_BYTES: u64 = 64 << 20;
const MAX_FOLDER_DEPTH: usize = 8;

/// Why the working or the signed bundle could not be read.
#[derive(Debug, thiserror::Error)]
pub enum WorkingError {
    #[error(transparent)]
    Deployment(#[from] decigate_runtime::Error),
    #[error(transparent)]
    File(#[from] files::FileError),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Listing(#[from] io::Error),
    #[error("{SIGNED}: {0}")]
    SignedDamaged(decigate_signing::Error),
    #[error("{SIGNED}: {0}")]
    SignedUnusable(BundleError),
    #[error("{SIGNED} has no tenant `{tenant}`; {fix}")]
    NoSuchTenant { tenant: String, fix: String },
    #[error("{SIGNED} is from a release that signed no excerpts; run `decigate bundle sign`")]
    NoExcerpts,
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("bundle/{folder} is nested too deeply; is it a link to its own parent?")]
    TooDeep { folder: String },
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("rename {}: it is not UTF-8", .0.display())]
    NameNotUtf8(PathBuf),
    #[error("bundle/{file} is not a plain file; remove it")]
    NotAFile { file: String },
    #[error("bundle/ is over {} MiB at {file}; keep models and labels outside it", MAX_BYTES >> 20)]
    TooLarge { file: String },
}

/// The working bundle, which must have no problems but for approvals that are still to come.
pub fn working_rules(deployment: &Deployment) -> Result<Rules, WorkingError> {
    rules_in(deployment, deployment)
}

/// As [`working_rules`] for another copy of the bundle, read as `deployment` would read it.
pub fn rules_in(copy: &Deployment, deployment: &Deployment) -> Result<Rules, WorkingError> {
    let trust = trust_or_stand_in(deployment)?;
    Ok(bundle::compile_unapproved(read_working(copy)?, &trust)?)
}

/// As much of the working bundle as can be read, for commands that help to repair it.
pub fn working_draft(deployment: &Deployment) -> Result<Rules, WorkingError> {
    let (rules, _) = compile_working(deployment)?;
    Ok(rules)
}

/// The working bundle and its problems. With no `trust.json`, nobody's signature is checked.
pub fn compile_working(deployment: &Deployment) -> Result<(Rules, Vec<FileProblem>), WorkingError> {
    let files = read_working(deployment)?;
    let trust = trust_or_stand_in(deployment)?;
    if deployment.has_trust() {
        Ok(bundle::compile(files, &trust))
    } else {
        Ok(bundle::compile_without_signers(files, &trust))
    }
}

/// A bare bundle is read as a real deployment would read it, under keys that nobody keeps.
fn trust_or_stand_in(deployment: &Deployment) -> Result<Trust, decigate_runtime::Error> {
    if deployment.has_trust() {
        return deployment.trust();
    }
    let [officer, audit] = [random_bytes()?, random_bytes()?].map(PrivateKey::from_seed);
    let keys = [
        ("officer", KeyRole::Bundle, &officer),
        ("audit", KeyRole::Audit, &audit),
    ];
    Ok(first_trust(false, &keys, &officer)?)
}

/// The rules of `bundle.signed`, even if one of its signers has since been revoked.
pub fn signed_rules(deployment: &Deployment) -> Result<Arc<Rules>, WorkingError> {
    let signed = SignedBundle::parse(&files::read(&deployment.path(SIGNED))?)
        .map_err(WorkingError::SignedDamaged)?;
    let verified = VerifiedBundle::of_the_past(signed, &deployment.trust()?)
        .map_err(WorkingError::SignedUnusable)?;
    Ok(verified.rules)
}

/// One tenant's excerpt of `bundle.signed`: the file for its devices, and what they make of it.
pub fn signed_excerpt(
    deployment: &Deployment,
    tenant: &str,
) -> Result<(Vec<u8>, VerifiedBundle), WorkingError> {
    let cut = SignedBundle::parse(&files::read(&deployment.path(SIGNED))?)
        .and_then(|signed| signed.excerpt(tenant))
        .map_err(WorkingError::SignedDamaged)?;
    let Some(excerpt) = cut else {
        let tenants = &signed_rules(deployment)?.book.tenants;
        if tenants.contains_key(tenant) {
            return Err(WorkingError::NoExcerpts);
        }
        return Err(WorkingError::NoSuchTenant {
            tenant: tenant.into(),
            fix: nearest(tenant, tenants.keys().map(String::as_str)),
        });
    };
    let bytes = serde_json::to_vec(&excerpt)?;
    let bundle = VerifiedBundle::open_excerpt(&bytes, deployment.trust()?)
        .map_err(WorkingError::SignedUnusable)?;
    Ok((bytes, bundle))
}

/// Every file but hidden ones and editors' backups.
pub fn read_working(deployment: &Deployment) -> Result<Files, WorkingError> {
    let mut found = Files::new();
    let mut bytes = 0;
    walk(&deployment.working(""), "", &mut found, &mut bytes)?;
    Ok(found)
}

fn walk(
    folder: &Path,
    prefix: &str,
    found: &mut Files,
    bytes: &mut u64,
) -> Result<(), WorkingError> {
    if prefix.matches('/').count() > MAX_FOLDER_DEPTH {
        return Err(WorkingError::TooDeep {
            folder: prefix.into(),
        });
    }
    let unreadable = |path: &Path, cause| WorkingError::Unreadable {
        path: path.into(),
        cause,
    };
    for entry in std::fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
        let path = entry?.path();
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .ok_or_else(|| WorkingError::NameNotUtf8(path.clone()))?;
        if name.starts_with('.') || name.ends_with('~') {
            continue;
        }
        let metadata = path.metadata().map_err(|cause| unreadable(&path, cause))?;
        if metadata.is_dir() {
            walk(&path, &format!("{prefix}{name}/"), found, bytes)?;
            continue;
        }
        *bytes += metadata.len();
        let file = format!("{prefix}{name}");
        if !metadata.is_file() {
            return Err(WorkingError::NotAFile { file });
        }
        if *bytes > MAX_BYTES {
            return Err(WorkingError::TooLarge { file });
        }
        found.insert(file, files::read(&path)?);
    }
    Ok(())
}

//! Reading the `bundle/` folder that officers edit.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use decigate_engine::bundle::{self, Rules, VerifiedBundle};
use decigate_runtime::deployment::SIGNED;
use decigate_runtime::{Deployment, files};
use decigate_signing::{Files, SignedBundle};

const MAX_BYTES: u64 = 64 << 20;
const MAX_FOLDER_DEPTH: usize = 8;

/// The working bundle, which must have no problems but for approvals that are still to come.
pub fn working_rules(deployment: &Deployment) -> Result<Rules> {
    Ok(bundle::compile_unapproved(
        read_working(deployment)?,
        &deployment.trust()?,
    )?)
}

/// As much of the working bundle as can be read, for commands that help to repair it.
pub fn working_draft(deployment: &Deployment) -> Result<Rules> {
    let (rules, _) = bundle::compile(read_working(deployment)?, &deployment.trust()?);
    Ok(rules)
}

/// The rules of `bundle.signed`, even if one of its signers has since been revoked.
pub fn signed_rules(deployment: &Deployment) -> Result<Arc<Rules>> {
    let signed = SignedBundle::parse(&files::read(&deployment.path(SIGNED))?).context(SIGNED)?;
    let verified = VerifiedBundle::of_the_past(signed, &deployment.trust()?).context(SIGNED)?;
    Ok(verified.rules)
}

/// Every file but hidden ones and editors' backups.
pub fn read_working(deployment: &Deployment) -> Result<Files> {
    let mut found = Files::new();
    let mut bytes = 0;
    walk(&deployment.working(""), "", &mut found, &mut bytes)?;
    Ok(found)
}

fn walk(folder: &Path, prefix: &str, found: &mut Files, bytes: &mut u64) -> Result<()> {
    ensure!(
        prefix.matches('/').count() <= MAX_FOLDER_DEPTH,
        "bundle/{prefix} is nested too deeply; is it a link to its own parent?"
    );
    for entry in
        std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?
    {
        let path = entry?.path();
        let name = path
            .file_name()
            .and_then(|name| name.to_str())
            .with_context(|| format!("rename {}: it is not UTF-8", path.display()))?;
        if name.starts_with('.') || name.ends_with('~') {
            continue;
        }
        let metadata = path
            .metadata()
            .with_context(|| format!("cannot read {}", path.display()))?;
        if metadata.is_dir() {
            walk(&path, &format!("{prefix}{name}/"), found, bytes)?;
            continue;
        }
        *bytes += metadata.len();
        ensure!(
            metadata.is_file(),
            "bundle/{prefix}{name} is not a plain file; remove it"
        );
        ensure!(
            *bytes <= MAX_BYTES,
            "bundle/ is over {} MiB at {prefix}{name}; keep models and labels outside it",
            MAX_BYTES >> 20
        );
        found.insert(format!("{prefix}{name}"), files::read(&path)?);
    }
    Ok(())
}

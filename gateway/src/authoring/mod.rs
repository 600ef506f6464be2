//! What officers and operators do to a deployment's files: start it, add callers, calibrate, sign, manage keys.

pub mod calibrate;
pub mod callers;
pub mod evaluate;
pub mod init;
pub mod keys;
pub mod labels;
pub mod renew;
pub mod sign;
mod table;

use std::sync::Arc;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table};

use crate::auth::Principal;
use crate::bundle::{Rules, read_working};
use crate::files::{self, Access};
use crate::{Deployment, Gateway};

/// Hears how far a long job has got: its stage, steps done, and steps in all.
pub type Progress<'a> = &'a (dyn Fn(&'static str, usize, usize) + Sync);

/// The working bundle, which must have no problems.
pub fn working_rules(deployment: &Deployment) -> Result<Rules> {
    Rules::valid(read_working(deployment)?, &deployment.trust()?)
}

/// As much of the working bundle as can be read, for commands that help to mend it.
pub fn working_draft(deployment: &Deployment) -> Result<Rules> {
    Ok(Rules::compile(read_working(deployment)?, &deployment.trust()?).0)
}

impl Gateway {
    /// The same caller, under the working bundle. Only what is also signed can let data out of the process.
    pub fn drafting(&self, signed: &Principal, spec: &str) -> Result<Principal> {
        let snapshot = self.draft(working_rules(&self.deployment)?)?;
        snapshot.rules.spec(spec)?;
        if signed.tenant() == decigate_policies::LOCAL_TENANT {
            return Ok(Principal::local(snapshot, Some(spec)));
        }
        let caller = snapshot
            .rules
            .book
            .callers
            .get(&signed.caller.id())
            .map(Arc::clone)
            .context("the working bundle no longer has this caller")?;
        Ok(Principal {
            snapshot,
            caller,
            actor: signed.actor.clone(),
        })
    }
}

/// Changes one table of a working TOML file, making it if need be, and keeps the author's comments and layout.
pub(crate) fn edit_table(
    deployment: &Deployment,
    file: &str,
    path: &[&str],
    edit: impl FnOnce(&mut dyn toml_edit::TableLike) -> Result<()>,
) -> Result<()> {
    let location = deployment.working(file);
    // Two commands at once must not lose each other's change.
    let lock = std::fs::File::create(deployment.path(".lock"))
        .context("cannot write to the deployment's folder")?;
    lock.lock()?;
    let source = if location.exists() {
        files::read_text(&location)?
    } else {
        String::new()
    };
    let mut document: DocumentMut = source
        .parse()
        .with_context(|| format!("bundle/{file} is not valid TOML; run `decigate bundle check`"))?;
    let mut table = document.as_item_mut();
    for key in path {
        let mut fresh = Table::new();
        fresh.set_implicit(true);
        let inline = table.is_inline_table();
        let parent = table.as_table_like_mut().with_context(|| {
            format!("bundle/{file} is not laid out in tables; run `decigate bundle check`")
        })?;
        table = parent.entry(key).or_insert(if inline {
            toml_edit::value(fresh.into_inline_table())
        } else {
            Item::Table(fresh)
        });
    }
    edit(
        table
            .as_table_like_mut()
            .with_context(|| format!("in bundle/{file}, {} is not a table", path.join(".")))?,
    )?;
    files::write(&location, document.to_string(), Access::Usual)
}

pub(crate) fn set_texts<const N: usize>(
    table: &mut dyn toml_edit::TableLike,
    texts: [(&str, &str); N],
) {
    for (key, text) in texts {
        table.insert(key, toml_edit::value(text));
    }
}

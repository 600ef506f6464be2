//! Changing a working TOML file as its author would.

use anyhow::{Context, Result};
use decigate_runtime::Deployment;
use decigate_runtime::files::{self, Access};
use toml_edit::{DocumentMut, Item, Table};

/// Changes one table of a working TOML file, making it if need be, and keeps the author's comments and layout.
pub fn edit_table(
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
    Ok(files::write(
        &location,
        document.to_string(),
        Access::Usual,
    )?)
}

pub fn set_texts<const N: usize>(table: &mut dyn toml_edit::TableLike, texts: [(&str, &str); N]) {
    for (key, text) in texts {
        table.insert(key, toml_edit::value(text));
    }
}

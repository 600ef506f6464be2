//! Reading and writing files so that a crash never leaves half of one.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// For any file that is read whole. A signed bundle of the largest size is well under it.
const MAX_BYTES: u64 = 512 << 20;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Owner,
    Usual,
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let cannot = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(cannot)?;
    // A pipe has no length until it has been read.
    let fits = file.metadata().with_context(cannot)?.len() <= MAX_BYTES
        && file
            .take(MAX_BYTES + 1)
            .read_to_end(&mut bytes)
            .with_context(cannot)? as u64
            <= MAX_BYTES;
    ensure!(
        fits,
        "{} is over {} MiB; check that it is the right file, or use part of it",
        path.display(),
        MAX_BYTES >> 20
    );
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String> {
    Ok(text(&read(path)?)
        .with_context(|| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?
        .to_owned())
}

/// UTF-8, without a byte order mark.
pub fn text(bytes: &[u8]) -> Option<&str> {
    // UTF-16 without a mark passes as UTF-8, with a NUL in every other byte.
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains('\0'))
        .map(|text| text.trim_start_matches('\u{feff}'))
}

pub fn write(path: &Path, content: impl AsRef<[u8]>, access: Access) -> Result<()> {
    let mut file = stage(path, access)?;
    file.write_all(content.as_ref())
        .with_context(|| format!("cannot write {}", path.display()))?;
    publish(file, path)
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
    write(
        path,
        serde_json::to_string_pretty(value)? + "\n",
        Access::Usual,
    )
}

/// A hidden file beside `path`, to fill and then [`publish`].
pub fn stage(path: &Path, access: Access) -> Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(
        if access == Access::Owner {
            0o600
        } else {
            0o666
        },
    ));
    let staged = std::fs::create_dir_all(folder_of(path))
        .and_then(|()| builder.tempfile_in(folder_of(path)));
    staged.with_context(|| format!("cannot write {}", path.display()))
}

/// Puts a staged file in place, durably.
pub fn publish(file: NamedTempFile, path: &Path) -> Result<()> {
    let publishing = || {
        file.as_file().sync_all()?;
        file.persist(path)?;
        if cfg!(unix) {
            File::open(folder_of(path))?.sync_all()
        } else {
            Ok(())
        }
    };
    publishing().with_context(|| format!("cannot write {}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

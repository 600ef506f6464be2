//! Reading and writing files so that a crash never leaves half of one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub use decigate_engine::bundle::text;
use tempfile::NamedTempFile;

/// For any file that is read whole. A signed bundle of the largest size is well under it.
const MAX_BYTES: u64 = 512 << 20;

/// Who may read a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Owner,
    Usual,
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error(
        "{} is over {} MiB; check that it is the right file, or use part of it",
        .0.display(),
        MAX_BYTES >> 20
    )]
    TooLarge(PathBuf),
    #[error("{} is not UTF-8 text; save it as UTF-8", .0.display())]
    NotText(PathBuf),
}

pub fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let cannot_read = |cause| FileError::Read {
        path: path.into(),
        cause,
    };
    let file = File::open(path).map_err(cannot_read)?;
    if file.metadata().map_err(cannot_read)?.len() > MAX_BYTES {
        return Err(FileError::TooLarge(path.into()));
    }
    // A pipe has no length until it has been read.
    let mut bytes = Vec::new();
    file.take(MAX_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(cannot_read)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(FileError::TooLarge(path.into()));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path) -> Result<String, FileError> {
    match text(&read(path)?) {
        Some(text) => Ok(text.to_owned()),
        None => Err(FileError::NotText(path.into())),
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>, access: Access) -> Result<(), FileError> {
    let mut file = stage(path, access)?;
    file.write_all(content.as_ref())
        .map_err(cannot_write(path))?;
    publish(file, path)
}

pub fn write_json(path: &Path, value: &impl serde::Serialize) -> Result<(), FileError> {
    let json = serde_json::to_string_pretty(value).map_err(io::Error::from);
    write(
        path,
        json.map_err(cannot_write(path))? + "\n",
        Access::Usual,
    )
}

/// A hidden file beside `path`, to fill and then [`publish`].
pub fn stage(path: &Path, access: Access) -> Result<NamedTempFile, FileError> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    {
        let mode = if access == Access::Owner {
            0o600
        } else {
            0o666
        };
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
    }
    std::fs::create_dir_all(folder_of(path)).map_err(cannot_write(path))?;
    builder
        .tempfile_in(folder_of(path))
        .map_err(cannot_write(path))
}

/// Puts a staged file in place, durably.
pub fn publish(file: NamedTempFile, path: &Path) -> Result<(), FileError> {
    let publishing = || {
        file.as_file().sync_all()?;
        file.persist(path)?;
        if cfg!(unix) {
            File::open(folder_of(path))?.sync_all()
        } else {
            Ok(())
        }
    };
    publishing().map_err(cannot_write(path))
}

pub(crate) fn cannot_write(path: &Path) -> impl Fn(io::Error) -> FileError {
    |cause| FileError::Write {
        path: path.into(),
        cause,
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    }
}

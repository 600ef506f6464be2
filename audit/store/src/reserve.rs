//! Disk space that is held in a file, and given up in steps when something urgent finds none.
//!
//! The file's length is the whole state, so every process on a store sees the same one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::urgency::Urgency;

const STEPS: u64 = 32;
/// A reserve takes at most one part in this many of its disk.
const DISK_SHARE: u64 = 8;

#[derive(Clone, Debug)]
pub struct Reserve {
    path: PathBuf,
    size: u64,
}

impl Reserve {
    /// Holds nothing until [`Self::refill`].
    pub fn new(path: PathBuf, size: u64) -> Self {
        let disk = fs4::total_space(folder_of(&path))
            .ok()
            .filter(|&disk| disk > 0);
        let size = disk.map_or(size, |disk| size.min(disk / DISK_SHARE));
        Self { path, size }
    }

    /// Takes back what was given up, if the disk has room to spare. Returns the bytes it lacks.
    pub fn refill(&self) -> u64 {
        let missing = self.size.saturating_sub(self.held());
        if missing == 0 {
            return 0;
        }
        // The margin keeps this from taking back a step that another process is about to use.
        let margin = self.size / 8;
        let free = fs4::available_space(folder_of(&self.path));
        if free.is_ok_and(|free| free < missing + margin) {
            return missing;
        }
        if let Err(error) = self.allocate() {
            // The disk has room, so this is no reason to refuse records.
            tracing::debug!(%error, "no space could be reserved");
        }
        0
    }

    /// Frees one step, unless the rest is kept for something more urgent. Returns whether it did.
    pub fn release(&self, urgency: Urgency) -> bool {
        let held = self.held();
        let floor = self.floor(urgency);
        if held <= floor {
            return false;
        }
        let left = held.saturating_sub(self.size.div_ceil(STEPS)).max(floor);
        let file = File::options().write(true).open(&self.path);
        file.and_then(|file| file.set_len(left)).is_ok()
    }

    /// Whether a write may go ahead while `missing` bytes are given up. If it could not have freed
    /// them itself, it would be using space that was freed for something more urgent.
    pub(crate) fn admits(&self, urgency: Urgency, missing: u64) -> bool {
        self.size.saturating_sub(missing) >= self.floor(urgency)
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    fn floor(&self, urgency: Urgency) -> u64 {
        match urgency {
            Urgency::Ordinary => self.size,
            Urgency::Escalation => self.size / 4 * 3,
            Urgency::Control => 0,
        }
    }

    fn held(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }

    fn allocate(&self) -> io::Result<()> {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(&self.path)?;
        if fs4::FileExt::allocate(&file, self.size).is_ok() && self.held() >= self.size {
            return Ok(());
        }
        // Some file systems reserve only what is written, and would compress zeros away.
        let missing = self.size.saturating_sub(file.seek(SeekFrom::End(0))?);
        let noise = blake3::Hasher::new().finalize_xof();
        io::copy(&mut noise.take(missing), &mut file)?;
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

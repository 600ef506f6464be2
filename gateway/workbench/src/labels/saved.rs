//! The progress file that `decigate label` keeps beside its input: row keys and labels, no text.
//!
//! It is a log of JSON lines, in which a row's last entry stands. Whoever appends holds the file's
//! lock and has first read to its end, so several processes can share it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use decigate_specs::Spec;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Truth;

#[derive(Debug, thiserror::Error)]
pub enum ProgressError {
    #[error(
        "cannot keep labels in {}: {cause}; use a folder that you can write to",
        path.display()
    )]
    Io { path: PathBuf, cause: io::Error },
    #[error("line {line} of {} is damaged; delete that line", path.display())]
    Damaged { path: PathBuf, line: usize },
}

/// A digest of a row's text. It outlasts sorting the file and adding rows, and since digests are
/// as good as random, their order is a shuffle on which every process agrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub(crate) [u8; 12]);

impl From<Key> for String {
    fn from(key: Key) -> Self {
        hex::encode(key.0)
    }
}

impl TryFrom<String> for Key {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

impl Key {
    pub(crate) fn of(state: &Value) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("decigate row key");
        match state {
            // Saving a file on another system may change its line ends.
            Value::String(text) => text.trim().split('\r').for_each(|part| {
                hasher.update(part.as_bytes());
            }),
            other => {
                hasher.update(other.to_string().as_bytes());
            }
        }
        let mut key = [0; 12];
        hasher.finalize_xof().fill(&mut key);
        Self(key)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub row: Key,
    /// The random name of a browser's tab.
    pub by: String,
    #[serde(flatten)]
    pub mark: Mark,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub(crate) enum Mark {
    /// Someone is looking at the row. This also takes back whatever was said of it before.
    Open {
        until: Timestamp,
    },
    Labelled(Saved),
    Skipped,
    /// It tripped a tripwire, and a person has read it.
    Seen,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// By question: an option, or null for none of them. One that did not apply is left out.
    pub labels: BTreeMap<String, Option<String>>,
    pub picked: bool,
    /// A digest of the options that were on offer.
    pub options: String,
}

impl Saved {
    pub fn truths(&self, spec: &Spec) -> Vec<Truth> {
        let truth = |(name, question)| match self.labels.get(name) {
            Some(Some(option)) => Truth::of(question, &option.as_str().into()),
            _ => Truth::Blank,
        };
        spec.asked().map(truth).collect()
    }
}

/// The entries that stand, as far as the file has been read.
pub(crate) struct Progress {
    path: PathBuf,
    /// Each with its line.
    entries: HashMap<Key, (usize, Entry)>,
    bytes_read: u64,
    lines_read: usize,
}

/// The file, read to its end and closed to other writers.
pub(crate) struct Locked<'a> {
    pub progress: &'a mut Progress,
    file: File,
    /// A crash cut the last line short.
    is_torn: bool,
}

impl Progress {
    /// Nothing is read until [`lock`](Self::lock).
    pub fn beside(input: &Path, spec: &Spec) -> Self {
        // A folder may be given as `inbox/` or as `.`.
        let input = if input.is_dir() {
            input.canonicalize().unwrap_or(input.into())
        } else {
            input.into()
        };
        let mut path = input.into_os_string();
        path.push(format!(".{}.labels", spec.id));
        Self {
            path: path.into(),
            entries: HashMap::new(),
            bytes_read: 0,
            lines_read: 0,
        }
    }

    /// `None` if nobody has labelled this input for this spec.
    pub fn read(input: &Path, spec: &Spec) -> Result<Option<Self>, ProgressError> {
        let mut progress = Self::beside(input, spec);
        if !progress.path.is_file() {
            return Ok(None);
        }
        let mut file = File::open(&progress.path).map_err(progress.failed())?;
        progress.catch_up(&mut file)?;
        Ok(Some(progress))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn entry(&self, row: Key) -> Option<&Entry> {
        self.entries.get(&row).map(|(_, entry)| entry)
    }

    pub fn label(&self, row: Key) -> Option<&Saved> {
        match &self.entry(row)?.mark {
            Mark::Labelled(saved) => Some(saved),
            _ => None,
        }
    }

    /// Each entry that stands, with its line, in no order.
    pub fn entries(&self) -> impl Iterator<Item = &(usize, Entry)> {
        self.entries.values()
    }

    pub fn lock(&mut self) -> Result<Locked<'_>, ProgressError> {
        let opening = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path);
        let mut file = opening.map_err(self.failed())?;
        file.lock().map_err(self.failed())?;
        let is_torn = self.catch_up(&mut file)?;
        Ok(Locked {
            progress: self,
            file,
            is_torn,
        })
    }

    /// Reads the whole lines that are new, and says whether part of one follows them.
    fn catch_up(&mut self, file: &mut File) -> Result<bool, ProgressError> {
        // The user has deleted it, or some of it, to start again.
        if file.metadata().map_err(self.failed())?.len() < self.bytes_read {
            self.entries.clear();
            self.bytes_read = 0;
            self.lines_read = 0;
        }
        let mut new = Vec::new();
        file.seek(SeekFrom::Start(self.bytes_read))
            .map_err(self.failed())?;
        file.read_to_end(&mut new).map_err(self.failed())?;
        for text in new.split_inclusive(|&byte| byte == b'\n') {
            let line = self.lines_read + 1;
            let is_whole = text.ends_with(b"\n");
            match serde_json::from_slice::<Entry>(text.trim_ascii()) {
                Ok(entry) => drop(self.entries.insert(entry.row, (line, entry))),
                // What a crash leaves was never confirmed to the page.
                Err(error) if error.is_eof() || !is_whole || text.contains(&0) => {}
                Err(_) => {
                    return Err(ProgressError::Damaged {
                        path: self.path.clone(),
                        line,
                    });
                }
            }
            if !is_whole {
                return Ok(true);
            }
            self.lines_read = line;
            self.bytes_read += text.len() as u64;
        }
        Ok(false)
    }

    fn failed(&self) -> impl FnOnce(io::Error) -> ProgressError + '_ {
        |cause| ProgressError::Io {
            path: self.path.clone(),
            cause,
        }
    }
}

impl Locked<'_> {
    /// The entry is on the disk when this returns.
    pub fn append(&mut self, entry: &Entry) -> Result<(), ProgressError> {
        let writing = |file: &mut File| {
            let mut line = if self.is_torn {
                b"\n".to_vec()
            } else {
                Vec::new()
            };
            serde_json::to_writer(&mut line, entry)?;
            line.push(b'\n');
            file.write_all(&line)?;
            file.sync_data()
        };
        writing(&mut self.file).map_err(self.progress.failed())?;
        self.is_torn = self.progress.catch_up(&mut self.file)?;
        Ok(())
    }
}

//! An mbox, or a folder of .eml files: one row for each message.

use std::path::{Path, PathBuf};

use decigate_runtime::files::{self, FileError};
use mail_parser::mailbox::mbox::MessageIterator;
use mail_parser::{Message, MessageParser};
use serde_json::Value;

use super::{Row, Table, TableError};

const COLUMNS: [&str; 4] = ["state", "date", "ref", "from"];

/// An envelope line and then a header, which a table's title such as "From March" is not.
pub(super) fn is_mbox(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n');
    let has_envelope = lines.next().is_some_and(|line| line.starts_with(b"From "));
    let second = String::from_utf8_lossy(lines.next().unwrap_or_default());
    let is_name = |name: &str| {
        name.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    has_envelope
        && second
            .split_once(':')
            .is_some_and(|(name, _)| is_name(name))
}

pub(super) fn mbox(bytes: &[u8]) -> Table {
    // Reading from memory cannot fail.
    table(
        MessageIterator::new(bytes)
            .flatten()
            .map(|message| message.unwrap_contents()),
    )
}

/// Messages are numbered in the order of their paths.
pub(super) fn folder(path: &Path) -> Result<Table, TableError> {
    let mut paths = Vec::new();
    list(path, &mut paths).map_err(|cause| FileError::Read {
        path: path.into(),
        cause,
    })?;
    if paths.is_empty() {
        return Err(TableError::NoMail);
    }
    paths.sort();
    let messages: Result<Vec<_>, _> = paths.iter().map(|path| files::read(path)).collect();
    Ok(table(messages?))
}

fn list(folder: &Path, paths: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        // macOS leaves a hidden `._NAME.eml` beside each file that it copies.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type()?.is_dir() {
            list(&entry.path(), paths)?;
        } else if ending(&entry.path()) == "eml" {
            paths.push(entry.path());
        }
    }
    Ok(())
}

pub(super) fn table(messages: impl IntoIterator<Item = Vec<u8>>) -> Table {
    let rows = (1..)
        .zip(messages)
        .map(|(number, message)| row(number, &message))
        .collect();
    Table {
        headings: COLUMNS.map(String::from).to_vec(),
        rows,
        is_mail: true,
    }
}

fn row(number: usize, bytes: &[u8]) -> Row {
    let headers = MessageParser::new()
        .parse_headers(bytes)
        .unwrap_or_default();
    let date = headers
        .date()
        .filter(|date| date.is_valid())
        .map(|date| date.to_rfc3339());
    let sender = headers.from().and_then(|from| from.first()?.address());
    let cells: [Value; 4] = [
        as_text(bytes).into(),
        date.into(),
        headers.message_id().into(),
        sender.into(),
    ];
    Row::new(number, COLUMNS.map(String::from).into_iter().zip(cells))
}

/// A state is UTF-8, so a message in raw 8-bit text is written again from its subject and bodies.
fn as_text(bytes: &[u8]) -> String {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.trim_start_matches('\u{feff}').into();
    }
    let message: Message = MessageParser::new().parse(bytes).unwrap_or_default();
    let bodies: Vec<_> = (0..message.text_body_count())
        .filter_map(|part| message.body_text(part))
        .collect();
    format!(
        "Subject: {}\n\n{}",
        message.subject().unwrap_or_default(),
        bodies.join("\n\n")
    )
}

pub(super) fn ending(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

//! Asking for the passphrase of a key.

use std::io;
use std::path::Path;

use anyhow::{Result, ensure};

/// The passphrase of an encrypted key file.
pub fn of_key(path: &Path) -> io::Result<String> {
    ask(&format!("Passphrase for {}: ", path.display()))
}

/// A passphrase for a new key, if one is wanted.
pub fn for_new_key(wanted: bool) -> Result<Option<String>> {
    if !wanted {
        return Ok(None);
    }
    let first = ask("New passphrase: ")?;
    ensure!(
        !first.is_empty() && first == ask("Again: ")?,
        "the passphrases are empty or differ; try again"
    );
    Ok(Some(first))
}

/// `DECIGATE_PASSPHRASE`, or else what is typed at the terminal.
fn ask(prompt: &str) -> io::Result<String> {
    if let Ok(passphrase) = std::env::var("DECIGATE_PASSPHRASE") {
        return Ok(passphrase);
    }
    rpassword::prompt_password(prompt).map_err(|cause| {
        io::Error::other(format!(
            "there is no terminal to ask for the passphrase; set DECIGATE_PASSPHRASE: {cause}"
        ))
    })
}

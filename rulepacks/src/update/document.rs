//! A pack's text, as TOML and in plain form.

use toml_edit::DocumentMut;

use super::UpdateError;
use crate::Pack;

pub(super) fn read(toml: &str) -> Result<DocumentMut, UpdateError> {
    let invalid = |_| UpdateError::Invalid(Pack::parse(toml).err().unwrap_or_default());
    plain(toml).parse().map_err(invalid)
}

/// Without what an editor may have changed in saving it.
pub(super) fn plain(toml: &str) -> String {
    toml.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

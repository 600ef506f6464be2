//! Reading a model's JSON files.

use serde::de::DeserializeOwned;

use crate::error::Error;

/// Gives a verified model file by its flat name.
pub(super) type Files<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

pub(super) fn required(read: Files<'_>, file: &'static str) -> Result<Vec<u8>, Error> {
    read(file).ok_or(Error::FileNeeded { file })
}

pub(super) fn parse<T: DeserializeOwned>(file: &'static str, bytes: &[u8]) -> Result<T, Error> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(json).map_err(|error| Error::malformed(file, error))
}

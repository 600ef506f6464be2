//! A bundle's files, in memory and as they are written in JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::dsse::encoded;

/// A bundle's contents, by path relative to `bundle/`.
pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content(#[serde(with = "encoded")] pub Vec<u8>);

pub(crate) fn encode(files: Files) -> BTreeMap<String, Content> {
    let files = files.into_iter();
    files.map(|(path, bytes)| (path, Content(bytes))).collect()
}

pub(crate) fn decode(files: BTreeMap<String, Content>) -> Files {
    let files = files.into_iter();
    files.map(|(path, content)| (path, content.0)).collect()
}

//! The tables of `backends.toml`.

use indexmap::IndexMap;
use serde::Deserialize;

use crate::{Auto, Backend, ModelEntry};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct BackendsFile {
    pub format: Option<u32>,
    pub backend: IndexMap<String, Backend>,
    pub model: IndexMap<String, ModelEntry>,
    pub alias: IndexMap<String, Vec<String>>,
    pub auto: Option<Auto>,
}

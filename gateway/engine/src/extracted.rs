//! The items of an extraction.

use std::sync::Arc;

use decigate_specs::Spec;
use serde_json::{Map, Value};

use crate::citation::Citation;

/// What an extraction found. It is released with its reply, and is in no record.
#[derive(Clone, Debug, Default)]
pub struct Extracted {
    /// As it stood when the items were extracted.
    pub spec: Option<Arc<Spec>>,
    pub items: Vec<Item>,
    /// How many more were dropped, because the source does not hold their quotations.
    pub rejected: usize,
}

/// An item whose quotation is in the source. The spec's questions have yet to read it.
#[derive(Clone, Debug)]
pub struct Item {
    pub fields: Map<String, Value>,
    pub quotation: String,
    pub citations: Vec<Citation>,
}

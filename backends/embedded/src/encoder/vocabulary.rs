//! A model's tokenizer and control tokens.

use decigate_specs::Reason;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::files::{Files, parse, required};
use crate::error::Error;

const TOKENIZER: &str = "tokenizer.json";
const CONFIG: &str = "tokenizer_config.json";

pub(super) struct Vocabulary {
    tokenizer: Tokenizer,
    pub cls: u32,
    pub sep: u32,
    pub mask: u32,
    pub pad: u32,
}

impl Vocabulary {
    pub fn load(read: Files<'_>) -> Result<Self, Error> {
        let config: Value = parse(CONFIG, &required(read, CONFIG)?)?;
        let mut tokenizer: Tokenizer = parse(TOKENIZER, &required(read, TOKENIZER)?)?;
        // The file may ask for silent truncation.
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(Error::tokenizer)?;
        // A caller's `[SEP]` is spelled out like any other text, so it cannot forge the row's
        // structure.
        tokenizer.set_encode_special_tokens(true);
        let id = |role: &'static str| {
            let spelling = config
                .get(role)
                .and_then(|token| token.get("content").unwrap_or(token).as_str());
            spelling
                .and_then(|spelling| tokenizer.token_to_id(spelling))
                .ok_or(Error::ControlToken { role })
        };
        let cls = id("cls_token")?;
        let sep = id("sep_token")?;
        let mask = id("mask_token")?;
        let pad = id("pad_token")?;
        Ok(Self {
            tokenizer,
            cls,
            sep,
            mask,
            pad,
        })
    }

    /// All of `text`, with no control token in it.
    pub fn ids(&self, text: &str) -> Result<Vec<u32>, Reason> {
        let encoding = self
            .tokenizer
            .encode_fast(text, false)
            .map_err(|_| Reason::Unsupported)?;
        // A tokenizer that does not mark these as special can still produce them.
        if encoding
            .get_ids()
            .iter()
            .any(|id| [self.cls, self.sep, self.mask, self.pad].contains(id))
        {
            return Err(Reason::Unsupported);
        }
        Ok(encoding.get_ids().to_vec())
    }
}

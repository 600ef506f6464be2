//! Turns text into tokens, and tokens into the start of a pass.

use std::time::Instant;

use decigate_rulepacks::gate::{self, Token};
use decigate_specs::Reason;
use tokenizers::Tokenizer;

use super::pass::{Input, Pass, Stages};
use crate::error::Error;

/// Word pieces in one run, besides the markers and the model's prefix.
pub(super) const MAX_TOKENS: usize = 254;
/// Text longer than this for each token allowed is refused before it is tokenised.
const MAX_BYTES_PER_TOKEN: usize = 32;

pub(super) struct Reader {
    tokenizer: Tokenizer,
    /// The start marker, and the model's prefix.
    opening: Vec<u32>,
    end_marker: u32,
    input: Input,
}

impl Reader {
    pub fn new(tokenizer: &[u8], prefix: &str, input: Input) -> Result<Self, Error> {
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(Error::tokenizer)?;
        // Published files pad and silently cut; and a caller's "[SEP]" must stay text.
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(Error::tokenizer)?;
        tokenizer.set_encode_special_tokens(true);
        let markers = tokenizer.encode("", true).map_err(Error::tokenizer)?;
        let &[start_marker, end_marker] = markers.get_ids() else {
            return Err(Error::tokenizer("it must mark the start and end of a text"));
        };
        let prefix = tokenizer.encode(prefix, false).map_err(Error::tokenizer)?;
        let mut opening = vec![start_marker];
        opening.extend(prefix.get_ids());
        Ok(Self {
            tokenizer,
            opening,
            end_marker,
            input,
        })
    }

    /// All of the text's tokens, which may be none.
    pub fn tokens(&self, text: &str, limit: usize) -> Result<Vec<u32>, Reason> {
        if text.len() > limit * MAX_BYTES_PER_TOKEN {
            return Err(Reason::InputTooLong);
        }
        let encoding = self
            .tokenizer
            .encode_fast(text, false)
            .map_err(|_| Reason::Unsupported)?;
        if encoding.len() > limit {
            return Err(Reason::InputTooLong);
        }
        Ok(encoding.get_ids().into())
    }

    /// As [`Self::tokens`], for a text that must say something.
    pub fn some_tokens(&self, text: &str, limit: usize) -> Result<Vec<u32>, Reason> {
        let ids = self.tokens(text, limit)?;
        if ids.is_empty() {
            return Err(Reason::EmptyInput);
        }
        Ok(ids)
    }

    pub fn pass(&self, ids: &[u32]) -> Result<Pass, Reason> {
        let marked = [self.opening.as_slice(), ids, &[self.end_marker]].concat();
        Pass::new(&marked, &self.input)
    }
}

/// Gives the gate a vector for each token.
pub(super) struct TokenReader<'a> {
    pub reader: &'a Reader,
    pub stages: &'a mut Stages,
    pub deadline: Option<Instant>,
}

impl gate::Encode for TokenReader<'_> {
    fn encode(&mut self, text: &str) -> Option<Vec<Token>> {
        let encoding = self.reader.tokenizer.encode(text, false).ok()?;
        let is_late = self.deadline.is_some_and(|due| Instant::now() > due);
        if encoding.len() > MAX_TOKENS || is_late {
            return None;
        }
        let pass = self.reader.pass(encoding.get_ids()).ok()?;
        let pass = pass.finish(self.stages).ok()?;
        let vectors = pass.states().ok()?.skip(self.reader.opening.len());
        let places = encoding.get_ids().iter().zip(encoding.get_offsets());
        let mut tokens = Vec::new();
        for ((&id, &(start, end)), vector) in places.zip(vectors) {
            tokens.push(Token {
                id,
                start,
                end,
                vector: vector.into(),
            });
        }
        Some(tokens)
    }
}

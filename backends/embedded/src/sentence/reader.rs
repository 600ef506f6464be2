//! Turns text into tokens, and tokens into the start of a pass.

use std::time::Instant;

use decigate_rulepacks::gate::{self, Token};
use decigate_specs::Reason;
use tokenizers::Tokenizer;

use super::pass::{Input, Pass, Stages};
use super::unigram::Unigram;
use crate::error::Error;

/// Word pieces in one run, besides the markers and the model's prefix.
pub(super) const MAX_TOKENS: usize = 254;
/// Text longer than this for each token allowed is refused before it is tokenised.
const MAX_BYTES_PER_TOKEN: usize = 32;

pub(super) struct Reader {
    splitter: Splitter,
    /// The start marker, and the model's prefix.
    opening: Vec<u32>,
    end_marker: u32,
    input: Input,
}

enum Splitter {
    Library(Box<Tokenizer>),
    Unigram(Box<Unigram>),
}

impl Splitter {
    fn library(file: &[u8]) -> tokenizers::Result<Self> {
        let mut tokenizer = Tokenizer::from_bytes(file)?;
        // Published files pad and silently cut; and a caller's "[SEP]" must stay text.
        tokenizer.with_padding(None).with_truncation(None)?;
        tokenizer.set_encode_special_tokens(true);
        Ok(Self::Library(Box::new(tokenizer)))
    }

    fn ids(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        match self {
            Self::Library(tokenizer) => Ok(tokenizer.encode_fast(text, false)?.get_ids().into()),
            Self::Unigram(unigram) => unigram.ids(text),
        }
    }
}

impl Reader {
    pub fn new(tokenizer: &[u8], prefix: &str, input: Input) -> Result<Self, Error> {
        // An exported graph keeps the library's tokens, which its stored calibrations rest on.
        let unigram = match input {
            Input::Vectors(_) => Unigram::read(tokenizer),
            Input::Ids { .. } => None,
        };
        let splitter = match unigram {
            Some(unigram) => Splitter::Unigram(Box::new(unigram)),
            None => Splitter::library(tokenizer).map_err(Error::tokenizer)?,
        };
        let markers = match &splitter {
            Splitter::Library(tokenizer) => tokenizer.encode("", true),
            Splitter::Unigram(unigram) => unigram.markers(),
        };
        let markers = markers.map_err(Error::tokenizer)?;
        let &[start_marker, end_marker] = markers.get_ids() else {
            return Err(Error::tokenizer("it must mark the start and end of a text"));
        };
        let mut opening = vec![start_marker];
        opening.extend(splitter.ids(prefix).map_err(Error::tokenizer)?);
        Ok(Self {
            splitter,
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
        let ids = self.splitter.ids(text).map_err(|_| Reason::Unsupported)?;
        if ids.len() > limit {
            return Err(Reason::InputTooLong);
        }
        Ok(ids)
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
        // Only the library says where in the text each token is.
        let Splitter::Library(tokenizer) = &self.reader.splitter else {
            return None;
        };
        let encoding = tokenizer.encode(text, false).ok()?;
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

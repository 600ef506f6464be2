//! Passages that go through a model's stages in step, as one job.

use std::time::{Duration, Instant};

use decigate_sentence::MAX_TOKENS;
use decigate_specs::Reason;

use super::pass::{Pass, Stages};
use super::reader::Reader;
use crate::workers::MIN_SIZE;

const USUAL_BYTES_PER_TOKEN: usize = 4;

/// Text is tokenised on the model's thread, since that is work too.
pub(super) enum Passage {
    /// A whole input, which is refused if it has no token.
    Whole(String),
    /// A part of an input, which may have none.
    Part(String),
    Tokens(Vec<u32>),
}

#[derive(Default)]
pub(super) struct Batch {
    /// Bytes of text, as a round counts them.
    pub size: usize,
    /// Time spent on it so far.
    pub busy: Duration,
    /// Whether each stage gives a vector, and not only the last.
    every_stage: bool,
    waiting: Vec<Passage>,
    passes: Vec<Pass>,
    vectors: Vec<Vec<f32>>,
}

impl Passage {
    pub fn size(&self) -> usize {
        let bytes = match self {
            Self::Whole(text) | Self::Part(text) => text.len(),
            Self::Tokens(ids) => ids.len() * USUAL_BYTES_PER_TOKEN,
        };
        bytes.max(MIN_SIZE)
    }

    pub fn into_tokens(self, reader: &Reader) -> Result<Vec<u32>, Reason> {
        match self {
            Self::Whole(text) => reader.tokeniser.some_tokens(&text, MAX_TOKENS),
            Self::Part(text) => reader.tokeniser.tokens(&text, MAX_TOKENS),
            Self::Tokens(ids) => Ok(ids),
        }
    }
}

impl Batch {
    /// Gives a vector for each stage of one text.
    pub fn of_layers(text: String) -> Self {
        let passage = Passage::Whole(text);
        Self {
            size: passage.size(),
            every_stage: true,
            waiting: vec![passage],
            ..Self::default()
        }
    }

    /// Batches of at most `room` bytes, or of one passage. Together they give a vector for each
    /// passage, in order.
    pub fn split(passages: Vec<Passage>, room: usize) -> Vec<Self> {
        let mut batches: Vec<Self> = Vec::new();
        for passage in passages {
            let size = passage.size();
            match batches.last_mut() {
                Some(batch) if batch.size + size <= room => {
                    batch.size += size;
                    batch.waiting.push(passage);
                }
                _ => batches.push(Self {
                    size,
                    waiting: vec![passage],
                    ..Self::default()
                }),
            }
        }
        batches
    }

    /// Takes each passage through one more stage. Gives the vectors after the last.
    pub fn step(
        &mut self,
        reader: &Reader,
        stages: &mut Stages,
    ) -> Result<Option<Vec<Vec<f32>>>, Reason> {
        let began = Instant::now();
        for passage in self.waiting.drain(..) {
            self.passes
                .push(reader.pass(&passage.into_tokens(reader)?)?);
        }
        let mut is_done = true;
        for pass in &mut self.passes {
            is_done = pass.advance(stages)?;
            if is_done || self.every_stage {
                self.vectors.push(pass.pooled()?);
            }
        }
        self.busy += began.elapsed();
        Ok(is_done.then(|| std::mem::take(&mut self.vectors)))
    }
}

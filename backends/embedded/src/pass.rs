//! One text's way through a sentence model, whose graph may be cut into stages.

use std::slice::ChunksExact;

use decigate_specs::Reason;
use ort::session::Session;
use ort::value::{DynValue, Tensor};

/// Each stage after the first takes the result of the one before, under the same name.
pub(crate) type Stages = Vec<Session>;

const TOKEN_TYPES: &str = "token_type_ids";

pub(crate) struct Pass {
    /// The next stage's inputs, and at the end the hidden states.
    values: Vec<(String, DynValue)>,
    stages_run: usize,
    length: usize,
}

impl Pass {
    pub fn needs_token_types(stages: &Stages) -> bool {
        stages
            .iter()
            .flat_map(Session::inputs)
            .any(|input| input.name() == TOKEN_TYPES)
    }

    pub fn new(ids: Vec<i64>, token_types: bool) -> Result<Self, Reason> {
        let length = ids.len();
        let columns = [
            ("input_ids", ids),
            ("attention_mask", vec![1; length]),
            (TOKEN_TYPES, vec![0; length]),
        ];
        let values = columns.into_iter().take(2 + usize::from(token_types));
        let values = values.map(|(name, column)| {
            Ok((
                name.into(),
                Tensor::from_array(([1, length], column))?.into_dyn(),
            ))
        });
        let values = values
            .collect::<ort::Result<_>>()
            .map_err(|_| Reason::BackendUnavailable)?;
        Ok(Self {
            values,
            stages_run: 0,
            length,
        })
    }

    /// Runs the next stage, and says whether it was the last.
    pub fn advance(&mut self, stages: &mut Stages) -> Result<bool, Reason> {
        let is_last = self.stages_run + 1 == stages.len();
        let stage = stages
            .get_mut(self.stages_run)
            .ok_or(Reason::BackendInvalid)?;
        let outputs = stage
            .run(std::mem::take(&mut self.values))
            .map_err(|_| Reason::BackendUnavailable)?;
        self.values = outputs
            .into_iter()
            .take(1)
            .map(|(name, value)| (name.into(), value))
            .collect();
        self.stages_run += 1;
        Ok(is_last)
    }

    pub fn finish(mut self, stages: &mut Stages) -> Result<Self, Reason> {
        while !self.advance(stages)? {}
        Ok(self)
    }

    /// A hidden state for each marker and token.
    pub fn states(&self) -> Result<ChunksExact<'_, f32>, Reason> {
        match self
            .values
            .first()
            .map(|(_, value)| value.try_extract_tensor::<f32>())
        {
            Some(Ok((shape, states)))
                if shape.len() == 3 && !states.is_empty() && states.len() % self.length == 0 =>
            {
                Ok(states.chunks_exact(states.len() / self.length))
            }
            _ => Err(Reason::BackendInvalid),
        }
    }

    /// The mean of the hidden states, at unit length.
    pub fn pooled(&self) -> Result<Vec<f32>, Reason> {
        let mut sum = Vec::new();
        for state in self.states()? {
            sum.resize(state.len(), 0.0);
            sum.iter_mut()
                .zip(state)
                .for_each(|(total, value)| *total += value);
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
        sum.iter_mut().for_each(|value| *value /= length);
        if length.is_normal() {
            Ok(sum)
        } else {
            Err(Reason::BackendInvalid)
        }
    }
}

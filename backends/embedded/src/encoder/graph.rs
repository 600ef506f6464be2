//! The five input tensors that both models take, and their `logits`.

use decigate_specs::{QuestionType, Reason};
use ort::session::Session;
use ort::value::{PrimitiveTensorElementType, Tensor};

use super::model::Encoder;
use super::profile::Profile;
use super::row::Row;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the graph did not run: {0}")]
    Runtime(#[from] ort::Error),
    #[error("the graph's `logits` are not one finite number for each option")]
    Logits,
}

impl Failure {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Runtime(_) => Reason::BackendUnavailable,
            Self::Logits => Reason::BackendInvalid,
        }
    }
}

impl Encoder {
    /// Probabilities in class order. A row runs alone, so its answer never depends on other
    /// traffic.
    pub fn run(&self, session: &mut Session, row: &Row) -> Result<Vec<f64>, Reason> {
        // The runtime's message may quote a token id, so it goes no further.
        let logits = self
            .logits(session, row)
            .map_err(|failure| failure.reason())?;
        let temperature = self.settings.temperature(row.kind, logits.len());
        let peak = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let weights: Vec<_> = logits
            .iter()
            .map(|logit| ((logit - peak) / temperature).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        Ok(weights.iter().map(|weight| weight / total).collect())
    }

    pub(super) fn logits(&self, session: &mut Session, row: &Row) -> Result<Vec<f64>, Failure> {
        let tokens = row.tokens();
        let options = row.markers.len();
        let length = match self.profile {
            // Julia's own code pads like this, and its graph is not known to work otherwise.
            Profile::Julia => tokens.next_multiple_of(8),
            Profile::Laya => tokens,
        };
        // Laya's graph takes a top two, even of one option.
        let slots = options.max(2);
        let kind: i64 = match row.kind {
            QuestionType::Choice => 0,
            QuestionType::Score => 1,
            QuestionType::Noul => 2,
        };
        let ids = row.ids.iter().map(|&id| i64::from(id));
        let outputs = session.run(ort::inputs![
            "input_ids" => padded(ids, length, self.vocabulary.pad.into())?,
            "attention_mask" => padded(vec![1_i64; tokens], length, 0)?,
            "marker_pos" => padded(row.markers.iter().map(|&at| at as i64), slots, 0)?,
            "marker_mask" => padded(vec![true; options], slots, false)?,
            "qtype" => Tensor::from_array(([1], vec![kind]))?,
        ])?;
        let output = outputs
            .get("logits")
            .and_then(|logits| logits.try_extract_tensor::<f32>().ok());
        let logits = output
            .filter(|(_, logits)| logits.len() == slots)
            .and_then(|(_, logits)| logits.get(..options));
        let logits = logits
            .filter(|logits| logits.iter().all(|logit| logit.is_finite()))
            .ok_or(Failure::Logits)?;
        Ok(logits.iter().map(|&logit| logit.into()).collect())
    }
}

/// A batch of one, filled up to `length`.
fn padded<T>(items: impl IntoIterator<Item = T>, length: usize, filler: T) -> ort::Result<Tensor<T>>
where
    T: PrimitiveTensorElementType + Clone + std::fmt::Debug + 'static,
{
    let mut items: Vec<_> = items.into_iter().collect();
    items.resize(length, filler);
    Tensor::from_array(([1, length], items))
}

//! MiniLM on a runtime whose every run takes one text, as a device's does.

use std::collections::HashMap;
use std::sync::Arc;

use decigate_backend_api::{Ask, Readings};
use decigate_specs::Reason;
use decigate_specs::calibration::Evidence;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::answering::{self, Embeds};
use crate::error::Error;
use crate::tokeniser::{MAX_DOCUMENT_TOKENS, MAX_TOKENS, Tokeniser, windows};

/// Runs that wait on the runtime together, since it may share them among copies of the graph.
const AT_ONCE: usize = 32;

/// A runtime that holds [`in_one_graph`](crate::minilm::in_one_graph).
pub trait Graph {
    /// The [`pooled`](crate::pooled) states of each stage, for tokens with their markers.
    async fn run(&self, ids: &[u32]) -> Result<Vec<Vec<f32>>, Reason>;
}

/// The first line from a program that runs the graph for `decigate calibrate fit --runtime`.
#[derive(Serialize, Deserialize)]
pub struct Introduction {
    /// Such as `browser`. It names the folder of the runtime's calibrations.
    pub name: String,
    /// All that its numbers depend on.
    pub version: String,
}

pub struct Serial {
    tokeniser: Tokeniser,
    /// Only signed specs are asked, so their options bound this.
    options: Mutex<HashMap<String, Arc<[f32]>>>,
}

struct Running<'a, G> {
    model: &'a Serial,
    graph: &'a G,
}

impl Serial {
    pub fn new(tokenizer: &[u8]) -> Result<Self, Error> {
        Ok(Self {
            tokeniser: Tokeniser::new(tokenizer, "")?,
            options: Mutex::default(),
        })
    }

    pub async fn answer(&self, graph: &impl Graph, ask: &Ask<'_>) -> Readings {
        answering::answer(&Running { model: self, graph }, ask).await
    }

    /// The embedding of each short passage, in order.
    pub async fn passages(
        &self,
        graph: &impl Graph,
        passages: Vec<String>,
    ) -> Result<Vec<Arc<[f32]>>, Reason> {
        let running = Running { model: self, graph };
        let mut tokens = Vec::new();
        for passage in passages {
            tokens.push(self.tokeniser.tokens(&passage, MAX_TOKENS)?);
        }
        let vectors = running.last_layers(&tokens).await?;
        Ok(vectors.into_iter().map(Arc::from).collect())
    }
}

impl<G: Graph> Running<'_, G> {
    async fn layers(&self, ids: &[u32]) -> Result<Vec<Vec<f32>>, Reason> {
        self.graph.run(&self.model.tokeniser.marked(ids)).await
    }

    async fn last_layer(&self, ids: &[u32]) -> Result<Vec<f32>, Reason> {
        self.layers(ids).await?.pop().ok_or(Reason::BackendInvalid)
    }

    async fn last_layers(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>, Reason> {
        let mut runs = Vec::new();
        for ids in texts {
            runs.push(self.last_layer(ids));
        }
        stream::iter(runs).buffered(AT_ONCE).try_collect().await
    }
}

impl<G: Graph> Embeds for Running<'_, G> {
    async fn whole(&self, text: String) -> Result<Evidence, Reason> {
        let ids = self.model.tokeniser.some_tokens(&text, MAX_TOKENS)?;
        Ok(Evidence::Layers(self.layers(&ids).await?))
    }

    async fn document(&self, text: String) -> Result<Vec<Vec<f32>>, Reason> {
        let tokeniser = &self.model.tokeniser;
        let ids = tokeniser.some_tokens(&text, MAX_DOCUMENT_TOKENS)?;
        self.last_layers(&windows(&ids)).await
    }

    async fn option(&self, text: String) -> Result<Arc<[f32]>, Reason> {
        let known = self.model.options.lock().get(&text).cloned();
        if let Some(vector) = known {
            return Ok(vector);
        }
        let ids = self.model.tokeniser.some_tokens(&text, MAX_TOKENS)?;
        let vector: Arc<[f32]> = self.last_layer(&ids).await?.into();
        self.model.options.lock().insert(text, vector.clone());
        Ok(vector)
    }
}

//! Turns a model's verified files into something that runs.

use std::path::Path;
use std::sync::Arc;

use decigate_backend_api::{Ask, Reading, Readings};
use decigate_policies::ModelProfile;
use decigate_sentence::bert::wiring;
use decigate_sentence::{identity, minilm};
use ort::session::Session;

use super::catalogue::{Form, Listing, RUNTIME_VERSION};
use super::foreign::ForeignRuntime;
use crate::bert::{checkpoint, export};
use crate::encoder::{self, Encoder, Profile};
use crate::error::Error;
use crate::runtime;
use crate::sentence::{Embedder, Network};
use crate::workers::Workers;

const GRAPH: &str = "model.onnx";
/// Threads of a model whose copies share their weights.
const MAX_THREADS: usize = 16;
/// Threads of a graph that is run as it is. Each holds its own copy of weights that may be large.
const MAX_GRAPH_THREADS: usize = 2;

pub(super) enum Loaded {
    Embedder(Box<Embedder>),
    Encoder(Arc<Encoder>, Workers<Session>),
    Foreign(Arc<ForeignRuntime>),
}

/// A digest of all that decides what a loaded model gives. Calibrations are bound to it.
pub(super) fn pipeline(listing: &Listing, long_documents: bool) -> String {
    let runtime = format!("onnxruntime/{RUNTIME_VERSION}");
    let pooling = identity::of_pooling(long_documents);
    let recipe = match (listing.profile, listing.form) {
        (ModelProfile::Embedding, Form::Graph) => pooling,
        (ModelProfile::Embedding, Form::QuantisedBert) => {
            return minilm::pipeline(minilm::SHAPE, &runtime, long_documents);
        }
        (ModelProfile::Embedding, Form::Safetensors) => format!(
            "{} {} prefix={:?} {pooling}",
            wiring::VERSION,
            checkpoint::VERSION,
            listing.prefix
        ),
        (profile, _) => format!("{profile} {}", encoder::VERSION),
    };
    identity::of_pipeline(&listing.digest(), &runtime, &recipe)
}

pub(super) fn load(listing: &Listing, folder: &Path) -> Result<Loaded, Error> {
    let read = |name: &str| {
        if !listing.has(name) {
            return None;
        }
        std::fs::read(folder.join(name)).ok()
    };
    let required = |file| read(file).ok_or(Error::FileNeeded { file });
    let profile = match listing.profile {
        ModelProfile::Embedding => {
            let threads = cores().min(MAX_THREADS);
            let network = match listing.form {
                Form::Graph => Network::whole(sessions(folder)?),
                Form::QuantisedBert => export::load(&required(GRAPH)?, threads)?,
                Form::Safetensors => checkpoint::load(folder, &required("config.json")?, threads)?,
            };
            let embedder = Embedder::new(&required("tokenizer.json")?, listing.prefix, network)?;
            return Ok(Loaded::Embedder(Box::new(embedder)));
        }
        ModelProfile::Julia => Profile::Julia,
        ModelProfile::Laya => Profile::Laya,
    };
    if !listing.has(GRAPH) {
        return Err(Error::FileNeeded { file: GRAPH });
    }
    let encoder = Arc::new(Encoder::new(profile, &read)?);
    Ok(Loaded::Encoder(encoder, Workers::start(sessions(folder)?)?))
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn sessions(folder: &Path) -> Result<Vec<Session>, Error> {
    (0..cores().min(MAX_GRAPH_THREADS))
        .map(|_| runtime::session(&folder.join(GRAPH)))
        .collect()
}

pub(super) async fn encode_each(
    encoder: &Arc<Encoder>,
    workers: &Workers<Session>,
    ask: &Ask<'_>,
) -> Readings {
    let mut readings = Readings::default();
    let state = Arc::new(ask.state.clone());
    for asked in ask.questions {
        let encoder = encoder.clone();
        let state = state.clone();
        let question = asked.question.clone();
        let run = workers.run(ask.tenant, move |session| {
            let row = encoder.encode(&state, &question)?;
            Ok((encoder.run(session, &row)?, row.tokens()))
        });
        readings.each.push(run.await.map(|(probabilities, tokens)| {
            readings.usage.input_tokens += tokens as u64;
            Reading::scores(probabilities)
        }));
    }
    readings
}

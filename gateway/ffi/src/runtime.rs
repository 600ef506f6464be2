//! The app's own copy of ONNX Runtime, on one thread of the processor.

use std::env::consts::{ARCH, OS};
use std::path::Path;
use std::sync::OnceLock;

use decigate_device::{ModelFiles, Runtime, embed_line};
use decigate_sentence::{Graph, Introduction, minilm, pooled};
use decigate_specs::Reason;
use futures::executor::block_on;
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::session::Session;
use ort::value::Tensor;
use parking_lot::Mutex;

use crate::error::{Cause, DecideError, StartError};

pub(crate) struct NativeRuntime {
    session: Mutex<Session>,
    outputs: Vec<String>,
    version: String,
}

/// The model alone, answering the lines of `decigate calibrate fit --runtime`.
#[derive(uniffi::Object)]
pub struct CalibrationRuntime(NativeRuntime);

#[uniffi::export]
impl CalibrationRuntime {
    /// `files` and `runtime` are as in `Options`.
    #[uniffi::constructor]
    pub fn new(files: String, runtime: String) -> Result<Self, DecideError> {
        let (_, runtime) = load(Path::new(&files), &runtime)?;
        Ok(Self(runtime))
    }

    /// The first line to send.
    pub fn introduction(&self) -> String {
        let introduction = Introduction {
            name: format!("{OS}-{ARCH}"),
            version: self.0.version.clone(),
        };
        serde_json::json!(introduction).to_string()
    }

    pub fn answer(&self, line: String) -> String {
        block_on(embed_line(&self.0, &line))
    }
}

pub(crate) fn load(
    folder: &Path,
    library: &str,
) -> Result<(ModelFiles, NativeRuntime), DecideError> {
    let [onnx, tokenizer] = minilm::FILES.map(|[name, ..]| {
        let unread = |cause| DecideError::Model(Cause::Unread { file: name, cause });
        std::fs::read(folder.join(name)).map_err(unread)
    });
    let mut files = ModelFiles::check(&onnx?, &tokenizer?)?;
    let environment =
        environment(library).map_err(|cause| DecideError::Model(Cause::NoRuntime(cause)))?;
    let session = session(environment, &std::mem::take(&mut files.graph))
        .map_err(|cause| DecideError::Model(Cause::Graph(cause)))?;
    let outputs = session.outputs().iter();
    let runtime = NativeRuntime {
        outputs: outputs.map(|output| output.name().into()).collect(),
        session: Mutex::new(session),
        version: format!("{OS}-{ARCH} {}", ort::info()),
    };
    Ok((files, runtime))
}

fn environment(library: &str) -> Result<&'static Environment, &'static StartError> {
    static ENVIRONMENT: OnceLock<Result<Environment, StartError>> = OnceLock::new();
    let started = ENVIRONMENT.get_or_init(|| {
        let environment = ort::init_from(library)?.with_telemetry(false).build()?;
        // Its messages can describe an input.
        environment.set_log_level(LogLevel::Fatal);
        Ok(environment)
    });
    started.as_ref()
}

/// No other execution provider is asked for, so XNNPACK stays off.
fn session(environment: &Environment, graph: &[u8]) -> Result<Session, ort::Error> {
    Session::builder(environment)?
        .with_intra_threads(1)?
        .with_memory_pattern(false)?
        .commit_from_memory(graph)
}

impl Runtime for NativeRuntime {
    fn version(&self) -> &str {
        &self.version
    }
}

impl Graph for NativeRuntime {
    async fn run(&self, ids: &[u32]) -> Result<Vec<Vec<f32>>, Reason> {
        // The runtime's message may quote a token id, so it goes no further.
        let failed = |_| Reason::BackendUnavailable;
        let mut inputs = Vec::new();
        for (name, column) in minilm::inputs(ids) {
            let tensor = Tensor::from_array(([1, ids.len()], column)).map_err(failed)?;
            inputs.push((name, tensor));
        }
        let mut session = self.session.lock();
        let stages = session.run(inputs).map_err(failed)?;
        let mut vectors = Vec::new();
        for name in &self.outputs {
            let stage = stages.get(name).ok_or(Reason::BackendInvalid)?;
            let (_, states) = stage.try_extract_tensor::<f32>().map_err(failed)?;
            vectors.push(pooled(states.chunks_exact(minilm::WIDTH))?);
        }
        Ok(vectors)
    }
}

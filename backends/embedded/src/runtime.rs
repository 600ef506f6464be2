//! ONNX Runtime, loaded once from the one pinned library.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ort::environment::Environment;
use ort::ep::CPU;
use ort::logging::LogLevel;
use ort::session::Session;
use ort::session::builder::{PrepackedWeights, SessionBuilder};
use ort::value::DynValue;
use parking_lot::Mutex;

use crate::error::Error;

static ENVIRONMENT: OnceLock<Environment> = OnceLock::new();

/// `library` finds and verifies the runtime. It is not called once that is loaded.
pub(crate) fn start(library: impl FnOnce() -> Result<PathBuf, Error>) -> Result<(), Error> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _one_at_a_time = STARTING.lock();
    if ENVIRONMENT.get().is_none() {
        // The digest admits only a build that has no telemetry uploader; the switch covers Windows
        // tracing.
        let builder = ort::init_from(library()?).map_err(failed)?;
        let environment = builder.with_telemetry(false).build().map_err(failed)?;
        // Its messages can describe an input.
        environment.set_log_level(LogLevel::Fatal);
        ENVIRONMENT.get_or_init(|| environment);
    }
    Ok(())
}

/// A session for one worker thread.
pub(crate) fn session(path: &Path) -> Result<Session, Error> {
    // Without this, int8 products can saturate on processors that lack VNNI, and a calibration
    // would not travel.
    builder()?
        .with_precise_qmm()
        .map_err(failed)?
        .commit_from_file(path)
        .map_err(failed)
}

/// Sessions of a graph that share these of its weights. The weights must have seven bits, so that
/// none saturates.
pub(crate) fn sharing(
    graph: &[u8],
    weights: Vec<(String, DynValue)>,
    count: usize,
) -> Result<Vec<Session>, Error> {
    // With an arena, each stage of a model would keep its own scratch memory.
    let builder =
        builder()?.with_execution_providers([CPU::default().with_arena_allocator(false).build()]);
    let mut builder = builder
        .map_err(failed)?
        .with_prepacked_weights(&PrepackedWeights::new())
        .map_err(failed)?;
    for (name, value) in weights {
        builder = builder.with_initializer(name, value).map_err(failed)?;
    }
    (0..count)
        .map(|_| builder.commit_from_memory(graph).map_err(failed))
        .collect()
}

fn builder() -> Result<SessionBuilder, Error> {
    let environment = ENVIRONMENT
        .get()
        .ok_or_else(|| failed("it was not started"))?;
    let builder = Session::builder(environment)
        .map_err(failed)?
        .with_intra_threads(1)
        .map_err(failed)?;
    // Every input has its own length, so a remembered memory plan is never used again.
    builder.with_memory_pattern(false).map_err(failed)
}

fn failed(error: impl std::fmt::Display) -> Error {
    let cause = error.to_string();
    Error::Runtime { cause }
}

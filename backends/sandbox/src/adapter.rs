//! Runs Wasm adapters, which are not trusted: no imports, a fresh instance for each call, and
//! checked output.

#[cfg(test)]
mod tests;

use decigate_specs::{Question, QuestionType, Reason, jev, json};
use serde::de::IgnoredAny;
use serde_json::Value;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};

use crate::error::AdapterError;
use crate::limits::{self, Budget, MAX_COMPONENT_BYTES, MAX_INPUT_BYTES, MAX_MEMORY_BYTES, Stop};
use wit::exports::decigate::adapter::scoring as guest;

/// The longest response that an adapter is given to read.
pub const MAX_RESPONSE_BYTES: usize = 1 << 20;

mod wit {
    wasmtime::component::bindgen!({ path: "../adapters/wit" });
}

/// A compiled adapter. Clones share the code, and any number of threads may call it.
#[derive(Clone)]
pub struct Adapter(wit::AdapterPre<()>);

/// One question for an adapter.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// A JSON object: `{}` when the backend has no config.
    pub config: &'a str,
    pub model: &'a str,
    pub state: &'a Value,
    pub question: &'a Question,
}

/// What an adapter makes of a question.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Scored(Scored),
    /// Valid JSON, to POST to the backend's signed URL. The response goes to [`Adapter::read`].
    Send(Vec<u8>),
}

/// A complete distribution, in class order.
#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    pub probabilities: Vec<f64>,
    pub model: Option<String>,
    pub usage: jev::Usage,
}

impl Adapter {
    /// Compiles a component, which takes a good part of a second.
    pub fn load(bytes: &[u8]) -> Result<Self, AdapterError> {
        Self::compile(limits::engine()?, bytes)
    }

    /// Asks the adapter whether it can work with this config.
    pub fn check_config(&self, config: &str) -> Result<(), AdapterError> {
        let is_key = |key: &str| {
            serde_json::from_str::<Value>(config).is_ok_and(|config| config.get(key).is_some())
        };
        match self.run(Budget::full(config.len()), |guest, store| {
            guest.call_check(store, config)
        }) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(key)) if is_key(&key) => Err(AdapterError::RefusesSetting { key }),
            Ok(Err(_)) => Err(AdapterError::LacksSetting),
            Err(Stop::PoolFull) => Err(AdapterError::Busy),
            Err(_) => Err(AdapterError::FailsToCheck),
        }
    }

    /// Gets the adapter's answer, or the body that it wants sent. Blocks.
    pub fn prepare(&self, call: &Call) -> Result<Step, Reason> {
        self.prepare_within(call, Budget::full)
            .map_err(Reason::from)
    }

    /// Gets the scores in a server's 200 response. Blocks.
    pub fn read(&self, call: &Call, response: &[u8]) -> Result<Scored, Reason> {
        self.read_within(call, response, Budget::full)
            .map_err(Reason::from)
    }

    /// [`Self::prepare`] for an async thread: `None` after about a millisecond of work, to be
    /// redone on a blocking one.
    pub fn prepare_briefly(&self, call: &Call) -> Option<Result<Step, Reason>> {
        unless_unfinished(self.prepare_within(call, Budget::brief))
    }

    /// [`Self::read`] for an async thread, as with [`Self::prepare_briefly`].
    pub fn read_briefly(&self, call: &Call, response: &[u8]) -> Option<Result<Scored, Reason>> {
        unless_unfinished(self.read_within(call, response, Budget::brief))
    }

    fn compile(engine: &Engine, bytes: &[u8]) -> Result<Self, AdapterError> {
        if bytes.len() > MAX_COMPONENT_BYTES {
            return Err(AdapterError::TooLarge {
                mebibytes: MAX_COMPONENT_BYTES >> 20,
            });
        }
        let component =
            Component::from_binary(engine, bytes).map_err(|_| AdapterError::NotAComponent {
                mebibytes: MAX_MEMORY_BYTES >> 20,
            })?;
        if component.component_type().imports(engine).len() > 0 {
            return Err(AdapterError::HasImports);
        }
        let ready = Linker::new(engine)
            .instantiate_pre(&component)
            .and_then(wit::AdapterPre::new);
        let adapter = Self(ready.map_err(|_| AdapterError::WrongInterface)?);
        match adapter.run(Budget::full(0), |_, _| Ok(())) {
            Ok(()) | Err(Stop::PoolFull) => Ok(adapter),
            Err(_) => Err(AdapterError::FailsToStart),
        }
    }

    fn prepare_within(&self, call: &Call, budget: fn(usize) -> Budget) -> Result<Step, Stop> {
        let (request, size) = call.request()?;
        match self
            .run(budget(size), |guest, store| {
                guest.call_prepare(store, &request)
            })?
            .map_err(Reason::from)?
        {
            guest::Step::Scored(scores) => Ok(Step::Scored(call.accept(scores, &[])?)),
            guest::Step::Send(body) if serde_json::from_str::<IgnoredAny>(&body).is_ok() => {
                Ok(Step::Send(body.into()))
            }
            guest::Step::Send(_) => Err(Reason::BackendInvalid.into()),
        }
    }

    fn read_within(
        &self,
        call: &Call,
        response: &[u8],
        budget: fn(usize) -> Budget,
    ) -> Result<Scored, Stop> {
        if response.len() > MAX_RESPONSE_BYTES {
            return Err(Reason::BackendInvalid.into());
        }
        let (request, size) = call.request()?;
        let scores = self.run(budget(size + response.len()), |guest, store| {
            guest.call_read(store, &request, response)
        })?;
        Ok(call.accept(scores.map_err(Reason::from)?, response)?)
    }

    fn run<T>(
        &self,
        budget: Budget,
        function: impl FnOnce(&guest::Guest, &mut Store<()>) -> wasmtime::Result<T>,
    ) -> Result<T, Stop> {
        let mut store = budget.store(self.0.engine())?;
        let instance = self.0.instantiate(&mut store)?;
        Ok(function(instance.decigate_adapter_scoring(), &mut store)?)
    }
}

impl std::fmt::Debug for Adapter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}

impl Call<'_> {
    /// The guest's view of this call, and its size in bytes.
    fn request(&self) -> Result<(guest::Request, usize), Reason> {
        let text = |value| json::plain_text(value).into_owned();
        let state = serde_json::to_string(self.state).map_err(|_| Reason::Unsupported)?;
        let instructions = text(self.question.instructions());
        let classes: Vec<_> = (self.question.classes().zip(self.question.descriptions()))
            .map(|(name, description)| guest::Class {
                name: name.into(),
                description: text(description),
            })
            .collect();
        let options: usize = classes
            .iter()
            .map(|class| class.name.len() + class.description.len())
            .sum();
        let size = self.config.len() + state.len() + instructions.len() + options;
        if size > MAX_INPUT_BYTES {
            return Err(Reason::InputTooLong);
        }
        let kind = match self.question.kind() {
            QuestionType::Choice => guest::Kind::Choice,
            QuestionType::Score => guest::Kind::Score,
            QuestionType::Noul => guest::Kind::Noul,
        };
        let config = self.config.into();
        let model = self.model.into();
        Ok((
            guest::Request {
                config,
                model,
                state,
                text: text(self.state),
                kind,
                instructions,
                classes,
            },
            size,
        ))
    }

    fn accept(&self, scores: guest::Scores, response: &[u8]) -> Result<Scored, Reason> {
        let guest::Scores {
            probabilities,
            model,
            input_tokens,
            output_tokens,
        } = scores;
        jev::check_distribution(self.question, &probabilities)?;
        // The name goes into records. One that the adapter made up could spell out the state.
        let is_given = |name: &str| name == self.model || holds_string(response, name);
        if model
            .as_deref()
            .is_some_and(|name| !(jev::is_model_name(name) && is_given(name)))
        {
            return Err(Reason::BackendInvalid);
        }
        let usage = jev::Usage {
            input_tokens: input_tokens.into(),
            output_tokens: output_tokens.into(),
        };
        Ok(Scored {
            probabilities,
            model,
            usage,
        })
    }
}

impl From<guest::Failure> for Reason {
    fn from(failure: guest::Failure) -> Self {
        match failure {
            guest::Failure::Unsupported => Self::Unsupported,
            guest::Failure::InputTooLong => Self::InputTooLong,
            guest::Failure::IncompleteScores => Self::IncompleteScores,
            guest::Failure::Invalid => Self::BackendInvalid,
        }
    }
}

/// Whether `name` stands between quotes in `json`, where a slash may be written `\/`.
fn holds_string(json: &[u8], name: &str) -> bool {
    json.split(|&byte| byte == b'"').any(|piece| {
        piece
            .iter()
            .copied()
            .filter(|&byte| byte != b'\\')
            .eq(name.bytes())
    })
}

fn unless_unfinished<T>(result: Result<T, Stop>) -> Option<Result<T, Reason>> {
    match result {
        Err(Stop::OutOfFuel | Stop::OutOfTime) => None,
        finished => Some(finished.map_err(Reason::from)),
    }
}

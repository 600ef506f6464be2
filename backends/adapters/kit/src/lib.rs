//! What a Decigate adapter is written against: implement [`Adapter`], then call [`export!`].

pub mod chat;
pub mod conversation;
mod defuse;

use serde::de::DeserializeOwned;

use bindings::exports::decigate::adapter::scoring::Guest;
pub use bindings::exports::decigate::adapter::scoring::{
    Class, Failure, Kind, Request, Scores, Step,
};
pub use defuse::defuse;

/// Unlike the standard library's older copy, it uses the heap that the memory starts with.
#[cfg(target_family = "wasm")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({ path: "../wit", pub_export_macro: true, additional_derives: [PartialEq] });
}

/// A backend. Each call runs in a fresh instance, so nothing is kept between calls.
pub trait Adapter {
    /// The backend's `config` table. With `#[serde(deny_unknown_fields)]`, a misspelt key fails the bundle's check.
    type Config: DeserializeOwned;

    /// The key at fault in a config that parses but cannot work.
    fn fault(_config: &Self::Config) -> Option<&'static str> {
        None
    }

    /// Answers the question, or gives the JSON for the host to send.
    fn prepare(config: Self::Config, request: &Request) -> Result<Step, Failure>;

    /// Reads the server's response. An adapter that never sends can leave this out.
    fn read(
        _config: Self::Config,
        _request: &Request,
        _response: &[u8],
    ) -> Result<Scores, Failure> {
        Err(Failure::Unsupported)
    }
}

/// Makes a type that implements [`Adapter`] this component's adapter.
#[macro_export]
macro_rules! export {
    ($adapter:ident) => {
        #[cfg(target_family = "wasm")]
        $crate::bindings::export!($adapter with_types_in $crate::bindings);
    };
}

impl Scores {
    /// Scores that name no model and used no tokens.
    pub fn new(probabilities: Vec<f64>) -> Self {
        Self {
            probabilities,
            model: None,
            input_tokens: 0,
            output_tokens: 0,
        }
    }
}

impl Request {
    /// Probabilities that put everything on the class with this name.
    pub fn certainly(&self, name: &str) -> Result<Vec<f64>, Failure> {
        let probabilities: Vec<_> = self
            .classes
            .iter()
            .map(|class| f64::from(class.name == name))
            .collect();
        if probabilities.contains(&1.0) {
            Ok(probabilities)
        } else {
            Err(Failure::Unsupported)
        }
    }

    /// A request about `text` with no config, for an adapter's unit tests.
    pub fn example(kind: Kind, classes: &[&str], text: &str) -> Self {
        Self {
            config: "{}".into(),
            model: "example".into(),
            state: serde_json::Value::from(text).to_string(),
            text: text.into(),
            kind,
            instructions: String::new(),
            classes: classes
                .iter()
                .map(|&name| Class {
                    name: name.into(),
                    description: String::new(),
                })
                .collect(),
        }
    }
}

/// Parses and checks an adapter's config. The error is the top-level key at fault, or empty if there is no one key.
pub fn config<A: Adapter>(json: &str) -> Result<A::Config, String> {
    let config = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
        .map_err(|error| {
            error
                .path()
                .iter()
                .next()
                .map(ToString::to_string)
                .unwrap_or_default()
        })?;
    A::fault(&config).map_or(Ok(config), |key| Err(key.into()))
}

impl<A: Adapter> Guest for A {
    fn check(json: String) -> Result<(), String> {
        config::<A>(&json).map(drop)
    }

    fn prepare(request: Request) -> Result<Step, Failure> {
        <A as Adapter>::prepare(
            config::<A>(&request.config).map_err(|_| Failure::Invalid)?,
            &request,
        )
    }

    fn read(request: Request, response: Vec<u8>) -> Result<Scores, Failure> {
        <A as Adapter>::read(
            config::<A>(&request.config).map_err(|_| Failure::Invalid)?,
            &request,
            &response,
        )
    }
}

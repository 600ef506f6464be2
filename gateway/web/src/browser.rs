//! The browser's storage, clock and model runtime, as the device host asks for them.

use std::time::Duration;

use decigate_device::{Platform, Row, Runtime, Storage, StorageError};
use decigate_sentence::{Graph, minilm, pooled};
use decigate_specs::Reason;
use jiff::Timestamp;
use js_sys::{Array, Date, Float32Array};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// `js/store.ts`. Each method's result is JSON text.
    pub type Store;
    #[wasm_bindgen(method, catch)]
    async fn last(this: &Store) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn append(this: &Store, seq: f64, line: &str, signed: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn after(this: &Store, seq: f64, limit: u32) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn get(this: &Store, name: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch)]
    async fn set(this: &Store, name: &str, value: &str) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(method, catch, js_name = setOnce)]
    async fn set_once(this: &Store, name: &str, value: &str) -> Result<JsValue, JsValue>;

    /// `js/sessions.ts`, or the one session of `js/session.ts`.
    pub type Session;
    #[wasm_bindgen(method, getter)]
    fn version(this: &Session) -> String;
    /// Gives the hidden states of each stage.
    #[wasm_bindgen(method, catch)]
    async fn run(this: &Session, ids: Vec<u32>) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(js_namespace = performance, js_name = now)]
    fn milliseconds_up() -> f64;
}

pub struct Browser(pub Store);

pub struct WebRuntime {
    session: Session,
    version: String,
}

impl Platform for Browser {
    const SURFACE: &'static str = "browser";

    fn now(&self) -> Timestamp {
        Timestamp::from_millisecond(Date::now() as i64).unwrap_or(Timestamp::MAX)
    }

    fn uptime(&self) -> Duration {
        Duration::from_secs_f64(milliseconds_up() / 1000.0)
    }
}

impl Storage for Browser {
    async fn last(&self) -> Result<Option<Row>, StorageError> {
        parsed(self.0.last().await)
    }

    async fn append(&self, row: &Row) -> Result<(), StorageError> {
        let seq = row.seq as f64;
        parsed(self.0.append(seq, &row.line, &row.checkpoint).await)
    }

    async fn after(&self, seq: u64, limit: u32) -> Result<Vec<Row>, StorageError> {
        parsed(self.0.after(seq as f64, limit).await)
    }

    async fn get(&self, name: &str) -> Result<Option<String>, StorageError> {
        parsed(self.0.get(name).await)
    }

    async fn set(&self, name: &str, value: &str) -> Result<(), StorageError> {
        parsed(self.0.set(name, value).await)
    }

    async fn set_once(&self, name: &str, value: &str) -> Result<String, StorageError> {
        parsed(self.0.set_once(name, value).await)
    }
}

fn parsed<T: DeserializeOwned>(result: Result<JsValue, JsValue>) -> Result<T, StorageError> {
    let describe = |error: JsValue| js_sys::Object::from(error).to_string().into();
    let text = result.map_err(|error| StorageError(describe(error)))?;
    let text = text.as_string().unwrap_or_default();
    serde_json::from_str(&text).map_err(|error| StorageError(error.to_string()))
}

impl WebRuntime {
    pub fn new(session: Session) -> Self {
        let version = session.version();
        Self { session, version }
    }
}

impl Runtime for WebRuntime {
    fn version(&self) -> &str {
        &self.version
    }
}

impl Graph for WebRuntime {
    async fn run(&self, ids: &[u32]) -> Result<Vec<Vec<f32>>, Reason> {
        let stages = self.session.run(ids.into()).await;
        let stages = stages.map_err(|_| Reason::BackendUnavailable)?;
        let mut vectors = Vec::new();
        for stage in Array::from(&stages) {
            let states = stage.unchecked_into::<Float32Array>().to_vec();
            vectors.push(pooled(states.chunks_exact(minilm::WIDTH))?);
        }
        Ok(vectors)
    }
}

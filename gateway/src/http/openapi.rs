//! `/openapi.json`, made from the types that the handlers read and write.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::ErrorBody;
use super::decisions::{Advice, Batch, MAX_BATCH};
use super::resources::{Backends, Health, Models, Specs};
use crate::feedback::{LabelRequest, Labelled};
use crate::pipeline::{ErrorType, Reply, shape};
use crate::records::{Page, Query};

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Api {
        schemas: settings.into_generator(),
        paths: Map::new(),
    };
    let decide = api.schema::<shape::DecideRequest>();
    let systemone = api.schema::<shape::SystemoneRequest>();
    let decide_batch = api.batch::<shape::DecideRequest>();
    let systemone_batch = api.batch::<shape::SystemoneRequest>();
    let label = api.schema::<LabelRequest>();
    api.post::<Reply>("/v1/decide", "Decide under a signed spec", decide, true);
    api.post::<Batch<Reply>>(
        "/v1/decide/batch",
        "Decide several states",
        decide_batch,
        true,
    );
    api.post::<Advice<'_>>("/v1/systemone", "Jev-compatible advice", systemone, true);
    api.post::<Batch<Advice<'_>>>(
        "/v1/systemone/batch",
        "Advice on several states",
        systemone_batch,
        true,
    );
    api.post::<Labelled>("/v1/labels", "Confirm or correct a decision", label, false);
    api.get::<Models>("/v1/models", "Names for `model`", json!({}));
    api.get::<Backends>(
        "/v1/backends",
        "The caller's backends and their health",
        json!({}),
    );
    api.get::<Specs>(
        "/v1/specs",
        "The caller's specs and their calibration",
        json!({}),
    );
    let filters = api
        .properties::<Query>()
        .into_iter()
        .map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema}));
    api.get::<Page>(
        "/v1/audit",
        "The tenant's records, newest first",
        json!({"parameters": filters.collect::<Vec<_>>()}),
    );
    let id = json!({"parameters": [{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}]});
    api.get::<Map<String, Value>>("/v1/audit/{id}", "One record", id);
    api.get::<Health>("/healthz", "The process runs", json!({"security": []}));
    api.get::<Health>(
        "/readyz",
        "It can record and act; 503 if not",
        json!({"security": []}),
    );
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Decigate", "version": env!("CARGO_PKG_VERSION"), "license": {"name": "Apache-2.0"}},
        "security": [{"key": []}],
        "paths": api.paths,
        "components": {"schemas": api.schemas.take_definitions(true), "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    })
}

struct Api {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

impl Api {
    fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    fn properties<T: JsonSchema>(&mut self) -> Map<String, Value> {
        T::json_schema(&mut self.schemas)
            .get("properties")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    }

    /// Any field but `state` may stand beside the list, and then applies to every item.
    fn batch<Request: JsonSchema>(&mut self) -> Value {
        let mut shared = self.properties::<Request>();
        let item = json!({"type": "object", "properties": shared, "additionalProperties": false, "required": ["state"]});
        let list =
            |items| json!({"type": "array", "items": items, "minItems": 1, "maxItems": MAX_BATCH});
        let states = list(shared.shift_remove("state").unwrap_or_default());
        shared.extend([("items".into(), list(item)), ("states".into(), states)]);
        json!({"type": "object", "properties": shared, "oneOf": [{"required": ["items"]}, {"required": ["states"]}]})
    }

    fn get<Response: JsonSchema>(&mut self, path: &str, summary: &str, extra: Value) {
        self.add::<Response>(path, "get", summary, extra, false);
    }

    fn post<Response: JsonSchema>(
        &mut self,
        path: &str,
        summary: &str,
        request: Value,
        streams: bool,
    ) {
        let body = json!({"requestBody": {"required": true, "content": {"application/json": {"schema": request}}}});
        self.add::<Response>(path, "post", summary, body, streams);
    }

    fn add<Response: JsonSchema>(
        &mut self,
        path: &str,
        method: &str,
        summary: &str,
        mut operation: Value,
        streams: bool,
    ) {
        let success = self.schema::<Response>();
        let error = self.schema::<ErrorBody>();
        let mut content = Map::from_iter([("application/json".into(), json!({"schema": success}))]);
        content.extend(streams.then(|| ("text/event-stream".into(), json!({}))));
        let mut responses = Map::from_iter([(
            "200".into(),
            json!({"description": summary, "content": content}),
        )]);
        let is_health = operation.get("security").is_some();
        for status in ErrorType::ALL
            .iter()
            .map(|kind| kind.status())
            .filter(|&status| !is_health || status == 503)
        {
            let kinds: Vec<_> = ErrorType::ALL
                .iter()
                .filter(|kind| kind.status() == status)
                .map(|kind| kind.as_str())
                .collect();
            let schema = if is_health { &success } else { &error };
            responses.insert(
                status.to_string(),
                json!({"description": kinds.join(", "), "content": {"application/json": {"schema": schema}}}),
            );
        }
        if let Some(operation) = operation.as_object_mut() {
            operation.extend([
                ("summary".into(), summary.into()),
                ("responses".into(), responses.into()),
            ]);
        }
        self.paths.insert(path.into(), json!({method: operation}));
    }
}

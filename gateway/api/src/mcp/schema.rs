//! A tool's JSON Schemas, and reading its arguments against them.

use decigate_engine::Refusal;
use rmcp::model::{JsonObject, Tool};
use rmcp::object;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::{ReplaceBoolSchemas, RestrictFormats};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Reads a tool's arguments. Serde's own message would quote them.
pub(super) fn read<T: DeserializeOwned>(tool: &Tool, arguments: JsonObject) -> Result<T, Refusal> {
    serde_json::from_value(arguments.into()).map_err(|_| misuse(tool))
}

pub(super) fn argument_names(tool: &Tool) -> impl Iterator<Item = &str> {
    let properties = tool
        .input_schema
        .get("properties")
        .and_then(Value::as_object);
    properties
        .into_iter()
        .flat_map(JsonObject::keys)
        .map(String::as_str)
}

pub(super) fn misuse(tool: &Tool) -> Refusal {
    let names = argument_names(tool).collect::<Vec<_>>().join(", ");
    Refusal::invalid(format!(
        "an argument is unknown, missing or of the wrong type; {} takes {names}",
        tool.name
    ))
}

pub(super) fn closed(required: &[&str], properties: JsonObject) -> JsonObject {
    object!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

pub(super) fn input<T: JsonSchema>() -> JsonObject {
    schema::<T>(SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true))
}

pub(super) fn output<T: JsonSchema>() -> JsonObject {
    schema::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Clients' validators reject Rust's number formats, and 2025-11-25 wants every property's schema
/// to be an object.
fn schema<T: JsonSchema>(settings: SchemaSettings) -> JsonObject {
    let mut objects = ReplaceBoolSchemas::default();
    objects.skip_additional_properties = true;
    let generator = settings
        .with_transform(RestrictFormats::default())
        .with_transform(objects)
        .into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

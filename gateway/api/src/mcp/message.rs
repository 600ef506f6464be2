//! JSON-RPC messages, for those that rmcp never sees.

use std::collections::HashMap;

use rmcp::model::ErrorCode;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) fn error(id: Option<Value>, code: ErrorCode, message: &str, data: Value) -> Value {
    let error = json!({"code": code, "message": message, "data": data});
    addressed(json!({"jsonrpc": "2.0", "error": error}), id)
}

/// MCP leaves out an id that is not known, where plain JSON-RPC has null.
pub(super) fn addressed(mut reply: Value, id: Option<Value>) -> Value {
    if let (Value::Object(fields), Some(id)) = (&mut reply, id) {
        fields.insert("id".into(), id);
    }
    reply
}

/// A string or number in the first JSON value of `text`, even one that the strict parser refuses.
/// It serves to address a message or its reply, and never to decide.
pub(super) fn field(text: &str, path: &[&str]) -> Option<Value> {
    let mut here = text.trim_start_matches('\u{feff}');
    for name in path {
        let mut values = serde_json::Deserializer::from_str(here).into_iter();
        let members: HashMap<String, &RawValue> = values.next()?.ok()?;
        here = members.get(*name)?.get();
    }
    if here.starts_with(['[', '{', 'n', 't', 'f']) {
        return None;
    }
    serde_json::from_str(here).ok()
}

//! A pack's TOML as the merge sees it: named items, their fields, and the entries of each field.

use toml_edit::{DocumentMut, Item, Table, Value};

/// The arrays of tables in a pack.
pub const KINDS: [&str; 3] = ["rule", "ignore", "context"];
/// The field name under which a list of `[terms]` is recorded.
pub const LIST: &str = "terms";

/// Fields that hold one setting. The groups of `near` mean something only together.
const SETTINGS: &[&str] = &[
    "id",
    "description",
    "severity",
    "category",
    "locale",
    "effect",
    "within",
    "ordered",
    "heeds_ignore",
    "reach",
    "near",
];
/// Lists whose entries are not phrases.
const PLAIN_LISTS: &[&str] = &["literal", "regex", "must_match", "must_not_match", "rules"];

pub fn is_setting(field: &str) -> bool {
    SETTINGS.contains(&field)
}

pub fn holds_phrases(field: &str) -> bool {
    field == "near" || !(is_setting(field) || PLAIN_LISTS.contains(&field))
}

pub fn tables<'a>(pack: &'a DocumentMut, kind: &str) -> impl Iterator<Item = &'a Table> + use<'a> {
    pack.get(kind)
        .and_then(Item::as_array_of_tables)
        .into_iter()
        .flatten()
}

pub fn fields(table: &Table) -> impl Iterator<Item = (&str, &Value)> {
    table
        .iter()
        .filter_map(|(key, item)| Some((key, item.as_value()?)))
}

pub fn lists(pack: &DocumentMut) -> impl Iterator<Item = (&str, &Value)> {
    pack.get(LIST)
        .and_then(Item::as_table)
        .into_iter()
        .flat_map(fields)
}

/// An `[[ignore]]` has no id, so it goes by its description.
pub fn item_name(kind: &str, table: &Table) -> String {
    let name = table.get("id").or(table.get("description"));
    format!(
        "{kind} {}",
        name.and_then(Item::as_str).unwrap_or("without a name")
    )
}

pub fn list_name(list: &str) -> String {
    format!("list {list}")
}

/// The parts of a field that can be added and removed one by one.
pub fn entries(field: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Array(array) if !is_setting(field) => array.iter().map(meaning).collect(),
        Value::String(text) if holds_phrases(field) => alternatives(text.value()),
        _ => vec![meaning(value)],
    }
}

/// A value without its layout and comments.
pub fn meaning(value: &Value) -> String {
    match value {
        Value::String(text) => text.value().clone(),
        Value::Array(array) => format!("{:?}", array.iter().map(meaning).collect::<Vec<_>>()),
        other => other.clone().decorated("", "").to_string(),
    }
}

/// Splits a phrase at each `|` that is outside brackets.
fn alternatives(phrase: &str) -> Vec<String> {
    let mut depth = 0;
    let parts = phrase.split(|c| {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
        c == '|' && depth == 0
    });
    parts
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// The names of the lists that a field of phrases uses.
pub fn lists_used(value: &Value) -> Vec<String> {
    match value {
        Value::Array(array) => array.iter().flat_map(lists_used).collect(),
        Value::String(phrase) => {
            let tokens = crate::phrase::tokens(phrase.value()).into_iter();
            tokens
                .filter_map(|token| token.strip_prefix('@'))
                .map(String::from)
                .collect()
        }
        _ => Vec::new(),
    }
}

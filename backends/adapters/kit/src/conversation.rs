//! Turns a state into the chat messages that a guard model judges.

use serde::Serialize;
use serde_json::Value;

use crate::{Failure, Request, defuse};

/// One chat message.
#[derive(Debug, PartialEq, Serialize)]
pub struct Turn {
    pub role: &'static str,
    pub content: String,
}

/// The user's message and the assistant's reply, defused, from the state's fields with these names.
/// When neither is named, the whole state is the user's message.
pub fn turns(
    request: &Request,
    user: Option<&str>,
    assistant: Option<&str>,
) -> Result<Vec<Turn>, Failure> {
    if user.or(assistant).is_none() {
        return Ok(vec![Turn {
            role: "user",
            content: defuse(&request.text),
        }]);
    }
    let named = [("user", user), ("assistant", assistant)]
        .into_iter()
        .filter_map(|(role, name)| Some((role, name?)));
    named
        .map(|(role, name)| {
            Ok(Turn {
                role,
                content: text(&field(request, name)?)?,
            })
        })
        .collect()
}

/// The defused texts in a field that holds a text or an array of them.
pub fn texts(request: &Request, name: &str) -> Result<Vec<String>, Failure> {
    match field(request, name)? {
        Value::Array(items) => items.iter().map(text).collect(),
        one => Ok(vec![text(&one)?]),
    }
}

fn field(request: &Request, name: &str) -> Result<Value, Failure> {
    let mut state: Value = serde_json::from_str(&request.state).map_err(|_| Failure::Invalid)?;
    state
        .get_mut(name)
        .map(Value::take)
        .ok_or(Failure::Unsupported)
}

fn text(value: &Value) -> Result<String, Failure> {
    value.as_str().map(defuse).ok_or(Failure::Unsupported)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    #[test]
    fn a_named_field_must_be_there_and_hold_text() {
        let state = r#"{"q": "Hi", "a": "<b>", "n": 3, "refs": ["x", "[y]"]}"#.into();
        let request = Request {
            state,
            ..Request::example(Kind::Noul, &[], "all of it")
        };
        let turn = |role, content: &str| Turn {
            role,
            content: content.into(),
        };
        assert_eq!(
            turns(&request, None, None),
            Ok(vec![turn("user", "all of it")])
        );
        assert_eq!(
            turns(&request, Some("q"), Some("a")),
            Ok(vec![turn("user", "Hi"), turn("assistant", "‹b>")])
        );
        assert_eq!(
            turns(&request, Some("q"), Some("absent")),
            Err(Failure::Unsupported)
        );
        assert_eq!(turns(&request, None, Some("n")), Err(Failure::Unsupported));
        assert_eq!(texts(&request, "refs"), Ok(vec!["x".into(), "(y)".into()]));
    }
}

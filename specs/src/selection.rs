//! How a spec names some of a question's classes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Question, QuestionType, nearest};

/// A list of options, or a cut through a score's levels.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum Selection {
    /// Labels, level numbers, or `"true"` and `"false"`.
    List(#[schemars(extend("items" = {"type": ["string", "integer", "boolean"]}))] Vec<Value>),
    AtLeast {
        at_least: usize,
    },
    AtMost {
        at_most: usize,
    },
}

impl Default for Selection {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Selection {
    /// The classes selected, in order. The error is a message and a fix.
    pub(crate) fn classes(&self, question: &Question) -> Result<Vec<usize>, (String, String)> {
        let last = question.class_count() - 1;
        let (from, to) = match *self {
            Self::List(ref items) => {
                let mut classes = items
                    .iter()
                    .map(|item| class_of(question, item))
                    .collect::<Result<Vec<_>, _>>()?;
                classes.sort_unstable();
                classes.dedup();
                return Ok(classes);
            }
            Self::AtLeast { at_least } => (at_least, last),
            Self::AtMost { at_most } => (0, at_most),
        };
        if question.kind() != QuestionType::Score {
            return Err((
                "only a score has a cut".into(),
                "list the options instead".into(),
            ));
        }
        if from.max(to) > last {
            return Err((
                "the cut is past the last level".into(),
                format!("levels are numbered from 0 to {last}"),
            ));
        }
        Ok((from..=to).collect())
    }
}

pub(crate) fn class_of(question: &Question, item: &Value) -> Result<usize, (String, String)> {
    let name = item
        .as_str()
        .map_or_else(|| item.to_string(), str::to_owned);
    let unknown = || {
        (
            format!("`{name}` is not one of this question's options"),
            nearest(&name, question.classes()),
        )
    };
    question.class_index(&name).ok_or_else(unknown)
}

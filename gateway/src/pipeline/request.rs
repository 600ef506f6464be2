//! Reading a request's JSON against one snapshot.

use std::sync::{Arc, LazyLock};

use decigate_policies::{Backend, Classes, LOCAL_TENANT, Route, Rulebook};
use decigate_rulepacks::Text;
use decigate_specs::{DataClass, MAX_QUESTIONS, Question, Spec, jev, json};
use schemars::{Schema, schema_for};
use serde_json::{Map, Value};

use super::{ErrorType, Refusal};
use crate::auth::Principal;

/// The body of a request. These types give the fields that are accepted, and the published schema;
/// [`Request::read`] borrows the values, where deserialising would copy the state.
#[expect(dead_code, reason = "read through their schemas")]
pub(crate) mod shape {
    use decigate_specs::{DataClass, WireQuestion};
    use indexmap::IndexMap;
    use schemars::JsonSchema;
    use serde_json::Value;

    #[derive(JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct DecideRequest {
        /// The id of a signed spec.
        spec: String,
        /// One of the spec's declared groups.
        group: Option<String>,
        #[serde(flatten)]
        common: Common,
    }

    #[derive(JsonSchema)]
    #[serde(deny_unknown_fields)]
    pub struct SystemoneRequest {
        #[schemars(extend("minProperties" = 1, "maxProperties" = decigate_specs::MAX_QUESTIONS))]
        questions: IndexMap<String, WireQuestion>,
        #[serde(flatten)]
        common: Common,
    }

    #[derive(JsonSchema)]
    struct Common {
        /// What the questions are about.
        #[schemars(extend("type" = ["string", "object", "array"]))]
        state: Value,
        /// A backend or an alias.
        model: Option<String>,
        /// Narrows the caller's class, or replaces it if the caller may assert this one.
        data_class: Option<DataClass>,
        /// The host's id for this request, kept as a keyed digest.
        #[serde(rename = "ref")]
        #[schemars(extend("type" = ["string", "number", "null"]))]
        reference: Option<String>,
        /// The host's id for the person or case, kept as a keyed digest.
        #[schemars(extend("type" = ["string", "number", "null"]))]
        subject: Option<String>,
        /// Answer with server-sent events, as `Accept: text/event-stream` does.
        stream: Option<bool>,
    }
}

fn known_fields(route: Route) -> &'static [String] {
    static FIELDS: LazyLock<[Vec<String>; 2]> = LazyLock::new(|| {
        let names = |schema: Schema| {
            schema
                .get("properties")
                .and_then(Value::as_object)
                .into_iter()
                .flat_map(Map::keys)
                .cloned()
                .collect()
        };
        [
            schema_for!(shape::DecideRequest),
            schema_for!(shape::SystemoneRequest),
        ]
        .map(names)
    });
    let [decide, advisory] = &*FIELDS;
    if route == Route::Decide {
        decide
    } else {
        advisory
    }
}

pub(crate) struct Request<'a> {
    pub spec: Arc<Spec>,
    pub state: &'a Value,
    pub classes: Classes,
    /// A backend or alias that the bundle has.
    pub model: Option<&'a str>,
    /// As sent, which may not be a declared group.
    pub group: Option<&'a str>,
    pub reference: Option<String>,
    pub subject: Option<String>,
}

impl<'a> Request<'a> {
    pub fn read(body: &'a Value, route: Route, principal: &Principal) -> Result<Self, Refusal> {
        let fields = body
            .as_object()
            .ok_or_else(|| Refusal::invalid("the request must be a JSON object"))?;
        if fields.get("assets").is_some_and(|assets| !assets.is_null()) {
            return Err(Refusal::new(
                ErrorType::Usage,
                "images cannot be scanned, so they are not accepted; send text or JSON",
            ));
        }
        if !fields
            .keys()
            .all(|key| key == "assets" || known_fields(route).contains(key))
        {
            let known = known_fields(route).join(", ");
            return Err(Refusal::new(
                ErrorType::Usage,
                format!("the request has an unknown field; the fields are {known}"),
            ));
        }
        let book = &principal.snapshot.rules.book;
        let spec = match route {
            Route::Decide => signed_spec(text(fields, "spec")?, principal)?,
            Route::Advisory => Arc::new(inline_spec(fields.get("questions"))?),
        };
        let state = fields
            .get("state")
            .filter(|state| state.is_string() || state.is_object() || state.is_array());
        let claim = text(fields, "data_class")?
            .map(str::parse::<DataClass>)
            .transpose();
        let model = text(fields, "model")?;
        if model.is_some_and(|model| {
            book.resolve(model)
                .is_none_or(|plan| plan.iter().any(|backend| book.only_guards(backend)))
        }) {
            return Err(Refusal::new(
                ErrorType::Usage,
                "`model` is not a backend or alias that can decide; see GET /v1/models",
            ));
        }
        Ok(Self {
            spec,
            state: state
                .ok_or_else(|| Refusal::invalid("`state` must be text, an object or an array"))?,
            classes: Classes::of(
                &principal.caller,
                claim.map_err(|fix| Refusal::invalid(format!("`data_class`: {fix}")))?,
            ),
            model,
            group: text(fields, "group")?,
            reference: identifier(fields, "ref")?,
            subject: identifier(fields, "subject")?,
        })
    }

    /// All that the caller wrote and a backend would get.
    pub fn text(&self) -> Text<'_> {
        let mut pieces = Vec::new();
        json::pieces(self.state, &mut pieces);
        if self.spec.is_inline() {
            jev::pieces(self.spec.asked(), &mut pieces);
        }
        Text::new(pieces)
    }

    /// What the caller wrote that no backend gets. Names from the bundle are not the caller's words.
    pub fn side_text(&self) -> Option<Text<'_>> {
        let group = self.group.filter(|_| self.declared_group().is_none());
        let pieces: Vec<_> = [self.reference.as_deref(), self.subject.as_deref(), group]
            .into_iter()
            .flatten()
            .map(Into::into)
            .collect();
        (!pieces.is_empty()).then(|| Text::new(pieces))
    }

    pub fn declared_group(&self) -> Option<&'a str> {
        self.group
            .filter(|group| self.spec.groups.iter().any(|declared| declared == group))
    }

    pub fn plan<'b>(&self, book: &'b Rulebook) -> Vec<&'b Arc<Backend>> {
        self.model
            .and_then(|model| book.resolve(model))
            .unwrap_or_else(|| book.plan(&self.spec))
    }
}

/// Another tenant's spec is refused exactly as one that does not exist.
pub(super) fn signed_spec(id: Option<&str>, principal: &Principal) -> Result<Arc<Spec>, Refusal> {
    let spec = principal
        .snapshot
        .rules
        .book
        .specs
        .get(id.ok_or_else(|| Refusal::invalid("`spec` must name a signed spec"))?);
    let visible =
        spec.filter(|spec| spec.admits(principal.tenant()) || principal.tenant() == LOCAL_TENANT);
    let unknown = || {
        Refusal::new(
            ErrorType::NotFound,
            "there is no such spec in the signed bundle; see GET /v1/specs or `decigate spec list`",
        )
    };
    visible.cloned().ok_or_else(unknown)
}

fn inline_spec(questions: Option<&Value>) -> Result<Spec, Refusal> {
    let questions = questions
        .and_then(Value::as_object)
        .filter(|questions| (1..=MAX_QUESTIONS).contains(&questions.len()));
    let questions = questions.ok_or_else(|| {
        Refusal::invalid(format!(
            "`questions` must be an object of 1 to {MAX_QUESTIONS} questions"
        ))
    })?;
    let read = |(index, (name, question)): (usize, (&String, &Value))| match Question::from_value(
        question.clone(),
    ) {
        Ok(question) => Ok((name.clone(), question)),
        Err(error) => Err(Refusal::invalid(format!("question {}: {error}", index + 1))),
    };
    Ok(Spec::inline(
        questions
            .iter()
            .enumerate()
            .map(read)
            .collect::<Result<Vec<_>, _>>()?,
    ))
}

fn text<'a>(fields: &'a Map<String, Value>, name: &str) -> Result<Option<&'a str>, Refusal> {
    let value = fields.get(name).filter(|value| !value.is_null());
    value
        .map(|value| {
            value
                .as_str()
                .ok_or_else(|| Refusal::invalid(format!("`{name}` must be text")))
        })
        .transpose()
}

/// Hosts' ids are often numbers; 17 and "17" are the same id.
fn identifier(fields: &Map<String, Value>, name: &str) -> Result<Option<String>, Refusal> {
    match fields.get(name) {
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        _ => Ok(text(fields, name)?.map(str::to_owned)),
    }
}

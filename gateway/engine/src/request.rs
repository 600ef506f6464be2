//! What a caller can ask. These types also give the published schema.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use decigate_policies::Route;
use decigate_rulepacks::REPLIES;
use decigate_specs::{DataClass, MAX_QUESTIONS, Question, Spec, WireQuestion, jev, json};
use indexmap::IndexMap;
use schemars::{JsonSchema, schema_for};
use serde_json::Value;

use crate::fields::{self, Fields};
use crate::preferences::Preferences;
use crate::refusal::{MAX_REQUEST_BYTES, Refusal};
use crate::salvage;

/// The `route` of a scan's record.
pub const SCAN_ROUTE: &str = "scan";
/// The `route` of a guarded reply's record.
pub const STREAM_ROUTE: &str = "stream";
/// The `route` of an extraction's record.
pub const EXTRACT_ROUTE: &str = "extract";

/// One request, of any kind.
pub enum Task {
    Decide(DecideRequest),
    /// The items of a source, which is the request's state.
    Extract(DecideRequest),
    /// Unsigned questions. Those that no backend answers are left for review.
    Advise(AdviceRequest),
    /// Unsigned questions under Jev's contract: all are answered, or the request is refused.
    Jev(AdviceRequest),
    Scan(ScanRequest),
    /// Refused before it could be read. It is still scanned and recorded.
    Malformed(Malformed),
    /// Refused by its surface, although it could be read. It too is scanned and recorded.
    TurnedAway(Box<Task>, Refusal),
}

/// Which kind of request a body is meant to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Decide,
    Advice,
    Jev,
    Scan,
    /// A delta of a guarded reply. It is a task only when it is malformed.
    Stream,
}

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DecideRequest {
    /// The id of a signed spec.
    pub spec: String,
    /// One of the spec's declared groups.
    pub group: Option<String>,
    /// What the questions are about.
    #[schemars(extend("type" = ["string", "object", "array"]))]
    pub state: Value,
    #[serde(flatten)]
    pub options: Options,
}

#[derive(Clone, JsonSchema)]
#[serde(deny_unknown_fields, rename = "SystemoneRequest")]
pub struct AdviceRequest {
    #[schemars(with = "IndexMap<String, WireQuestion>")]
    #[schemars(extend("minProperties" = 1, "maxProperties" = MAX_QUESTIONS))]
    pub(crate) questions: Arc<Spec>,
    /// What the questions are about.
    #[schemars(extend("type" = ["string", "object", "array"]))]
    pub state: Value,
    #[serde(flatten)]
    pub options: Options,
    #[serde(flatten)]
    pub preferences: Preferences,
}

#[derive(Clone, Default, JsonSchema)]
pub struct Options {
    /// A backend or an alias.
    pub model: Option<String>,
    /// Narrows the caller's class, or replaces it if the caller may assert this one.
    pub data_class: Option<DataClass>,
    /// The host's id for this request, kept as a keyed digest.
    #[serde(rename = "ref")]
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub reference: Option<String>,
    /// The host's id for the person or case, kept as a keyed digest.
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub subject: Option<String>,
    /// The text's language, as a tag such as `es` or `pt-BR`. Without it the language is detected.
    pub lang: Option<String>,
    /// Answer with server-sent events, as `Accept: text/event-stream` does.
    pub stream: Option<bool>,
}

/// Runs rule packs and the crisis screen on a state, and asks no question.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScanRequest {
    #[schemars(extend("type" = ["string", "object", "array"]))]
    pub state: Value,
    /// A pack to run with the tenant's, in place of those of all its specs. `replies` reads the
    /// state as an assistant's reply.
    pub pack: Option<String>,
    /// The host's id for this request, kept as a keyed digest.
    #[serde(rename = "ref")]
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub reference: Option<String>,
    /// The host's id for the person or case, kept as a keyed digest.
    #[schemars(extend("type" = ["string", "number", "null"]))]
    pub subject: Option<String>,
}

pub struct Malformed {
    pub dialect: Dialect,
    pub refusal: Refusal,
    /// As much of it as could be read as JSON.
    pub body: Value,
    /// The text of what could not.
    pub salvaged: Vec<String>,
}

impl Task {
    pub fn from_json(dialect: Dialect, mut body: Value) -> Self {
        match Self::read(dialect, &mut body) {
            Ok(task) => task,
            Err(refusal) => Self::malformed(dialect, body, refusal),
        }
    }

    /// For a host with no transport of its own.
    pub fn from_bytes(dialect: Dialect, bytes: &[u8]) -> Self {
        if bytes.len() > MAX_REQUEST_BYTES {
            return Self::unparsed(dialect, &[], Refusal::too_large());
        }
        match json::parse(bytes) {
            Ok(body) => Self::from_json(dialect, body),
            Err(error) => Self::unparsed(dialect, bytes, Refusal::not_json(&error)),
        }
    }

    /// JSON that makes no request.
    pub fn malformed(dialect: Dialect, body: Value, refusal: Refusal) -> Self {
        Self::Malformed(Malformed {
            dialect,
            refusal,
            body,
            salvaged: Vec::new(),
        })
    }

    /// Bytes that are not acceptable JSON.
    pub fn unparsed(dialect: Dialect, bytes: &[u8], refusal: Refusal) -> Self {
        let body = salvage::ids(bytes);
        Self::Malformed(Malformed {
            dialect,
            refusal,
            body,
            salvaged: salvage::readings(bytes),
        })
    }

    pub fn turned_away(self, refusal: Refusal) -> Self {
        Self::TurnedAway(Box::new(self), refusal)
    }

    /// On success the state has been moved out of `body`, since it may be large.
    fn read(dialect: Dialect, body: &mut Value) -> Result<Self, Refusal> {
        static DECIDE: LazyLock<Vec<String>> =
            LazyLock::new(|| fields::names(&schema_for!(DecideRequest)));
        static ADVICE: LazyLock<Vec<String>> =
            LazyLock::new(|| fields::names(&schema_for!(AdviceRequest)));
        static SCAN: LazyLock<Vec<String>> =
            LazyLock::new(|| fields::names(&schema_for!(ScanRequest)));
        let take_state =
            |body: &mut Value| body.get_mut("state").map(Value::take).unwrap_or_default();
        if dialect == Dialect::Scan {
            let fields = Fields::of(body, &SCAN)?;
            return Ok(Self::Scan(ScanRequest {
                pack: fields.text("pack")?,
                reference: fields.identifier("ref")?,
                subject: fields.identifier("subject")?,
                state: take_state(body),
            }));
        }
        if dialect == Dialect::Decide {
            let fields = Fields::of(body, &DECIDE)?;
            let Some(spec) = fields.text("spec")? else {
                return Err(Refusal::invalid("`spec` must name a signed spec"));
            };
            let group = fields.text("group")?;
            let options = Options::read(&fields)?;
            return Ok(Self::Decide(DecideRequest {
                spec,
                group,
                state: take_state(body),
                options,
            }));
        }
        let fields = Fields::of(body, &ADVICE)?;
        let questions = Arc::new(fields.questions()?);
        let options = Options::read(&fields)?;
        let preferences = Preferences::read(&fields)?;
        let request = AdviceRequest {
            questions,
            preferences,
            state: take_state(body),
            options,
        };
        Ok(if dialect == Dialect::Jev {
            Self::Jev(request)
        } else {
            Self::Advise(request)
        })
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Self::Decide(_) | Self::Extract(_) => Dialect::Decide,
            Self::Advise(_) => Dialect::Advice,
            Self::Scan(_) => Dialect::Scan,
            Self::Jev(_) => Dialect::Jev,
            Self::Malformed(malformed) => malformed.dialect,
            Self::TurnedAway(task, _) => task.dialect(),
        }
    }

    /// The id of the signed spec that it names, which may not exist.
    pub fn spec_id(&self) -> Option<&str> {
        match self {
            Self::Decide(request) | Self::Extract(request) => Some(&request.spec),
            Self::Malformed(Malformed {
                dialect: Dialect::Decide,
                body,
                ..
            }) => body.get("spec")?.as_str(),
            Self::TurnedAway(task, _) => task.spec_id(),
            _ => None,
        }
    }

    pub fn inline_questions(&self) -> Option<&Arc<Spec>> {
        match self {
            Self::Advise(request) | Self::Jev(request) => Some(&request.questions),
            Self::TurnedAway(task, _) => task.inline_questions(),
            _ => None,
        }
    }

    pub(crate) fn preferences(&self) -> Option<&Preferences> {
        match self {
            Self::Advise(request) | Self::Jev(request) => Some(&request.preferences),
            _ => None,
        }
    }

    pub fn state(&self) -> Option<&Value> {
        match self {
            Self::Decide(request) | Self::Extract(request) => Some(&request.state),
            Self::Advise(request) | Self::Jev(request) => Some(&request.state),
            Self::Scan(request) => Some(&request.state),
            Self::Malformed(malformed) => malformed.body.get("state"),
            Self::TurnedAway(task, _) => task.state(),
        }
    }

    /// The state, or else whatever text the request holds.
    pub(crate) fn state_or_text(&self) -> Cow<'_, Value> {
        match self.state() {
            Some(state) if !state.is_null() => Cow::Borrowed(state),
            _ => Cow::Owned(self.other_text().into_iter().collect()),
        }
    }

    /// Roughly the memory that the caller's words take.
    pub fn footprint(&self) -> usize {
        let mut bytes = json::footprint(self.state().into_iter());
        for (name, question) in self
            .inline_questions()
            .iter()
            .flat_map(|inline| inline.asked())
        {
            bytes += name.len()
                + json::footprint(
                    question
                        .descriptions()
                        .into_iter()
                        .chain([question.instructions()]),
                );
        }
        bytes
            + self
                .other_text()
                .iter()
                .map(|piece| piece.len())
                .sum::<usize>()
    }

    /// Of a malformed request, only the host's ids are known.
    pub(crate) fn options(&self) -> Cow<'_, Options> {
        match self {
            Self::Decide(request) | Self::Extract(request) => Cow::Borrowed(&request.options),
            Self::Advise(request) | Self::Jev(request) => Cow::Borrowed(&request.options),
            Self::Scan(request) => Cow::Owned(Options {
                reference: request.reference.clone(),
                subject: request.subject.clone(),
                ..Options::default()
            }),
            Self::Malformed(Malformed { body, .. }) => Cow::Owned(Options {
                reference: body.get("ref").and_then(fields::identifier),
                subject: body.get("subject").and_then(fields::identifier),
                ..Options::default()
            }),
            Self::TurnedAway(task, _) => task.options(),
        }
    }

    /// The `route` of its record.
    pub(crate) fn route(&self) -> &'static str {
        match self.dialect() {
            Dialect::Scan => SCAN_ROUTE,
            Dialect::Stream => STREAM_ROUTE,
            Dialect::Decide if matches!(self, Self::Extract(_)) => EXTRACT_ROUTE,
            Dialect::Decide => Route::Decide.as_str(),
            Dialect::Advice | Dialect::Jev => Route::Advisory.as_str(),
        }
    }

    /// Whether its text is an assistant's reply, and not something that a person wrote.
    pub(crate) fn is_reply(&self) -> bool {
        match self {
            Self::Scan(request) => request.pack.as_deref() == Some(REPLIES),
            _ => self.dialect() == Dialect::Stream,
        }
    }

    /// All that the caller wrote and a backend would get.
    pub(crate) fn content(&self) -> Vec<Cow<'_, str>> {
        let mut pieces = Vec::new();
        if let Some(state) = self.state() {
            json::pieces(state, &mut pieces);
        }
        if let Some(questions) = self.inline_questions() {
            jev::pieces(questions.asked(), &mut pieces);
        }
        pieces
    }

    /// The rest of what the caller wrote.
    pub(crate) fn other_text(&self) -> Vec<Cow<'_, str>> {
        match self {
            Self::Decide(request) | Self::Extract(request) => {
                let own = [&request.spec].into_iter().chain(&request.group);
                own.map(Cow::from).chain(request.options.texts()).collect()
            }
            Self::Advise(request) | Self::Jev(request) => {
                let backend = request.preferences.backend.iter().map(Cow::from);
                backend.chain(request.options.texts()).collect()
            }
            Self::Scan(request) => {
                let own = [&request.pack, &request.reference, &request.subject];
                own.into_iter().flatten().map(Cow::from).collect()
            }
            Self::Malformed(Malformed { body, salvaged, .. }) => {
                let mut pieces = salvaged.iter().map(Cow::from).collect();
                let Value::Object(members) = body else {
                    json::pieces(body, &mut pieces);
                    return pieces;
                };
                for (name, member) in members.iter().filter(|(name, _)| *name != "state") {
                    pieces.push(name.into());
                    json::pieces(member, &mut pieces);
                }
                pieces
            }
            Self::TurnedAway(task, _) => task.other_text(),
        }
    }
}

impl DecideRequest {
    pub fn new(spec: impl Into<String>, state: impl Into<Value>) -> Self {
        Self {
            spec: spec.into(),
            group: None,
            state: state.into(),
            options: Options::default(),
        }
    }
}

impl ScanRequest {
    pub fn new(state: impl Into<Value>) -> Self {
        Self {
            state: state.into(),
            pack: None,
            reference: None,
            subject: None,
        }
    }
}

impl AdviceRequest {
    pub fn new(
        questions: impl IntoIterator<Item = (String, Question)>,
        state: impl Into<Value>,
    ) -> Self {
        Self {
            questions: Arc::new(Spec::inline(questions)),
            preferences: Preferences::default(),
            state: state.into(),
            options: Options::default(),
        }
    }
}

impl Options {
    /// The class that a request names.
    pub fn data_class(name: Option<String>) -> Result<Option<DataClass>, Refusal> {
        let class = name.map(|name| name.parse()).transpose();
        class.map_err(|fix| Refusal::invalid(format!("`data_class`: {fix}")))
    }

    fn read(fields: &Fields<'_>) -> Result<Self, Refusal> {
        Ok(Self {
            model: fields.text("model")?,
            data_class: Self::data_class(fields.text("data_class")?)?,
            reference: fields.identifier("ref")?,
            subject: fields.identifier("subject")?,
            lang: fields.text("lang")?,
            stream: fields.flag("stream"),
        })
    }

    fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        [&self.model, &self.lang, &self.reference, &self.subject]
            .into_iter()
            .flatten()
            .map(Cow::from)
    }
}

impl From<Route> for Dialect {
    fn from(route: Route) -> Self {
        match route {
            Route::Decide => Self::Decide,
            Route::Advisory => Self::Advice,
        }
    }
}

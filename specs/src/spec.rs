//! A DecisionSpec: the file that officers write, and its checked form.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Extract, Jurisdictions, Locality, Promotion, Question, QuestionType, Selection, Stage,
    WireQuestion, named_enum,
};

pub(crate) const DEFAULT_FLOOR: f64 = 0.95;
pub(crate) const DEFAULT_MAX_ACT_ERROR: f64 = 0.05;

/// A spec that passed the lint. Read one with [`Spec::parse`].
#[derive(Clone, Debug)]
pub struct Spec {
    pub id: String,
    pub description: String,
    pub tags: Vec<String>,
    pub localities: Vec<Locality>,
    /// The ordered plan. Empty means the embedded models.
    pub backends: Vec<String>,
    pub tripwires: Vec<String>,
    pub stage: Stage,
    /// `None` means any tenant.
    pub tenants: Option<Vec<String>>,
    pub questions: IndexMap<String, SpecQuestion>,
    pub guards: IndexMap<String, Guard>,
    pub groups: Vec<String>,
    pub cascade: bool,
    pub hosted_fallback: bool,
    pub long_documents: bool,
    pub input: Input,
    pub shadow: Option<Shadow>,
    pub sample_rate: f64,
    pub extract: Option<Extract>,
    pub jurisdictions: Option<Jurisdictions>,
    pub promotion: Promotion,
    /// Statements by name, all of which an approval must confirm.
    pub checklist: IndexMap<String, String>,
}

/// A question with what may be done about its answer. Lists hold class indexes, in order.
#[derive(Clone, Debug, Serialize)]
pub struct SpecQuestion {
    pub question: Question,
    /// The recall floor of each class.
    pub floors: Vec<f64>,
    /// The classes that `floors` names. Too few examples of one of these hold the whole question.
    #[serde(skip)]
    pub own_floors: Vec<usize>,
    pub act: Vec<usize>,
    pub escalate: Vec<usize>,
    #[serde(skip)]
    pub non_clinical_effect: Vec<usize>,
    pub max_act_error: f64,
    /// Second level of a route: it applies when the question at this index has this class as its
    /// answer.
    pub when: Option<(usize, usize)>,
}

/// A required check.
#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub backend: String,
    pub question: Question,
    /// The guard is hit when these classes together reach `threshold`.
    pub hit: Vec<usize>,
    pub threshold: f64,
    pub effect: GuardEffect,
}

named_enum! {
    /// What a guard's hit means.
    GuardEffect {
        Review = "review",
        Escalate = "escalate",
    }
}

named_enum! {
    /// What a spec's state is.
    #[derive(Default)]
    Input {
        #[default]
        Text = "text",
        /// All of it is scanned, and only its new text is classified.
        Email = "email",
    }
}

/// Sampled traffic to a second backend, for comparison only.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Shadow {
    pub backend: String,
    /// The share of decisions sent.
    #[schemars(range(min = 0.0, max = 1.0))]
    pub rate: f64,
}

impl Spec {
    /// The unsigned questions of one request. Policy alone limits where they go, and they never
    /// reach Act.
    pub fn inline(questions: impl IntoIterator<Item = (String, Question)>) -> Self {
        let file = SpecFile {
            localities: Locality::ALL.to_vec(),
            ..SpecFile::default()
        };
        let questions = questions
            .into_iter()
            .map(|(name, question)| (name, SpecQuestion::advice(question)));
        file.into_spec(questions.collect(), IndexMap::new())
    }

    pub fn is_inline(&self) -> bool {
        self.id.is_empty()
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    /// Invariant 7: for a clinical tenant every spec is clinical unless it is tagged
    /// `non_clinical`.
    pub fn is_clinical(&self, clinical_tenant: bool) -> bool {
        self.has_tag("clinical") || (clinical_tenant && !self.has_tag("non_clinical"))
    }

    /// Tagged `clinical` or `phi`.
    pub fn is_sensitive(&self) -> bool {
        self.has_tag("clinical") || self.has_tag("phi")
    }

    pub fn admits(&self, tenant: &str) -> bool {
        self.tenants
            .as_ref()
            .is_none_or(|tenants| tenants.iter().any(|own| own == tenant))
    }

    /// The questions as a backend gets them.
    pub fn asked(&self) -> impl Iterator<Item = (&str, &Question)> {
        self.questions
            .iter()
            .map(|(name, entry)| (name.as_str(), &entry.question))
    }

    /// What a calibration is bound to. The stage is left out, so promoting a spec keeps its
    /// calibration.
    pub fn calibration_digest(&self) -> String {
        let mut bound = json!([
            self.id,
            self.questions,
            self.groups,
            self.cascade,
            self.long_documents
        ]);
        // The default adds nothing, so that it voids no stored calibration.
        if let (Input::Email, Value::Array(parts)) = (self.input, &mut bound) {
            parts.push(json!(self.input));
        }
        blake3::hash(bound.to_string().as_bytes())
            .to_hex()
            .to_string()
    }

    /// The JSON Schema of a spec file.
    pub fn schema() -> Value {
        schemars::schema_for!(SpecFile).to_value()
    }
}

impl SpecQuestion {
    /// A question with nothing to act on.
    pub fn advice(question: Question) -> Self {
        Self {
            floors: vec![DEFAULT_FLOOR; question.class_count()],
            own_floors: Vec::new(),
            question,
            act: Vec::new(),
            escalate: Vec::new(),
            non_clinical_effect: Vec::new(),
            max_act_error: DEFAULT_MAX_ACT_ERROR,
            when: None,
        }
    }
}

/// Whether `name` may name a spec, tenant, caller or backend. Names appear in paths, URLs and
/// records.
pub fn is_name(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// A signed set of questions, with where they may be answered and what may be done with the
/// answers.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "DecisionSpec")]
pub(crate) struct SpecFile {
    /// For editors; ignored.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The version of this format.
    #[serde(rename = "format")]
    #[schemars(range(min = 1, max = 1))]
    _format: Option<u32>,
    pub id: String,
    #[serde(default)]
    description: String,
    /// `clinical`, `phi` and `non_clinical` have meanings; policies may read any others.
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default = "device_only")]
    #[schemars(length(min = 1))]
    pub localities: Vec<Locality>,
    /// Backends or aliases, in order. The default is the embedded models.
    #[serde(default)]
    backends: Vec<String>,
    /// Rule packs. With none, it is `crisis`.
    #[serde(default)]
    tripwires: Vec<String>,
    #[serde(default)]
    stage: Stage,
    /// Who may use the spec. The default is any tenant.
    tenants: Option<Vec<String>>,
    #[schemars(extend("minProperties" = 1, "maxProperties" = crate::MAX_QUESTIONS))]
    pub questions: IndexMap<String, QuestionFile>,
    #[serde(default)]
    pub guards: Vec<GuardFile>,
    /// Populations that each get their own thresholds.
    #[serde(default)]
    groups: Vec<String>,
    /// The most wrong Acts to accept, as a share of Acts. The default is 0.05.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub max_act_error: Option<f64>,
    /// Pass an ambiguous answer on to the next backend of the plan.
    #[serde(default)]
    cascade: bool,
    /// Let a hosted backend have what an earlier one could not answer.
    #[serde(default)]
    hosted_fallback: bool,
    /// Read all of a text in windows.
    #[serde(default)]
    long_documents: bool,
    #[serde(default)]
    input: Input,
    shadow: Option<Shadow>,
    /// The share of decisions flagged for a reviewer's label.
    #[serde(default)]
    #[schemars(range(min = 0.0, max = 1.0))]
    sample_rate: f64,
    extract: Option<Extract>,
    jurisdictions: Option<Jurisdictions>,
    #[serde(default)]
    promotion: Promotion,
    /// Statements by name, all of which a clinical approval must confirm.
    #[serde(default)]
    checklist: IndexMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "SpecQuestion")]
pub(crate) struct QuestionFile {
    #[serde(rename = "type")]
    pub kind: QuestionType,
    #[serde(default)]
    pub instructions: Value,
    #[serde(default)]
    pub criteria: Value,
    /// Recall floors by option; `*` sets the default, which is 0.95.
    #[serde(default)]
    pub floors: IndexMap<String, f64>,
    #[serde(default)]
    pub act: Selection,
    #[serde(default)]
    pub escalate: Selection,
    /// The options on which a clinical spec may act.
    #[serde(default)]
    pub non_clinical_effect: Selection,
    /// Overrides the spec's.
    #[schemars(extend("exclusiveMinimum" = 0, "exclusiveMaximum" = 1))]
    pub max_act_error: Option<f64>,
    /// Second level of a route: an earlier choice question, and the answer that leads here.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 1))]
    pub when: IndexMap<String, String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Guard")]
pub(crate) struct GuardFile {
    pub name: String,
    pub backend: String,
    pub question: WireQuestion,
    /// The answers that count as a hit.
    pub hit: Selection,
    /// The probability of those answers at which the guard is hit. The default is 0.5.
    #[schemars(extend("exclusiveMinimum" = 0, "maximum" = 1))]
    pub threshold: Option<f64>,
    pub effect: GuardEffect,
}

impl SpecFile {
    pub fn into_spec(
        self,
        questions: IndexMap<String, SpecQuestion>,
        guards: IndexMap<String, Guard>,
    ) -> Spec {
        Spec {
            id: self.id,
            description: self.description,
            // A capital must not turn `PHI` into a tag without meaning.
            tags: self
                .tags
                .iter()
                .map(|tag| tag.trim().to_lowercase())
                .collect(),
            localities: self.localities,
            backends: self.backends,
            tripwires: packs_or_crisis(self.tripwires),
            stage: self.stage,
            tenants: self.tenants,
            questions,
            guards,
            groups: self.groups,
            cascade: self.cascade,
            hosted_fallback: self.hosted_fallback,
            long_documents: self.long_documents,
            input: self.input,
            shadow: self.shadow,
            sample_rate: self.sample_rate,
            extract: self.extract,
            jurisdictions: self.jurisdictions,
            promotion: self.promotion,
            checklist: self.checklist,
        }
    }
}

fn device_only() -> Vec<Locality> {
    vec![Locality::Device]
}

/// Invariant 1: a bundle may choose its packs, but an empty list does not switch the tripwires off.
pub fn packs_or_crisis(packs: Vec<String>) -> Vec<String> {
    if packs.is_empty() {
        vec!["crisis".into()]
    } else {
        packs
    }
}

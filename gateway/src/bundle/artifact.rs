//! A calibration file: what was fitted, and exactly what it was fitted for.

use decigate_specs::Spec;
use decigate_specs::calibration::Fitted;
use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Artifact {
    format: u32,
    pub spec: String,
    spec_digest: String,
    pub created: Timestamp,
    expires: Timestamp,
    pub questions: IndexMap<String, Calibrated>,
    /// A digest of the rest; results and records name the calibration by it.
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub path: String,
    /// The spec has changed since, so this is void.
    #[serde(skip)]
    pub stale: bool,
}

/// One question's calibration, with a stage of `fitted` for each stage of `route`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibrated {
    pub route: Vec<RouteStage>,
    pub fitted: Fitted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteStage {
    pub backend: String,
    /// Covers model, tokenizer, runtime, adapter, and how the state is rendered and scored.
    pub pipeline: String,
    /// The version that a server said had answered.
    pub model: Option<String>,
}

impl Artifact {
    pub fn new(
        spec: &Spec,
        path: String,
        questions: IndexMap<String, Calibrated>,
        created: Timestamp,
    ) -> Self {
        let spec_digest = spec.calibration_digest();
        let expires = created + LIFETIME;
        Self {
            format: FORMAT,
            spec: spec.id.clone(),
            spec_digest,
            created,
            expires,
            questions,
            id: String::new(),
            path,
            stale: false,
        }
    }

    /// `spec` finds the spec that it names. The error is a message.
    pub(super) fn parse<'a>(
        path: &str,
        text: &str,
        spec: impl Fn(&str) -> Option<&'a Spec>,
    ) -> Result<Self, String> {
        let mut artifact: Self = serde_json::from_str(text).map_err(|error| {
            format!("this is not a calibration that this release reads: {error}")
        })?;
        if artifact.format != FORMAT {
            return Err(format!(
                "it has format {}, and this release reads {FORMAT}",
                artifact.format
            ));
        }
        let spec =
            spec(&artifact.spec).filter(|spec| spec.calibration_digest() == artifact.spec_digest);
        for (name, calibrated) in artifact.questions.iter().filter(|_| spec.is_some()) {
            let question = spec
                .and_then(|spec| spec.questions.get(name))
                .ok_or("it calibrates a question that the spec lacks")?;
            calibrated.fitted.check(question)?;
            if calibrated.route.len() != calibrated.fitted.stages.len() {
                return Err("its route and its stages do not match".into());
            }
        }
        let content = serde_json::to_vec(&artifact).map_err(|error| error.to_string())?;
        artifact.id = blake3::hash(&content).to_hex().chars().take(16).collect();
        artifact.path = path.into();
        artifact.stale = spec.is_none();
        Ok(artifact)
    }

    /// Editing the date cannot make it last longer.
    pub fn expires(&self) -> Timestamp {
        self.expires.min(
            self.created
                .saturating_add(LIFETIME)
                .unwrap_or(self.created),
        )
    }

    pub fn is_synthetic(&self) -> bool {
        self.questions
            .values()
            .any(|calibrated| calibrated.fitted.synthetic())
    }
}

impl Calibrated {
    /// The stage that `backend` is, when it is reached past exactly the backends in `trail`.
    pub fn stage(&self, trail: &[&str], backend: &str) -> Option<usize> {
        let taken = trail.iter().copied().chain([backend]);
        taken
            .eq(self
                .route
                .iter()
                .take(trail.len() + 1)
                .map(|stage| stage.backend.as_str()))
            .then_some(trail.len())
    }
}

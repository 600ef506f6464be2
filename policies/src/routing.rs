//! What a backend declares for routing, and the `[auto]` table that turns `model: "auto"` on.

use std::sync::Arc;

use decigate_rulepacks::language::Language;
use indexmap::IndexMap;
use serde::Deserialize;

use crate::toml_file::TomlFile;
use crate::{Backend, Languages};

/// The alias that an `[auto]` table makes.
pub const AUTO: &str = "auto";
/// A fit tries every route through them, so the work doubles with each.
const MOST_CANDIDATES: usize = 5;

/// The `[auto]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auto {
    backends: Vec<String>,
    max_cost: Option<f64>,
    max_latency_ms: Option<u64>,
    /// How far a route's automation and accuracy may fall below the fixed plan's.
    pub max_loss: f64,
    /// An uncalibrated answer has no set, so it climbs if it is less probable than this.
    pub min_confidence: f64,
}

impl Backend {
    /// As declared, or else as its built-in model is known to read. `None` if nothing is known.
    pub fn known_languages(&self) -> Option<&Languages> {
        self.languages.as_ref().or(self.model_languages.as_ref())
    }

    pub fn is_known_to_read(&self, language: Language) -> bool {
        self.known_languages()
            .is_some_and(|known| known.covers(language))
    }

    pub fn is_known_not_to_read(&self, language: Language) -> bool {
        self.known_languages()
            .is_some_and(|known| !known.covers(language))
    }

    /// Whether a text is kept from this backend for its language. Declared languages always bind.
    /// A built-in model only gives way to a backend of the plan that reads the text.
    ///
    /// Detecting a language takes time, so `language` is called only if it can matter.
    pub fn passes_on(
        &self,
        plan: &[&Arc<Self>],
        language: impl FnOnce() -> Option<Language>,
    ) -> bool {
        let Some(known @ Languages::Only(_)) = self.known_languages() else {
            return false;
        };
        let is_declared = self.languages.is_some();
        let mut others = plan.iter().filter_map(|other| other.known_languages());
        if !is_declared && others.all(|theirs| theirs == known) {
            return false;
        }
        match language() {
            Some(language) if !known.covers(language) => {
                is_declared || plan.iter().any(|other| other.is_known_to_read(language))
            }
            _ => false,
        }
    }
}

impl Default for Auto {
    fn default() -> Self {
        Self {
            backends: Vec::new(),
            max_cost: None,
            max_latency_ms: None,
            max_loss: 0.02,
            min_confidence: 0.6,
        }
    }
}

impl Auto {
    /// Checks the table, and gives the backends within its budgets, cheapest first.
    pub(crate) fn plan(
        &self,
        backends: &IndexMap<String, Arc<Backend>>,
        file: &mut TomlFile<'_>,
    ) -> Vec<String> {
        let known_problems = file.problems.len();
        self.check_numbers(file);
        let mut plan: Vec<(&String, f64)> = Vec::new();
        for name in &self.backends {
            let Some(backend) = backends.get(name) else {
                let fix = decigate_specs::nearest(name, backends.keys().map(String::as_str));
                let message = format!("there is no backend `{name}`");
                file.report(&[AUTO, "backends"], message, fix);
                continue;
            };
            file.forbid(
                backend.cost.is_none(),
                &["backend", name],
                "[auto] lists this backend, so it needs a cost",
                "add `cost`, in the same unit for every backend",
            );
            file.forbid(
                self.max_latency_ms.is_some() && backend.latency_ms.is_none(),
                &["backend", name],
                "[auto] has a max_latency_ms, so this backend needs a latency",
                "add `latency_ms`",
            );
            if self.affords(backend) && !plan.iter().any(|(earlier, _)| *earlier == name) {
                plan.push((name, backend.cost.unwrap_or_default()));
            }
        }
        file.forbid(
            plan.is_empty() && file.problems.len() == known_problems,
            &[AUTO],
            "[auto] has no backend within its budgets",
            "list some in `backends`, or raise max_cost and max_latency_ms",
        );
        file.forbid(
            plan.len() > MOST_CANDIDATES,
            &[AUTO, "backends"],
            &format!("[auto] chooses among at most {MOST_CANDIDATES} backends"),
            "remove some",
        );
        plan.sort_by(|a, b| a.1.total_cmp(&b.1));
        plan.into_iter().map(|(name, _)| name.clone()).collect()
    }

    fn affords(&self, backend: &Backend) -> bool {
        let cost = backend.cost.unwrap_or_default();
        let latency = backend.latency_ms.unwrap_or_default();
        self.max_cost.is_none_or(|most| cost <= most)
            && self.max_latency_ms.is_none_or(|most| latency <= most)
    }

    fn check_numbers(&self, file: &mut TomlFile<'_>) {
        for (key, share) in [
            ("max_loss", self.max_loss),
            ("min_confidence", self.min_confidence),
        ] {
            file.forbid(
                !(0.0..=1.0).contains(&share),
                &[AUTO, key],
                "this must be from 0 to 1",
                "write two points as 0.02",
            );
        }
    }
}

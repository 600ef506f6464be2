//! The verdicts that Cedar has already given one caller.

use decigate_rulepacks::gate::Findings;
use decigate_specs::DataClass;
use quick_cache::sync::Cache;

use crate::Verdict;

/// Verdicts kept for one caller. Findings make the keys many, so there is a bound.
const MAX_CACHED: usize = 4096;

/// Everything that Cedar is told about a caller's request. Within one bundle, the same key has the
/// same verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VerdictKey {
    /// `None` for inline questions.
    pub spec: Option<usize>,
    pub class: DataClass,
    /// `None` for `use`.
    pub send: Option<(usize, Findings)>,
}

#[derive(Debug)]
pub(crate) struct VerdictCache(Cache<VerdictKey, Verdict>);

impl VerdictCache {
    pub fn get_or(&self, key: VerdictKey, evaluate: impl FnOnce() -> Verdict) -> Verdict {
        if let Some(verdict) = self.0.get(&key) {
            return verdict;
        }
        let verdict = evaluate();
        self.0.insert(key, verdict.clone());
        verdict
    }
}

impl Default for VerdictCache {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED))
    }
}

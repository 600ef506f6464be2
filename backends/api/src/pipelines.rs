//! What a calibration is bound to.

use std::collections::HashMap;

/// For each backend, a digest of all that turns a state into its evidence.
#[derive(Clone, Debug, Default)]
pub struct Pipelines(HashMap<String, Digests>);

#[derive(Clone, Debug)]
struct Digests {
    whole: String,
    in_windows: String,
}

impl Pipelines {
    /// `digest` is told whether the spec reads long documents.
    pub fn add(&mut self, backend: &str, digest: impl Fn(bool) -> String) {
        let digests = Digests {
            whole: digest(false),
            in_windows: digest(true),
        };
        self.0.insert(backend.into(), digests);
    }

    pub fn of(&self, backend: &str, long_documents: bool) -> Option<&str> {
        let digests = self.0.get(backend)?;
        Some(if long_documents {
            &digests.in_windows
        } else {
            &digests.whole
        })
    }
}

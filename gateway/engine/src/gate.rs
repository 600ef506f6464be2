//! Invariant 6: the sensitivity gate, which reads all that a hosted backend would get.

use std::sync::Arc;
use std::time::Duration;

use decigate_backend_api::Backends;
use decigate_policies::{Backend, Cause, Situation};
use decigate_rulepacks::Text;
use decigate_rulepacks::gate::{self, Findings};
use decigate_specs::{Locality, Spec, jev};

use crate::bundle::Rules;

/// More than any hosted model takes. The gate's model does not start on it, which is a veto.
const MAX_SCANNED_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Default)]
pub struct GateReport {
    pub findings: Findings,
    /// The gate's model has read the request, and not only its rules.
    pub model_scanned: bool,
}

pub struct Gate<'a, B> {
    pub rules: &'a Rules,
    pub backends: &'a B,
    pub time_left: Duration,
}

impl<B: Backends> Gate<'_, B> {
    /// The rules always run. The model runs if nothing else bars a hosted one of the `candidates`.
    pub async fn read(
        &self,
        situation: Situation<'_>,
        text: &Text<'_>,
        candidates: &[&Arc<Backend>],
    ) -> GateReport {
        let spec = situation.spec;
        let tenant = &situation.caller.tenant.name;
        // A signed spec's own questions travel with every request, and are read once.
        let in_spec = self.rules.spec_findings(spec);
        let mut findings = situation.findings.union(gate::rules(text));
        if let Some(in_spec) = in_spec {
            findings = findings.union(
                *in_spec
                    .by_rules
                    .get_or_init(|| gate::rules(&spec_text(spec))),
            );
        }
        let unscanned = Situation {
            findings,
            model_scanned: false,
            ..situation
        };
        if !self.model_is_needed(&unscanned, candidates) {
            return GateReport {
                findings,
                model_scanned: false,
            };
        }
        findings = findings.union(self.run_model(tenant, text).await);
        if let Some(in_spec) = in_spec {
            let found = match in_spec.by_model.get() {
                Some(known) => *known,
                None => self.run_model(tenant, &spec_text(spec)).await,
            };
            if found != Findings::FAILED {
                in_spec.by_model.get_or_init(|| found);
            }
            findings = findings.union(found);
        }
        GateReport {
            findings,
            model_scanned: true,
        }
    }

    fn model_is_needed(&self, situation: &Situation<'_>, candidates: &[&Arc<Backend>]) -> bool {
        let mut hosted = candidates
            .iter()
            .filter(|backend| backend.locality() == Locality::Hosted);
        hosted.any(|backend| {
            self.rules.book.verdict(situation, backend).denied == Some(Cause::NotScanned)
        })
    }

    async fn run_model(&self, tenant: &str, text: &Text<'_>) -> Findings {
        let size: usize = text.pieces().iter().map(|piece| piece.len()).sum();
        let Some(model) = self
            .rules
            .gate_model()
            .filter(|_| size <= MAX_SCANNED_BYTES)
        else {
            return Findings::FAILED;
        };
        let pieces = text
            .pieces()
            .iter()
            .map(|piece| piece.to_string())
            .collect();
        self.backends
            .run_gate(tenant, model, pieces, self.time_left)
            .await
    }
}

fn spec_text(spec: &Spec) -> Text<'_> {
    let guards = spec
        .guards
        .iter()
        .map(|(name, guard)| (name.as_str(), &guard.question));
    let mut pieces = Vec::new();
    jev::pieces(spec.asked().chain(guards), &mut pieces);
    Text::new(pieces)
}

//! Reading content before any backend does: the tripwires, and the sensitivity gate.

use std::sync::{Arc, OnceLock};

use decigate_audit::record::Decision;
use decigate_policies::{Backend, Cause};
use decigate_rulepacks::gate::{self, Findings};
use decigate_rulepacks::{Effect, Text};
use decigate_specs::{Locality, Outcome, Spec, jev};
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Case, Request};
use crate::auth::Principal;

/// More than any hosted model takes. The gate's model does not start on it, which is a veto.
const MAX_SCANNED_BYTES: usize = 256 << 10;

/// Scanning more than this would hold up the other requests on a thread.
const MAX_BRIEF_BYTES: usize = 32 << 10;

/// What the gate makes of a signed spec's own questions, which travel with every request.
#[derive(Default)]
pub(crate) struct SpecFindings {
    rules: OnceLock<Findings>,
    model: OnceLock<Findings>,
}

pub(super) fn tripwires(
    request: &Request<'_>,
    text: &Text<'_>,
    principal: &Principal,
    record: &mut Decision,
) {
    let packs = if request.spec.is_inline() {
        &principal.caller.tenant.tripwires
    } else {
        &request.spec.tripwires
    };
    for text in [text].into_iter().chain(&request.side_text()) {
        scan(packs, text, principal, record);
    }
}

/// Notes every hit in the record, and makes its outcome `escalate` if one calls for it.
pub(super) fn scan(
    packs: &[String],
    text: &Text<'_>,
    principal: &Principal,
    record: &mut Decision,
) {
    for (name, pack) in packs
        .iter()
        .filter_map(|name| principal.snapshot.rules.packs.get_key_value(name))
    {
        for rule in read(text, || pack.scan(text)) {
            record.tripwires.push(format!("{name}/{}", rule.id));
            match rule.effect {
                Effect::Escalate => record.outcome = Some(Outcome::Escalate),
                Effect::Restrict => record.restricted = true,
            }
        }
    }
}

impl Case<'_> {
    /// The gate's rules always run. Its model runs if a hosted backend among `candidates` is still eligible.
    pub async fn screen(&mut self, text: &Text<'_>, candidates: &[&Arc<Backend>]) {
        let snapshot = &self.principal.snapshot;
        let spec = &*self.request.spec;
        let own = snapshot.spec_findings.get(&spec.id);
        let in_spec = own.map(|own| *own.rules.get_or_init(|| gate::rules(&spec_text(spec))));
        self.findings = self
            .findings
            .union(read(text, || gate::rules(text)))
            .union(in_spec.unwrap_or_default());
        let hosted = |backend: &Backend| backend.locality() == Locality::Hosted;
        if !candidates.iter().any(|backend| {
            hosted(backend) && self.verdict(backend, false).denied == Some(Cause::NotScanned)
        }) {
            return;
        }
        let mut found = self.scan_with_model(text).await;
        if let Some(own) = own {
            let in_spec = match own.model.get() {
                Some(known) => *known,
                None => self.scan_with_model(&spec_text(spec)).await,
            };
            found = found.union(if in_spec == Findings::FAILED {
                in_spec
            } else {
                *own.model.get_or_init(|| in_spec)
            });
        }
        self.findings = self.findings.union(found);
        self.model_scanned = true;
    }

    async fn scan_with_model(&self, text: &Text<'_>) -> Findings {
        let snapshot = &self.principal.snapshot;
        let Some(model) = snapshot
            .rules
            .gate_model()
            .filter(|_| size(text) <= MAX_SCANNED_BYTES)
        else {
            return Findings::FAILED;
        };
        let pieces = text
            .pieces()
            .iter()
            .map(|piece| piece.to_string())
            .collect();
        snapshot
            .fleet
            .scan(self.principal.tenant(), model, pieces, self.deadline)
            .await
    }
}

pub(crate) fn spec_text(spec: &Spec) -> Text<'_> {
    let mut pieces = Vec::new();
    jev::pieces(
        spec.asked().chain(
            spec.guards
                .iter()
                .map(|(name, guard)| (name.as_str(), &guard.question)),
        ),
        &mut pieces,
    );
    Text::new(pieces)
}

fn size(text: &Text<'_>) -> usize {
    text.pieces().iter().map(|piece| piece.len()).sum()
}

/// Runs a scan, first handing this thread's other work away if the text is large.
fn read<T>(text: &Text<'_>, scan: impl FnOnce() -> T) -> T {
    let hand_over = size(text) > MAX_BRIEF_BYTES
        && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
    if hand_over {
        tokio::task::block_in_place(scan)
    } else {
        scan()
    }
}

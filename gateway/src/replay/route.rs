//! Where a recorded request would go now.

use std::sync::Arc;

use decigate_audit::record::Attempt;
use decigate_policies::{Backend, Cause, Situation, Verdict};

use super::{Retrial, Side};
use crate::explain::verdict;

impl Retrial<'_> {
    /// Adds each destination lost or gained. If there is one, the outcome cannot be known.
    pub(super) fn reroute(&self, changes: &mut Vec<String>) -> Result<(), &'static str> {
        let decision = self.decision;
        let known = changes.len();
        let old = self.ahead(&self.then);
        let new = self.ahead(&self.now);
        let guards = self.now.scenario.spec.guards.values();
        let guards: Vec<_> = guards
            .filter_map(|guard| self.now.bundle.rules.book.backends.get(&guard.backend))
            .collect();
        let open = |side: &Side<'_>, backend: &Backend| {
            matches!(
                self.verdict(side, backend).denied,
                None | Some(Cause::NotScanned)
            )
        };
        let mut reached: Vec<&str> = Vec::new();
        for name in decision
            .verdicts
            .iter()
            .filter(|recorded| recorded.denied.is_none())
            .map(|r| r.backend.as_str())
        {
            let Some(was) = self
                .then
                .bundle
                .rules
                .book
                .backends
                .get(name)
                .filter(|_| !reached.contains(&name))
            else {
                continue;
            };
            reached.push(name);
            let why = match self
                .now
                .plan(decision.model.as_deref())
                .into_iter()
                .chain(guards.clone())
                .find(|b| b.name == name)
            {
                None => "it is no longer in the plan".into(),
                Some(now) if !open(&self.now, now) => self.verdict(&self.now, now).to_string(),
                Some(now)
                    if (&now.url, &now.model, now.kind) != (&was.url, &was.model, was.kind) =>
                {
                    "that name now means another address or model".into()
                }
                Some(_) => continue,
            };
            // A model that was not installed was passed over anyway.
            let used =
                |attempt: &&Attempt| attempt.disclosure.is_some() || attempt.failure.is_none();
            if !was.in_process()
                || decision
                    .attempts
                    .iter()
                    .filter(used)
                    .any(|attempt| attempt.backend == name)
            {
                changes.push(format!(
                    "it would not go to {name} ({}): {why}",
                    was.locality()
                ));
            }
        }
        // If a backend is lost, the request moves on to the rest of the plan.
        let new = if changes.len() > known {
            self.now.plan(decision.model.as_deref())
        } else {
            new
        };
        for backend in new
            .into_iter()
            .chain(guards)
            .filter(|backend| open(&self.now, backend))
        {
            let same = |was: &&Arc<Backend>| was.name == backend.name && was.url == backend.url;
            let guarded = decision
                .guards
                .iter()
                .any(|guard| guard.backend == backend.name)
                && reached.contains(&&*backend.name);
            if !guarded
                && !old
                    .iter()
                    .copied()
                    .filter(same)
                    .any(|was| open(&self.then, was))
            {
                let proviso = match self.verdict(&self.now, backend) {
                    Verdict {
                        denied: Some(_), ..
                    } => ", if the gate's model finds nothing in it".into(),
                    allowed => format!(": {allowed}"),
                };
                changes.push(format!(
                    "it could go to {} ({}){proviso}",
                    backend.name,
                    backend.locality()
                ));
            }
        }
        if changes.len() > known {
            Err("its route would differ, so its answer cannot be known")
        } else {
            Ok(())
        }
    }

    /// The plan as far as the last backend that answered; all of it, if a question went unanswered.
    fn ahead<'a>(&self, side: &'a Side<'_>) -> Vec<&'a Arc<Backend>> {
        let mut plan = side.plan(self.decision.model.as_deref());
        let place = |name: &Option<String>| {
            plan.iter()
                .position(|backend| Some(&backend.name) == name.as_ref())
        };
        let places: Option<Vec<_>> = self
            .decision
            .results
            .iter()
            .map(|result| place(&result.backend))
            .collect();
        if let Some(last) = places.and_then(|places| places.into_iter().max()) {
            plan.truncate(last + 1);
        }
        plan
    }

    /// With the gateway's state, and earlier backends' failures, as they were.
    fn verdict(&self, side: &Side<'_>, backend: &Backend) -> Verdict {
        let recorded = &self.decision.verdicts;
        let saw = |cause| {
            recorded
                .iter()
                .any(|one| verdict(one).denied == Some(cause))
        };
        let plan = side.plan(self.decision.model.as_deref());
        let mut earlier = plan
            .iter()
            .take_while(|planned| planned.name != backend.name);
        let failed = |planned: &&Arc<Backend>| {
            let mut own = self
                .decision
                .attempts
                .iter()
                .filter(|attempt| attempt.backend == planned.name);
            own.any(|attempt| attempt.failure.is_some() || side.scenario.spec.cascade)
                && side
                    .bundle
                    .rules
                    .book
                    .verdict(&side.scenario.situation(), planned)
                    .denied
                    .is_none()
        };
        let situation = Situation {
            fallback: plan.iter().any(|planned| planned.name == backend.name)
                && earlier.any(failed),
            egress_stopped: saw(Cause::EgressStopped),
            bundle_expired: saw(Cause::BundleExpired),
            ..side.scenario.situation()
        };
        side.bundle.rules.book.verdict(&situation, backend)
    }
}

impl Side<'_> {
    /// `model` is what the request named.
    fn plan(&self, model: Option<&str>) -> Vec<&Arc<Backend>> {
        let book = &self.bundle.rules.book;
        model.map_or_else(
            || book.plan(&self.scenario.spec),
            |model| book.resolve(model).unwrap_or_default(),
        )
    }
}

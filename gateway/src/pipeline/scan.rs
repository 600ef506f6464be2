//! A request that stops after the tripwires.

use decigate_policies::Role;
use decigate_rulepacks::Text;
use decigate_specs::{Outcome, json};

use super::{ErrorType, Judgement, Refusal, Submission, screen};
use crate::Gateway;

/// The `route` of a scan's record.
pub(crate) const SCAN_ROUTE: &str = "scan";

impl Gateway {
    /// A text that matches nothing is `review`: a pack's silence is not permission to act.
    pub(super) fn only_scan(&self, submission: &Submission, packs: &[String]) -> Judgement {
        let principal = &submission.principal;
        let mut judgement = Judgement::new(submission);
        let state = submission.body.get("state").unwrap_or_default();
        let mut pieces = Vec::new();
        judgement.record.context.route = SCAN_ROUTE.into();
        judgement.record.context.input = Some(self.digests.of_state(principal.tenant(), state));
        json::pieces(state, &mut pieces);
        screen::scan(packs, &Text::new(pieces), principal, &mut judgement.record);
        if !principal.caller.has(Role::Host) {
            return judgement.refused(Refusal::new(
                ErrorType::Policy,
                "scanning needs a key with the host role",
            ));
        }
        if judgement.outcome().is_none()
            && let Err(refusal) = self.admission.admit(principal)
        {
            return judgement.refused(refusal);
        }
        judgement.record.outcome.get_or_insert(Outcome::Review);
        judgement
    }
}

//! What policy answers, and why.

use std::sync::Arc;

use decigate_specs::explained_enum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An answer from policy, with the ids of the policies behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Verdict {
    /// `None` when allowed.
    pub denied: Option<Cause>,
    pub policies: Arc<[String]>,
}

explained_enum! {
    /// Why something was refused.
    Cause,
    /// The cause as a clause of a sentence.
    in_words {
        Role = "role": "the caller lacks the role for this",
        PrivateSpec = "private_spec": "the spec is not open to this tenant",
        AdvisoryOff = "advisory_off": "the tenant does not have `advisory = true`",
        SpecLocality = "spec_locality": "the spec's `localities` leave this backend out",
        NotGranted = "not_granted": "the backend is not in the tenant's `destinations`",
        UnknownData = "unknown_data": "data of class unknown stays on the device",
        Restricted = "restricted": "a rule with effect restrict keeps this request on the device",
        HostedDataClass = "hosted_data_class": "personal data and PHI never go to a hosted backend",
        HostedSpec = "hosted_spec": "a spec tagged clinical or phi never goes to a hosted backend",
        HostedTenant = "hosted_tenant": "a clinical tenant's data never goes to a hosted backend",
        GateVeto = "gate_veto": "the sensitivity gate flagged the content, so it cannot go to a \
            hosted backend",
        NotScanned = "not_scanned": "the sensitivity gate has not read the content",
        HostedFallback = "hosted_fallback": "a hosted backend gets what another could not answer \
            only if the spec sets `hosted_fallback`",
        EgressStopped = "egress_stopped": "egress is stopped; an operator can run `decigate egress \
            resume`",
        BundleExpired = "bundle_expired": "the bundle has expired; run `decigate bundle sign`",
        CallerLapsed = "caller_lapsed": "the caller's key was suspended or removed, or expired, \
            while the request was under way",
        Superseded = "superseded": "a newer bundle has changed this backend or spec; send the \
            request again",
        Unsigned = "unsigned": "only a signed bundle can let data out of the process; run \
            `decigate bundle sign`",
        PolicyForbids = "policy_forbids": "a policy forbids it",
        NoPolicyPermits = "no_policy_permits": "no policy permits it",
        PolicyError = "policy_error": "a policy could not be evaluated, and an error denies",
    }
}

impl From<Cause> for Verdict {
    fn from(cause: Cause) -> Self {
        Self {
            denied: Some(cause),
            policies: Arc::default(),
        }
    }
}

/// The verdict as a clause of a sentence.
impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.denied.map_or("a policy permits it", Cause::in_words))?;
        if self.policies.is_empty() {
            Ok(())
        } else {
            write!(f, " ({})", self.policies.join(", "))
        }
    }
}

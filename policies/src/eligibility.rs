//! Who may use a spec and where its content may go: the invariants first, then Cedar, which can only narrow.

use std::sync::Arc;

use decigate_rulepacks::gate::Findings;
use decigate_specs::{DataClass, Locality, Spec, explained_enum, named_enum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cedar::VerdictKey;
use crate::{Backend, Caller, LOCAL_TENANT, Role, Rulebook, entities};

/// Leave to send one request to one backend, once. Only [`Rulebook::permit`] makes one.
#[derive(Debug)]
pub struct Permit {
    backend: Arc<Backend>,
    policies: Arc<[String]>,
}

impl Permit {
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The ids of the policies that allowed it.
    pub fn policies(&self) -> &[String] {
        &self.policies
    }
}

/// Everything that eligibility depends on.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub caller: &'a Caller,
    pub spec: &'a Spec,
    pub classes: Classes,
    pub findings: Findings,
    /// The gate's model has read the request, and not only its rules.
    pub model_scanned: bool,
    /// A `restrict` rule matched.
    pub restricted: bool,
    /// An earlier backend could not answer.
    pub fallback: bool,
    pub egress_stopped: bool,
    pub bundle_expired: bool,
    /// The rules are a working bundle's, and differ from the signed ones.
    pub unsigned: bool,
}

/// The data class that the bundle trusts for a request, and any other that the request claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Classes {
    pub trusted: DataClass,
    pub claimed: Option<DataClass>,
}

/// An answer from policy, with the ids of the policies behind it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Verdict {
    /// `None` when allowed.
    pub denied: Option<Cause>,
    pub policies: Arc<[String]>,
}

named_enum! {
    Route {
        Decide = "decide",
        Advisory = "advisory",
    }
}

named_enum! {
    /// What a caller wants with a tenant's records.
    RecordAction {
        Read = "read",
        Label = "label",
    }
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
        GateVeto = "gate_veto": "the sensitivity gate flagged the content, so it cannot go to a hosted backend",
        NotScanned = "not_scanned": "the sensitivity gate has not read the content",
        HostedFallback = "hosted_fallback": "a hosted backend gets what another could not answer only if the spec sets `hosted_fallback`",
        EgressStopped = "egress_stopped": "egress is stopped; an operator can run `decigate egress resume`",
        BundleExpired = "bundle_expired": "the bundle has expired; run `decigate bundle sign`",
        CallerLapsed = "caller_lapsed": "the caller's key was suspended or removed, or expired, while the request was under way",
        Superseded = "superseded": "a newer bundle has changed this backend or spec; send the request again",
        Unsigned = "unsigned": "only a signed bundle can let data out of the process; run `decigate bundle sign`",
        PolicyForbids = "policy_forbids": "a policy forbids it",
        NoPolicyPermits = "no_policy_permits": "no policy permits it",
        PolicyError = "policy_error": "a policy could not be evaluated, and an error denies",
    }
}

impl Rulebook {
    /// May this caller ask this spec's questions?
    pub fn may_use(&self, caller: &Caller, spec: &Spec, classes: Classes) -> Verdict {
        let tenant = &caller.tenant;
        let invariants = [
            (!caller.has(Role::Host), Cause::Role),
            (
                !spec.admits(&tenant.name) && tenant.name != LOCAL_TENANT,
                Cause::PrivateSpec,
            ),
            (spec.is_inline() && !tenant.advisory, Cause::AdvisoryOff),
        ];
        first_broken(invariants).unwrap_or_else(|| self.ask_cedar(caller, spec, classes, None))
    }

    /// May this caller put labelled rows to these backends? A host could send any text anyway.
    pub fn may_fit(&self, caller: &Caller, spec: &Spec, plan: &[&Arc<Backend>]) -> Verdict {
        if caller.has(Role::Host) {
            return self.may_use(caller, spec, caller.data_class.into());
        }
        let in_process = plan.iter().all(|backend| backend.in_process());
        self.operator_may_fit(caller, spec, in_process)
    }

    pub(crate) fn operator_may_fit(
        &self,
        caller: &Caller,
        spec: &Spec,
        in_process: bool,
    ) -> Verdict {
        let invariants = [
            (!caller.has(Role::Operator), Cause::Role),
            (!spec.admits(&caller.tenant.name), Cause::PrivateSpec),
        ];
        first_broken(invariants)
            .unwrap_or_else(|| self.ask_cedar_to_fit(caller, spec, caller.data_class, in_process))
    }

    pub(crate) fn ask_cedar_to_fit(
        &self,
        caller: &Caller,
        spec: &Spec,
        class: DataClass,
        in_process: bool,
    ) -> Verdict {
        let entities = [
            entities::caller(caller),
            entities::spec(spec),
            entities::tenant(&caller.tenant),
        ];
        let context = entities::fitting_context(class, in_process);
        self.slice(caller)
            .evaluate("fit", entities.into_iter().collect(), context)
    }

    /// May this content go to this backend now? Asked again before every attempt.
    pub fn permit(
        &self,
        situation: &Situation<'_>,
        backend: &Arc<Backend>,
    ) -> Result<Permit, Verdict> {
        match self.verdict(situation, backend) {
            Verdict {
                denied: None,
                policies,
            } => Ok(Permit {
                backend: backend.clone(),
                policies,
            }),
            denied => Err(denied),
        }
    }

    /// What [`Self::permit`] would say.
    pub fn verdict(&self, situation: &Situation<'_>, backend: &Backend) -> Verdict {
        let Situation {
            caller,
            spec,
            classes,
            findings,
            ..
        } = *situation;
        let locality = backend.locality();
        let socket = !backend.in_process();
        let leaves = locality != Locality::Device;
        let hosted = locality == Locality::Hosted;
        let invariants = [
            (!spec.localities.contains(&locality), Cause::SpecLocality),
            (
                socket && !caller.tenant.destinations.contains(&backend.name),
                Cause::NotGranted,
            ),
            (
                leaves && classes.has(DataClass::Unknown),
                Cause::UnknownData,
            ),
            (leaves && situation.restricted, Cause::Restricted),
            (
                hosted && (classes.has(DataClass::Personal) || classes.has(DataClass::Phi)),
                Cause::HostedDataClass,
            ),
            (hosted && spec.is_sensitive(), Cause::HostedSpec),
            (hosted && caller.tenant.clinical, Cause::HostedTenant),
            (
                hosted && situation.fallback && !spec.hosted_fallback,
                Cause::HostedFallback,
            ),
            (hosted && findings.veto(), Cause::GateVeto),
            (socket && situation.unsigned, Cause::Unsigned),
            (socket && situation.bundle_expired, Cause::BundleExpired),
            (socket && situation.egress_stopped, Cause::EgressStopped),
        ];
        match first_broken(invariants)
            .unwrap_or_else(|| self.ask_cedar(caller, spec, classes, Some((backend, findings))))
        {
            // Last, so that the model runs only when its verdict is all that is missing.
            Verdict { denied: None, .. } if hosted && !situation.model_scanned => {
                Cause::NotScanned.into()
            }
            verdict => verdict,
        }
    }

    /// May this caller read or label its own tenant's records? No other tenant can be asked about.
    pub fn may_handle_records(&self, caller: &Caller, action: RecordAction) -> Verdict {
        let roles = match action {
            RecordAction::Read => &[Role::Auditor, Role::Reviewer, Role::Operator][..],
            RecordAction::Label => &[Role::Reviewer],
        };
        first_broken([(!roles.iter().any(|&role| caller.has(role)), Cause::Role)]).unwrap_or_else(
            || {
                let entities = [entities::caller(caller), entities::tenant(&caller.tenant)]
                    .into_iter()
                    .collect();
                self.slice(caller).evaluate(
                    action.as_str(),
                    entities,
                    Some(cedar_policy::Context::empty()),
                )
            },
        )
    }

    /// With two classes, both must be allowed.
    pub(crate) fn ask_cedar(
        &self,
        caller: &Caller,
        spec: &Spec,
        classes: Classes,
        send: Option<(&Backend, Findings)>,
    ) -> Verdict {
        let evaluate = |class| {
            let mut all = vec![
                entities::caller(caller),
                entities::spec(spec),
                entities::tenant(&caller.tenant),
            ];
            send.inspect(|(backend, _)| all.insert(1, entities::backend(backend)));
            let sending = send.map(|(backend, findings)| {
                (caller.tenant.destinations.contains(&backend.name), findings)
            });
            let action = if send.is_some() { "send" } else { "use" };
            self.slice(caller).evaluate(
                action,
                all.into_iter().collect(),
                entities::context(spec, class, sending),
            )
        };
        let ask = |class| match self.specs.get_full(&spec.id) {
            // A spec from elsewhere may share an id with one of ours, and must not share its verdicts.
            Some((_, _, own)) if !std::ptr::eq(&**own, spec) => evaluate(class),
            None if !spec.is_inline() => evaluate(class),
            found => {
                let send = send.map(|(backend, findings)| (backend.index, findings));
                caller.verdicts.get_or(
                    VerdictKey {
                        spec: found.map(|(index, ..)| index),
                        class,
                        send,
                    },
                    || evaluate(class),
                )
            }
        };
        let verdict = ask(classes.trusted);
        classes
            .claimed
            .map(ask)
            .filter(|claimed| verdict.denied.is_none() && claimed.denied.is_some())
            .unwrap_or(verdict)
    }
}

impl<'a> Situation<'a> {
    /// A first attempt, in normal service, with content that the whole gate has read and found clean.
    pub fn clean(caller: &'a Caller, spec: &'a Spec, classes: Classes) -> Self {
        Self {
            caller,
            spec,
            classes,
            findings: Findings::default(),
            model_scanned: true,
            restricted: false,
            fallback: false,
            egress_stopped: false,
            bundle_expired: false,
            unsigned: false,
        }
    }
}

impl Classes {
    pub fn of(caller: &Caller, claim: Option<DataClass>) -> Self {
        match claim {
            Some(class) if caller.may_assert.contains(&class) => class.into(),
            _ => Self {
                trusted: caller.data_class,
                claimed: claim.filter(|&class| class != caller.data_class),
            },
        }
    }

    fn has(self, class: DataClass) -> bool {
        self.trusted == class || self.claimed == Some(class)
    }
}

impl From<DataClass> for Classes {
    fn from(trusted: DataClass) -> Self {
        Self {
            trusted,
            claimed: None,
        }
    }
}

impl Route {
    pub fn of(spec: &Spec) -> Self {
        if spec.is_inline() {
            Self::Advisory
        } else {
            Self::Decide
        }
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

fn first_broken<const N: usize>(invariants: [(bool, Cause); N]) -> Option<Verdict> {
    invariants
        .into_iter()
        .find(|(broken, _)| *broken)
        .map(|(_, cause)| cause.into())
}

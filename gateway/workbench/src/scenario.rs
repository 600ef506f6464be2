//! A recorded request, as policy would see it under any bundle.

use std::sync::Arc;

use decigate_chain::record::{self, Decision};
use decigate_policies::workbench::Scenario;
use decigate_policies::{Caller, Cause, Classes, LOCAL_TENANT, Role, Route, Rulebook, Verdict};
use decigate_rulepacks::gate::Findings;
use decigate_specs::Spec;

/// What a bundle lacks.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Gone {
    #[error("the spec is gone")]
    Spec,
    #[error("the caller is gone")]
    Caller,
}

pub(crate) fn scenario(
    tenant: &str,
    decision: &Decision,
    book: &Rulebook,
) -> Result<Scenario, Gone> {
    let context = &decision.context;
    let spec = match &context.spec {
        Some(id) => book.specs.get(id).ok_or(Gone::Spec)?.clone(),
        None if context.route == Route::Advisory.as_str() => Arc::new(Spec::inline([])),
        None => return Err(Gone::Spec),
    };
    let findings = Findings::from_kinds(decision.findings.iter().map(String::as_str));
    Ok(Scenario {
        caller: caller(tenant, decision, &spec, book).ok_or(Gone::Caller)?,
        spec,
        classes: Classes {
            trusted: context.data_class,
            claimed: context.claimed_class,
        },
        findings: findings.unwrap_or(Findings::FAILED),
        model_scanned: decision.model_scanned,
        restricted: decision.restricted,
        fallback: false,
    })
}

/// A cause that this release does not know still reads as a denial.
pub(crate) fn verdict(recorded: &record::Verdict) -> Verdict {
    let denied = recorded
        .denied
        .as_ref()
        .map(|code| code.parse().unwrap_or(Cause::PolicyError));
    Verdict {
        denied,
        policies: recorded.policies.as_slice().into(),
    }
}

fn caller(tenant: &str, decision: &Decision, spec: &Spec, book: &Rulebook) -> Option<Arc<Caller>> {
    let actor = &decision.context.caller;
    if tenant == LOCAL_TENANT {
        let signed = if spec.is_inline() { None } else { Some(spec) };
        return Some(Arc::new(book.local_caller(signed)));
    }
    let Some((issuer_name, _)) = actor.split_once(':') else {
        return book.callers.get(&format!("{tenant}/{actor}")).cloned();
    };
    let issuer = book.site.issuer.get(issuer_name)?;
    if !issuer.tenants.values().any(|mapped| mapped == tenant) {
        return None;
    }
    // A record does not hold a token's roles, only whether they let it ask.
    let lacked_role = decision
        .access
        .as_ref()
        .is_some_and(|access| verdict(access).denied == Some(Cause::Role));
    let is_host = !lacked_role && issuer.roles.values().any(|&role| role == Role::Host);
    let roles = if is_host {
        vec![Role::Host]
    } else {
        Vec::new()
    };
    let tenant = book.tenants.get(tenant)?.clone();
    Some(Arc::new(Caller::new(
        tenant,
        &format!("sso:{issuer_name}"),
        roles,
        issuer.data_class,
    )))
}

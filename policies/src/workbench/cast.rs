//! Each tenant's callers and specs, indexed once so that walking every tenant is linear.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use decigate_specs::Spec;

use crate::{Caller, Role, Rulebook};

pub(super) struct Cast<'a> {
    callers: HashMap<String, Vec<Arc<Caller>>>,
    /// The specs open to every tenant, and the Jev route.
    shared: Vec<Arc<Spec>>,
    private: HashMap<&'a str, Vec<&'a Arc<Spec>>>,
    /// The tenants, callers and specs that a policy names. Naming a caller names its tenant.
    named: HashSet<String>,
}

impl<'a> Cast<'a> {
    pub fn new(book: &'a Rulebook) -> Self {
        let (callers, private, named) = Default::default();
        let mut cast = Self {
            callers,
            shared: Vec::new(),
            private,
            named,
        };
        for caller in book.callers.values().cloned().chain(signed_on(book)) {
            cast.callers
                .entry(caller.tenant.name.clone())
                .or_default()
                .push(caller);
        }
        for spec in book.specs.values() {
            cast.shared
                .extend(spec.tenants.is_none().then(|| spec.clone()));
            for tenant in spec.tenants.iter().flatten().collect::<HashSet<_>>() {
                cast.private.entry(tenant.as_str()).or_default().push(spec);
            }
        }
        cast.shared.push(Arc::new(Spec::inline([])));
        for (kind, id) in book.policies.values().flat_map(|policy| policy.names()) {
            if ["Tenant", "Caller", "Spec"].contains(&kind.as_str()) {
                cast.named.extend(id.split('/').next().map(str::to_owned));
                cast.named.insert(id);
            }
        }
        cast
    }

    pub fn callers(&self, tenant: &str) -> &[Arc<Caller>] {
        self.callers.get(tenant).map_or(&[], Vec::as_slice)
    }

    pub fn private_specs(&self, tenant: &str) -> &[&'a Arc<Spec>] {
        self.private.get(tenant).map_or(&[], Vec::as_slice)
    }

    /// The specs that are open to a tenant, then the Jev route.
    pub fn specs(&self, tenant: &str) -> impl Iterator<Item = &Arc<Spec>> {
        self.private_specs(tenant)
            .iter()
            .copied()
            .chain(&self.shared)
    }

    /// `id` is a tenant's name, `tenant/caller` or a spec's id.
    pub fn is_named(&self, id: &str) -> bool {
        self.named.contains(id)
    }

    /// Whether a policy could tell this host from the other hosts of its tenant.
    pub fn stands_out(&self, caller: &Caller) -> bool {
        caller.has(Role::Host) && (caller.roles != [Role::Host] || self.is_named(&caller.id()))
    }
}

/// One caller for each tenant that an issuer can sign people in to, with every role that it can
/// give.
fn signed_on(book: &Rulebook) -> impl Iterator<Item = Arc<Caller>> {
    book.site.issuer.iter().flat_map(move |(name, issuer)| {
        let roles: Vec<_> = Role::ALL
            .iter()
            .copied()
            .filter(|role| issuer.roles.values().any(|r| r == role))
            .collect();
        let tenants: indexmap::IndexSet<_> = issuer.tenants.values().collect();
        tenants.into_iter().filter_map(move |tenant| {
            let tenant = book.tenants.get(tenant)?.clone();
            Some(Arc::new(Caller::new(
                tenant,
                &format!("sso:{name}"),
                roles.clone(),
                issuer.data_class,
            )))
        })
    })
}

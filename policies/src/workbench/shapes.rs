//! All that a verdict can depend on, as a number. Equal shapes have equal verdicts, in either
//! bundle, so a diff asks the evaluator only about what changed, and it and the matrix ask once for
//! tenants or specs that are alike. A name counts only if a policy uses it.

use std::collections::HashMap;

use decigate_specs::{DataClass, Spec};

use crate::workbench::cast::Cast;
use crate::{Caller, Policy, Rulebook, Tenant};

/// Gives equal descriptions equal numbers.
#[derive(Default)]
pub(super) struct Numbering(HashMap<String, usize>);

impl Numbering {
    fn of(&mut self, description: String) -> usize {
        let next = self.0.len();
        *self.0.entry(description).or_insert(next)
    }
}

pub(super) struct Shapes<'a> {
    /// The backends, and the policies that apply to every tenant.
    common: usize,
    own: HashMap<String, Vec<usize>>,
    specs: HashMap<&'a str, usize>,
}

impl<'a> Shapes<'a> {
    pub fn new(book: &'a Rulebook, cast: &Cast<'_>, numbering: &mut Numbering) -> Self {
        let spec = |spec: &Spec| {
            let name = cast.is_named(&spec.id).then_some(&spec.id);
            format!("{:?}", (name, &spec.tags, &spec.localities, &spec.tenants))
        };
        let specs = book
            .specs
            .values()
            .map(|own| (own.id.as_str(), numbering.of(spec(own))))
            .collect();
        let mut common = Vec::new();
        let mut own = HashMap::<_, Vec<_>>::new();
        for policy in book.policies.values() {
            let shape = numbering.of(policy_shape(book, policy, &specs));
            policy
                .only_tenant()
                .map_or(&mut common, |tenant| own.entry(tenant).or_default())
                .push(shape);
        }
        let backends: Vec<_> = book
            .backends
            .values()
            .map(|b| (&b.name, b.locality(), &b.url, book.can_decide(b)))
            .collect();
        Self {
            common: numbering.of(format!("{common:?} {backends:?}")),
            own,
            specs,
        }
    }

    pub fn caller(
        &self,
        cast: &Cast<'_>,
        caller: &Caller,
        classes: &[DataClass],
        numbering: &mut Numbering,
    ) -> usize {
        let Tenant {
            name,
            clinical,
            advisory,
            destinations,
            ..
        } = &*caller.tenant;
        let id = caller.id();
        let names = [name, &id].map(|name| cast.is_named(name).then_some(name));
        // A policy can look into another spec than the request's only by naming it.
        let private: Vec<_> = cast
            .private_specs(name)
            .iter()
            .map(|spec| &spec.id)
            .filter(|id| cast.is_named(id))
            .collect();
        let tenant = (
            clinical,
            advisory,
            destinations,
            private,
            self.own.get(name),
        );
        numbering.of(format!(
            "{:?}",
            (self.common, names, tenant, &caller.roles, classes)
        ))
    }

    /// `None` for the Jev route, which is the same in every bundle.
    pub fn spec(&self, spec: &Spec) -> Option<usize> {
        self.specs.get(spec.id.as_str()).copied()
    }
}

/// A policy's text, and the attributes of all that it names.
fn policy_shape(book: &Rulebook, policy: &Policy, specs: &HashMap<&str, usize>) -> String {
    let describe = |(_, id): (String, String)| {
        let tenant = id.split('/').next().and_then(|name| book.tenants.get(name));
        let roles = book.callers.get(&id).map(|caller| &caller.roles);
        (
            tenant.map(|tenant| (tenant.clinical, tenant.advisory)),
            roles,
            specs.get(id.as_str()).copied(),
        )
    };
    let mut names = policy.names();
    names.sort();
    format!(
        "{} {:?}",
        policy.text(),
        names.into_iter().map(describe).collect::<Vec<_>>()
    )
}

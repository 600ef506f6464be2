//! Tenants, callers, specs and backends as Cedar sees them.

use std::collections::{HashMap, HashSet};

use cedar_policy::{Context, Entity, EntityId, EntityUid, RestrictedExpression as Expression};
use decigate_rulepacks::gate::Findings;
use decigate_specs::{DataClass, Spec, named_enum};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Backend, Caller, LOCAL_TENANT, Tenant};

/// What policies call the questions of the Jev route.
pub(crate) const INLINE_SPEC: &str = "_inline";

pub(crate) fn uid(kind: &str, id: &str) -> Option<EntityUid> {
    Some(EntityUid::from_type_name_and_id(
        kind.parse().ok()?,
        EntityId::new(id),
    ))
}

pub(crate) fn tenant(tenant: &Tenant) -> Option<Entity> {
    let attributes = [
        ("clinical", Expression::new_bool(tenant.clinical)),
        ("advisory", Expression::new_bool(tenant.advisory)),
    ];
    entity(uid("Tenant", &tenant.name)?, attributes, None)
}

pub(crate) fn caller(caller: &Caller) -> Option<Entity> {
    let tenant = &caller.tenant.name;
    let roles = set("Role", caller.roles.iter().map(|role| role.as_str()))?;
    entity(
        uid("Caller", &caller.id())?,
        [("tenant", reference("Tenant", tenant)?), ("roles", roles)],
        uid("Tenant", tenant),
    )
}

pub(crate) fn spec(spec: &Spec) -> Option<Entity> {
    // Whoever runs a local command can read every spec anyway.
    let tenants = spec
        .tenants
        .iter()
        .flatten()
        .map(String::as_str)
        .chain([LOCAL_TENANT]);
    let attributes = [
        (
            "tags",
            Expression::new_set(spec.tags.iter().cloned().map(Expression::new_string)),
        ),
        ("shared", Expression::new_bool(spec.tenants.is_none())),
        ("tenants", set("Tenant", tenants)?),
    ];
    entity(uid("Spec", spec_name(spec))?, attributes, None)
}

pub(crate) fn backend(backend: &Backend) -> Option<Entity> {
    let locality = reference("Locality", backend.locality().as_str())?;
    entity(
        uid("Backend", &backend.name)?,
        [
            ("locality", locality),
            ("in_process", Expression::new_bool(backend.in_process())),
        ],
        None,
    )
}

/// The context of `use`, or with `sending`, that of `send`.
pub(crate) fn context(
    spec: &Spec,
    class: DataClass,
    sending: Option<(bool, Findings)>,
) -> Option<Context> {
    let mut pairs = vec![
        ("route", reference("Route", Route::of(spec).as_str())?),
        ("data_class", reference("DataClass", class.as_str())?),
    ];
    if let Some((granted, findings)) = sending {
        pairs.push(("spec", reference("Spec", spec_name(spec))?));
        pairs.push(("granted", Expression::new_bool(granted)));
        pairs.push(("findings", set("Finding", findings.kinds())?));
    }
    Context::from_pairs(
        pairs
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value)),
    )
    .ok()
}

pub(crate) fn fitting_context(class: DataClass, in_process: bool) -> Option<Context> {
    let pairs = [
        ("route", reference("Route", Route::Decide.as_str())?),
        ("data_class", reference("DataClass", class.as_str())?),
        ("in_process", Expression::new_bool(in_process)),
    ];
    Context::from_pairs(pairs.map(|(name, value)| (name.to_owned(), value))).ok()
}

pub(crate) fn spec_name(spec: &Spec) -> &str {
    if spec.is_inline() {
        INLINE_SPEC
    } else {
        &spec.id
    }
}

fn reference(kind: &str, id: &str) -> Option<Expression> {
    uid(kind, id).map(Expression::new_entity_uid)
}

fn set<'a>(kind: &str, ids: impl Iterator<Item = &'a str>) -> Option<Expression> {
    Some(Expression::new_set(
        ids.map(|id| reference(kind, id))
            .collect::<Option<Vec<_>>>()?,
    ))
}

fn entity<const N: usize>(
    uid: EntityUid,
    attributes: [(&str, Expression); N],
    parent: Option<EntityUid>,
) -> Option<Entity> {
    let attributes: HashMap<_, _> = attributes
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect();
    Entity::new(uid, attributes, parent.into_iter().collect::<HashSet<_>>()).ok()
}

named_enum! {
    Route {
        Decide = "decide",
        Advisory = "advisory",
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

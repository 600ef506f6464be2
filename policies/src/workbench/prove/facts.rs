//! What is true of every request that the gateway can put to Cedar, though the schema cannot say
//! it. Without these the solver finds requests that no bundle could produce. None is an invariant
//! of eligibility.

use std::collections::BTreeSet;

use decigate_rulepacks::gate::{Findings, KINDS};

use crate::entities::INLINE_SPEC;
use crate::{LOCAL_TENANT, Policy, Rulebook};

/// The entities that some policies name, by type and id. These are taken as the bundle has them.
pub(super) type Names = BTreeSet<(String, String)>;

pub(super) fn names<'a>(book: &Rulebook, policies: impl IntoIterator<Item = &'a Policy>) -> Names {
    let built_in = [("Tenant", LOCAL_TENANT), ("Spec", INLINE_SPEC)]
        .map(|(kind, id)| (kind.to_owned(), id.to_owned()));
    let mut names: Names = policies
        .into_iter()
        .flat_map(Policy::names)
        .chain(built_in)
        .collect();
    let tenants = names.iter().flat_map(|(kind, id)| match kind.as_str() {
        "Caller" => id.split('/').take(1).map(str::to_owned).collect(),
        "Spec" => book
            .specs
            .get(id)
            .and_then(|spec| spec.tenants.clone())
            .unwrap_or_default(),
        _ => Vec::new(),
    });
    let tenants: Vec<_> = tenants
        .map(|tenant| ("Tenant".to_owned(), tenant))
        .collect();
    names.extend(tenants);
    names
}

/// Cedar conditions that hold for every request with this action.
pub(super) fn of(book: &Rulebook, action: &str, names: &Names) -> Vec<String> {
    let local = format!("Tenant::{LOCAL_TENANT:?}");
    let mut facts = vec![
        "principal in principal.tenant".to_owned(),
        format!("{local}.advisory"),
        format!(
            "(principal.tenant == {local}) == (principal == Caller::{:?})",
            book.local_caller(None).id()
        ),
        format!(r#"principal.tenant != {local} || principal.roles == [Role::"host"]"#),
    ];
    match action {
        "use" | "fit" => facts.extend(of_spec("resource", &local)),
        "send" => {
            let implies_identifier = |kind: &&str| {
                Findings::from_kinds([*kind])
                    .is_some_and(|found| found.kinds().any(|own| own == "identifier"))
            };
            let finer = set("Finding", KINDS.iter().copied().filter(implies_identifier));
            facts.extend(of_spec("context.spec", &local));
            facts.extend([
                r#"!resource.in_process || resource.locality == Locality::"device""#.to_owned(),
                format!(
                    concat!(
                        r#"!context.findings.containsAny({finer}) || "#,
                        r#"context.findings.contains(Finding::"identifier")"#
                    ),
                    finer = finer
                ),
                format!("principal.tenant != {local} || !context.granted"),
            ]);
        }
        _ => facts.push(in_one_tenant("resource")),
    }
    facts.extend(
        names
            .iter()
            .flat_map(|(kind, id)| of_named(book, kind, id).unwrap_or_default()),
    );
    facts
}

/// What makes a request ordinary. A counterexample that fits is easier to read.
pub(super) fn ordinary(action: &str) -> Vec<String> {
    let plain =
        |spec: &str| format!(r#"context.route == Route::"decide" && {spec}.tags.isEmpty()"#);
    let own = match action {
        "use" => vec![
            plain("resource"),
            r#"principal.roles == [Role::"host"]"#.into(),
        ],
        "fit" => vec![
            plain("resource"),
            r#"principal.roles == [Role::"operator"]"#.into(),
        ],
        "send" => vec![
            plain("context.spec"),
            r#"principal.roles == [Role::"host"] && context.spec.shared"#.into(),
            "context.findings.isEmpty() && (context.granted || resource.in_process)".into(),
        ],
        _ => vec![r#"principal.roles == [Role::"reviewer"]"#.into()],
    };
    [
        own,
        vec![format!("principal.tenant != Tenant::{LOCAL_TENANT:?}")],
    ]
    .concat()
}

/// One condition, nested evenly so that many facts need little stack.
pub(super) fn all(facts: &[String]) -> String {
    match facts.split_at(facts.len() / 2) {
        ([], []) => "true".into(),
        ([], [one]) => format!("({one})"),
        (left, right) => format!("({} && {})", all(left), all(right)),
    }
}

pub(super) fn set<T: AsRef<str>>(kind: &str, ids: impl IntoIterator<Item = T>) -> String {
    let prefix = if kind.is_empty() {
        String::new()
    } else {
        format!("{kind}::")
    };
    format!(
        "[{}]",
        ids.into_iter()
            .map(|id| format!("{prefix}{:?}", id.as_ref()))
            .collect::<Vec<_>>()
            .join(", ")
    )
}

fn of_spec(spec: &str, local: &str) -> [String; 5] {
    [
        format!(r#"(context.route == Route::"advisory") == ({spec} == Spec::{INLINE_SPEC:?})"#),
        format!("{spec}.tenants.contains({local})"),
        format!("!{spec}.shared || {spec}.tenants == [{local}]"),
        format!("(principal in {spec}.tenants) == {spec}.tenants.contains(principal.tenant)"),
        format!("Spec::{INLINE_SPEC:?}.shared && Spec::{INLINE_SPEC:?}.tags.isEmpty()"),
    ]
}

fn of_named(book: &Rulebook, kind: &str, id: &str) -> Option<Vec<String>> {
    let it = format!("{kind}::{id:?}");
    // Cedar has no empty set literal.
    let holds = |attribute: &str, members: String| match members.as_str() {
        "[]" => format!("{it}.{attribute}.isEmpty()"),
        _ => format!("{it}.{attribute} == {members}"),
    };
    Some(match kind {
        "Tenant" => {
            let flags = book.tenants.get(id).map(|t| {
                format!(
                    "{it}.clinical == {} && {it}.advisory == {}",
                    t.clinical, t.advisory
                )
            });
            flags.into_iter().chain([in_one_tenant(&it)]).collect()
        }
        "Caller" => {
            let caller = book.callers.get(id)?;
            let roles = holds(
                "roles",
                set("Role", caller.roles.iter().map(|role| role.as_str())),
            );
            vec![
                roles,
                format!(
                    "{it}.tenant == Tenant::{:?} && {it} in {it}.tenant",
                    caller.tenant.name
                ),
            ]
        }
        "Spec" => {
            let spec = book.specs.get(id)?;
            let tenants = spec
                .tenants
                .iter()
                .flatten()
                .map(String::as_str)
                .chain([LOCAL_TENANT]);
            let shared = format!("{it}.shared == {}", spec.tenants.is_none());
            vec![
                holds("tags", set("", &spec.tags)),
                holds("tenants", set("Tenant", tenants)),
                shared,
            ]
        }
        "Backend" => {
            let backend = book.backends.get(id)?;
            let locality = backend.locality();
            let in_process = backend.in_process();
            vec![format!(
                r#"{it}.locality == Locality::"{locality}" && {it}.in_process == {in_process}"#
            )]
        }
        _ => return None,
    })
}

fn in_one_tenant(tenant: &str) -> String {
    format!("(principal in {tenant}) == (principal.tenant == {tenant})")
}

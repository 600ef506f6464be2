//! Reading and exporting records. Each read is itself a record, committed before anything is shown.

use std::io::Write;

use anyhow::Result;
use decigate_audit::export::{self, Scope};
use decigate_audit::record::{Event, Record};
use decigate_audit::{Checkpoint, DEPLOYMENT_CHAIN, Filter, Log, Order, Store};
use decigate_policies::RecordAction;
use decigate_specs::Outcome;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Gateway;
use crate::auth::Principal;
use crate::bundle::{Rules, VerifiedBundle};
use crate::pipeline::{ErrorType, Refusal};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

/// Which of the caller's own tenant's records to list, newest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// Only the caller's own is allowed.
    pub tenant: Option<String>,
    /// Such as `decision`, `disclosure` or `label`.
    pub kind: Option<String>,
    pub spec: Option<String>,
    pub caller: Option<String>,
    pub outcome: Option<Outcome>,
    /// As the host sent it.
    pub subject: Option<String>,
    /// As the host sent it.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The labels of this decision.
    pub decision: Option<String>,
    /// Only what was drawn for labelling.
    pub sampled: Option<bool>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    /// The `next` of the page before.
    pub before: Option<u64>,
    #[schemars(range(min = 1, max = MAX_PAGE))]
    pub limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Page {
    #[schemars(with = "Vec<serde_json::Map<String, Value>>")]
    pub records: Vec<Record>,
    /// Pass it as `before` for the next page. Null on the last.
    pub next: Option<u64>,
}

impl Gateway {
    pub async fn search(&self, principal: &Principal, query: Query) -> Result<Page, Refusal> {
        let tenant = principal.tenant();
        let limit = query.limit.unwrap_or(DEFAULT_PAGE);
        if query.tenant.is_some_and(|asked| asked != tenant) {
            self.log
                .commit(tenant, &access(principal, "search", false))
                .await?;
            return Err(Refusal::new(
                ErrorType::Policy,
                "a caller may read only its own tenant's records",
            ));
        }
        let mut store = self.open_records(principal, "search").await?;
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Refusal::invalid(format!(
                "`limit` must be from 1 to {MAX_PAGE}"
            )));
        }
        let Query {
            kind,
            spec,
            caller,
            outcome,
            decision,
            from,
            to,
            before,
            ..
        } = query;
        let filter = Filter {
            subject: query
                .subject
                .map(|subject| self.digests.of(tenant, "subject", &subject)),
            reference: query
                .reference
                .map(|reference| self.digests.of(tenant, "ref", &reference)),
            sampled: query.sampled == Some(true),
            order: Order::NewestFirst,
            ..Filter {
                kind,
                spec,
                caller,
                outcome,
                decision,
                from,
                to,
                before,
                ..Filter::default()
            }
        };
        let mut records = store.find(tenant, &filter, limit + 1).await?;
        let more = records.len() > limit;
        records.truncate(limit);
        Ok(Page {
            next: records.last().filter(|_| more).map(|record| record.seq),
            records,
        })
    }

    /// One record. Another tenant's is refused exactly as one that does not exist.
    pub async fn record(&self, principal: &Principal, id: &str) -> Result<Record, Refusal> {
        own_record(
            &mut self.open_records(principal, "read").await?,
            principal,
            id,
        )
        .await
    }

    /// The rules that were in force for a bundle digest in a record.
    pub async fn rules_of_the_day(&self, digest: &str) -> Result<std::sync::Arc<Rules>> {
        let live = self.snapshot();
        if live.signed.digest == digest {
            return Ok(live.rules.clone());
        }
        // Held while compiling, so that a run of labels on one older bundle compiles it once.
        let mut last = self.past_bundle.lock().await;
        let bundle = match last.take_if(|bundle| bundle.digest == digest) {
            Some(bundle) => bundle,
            None => {
                crate::explain::bundle_of_the_day(
                    &mut self.deployment.store().await?,
                    digest,
                    &live.signed.trust,
                )
                .await?
            }
        };
        Ok(last.insert(bundle).rules.clone())
    }

    /// Checks that the caller may read its tenant's records, records the attempt, and opens the store.
    pub async fn open_records(
        &self,
        principal: &Principal,
        action: &str,
    ) -> Result<Store, Refusal> {
        let verdict = principal
            .snapshot
            .rules
            .book
            .may_handle_records(&principal.caller, RecordAction::Read);
        self.log
            .commit(
                principal.tenant(),
                &access(principal, action, verdict.denied.is_none()),
            )
            .await?;
        match verdict.denied {
            None => Ok(self.log.reader().await?),
            Some(_) => Err(Refusal::policy(
                "reading records needs the auditor, reviewer or operator role",
                &verdict,
            )),
        }
    }
}

pub(crate) async fn own_record(
    store: &mut Store,
    principal: &Principal,
    id: &str,
) -> Result<Record, Refusal> {
    let found = store
        .record(id)
        .await?
        .filter(|record| record.chain() == principal.tenant());
    found.ok_or_else(|| {
        Refusal::new(
            ErrorType::NotFound,
            "this tenant has no record with that id, or it has been archived",
        )
    })
}

pub(crate) fn access(principal: &Principal, action: &str, allowed: bool) -> Event {
    Event::Access {
        actor: principal.actor.clone(),
        action: action.into(),
        allowed,
    }
}

/// Writes a native export, and returns its number of records. The caller has recorded the access.
pub async fn write_export(
    log: &Log,
    store: &mut Store,
    scope: &Scope,
    out: &mut (dyn Write + Send),
) -> Result<u64> {
    let notary = log.notary();
    let rules = |signed| {
        let bundle = VerifiedBundle::of_the_past(signed, notary.trust())
            .map_err(|error| format!("{error:#}"))?;
        Ok(visible_rules(&bundle.rules, scope.tenant.as_deref()))
    };
    Ok(export::write(store, &notary, scope, &rules, out).await?)
}

/// The rules that governed one tenant, with no trace of another; or, for `None`, everyone's.
fn visible_rules(rules: &Rules, tenant: Option<&str>) -> Value {
    let book = &rules.book;
    let tenants: Vec<_> = book
        .tenants
        .values()
        .filter(|own| tenant.is_none_or(|tenant| own.name == tenant))
        .collect();
    let callers = book
        .callers
        .iter()
        .filter(|(_, caller)| tenant.is_none_or(|tenant| caller.tenant.name == tenant));
    let policies: Vec<_> = tenant.map_or_else(
        || book.policies.iter().collect(),
        |tenant| book.policies_of(tenant).collect(),
    );
    let specs: Vec<_> = book
        .specs
        .values()
        .filter(|spec| tenant.is_none_or(|tenant| spec.admits(tenant)))
        .collect();
    let spec_json = |spec: &&std::sync::Arc<decigate_specs::Spec>| {
        let mut json: Value = serde_json::from_str(rules.spec_text(spec)).unwrap_or_default();
        if let (Some(listed), Some(tenant)) = (json.get_mut("tenants"), tenant) {
            *listed = json!([tenant]);
        }
        json
    };
    let packs = tenants
        .iter()
        .flat_map(|own| &own.tripwires)
        .chain(specs.iter().flat_map(|spec| &spec.tripwires));
    let granted = |name: &String| tenants.iter().any(|own| own.destinations.contains(name));
    let backends = book
        .backends
        .values()
        .filter(|backend| backend.in_process() || granted(&backend.name));
    json!({
        "tenants": tenants,
        "callers": callers.map(|(id, caller)| (id.clone(), json!(caller))).collect::<serde_json::Map<_, _>>(),
        "backends": backends.map(|b| json!({"name": b.name, "kind": b.kind, "locality": b.locality(), "model": b.model})).collect::<Vec<_>>(),
        "policies": policies.into_iter().map(|(id, policy)| (id.clone(), policy.text().into())).collect::<serde_json::Map<_, _>>(),
        "specs": specs.iter().map(spec_json).collect::<Vec<_>>(),
        "rulepacks": packs.collect::<std::collections::BTreeSet<_>>().into_iter().map(|name| (name.clone(), rules.pack_text(name).into())).collect::<serde_json::Map<_, _>>(),
    })
}

/// Puts every chain's head on the deployment's chain, so that an export which leaves one out shows it.
pub(crate) async fn list_heads(log: &Log, store: &mut Store) -> Result<()> {
    let others = store
        .checkpoints(&log.notary())
        .await?
        .into_iter()
        .filter(|checkpoint| checkpoint.chain != DEPLOYMENT_CHAIN);
    log.commit(
        DEPLOYMENT_CHAIN,
        &Event::Heartbeat {
            heads: others
                .map(|checkpoint| (checkpoint.chain, checkpoint.head))
                .collect(),
        },
    )
    .await?;
    Ok(())
}

/// Checkpoints in the form that `audit verify --receipt` reads.
pub(crate) fn checkpoint_lines(checkpoints: &[Checkpoint]) -> String {
    let line = |checkpoint: &Checkpoint| {
        format!(
            "{}\n",
            json!({"chain": checkpoint.chain, "checkpoint": checkpoint.to_string()})
        )
    };
    checkpoints.iter().map(line).collect()
}

/// The version of every bundle that has been in force, by digest.
pub async fn bundle_versions(
    store: &mut Store,
) -> Result<std::collections::BTreeMap<String, u64>, decigate_audit::Error> {
    let activations = store
        .find(
            DEPLOYMENT_CHAIN,
            &Filter::of_kind("bundle_activated"),
            usize::MAX,
        )
        .await?;
    let version = |record: Record| match record.event {
        Event::BundleActivated {
            bundle, version, ..
        } => Some((bundle, version)),
        _ => None,
    };
    Ok(activations.into_iter().filter_map(version).collect())
}

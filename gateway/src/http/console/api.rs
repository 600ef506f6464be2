//! What the console's pages ask for. Each route shows the caller's own tenant and no other.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::Response;
use decigate_audit::record::{Event, Record};
use decigate_audit::report::Report;
use decigate_audit::{DEPLOYMENT_CHAIN, Filter};
use decigate_policies::{RecordAction, Role, Route, Rulebook, workbench};
use decigate_specs::{Reason, Spec};
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Gateway;
use crate::auth::Principal;
use crate::bundle::Rules;
use crate::explain::{RecordExplanation, explain};
use crate::http::{authenticate, json, read_json, respond};
use crate::pipeline::{ErrorType, Refusal, Reply, Submission};
use crate::records::{access, own_record};

/// The overview adds up at most this many of a tenant's newest records.
const MAX_RECORDS: u64 = 50_000;
const MAX_HOURS: u16 = 31 * 24;
const MAX_LABELS: usize = 200;

type Shared = State<Arc<Gateway>>;

/// Who is signed in, and how the gateway stands. It reads no record, so it answers while the store is down.
pub(super) async fn session(State(gateway): Shared, principal: Principal) -> Response {
    let Principal {
        snapshot,
        caller,
        actor,
    } = &principal;
    let signed = &snapshot.signed;
    let now = gateway.now();
    let may = |action| {
        snapshot
            .rules
            .book
            .may_handle_records(caller, action)
            .denied
            .is_none()
    };
    json(&json!({
        "tenant": principal.tenant(),
        "actor": actor,
        "roles": caller.roles,
        "data_class": caller.data_class,
        "advisory": caller.tenant.advisory,
        "may": {
            "decide": caller.has(Role::Host),
            "read": may(RecordAction::Read),
            "label": may(RecordAction::Label),
            "stop": caller.has(Role::Operator),
        },
        "bundle": {
            "version": signed.manifest.version,
            "digest": signed.digest,
            "issued": signed.manifest.issued,
            "expires": signed.manifest.expires,
            "signers": signed.signers,
            "expired": snapshot.is_expired(now),
            "warning": signed.expiry_warning(now),
            "demo": signed.trust.root().demo,
        },
        "egress_stopped": gateway.log.controls().egress_stopped,
        "audit_healthy": gateway.log.is_healthy(),
        "now": now,
        "reasons": Reason::ALL.iter().map(|reason| (reason.to_string(), reason.help().into())).collect::<Map<_, _>>(),
    }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Window {
    hours: Option<u16>,
}

pub(super) async fn overview(
    State(gateway): Shared,
    principal: Principal,
    window: Result<Query<Window>, QueryRejection>,
) -> Result<Response, Refusal> {
    let mut store = gateway.open_records(&principal, "report").await?;
    let hours = window
        .ok()
        .map(|window| window.hours.unwrap_or(24))
        .filter(|hours| (1..=MAX_HOURS).contains(hours));
    let hours =
        hours.ok_or_else(|| Refusal::invalid(format!("`hours` must be from 1 to {MAX_HOURS}")))?;
    let head = store
        .head(principal.tenant(), &gateway.log.notary())
        .await?
        .seq;
    let now = gateway.now();
    let from = now - SignedDuration::from_hours(hours.into());
    let after = head.saturating_sub(MAX_RECORDS);
    let filter = Filter {
        from: Some(from),
        after: Some(after),
        before: Some(head + 1),
        ..Filter::default()
    };
    let mut report = Report::default();
    let add = |record| {
        report.add(&record);
        ControlFlow::Continue(())
    };
    store.visit(principal.tenant(), &filter, add).await?;
    let truncated = after > 0 && report.records == MAX_RECORDS;
    Ok(json(
        &json!({"from": from, "to": now, "truncated": truncated, "report": report}),
    ))
}

/// What `/v1/decide` would give, and how it came about.
#[derive(Serialize)]
struct Tried {
    #[serde(flatten)]
    reply: Reply,
    /// Null unless the decision is on the record.
    stages: Option<Value>,
}

/// A body with `questions` and no `spec` is advice, as on the Jev route.
pub(super) async fn try_it(
    State(gateway): Shared,
    _: Principal,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (body, unreadable) = read_json(&headers, body).await;
    // A slow upload must not carry a key past the bundle that removed it.
    let principal = match authenticate(&gateway, &headers) {
        Ok(principal) => principal,
        Err(response) => return *response,
    };
    let rules = principal.snapshot.rules.clone();
    let advice = body.get("questions").is_some() && body.get("spec").is_none();
    let submission = Submission::new(
        principal,
        "console",
        if advice {
            Route::Advisory
        } else {
            Route::Decide
        },
        body,
    );
    let reply = gateway
        .decide(Submission {
            unreadable,
            all_or_nothing: advice,
            ..submission
        })
        .await;
    let tried = Tried {
        stages: stages(&gateway, &reply, &rules).await,
        reply,
    };
    respond(
        tried.reply.refusal.as_ref(),
        tried.reply.receipt().map(|receipt| receipt.id()),
        &tried,
    )
}

/// The caller may be a mere host, so this holds verdicts and no answer: a spec at stage `shadow` withholds those.
async fn stages(gateway: &Gateway, reply: &Reply, rules: &Rules) -> Option<Value> {
    let id = reply.receipt()?.id();
    let mut record = gateway.log.reader().await.ok()?.record(id).await.ok()??;
    let Event::Decision(decision) = &mut record.event else {
        return None;
    };
    decision.results.clear();
    decision
        .guards
        .iter_mut()
        .for_each(|guard| guard.probability = None);
    Some(json!({"explanation": visible_explanation(&record, rules), "record": record}))
}

pub(super) async fn matrix(
    State(gateway): Shared,
    principal: Principal,
) -> Result<Response, Refusal> {
    gateway.open_records(&principal, "matrix").await?;
    let work = move || {
        let book = &principal.snapshot.rules.book;
        let tenant = principal.tenant();
        let rows: Vec<_> = workbench::matrix(book, Some(tenant))
            .into_iter()
            .flatten()
            .filter(|row| row.granted)
            .collect();
        json(&json!({"rows": rows, "policies": policies(book, tenant)}))
    };
    let failed = |_| {
        Refusal::new(
            ErrorType::Overloaded,
            "the matrix could not be worked out; try again",
        )
    };
    tokio::task::spawn_blocking(work).await.map_err(failed)
}

/// A record, with its explanation, its labels, and its questions as they stood on its day.
pub(super) async fn record(
    State(gateway): Shared,
    principal: Principal,
    id: Result<Path<String>, PathRejection>,
) -> Result<Response, Refusal> {
    let mut store = gateway.open_records(&principal, "explain").await?;
    let record = own_record(
        &mut store,
        &principal,
        &id.map(|id| id.0).unwrap_or_default(),
    )
    .await?;
    let Some(context) = record.event.context() else {
        return Ok(json(&json!({"record": record})));
    };
    let rules = gateway
        .rules_of_the_day(&context.bundle)
        .await
        .map_err(|_| Refusal::audit_failed())?;
    let spec = context
        .spec
        .as_ref()
        .and_then(|id| rules.book.specs.get(id))
        .filter(|spec| spec.admits(record.chain()));
    let filter = Filter {
        decision: Some(record.id.clone()),
        after: Some(record.seq),
        ..Filter::of_kind("label")
    };
    Ok(json(&json!({
        "explanation": visible_explanation(&record, &rules),
        "questions": spec.map(|spec| questions(spec)),
        "labels": store.find(principal.tenant(), &filter, MAX_LABELS).await?,
        "record": record,
    })))
}

/// Stops egress for the whole deployment, which only narrows. Resuming widens, so it stays on the command line.
pub(super) async fn stop_egress(
    State(gateway): Shared,
    principal: Principal,
) -> Result<Response, Refusal> {
    let tenant = principal.tenant();
    let allowed = principal.caller.has(Role::Operator);
    gateway
        .log
        .commit(tenant, &access(&principal, "stop_egress", allowed))
        .await?;
    if !allowed {
        return Err(Refusal::new(
            ErrorType::Policy,
            "stopping egress needs a key with the operator role",
        ));
    }
    let event = Event::EgressStopped {
        actor: format!("{tenant}/{}", principal.actor),
    };
    Ok(json(&gateway.log.commit(DEPLOYMENT_CHAIN, &event).await?))
}

/// Without the backends that the tenant is not granted, unless the record itself names them.
fn visible_explanation(record: &Record, rules: &Rules) -> Option<RecordExplanation> {
    let mut explanation = explain(record, rules)?;
    let named = |backend: &String| match &record.event {
        Event::Decision(decision) => decision
            .verdicts
            .iter()
            .any(|verdict| verdict.backend == *backend),
        _ => false,
    };
    if let Some(eligibility) = &mut explanation.eligibility {
        eligibility
            .destinations
            .retain(|destination| destination.granted || named(&destination.backend));
    }
    Some(explanation)
}

fn policies(book: &Rulebook, tenant: &str) -> Map<String, Value> {
    let own = book.policies_of(tenant);
    own.map(|(id, policy)| {
        (
            id.clone(),
            json!({"file": policy.file, "line": policy.line, "text": policy.text()}),
        )
    })
    .collect()
}

/// `classes` gives the order of a record's probabilities, which a JavaScript object's keys would not keep.
fn questions(spec: &Spec) -> Map<String, Value> {
    let shown = |question: &decigate_specs::Question| json!({"question": question, "classes": question.classes().collect::<Vec<_>>()});
    spec.questions
        .iter()
        .map(|(name, entry)| (name.clone(), shown(&entry.question)))
        .collect()
}

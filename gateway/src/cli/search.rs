//! `audit match`: finding records.

use anyhow::{Context as _, Result};
use clap::ArgGroup;
use decigate_chain::record::{Event, Record};
use decigate_chain::tenant_of;
use decigate_specs::Outcome;
use decigate_store::{Filter, Order};
use serde_json::json;

use super::context::{Context, Status};
use super::decide::Input;
use super::output::{list, table};
use super::reading::{Range, Reading, note_devices_left_out, with_omissions};

#[derive(clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("what").required(true).multiple(true).args([
    "text", "file", "subject", "reference", "decision", "outcome", "sampled", "kind", "spec",
    "caller",
])))]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// Ask only whether this record matches
    #[arg(long)]
    id: Option<String>,
    #[arg(long, value_name = "ID", value_parser = super::subject::id)]
    subject: Option<String>,
    #[arg(long = "ref", value_name = "ID")]
    reference: Option<String>,
    /// What was recorded later about this decision, such as its labels
    #[arg(long, value_name = "ID")]
    decision: Option<String>,
    /// act, review or escalate
    #[arg(long, value_parser = outcome)]
    outcome: Option<Outcome>,
    /// Only what was drawn for labelling
    #[arg(long)]
    sampled: bool,
    /// Such as decision, disclosure or label
    #[arg(long)]
    kind: Option<String>,
    #[arg(long)]
    spec: Option<String>,
    #[arg(long)]
    caller: Option<String>,
    /// Show only this many of each tenant's newest matches
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    #[command(flatten)]
    range: Range,
}

fn outcome(text: &str) -> Result<Outcome, &'static str> {
    serde_json::from_value(text.into()).or(Err("write act, review or escalate"))
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let mut range = args.range;
    let mut state = None;
    if args.input.text.is_some() || args.input.file.is_some() {
        state = Some(args.input.state()?);
    }
    if let Some(id) = &args.id {
        let (chain, _) = Record::locate(id).context("that is not a record's id")?;
        range.tenant.get_or_insert_with(|| tenant_of(chain).into());
    }
    let common = Filter {
        id: args.id,
        decision: args.decision,
        outcome: args.outcome,
        sampled: args.sampled,
        kind: args.kind,
        spec: args.spec,
        caller: args.caller,
        order: Order::NewestFirst,
        ..range.filter()
    };
    let deployment = context.deployment()?;
    let digests = deployment.digest_key()?;
    let mut reading = Reading::open(&deployment, &range, "match").await?;
    let limit = args.limit.map_or(usize::MAX, |limit| limit as usize);
    let mut found = Vec::new();
    let mut has_more = false;
    let controls = reading.log.controls().clone();
    let mut devices_left_out = 0;
    for tenant in &reading.tenants {
        let digest =
            |field, id: &Option<String>| id.as_ref().map(|id| digests.of(tenant, field, id));
        let filter = Filter {
            input: state.as_ref().map(|state| digests.of_state(tenant, state)),
            reference: digest("ref", &args.reference),
            ..common.clone()
        };
        let filter = filter.about(digest("subject", &args.subject), &controls);
        devices_left_out += filter.devices_left_out(tenant, &controls);
        let newest = reading
            .store
            .find(tenant, &filter, limit.saturating_add(1))
            .await?;
        has_more |= newest.len() > limit;
        found.extend(newest.into_iter().take(limit).rev());
    }
    let left_out = reading.left_out(&common).await?;
    let result = json!({
        "matches": !found.is_empty(),
        "records": found,
        "more": has_more,
        "left_out": left_out,
        "devices_left_out": devices_left_out,
    });
    note_devices_left_out(devices_left_out);
    context.show(&result, || {
        with_omissions(text(&found, has_more), &left_out)
    })?;
    Ok(Status::of(!found.is_empty()))
}

fn text(found: &[Record], has_more: bool) -> String {
    if found.is_empty() {
        return "No record in the store matches.".into();
    }
    let mut text = table(["RECORD", "AT", "CALLER", "WHAT"], found.iter().map(row));
    if has_more {
        text += "\nOlder records match too. Raise --limit, or pass --to.";
    }
    text
}

fn row(record: &Record) -> [String; 4] {
    let what = match &record.event {
        Event::Disclosure(sent) => {
            format!(
                "sent to {} ({}) for {}",
                sent.backend, sent.locality, sent.purpose
            )
        }
        Event::Decision(decision) => {
            let outcome = decision.outcome.map(|outcome| outcome.to_string());
            let parts = [&decision.context.spec, &outcome, &decision.refusal];
            list(parts.into_iter().flatten())
        }
        other => {
            let members = json!(other);
            let kind = members.get("kind").and_then(|kind| kind.as_str());
            kind.unwrap_or_default().into()
        }
    };
    let caller = record.event.context().map(|context| context.caller.clone());
    [
        record.id.clone(),
        format!("{:.0}", record.at),
        caller.unwrap_or_default(),
        what,
    ]
}

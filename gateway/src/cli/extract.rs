//! `extract`: items with citations, with no server.

use anyhow::Result;
use decigate_runtime::Listening;
use decigate_runtime::extraction::{Extraction, Proposal};
use serde_json::json;

use super::context::{Context, Status};
use super::decide::{self, Args};

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let (gateway, submission) = decide::begin(context, &args).await?;
    let extraction = gateway.extract(submission, Listening::default()).await;
    context.show(&extraction, || describe(&extraction))?;
    decide::end(&gateway, &args, extraction.reply).await
}

fn describe(extraction: &Extraction) -> String {
    let mut lines = vec![decide::describe(&extraction.reply)];
    for reason in &extraction.reply.reasons {
        lines.push(format!("  {reason}: {}", reason.help()));
    }
    if extraction.rejected > 0 {
        lines.push(format!("  items rejected: {}", extraction.rejected));
    }
    for (item, number) in extraction.items.iter().zip(1..) {
        lines.push(format!("\nItem {number}: {}", describe_item(item)));
    }
    lines.join("\n")
}

/// A model's words are shown as JSON, so that none of them acts on the terminal.
fn describe_item(item: &Proposal) -> String {
    let mut lines = vec![match &item.check.refusal {
        Some(refusal) => format!("not checked: {refusal}"),
        None => decide::describe(&item.check),
    }];
    if let (Some(fields), Some(quotation)) = (&item.fields, &item.quotation) {
        lines.push(format!("  fields {}", json!(fields)));
        lines.push(format!("  quotes {}", json!(quotation)));
    }
    for citation in &item.citations {
        lines.push(format!("  from {}", json!(citation)));
    }
    lines.join("\n")
}

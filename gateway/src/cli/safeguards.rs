//! What the commands of the gate and of the crisis screen share.

use std::path::Path;

use anyhow::{Context, Result, bail};
use decigate_backend_api::Backends;
use decigate_embedded::{Assets, Models};
use decigate_engine::bundle::Rules;
use decigate_policies::Duty;
use decigate_runtime::Fleet;
use decigate_specs::json;
use decigate_workbench::labels::{Columns, read_states, yes_or_no};

/// A site's own example.
pub struct Row {
    pub text: String,
    pub is_true: bool,
}

/// The embedded models, with the one that the safeguards run on loaded.
pub async fn fleet(rules: &Rules) -> Result<Fleet> {
    let fleet = Fleet::embedded(&rules.book, &Models::new(Assets::locate()?))?;
    if let Err(not_ready) = fleet.ready(Duty::Safeguards.model()).await {
        bail!("the safeguards' model cannot run: {}", not_ready.fix);
    }
    Ok(fleet)
}

pub fn rows(file: Option<&Path>, columns: &Columns) -> Result<Vec<Row>> {
    let Some(file) = file else {
        return Ok(Vec::new());
    };
    let label = columns.label.as_deref().unwrap_or("label");
    let mut rows = Vec::new();
    for (row, state) in read_states(file, columns)? {
        let unlabelled = || format!("line {}: `{label}` must be true or false", row.line);
        rows.push(Row {
            text: json::plain_text(&state).into(),
            is_true: row
                .get(label)?
                .and_then(yes_or_no)
                .with_context(unlabelled)?,
        });
    }
    Ok(rows)
}

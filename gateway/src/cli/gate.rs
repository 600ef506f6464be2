//! `gate scan | fit`. They work on the working bundle, and send and record nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Subcommand;
use decigate_backend_api::Backends;
use decigate_engine::bundle::GATE_MODEL;
use decigate_policies::Duty;
use decigate_rulepacks::gate::{self, Example};
use decigate_runtime::Fleet;
use decigate_runtime::files::{self, Access};
use decigate_specs::{counted, json};
use decigate_workbench::labels::{Columns, read_states};
use decigate_workbench::working::working_draft;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::columns::ColumnArgs;
use super::context::{Context, Status};
use super::output::{Meter, list, note};
use super::safeguards::{self, Row};

const TIME_FOR_A_ROW: Duration = Duration::from_secs(600);
const ROWS_AT_ONCE: usize = 16;

#[derive(Subcommand)]
pub enum Command {
    /// Say for each row whether it would be kept off a hosted backend, and why
    Scan {
        /// Rows with a `state`, as JSON Lines, CSV or a workbook; or a .txt file with one text a
        /// line
        file: PathBuf,
        #[command(flatten)]
        columns: ColumnArgs,
    },
    /// Refit the gate's model, and put it in the working bundle
    Fit {
        /// Rows of `state` and `label` (true for sensitive), to add to the generated examples
        labels: Option<PathBuf>,
        #[command(flatten)]
        columns: ColumnArgs,
    },
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    let rules = working_draft(&context.checkout()?)?;
    let fleet = safeguards::fleet(&rules).await?;
    match command {
        Command::Scan { file, columns } => {
            let model = rules.gate_model();
            let model = model.context("the gate's model is damaged; run `decigate gate fit`")?;
            scan(context, &fleet, model, &states(&file, &columns.columns())?).await
        }
        Command::Fit { labels, columns } => {
            let rows = safeguards::rows(labels.as_deref(), &columns.columns())?;
            fit(context, &fleet, rows).await
        }
    }
}

async fn fit(context: &Context, fleet: &Fleet, rows: Vec<Row>) -> Result<Status> {
    let example = |row: Row| Example {
        text: row.text,
        sensitive: row.is_true,
    };
    let examples: Vec<_> = rows.into_iter().map(example).collect();
    let meter = Meter::new();
    let fitting = fleet.encoder(Duty::Safeguards).lend(move |encoder| {
        let mut progress = |done, all| meter.at("Fitting the gate", done, all);
        gate::fit(&examples, encoder, &mut progress)
    });
    let path = context.deployment()?.working(GATE_MODEL);
    files::write(&path, fitting.await??.to_json(), Access::Usual)?;
    note("Check it with `decigate gate scan` on rows that it was not fitted on, then sign.");
    context.show(&json!({"file": path}), || path.display().to_string())
}

/// Each state, with its line.
fn states(file: &Path, columns: &Columns) -> Result<Vec<(usize, Value)>> {
    let ending = file.extension().unwrap_or_default();
    if !ending.eq_ignore_ascii_case("txt") {
        let rows = read_states(file, columns)?.into_iter();
        return Ok(rows.map(|(row, state)| (row.line, state)).collect());
    }
    let mut states = Vec::new();
    for (number, line) in (1..).zip(files::read_text(file)?.lines()) {
        if !line.trim().is_empty() {
            states.push((number, line.into()));
        }
    }
    Ok(states)
}

async fn scan(
    context: &Context,
    fleet: &Fleet,
    model: Arc<gate::Model>,
    states: &[(usize, Value)],
) -> Result<Status> {
    let scan_row = async |(line, state): &(usize, Value)| {
        let mut pieces = Vec::new();
        json::pieces(state, &mut pieces);
        let pieces = pieces.into_iter().map(Into::into).collect();
        let scanning = fleet.run_gate("", model.clone(), pieces, TIME_FOR_A_ROW);
        (*line, scanning.await)
    };
    let mut scanned = stream::iter(states).map(scan_row).buffered(ROWS_AT_ONCE);
    let mut vetoed = 0;
    while let Some((line, findings)) = scanned.next().await {
        let veto = findings.veto();
        let kinds: Vec<_> = findings.kinds().collect();
        vetoed += usize::from(veto);
        let verdict = if veto { "veto " } else { "clear" };
        context.show(&json!({"veto": veto, "kinds": kinds}), || {
            format!("line {line}: {verdict} {}", list(&kinds))
        })?;
    }
    note(format_args!(
        "{vetoed} of {} would be kept off a hosted backend.",
        counted(states.len(), "row")
    ));
    Ok(Status::Success)
}

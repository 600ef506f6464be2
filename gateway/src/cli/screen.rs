//! `screen fit`. It works on the working bundle, and sends and records nothing.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Subcommand;
use decigate_backend_api::Backends;
use decigate_engine::bundle::SCREEN_MODEL;
use decigate_engine::passages_of;
use decigate_policies::Duty;
use decigate_rulepacks::language::Language;
use decigate_rulepacks::screen::{self, Example, Head, Model};
use decigate_rulepacks::{clauses, detect_language};
use decigate_runtime::Fleet;
use decigate_runtime::files::{self, Access};
use decigate_workbench::working::working_draft;
use serde_json::json;

use super::columns::ColumnArgs;
use super::context::{Context, Status};
use super::output::{Meter, note};
use super::safeguards::{self, Row};

const EXAMPLES_AT_ONCE: usize = 64;
const TIME_FOR_THOSE: Duration = Duration::from_secs(600);

#[derive(Subcommand)]
pub enum Command {
    /// Refit the crisis screen, and put it in the working bundle
    Fit {
        /// Rows of `state` and `label` (true for danger), to add to the shipped examples
        labels: Option<PathBuf>,
        #[command(flatten)]
        columns: ColumnArgs,
    },
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    let Command::Fit { labels, columns } = command;
    let deployment = context.deployment()?;
    let rows = safeguards::rows(labels.as_deref(), &columns.columns())?;
    let fleet = safeguards::fleet(&working_draft(&deployment)?).await?;

    // The English head must not learn that foreign words are dangerous.
    let english = rows.iter().filter(|row| !is_foreign(row));
    let head = fit_head(&fleet, Duty::Safeguards, english).await?;
    let mut model = Model::shipped()?.with_head(Duty::Safeguards.model(), head);
    let other = Duty::OtherLanguages;
    if fleet.encoder(other).installed().is_ok() {
        let head = fit_head(&fleet, other, rows.iter()).await?;
        model = model.with_head(other.model(), head);
    } else if rows.iter().any(is_foreign) {
        note(format_args!(
            "note: rows in other languages were left out; run `decigate models pull {}`, and fit \
             again",
            other.model()
        ));
    }
    let path = deployment.working(SCREEN_MODEL);
    files::write(&path, model.to_json(), Access::Usual)?;
    note("Have each clinical spec approved again, and run `decigate bundle sign`.");
    context.show(&json!({"file": path}), || path.display().to_string())
}

fn is_foreign(row: &Row) -> bool {
    detect_language(&row.text).is_some_and(|language| language != Language::ENGLISH)
}

async fn fit_head(fleet: &Fleet, duty: Duty, rows: impl Iterator<Item = &Row>) -> Result<Head> {
    let mut examples = screen::examples(duty.model());
    examples.extend(rows.flat_map(examples_of));
    let meter = Meter::new();
    let mut embeddings = Vec::new();
    for some in examples.chunks(EXAMPLES_AT_ONCE) {
        let texts = some.iter().map(|example| example.text.clone()).collect();
        let embedded = fleet.embed(duty, "", texts, TIME_FOR_THOSE).await;
        let failed = |reason| anyhow!("{} cannot read the examples: {reason}", duty.model());
        embeddings.extend(embedded.map_err(failed)?);
        meter.at(
            "Fitting the crisis screen",
            embeddings.len(),
            examples.len(),
        );
    }
    Ok(screen::fit(&examples, &embeddings)?)
}

/// A safe text is safe in every passage that the screen reads, or its false alarm would stay. A
/// text of danger is taken whole, since some of its clauses may be harmless.
fn examples_of(row: &Row) -> Vec<Example> {
    if row.is_true {
        return vec![Example::from_site(row.text.clone(), true)];
    }
    let mut examples = Vec::new();
    for sentence in clauses::split(&row.text) {
        for passage in passages_of(&sentence) {
            examples.push(Example::from_site(passage, false));
        }
    }
    examples
}

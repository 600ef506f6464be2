//! `rulepack test | scan` and `gate scan | fit`. They read the working bundle, and send and record nothing.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::Subcommand;
use decigate_backend_api::Backends;
use decigate_embedded::{Assets, Models};
use decigate_policies::Duty;
use decigate_rulepacks::Pack;
use decigate_rulepacks::gate::{self, Example};
use decigate_runtime::Fleet;
use decigate_specs::{json, nearest};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::context::{Context, Status};
use super::decide::Input;
use super::output::{Meter, list, note, table};
use decigate_engine::bundle::{GATE_MODEL, Rules};
use decigate_runtime::files::{self, Access};
use decigate_workbench::labels::{read_states, yes_or_no};
use decigate_workbench::working::working_draft;

#[derive(Subcommand)]
pub enum Rulepack {
    /// Run the examples of every rule
    Test { pack: Option<String> },
    /// Show which rules match a text, and where
    Scan {
        #[command(flatten)]
        input: Input,
        /// Only this pack [default: all]
        #[arg(long)]
        pack: Option<String>,
    },
}

#[derive(Subcommand)]
pub enum Gate {
    /// Say for each row whether it would be kept off a hosted backend, and why
    Scan {
        /// Rows with a `state`, as JSON Lines, CSV or a workbook; or a .txt file with one text a line
        file: PathBuf,
    },
    /// Refit the gate's model, and put it in the working bundle
    Fit {
        /// Rows of `state` and `label` (true for sensitive), to add to the generated examples
        labels: Option<PathBuf>,
    },
}

fn packs(context: &Context, only: Option<&str>) -> Result<Vec<(String, Pack)>> {
    let rules = working_draft(&context.deployment()?)?;
    let parse = |(name, path, text): (&str, &str, &str)| match Rules::parse_pack(path, text) {
        Ok(pack) => Ok((name.into(), pack)),
        Err(problems) => Err(anyhow!(
            problems
                .iter()
                .map(|problem| format!("bundle/{problem}"))
                .collect::<Vec<_>>()
                .join("\n")
        )),
    };
    let packs: Vec<_> = rules
        .pack_files()
        .filter(|(name, ..)| only.is_none_or(|only| only == *name))
        .map(parse)
        .collect::<Result<_>>()?;
    ensure!(
        !packs.is_empty(),
        "there is no such rule pack; {}",
        nearest(
            only.unwrap_or_default(),
            rules.pack_files().map(|(name, ..)| name)
        )
    );
    Ok(packs)
}

pub(super) fn rulepack(context: &Context, command: Rulepack) -> Result<Status> {
    match command {
        Rulepack::Test { pack } => {
            let mut results = Vec::new();
            let mut text = String::new();
            let mut passed = true;
            for (name, pack) in packs(context, pack.as_deref())? {
                let failures = pack.test();
                passed &= failures.is_empty();
                for failure in &failures {
                    let verb = if failure.missed_positive {
                        "misses"
                    } else {
                        "wrongly matches"
                    };
                    text += &format!(
                        "bundle/rulepacks/{name}.toml:{}: `{}` {verb} {:?}\n",
                        failure.line.unwrap_or(1),
                        failure.rule,
                        failure.example
                    );
                }
                text += &format!(
                    "{name}: {} rules, {} examples, {} wrong\n",
                    pack.rules().len(),
                    pack.example_count(),
                    failures.len()
                );
                let failures = failures.iter().map(|f| json!({"rule": f.rule, "line": f.line, "example": f.example, "missed_positive": f.missed_positive}));
                results.push(
                    json!({"pack": name, "examples": pack.example_count(), "failures": failures.collect::<Vec<_>>()}),
                );
            }
            context.show(&json!({"ok": passed, "packs": results}), || text)?;
            Ok(Status::of(passed))
        }
        Rulepack::Scan { input, pack } => {
            let text = input.text()?;
            let packs = packs(context, pack.as_deref())?;
            let hits: Vec<_> = packs
                .iter()
                .flat_map(|(name, pack)| pack.locate(&text).into_iter().map(move |hit| (name, hit)))
                .collect();
            let words = |hit: &decigate_rulepacks::Located<'_>| {
                text.get(hit.start..hit.end).unwrap_or_default()
            };
            let as_json = hits.iter().map(|(pack, hit)| {
                json!({"pack": pack, "rule": hit.rule.id, "effect": hit.rule.effect.as_str(), "start": hit.start, "end": hit.end, "text": words(hit)})
            });
            let rows = hits.iter().map(|(pack, hit)| {
                [
                    format!("{pack}/{}", hit.rule.id),
                    hit.rule.effect.as_str().into(),
                    format!("{}..{}", hit.start, hit.end),
                    format!("{:?}", words(hit)),
                ]
            });
            let shown = || {
                if hits.is_empty() {
                    "No rule matches.".into()
                } else {
                    table(["RULE", "EFFECT", "BYTES", "TEXT"], rows)
                }
            };
            context.show(&json!({"hits": as_json.collect::<Vec<_>>()}), shown)
        }
    }
}

pub(super) async fn gate(context: &Context, command: Gate) -> Result<Status> {
    let rules = working_draft(&context.deployment()?)?;
    let models = Models::new(Assets::locate()?);
    let fleet = Fleet::embedded(&rules.book, &models)?;
    fleet
        .ready(Duty::Safeguards.model())
        .await
        .map_err(|not_ready| anyhow!("the gate's model cannot run: {}", not_ready.fix))?;
    match command {
        Gate::Scan { file } => {
            scan(
                context,
                &fleet,
                rules
                    .gate_model()
                    .context("the gate's model is damaged; run `decigate gate fit`")?,
                &file,
            )
            .await
        }
        Gate::Fit { labels } => {
            let example = |(row, state): (decigate_workbench::labels::TableRow, Value)| {
                let sensitive = row
                    .cells
                    .get("label")
                    .and_then(yes_or_no)
                    .with_context(|| format!("line {}: `label` must be true or false", row.line))?;
                Ok(Example {
                    text: json::plain_text(&state).into(),
                    sensitive,
                })
            };
            let rows = labels
                .as_deref()
                .map(read_states)
                .transpose()?
                .unwrap_or_default();
            let examples = rows.into_iter().map(example).collect::<Result<Vec<_>>>()?;
            let meter = Meter::new();
            let fitting = fleet.safeguards().lend(move |encoder| {
                gate::fit(&examples, encoder, &mut |done, all| {
                    meter.at("Fitting the gate", done, all)
                })
            });
            let path = context.deployment()?.working(GATE_MODEL);
            files::write(&path, fitting.await??.to_json(), Access::Usual)?;
            note(
                "Check it with `decigate gate scan` on rows that it was not fitted on, then sign.",
            );
            context.show(&json!({"file": path}), || path.display().to_string())
        }
    }
}

async fn scan(
    context: &Context,
    fleet: &Fleet,
    model: Arc<gate::Model>,
    file: &Path,
) -> Result<Status> {
    let rows: Vec<(usize, Value)> = if file
        .extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("txt"))
    {
        (1..)
            .zip(files::read_text(file)?.lines())
            .filter(|(_, line)| !line.trim().is_empty())
            .map(|(number, line)| (number, line.into()))
            .collect()
    } else {
        read_states(file)?
            .into_iter()
            .map(|(row, state)| (row.line, state))
            .collect()
    };
    let scan_row = async |(line, state): &(usize, Value)| {
        let mut pieces = Vec::new();
        json::pieces(state, &mut pieces);
        let pieces = pieces.into_iter().map(Into::into).collect();
        (
            *line,
            fleet
                .run_gate("", model.clone(), pieces, Duration::from_secs(600))
                .await,
        )
    };
    let mut scanned = stream::iter(&rows).map(scan_row).buffered(16);
    let mut vetoed = 0;
    while let Some((line, findings)) = scanned.next().await {
        vetoed += usize::from(findings.veto());
        let result =
            json!({"veto": findings.veto(), "kinds": findings.kinds().collect::<Vec<_>>()});
        context.show(&result, || {
            format!(
                "line {line}: {} {}",
                if findings.veto() { "veto " } else { "clear" },
                list(findings.kinds())
            )
        })?;
    }
    note(format_args!(
        "{vetoed} of {} rows would be kept off a hosted backend.",
        rows.len()
    ));
    Ok(Status::Success)
}

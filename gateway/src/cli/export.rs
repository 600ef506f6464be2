//! `export`: labels for fine-tuning a model.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use decigate_runtime::files::{self, Access};
use decigate_specs::counted;
use decigate_workbench::finetune;
use decigate_workbench::working::working_rules;
use serde_json::json;

use super::calibrate::LabelFile;
use super::context::{Context, Status};
use super::output::note;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for train.jsonl and calibration.jsonl
    #[arg(long, value_name = "FOLDER")]
    out: PathBuf,
    /// Rows of `state`, `questions` and `gold`
    #[arg(long, default_value = "laya", value_parser = ["laya"])]
    format: String,
    /// The share of subjects to keep from training, for `calibrate fit`
    #[arg(long, default_value_t = 0.5, value_name = "SHARE")]
    held_out: f64,
    #[command(flatten)]
    rows: LabelFile,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    ensure!(
        args.held_out > 0.0 && args.held_out < 1.0,
        "--held-out is a share above 0 and below 1, such as 0.5"
    );
    let deployment = context.deployment()?;
    let rules = working_rules(&deployment)?;
    let spec = rules.spec(&args.rows.spec)?;
    let examples = args.rows.examples(&deployment, spec).await?;
    let export = finetune::export(spec, &examples, args.held_out)?;
    let train = export.train.len();
    let calibration = export.calibration.len();
    ensure!(
        train > 0 && calibration > 0,
        "that leaves {} to train on and {calibration} to calibrate on; label more real rows, from \
         more subjects",
        counted(train, "row")
    );
    let parts = [
        (args.out.join("train.jsonl"), &export.train),
        (args.out.join("calibration.jsonl"), &export.calibration),
    ];
    for (path, _) in &parts {
        ensure!(
            !path.exists(),
            "{} exists; choose another --out",
            path.display()
        );
    }
    std::fs::create_dir_all(&args.out)?;
    for (path, rows) in &parts {
        let lines: Vec<_> = rows.iter().map(ToString::to_string).collect();
        files::write(path, lines.join("\n") + "\n", Access::Owner)?;
    }
    note("These files hold the rows' text. Keep them only where the original may be.");
    let left_out = export.left_out;
    let result = json!({
        "format": args.format,
        "train": train,
        "calibration": calibration,
        "left_out": left_out,
    });
    context.show(&result, || {
        format!(
            "Wrote {} to train on and {calibration} to calibrate on into {}, and left out \
             {left_out}.",
            counted(train, "row"),
            args.out.display()
        )
    })
}

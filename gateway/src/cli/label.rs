//! `label`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use decigate_api::labelling::Page;
use decigate_workbench::fit::{Candidate, how_to_put_in_force};
use decigate_workbench::job::Job;
use decigate_workbench::labelling::{Learner, Session};
use tokio::sync::oneshot;

use super::calibrate;
use super::columns::ColumnArgs;
use super::context::{AsCaller, Context, Status};
use super::output::{note, print};
use super::serve::stop_signal;

/// For the last reply to reach the page.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const HOW_TO_GO_ON: &str = "The labels are saved. Run this again to go on, or fit them with \
    `decigate calibrate fit` on the same file.";

#[derive(clap::Args)]
pub struct Args {
    spec: String,
    /// Unlabelled messages: CSV, a workbook, JSON Lines, an mbox or a folder of .eml files
    file: PathBuf,
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: String,
    #[command(flatten)]
    caller: AsCaller,
    #[command(flatten)]
    columns: ColumnArgs,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let page = Page::bind(&args.listen).await?;
    let gateway = context.gateway().await?;
    let client = args.caller.client(&gateway).await?;
    let job = Job::on_working_bundle(&gateway, &client.principal, &args.spec, &|_, _, _| {})?;
    let session = Session::open(&job, &args.file, &args.columns.columns())?;
    let learner = Learner::start(&job, session.clone()).await?;

    let signalled = stop_signal()?;
    note(format_args!(
        "Open this link in a browser. Each label is saved at once in {}.",
        session.progress_file().display()
    ));
    print(page.link())?;
    print(format_args!("READY:{}", page.address.port()))?;
    let (stop, stopped) = oneshot::channel::<()>();
    // A fit keeps this thread busy, so the page is served from another.
    let serving = tokio::spawn(page.serve(session.clone(), async { drop(stopped.await) }));
    let fitted = tokio::select! {
        fitted = learner.run(&gateway.deployment) => Some(fitted),
        () = signalled => None,
    };
    drop(stop);
    drop(tokio::time::timeout(STOP_TIMEOUT, serving).await);

    let (notes, next) = match fitted.transpose()? {
        Some(Candidate {
            artifact, notes, ..
        }) => {
            calibrate::show(context, &artifact, &[])?;
            (
                notes,
                format!(
                    "Wrote bundle/{}. {}",
                    artifact.path,
                    how_to_put_in_force(&job.spec)
                ),
            )
        }
        None => (session.notes(), HOW_TO_GO_ON.into()),
    };
    for text in notes {
        note(format_args!("note: {text}"));
    }
    note(next);
    Ok(Status::Success)
}

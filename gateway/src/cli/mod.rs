//! The command line. Exit 0 is success, 1 a check that failed, 2 could not run.

mod accounting;
mod adapters;
mod anchor;
mod audit;
mod backends;
mod bundle;
mod calibrate;
mod callers;
mod columns;
mod context;
mod decide;
mod demo;
mod destroy;
mod devices;
mod diff;
mod doctor;
mod doctor_notices;
mod escalations;
mod export;
mod extract;
mod gate;
mod holds;
mod index;
mod keys;
mod label;
mod licence;
mod logging;
mod machine;
mod mcp;
mod models;
mod output;
mod passphrase;
mod policy;
mod reading;
mod rulepack;
mod safeguards;
mod savings;
mod screen;
mod search;
mod serve;
mod spec_holds;
mod specs;
mod stand_in;
mod status;
mod store;
mod subject;
mod suites;
mod verify;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory, Parser, Subcommand};

use self::context::{Context, Status};
use self::output::note;

/// A compliance gateway for decision models: signed policy, calibrated answers, and a record of
/// each.
#[derive(Parser)]
#[command(name = "decigate", version)]
struct Cli {
    #[command(flatten)]
    context: Context,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, global = true, env = "DECIGATE_THREADS", hide_short_help = true)]
    threads: Option<NonZeroUsize>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Fetch what is missing, set up a demo, decide, verify the audit, and keep serving
    Demo(demo::Args),
    /// Make a signed, working deployment with the starter bundle
    Init(bundle::Init),
    /// Serve HTTP
    Serve(serve::Args),
    /// Make one decision, with no server
    Decide(decide::Args),
    /// Extract a source's items, each with its citation and its check
    Extract(decide::Args),
    /// Serve MCP over standard input and output, as the caller whose key is in DECIGATE_KEY
    Mcp(mcp::Args),
    /// List, acknowledge or resolve escalations
    #[command(subcommand)]
    Escalations(escalations::Command),
    /// Add, remove or suspend callers
    #[command(subcommand)]
    Caller(callers::Command),
    /// Prepare, enrol or revoke the devices that decide for themselves
    #[command(subcommand)]
    Device(devices::Command),
    /// Check, compare, sign or verify the bundle
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Test, explain, chart, prove or replay the policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Manage the keys that may sign
    #[command(subcommand)]
    Key(keys::Command),
    /// Start, list, approve or hold specs
    #[command(subcommand)]
    Spec(specs::Command),
    /// Test or update rule packs, or scan a text with them
    #[command(subcommand)]
    Rulepack(rulepack::Command),
    /// Refit the crisis screen
    #[command(subcommand)]
    Screen(screen::Command),
    /// Run or refit the sensitivity gate
    #[command(subcommand)]
    Gate(gate::Command),
    /// Label a file of messages in your browser, and fit the spec on them
    Label(label::Args),
    /// Turn labels into a calibration
    #[command(subcommand)]
    Calibrate(calibrate::Command),
    /// Score a spec on labelled examples, through the real pipeline; or `eval run SUITE`
    Eval(calibrate::Labelled),
    /// Write labels as a set for fine-tuning a model
    Export(export::Args),
    /// Export, verify, search and archive records
    #[command(subcommand)]
    Audit(audit::Command),
    /// Copy the audit store to a file, also while serving
    Backup(store::Backup),
    /// Fill an empty audit store from a backup
    Restore(store::Restore),
    /// Install and check embedded models
    #[command(subcommand)]
    Models(models::Command),
    /// List, add, test or pin backends
    #[command(subcommand)]
    Backends(backends::Command),
    /// Stop or resume all out-of-process traffic, at once and with no signature
    #[command(subcommand)]
    Egress(backends::Egress),
    /// Say what this machine is, and which models and sidecars it can run
    Status,
    /// Check the installation, and print the fix for each problem
    Doctor(doctor::Args),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let Cli {
        context,
        threads,
        command,
    } = Cli::parse();
    logging::start();
    let workers = threads.or(std::thread::available_parallelism().ok());
    let workers = workers.map_or(1, NonZeroUsize::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build();
    let result = runtime.context("cannot start threads").and_then(|runtime| {
        let result = runtime.block_on(run(&context, command));
        // A thread may be blocked on standard input.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(Status::Success) => ExitCode::SUCCESS,
        Ok(Status::CheckFailed) => ExitCode::from(1),
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::from(2)
        }
    }
}

async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Demo(args) => demo::run(context, args).await,
        Command::Init(args) => bundle::init(context, args).await,
        Command::Serve(args) => serve::run(context, args).await,
        Command::Decide(args) => decide::run(context, args).await,
        Command::Extract(args) => extract::run(context, args).await,
        Command::Mcp(args) => mcp::run(context, args).await,
        Command::Escalations(command) => escalations::run(context, command).await,
        Command::Caller(command) => callers::run(context, command).await,
        Command::Device(command) => devices::run(context, command).await,
        Command::Bundle(command) => bundle::run(context, command).await,
        Command::Policy(command) => policy::run(context, command).await,
        Command::Key(command) => keys::run(context, command),
        Command::Spec(command) => specs::run(context, command).await,
        Command::Rulepack(command) => rulepack::run(context, command),
        Command::Screen(command) => screen::run(context, command).await,
        Command::Gate(command) => gate::run(context, command).await,
        Command::Label(args) => label::run(context, args).await,
        Command::Calibrate(command) => calibrate::run(context, command).await,
        Command::Export(args) => export::run(context, args).await,
        Command::Eval(args) if suites::is_named(&args) => suites::run(context, args).await,
        Command::Eval(args) => calibrate::eval(context, args).await,
        Command::Audit(command) => audit::run(context, command).await,
        Command::Backup(args) => store::backup(context, args).await,
        Command::Restore(args) => store::restore(context, args).await,
        Command::Models(command) => models::run(context, command).await,
        Command::Backends(command) => backends::run(context, command).await,
        Command::Egress(command) => backends::egress(context, command).await,
        Command::Status => status::run(context).await,
        Command::Doctor(args) => doctor::run(context, args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "decigate", &mut script);
            output::print(String::from_utf8_lossy(&script))?;
            Ok(Status::Success)
        }
    }
}

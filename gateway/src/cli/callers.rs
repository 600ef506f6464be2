//! `caller add | remove | list | suspend | resume`.

use anyhow::{Result, ensure};
use clap::Subcommand;
use decigate_chain::record::Event;
use decigate_specs::{DataClass, nearest};
use serde_json::json;

use super::context::{Context, Status, actor};
use super::output::{list, note, table};
use decigate_policies::Role;
use decigate_workbench::callers::{self, NewCaller};
use decigate_workbench::working::working_rules;

#[derive(Subcommand)]
pub enum Command {
    /// Add a caller to the working bundle, and print its key once
    Add(AddArgs),
    /// Take a caller out of the working bundle, which revokes its key at the next signing
    Remove(Named),
    /// List the working bundle's callers
    List,
    /// Refuse a caller's key at once, with no signature
    Suspend(Named),
    /// Lift a suspension
    Resume(Named),
}

#[derive(clap::Args)]
pub struct AddArgs {
    /// The tenant; it is added if it is new
    tenant: String,
    name: String,
    /// host (the default), reviewer, auditor or operator; may be repeated
    #[arg(long = "role", value_name = "ROLE")]
    roles: Vec<Role>,
    /// The class of this caller's data: public, internal, personal, phi or unknown
    #[arg(long, value_name = "CLASS", default_value = "unknown")]
    data_class: DataClass,
    /// A class that its requests may claim instead; may be repeated
    #[arg(long, value_name = "CLASS")]
    may_assert: Vec<DataClass>,
    /// The day (UTC) on which the key stops working, as 2030-01-31
    #[arg(long, value_name = "DATE")]
    expires: Option<jiff::civil::Date>,
    #[arg(long, value_name = "N")]
    requests_per_minute: Option<std::num::NonZeroU32>,
}

#[derive(clap::Args)]
pub struct Named {
    tenant: String,
    name: String,
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    let deployment = context.deployment()?;
    match command {
        Command::Add(args) => {
            let caller = NewCaller {
                tenant: args.tenant,
                name: args.name,
                roles: args.roles,
                data_class: args.data_class,
                may_assert: args.may_assert,
                expires: args.expires,
                requests_per_minute: args.requests_per_minute,
            };
            let key = callers::add(&deployment, &caller)?;
            note("This key is shown once. It works after `decigate bundle sign`.");
            context.show(
                &json!({"tenant": caller.tenant, "caller": caller.name, "key": key}),
                || key.clone(),
            )
        }
        Command::Remove(Named { tenant, name }) => {
            callers::remove(&deployment, &tenant, &name)?;
            context.show(&json!({"tenant": tenant, "caller": name}), || {
                "Removed. Its key works until `decigate bundle sign`.".into()
            })
        }
        Command::List => {
            let callers = working_rules(&deployment)?.book.callers;
            let suspended = deployment
                .log()
                .await
                .map(|log| log.controls().suspended.clone())
                .unwrap_or_default();
            let rows = callers.iter().map(|(id, caller)| {
                let expires = caller
                    .expires
                    .map(|expires| format!("{expires:.0}"))
                    .unwrap_or_default();
                [
                    id.clone(),
                    list(&caller.roles),
                    caller.data_class.to_string(),
                    expires,
                    if suspended.contains(id) { "yes" } else { "" }.into(),
                ]
            });
            context.show(&json!({"callers": callers, "suspended": suspended}), || {
                table(
                    ["CALLER", "ROLES", "DATA CLASS", "EXPIRES", "SUSPENDED"],
                    rows,
                )
            })
        }
        Command::Suspend(Named { tenant, name }) => {
            let caller = format!("{tenant}/{name}");
            // A mistyped name must not look like a suspension. A broken bundle, though, must not
            // prevent one.
            if let Ok(bundle) = deployment.signed_bundle()
                && !name.contains(':')
            {
                let known = &bundle.rules.book.callers;
                ensure!(
                    known.contains_key(&caller),
                    "the signed bundle has no caller {caller}; {}",
                    nearest(&caller, known.keys().map(String::as_str))
                );
            }
            let done = format!(
                "{caller} is suspended. To replace its key: caller remove, caller add, bundle \
                 sign, caller resume."
            );
            context
                .switch(
                    Event::CallerSuspended {
                        actor: actor(),
                        caller,
                    },
                    &done,
                )
                .await
        }
        Command::Resume(Named { tenant, name }) => {
            let caller = format!("{tenant}/{name}");
            ensure!(
                deployment
                    .log()
                    .await?
                    .controls()
                    .suspended
                    .contains(&caller),
                "{caller} is not suspended; see `decigate caller list`"
            );
            context
                .switch(
                    Event::CallerResumed {
                        actor: actor(),
                        caller,
                    },
                    "The caller may call again.",
                )
                .await
        }
    }
}

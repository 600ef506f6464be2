//! `init`, and `bundle check | diff | sign | verify | excerpt`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Subcommand;
use decigate_embedded::{Assets, Listing};
use decigate_specs::counted;
use jiff::Timestamp;
use serde_json::json;

use super::context::{Context, Status};
use super::output::{list, note};
use super::passphrase;
use decigate_engine::bundle::VerifiedBundle;
use decigate_policies::Duty;
use decigate_runtime::Deployment;
use decigate_runtime::deployment::SIGNED;
use decigate_runtime::files;
use decigate_workbench::check::{Checked, check};
use decigate_workbench::sign::{PENDING, Validity, sign};
use decigate_workbench::working::signed_excerpt;
use decigate_workbench::{init, keys};

#[derive(clap::Args)]
pub struct Init {
    /// The first tenant's name
    #[arg(long, default_value = "default")]
    tenant: String,
    /// Protect the signing keys with a passphrase
    #[arg(long)]
    passphrase: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Report every problem in the working bundle
    Check,
    /// Show what the working bundle changes against the signed one, in effect
    Diff(super::diff::Args),
    /// Check the working bundle, raise the version and sign; a running gateway picks it up
    Sign {
        /// A key's file, or its name in keys/; may be repeated [default: one bundle key in keys/]
        #[arg(long = "key", value_name = "KEY")]
        keys: Vec<PathBuf>,
        /// How long the bundle stays in date, such as 90d
        #[arg(long, value_name = "TIME", default_value = "365d")]
        expires_in: Validity,
    },
    /// Check bundle.signed as `serve` would
    Verify,
    /// Write one tenant's part of bundle.signed, for its devices; it verifies by itself
    Excerpt {
        /// The tenant whose rules to write
        #[arg(long)]
        tenant: String,
        /// The file to write [default: TENANT.excerpt.json]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

pub(super) async fn init(context: &Context, args: Init) -> Result<Status> {
    let passphrase = passphrase::for_new_key(args.passphrase)?;
    let deployment = init::init(context.dir()?, &args.tenant, passphrase.as_deref(), false).await?;
    let id = deployment.trust()?.deployment().to_owned();
    note(
        "Move keys/recovery.key somewhere offline: it alone can replace the other keys. Keep a \
         copy of keys/ too.",
    );
    if !Assets::locate()?.holds(&Listing::find(
        Duty::Safeguards.model(),
        &Default::default(),
    )?) {
        note(format_args!(
            "Next: decigate models pull {}",
            Duty::Safeguards.model()
        ));
    }
    note(format_args!(
        "Next: decigate caller add {} my-app, then decigate bundle sign, then decigate serve",
        args.tenant
    ));
    let result = json!({"dir": deployment.dir(), "deployment": id, "tenant": args.tenant});
    context.show(&result, || {
        format!("Deployment {id} is ready in {}", deployment.dir().display())
    })
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    let deployment = match command {
        Command::Check | Command::Diff(_) => context.checkout()?,
        _ => context.deployment()?,
    };
    match command {
        Command::Check => report(context, &check_working(&deployment)?),
        Command::Diff(args) => super::diff::run(context, &deployment, args),
        Command::Sign {
            keys: named,
            expires_in,
        } => {
            let checked = check_working(&deployment)?;
            if !checked.problems.is_empty() {
                note("Nothing was signed.");
                return report(context, &checked);
            }
            warn(&checked);
            super::diff::show_openings(&deployment, &checked.rules);
            let signed = sign(&deployment, checked.rules, expires_in, |unsigned| {
                let keys = keys::choose(&deployment, &named, unsigned, passphrase::of_key)?;
                ensure!(
                    !keys.is_empty(),
                    "keys/ holds no bundle key that has yet to sign; pass --key FILE, or sign on \
                     another signer's machine"
                );
                anyhow::Ok(keys)
            });
            let signed = signed.await?;
            let version = signed.version;
            let signers = list(&signed.signers);
            context.show(&signed, || match signed.needs {
                0 => format!(
                    "Version {version} is signed by {signers}, and expires on {:.0}.",
                    signed.expires
                ),
                needs => format!(
                    "Version {version} is signed by {signers}, and needs {needs} more. Pass \
                     bundle/ and {PENDING} to the next signer."
                ),
            })
        }
        Command::Verify => verify(context, &deployment).await,
        Command::Excerpt { tenant, out } => excerpt(context, &deployment, &tenant, out),
    }
}

fn check_working(deployment: &Deployment) -> Result<Checked> {
    Ok(check(deployment, Timestamp::now())?)
}

fn warn(checked: &Checked) {
    for warning in &checked.warnings {
        note(format_args!("warning: bundle/{warning}"));
    }
}

fn report(context: &Context, checked: &Checked) -> Result<Status> {
    let Checked {
        problems,
        warnings,
        rules,
    } = checked;
    warn(checked);
    context.show(
        &json!({"ok": problems.is_empty(), "problems": problems, "warnings": warnings}),
        || match problems.len() {
            0 => format!(
                "The bundle is sound: {}, {}, {}.",
                counted(rules.book.specs.len(), "spec"),
                counted(rules.book.policies.len(), "policy"),
                counted(rules.book.tenants.len(), "tenant")
            ),
            count => format!(
                "{}{count} to fix.",
                problems
                    .iter()
                    .map(|problem| format!("bundle/{problem}\n"))
                    .collect::<String>()
            ),
        },
    )?;
    Ok(Status::of(problems.is_empty()))
}

async fn verify(context: &Context, deployment: &Deployment) -> Result<Status> {
    let signed = files::read(&deployment.path(SIGNED))?;
    let verified = match deployment
        .trust()
        .and_then(|trust| Ok(VerifiedBundle::open(&signed, trust)?))
    {
        Ok(bundle) => in_date(deployment, &bundle).await.map(|()| bundle),
        Err(error) => Err(error.into()),
    };
    match verified {
        Ok(VerifiedBundle {
            manifest,
            digest,
            signers,
            ..
        }) => {
            let result = json!({
                "ok": true,
                "version": manifest.version,
                "expires": manifest.expires,
                "digest": digest,
                "signers": signers,
            });
            context.show(&result, || {
                format!(
                    "Version {} is signed by {}, and expires on {:.0}.",
                    manifest.version,
                    list(&signers),
                    manifest.expires
                )
            })
        }
        Err(error) => {
            context.show(&json!({"ok": false, "error": format!("{error:#}")}), || {
                format!("Not valid: {error:#}")
            })?;
            Ok(Status::CheckFailed)
        }
    }
}

fn excerpt(
    context: &Context,
    deployment: &Deployment,
    tenant: &str,
    out: Option<PathBuf>,
) -> Result<Status> {
    let (bytes, bundle) = signed_excerpt(deployment, tenant)?;
    if let Some(warning) = bundle.expiry_warning(Timestamp::now()) {
        note(format_args!("warning: {warning}"));
    }
    let out = out.unwrap_or_else(|| format!("{tenant}.excerpt.json").into());
    ensure!(
        out.file_name().is_none_or(|name| name != SIGNED),
        "an excerpt cannot take the place of {SIGNED}; choose another --out"
    );
    files::write(&out, &bytes, files::Access::Usual)?;
    let version = bundle.manifest.version;
    let result = json!({
        "file": out,
        "tenant": tenant,
        "version": version,
        "digest": bundle.digest,
        "files": bundle.rules.files.keys().collect::<Vec<_>>(),
    });
    context.show(&result, || {
        format!(
            "{} holds version {version} of the rules of {tenant}: {} and {}. It verifies against \
             trust.json.",
            out.display(),
            counted(bundle.rules.book.specs.len(), "spec"),
            counted(bundle.rules.book.policies.len(), "policy")
        )
    })
}

/// The store, where this machine has it, knows the highest version and the latest time.
pub(super) async fn in_date(deployment: &Deployment, bundle: &VerifiedBundle) -> Result<()> {
    let log = deployment.log().await.ok();
    if let Some(log) = &log {
        bundle.require_newest(&log.controls())?;
    }
    let now = log.map_or_else(Timestamp::now, |log| log.clock().now());
    let warning = bundle.expiry_warning(now);
    ensure!(
        now < bundle.manifest.expires,
        "{}",
        warning.unwrap_or_default()
    );
    if let Some(warning) = warning {
        note(format_args!("warning: {warning}"));
    }
    Ok(())
}

//! `key new | rotate | revoke | threshold | sign | list`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use decigate_signing::KeyRole;
use serde_json::json;

use super::context::{Context, Status};
use super::output::{list, note, table};
use super::passphrase;
use decigate_workbench::keys::{self, PENDING, Proposal};

#[derive(Subcommand)]
pub enum Command {
    /// Make a key in keys/, and add it to the trust root
    New {
        name: String,
        #[arg(long, value_enum, default_value = "bundle")]
        role: Role,
        /// Protect the new key with a passphrase
        #[arg(long)]
        passphrase: bool,
        #[command(flatten)]
        signers: Signers,
    },
    /// Replace a key with a new one of the same name and role; `audit` too
    Rotate {
        name: String,
        /// Protect the new key with a passphrase
        #[arg(long)]
        passphrase: bool,
        #[command(flatten)]
        signers: Signers,
    },
    /// Stop trusting a key
    Revoke {
        name: String,
        #[command(flatten)]
        signers: Signers,
    },
    /// Set how many distinct bundle keys must sign
    Threshold {
        count: usize,
        #[command(flatten)]
        signers: Signers,
    },
    /// Add your signature to a change of keys that is waiting in trust.pending
    Sign(Signers),
    /// List the trusted keys
    List,
}

#[derive(clap::Args)]
pub struct Signers {
    /// A current bundle key, or the recovery key, to sign the change with; may be repeated
    /// [default: one bundle key in keys/]
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Role {
    /// Signs bundles
    Bundle,
    /// Approves clinical specs
    Clinical,
    /// Replaces other keys by itself; keep it offline
    Recovery,
}

pub(super) fn run(context: &Context, command: Command) -> Result<Status> {
    let deployment = context.deployment()?;
    let mut proposal = Proposal::open(&deployment)?;
    let signers = match command {
        Command::New {
            name,
            role,
            passphrase,
            signers,
        } => {
            let role = match role {
                Role::Bundle => KeyRole::Bundle,
                Role::Clinical => KeyRole::Clinical,
                Role::Recovery => KeyRole::Recovery,
            };
            let passphrase = passphrase::for_new_key(passphrase)?;
            proposal.add(&name, role, passphrase.as_deref())?;
            signers
        }
        Command::Rotate {
            name,
            passphrase,
            signers,
        } => {
            let passphrase = passphrase::for_new_key(passphrase)?;
            proposal.rotate(&name, passphrase.as_deref())?;
            signers
        }
        Command::Revoke { name, signers } => {
            proposal.revoke(&name)?;
            signers
        }
        Command::Threshold { count, signers } => {
            proposal.root.threshold = count;
            signers
        }
        Command::Sign(signers) => signers,
        Command::List => {
            let trust = deployment.trust()?;
            let root = trust.root();
            let rows = root.keys.iter().map(|key| {
                [
                    key.name.clone(),
                    key.role.to_string(),
                    key.key.id(),
                    if key.revoked { "revoked" } else { "current" }.into(),
                ]
            });
            let result = json!({
                "deployment": trust.deployment(),
                "threshold": root.threshold,
                "keys": root.keys,
                "pending": proposal.changes(),
            });
            for change in proposal.changes() {
                note(format_args!("Waiting for signatures: {change}"));
            }
            let heading = format!(
                "Deployment {}. A bundle needs {} of the bundle keys.",
                trust.deployment(),
                root.threshold
            );
            return context.show(&result, || {
                format!(
                    "{heading}\n{}",
                    table(["NAME", "ROLE", "ID", "STATE"], rows)
                )
            });
        }
    };
    let changes = proposal.changes();
    let needs = if changes.is_empty() {
        keys::settle(&deployment, passphrase::of_key)?;
        0
    } else {
        proposal.sign(&signers.keys, passphrase::of_key)?
    };
    context.show(&json!({"changes": changes, "needs": needs}), || match needs {
        0 if changes.is_empty() => "Nothing is waiting, and keys/ is up to date.".into(),
        0 => format!(
            "Done: {}.\nNow run `decigate bundle sign`, and copy trust.json to every gateway and \
             signer.",
            list(&changes)
        ),
        _ => format!(
            "Waiting for {needs} more to sign: {}.\n\
             Pass {PENDING} to a signer, who runs `decigate key sign`.",
            list(&changes)
        ),
    })
}

//! `device files | enrol | revoke | list`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use clap::Subcommand;
use decigate_chain::record::Event;
use decigate_chain::{Enrolment, device_chain, tenant_of};
use decigate_policies::{Duty, Role};
use decigate_runtime::deployment::TRUST;
use decigate_runtime::files::{self, Access};
use decigate_sentence::minilm;
use decigate_signing::PublicKey;
use decigate_specs::nearest;
use decigate_workbench::working::signed_excerpt;
use serde_json::json;

use super::context::{Context, Status, actor};
use super::output::{note, table};

#[derive(Subcommand)]
pub enum Command {
    /// Write what a tenant's devices need: its signed rules, the trust root and the model
    Files { tenant: String, folder: PathBuf },
    /// Let a device upload its records
    Enrol {
        tenant: String,
        /// The caller that the device opens as
        caller: String,
        /// The public key, from the device's `identity`
        key: String,
        /// Your id for the device's user, kept as a keyed digest
        #[arg(long)]
        subject: Option<String>,
    },
    /// Refuse a device's uploads, at once and for good. What it has sent stays on the record
    Revoke {
        /// The device's chain, as `device list` shows it, or its public key
        device: String,
    },
    /// List the enrolled devices
    List {
        #[arg(long)]
        tenant: Option<String>,
        /// Only this user's
        #[arg(long)]
        subject: Option<String>,
    },
}

pub(super) async fn run(context: &Context, command: Command) -> Result<Status> {
    match command {
        Command::Files { tenant, folder } => write_files(context, &tenant, &folder).await,
        Command::Enrol {
            tenant,
            caller,
            key,
            subject,
        } => enrol(context, tenant, caller, &key, subject.as_deref()).await,
        Command::Revoke { device } => revoke(context, device.trim()).await,
        Command::List { tenant, subject } => {
            list(context, tenant.as_deref(), subject.as_deref()).await
        }
    }
}

async fn write_files(context: &Context, tenant: &str, folder: &Path) -> Result<Status> {
    // This puts the bundle on record, so that the records which will name it can be synced.
    let gateway = context.gateway().await?;
    let deployment = &gateway.deployment;
    let (excerpt, bundle) = signed_excerpt(deployment, tenant)?;
    let snapshot = gateway.snapshot();
    let model = snapshot.backends.encoder(Duty::Safeguards).intact()?;
    for [name, ..] in minilm::FILES {
        let bytes = files::read(&model.join(name))?;
        files::write(&folder.join(name), bytes, Access::Usual)?;
    }
    let trust = files::read(&deployment.path(TRUST))?;
    files::write(&folder.join(TRUST), trust, Access::Usual)?;
    files::write(&folder.join("bundle.json"), excerpt, Access::Usual)?;

    if let Some(warning) = bundle.expiry_warning(gateway.now()) {
        note(format_args!("warning: {warning}"));
    }
    for spec in bundle.rules.book.specs.keys() {
        let mut artifacts = bundle.rules.every_artifact(spec);
        if !artifacts.any(|artifact| artifact.runtime.is_some() && !artifact.is_stale()) {
            note(format_args!(
                "warning: {spec} cannot act on a device until `decigate calibrate fit {spec} \
                 LABELS --runtime PROGRAM` has been run and signed"
            ));
        }
    }
    let version = bundle.manifest.version;
    let written = json!({"tenant": tenant, "folder": folder, "version": version});
    context.show(&written, || {
        let folder = folder.display();
        format!("Wrote version {version} of {tenant}'s rules, and the model, to {folder}.")
    })
}

async fn enrol(
    context: &Context,
    tenant: String,
    caller: String,
    key: &str,
    subject: Option<&str>,
) -> Result<Status> {
    let deployment = context.deployment()?;
    let key = PublicKey::try_from(key.trim().to_owned())
        .ok()
        .context("that is not a device's key; give the 64 digits of `key` in its identity")?;
    let bundle = deployment.signed_bundle()?;
    let callers = &bundle.rules.book.callers;
    let name = format!("{tenant}/{caller}");
    let Some(known) = callers.get(&name) else {
        let hint = nearest(&name, callers.keys().map(String::as_str));
        bail!("the signed bundle has no caller {name}; {hint}");
    };
    ensure!(
        known.has(Role::Host),
        "{name} lacks the host role, so it cannot decide"
    );
    let Some(grant) = &known.tenant.sync else {
        bail!("sync is off for {tenant}; add [tenant.{tenant}.sync] to tenants.toml, and sign");
    };
    let class = known.data_class;
    ensure!(
        grant.covers(class),
        "{name}'s data is of class {class}, which the sync grant does not cover"
    );

    let chain = device_chain(&tenant, &key);
    let log = deployment.log().await?;
    let digests = deployment.digest_key()?;
    let subject = subject.map(|id| digests.of(&tenant, "subject", id.trim()));
    let enrolled = log.controls().devices.get(&chain).cloned();
    if let Some(device) = enrolled {
        ensure!(
            !device.revoked,
            "{chain} was revoked; have the device start a new store, which has a new key"
        );
        ensure!(
            device.enrolment.key == key && device.enrolment.caller == caller,
            "{chain} is already enrolled, with another key or caller"
        );
        ensure!(
            subject.is_none() || subject == device.enrolment.subject,
            "{chain} is already enrolled, and not for that subject; have the device start a new \
             store, which has a new key"
        );
        return context.show(&json!({"device": chain}), || {
            format!("{chain} is already enrolled.")
        });
    }
    let enrolment = Enrolment {
        actor: actor(),
        subject,
        tenant,
        caller,
        key,
    };
    let event = Event::DeviceEnrolled(Box::new(enrolment));
    // The tenant's auditors do not see the deployment's chain, and must learn whose device it is.
    log.commit(tenant_of(&chain), &event).await?;
    context.switch(event, &format!("{chain} may sync.")).await
}

async fn revoke(context: &Context, name: &str) -> Result<Status> {
    let log = context.deployment()?.log().await?;
    let devices = log.controls().devices.clone();
    let mut named = devices
        .iter()
        .filter(|(chain, device)| *chain == name || String::from(device.enrolment.key) == name);
    let (Some((chain, _)), None) = (named.next(), named.next()) else {
        bail!("that does not name one enrolled device; see `decigate device list`");
    };
    let event = Event::DeviceRevoked {
        actor: actor(),
        device: chain.clone(),
    };
    let done = format!("{chain} is revoked.");
    let status = context.switch(event.clone(), &done).await?;
    log.commit(tenant_of(chain), &event).await?;
    Ok(status)
}

async fn list(context: &Context, tenant: Option<&str>, subject: Option<&str>) -> Result<Status> {
    let deployment = context.deployment()?;
    let digests = deployment.digest_key()?;
    let mut devices = deployment.log().await?.controls().devices.clone();
    devices.retain(|_, device| {
        let own = &device.enrolment;
        let digest = subject.map(|id| digests.of(&own.tenant, "subject", id.trim()));
        let is_of_tenant = tenant.is_none_or(|tenant| tenant == own.tenant);
        is_of_tenant && (digest.is_none() || digest == own.subject)
    });
    let rows = devices.iter().map(|(chain, device)| {
        let Enrolment { caller, actor, .. } = &device.enrolment;
        let revoked = if device.revoked { "yes" } else { "" };
        [chain, caller, actor, revoked].map(String::from)
    });
    context.show(&json!({"devices": devices}), || {
        table(["DEVICE", "CALLER", "ENROLLED BY", "REVOKED"], rows)
    })
}

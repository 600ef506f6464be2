//! Deciding on a user's own device, and syncing its records.

#[cfg(target_os = "linux")]
mod app;
#[cfg(unix)]
mod browser;
mod controls;
mod fleet;
mod host;
mod memory;
mod subjects;
mod sync;

use decigate_conformance::{Server, Site, tools};
use serde_json::Value;

/// Lets a tenant's devices upload to this address. It counts once it is signed.
fn grant_sync(site: &Site, tenant: &str, destination: &str, class: &str) {
    let grant = format!(
        "[tenant.{tenant}.sync]\ndestination = \"{destination}\"\ndata_class = \"{class}\"\n\
         retention = \"1 year\""
    );
    site.append("bundle/tenants.toml", &grant);
}

/// Signs, waits for the gateway, and writes the devices' files into `folder`.
fn publish(site: &Site, server: &Server, tenant: &str, folder: &str) {
    server.wait_for_bundle(site.sign());
    site.ok(&["device", "files", tenant, folder]);
}

/// The decisions of a device's chain, from an export that both verifiers accept.
fn exported(site: &Site, tenant: &str, chain: &str) -> Vec<Value> {
    let file = format!("devices-{}.jsonl", fastrand::u64(..));
    site.ok(&["audit", "export", "--tenant", tenant, "--out", &file]);
    site.ok(&["audit", "verify", &file, "--key", "keys/audit.pub"]);
    let mut python = tools::python();
    python.arg("verify_export.py").arg(site.path(&file));
    tools::succeed(python.arg("--key").arg(site.path("keys/audit.pub")));
    let id = format!("\"id\":\"{chain}-");
    let export = site.read(&file);
    let own = export.lines().filter(|line| line.contains(&id));
    own.map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

//! What keeps one gateway safe to run: limits on input, on callers and on connections, TLS, and
//! `doctor`.

mod callers;
mod connections;
#[cfg(unix)]
mod doctor;
#[cfg(target_os = "linux")]
mod input;

use decigate_conformance::Site;

/// The starter bundle's spec.
const SPEC: &str = "example.queue.v1";

/// A signed deployment, and a host's key.
fn signed_site() -> (Site, String) {
    let site = Site::init();
    let key = site.caller("default", "app", &[]);
    site.sign();
    (site, key)
}

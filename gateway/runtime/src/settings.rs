//! `decigate.toml`. It is unsigned, so nothing in it can widen where data goes.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use decigate_policies::FileProblem;
use decigate_policies::toml_file::TomlFile;
use serde::Deserialize;
use url::Url;

use crate::error::Error;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8420";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Option<String>,
    /// The address by which clients reach the gateway, for notices' links and single sign-on.
    pub public_url: Option<Url>,
    /// The operator's statement that something in front provides TLS.
    pub proxy_terminates_tls: bool,
    pub max_connections: Option<NonZeroUsize>,
    /// How long a guarded reply may go without a delta.
    pub stream_idle_seconds: Option<NonZeroU32>,
    /// How long a connection may stay open between requests.
    pub idle_timeout_seconds: Option<NonZeroU32>,
    pub tls: Option<Tls>,
    pub audit: Audit,
    pub telemetry: Telemetry,
}

/// PEM files, relative to the deployment. They are read again when they change.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub url: Option<String>,
    /// How long a chain may be quiet before it gets a checkpoint anyway.
    pub heartbeat_seconds: Option<NonZeroU32>,
    /// A file to which every chain's checkpoint is appended at each heartbeat.
    pub checkpoint_file: Option<PathBuf>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    pub otlp_endpoint: Option<Url>,
}

impl Settings {
    pub(crate) fn parse(source: &str) -> Result<Self, Error> {
        let (settings, file) = TomlFile::read(source, "docs/operators.md");
        if file.problems.is_empty() {
            return Ok(settings);
        }
        let located = |problem| FileProblem::new("decigate.toml", problem);
        Err(Error::Settings(
            file.problems.into_iter().map(located).collect(),
        ))
    }
}

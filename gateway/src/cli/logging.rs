//! The log. It carries names, codes and ids, and never content.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs to stderr: plain on a terminal, JSON otherwise. `DECIGATE_LOG` sets the level.
pub(super) fn start() {
    let level = std::env::var("DECIGATE_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
        .unwrap_or(Level::INFO);
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let layer = if std::io::stderr().is_terminal() {
        layer.boxed()
    } else {
        layer.json().flatten_event(true).boxed()
    };
    // Libraries log bodies and headers at their verbose levels, so no setting lets them through.
    drop(
        tracing_subscriber::registry()
            .with(layer)
            .with(Targets::new().with_target("decigate", level))
            .try_init(),
    );
}

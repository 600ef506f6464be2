//! `mcp`.

use anyhow::{Context as _, Result};
use decigate_backends::egress::ServiceLine;
use url::Url;

use super::serve::stop_signal;
use super::{AsCaller, Context, Status};
use crate::mcp::stdio::{Bridge, Endpoint};

#[derive(clap::Args)]
pub struct Args {
    /// Forward to the gateway running at this URL, and read no deployment
    #[arg(long, value_name = "URL")]
    gateway: Option<Url>,
    #[command(flatten)]
    caller: AsCaller,
}

pub(super) async fn run(context: &Context, args: Args) -> Result<Status> {
    let key = args
        .caller
        .key()
        .context("set DECIGATE_KEY to the agent's key; `decigate caller add` makes one")?;
    if let Some(mut url) = args.gateway {
        url.set_path(&format!(
            "{}/mcp",
            url.path().trim_end_matches('/').trim_end_matches("/mcp")
        ));
        Bridge::new(Endpoint::Remote(ServiceLine::new(url)?), key)?
            .run(stop_signal()?)
            .await?;
        return Ok(Status::Success);
    }
    let gateway = context.gateway().await?;
    let started = gateway.now();
    args.caller.principal(&gateway).await?;
    gateway.start_tracing()?;
    gateway.start_upkeep().await;
    let served = Bridge::new(Endpoint::Local(gateway.clone()), key)?
        .run(stop_signal()?)
        .await;
    gateway.finish().await;
    gateway.tally_turned_away(started).await;
    gateway.flush_traces().await;
    served.map(|()| Status::Success)
}

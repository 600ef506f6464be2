//! `mcp`.

use anyhow::{Context as _, Result};
use decigate_remote::egress::ServiceLine;
use url::Url;

use super::context::{AsCaller, Context, Status};
use super::serve::stop_signal;
use decigate_api::mcp::stdio::{Bridge, Endpoint};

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
    args.caller.client(&gateway).await?;
    gateway.start_tracing()?;
    gateway.start_upkeep().await;
    let served = Bridge::new(Endpoint::local(gateway.clone()), key)?
        .run(stop_signal()?)
        .await;
    gateway.finish().await;
    served?;
    Ok(Status::Success)
}

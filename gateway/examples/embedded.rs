//! The gateway as a library: the same policy, tripwires and audit, with no server.
//!
//!     DECIGATE_KEY=... cargo run --release --example embedded -- DIR SPEC TEXT

use decigate::pipeline::{Route, Submission};
use decigate::{Deployment, Gateway};
use serde_json::json;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Ok([dir, spec, text]) = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        anyhow::bail!("give a deployment's folder, a spec and a text");
    };
    let gateway = Gateway::open(Deployment::open(dir)?).await?;
    gateway.start_upkeep().await;

    // Authenticate for each request: that is what picks up new bundles and suspensions.
    let principal = gateway.authenticate(std::env::var("DECIGATE_KEY").ok().as_deref())?;
    let request = json!({"spec": spec, "state": text});
    let reply = gateway
        .decide(Submission::new(
            principal,
            "library",
            Route::Decide,
            request,
        ))
        .await;

    println!("{}", reply.to_cedar_context());
    gateway.finish().await;
    Ok(())
}

//! The gateway as a library: the same policy, tripwires and audit, with no server.
//!
//!     DECIGATE_KEY=... cargo run --release --example embedded -- DIR SPEC TEXT

use decigate::pipeline::{DecideRequest, Submission, Task};
use decigate::{Deployment, Gateway};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Ok([dir, spec, text]) = <[String; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        anyhow::bail!("give a deployment's folder, a spec and a text");
    };
    let gateway = Gateway::open(Deployment::open(dir)?).await?;
    gateway.start_upkeep().await;

    // Each decision looks up what the key may do now, so the principal can be kept.
    let principal = gateway.identify(std::env::var("DECIGATE_KEY").ok().as_deref())?;
    let task = Task::Decide(DecideRequest::new(spec, text));
    let reply = gateway
        .decide(Submission {
            principal,
            surface: "library",
            task,
        })
        .await;

    println!("{}", reply.to_cedar_context());
    gateway.finish().await;
    Ok(())
}

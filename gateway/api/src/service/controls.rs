//! What an operator can do and see while the gateway serves.

use decigate_chain::record::Event;
use decigate_chain::{DEPLOYMENT_CHAIN, Receipt};
use decigate_engine::ErrorType;
use decigate_policies::Role;

use super::client::Client;
use super::refused::Refused;

/// Stops egress for the whole deployment. Resuming widens, so it stays on the command line.
pub async fn stop_egress(client: &Client) -> Result<Receipt, Refused> {
    client
        .as_operator(
            "stop_egress",
            "stopping egress needs a key with the operator role",
        )
        .await?;
    let actor = format!("{}/{}", client.tenant(), client.session.actor);
    Ok(client
        .gateway
        .log
        .commit(DEPLOYMENT_CHAIN, &Event::EgressStopped { actor })
        .await?)
}

pub fn metrics(client: &Client) -> Result<String, Refused> {
    if !client.session.caller.has(Role::Operator) {
        return Err(Refused::new(
            ErrorType::Policy,
            "metrics need a key with the operator role",
        ));
    }
    Ok(client.gateway.metrics())
}

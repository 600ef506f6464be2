//! What goes into an export besides its records.

use std::collections::BTreeMap;
use std::io::Write;

use decigate_chain::export::Scope;
use decigate_chain::record::Event;
use decigate_chain::{Checkpoint, DEPLOYMENT_CHAIN, Receipt};
use decigate_engine::bundle::{VerifiedBundle, unsigned_excerpt};
use decigate_store::{Error, Log, Store, Urgency, export};
use serde_json::json;

/// Writes a native export, and returns its number of records. The caller has recorded the access.
pub async fn write(
    log: &Log,
    store: &mut Store,
    scope: &Scope,
    out: &mut (dyn Write + Send),
) -> Result<u64, Error> {
    let notary = log.notary();
    let unsigned = |signed, tenant: &str| {
        let bundle = VerifiedBundle::of_the_past(signed, notary.trust())?;
        Ok(unsigned_excerpt(&bundle.rules, tenant)?)
    };
    export::write(log, store, scope, &unsigned, out).await
}

/// Puts on the deployment's chain each head that has moved since it was last put there, so that an
/// export which lacks one shows it.
pub async fn list_heads(
    urgency: Urgency,
    log: &Log,
    checkpoints: &[Checkpoint],
) -> Result<Receipt, Error> {
    let controls = log.controls().clone();
    let mut heads = BTreeMap::new();
    for Checkpoint { chain, head, .. } in checkpoints {
        let listed = controls.listed.get(chain);
        if chain != DEPLOYMENT_CHAIN && listed.is_none_or(|listed| listed.head.seq < head.seq) {
            heads.insert(chain.clone(), *head);
        }
    }
    let event = Event::Heartbeat { heads };
    log.commit_as(urgency, DEPLOYMENT_CHAIN, &event).await
}

/// Checkpoints in the form that `audit verify --receipt` reads.
pub fn checkpoint_lines(checkpoints: &[Checkpoint]) -> String {
    let line = |checkpoint: &Checkpoint| {
        let line = json!({"chain": checkpoint.chain, "checkpoint": checkpoint.to_string()});
        format!("{line}\n")
    };
    checkpoints.iter().map(line).collect()
}

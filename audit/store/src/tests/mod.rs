mod chains;
mod devices;
mod fairness;
#[cfg(target_os = "linux")]
mod full_disk;
mod index;
#[cfg(all(unix, feature = "postgres"))]
mod postgres;
mod reading;
mod size;

use std::collections::BTreeMap;
use std::path::Path;

use decigate_chain::export::Scope;
use decigate_chain::record::{Decision, Event};
use decigate_chain::verify::{self, Anchor, Failure, Summary};
use decigate_chain::{Checkpoint, DEPLOYMENT_CHAIN, Notary, Receipt};
use decigate_signing::{Envelope, KeyRole, PrivateKey, Root, Trust, TrustFile, TrustedKey};
use decigate_specs::Outcome;
use futures::future::join_all;

use crate::commit::Commit;
use crate::*;

fn notary() -> Notary {
    let [officer, audit] = [1, 2].map(|seed| PrivateKey::from_seed([seed; 32]));
    let entry = |key: &PrivateKey, role: KeyRole| TrustedKey {
        name: role.to_string(),
        role,
        key: key.public(),
        revoked: false,
    };
    let mut root = Envelope::new(&Root::first(
        false,
        vec![
            entry(&officer, KeyRole::Bundle),
            entry(&audit, KeyRole::Audit),
        ],
    ))
    .unwrap();
    root.sign(&officer);
    Notary::new(
        Trust::verify(TrustFile { roots: vec![root] }).unwrap(),
        audit,
    )
}

async fn store(folder: &Path, name: &str) -> Store {
    Store::create(&Location::Sqlite(folder.join(name)), notary().deployment())
        .await
        .unwrap()
}

async fn log(folder: &Path, name: &str) -> Log {
    Log::start(store(folder, name).await, notary())
        .await
        .unwrap()
}

fn event(number: usize) -> Event {
    Event::Access {
        actor: format!("reader{number}"),
        action: "read".into(),
        allowed: true,
    }
}

async fn fill(log: &Log, count: usize) -> Vec<Receipt> {
    join_all((0..count).map(async |number| log.commit("acme", &event(number)).await.unwrap())).await
}

async fn exported(log: &Log, scope: &Scope) -> Vec<u8> {
    let mut bytes = Vec::new();
    export::write(
        log,
        &mut log.control_reader().await.unwrap(),
        scope,
        &|_, _| Ok(Default::default()),
        &mut bytes,
    )
    .await
    .unwrap();
    bytes
}

fn acme() -> Scope {
    Scope {
        tenant: Some("acme".into()),
        ..Scope::default()
    }
}

fn no_tokens(
    _: &[u8],
    _: &[u8],
    _: &[decigate_signing::Der],
) -> Result<jiff::Timestamp, verify::TokenError> {
    Err("these tests get no timestamps".into())
}

fn check(export: &[u8], receipts: &[&Receipt]) -> Result<Summary, Failure> {
    let anchors = receipts.iter().flat_map(|r| {
        Anchor::from_receipts("receipt", &serde_json::to_string(r).unwrap()).unwrap()
    });
    verify::verify(
        export,
        &[notary().public_key()],
        anchors.collect(),
        no_tokens,
        &mut |_| {},
    )
}

/// Records 1 to 6 of `acme`, each in a millisecond of its own, with their times.
async fn timed(log: &Log) -> (Vec<Receipt>, Vec<jiff::Timestamp>) {
    let mut receipts = Vec::new();
    for _ in 0..6 {
        tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        receipts.extend(fill(log, 1).await);
    }
    let times = receipts
        .iter()
        .map(|receipt| receipt.checkpoint().parse::<Checkpoint>().unwrap().at)
        .collect();
    (receipts, times)
}

/// A decision whose record has about `bytes` bytes.
fn decision(outcome: Outcome, bytes: usize) -> Event {
    let decision = Decision {
        outcome: Some(outcome),
        // Random, since the store compresses.
        findings: vec![
            std::iter::repeat_with(fastrand::alphanumeric)
                .take(bytes)
                .collect(),
        ],
        ..Decision::default()
    };
    Event::Decision(Box::new(decision))
}

fn stop() -> Event {
    Event::EgressStopped {
        actor: "operator".into(),
    }
}

async fn archive(log: &Log, through: u64) {
    let event = Event::Archived {
        actor: "operator".into(),
        through,
        others: BTreeMap::new(),
        segment: String::new(),
    };
    log.commit("acme", &event).await.unwrap();
    let mut store = log.control_reader().await.unwrap();
    store.release_archived("acme", through).await.unwrap();
}

type Change = fn(&mut Commit);

/// Changes the commits behind the gateway's back, as someone without the audit key could. One that
/// is left with no parts is deleted.
async fn tamper(store: &mut Store, change: impl Fn(&mut Commit)) {
    let mut commits = store.commits_where("TRUE ORDER BY id", &[]).await.unwrap();
    commits.iter_mut().for_each(change);
    commits.retain(|commit| !commit.parts.is_empty());
    store.execute("DELETE FROM commits").await.unwrap();
    store.append_as_they_are(&commits).await.unwrap();
    store.rebuild_directory().await.unwrap();
}

fn without_acme(commit: &mut Commit) {
    commit.parts.retain(|part| part.label.chain != "acme");
}

/// The shape of a `bundle.signed`, with one large file that is the same in every version.
fn bundle(version: u64, bytes: usize) -> Vec<u8> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut large = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut large);
    let files = serde_json::json!({
        "large": BASE64_STANDARD.encode(large),
        "small": BASE64_STANDARD.encode(version.to_string()),
    });
    serde_json::to_vec(&serde_json::json!({"payload": version, "files": files})).unwrap()
}
